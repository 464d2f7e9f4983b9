# The values of Arrow arrays in wire spelling. As the scanner does, this declines whatever is rare or
# wrong, by returning NULL: the row then goes to `row_line`, which reads the rare forms and words the errors.

cdef extern from * nogil:
    """
    // The Arrow C data interface, which is meant to be copied.
    struct ArrowSchema {
        const char *format, *name, *metadata;
        int64_t flags, n_children;
        ArrowSchema **children, *dictionary;
        void (*release)(ArrowSchema *);
        void *private_data;
    };
    struct ArrowArray {
        int64_t length, null_count, offset, n_buffers, n_children;
        const void **buffers;
        ArrowArray **children, *dictionary;
        void (*release)(ArrowArray *);
        void *private_data;
    };
    static inline char *put_float32(char *out, float x) {
        return std::to_chars(out, out + 32, x, std::chars_format::scientific).ptr;
    }
    """
    cdef struct ArrowSchema:
        const char* format
        const char* name
        const char* metadata
        int64_t n_children
        ArrowSchema** children
        ArrowSchema* dictionary

    cdef struct ArrowArray:
        int64_t length
        int64_t null_count
        int64_t offset
        int64_t n_buffers
        const void** buffers
        ArrowArray** children
        ArrowArray* dictionary

    ctypedef long long int128 "__int128"
    ctypedef unsigned long long uint128 "unsigned __int128"
    char* put_float32(char* out, float x)


cdef enum CellType:
    CELL_RARE  # every value but null is declined
    CELL_NULL
    CELL_BOOLEAN
    CELL_SIGNED
    CELL_UNSIGNED
    CELL_FLOAT
    CELL_DECIMAL
    CELL_STRING
    CELL_STRING_VIEW
    CELL_UUID
    CELL_DATE
    CELL_TIME
    CELL_TIMESTAMP
    CELL_DURATION
    CELL_LIST
    CELL_FIXED_LIST
    CELL_MAP
    CELL_STRUCT

cdef enum CellLimits:
    CELL_BYTES = 96  # room for a value that is not text, or for the punctuation around one that is

# In days since 1970. Not an enum, because Cython narrows the middle of a chained comparison to the enum's 32 bits.
cdef int64_t DAY_OF_YEAR_1 = -719162, DAY_OF_YEAR_10000 = 2932897

# By Arrow's format string: the type, the bytes of a value or an offset, and `Strip.scale`.
cdef dict CELL_TYPES = {
    b"n": (CELL_NULL, 0, 0), b"b": (CELL_BOOLEAN, 0, 0), b"f": (CELL_FLOAT, 4, 0), b"g": (CELL_FLOAT, 8, 0),
    b"c": (CELL_SIGNED, 1, 0), b"s": (CELL_SIGNED, 2, 0), b"i": (CELL_SIGNED, 4, 0), b"l": (CELL_SIGNED, 8, 0),
    b"C": (CELL_UNSIGNED, 1, 0), b"S": (CELL_UNSIGNED, 2, 0), b"I": (CELL_UNSIGNED, 4, 0), b"L": (CELL_UNSIGNED, 8, 0),
    b"u": (CELL_STRING, 4, 0), b"U": (CELL_STRING, 8, 0), b"vu": (CELL_STRING_VIEW, 16, 0),
    b"+l": (CELL_LIST, 4, 0), b"+L": (CELL_LIST, 8, 0), b"+m": (CELL_MAP, 4, 0), b"+s": (CELL_STRUCT, 0, 0),
    b"tdD": (CELL_DATE, 4, 1), b"tdm": (CELL_DATE, 8, 86_400_000),
}
for _unit, _scale in zip([b"s", b"m", b"u", b"n"], [1, 1000, 1000_000, 1000_000_000]):
    CELL_TYPES[b"ts" + _unit] = CELL_TIMESTAMP, 8, _scale
    CELL_TYPES[b"tD" + _unit] = CELL_DURATION, 8, _scale
    CELL_TYPES[b"tt" + _unit] = CELL_TIME, 4 if _scale <= 1000 else 8, _scale


