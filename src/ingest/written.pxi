# The cells of a CSV by their look, as rules/cells.py states it. What is rare or doubtful is declined.

cdef struct Marks:  # what a point and a comma are between digits
    char decimal  # as the user gave it, or zero
    bint semicolons  # they separate the cells, which suggests a decimal comma


cdef inline char* put_written(
    Buffer buffer, char* out, const char* at, size_t size, const Marks* marks
) except? NULL nogil:
    """A cell that is not empty. There is room for CELL_BYTES."""
    if is_digit(at[0]) or at[0] in b"-." or (size > 3 and memcmp(at, b"\xe2\x88\x92", 3) == 0):
        return put_numeral(buffer, out, at, at + size, marks)
    if size == 4 and (starts_with(at, b"true") or starts_with(at, b"True") or starts_with(at, b"TRUE")):
        return put_literal(out, b"true")
    if size == 5 and (starts_with(at, b"false") or starts_with(at, b"False") or starts_with(at, b"FALSE")):
        return put_literal(out, b"false")
    if is_not_finite(at, size) or (at[0] == c'(' and at[size - 1] == c')' and is_digit(at[1])):
        return NULL
    return put_letters(buffer, out, at, size)


cdef inline bint is_not_finite(const char* at, size_t size) noexcept nogil:
    if size == 3:
        return starts_with(at, b"NaN") or starts_with(at, b"nan") or starts_with(at, b"inf")
    return size == 8 and starts_with(at, b"Infinity")


cdef inline const char* end_of_digits(const char* at, const char* end) noexcept nogil:
    while at < end and is_digit(at[0]):
        at += 1
    return at


cdef inline char* put_numeral(
    Buffer buffer, char* out, const char* at, const char* end, const Marks* marks
) except? NULL nogil:
    """A cell that begins as a number may."""
    cdef bint negative = at[0] == c'-'
    cdef const char* digits = at + negative
    cdef const char* point = digits
    out[0] = c'-'
    while point < end and point < digits + 20 and is_digit(point[0]):
        out[point - at] = point[0]
        point += 1
    cdef bint is_whole = point > digits and (digits[0] != c'0' or point == digits + 1)
    if is_whole and point == end and fits_64_bits(digits, end - digits, negative):
        return put_literal(out, b"0") if digits[0] == c'0' else out + (end - at)
    cdef char* after = NULL
    if is_whole and point < end and end - at < CELL_BYTES - NUMBER_BYTES:
        if point[0] in b".,eE":
            after = put_fractional(out + negative, digits, point, end, marks)
        elif point == at + 4 and not negative:
            after = put_timestamp(out, at, end)
    if after != NULL:
        return after
    if may_be_misread(digits, end, marks) or is_not_finite(digits, end - digits):
        return NULL
    return put_letters(buffer, out, at, end - at)


cdef inline char* put_fractional(
    char* out, const char* digits, const char* point, const char* end, const Marks* marks
) noexcept nogil:
    """A number with one mark that can only be a decimal one, or with an exponent. NULL if it is neither."""
    cdef const char* last = point
    cdef const char* power
    cdef int64_t exponent = 0
    cdef bint may_group
    if point[0] | 0x20 != c'e':
        last = end_of_digits(point + 1, end)
        may_group = last == end == point + 4 and point - digits <= 3 and digits[0] != c'0'
        if last == point + 1 or (marks.decimal and point[0] != marks.decimal):
            return NULL
        if not marks.decimal and (may_group if marks.semicolons else point[0] == c','):
            return NULL
    if last < end:
        power = last + 1 + (last + 1 < end and last[1] in b"+-")
        if last[0] | 0x20 != c'e' or point != digits + 1 or not 0 < end - power <= 2:
            return NULL
        if end_of_digits(power, end) != end:
            return NULL
        exponent = <int64_t>parse_digits(power, end) * (-1 if last[1] == c'-' else 1)
    return put_decimal(out, digits, point, last, exponent)


cdef bint may_be_misread(const char* at, const char* end, const Marks* marks) noexcept nogil:
    """Whether a cell that is no plain number or timestamp could be a rare or doubtful one. `at` is past any sign."""
    cdef const char* point = end_of_digits(at, end)
    cdef bint marked = False
    if end - at >= 16 and point == at + 4 and at[4] == c'-' and at[10] in b"T " and at[13] == c':':
        return True
    if at < end and end[-1] == c'-':
        return True
    if point == end or not is_digit(end[-1]):
        return False
    if point[0] == c'.' and end_of_digits(point + 1, end) == end:
        return True
    marked = marks.decimal == c',' and point[0] == c'.' and end_of_digits(point + 1, end) == point + 4
    cdef bint may_have_exponent = point - at <= 1
    while point < end:
        if point[0] == c',' or <uint8_t>point[0] >= 0x80 or (may_have_exponent and point[0] | 0x20 == c'e'):
            marked = True
        elif not is_digit(point[0]) and point[0] not in b".+- ":
            return False
        point += 1
    return marked


cdef inline bint looks_like(const char* at, const char* end, const char* pattern) noexcept nogil:
    """Whether the text begins with the pattern, in which 0 is any digit."""
    while pattern[0]:
        if at == end or not (is_digit(at[0]) if pattern[0] == c'0' else at[0] == pattern[0]):
            return False
        at += 1
        pattern += 1
    return True


cdef char* put_timestamp(char* out, const char* at, const char* end) noexcept nogil:
    """As a string in RFC 3339. NULL if it is in none of the common ISO forms."""
    if not looks_like(at, end, b"0000-00-00T00:00") and not looks_like(at, end, b"0000-00-00 00:00"):
        return NULL
    cdef const char* zone = at + (19 if looks_like(at + 16, end, b":00") else 16)
    if zone == at + 19 and looks_like(zone, end, b".0"):
        zone = end_of_digits(zone + 1, end)
    cdef size_t zone_size = end - zone
    cdef bint signed = zone_size >= 3 and zone[0] in b"+-" and looks_like(zone + 1, end, b"00")
    cdef bint standard = (zone_size == 1 and zone[0] == c'Z') or (
        signed and zone_size == 6 and looks_like(zone + 3, end, b":00")
    )
    if zone_size and not standard:
        if not signed or not (zone_size == 3 or (zone_size == 5 and looks_like(zone + 3, end, b"00"))):
            return NULL
    out[0] = c'"'
    memcpy(out + 1, at, end - at)
    if standard and at[10] == c'T' and zone > at + 16:
        return put_literal(out + 1 + (end - at), b'"')

    out[11] = c'T'
    out += 1 + (zone - at)
    if zone == at + 16:
        out = put_literal(out, b":00")
    elif zone > at + 19:
        while out[-1] == c'0':
            out -= 1
        out -= out[-1] == c'.'
    if not signed or (starts_with(zone + 1, b"00") and starts_with(end - 2, b"00")):
        return put_literal(out, b'Z"')
    memcpy(out, zone, 3)
    out[3] = c':'
    memcpy(out + 4, end - 2 if zone_size > 3 else <const char*>b"00", 2)
    return put_literal(out + 6, b'"')
