# The storage of one log: a fixed-size row for each offset, its keys and names, and their arenas.

cdef enum Kind:  # in the order of KINDS
    KNOT_DEFINED
    DESCRIPTOR_DEFINED
    KNOT_READY
    FACT

cdef enum RowLayout:
    NULL_KEY = 0
    KIND_MASK = 3
    WHOLE = 4  # the row holds the whole payload: a registration's, or one with members that we do not know
    TIMED = 8  # the fact has a time, in the eight bytes before those that its value points at
    NAME_SHIFT = 4
    FLAGS_MASK = (1 << NAME_SHIFT) - 1
    MAX_NAMES = 1 << (32 - NAME_SHIFT)
    FACT_FRAME_BYTES = 21  # {"factType":,"data":}
    READY_FRAME_BYTES = 28  # {"knotId":,"understanding":}
    TIME_FRAME_BYTES = 6  # ,"at":

cdef enum RowCount:
    PREFETCH_ROWS = 8  # how far ahead to ask for a key's memory
    BRIEF_ROWS = 2048  # work on fewer keeps the GIL: taking it back from a busy thread can cost milliseconds
    LONG_ROWS = 1 << 16  # work without the GIL stops after so many, to answer Ctrl-C


cdef struct Row:
    Value value  # the body: a fact's data or a readiness's understanding; but see WHOLE
    uint32_t key  # among the tape's `keys`
    uint32_t tag  # name << NAME_SHIFT | TIMED | WHOLE | kind; the name is the fact type, knot id or unit id


cdef struct Mark:  # the state to go back to when a call is refused
    ArenaState values  # of the tape's arena of that name
    size_t keys  # how many there were
    size_t names  # likewise


cdef struct Stretch:  # some offsets of a log, which stay the same however it grows
    const size_t* picks  # or NULL for consecutive offsets
    size_t start  # the first offset, or the first of `picks`
    size_t count  # of offsets


cdef inline size_t offset_in(const Stretch* stretch, size_t index) noexcept nogil:
    return stretch.start + index if stretch.picks == NULL else stretch.picks[stretch.start + index]


cdef int64_t NO_TIME = core_types.NO_TIME
cdef const Text* KIND_TEXTS[4]
KIND_TEXTS[:] = [
    word(b"sys.knot.defined"), word(b"sys.descriptor.defined"), word(b"sys.knot.ready"), word(b"domain.fact")
]


cdef inline Row make_row(int kind, uint32_t name, uint32_t key, Value value) noexcept nogil:
    """`kind` may have WHOLE added."""
    return Row(value, key, name << NAME_SHIFT | kind)


cdef inline Row renumbered(const Row* row, uint32_t name, uint32_t key) noexcept nogil:
    """The same tuple, for a tape that has these numbers for its name and key."""
    return make_row(row.tag & FLAGS_MASK, name, key, row.value)


cdef inline int64_t time_of(const Row* row) noexcept nogil:
    """In milliseconds since 1970 UTC, or NO_TIME."""
    return <int64_t>load8(<const char*>row.value.at - 8) if row.tag & TIMED else NO_TIME


cdef inline size_t time_size(int64_t at) noexcept nogil:
    """What it adds to a payload."""
    return 0 if at == NO_TIME else TIME_FRAME_BYTES + (at < 0) + count_digits(-at if at < 0 else at)


cdef inline int keep_row(Arena arena, Row* row) except -1 nogil:
    """Copy the wire bytes that `row` points at into `arena`, with its time."""
    return keep_row_at(arena, row, time_of(row))


cdef inline int keep_row_at(Arena arena, Row* row, int64_t at) except -1 nogil:
    """As `keep_row`, with this time or NO_TIME. Of an OBJECT, it copies the list of members."""
    cdef size_t size = row.value.size if row.value.form == TEXT else row.value.count * sizeof(Member)
    cdef size_t before = 0 if at == NO_TIME else 8
    cdef char* kept
    if row.value.form == TEXT:
        kept = arena.allocate(before + size)
    else:
        kept = <char*>arena.allocate_aligned(before + size)
    if before:
        memcpy(kept, &at, 8)
        row.tag |= TIMED
    put_padded(kept + before, <const char*>row.value.at, size)
    row.value.at = kept + before
    return 0


cdef int stamp(Arena arena, Row* row, int64_t at) except -1 nogil:
    """Give a time, unless it is NO_TIME, to a row that is not yet published, if it is a fact that lacks one."""
    if at == NO_TIME or kind_of(row) != FACT or row.tag & TIMED:
        return 0
    if not row.tag & WHOLE:
        return keep_row_at(arena, row, at)
    if member_of(&row.value, AT).form != ABSENT:
        return 0
    cdef char* kept = <char*>memcpy(arena.allocate(8 + row.value.size + time_size(at)), &at, 8) + 8
    cdef char* end = put_literal(put_integer(put_literal(put_value(kept, &row.value) - 1, b',"at":'), at), b"}")
    row.value, row.tag = text_value(kept, end - kept, row.value.depth), row.tag | TIMED
    return 0