cdef struct Strip:  # one Arrow array, as its producer laid it out
    CellType type  # of its values; for a dictionary, of its integers
    uint32_t width  # the bytes of a value or an offset
    int64_t scale  # decimals of a decimal; units in a day or a second; items in a list of fixed size
    const uint8_t* validity  # NULL if none is null
    const char* values  # or the offsets of its text or lists
    const char** letters  # the buffers of its text
    size_t offset  # to add to an index
    size_t length  # in values
    Strip* children  # for a dictionary, the values that its integers stand for
    size_t child_count  # of `children`
    bint is_dictionary  # its values are indexes into its child
    Text label  # as a member: the name in wire spelling, and the colon


cdef int bind_strip(Strip* strip, Arena arena, const ArrowSchema* schema, const ArrowArray* array) except -1:
    cdef size_t index
    cdef bytes code = schema.format
    head, _, rest = code.partition(b":")
    memset(strip, 0, sizeof(Strip))
    strip.type, strip.width, strip.scale = CELL_TYPES.get(head, (CELL_RARE, 0, 0))
    if head == b"+w":
        strip.type, strip.scale = CELL_FIXED_LIST, int(rest)
    elif head == b"d":
        _, scale, bits = [*map(int, rest.split(b",")), 128][:3]
        if scale >= 0:
            strip.type, strip.width, strip.scale = CELL_DECIMAL, bits // 8, scale
    extension = extension_of(schema.metadata)
    if extension not in (None, b"arrow.json"):
        strip.type, strip.width = CELL_UUID if extension == b"arrow.uuid" and code == b"w:16" else CELL_RARE, 16
    strip.offset, strip.length = array.offset, array.length
    if array.null_count and array.n_buffers and not head.startswith(b"+u"):  # a union has no such buffer
        strip.validity = <const uint8_t*>array.buffers[0]
    if strip.type == CELL_RARE:
        return 0
    if array.n_buffers > 1:
        strip.values, strip.letters = <const char*>array.buffers[1], <const char**>array.buffers + 2

    strip.is_dictionary = schema.dictionary != NULL
    strip.child_count = 1 if strip.is_dictionary else schema.n_children
    strip.children = <Strip*>arena.allocate_aligned(strip.child_count * sizeof(Strip))
    if strip.is_dictionary:
        return bind_strip(strip.children, arena, schema.dictionary, array.dictionary)
    for index in range(strip.child_count):
        bind_strip(strip.children + index, arena, schema.children[index], array.children[index])
        if strip.type == CELL_STRUCT:
            strip.children[index].label = label_of(arena, (schema.children[index].name or b"").decode())
    return 0


cdef object extension_of(const char* metadata):
    """The name of a field's extension type. Metadata is a count of pairs, and texts that follow their sizes."""
    cdef int32_t size
    texts = []
    if metadata != NULL:
        memcpy(&size, metadata, 4)
        metadata += 4
        for _ in range(2 * size):
            memcpy(&size, metadata, 4)
            texts.append(metadata[4:4 + size])
            metadata += 4 + size
    return dict(zip(texts[::2], texts[1::2])).get(b"ARROW:extension:name")


cdef Text label_of(Arena arena, str name) except *:
    cdef Buffer spelled = Buffer()
    spell_name(spelled, name)
    spelled.add_byte(c':')
    return Text(arena.keep(spelled.start, spelled.size), spelled.size, 0)


cdef inline bint has_value(const Strip* strip, size_t index) noexcept nogil:
    index += strip.offset
    return strip.validity == NULL or strip.validity[index >> 3] >> (index & 7) & 1


