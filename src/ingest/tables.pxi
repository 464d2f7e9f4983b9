# The rows of a table to facts. Each is spelled as a record, and then goes the way that a line does.

from cpython.pycapsule cimport PyCapsule_GetPointer


cdef enum CellReading:  # `Reading` of rules/cells.py
    BY_TYPE
    VERBATIM
    AS_TEXT
    BY_LOOK


cdef struct Column:
    Strip strip  # its cells in this batch
    CellReading reading  # by their type, or as CSV
    size_t start  # of its cell in the parser's output
    size_t stop  # likewise; zero if the cell is null


@cython.final
@cython.no_gc
@cython.internal
cdef class RowReader:
    """One Arrow batch on its way through a parser."""

    cdef Parser parser
    cdef object batch
    cdef object layout
    cdef object capsules  # they own the batch as C sees it
    cdef Arena arena  # holds the labels and the children of `columns`
    cdef vector[Column] columns
    cdef vector[Column*] field_columns  # by RecordField; NULL for a field that is not named, or not a whole column
    cdef bint has_inner_field
    cdef size_t length
    cdef Marks marks
    cdef bint is_csv
    cdef Column* last_named  # of a CSV: the column by which its header is noticed, should it come again
    cdef Text last_name  # its name, in `arena`

    def __cinit__(self, Parser parser, batch, layout):
        self.parser, self.batch, self.layout, self.arena = parser, batch, layout, new_arena(None)
        self.capsules = batch.__arrow_c_array__()
        cdef const ArrowSchema* schema = <ArrowSchema*>PyCapsule_GetPointer(self.capsules[0], b"arrow_schema")
        cdef const ArrowArray* array = <ArrowArray*>PyCapsule_GetPointer(self.capsules[1], b"arrow_array")
        if parser.shape is None or array.offset or not schema.n_children == len(layout.names) == len(layout.readings):
            raise ValueError("expected a batch of plain records, with the columns of its layout")
        self.length, self.is_csv = array.length, bool(layout.header)
        self.marks = Marks(ord(layout.decimal or "\0"), layout.semicolons)
        self.columns.resize(schema.n_children)
        cdef size_t index
        for index in range(self.columns.size()):
            bind_strip(&self.columns[index].strip, self.arena, schema.children[index], array.children[index])
            self.columns[index].strip.label = label_of(self.arena, layout.names[index])
            self.columns[index].reading = layout.readings[index]
            if (self.is_csv or layout.readings[index] != BY_TYPE) and self.columns[index].strip.type != CELL_STRING:
                raise ValueError("expected the columns of a CSV to be text")
            if self.is_csv and layout.header[index]:
                self.last_named = &self.columns[index]
                self.last_name = constant(self.arena, layout.header[index].encode())[0]
        for path in parser.line_format.type_field, parser.line_format.time_field, *parser.line_format.key_fields:
            self.field_columns.push_back(NULL)
            if path and len(path) > 1 and path[0] in layout.names:
                self.has_inner_field = True
            elif path and ".".join(path) in layout.names:
                self.field_columns[self.field_columns.size() - 1] = &self.columns[layout.names.index(".".join(path))]

    cdef int read(self) except -1:
        cdef size_t row
        cdef Line line
        line.offset = -1
        self.parser.output.shrink()
        self.parser.values.bulk = self.length >= BRIEF_ROWS
        with nogil:
            for row in range(self.length):
                self.parser.line = row
                if not self.take(row, &line):
                    self.take_slowly(row)
                if self.parser.gave_up:
                    break
                if self.parser.keys.size > SATURATED_SIZE:
                    out_of_memory()
        self.parser.line = self.length
        return 0

    cdef inline bint take(self, size_t row, Line* line) except -1 nogil:
        cdef Value record
        cdef const Column* column
        cdef size_t field
        if self.may_be_header(row) or not self.spell(self.parser.output, row, &record):
            return False
        if self.is_csv and record.size == 2:
            return True
        if self.has_inner_field:
            self.parser.shape.find_fields(record)
        else:
            for field in range(self.field_columns.size()):
                column = self.field_columns[field]
                self.parser.shape.fields[field] = absent() if column == NULL or column.stop == 0 else text_value(
                    self.parser.output.start + column.start, column.stop - column.start, 0
                )
        return self.parser.shape.fill(record, line) and self.parser.take(line)

    cdef inline bint may_be_header(self, size_t row) noexcept nogil:
        if self.last_named == NULL or not has_value(&self.last_named.strip, row):
            return False
        cdef size_t size, name_size = self.last_name.size
        cdef const char* at = letters_in(&self.last_named.strip, row, &size)
        if size > 3 and starts_with(at, b"\xef\xbb\xbf"):
            return True
        at = trimmed(at, &size)
        return size == name_size and memcmp(at, self.last_name.start, size) == 0

    cdef inline bint spell(self, Buffer output, size_t row, Value* record) except -1 nogil:
        cdef char* out = output.restart(CELL_BYTES)
        cdef Column* column = self.columns.data()
        cdef Column* end = column + self.columns.size()
        cdef const char* letters
        cdef size_t size, start
        cdef int depth = 0
        while column < end:
            column.stop = 0
            if has_value(&column.strip, row):
                out = output.room_at(out, column.strip.label.size + CELL_BYTES)
                out[0] = c','
                out = put_text(out + 1, &column.strip.label)
                start = out - output.start
                if column.reading == BY_TYPE:
                    out = put_cell(output, out, &column.strip, row, &depth)
                else:
                    letters = letters_in(&column.strip, row, &size)
                    if column.reading != VERBATIM:
                        letters = trimmed(letters, &size)
                    if size == 0:
                        out = put_literal(out, b"null")
                    elif column.reading == BY_LOOK:
                        out = put_written(output, out, letters, size, &self.marks)
                    else:
                        out = put_letters(output, out, letters, size)
                if out == NULL or <size_t>(out - output.start) > MAX_TUPLE_BYTES:
                    return False
                if out[-1] == c'l':  # a null after all, as a dictionary may hold
                    out -= column.strip.label.size + 5
                else:
                    column.start, column.stop = start, out - output.start
            column += 1
        out += out == output.start
        output.start[0], out[0] = c'{', c'}'
        record[0] = text_value(output.start, out + 1 - output.start, depth + 1)
        return depth + 2 <= MAX_DEPTH

    cdef int take_slowly(self, size_t row) except -1 with gil:
        from nest_fast.rules.cells import row_line

        try:
            line = row_line(self.batch, row, self.layout)
        except BadLine as bad:
            return self.parser.refuse(bad.with_traceback(None))
        return self.parser.take_slowly(line, len(line)) if line else 0


cdef inline const char* trimmed(const char* at, size_t* size) noexcept nogil:
    while size[0] and at[size[0] - 1] == c' ':
        size[0] -= 1
    while size[0] and at[0] == c' ':
        at += 1
        size[0] -= 1
    return at
