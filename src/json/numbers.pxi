# Numbers in their one wire spelling (rulings 2 and 26), which rules/numbers.py states.

cdef enum NumberSpelling:
    NUMBER_BYTES = 32  # room for any integer or float; a long decimal may be of any length
    # Decimals are written without an exponent from 1e-5 to just under 1e16.
    LOWEST_PLAIN_EXPONENT = -5
    HIGHEST_PLAIN_EXPONENT = 15
    HIGHEST_SAFE_EXPONENT = 307  # past this, a number may be too large for a float


cdef inline bint is_digit(char byte) noexcept nogil:
    return <uint8_t>(byte - c'0') < 10


cdef inline const char* skip_digits(const char* at) noexcept nogil:
    cdef unsigned digits = 16
    while digits == 16:
        digits = trailing_zeros(~bits_between(at, c'0', c'9'))
        at += digits
    return at


cdef inline size_t count_digits(uint64_t number) noexcept nogil:
    cdef size_t digits = 1
    while number >= 10000:
        number //= 10000
        digits += 4
    return digits + (number >= 10) + (number >= 100) + (number >= 1000)


cdef inline char* put_integer(char* out, int64_t number) noexcept nogil:
    out[0] = c'-'
    return put_unsigned(out + (number < 0), -<uint64_t>number if number < 0 else <uint64_t>number)


cdef char* put_float(char* out, double number) noexcept nogil:
    """The fewest digits that read back as the same finite number."""
    cdef uint64_t millionths
    cdef char* point
    out[0] = c'-'
    out += signbit(number) != 0
    number = fabs(number)
    if number == 0 or 1e-5 <= number < 1e9:
        millionths = <uint64_t>(number * 1e6 + 0.5)
        if millionths / 1e6 == number:  # prices and measurements; no two decimals of 15 digits are one double
            point = put_unsigned(out, millionths // 1000000)
            out = put_unsigned(point, 1000000 + millionths % 1000000)
            point[0] = c'.'
            while out > point + 2 and out[-1] == c'0':
                out -= 1
            return out
    if 1e-5 <= number < 1e16:
        out = put_shortest(out, number, True)
        return put_literal(out, b".0") if number == <double><int64_t>number else out
    out = put_shortest(out, number, False)
    if out[-2] == c'0' and out[-3] == c'-':  # C pads an exponent to two digits
        out[-2] = out[-1]
        return out - 1
    return out


cdef char* put_decimal(
    char* out, const char* first, const char* point, const char* end, int64_t exponent
) noexcept nogil:
    """Unsigned digits, with `point` among them or at their `end`, times a power of ten. NULL if it may be too large.

    This grows by less than NUMBER_BYTES.
    """
    while first < end and (first[0] == c'0' or first == point):
        first += 1
    if first == end:
        return put_literal(out, b"0.0")
    while end[-1] == c'0' or end - 1 == point:
        end -= 1
    exponent += point - first - (first < point)
    if exponent > HIGHEST_SAFE_EXPONENT:
        return NULL
    cdef int64_t before = point - first if first < point < end else end - first
    cdef int64_t count = end - first - (first < point < end)
    cdef bint plain = LOWEST_PLAIN_EXPONENT <= exponent and (exponent <= HIGHEST_PLAIN_EXPONENT or exponent < count - 1)
    cdef int64_t whole = exponent + 1 if plain else 1
    if whole <= 0:
        out = put_literal(out, b"0.0000") - 4 - whole
    memcpy(out, first, before)
    memcpy(out + before, point + 1, count - before)
    if 0 < whole < count:
        memmove(out + whole + 1, out + whole, count - whole)
        out[whole] = c'.'
        count += 1
    elif whole >= count and plain:
        memset(out + count, c'0', whole - count)
        return put_literal(out + whole, b".0")
    if plain:
        return out + count
    return put_integer(put_literal(out + count, b"e+") - (exponent < 0), exponent)


cdef inline uint64_t parse_digits(const char* at, const char* end) noexcept nogil:
    cdef uint64_t eight, number = 0
    while end - at >= 8:  # pairs, then fours, then all eight
        eight = (load8(at) & 0x0F0F0F0F0F0F0F0FULL) * 2561 >> 8
        eight = (eight & 0x00FF00FF00FF00FFULL) * 6553601 >> 16
        number = 100000000 * number + ((eight & 0x0000FFFF0000FFFFULL) * 42949672960001ULL >> 32)
        at += 8
    while at < end:
        number = 10 * number + <uint64_t>(at[0] - c'0')
        at += 1
    return number


cdef inline bint is_integer(const char* start, const char* end) noexcept nogil:
    """For the wire spelling of a number."""
    start += start[0] == c'-'
    while start < end and is_digit(start[0]):
        start += 1
    return start == end


cdef inline bint fits_64_bits(const char* digits, size_t count, bint negative) noexcept nogil:
    if negative:
        return count < 19 or (count == 19 and memcmp(digits, b"9223372036854775808", 19) <= 0)
    return count < 20 or (count == 20 and memcmp(digits, b"18446744073709551615", 20) <= 0)


cdef inline double double_of(const Value* number) noexcept nogil:
    """The nearest float, which is what a long decimal reads and compares as."""
    cdef double result = -0.0 if (<const char*>number.at)[0] == c'-' else 0.0  # left so by an underflow
    parse_double(<const char*>number.at, <const char*>number.at + number.size, &result)
    return result