cdef inline int64_t integer_in(const Strip* strip, size_t index) noexcept nogil:
    """The value or offset, or the lowest 64 bits of a wider one. Buffers need not be aligned."""
    cdef const char* at = strip.values + (strip.offset + index) * strip.width
    cdef uint64_t bits = 0
    if strip.width >= 8:
        return load8(at)
    if strip.width == 4:
        memcpy(&bits, at, 4)
    else:
        bits = <uint8_t>at[0] | (<uint8_t>at[1] << 8 if strip.width == 2 else 0)
    if strip.type == CELL_UNSIGNED:
        return bits
    return <int64_t>(bits << (64 - 8 * strip.width)) >> (64 - 8 * strip.width)


cdef inline const char* letters_in(const Strip* strip, size_t index, size_t* size) noexcept nogil:
    cdef int32_t view[4]  # the size; then the text if it is short, or else its start, its buffer and its place there
    cdef const char* at
    if strip.type == CELL_STRING:
        size[0] = integer_in(strip, index + 1) - integer_in(strip, index)
        return strip.letters[0] + integer_in(strip, index)
    at = strip.values + 16 * (strip.offset + index)
    memcpy(view, at, 16)
    size[0] = view[0]
    return at + 4 if view[0] <= 12 else strip.letters[view[2]] + view[3]


cdef inline char* put_cell(Buffer buffer, char* out, const Strip* strip, size_t index, int* depth) except? NULL nogil:
    """A cell that has a value. There is room for CELL_BYTES. `depth` is raised to the levels that it has."""
    cdef const char* letters
    cdef size_t size
    if strip.type == CELL_STRING or strip.type == CELL_STRING_VIEW:
        letters = letters_in(strip, index, &size)
        return put_letters(buffer, out, letters, size)
    if strip.type == CELL_SIGNED and not strip.is_dictionary:
        return put_integer(out, integer_in(strip, index))
    return put_other_cell(buffer, out, strip, index, depth)


cdef char* put_other_cell(Buffer buffer, char* out, const Strip* strip, size_t index, int* depth) except? NULL nogil:
    if strip.is_dictionary:
        index = integer_in(strip, index)
        return put_nested(buffer, out, strip.children, index, depth) if index < strip.children.length else NULL
    if strip.type == CELL_FLOAT:
        return put_float_cell(out, strip, index)
    if strip.type == CELL_UNSIGNED:
        return put_unsigned(out, integer_in(strip, index))
    if strip.type == CELL_BOOLEAN:
        index += strip.offset
        return put_literal(out, b"true") if strip.values[index >> 3] >> (index & 7) & 1 else put_literal(out, b"false")
    if strip.type == CELL_DECIMAL:
        return put_decimal_cell(out, strip, index)
    if strip.type == CELL_UUID:
        return put_uuid(out, <const uint8_t*>strip.values + 16 * (strip.offset + index))
    if CELL_DATE <= strip.type <= CELL_DURATION:
        return put_temporal(out, strip, integer_in(strip, index))
    if strip.type >= CELL_LIST:
        return put_container(buffer, out, strip, index, depth)
    return put_literal(out, b"null") if strip.type == CELL_NULL else NULL


cdef inline char* put_nested(Buffer buffer, char* out, const Strip* strip, size_t index, int* depth) except? NULL nogil:
    out = buffer.room_at(out, CELL_BYTES)
    return put_cell(buffer, out, strip, index, depth) if has_value(strip, index) else put_literal(out, b"null")


