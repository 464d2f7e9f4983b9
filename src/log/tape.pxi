# The storage of one log: a fixed-size row for each offset, its keys and names, and their arenas.

cdef enum:  # kinds, in the order of KINDS
    KNOT_DEFINED
    DESCRIPTOR_DEFINED
    KNOT_READY
    FACT

cdef enum:
    NULL_KEY = 0
    KIND_MASK = 3
    WHOLE = 4
    NAME_SHIFT = 3
    MAX_NAMES = 1 << (32 - NAME_SHIFT)
    # {"factType":,"data":} and {"knotId":,"understanding":}
    FACT_FRAME_BYTES = 21
    READY_FRAME_BYTES = 28


cdef struct Row:
    # The body: a fact's data or a readiness's understanding. But the whole payload if the tag says
    # WHOLE, as it does for a registration and for a payload with members that we do not know.
    Value value
    uint32_t key
    uint32_t tag  # name << NAME_SHIFT | WHOLE | kind; the name is the fact type, knot id or unit id


cdef struct Mark:  # the state to go back to when a call is refused
    Extent values
    size_t keys
    size_t names


cdef const Text* KIND_TEXTS[4]
KIND_TEXTS[:] = [
    word(b"sys.knot.defined"), word(b"sys.descriptor.defined"), word(b"sys.knot.ready"), word(b"domain.fact")
]


cdef inline Row make_row(int kind, uint32_t name, uint32_t key, Value value) noexcept nogil:
    """`kind` may have WHOLE added."""
    return Row(value, key, name << NAME_SHIFT | kind)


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
    cdef Vector rows
    cdef size_t length
    cdef size_t key_count  # up to the last that a published row has
    cdef size_t name_count  # those that `rewind` can no longer take back
    cdef bint has_engine

    cdef inline size_t published(self) noexcept nogil:
        return load_acquire(&self.length)

    cdef inline const Row* row(self, size_t offset) noexcept nogil:
        return <const Row*>vector_at(&self.rows, offset, sizeof(Row))

    cdef inline Row* reach(self, size_t offset) except NULL nogil:
        return <Row*>vector_reach(&self.rows, offset, sizeof(Row), self.index)

    cdef inline void publish(self, size_t length) noexcept nogil:
        cdef size_t offset, key_count = self.key_count
        if key_count < self.keys.count:  # some may belong to facts that are only staged
            for offset in range(self.length, length):
                key_count = max(key_count, <size_t>self.row(offset).key + 1)
            store_release(&self.key_count, key_count)
        store_release(&self.name_count, self.names.count)
        store_release(&self.length, length)

    cdef inline int64_t intern_name(self, Text name) except -1 nogil:
        if self.names.count == MAX_NAMES:
            out_of_memory()
        return self.names.intern(name, self.values)

    cdef inline Mark mark(self) noexcept nogil:
        return Mark(self.values.extent, self.keys.count, self.names.count)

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

    cdef inline size_t payload_size(self, const Row* row) noexcept nogil:
        if row.tag & WHOLE:
            return row.value.size
        return frame_size(kind_of(row)) + self.name(row).size + row.value.size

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
            out = put_literal(put_value(out, &row.value), b"}")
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


cdef Tape new_tape(object scratch_folder):
    cdef Tape tape = Tape.__new__(Tape)
    cdef Scratch scratch = None if scratch_folder is None else Scratch(scratch_folder)
    tape.values = new_arena(scratch)
    tape.index = new_arena(scratch)
    tape.tables = new_arena(None)
    tape.borrowed = set()
    tape.keys = new_symbols(tape.tables)
    tape.keys.list_arena = tape.index
    tape.names = new_symbols(tape.tables)
    tape.keys.intern(JSON_NULL[0], None)
    tape.key_count = 1
    return tape


cdef bint spell_key(Buffer buffer, object key) except -1:
    """As `spell_name`, but None is a key too."""
    if key is not None:
        return spell_name(buffer, key)
    buffer.size = 0
    buffer.add(JSON_NULL.start, JSON_NULL.size)
    return True
