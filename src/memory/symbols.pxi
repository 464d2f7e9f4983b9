# Interning: byte strings to dense ids.
#
# The table is extendible: a full segment splits by itself, so no insertion rehashes more than
# a thousand entries, however many there are.

cdef enum:
    FIRST_SEGMENT_SLOTS = 16
    SEGMENT_SLOTS = 1024
    MAX_DIRECTORY_BITS = 22  # what 32 bits of hash leave after choosing a slot

cdef uint32_t NO_SYMBOL = UINT32_MAX

# Secret, so that no input can be made to collide. Nothing observable depends on it.
cdef uint64_t HASH_KEY_A = int.from_bytes(os.urandom(8), "little")
cdef uint64_t HASH_KEY_B = int.from_bytes(os.urandom(8), "little")


cdef struct Text:
    const char* start  # padded with SLACK
    uint32_t size
    uint32_t hash  # set only on the way into a table


cdef inline uint64_t load_short(const char* padded, size_t size) noexcept nogil:
    """The first `size` bytes, one to eight."""
    return load8(padded) << (64 - 8 * size)


cdef inline uint64_t hash_bytes(const char* padded, size_t size) noexcept nogil:
    cdef uint64_t state = HASH_KEY_B + size
    cdef uint64_t low, high = 0
    cdef const char* end = padded + size
    if size <= 8:
        low = load_short(padded, size)
    else:
        while end - padded > 16:
            state = fold_multiply(load8(padded) ^ HASH_KEY_A, load8(padded + 8) ^ state)
            padded += 16
        low = load8(end - 16 if size > 16 else padded)
        high = load8(end - 8)
    return fold_multiply(fold_multiply(low ^ HASH_KEY_A, high ^ state), 0x9E3779B97F4A7C15ULL)


cdef inline Text hashed(const char* padded, size_t size) noexcept nogil:
    return Text(padded, size, <uint32_t>hash_bytes(padded, size))


cdef inline bint same_bytes(const char* ours, const char* theirs, size_t size) noexcept nogil:
    if size <= 8:
        return load_short(ours, size) == load_short(theirs, size)
    if size <= 16:
        return (load8(ours) ^ load8(theirs)) | (load8(ours + size - 8) ^ load8(theirs + size - 8)) == 0
    return memcmp(ours, theirs, size) == 0


cdef inline bint same_text(const Text* ours, const Text* theirs) noexcept nogil:
    return ours.size == theirs.size and same_bytes(ours.start, theirs.start, ours.size)


cdef struct Slot:
    uint32_t hash
    uint32_t number  # the id plus one; zero when free


cdef struct Segment:
    uint32_t bits  # how many leading bits of hash its entries share
    uint32_t count
    Slot slots[1]  # `mask + 1` of them