cdef char* put_container(Buffer buffer, char* out, const Strip* strip, size_t index, int* depth) except? NULL nogil:
    cdef size_t item, start = 0, stop = strip.child_count
    cdef bint is_object = strip.type >= CELL_MAP
    cdef vector[uint64_t] names
    cdef int inner = 0
    if strip.type == CELL_FIXED_LIST:
        start = (strip.offset + index) * strip.scale
        stop = start + strip.scale
    elif strip.type != CELL_STRUCT:
        start, stop = integer_in(strip, index), integer_in(strip, index + 1)
    for item in range(start, stop):
        out[0] = c',' if item > start else c'{' if is_object else c'['
        if strip.type == CELL_STRUCT:
            out = put_text(buffer.room_at(out + 1, strip.children[item].label.size), &strip.children[item].label)
            out = put_nested(buffer, out, strip.children + item, strip.offset + index, &inner)
        elif strip.type == CELL_MAP:
            out = put_entry(buffer, out + 1, strip.children, item, &inner, names)
        else:
            out = put_nested(buffer, out + 1, strip.children, item, &inner)
        if out == NULL or <size_t>(out - buffer.start) > MAX_TUPLE_BYTES:
            return NULL
        out = buffer.room_at(out, CELL_BYTES)
    if names.size() > 1 and has_repeat(names.data(), names.size()):
        return NULL
    depth[0] = max(depth[0], inner + 1)
    if start == stop:
        return put_literal(out, b"{}") if is_object else put_literal(out, b"[]")
    out[0] = c'}' if is_object else c']'
    return out + 1


cdef inline char* put_entry(
    Buffer buffer, char* out, const Strip* entries, size_t index, int* depth, vector[uint64_t]& names
) except? NULL nogil:
    cdef size_t start = out - buffer.start
    out = put_nested(buffer, out, entries.children, entries.offset + index, depth)
    if out == NULL or buffer.start[start] != c'"':
        return NULL
    names.push_back(hash_bytes(buffer.start + start, out - buffer.start - start))
    out[0] = c':'
    return put_nested(buffer, out + 1, entries.children + 1, entries.offset + index, depth)


cdef inline char* put_letters(Buffer buffer, char* out, const char* at, size_t size) except? NULL nogil:
    """Text that may not be UTF-8, as a JSON string."""
    out[0] = c'"'
    if 0 < size <= 32 and within_page(at) and within_page(at + 16 * (size > 16)):
        memcpy(out + 1, at, 16)
        if size > 16:
            memcpy(out + 17, at + 16, 16)
        if first_not_plain_ascii(at) >= min(size, <size_t>16):
            if size <= 16 or first_not_plain_ascii(at + 16) >= size - 16:
                out[size + 1] = c'"'
                return out + size + 2
    if size > MAX_TUPLE_BYTES or not is_utf8(<const uint8_t*>at, size):
        return NULL
    return put_literal(buffer.room_at(put_escaped(buffer, out + 1, at, size), CELL_BYTES), b'"')


cdef bint is_utf8(const uint8_t* at, size_t size) noexcept nogil:
    cdef const uint8_t* end = at + size
    cdef uint8_t character[4]
    cdef size_t length
    while at < end:
        if end - at >= 16 and not bits_between(<const char*>at, 0x80, 0xFF):
            length = 16
        elif at[0] < 0x80:
            length = 1
        elif at[0] < 0xE0:
            length = 2 if at[0] >= 0xC2 and end - at >= 2 and at[1] & 0xC0 == 0x80 else 0
        elif end - at >= 4:
            length = utf8_length(at)
        else:
            memcpy(memset(character, 0, 4), at, end - at)
            length = utf8_length(character)
        if length == 0:
            return False
        at += length
    return True


cdef inline char* put_float_cell(char* out, const Strip* strip, size_t index) noexcept nogil:
    cdef int64_t bits = integer_in(strip, index)
    cdef double number
    cdef float narrow
    if strip.width == 8:
        memcpy(&number, &bits, 8)
    else:
        memcpy(&narrow, &bits, 4)
        number = narrow
        if isfinite(number):
            parse_double(out, put_float32(out, narrow), &number)
    return put_float(out, number) if isfinite(number) else NULL


