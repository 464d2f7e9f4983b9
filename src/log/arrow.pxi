# Tuples to Arrow arrays. One walk finds their shape, and another fills its columns.

cdef enum SeenFlag:  # `shapes.Seen`
    SEEN_BOOLEAN = 1 << 0
    SEEN_INTEGER = 1 << 1
    SEEN_NEGATIVE = 1 << 2
    SEEN_WIDE = 1 << 3
    SEEN_UNSIGNED = 1 << 4
    SEEN_FLOAT = 1 << 5
    SEEN_STRING = 1 << 6
    SEEN_ARRAY = 1 << 7
    SEEN_EMPTY = 1 << 8
    SEEN_OBJECT = 1 << 9
    SEEN_MAP = 1 << 10

cdef object shapes = None  # rules/shapes.py, which a run without tables does not wait for
cdef size_t MAX_COLUMN_MEMBERS = limits.MAX_COLUMN_MEMBERS
cdef const Text* LACKS_MEMBER = word(b"lacks")


cdef struct Filled:  # a cell that is not null
    uint64_t bits  # a number or a boolean; for text or a list, where it ends
    size_t slot  # its row in the column


@cython.final
@cython.no_gc
@cython.internal
cdef class ColumnTree:
    """One place in the values: a `Shape`, and the cells of its column."""

    cdef bytes label  # its name as a member, with the colon and the slack
    cdef Text name  # in `label`
    cdef int seen
    cdef int room
    cdef bint as_json
    cdef bint as_float
    cdef list members
    cdef vector[PyObject*] member_at  # the same, for use without the GIL
    cdef ColumnTree items
    cdef object storage
    cdef object arrow_type  # found at first use
    cdef vector[Filled] cells  # by ascending slot
    cdef Buffer letters
    cdef size_t item_count

    def __cinit__(self, shape, bytes spelled_name=b""):
        self.label = spelled_name + b":" + bytes(SLACK)
        self.name = Text(self.label, len(spelled_name) + 1, 0)
        self.seen, self.room, self.storage = shape.seen, shape.room, shape.storage
        self.as_json = self.storage is shapes.Storage.JSON
        self.as_float = self.storage is shapes.Storage.FLOAT64
        self.members, self.letters = [], Buffer()
        for name, member in shape.members.items():
            spell_name(self.letters, name)
            self.adopt(ColumnTree(member, self.letters.start[:self.letters.size]))
        if shape.seen & SEEN_ARRAY:
            self.items = ColumnTree(shape.items or shapes.Shape())

    cdef int adopt(self, ColumnTree member) except -1:
        self.members.append(member)
        self.member_at.push_back(<PyObject*>member)
        return 0

    cdef object shape(self):
        cdef ColumnTree member
        shape = shapes.Shape(shapes.Seen(self.seen))
        if shape.storage is shapes.Storage.STRUCT:
            for member in self.members:
                shape.members[decode_string(member.name.start, member.name.size - 1)] = member.shape()
        elif shape.storage is shapes.Storage.LIST:
            shape.items = self.items.shape()
        return shape

    cdef inline size_t find(self, const char* at, const char* end, size_t expected) noexcept nogil:
        """The member whose name is here, or the count of members. Most objects have the order of the last."""
        cdef size_t tried, count = self.member_at.size()
        cdef const Text* name
        for tried in range(count):
            if expected == count:
                expected = 0
            name = &(<ColumnTree>self.member_at[expected]).name
            if name.size < end - at and same_bytes(at, name.start, name.size):
                return expected
            expected += 1
        return count

    cdef const char* widen(self, const char* at, const char* end) except NULL nogil:
        """Take note of the value here, and return its end. `end` is that of the whole text."""
        cdef uint64_t _bits
        cdef int seen
        if at[0] == c'[':
            return self.widen_items(at, end)
        if at[0] == c'{' and at[1] != c'}':
            return self.widen_members(at, end)
        at = classify(at, &seen, &_bits)
        self.seen |= seen
        return at

    cdef const char* widen_items(self, const char* at, const char* end) except NULL nogil:
        self.seen |= SEEN_ARRAY
        if self.items is None:
            with gil:
                self.items = ColumnTree(shapes.Shape())
        if at[1] == c']':
            return at + 2
        while at[0] != c']':
            at = self.items.widen(at + 1, end)
        return at + 1

    cdef const char* widen_members(self, const char* start, const char* end) except NULL nogil:
        cdef const char* at = start
        cdef size_t index = 0
        self.seen |= SEEN_OBJECT
        while at[0] != c'}' and not self.seen & SEEN_MAP:
            index = self.find(at + 1, end, index)
            if index == MAX_COLUMN_MEMBERS:
                self.seen |= SEEN_MAP
                break
            if index == self.member_at.size():
                with gil:
                    self.adopt(ColumnTree(shapes.Shape(), at[1:skip_string(at + 1) - at]))
            at += 1 + (<ColumnTree>self.member_at[index]).name.size
            at = (<ColumnTree>self.member_at[index]).widen(at, end)
            index += 1
        return start + container_at(start).size if self.seen & SEEN_MAP else at + 1

    cdef void empty(self) noexcept:
        self.cells.clear()
        self.letters.size = self.item_count = 0
        for member in self.members:
            (<ColumnTree>member).empty()
        if self.items is not None:
            self.items.empty()

    cdef inline const char* fill(self, const char* start, const char* end, size_t slot) except? NULL nogil:
        """Put the value here in its column, and return its end; or NULL, if the shape has no room for it."""
        cdef const char* after
        cdef uint64_t bits
        cdef double number
        cdef int seen
        if start[0] == c'"' and self.room == SEEN_STRING:
            return self.fill_string(start, slot)
        if start[0] == c'[' or (start[0] == c'{' and start[1] != c'}'):
            return self.fill_container(start, end, slot)
        after = classify(start, &seen, &bits)
        if seen & ~self.room:
            return NULL
        if seen and self.as_json:
            self.letters.add(start, after - start)
            bits = self.letters.size
        elif seen and self.as_float:
            number = float_between(start, after)
            memcpy(&bits, &number, 8)
        if seen:
            self.cells.push_back(Filled(bits, slot))
        return after

    cdef const char* fill_container(self, const char* at, const char* end, size_t slot) except? NULL nogil:
        cdef size_t size, index = 0
        if not self.room & (SEEN_ARRAY if at[0] == c'[' else SEEN_OBJECT):
            return NULL
        if self.as_json:
            size = container_at(at).size
            self.letters.add(at, size)
            self.cells.push_back(Filled(self.letters.size, slot))
            return at + size
        if at[0] == c'[':
            at += at[1] == c']'
            while at != NULL and at[0] != c']':
                at = self.items.fill(at + 1, end, self.item_count)
                self.item_count += 1
        else:
            while at != NULL and at[0] != c'}':
                index = self.find(at + 1, end, index)
                if index == self.member_at.size():
                    return NULL
                at += 1 + (<ColumnTree>self.member_at[index]).name.size
                at = (<ColumnTree>self.member_at[index]).fill(at, end, slot)
                index += 1
        self.cells.push_back(Filled(self.item_count, slot))
        return at + (at != NULL)

    cdef inline const char* fill_string(self, const char* at, size_t slot) except NULL nogil:
        cdef unsigned plain
        cdef char* out
        at += 1
        while True:
            out = <char*>memcpy(self.letters.room(16), at, 16)
            plain = first_quote_or_backslash(at)
            at += plain
            self.letters.size += plain
            if plain < 16:
                if at[0] == c'"':
                    self.cells.push_back(Filled(self.letters.size, slot))
                    return at + 1
                out[plain] = parse_hex4(at + 2) if at[1] == c'u' else ESCAPED_BYTES[<uint8_t>at[1]]
                at += 6 if at[1] == c'u' else 2
                self.letters.size += 1

    cdef object array(self, pyarrow, arrow_type, size_t length):
        """Copy the cells out, so that their memory serves the next batch."""
        if self.storage is shapes.Storage.NULL:
            return pyarrow.nulls(length)
        cdef size_t index, count = self.cells.size()
        cdef uint8_t* bitmap
        cdef uint64_t* numbers
        cdef int32_t* ends
        buffers, children = [None], None
        if count < length:
            bitmap = <uint8_t*>add_buffer(pyarrow, buffers, NULL, (length + 7) // 8)
            del buffers[0]
            for index in range(count):
                bitmap[self.cells[index].slot >> 3] |= 1 << (self.cells[index].slot & 7)
        if self.storage is shapes.Storage.STRUCT:
            children = [
                (<ColumnTree>self.members[index]).array(pyarrow, arrow_type[index].type, length)
                for index in range(self.member_at.size())
            ]
        elif self.storage is shapes.Storage.BOOLEAN:
            bitmap = <uint8_t*>add_buffer(pyarrow, buffers, NULL, (length + 7) // 8)
            for index in range(count):
                bitmap[self.cells[index].slot >> 3] |= self.cells[index].bits << (self.cells[index].slot & 7)
        elif self.storage in (shapes.Storage.STRING, shapes.Storage.JSON, shapes.Storage.LIST):
            ends = <int32_t*>add_buffer(pyarrow, buffers, NULL, 4 * length + 4)
            for index in range(count):
                ends[self.cells[index].slot + 1] = self.cells[index].bits
            if count < length:
                for index in range(length):
                    ends[index + 1] = max(ends[index], ends[index + 1])
            if self.storage is shapes.Storage.LIST:
                children = [self.items.array(pyarrow, arrow_type.value_type, self.item_count)]
            else:
                add_buffer(pyarrow, buffers, self.letters.start, self.letters.size)
        else:
            numbers = <uint64_t*>add_buffer(pyarrow, buffers, NULL, 8 * length)
            for index in range(count):
                numbers[self.cells[index].slot] = self.cells[index].bits
        return pyarrow.Array.from_buffers(arrow_type, length, buffers, length - count, 0, children)


cdef char ESCAPED_BYTES[256]
for _letter, _byte in zip(b'"\\bfnrt', b'"\\\b\f\n\r\t'):
    ESCAPED_BYTES[_letter] = _byte


cdef char* add_buffer(pyarrow, list buffers, const char* content, size_t size) except? NULL:
    """Append an Arrow buffer, which is zeroed if there is no `content`."""
    buffers.append(pyarrow.allocate_buffer(size))
    cdef char* start = <char*><size_t>buffers[-1].address
    with nogil:
        if content == NULL:
            memset(start, 0, size)
        else:
            memcpy(start, content, size)
    return start


cdef inline const char* classify(const char* at, int* seen, uint64_t* bits) noexcept nogil:
    """Of a scalar or an empty object: its sort, its value if that is an integer or a boolean, and its end."""
    cdef bint negative = at[0] == c'-'
    cdef const char* end
    if negative or is_digit(at[0]):
        end = skip_digits(at + negative)
        if end[0] == c'.' or end[0] | 0x20 == c'e':
            seen[0] = SEEN_FLOAT
            return end + value_at(end).size
        bits[0] = parse_digits(at + negative, end)
        seen[0] = SEEN_INTEGER | (SEEN_WIDE if bits[0] > 1ULL << 53 else 0)
        seen[0] |= SEEN_NEGATIVE if negative else SEEN_UNSIGNED if bits[0] >> 63 else 0
        bits[0] = -bits[0] if negative else bits[0]
        return end
    bits[0] = at[0] == c't'
    if at[0] == c'"':
        seen[0] = SEEN_STRING
        return skip_string(at)
    seen[0] = SEEN_EMPTY if at[0] == c'{' else 0 if at[0] == c'n' else SEEN_BOOLEAN
    return at + (2 if at[0] == c'{' else 5 if at[0] == c'f' else 4)


cdef double POWERS_OF_TEN[16]
POWERS_OF_TEN[:] = [float(f"1e{power}") for power in range(16)]


cdef inline double float_between(const char* start, const char* end) noexcept nogil:
    """A decimal of up to 15 digits is the quotient of two exact doubles, which is quicker than parsing it."""
    cdef const char* digits = start + (start[0] == c'-')
    cdef const char* point = skip_digits(digits)
    cdef Value whole
    if end - digits > 16 or point[0] != c'.' or skip_digits(point + 1) != end:
        whole = text_value(start, end - start, 0)
        return double_of(&whole)
    cdef double number, scale = POWERS_OF_TEN[end - point - 1]
    number = (<int64_t>parse_digits(digits, point) * scale + <int64_t>parse_digits(point + 1, end)) / scale
    return -number if digits != start else number


cdef inline Member published_in(const Value* data) noexcept nogil:
    """The member of a publication that holds what was published. Its name is NULL if `data` is no publication."""
    cdef Text names[5]
    cdef Value values[5]
    cdef size_t position = 0, count = 0
    cdef bint may_wrap = True
    while may_wrap and count < 5 and next_member(data, &position, names + count, values + count):
        may_wrap = count or same_text(names, TRIGGERED_BY) or same_text(names, BIND_ID) or same_text(names, KNOT_ID)
        count += 1
    count -= count > 2 and same_text(names + count - 1, EMITTED_BY)
    if count == 2 and same_text(names, TRIGGERED_BY) and same_text(names + 1, UNDERSTANDING):
        return Member(UNDERSTANDING, values[1])
    if count == 3:
        if same_text(names, KNOT_ID) and same_text(names + 1, UNDERSTANDING) and same_text(names + 2, LACKS_MEMBER):
            return Member(UNDERSTANDING, values[1])
        if same_text(names, BIND_ID) and same_text(names + 1, UID) and same_text(names + 2, RESULT):
            return Member(RESULT, values[2])
    return Member(NULL, absent())


cdef inline void fetch_ahead(Tape tape, const Stretch* stretch, size_t index) noexcept nogil:
    """A publication is a row, its members, its slots and their texts, each far from the last. Ask for each in turn."""
    cdef const Row* row
    cdef const Value* inner
    cdef size_t slot
    if index + 16 >= stretch.count:
        return
    prefetch(tape.row(offset_in(stretch, index + 16)))
    row = tape.row(offset_in(stretch, index + 12))
    prefetch(row.value.at)
    prefetch(<const char*>row.value.at - 64)  # a readiness is made just before its publication
    prefetch(tape.keys.text(row.key))
    row = tape.row(offset_in(stretch, index + 6))
    prefetch(tape.keys.text(row.key).start)
    if row.value.form == OBJECT and row.value.count:
        inner = &(<const Member*>row.value.at)[row.value.count - 1].value
        for slot in range(inner.count if inner.form == OBJECT else 0):
            prefetch((<const Member*>inner.at)[slot].value.at)
            prefetch(<const char*>(<const Member*>inner.at)[slot].value.at + 64)


@cython.final
@cython.no_gc
@cython.internal
cdef class Tabulator:
    """Makes Arrow arrays of one shape. Each thread takes one of its own."""

    cdef ColumnTree root, key, offset, at, fact_type, data
    cdef object given_shape
    cdef Buffer spelled

    def __cinit__(self, shape):
        global shapes
        from nest_fast.rules import shapes

        self.given_shape, self.root, self.spelled = shape, ColumnTree(shape), Buffer()
        self.key, self.offset, self.at, self.fact_type, self.data = self.root.members

    def widened(self, LogView view not None):
        """Its shape, with room for these tuples too."""
        cdef Tabulator wider = Tabulator(self.given_shape)
        cdef Stretch stretch = view.stretch()
        cdef const Row* row
        cdef size_t index
        cdef Text data
        prepare_to_throw()
        with nogil:
            for index in range(stretch.count):
                fetch_ahead(view.tape, &stretch, index)
                row = view.tape.row(offset_in(&stretch, index))
                if kind_of(row) == FACT:
                    wider.spell_data(row, &data)
                    wider.data.widen(data.start, data.start + data.size)
                    if time_of(row) != NO_TIME:
                        wider.at.seen |= SEEN_INTEGER | (SEEN_NEGATIVE if time_of(row) < 0 else 0)
        return wider.root.shape()

    def array(self, LogView view not None):
        """The tuples as an Arrow array of structs; or None, if they do not fit the shape."""
        import pyarrow

        cdef Stretch stretch = view.stretch()
        cdef size_t index = 0
        prepare_to_throw()
        self.root.empty()
        with nogil:
            while index < stretch.count and self.fill(view.tape, offset_in(&stretch, index), index):
                fetch_ahead(view.tape, &stretch, index)
                index += 1
        if index < stretch.count:
            return None
        if self.root.arrow_type is None:
            self.root.arrow_type = self.given_shape.arrow_type()
        return self.root.array(pyarrow, self.root.arrow_type, stretch.count)

    cdef inline bint fill(self, Tape tape, size_t offset, size_t slot) except -1 nogil:
        cdef const Row* row = tape.row(offset)
        cdef Text data
        self.root.cells.push_back(Filled(0, slot))
        self.offset.cells.push_back(Filled(offset, slot))
        if row.key != NULL_KEY:
            self.key.fill_string(tape.keys.text(row.key).start, slot)
        if kind_of(row) != FACT:
            return True
        self.fact_type.fill_string(tape.name(row).start, slot)
        if time_of(row) != NO_TIME:
            if not self.at.room:
                return False
            self.at.cells.push_back(Filled(time_of(row), slot))
        self.spell_data(row, &data)
        return self.data.fill(data.start, data.start + data.size, slot) != NULL

    cdef inline int spell_data(self, const Row* row, Text* text) except -1 nogil:
        """A fact's data, less a publication's wrapper."""
        cdef Value data = body_of(row)
        cdef Member published = published_in(&data)
        if published.name != NULL:
            data = published.value if first_byte(&published.value) == c'{' else object_over(&published, 1)
        text[0] = text_of(&data)
        if data.form != TEXT:
            put_value(self.spelled.restart(data.size), &data)
            text.start = self.spelled.start
        return 0
