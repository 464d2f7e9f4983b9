# Plain records to facts: the members that give the type, the time and the key.

cdef struct FieldPath:  # the way to a member of a plain record
    const Text** names  # from the outside in
    size_t count  # of `names`; zero if no field was named
    const Text* dotted  # flattened logs have it as one name


cdef FieldPath new_path(Arena arena, names) except *:
    cdef FieldPath path = FieldPath(<const Text**>arena.allocate_aligned(len(names) * sizeof(Text*)), 0, NULL)
    path.dotted = keep_text(arena, ".".join(names))
    for name in names:
        path.names[path.count] = keep_text(arena, name)
        path.count += 1
    return path


cdef inline Value value_on(const FieldPath* path, Value record) noexcept nogil:
    cdef Value value = record
    cdef size_t step
    for step in range(path.count):
        value = member_of(&value, path.names[step])
    return member_of(&record, path.dotted) if value.form == ABSENT else value


cdef enum RecordField:  # places among a shape's fields
    TYPE_FIELD
    TIME_FIELD
    FIRST_KEY_FIELD


@cython.final
@cython.no_gc
@cython.internal
cdef class RecordShape:
    """How one source's records become facts. It belongs to one thread."""

    cdef Arena arena  # holds the paths and texts below
    cdef vector[FieldPath] paths  # by RecordField; one that was not named is empty
    cdef vector[Value] fields  # likewise, of the record in hand
    cdef const Text* fact_type  # of every record; or NULL
    cdef const Text* data_field  # or NULL if the record is the data
    cdef TimeReader times
    cdef Buffer made  # the key and the data, where they are not simply parts of the record

    def __cinit__(self, line_format):
        self.arena, self.times, self.made = new_arena(None), TimeReader(line_format.time_format), Buffer()
        for names in line_format.type_field, line_format.time_field, *line_format.key_fields:
            self.paths.push_back(new_path(self.arena, names or ()))
        self.fields.resize(self.paths.size())
        if line_format.type_field is None:
            self.fact_type = keep_text(self.arena, line_format.fact_type)
        if line_format.data_field is not None:
            self.data_field = keep_text(self.arena, line_format.data_field)

    cdef inline void find_fields(self, Value record) noexcept nogil:
        cdef size_t field
        for field in range(self.paths.size()):
            if self.paths[field].count:
                self.fields[field] = value_on(&self.paths[field], record)

    cdef inline bint fill(self, Value record, Line* line) except -1 nogil:
        """Make the fact of a record whose `fields` have been found, or decline it.

        A key or a time that will not do leaves the key empty, since a record of a skipped type needs neither.
        """
        cdef const Value* fields = self.fields.data()
        if self.fact_type == NULL and not is_string(fields + TYPE_FIELD):
            return False
        line.kind, line.value, line.at = FACT, record, NO_TIME
        line.name = text_of(fields + TYPE_FIELD) if self.fact_type == NULL else self.fact_type[0]
        self.made.size = 0
        if self.data_field != NULL:
            if record.depth + 2 > MAX_DEPTH:
                return False
            self.wrap(&record)
        cdef size_t data_size = self.made.size
        self.make_key(fields + FIRST_KEY_FIELD, self.fields.size() - FIRST_KEY_FIELD, &line.key)
        if data_size:
            line.value = text_value(self.made.start, data_size, record.depth + 1)
        if self.paths[<size_t>TIME_FIELD].count:
            self.times.read(fields + TIME_FIELD, &line.at)
            if line.at == NO_TIME:
                line.key.size = 0
        return True

    cdef inline int wrap(self, const Value* record) except -1 nogil:
        cdef char* out = put_literal(self.made.room(self.data_field.size + record.size + 3), b"{")
        self.made.cut(put_literal(put_value(put_literal(put_text(out, self.data_field), b":"), record), b"}"))
        return 0

    cdef inline int make_key(self, const Value* parts, size_t count, Text* key) except -1 nogil:
        """The text of one part, or the JSON array of the texts of several."""
        if count == 0 or (count == 1 and is_string(parts)):
            key[0] = text_of(parts) if count else JSON_NULL[0]
            return 0
        cdef size_t index, start = self.made.size
        cdef const char* letters
        cdef bint quoted
        cdef char* out = put_literal(self.made.room(8), b'"[\\"') - (3 if count == 1 else 0)
        key.size = 0
        for index in range(count):
            letters, quoted = <const char*>parts[index].at, is_string(parts + index)
            if not (quoted or (is_number(parts + index) and is_integer(letters, letters + parts[index].size))):
                return 0
            if index:
                out = put_literal(out, b'\\",\\"')
            out = self.made.room_at(put_escaped(self.made, out, letters + quoted, parts[index].size - 2 * quoted), 8)
        if count > 1:
            out = put_literal(out, b'\\"]')
        self.made.cut(put_literal(out, b'"'))
        key[0] = Text(self.made.start + start, self.made.size - start, 0)
        return 0