cdef char* put_decimal_cell(char* out, const Strip* strip, size_t index) noexcept nogil:
    """One that needs more than 128 bits is declined, as is a whole number that needs more than 64."""
    cdef const char* at = strip.values + (strip.offset + index) * strip.width
    cdef int128 units = integer_in(strip, index)
    cdef char digits[CELL_BYTES]
    if strip.width >= 16:
        memcpy(&units, at, 16)
    if strip.width == 32 and not load8(at + 16) == load8(at + 24) == <uint64_t>(units >> 127):
        return NULL
    cdef uint128 size = -<uint128>units if units < 0 else <uint128>units
    cdef uint64_t split = 10**18
    cdef char* end = digits + CELL_BYTES
    cdef char* first = end
    while size >> 64:
        first -= 18
        put_unsigned(digits, split + <uint64_t>(size % split))
        memcpy(first, digits + 1, 18)
        size //= split
    cdef size_t count = put_unsigned(digits, <uint64_t>size) - digits
    first = <char*>memcpy(first - count, digits, count)
    out[0] = c'-'
    out += units < 0
    if strip.scale:
        return put_decimal(out, first, end, end, -strip.scale)
    return <char*>memcpy(out, first, count) + count if fits_64_bits(first, end - first, units < 0) else NULL


cdef char* put_uuid(char* out, const uint8_t* at) noexcept nogil:
    cdef const char* hex_digits = b"0123456789abcdef"
    cdef size_t index
    out = put_literal(out, b'"')
    for index in range(16):
        if index in (4, 6, 8, 10):
            out = put_literal(out, b"-")
        out[0], out[1] = hex_digits[at[index] >> 4], hex_digits[at[index] & 15]
        out += 2
    return put_literal(out, b'"')


cdef inline int64_t floor_divide(int64_t number, int64_t divisor) noexcept nogil:
    return number // divisor - (number % divisor < 0)


cdef char* put_temporal(char* out, const Strip* strip, int64_t count) noexcept nogil:
    cdef int64_t whole = floor_divide(count, strip.scale), days = floor_divide(whole, 86400)
    cdef uint64_t size = -<uint64_t>count if count < 0 else <uint64_t>count
    out = put_literal(out, b'"')
    if strip.type == CELL_DURATION:
        out = put_unsigned(put_literal(out, b"-PT") if count < 0 else put_literal(out, b"PT"), size // strip.scale)
        return put_literal(put_fraction(out, size % strip.scale, strip.scale), b'S"')
    if strip.type == CELL_DATE:
        return put_literal(put_date(out, whole), b'"') if DAY_OF_YEAR_1 <= whole < DAY_OF_YEAR_10000 else NULL
    if not DAY_OF_YEAR_1 <= days < DAY_OF_YEAR_10000 or (strip.type == CELL_TIME and days):
        return NULL
    if strip.type == CELL_TIMESTAMP:
        out = put_literal(put_date(out, days), b"T")
    cdef int second = whole - 86400 * days
    out = put_two_digits(put_literal(put_two_digits(out, second // 3600), b":"), second // 60 % 60)
    out = put_two_digits(put_literal(out, b":"), second % 60)
    out = put_fraction(out, <uint64_t>count - <uint64_t>whole * strip.scale, strip.scale)
    return put_literal(out, b'Z"') if strip.type == CELL_TIMESTAMP else put_literal(out, b'"')


cdef inline char* put_two_digits(char* out, unsigned number) noexcept nogil:
    out[0], out[1] = c'0' + number // 10, c'0' + number % 10
    return out + 2


cdef inline char* put_fraction(char* out, uint64_t units, uint64_t one) noexcept nogil:
    if units == 0:
        return out
    cdef char* end = put_unsigned(out, one + units)
    out[0] = c'.'
    while end[-1] == c'0':
        end -= 1
    return end


cdef inline char* put_date(char* out, int64_t days) noexcept nogil:
    """Years are counted from March, so that a leap day comes last, in cycles of 400."""
    cdef unsigned cycle = (days + 719468) // 146097, day = (days + 719468) % 146097
    cdef unsigned year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    cdef unsigned month = (5 * day + 2) // 153
    year += 400 * cycle + (month >= 10)
    out = put_literal(put_two_digits(put_two_digits(out, year // 100), year % 100), b"-")
    out = put_literal(put_two_digits(out, (month + 2) % 12 + 1), b"-")
    return put_two_digits(out, day - (153 * month + 2) // 5 + 1)
