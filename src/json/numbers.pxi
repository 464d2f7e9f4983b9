# Numbers in their one wire spelling (ruling 2).

cdef enum NumberSpelling:
    NUMBER_BYTES = 32  # room for any number
    # No two decimals of this many digits are the same double, so each is its own shortest spelling.
    EXACT_DIGITS = 15
    # Floats are written without an exponent from 1e-5 to just under 1e16.
    LOWEST_PLAIN_EXPONENT = -5
    HIGHEST_PLAIN_EXPONENT = 15
    MOST_DECIMALS = 21  # of a float that is written without one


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
        if millionths / 1e6 == number:  # prices and measurements: at most EXACT_DIGITS, so no search
            point = put_unsigned(out, millionths // 1000000)
            out = put_unsigned(point, 1000000 + millionths % 1000000)
            point[0] = c'.'
            while out > point + 2 and out[-1] == c'0':
                out -= 1
            return out
    return put_shortest(out, number)


cdef char* put_shortest(char* out, double number) noexcept nogil:
    cdef char spelled[2 * NUMBER_BYTES]
    cdef char* end = put_scientific(spelled, number)  # d[.ddd]e±dd[d]
    cdef char* mark = end - 4 if end[-4] == c'e' else end - 5
    cdef int exponent = parse_digits(mark + 2, end) * (-1 if mark[1] == c'-' else 1)
    if exponent < LOWEST_PLAIN_EXPONENT or exponent > HIGHEST_PLAIN_EXPONENT:
        memcpy(out, spelled, NUMBER_BYTES)
        return put_unsigned(out + (mark + 2 - spelled), abs(exponent))

    cdef char* digits = spelled
    if spelled[1] == c'.':
        digits += 1
        digits[0] = spelled[0]
    cdef int count = mark - digits, whole = exponent + 1
    if whole <= 0:
        put_literal(out, b"0.0000")
        memcpy(out + 2 - whole, digits, 17)
        return out + 2 - whole + count
    memset(mark, c'0', 17)
    memcpy(out, digits, 16)
    out[whole] = c'.'
    memcpy(out + whole + 1, digits + whole, 16)
    return out + max(count, whole + 1) + 1


cdef uint64_t POWERS_OF_FIVE[MOST_DECIMALS + 1]
cdef double POWERS_OF_TEN[MOST_DECIMALS + 1]
POWERS_OF_FIVE[:] = [int("1" + "0" * power, 5) for power in range(MOST_DECIMALS + 1)]
POWERS_OF_TEN[:] = [float(f"1e{power}") for power in range(MOST_DECIMALS + 1)]


cdef bint is_shortest(const char* start, const char* point, const char* end) noexcept nogil:
    """Whether a long decimal is certainly how `put_float` would write its double, at a fifth of the cost.

    It is, if no decimal of its length is nearer to that double and no shorter one reads back as it. The
    decimal is digits / 10**decimals and the double mantissa / 2**(shift + decimals), so over their common
    denominator a last digit is worth 2**shift and a last bit 5**decimals. The products overflow, but their
    difference is a few last bits, so it comes out exact.
    """
    cdef size_t decimals = end - point - 1
    cdef const char* first = start
    while first[0] == c'0' or first[0] == c'.':
        first += 1
    if decimals > MOST_DECIMALS or end - first > 18:
        return False
    cdef uint64_t whole = parse_digits(start, point) * POWERS_OF_FIVE[decimals] << decimals
    cdef uint64_t digits = whole + parse_digits(point + 1, end)
    cdef double close = <int64_t>digits / POWERS_OF_TEN[decimals]
    cdef uint64_t bits = load8(<const char*>&close), fraction = bits & 0xFFFFFFFFFFFFFULL
    cdef int shift = 1075 - <int>(bits >> 52) - <int>decimals
    if not 0 < shift < 56 or not 8 < fraction < 0xFFFFFFFFFFFF0ULL:  # next to a power of two, bits differ in worth
        return False
    cdef int64_t last_bit = POWERS_OF_FIVE[decimals], last_digit = <int64_t>1 << shift
    cdef int64_t excess = <int64_t>((fraction | 1ULL << 52) * POWERS_OF_FIVE[decimals] - (digits << shift))
    excess -= last_bit * ((2 * excess > last_bit) - (2 * excess < -last_bit))  # `close` may be one double off
    cdef int64_t past_shorter = <int64_t>(digits % 10) * last_digit + excess
    return (
        2 * max(excess, -excess) < min(last_bit, last_digit)
        and 2 * min(past_shorter, 10 * last_digit - past_shorter) > last_bit
    )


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
    cdef double result = 0
    parse_double(<const char*>number.at, <const char*>number.at + number.size, &result)
    return result
