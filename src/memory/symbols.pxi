# Interning: byte strings to dense ids.
#
# The table is extendible: a full shelf splits by itself, so no insertion rehashes more than
# a thousand entries, however many there are.

cdef enum SymbolTableSize:
    FIRST_SHELF_PLACES = 16
    SHELF_PLACES = 1024
    MAX_DIRECTORY_BITS = 22  # what 32 bits of hash leave after choosing a place; it keeps ids within 32 bits

cdef uint32_t NO_SYMBOL = UINT32_MAX

# Secret, so that no input can be made to collide. Nothing observable depends on it.
cdef uint64_t HASH_KEY_A = int.from_bytes(os.urandom(8), "little")
cdef uint64_t HASH_KEY_B = int.from_bytes(os.urandom(8), "little")


cdef struct Text:
    const char* start  # padded with SLACK
    uint32_t size  # in bytes, with the quotes of a string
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
    if size <= 32:
        return memcmp(ours, theirs, 16) == 0 and memcmp(ours + size - 16, theirs + size - 16, 16) == 0
    return memcmp(ours, theirs, size) == 0


cdef inline bint same_text(const Text* ours, const Text* theirs) noexcept nogil:
    return ours.size == theirs.size and same_bytes(ours.start, theirs.start, ours.size)


cdef inline bint begins_reserved(const char* padded) noexcept nogil:
    """As each fact type does that means something to the engine."""
    return starts_with(padded, b'"nest.') or starts_with(padded, b'"service') or starts_with(padded, b'"inferen')


cdef struct Place:
    uint32_t hash  # of its text
    uint32_t number  # the id plus one; zero when free


