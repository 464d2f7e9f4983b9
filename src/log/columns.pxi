# The log by column, for NumPy.

cdef struct Identities:  # the members that tie a tuple to a unit or an intention; strings, or absent
    Value knot_id  # `knotId`
    Value bind_id  # `bindId`
    Value uid  # of the intention that it is or answers
    Value emitted_by  # the uid of the unfold that sowed it
    Value triggered_by  # the first knot that it names
    bint has_understanding  # beside `knot_id`, it marks what an expired clew publishes
    bint has_result  # whether it has a `result`, as a publication does


cdef Identities identities_in(const Value* record) noexcept nogil:
    cdef Identities found
    cdef size_t position = 0
    cdef Text name
    cdef Value value
    memset(&found, 0, sizeof(found))
    while next_member(record, &position, &name, &value):
        if same_text(&name, RESULT):
            found.has_result = True
        elif same_text(&name, UNDERSTANDING):
            found.has_understanding = True
        elif is_string(&value):
            if same_text(&name, UID):
                found.uid = value
            elif same_text(&name, KNOT_ID):
                found.knot_id = value
            elif same_text(&name, BIND_ID):
                found.bind_id = value
            elif same_text(&name, EMITTED_BY):
                found.emitted_by = value
        elif same_text(&name, TRIGGERED_BY) and first_byte(&value) == c'[' and value.size > 2:
            value = first_item(&value)
            if is_string(&value):
                found.triggered_by = value
    return found


cdef Value first_item(const Value* array) noexcept nogil:
    if array.form == TEXT:
        return value_at(<const char*>array.at + 1)
    cdef const Link* link = <const Link*>array.at
    while link.previous != NULL:
        link = link.previous
    return link.item


cdef inline bint is_inference(const Text* fact_type) noexcept nogil:
    return fact_type.size > 11 and starts_with(fact_type.start, b'"inference.')


cdef inline bint is_service(const Text* fact_type) noexcept nogil:
    return fact_type.size > 9 and starts_with(fact_type.start, b'"service.')


@cython.final
@cython.no_gc
@cython.internal
@cython.collection_type("sequence")
cdef class Labels:
    """The texts that the codes of a column stand for, decoded when asked for."""

    cdef Tape tape  # holds their bytes
    cdef Symbols symbols
    cdef size_t first
    cdef size_t size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        if isinstance(index, slice):
            return [self[at] for at in range(self.size)[index]]
        cdef const Text* text = self.symbols.text(self.first + position_in(index, self.size))
        return decode_string(text.start, text.size)

    def __eq__(self, other):
        return list(self) == list(other) if isinstance(other, Sequence) else NotImplemented

    def __repr__(self):
        return repr(list(self))

    def __reduce__(self):
        return list, (list(self),)

    index, count = Sequence.index, Sequence.count


cdef Labels new_labels(Tape tape, Symbols symbols, size_t first, size_t size):
    cdef Labels labels = Labels.__new__(Labels)
    labels.tape, labels.symbols, labels.first, labels.size = tape, symbols, first, size
    return labels


cdef inline Py_ssize_t position_in(Py_ssize_t index, Py_ssize_t size) except -1:
    if not -size <= index < size:
        raise IndexError("log index out of range")
    return index + size if index < 0 else index


@cython.final
@cython.no_gc
@cython.internal
cdef class CodedColumn:
    """A column of texts, coded in order of first appearance."""

    cdef int32_t* codes  # NULL if it was not asked for
    cdef Symbols symbols
    cdef const void* last_text  # most tuples of a type point at the same bytes
    cdef int32_t last_code

    def __cinit__(self, size_t address):
        self.codes = <int32_t*>address
        self.symbols = new_symbols(new_arena(None))

    cdef inline int put(self, size_t index, Value text) except -1 nogil:
        if self.codes == NULL:
            return 0
        if text.form != ABSENT and text.at != self.last_text:
            self.last_code = self.symbols.intern(hashed(<const char*>text.at, text.size), None)
            self.last_text = text.at
        self.codes[index] = -1 if text.form == ABSENT else self.last_code
        return 0


cdef object build_columns(Tape tape, Stretch stretch, tuple names):
    import numpy

    columns = Columns()
    addresses = dict.fromkeys(COLUMN_TYPES, 0)
    for name in names or COLUMN_TYPES:
        if name not in COLUMN_TYPES:
            raise ValueError(f"unknown column {name!r}")
        columns[name] = numpy.empty(stretch.count, COLUMN_TYPES[name])
        addresses[name] = columns[name].ctypes.data

    cdef int64_t* offsets = <int64_t*><size_t>addresses["offset"]
    cdef uint8_t* kinds = <uint8_t*><size_t>addresses["kind"]
    cdef int32_t* keys = <int32_t*><size_t>addresses["key"]
    cdef int64_t* sizes = <int64_t*><size_t>addresses["wire_bytes"]
    cdef int64_t* times = <int64_t*><size_t>addresses["at"]
    coded = {name: CodedColumn(addresses[name]) for name in ("fact_type", "knot", "bind", "uid")}
    cdef CodedColumn types = coded["fact_type"], knots = coded["knot"], binds = coded["bind"], uids = coded["uid"]
    cdef const Row* row
    cdef size_t index, offset
    with nogil:
        for index in range(stretch.count):
            offset = offset_in(&stretch, index)
            row = tape.row(offset)
            if offsets:
                offsets[index] = offset
            if kinds:
                kinds[index] = kind_of(row)
            if keys:
                keys[index] = <int32_t>row.key - 1
            if sizes:
                sizes[index] = tape.line_size(row, offset)
            if times:
                times[index] = time_of(row)
            types.put(index, string_value(tape.name(row)) if kind_of(row) == FACT else absent())
            if knots.codes or binds.codes or uids.codes:
                put_identities(tape, row, index, knots, binds, uids)

    for name in columns:
        if name == "kind":
            columns.labels[name] = KINDS
        elif name == "key":
            columns.labels[name] = new_labels(tape, tape.keys, 1, load_acquire(&tape.key_count) - 1)
        elif name in coded:
            types = coded[name]
            columns.labels[name] = new_labels(tape, types.symbols, 0, types.symbols.count)
    return columns


cdef inline int put_identities(
    Tape tape, const Row* row, size_t index, CodedColumn knots, CodedColumn binds, CodedColumn uids
) except -1 nogil:
    cdef Value knot = absent(), bind = absent(), uid = absent(), body
    cdef Identities found
    if kind_of(row) == DESCRIPTOR_DEFINED:
        bind = string_value(tape.name(row))
    elif kind_of(row) != FACT:
        knot = string_value(tape.name(row))
    if kind_of(row) != KNOT_READY:
        body = body_of(row)
        found = identities_in(&body)
        uid = found.emitted_by
    if kind_of(row) == FACT:
        if is_inference(tape.name(row)) or starts_with(tape.name(row).start, b'"nest.') or found.has_understanding:
            knot = found.knot_id
        bind = found.bind_id
        if found.uid.form != ABSENT and (knot.form != ABSENT or bind.form != ABSENT):
            uid = found.uid
        if knot.form == ABSENT:
            knot = found.triggered_by
    knots.put(index, knot)
    binds.put(index, bind)
    return uids.put(index, uid)


Sequence.register(Labels)