@cython.final
@cython.no_gc
@cython.internal
@cython.freelist(8)
cdef class Symbols:
    """Only its writer may look up. Anyone may call `text` for an id that has been published."""

    cdef Arena arena  # holds the table, but not the bytes
    cdef Arena list_arena  # holds `texts`
    cdef Vector texts
    cdef size_t count
    cdef Segment** directory  # by the leading `bits` bits of the hash
    cdef uint32_t bits
    cdef uint32_t mask

    cdef inline const Text* text(self, size_t symbol) noexcept nogil:
        return <const Text*>vector_at(&self.texts, symbol, sizeof(Text))

    cdef inline Segment* segment(self, uint32_t hash) noexcept nogil:
        return self.directory[(<uint64_t>hash << self.bits) >> 32]

    cdef inline void expect(self, uint32_t hash) noexcept nogil:
        prefetch(self.segment(hash).slots + (hash & self.mask))

    cdef inline Slot* slot(self, const Text* text) noexcept nogil:
        """The one that holds `text`, or else the free one where it belongs."""
        cdef Slot* slots = self.segment(text.hash).slots
        cdef uint32_t at = text.hash & self.mask
        while slots[at].number:
            if slots[at].hash == text.hash and same_text(self.text(slots[at].number - 1), text):
                break
            at = (at + 1) & self.mask
        return slots + at

    cdef inline uint32_t find(self, Text text) noexcept nogil:
        return self.slot(&text).number - 1  # a free slot gives NO_SYMBOL

    cdef inline int64_t intern(self, Text text, Arena copy_to) except -1 nogil:
        """With `copy_to` None, the bytes must outlive the table."""
        cdef Slot* slot = self.slot(&text)
        return slot.number - 1 if slot.number else self.add(slot, text, copy_to)

    cdef int64_t add(self, Slot* slot, Text text, Arena copy_to) except -1 nogil:
        while self.segment(text.hash).count >= self.mask - self.mask // 3:
            self.relieve(text.hash)
            slot = self.slot(&text)
        if copy_to is not None:
            text.start = copy_to.keep(text.start, text.size)
        (<Text*>vector_reach(&self.texts, self.count, sizeof(Text), self.list_arena))[0] = text
        self.segment(text.hash).count += 1
        self.count += 1
        slot[0] = Slot(text.hash, self.count)
        return self.count - 1

    cdef int adopt(self, Symbols other) except -1 nogil:
        """Copy a table that begins with all of our symbols, which is far quicker than inserting the rest."""
        cdef size_t at, segment_size = sizeof(Segment) + other.mask * sizeof(Slot)
        cdef Segment** directory = <Segment**>self.arena.allocate_aligned(sizeof(Segment*) << other.bits)
        for at in range(<size_t>1 << other.bits):
            if at and other.directory[at] == other.directory[at - 1]:
                directory[at] = directory[at - 1]
            else:
                directory[at] = <Segment*>self.arena.allocate_aligned(segment_size)
                memcpy(directory[at], other.directory[at], segment_size)
        for at in range(self.count, other.count):
            (<Text*>vector_reach(&self.texts, at, sizeof(Text), self.list_arena))[0] = other.text(at)[0]
        self.directory, self.bits, self.mask, self.count = directory, other.bits, other.mask, other.count
        return 0

    cdef void truncate(self, size_t count) noexcept nogil:
        """Forget the newest symbols."""
        cdef Segment* segment
        cdef Slot displaced
        cdef uint32_t at
        while self.count > count:
            segment = self.segment(self.text(self.count - 1).hash)
            at = self.slot(self.text(self.count - 1)) - segment.slots
            segment.slots[at].number = 0
            segment.count -= 1
            self.count -= 1
            at = (at + 1) & self.mask
            while segment.slots[at].number:  # those that probed past it must not find a gap
                displaced = segment.slots[at]
                segment.slots[at].number = 0
                segment.count -= 1
                self.place(segment, displaced)
                at = (at + 1) & self.mask

    cdef inline void place(self, Segment* segment, Slot entry) noexcept nogil:
        cdef Slot* slots = segment.slots
        cdef uint32_t at = entry.hash & self.mask
        while slots[at].number:
            at = (at + 1) & self.mask
        slots[at] = entry
        segment.count += 1

    cdef Segment* new_segment(self, size_t slots) except NULL nogil:
        return <Segment*>self.arena.allocate_zeroed(sizeof(Segment) + (slots - 1) * sizeof(Slot))

    cdef int relieve(self, uint32_t hash) except -1 nogil:
        """Make room in the segment of `hash`: enlarge it while it is the only one, or split it."""
        cdef Segment* full = self.segment(hash)
        cdef Slot entries[SEGMENT_SLOTS]
        cdef Slot* slots = full.slots
        cdef size_t at, count = 0
        for at in range(self.mask + 1):
            entries[count] = slots[at]
            count += slots[at].number != 0
        if self.mask + 1 < SEGMENT_SLOTS:
            self.directory[0] = self.new_segment(4 * (self.mask + 1))
            self.mask = 4 * self.mask + 3
        else:
            self.split(full, hash)
        for at in range(count):
            self.place(self.segment(entries[at].hash), entries[at])
        return 0

    cdef int split(self, Segment* full, uint32_t hash) except -1 nogil:
        """Leave two empty segments where `full` was."""
        cdef Segment* upper = self.new_segment(SEGMENT_SLOTS)
        cdef Segment** directory
        cdef size_t at, half
        if full.bits == self.bits:
            if self.bits == MAX_DIRECTORY_BITS:
                out_of_memory()
            directory = <Segment**>self.arena.allocate_aligned(sizeof(Segment*) << (self.bits + 1))
            for at in range(<size_t>2 << self.bits):
                directory[at] = self.directory[at >> 1]
            self.directory = directory
            self.bits += 1
        full.bits += 1
        upper.bits = full.bits
        full.count = 0
        memset(<char*>full + 2 * sizeof(uint32_t), 0, SEGMENT_SLOTS * sizeof(Slot))
        half = <size_t>1 << (self.bits - full.bits)
        directory = self.directory + (((<uint64_t>hash << self.bits) >> 32) & ~(2 * half - 1))
        for at in range(half, 2 * half):
            directory[at] = upper
        return 0


cdef Symbols new_symbols(Arena arena):
    cdef Symbols symbols = Symbols.__new__(Symbols)
    symbols.arena = symbols.list_arena = arena
    symbols.directory = <Segment**>arena.allocate_aligned(sizeof(Segment*))
    symbols.directory[0] = symbols.new_segment(FIRST_SEGMENT_SLOTS)
    symbols.mask = FIRST_SEGMENT_SLOTS - 1
    return symbols