cdef inline int kind_of(const Row* row) noexcept nogil:
    return row.tag & KIND_MASK


cdef inline uint32_t name_of(const Row* row) noexcept nogil:
    return row.tag >> NAME_SHIFT


cdef inline Value body_of(const Row* row) noexcept nogil:
    if row.tag & WHOLE and kind_of(row) >= KNOT_READY:
        return member_of(&row.value, DATA if kind_of(row) == FACT else UNDERSTANDING)
    return row.value


cdef inline size_t frame_size(int kind) noexcept nogil:
    """What a payload adds to its name and body."""
    return FACT_FRAME_BYTES if kind == FACT else READY_FRAME_BYTES


@cython.final
@cython.no_gc
@cython.internal
cdef class Tape:
    """One thread writes past `length` and then publishes; any thread may read below it."""

    cdef Arena values  # wire bytes and what is derived from them
    cdef Arena index  # rows
    cdef Arena tables  # hash tables, which are written at random and so never go to a file
    cdef set borrowed  # other arenas that rows point into
    cdef Symbols keys
    cdef Symbols names
    cdef Vector rows  # by offset
    cdef size_t base  # the first offset
    cdef size_t length  # the offset after the last published row
    cdef size_t key_count  # up to the last that a published row has
    cdef size_t name_count  # those that `rewind` can no longer take back
    cdef bint has_engine
    cdef bint has_gaps  # it is an excerpt of a log, complete and with no engine
    cdef vector[size_t] offsets  # of an excerpt's rows, which lie one after another
    cdef vector[size_t] kept_offsets  # before `base`: registrations and open intentions, from a checkpoint
    cdef vector[Row] kept_rows
    cdef tuple stand_in  # of an excerpt: the checkpoint, its table and its offset, where observers start; or None

    cdef inline size_t published(self) noexcept nogil:
        return load_acquire(&self.length)

    cdef inline const Row* row(self, size_t offset) noexcept nogil:
        if self.has_gaps:
            offset = self.rows.first + min(self.place_of(offset), self.offsets.size() - 1)
        elif offset < self.base:
            return self.kept_row(offset)
        return <const Row*>vector_at(&self.rows, offset, sizeof(Row))

    cdef const Row* kept_row(self, size_t offset) noexcept nogil:
        """Or NULL."""
        cdef vector[size_t].iterator first = self.kept_offsets.begin()
        cdef size_t at = lower_bound(first, self.kept_offsets.end(), offset) - first
        return &self.kept_rows[at] if at < self.kept_rows.size() and self.kept_offsets[at] == offset else NULL

    cdef size_t place_of(self, size_t offset) noexcept nogil:
        """How many of an excerpt's rows come before an offset."""
        cdef size_t place = self.offsets.size() - (self.length - offset)
        if place < self.offsets.size() and self.offsets[place] == offset:  # no gap follows it
            return place
        return lower_bound(self.offsets.begin(), self.offsets.end(), offset) - self.offsets.begin()

    cdef inline bint holds(self, size_t offset) noexcept nogil:
        if not self.base <= offset < self.published():
            return self.kept_row(offset) != NULL
        return not self.has_gaps or self.offsets[self.place_of(offset)] == offset

    cdef inline Stretch whole(self) noexcept nogil:
        if self.has_gaps:
            return Stretch(self.offsets.data(), 0, self.offsets.size())
        return Stretch(NULL, self.base, self.published() - self.base)

    cdef inline Row* reach(self, size_t offset) except NULL nogil:
        return <Row*>vector_reach(&self.rows, offset, sizeof(Row), self.index)

    cdef inline void publish(self, size_t length) noexcept nogil:
        cdef size_t offset
        cdef uint32_t top_key = NULL_KEY
        if self.key_count < self.keys.count:  # some may belong to facts that are only staged
            for offset in range(self.length, length):
                top_key = max(top_key, self.row(offset).key)
        self.publish_keyed(length, top_key)

    cdef inline void publish_keyed(self, size_t length, uint32_t top_key) noexcept nogil:
        """For one who knows the highest key of the new rows."""
        if top_key >= self.key_count:
            store_release(&self.key_count, <size_t>top_key + 1)
        store_release(&self.name_count, self.names.count)
        store_release(&self.length, length)

    cdef inline int64_t intern_name(self, Text name) except -1 nogil:
        if self.names.count == MAX_NAMES:
            out_of_memory()
        return self.names.intern(name, self.values)

    cdef inline Mark mark(self) noexcept nogil:
        return Mark(self.values.state, self.keys.count, self.names.count)

    cdef void rewind(self, const Mark* mark) noexcept nogil:
        self.keys.truncate(mark.keys)
        self.names.truncate(mark.names)
        self.values.rewind(&mark.values)

    cdef inline void set_bulk(self, bint bulk) noexcept nogil:
        self.values.bulk = self.index.bulk = self.tables.bulk = bulk

    cdef Arena reading_arena(self):
        """For the passing state of a reading, which gets its own share of private memory."""
        cdef Arena arena = new_arena(None)
        arena.bulk = True
        if self.values.scratch is not None:
            arena.scratch = Scratch(self.values.scratch.folder)
            arena.scratch.private_bytes = PRIVATE_BYTES // 2
        return arena

    cdef size_t used_bytes(self):
        cdef size_t used = self.values.used_bytes() + self.index.used_bytes() + self.tables.used_bytes()
        for arena in self.borrowed:
            used += (<Arena>arena).used_bytes()
        return used

    cdef inline const Text* name(self, const Row* row) noexcept nogil:
        return self.names.text(name_of(row))

    cdef inline bint may_be_protocol(self, const Row* row) noexcept nogil:
        """True of every `nest.`, `service.` and `inference.` fact, and of few other tuples."""
        return self.names.reserved >> (name_of(row) & 63) & 1 and kind_of(row) == FACT

    cdef inline bint is_protocol(self, const Row* row, const Text* fact_type) noexcept nogil:
        """Whether it is a fact of this type, which is one of those."""
        return self.may_be_protocol(row) and same_text(self.name(row), fact_type)

    cdef inline size_t payload_size(self, const Row* row) noexcept nogil:
        if row.tag & WHOLE:
            return row.value.size
        return frame_size(kind_of(row)) + self.name(row).size + row.value.size + time_size(time_of(row))

    cdef inline size_t line_size(self, const Row* row, int64_t offset) noexcept nogil:
        """With its newline. An `offset` of -1 means the line of an emission, which has none."""
        # {"kind":,"key":,"payload":} and ,"offset":
        return (
            28 + KIND_TEXTS[kind_of(row)].size + self.keys.text(row.key).size + self.payload_size(row)
            + (10 + count_digits(offset) if offset >= 0 else 0)
        )

    cdef inline char* put_line(self, char* out, const Row* row, int64_t offset) noexcept nogil:
        out = put_text(put_literal(out, b'{"kind":'), KIND_TEXTS[kind_of(row)])
        out = put_text(put_literal(out, b',"key":'), self.keys.text(row.key))
        if row.tag & WHOLE:
            out = put_value(put_literal(out, b',"payload":'), &row.value)
        else:
            if kind_of(row) == FACT:
                out = put_literal(put_text(put_literal(out, b',"payload":{"factType":'), self.name(row)), b',"data":')
            else:
                out = put_text(put_literal(out, b',"payload":{"knotId":'), self.name(row))
                out = put_literal(out, b',"understanding":')
            out = put_value(out, &row.value)
            if row.tag & TIMED:
                out = put_integer(put_literal(out, b',"at":'), time_of(row))
            out = put_literal(out, b"}")
        if offset >= 0:
            out = put_unsigned(put_literal(out, b',"offset":'), offset)
        return put_literal(out, b"}\n")

    cdef bytes line(self, const Row* row, int64_t offset):
        """Without its newline."""
        cdef Buffer buffer = Buffer.__new__(Buffer)
        buffer.cut(self.put_line(buffer.room(self.line_size(row, offset)), row, offset))
        return buffer.start[:buffer.size - 1]

    cdef object key_object(self, uint32_t key):
        cdef const Text* text = self.keys.text(key)
        return None if key == NULL_KEY else decode_string(text.start, text.size)


cdef Tape new_tape(object scratch_folder, size_t base=0):
    cdef Tape tape = Tape.__new__(Tape)
    cdef Scratch scratch = None if scratch_folder is None else Scratch(scratch_folder)
    tape.base = tape.length = tape.rows.first = base
    tape.values, tape.index, tape.tables = new_arena(scratch), new_arena(scratch), new_arena(None)
    tape.borrowed = set()
    tape.keys = new_symbols(tape.tables)
    tape.keys.list_arena = tape.index
    tape.names = new_symbols(tape.tables)
    tape.keys.intern(JSON_NULL[0], None)
    tape.key_count = 1
    return tape


cdef bint spell_key(Buffer buffer, object key) except -1:
    """As `spell_name`, but None is a key too, and what is neither that nor a string is a TypeError."""
    if type(key) is str or checked_key(key) is not None:
        return spell_name(buffer, key)
    buffer.size = 0
    buffer.add(JSON_NULL.start, JSON_NULL.size)
    return True