cdef struct Shelf:  # one part of a table, probed linearly
    uint32_t bits  # how many leading bits of hash its entries share
    uint32_t count  # places in use
    Place places[1]  # `mask + 1` of them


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
    cdef Shelf** directory  # by the leading `bits` bits of the hash
    cdef uint32_t bits
    cdef uint32_t mask
    # Two summaries that spare most looks at a text. Both only grow, so `truncate` leaves them on the safe side.
    cdef uint32_t longest  # no text has more bytes
    cdef uint64_t reserved  # bit `id % 64` is set if the text `begins_reserved`

    cdef inline const Text* text(self, size_t symbol) noexcept nogil:
        return <const Text*>vector_at(&self.texts, symbol, sizeof(Text))

    cdef inline Shelf* shelf(self, uint32_t hash) noexcept nogil:
        return self.directory[(<uint64_t>hash << self.bits) >> 32]

    cdef inline void expect(self, uint32_t hash) noexcept nogil:
        prefetch(self.shelf(hash).places + (hash & self.mask))

    cdef inline Place* place(self, const Text* text) noexcept nogil:
        """The one that holds `text`, or else the free one where it belongs."""
        cdef Place* places = self.shelf(text.hash).places
        cdef uint32_t at = text.hash & self.mask
        while places[at].number:
            if places[at].hash == text.hash and same_text(self.text(places[at].number - 1), text):
                break
            at = (at + 1) & self.mask
        return places + at

    cdef inline uint32_t find(self, Text text) noexcept nogil:
        return self.place(&text).number - 1  # a free place gives NO_SYMBOL

    cdef inline int64_t intern(self, Text text, Arena copy_to) except -1 nogil:
        """With `copy_to` None, the bytes must outlive the table."""
        cdef Place* place = self.place(&text)
        return place.number - 1 if place.number else self.add(place, text, copy_to)

    cdef int64_t add(self, Place* place, Text text, Arena copy_to) except -1 nogil:
        while self.shelf(text.hash).count >= self.mask - self.mask // 3:
            self.relieve(text.hash)
            place = self.place(&text)
        if copy_to is not None:
            text.start = copy_to.keep(text.start, text.size)
        (<Text*>vector_reach(&self.texts, self.count, sizeof(Text), self.list_arena))[0] = text
        self.shelf(text.hash).count += 1
        self.longest = max(self.longest, text.size)
        self.reserved |= <uint64_t>begins_reserved(text.start) << (self.count & 63)
        self.count += 1
        place[0] = Place(text.hash, self.count)
        return self.count - 1

    cdef int adopt(self, Symbols other) except -1 nogil:
        """Copy a table that begins with all of our symbols, which is far quicker than inserting the rest."""
        cdef size_t at, shelf_size = sizeof(Shelf) + other.mask * sizeof(Place)
        cdef Shelf** directory = <Shelf**>self.arena.allocate_aligned(sizeof(Shelf*) << other.bits)
        for at in range(<size_t>1 << other.bits):
            if at and other.directory[at] == other.directory[at - 1]:
                directory[at] = directory[at - 1]
            else:
                directory[at] = <Shelf*>self.arena.allocate_aligned(shelf_size)
                memcpy(directory[at], other.directory[at], shelf_size)
        for at in range(self.count, other.count):
            (<Text*>vector_reach(&self.texts, at, sizeof(Text), self.list_arena))[0] = other.text(at)[0]
        self.directory, self.bits, self.mask, self.count = directory, other.bits, other.mask, other.count
        self.longest, self.reserved = other.longest, other.reserved
        return 0

    cdef void truncate(self, size_t count) noexcept nogil:
        """Forget the newest symbols."""
        cdef Shelf* shelf
        cdef Place displaced
        cdef uint32_t at
        while self.count > count:
            shelf = self.shelf(self.text(self.count - 1).hash)
            at = self.place(self.text(self.count - 1)) - shelf.places
            shelf.places[at].number = 0
            shelf.count -= 1
            self.count -= 1
            at = (at + 1) & self.mask
            while shelf.places[at].number:  # those that probed past it must not find a gap
                displaced = shelf.places[at]
                shelf.places[at].number = 0
                shelf.count -= 1
                self.put(shelf, displaced)
                at = (at + 1) & self.mask

    cdef inline void put(self, Shelf* shelf, Place entry) noexcept nogil:
        cdef Place* places = shelf.places
        cdef uint32_t at = entry.hash & self.mask
        while places[at].number:
            at = (at + 1) & self.mask
        places[at] = entry
        shelf.count += 1

    cdef Shelf* new_shelf(self, size_t places) except NULL nogil:
        return <Shelf*>self.arena.allocate_zeroed(sizeof(Shelf) + (places - 1) * sizeof(Place))

    cdef int relieve(self, uint32_t hash) except -1 nogil:
        """Make room in the shelf of `hash`: enlarge it while it is the only one, or split it."""
        cdef Shelf* full = self.shelf(hash)
        cdef Place entries[SHELF_PLACES]
        cdef Place* places = full.places
        cdef size_t at, count = 0
        for at in range(self.mask + 1):
            entries[count] = places[at]
            count += places[at].number != 0
        if self.mask + 1 < SHELF_PLACES:
            self.directory[0] = self.new_shelf(4 * (self.mask + 1))
            self.mask = 4 * self.mask + 3
        else:
            self.split(full, hash)
        for at in range(count):
            self.put(self.shelf(entries[at].hash), entries[at])
        return 0

    cdef int split(self, Shelf* full, uint32_t hash) except -1 nogil:
        """Leave two empty shelves where `full` was."""
        cdef Shelf* upper = self.new_shelf(SHELF_PLACES)
        cdef Shelf** directory
        cdef size_t at, half
        if full.bits == self.bits:
            if self.bits == MAX_DIRECTORY_BITS:
                out_of_memory()
            directory = <Shelf**>self.arena.allocate_aligned(sizeof(Shelf*) << (self.bits + 1))
            for at in range(<size_t>2 << self.bits):
                directory[at] = self.directory[at >> 1]
            self.directory = directory
            self.bits += 1
        full.bits += 1
        upper.bits = full.bits
        full.count = 0
        memset(<char*>full + 2 * sizeof(uint32_t), 0, SHELF_PLACES * sizeof(Place))
        half = <size_t>1 << (self.bits - full.bits)
        directory = self.directory + (((<uint64_t>hash << self.bits) >> 32) & ~(2 * half - 1))
        for at in range(half, 2 * half):
            directory[at] = upper
        return 0


cdef Symbols new_symbols(Arena arena):
    cdef Symbols symbols = Symbols.__new__(Symbols)
    symbols.arena = symbols.list_arena = arena
    symbols.directory = <Shelf**>arena.allocate_aligned(sizeof(Shelf*))
    symbols.directory[0] = symbols.new_shelf(FIRST_SHELF_PLACES)
    symbols.mask = FIRST_SHELF_PLACES - 1
    return symbols
