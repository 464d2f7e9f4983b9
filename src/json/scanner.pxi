# Untrusted JSON to wire spelling, in one pass.
#
# The scanner takes what is valid and ordinary, and declines everything else without saying why: the
# line then goes to `parse_line`, which reads the rare forms and words the errors.
#
# It checks no bounds. Its line ends in a newline with SLACK bytes after it, and a newline is neither
# white space here nor allowed in a string, so every loop stops there.

cdef enum MemberCount:
    FEW_MEMBERS = 48  # beyond this, repeated names are found by sorting
    MANY_MEMBERS = 8192  # beyond this, an object is not ordinary


cdef struct Scan:
    const char* source  # the next byte to read; NULL once declined
    char* out  # the next byte to write


cdef struct Scanner:
    const char* source_end  # of the lines in hand
    const char* out_end  # only numbers can grow, so only they check that the rest of the input still fits
    int depth  # the deepest level met
    Member publication[2]  # `triggeredBy`, and the `understanding` of the last readiness, if there was one
    size_t name_count  # how many of `names` are in use
    uint64_t names[MANY_MEMBERS]  # fingerprints of the names in the open objects


cdef inline Scan declined() noexcept nogil:
    return Scan(NULL, NULL)


cdef inline const char* skip_space(const char* at) noexcept nogil:
    while <uint8_t>at[0] <= 0x20 and (at[0] == c' ' or at[0] == c'\t' or at[0] == c'\r'):
        at += 1
    return at


cdef inline Scan scan_string(const char* source, char* out) noexcept nogil:
    """From its opening quote."""
    cdef unsigned plain
    out[0] = c'"'
    source += 1
    out += 1
    while True:
        memcpy(out, source, 16)
        plain = first_not_plain_ascii(source)
        source += plain
        out += plain
        if plain < 16:
            return Scan(source + 1, out + 1) if source[0] == c'"' else scan_string_rest(source, out)


cdef Scan scan_string_rest(const char* source, char* out) noexcept nogil:
    """From its first byte that is not plain ASCII."""
    cdef Scan at = Scan(source, out)
    cdef unsigned size
    while at.source != NULL:
        if at.source[0] == c'"':
            at.out[0] = c'"'
            return Scan(at.source + 1, at.out + 1)
        if starts_with(at.source, b"\\u"):
            at = scan_escape(at.source, at.out)
            continue
        source = at.source
        at = copy_unchanged(source, at.out)
        if at.source == source:
            size = utf8_length(<const uint8_t*>source)
            if size:
                at = Scan(source + size, at.out + size)
            else:
                at = scan_escape(source, at.out) if source[0] == c'\\' else declined()
    return at


cdef inline Scan copy_unchanged(const char* at, char* out) noexcept nogil:
    """ASCII, common escapes, and UTF-8 that cannot be out of range. The stride is fixed, so that steps overlap."""
    cdef unsigned backslashes, high, continued, pairs, triples, stops, covered = 0
    while True:
        memcpy(out, at, 16)
        backslashes, high = bits_equal(at, c'\\'), bits_between(at, 0x80, 0xFF)
        continued = bits_between(at + 1, 0x80, 0xBF)
        pairs = backslashes & short_escape_bits(at + 1) | bits_between(at, 0xC2, 0xDF) & continued
        triples = bits_between(at, 0xE1, 0xEC) & continued & bits_between(at + 2, 0x80, 0xBF)
        covered = covered >> 16 | pairs | pairs << 1 | triples | triples << 1 | triples << 2
        stops = (backslashes | high | bits_equal(at, c'"') | bits_between(at, 0, 0x1F)) & ~covered
        if stops:
            return Scan(at + trailing_zeros(stops), out + trailing_zeros(stops))
        at += 16
        out += 16


cdef inline unsigned utf8_length(const uint8_t* at) noexcept nogil:
    """Of the character of three or four bytes here; zero if it is malformed, overlong, a surrogate or out of range."""
    if at[0] < 0xE0 or at[1] & 0xC0 != 0x80 or at[2] & 0xC0 != 0x80:
        return 0
    if at[0] < 0xF0:
        return 0 if (at[0] == 0xE0 and at[1] < 0xA0) or (at[0] == 0xED and at[1] >= 0xA0) else 3
    if at[3] & 0xC0 != 0x80 or at[0] > 0xF4:
        return 0
    return 0 if (at[0] == 0xF0 and at[1] < 0x90) or (at[0] == 0xF4 and at[1] >= 0x90) else 4


cdef int32_t HEX_VALUES[256]
HEX_VALUES[:] = [int(chr(byte), 16) if byte in b"0123456789abcdefABCDEF" else -0x10000 for byte in range(256)]


cdef inline int32_t parse_hex4(const char* at) noexcept nogil:
    """Negative if they are not hexadecimal digits."""
    cdef const uint8_t* digits = <const uint8_t*>at
    return (
        HEX_VALUES[digits[0]] * 4096 + HEX_VALUES[digits[1]] * 256 + HEX_VALUES[digits[2]] * 16 + HEX_VALUES[digits[3]]
    )


cdef inline Scan scan_escape(const char* source, char* out) noexcept nogil:
    cdef int32_t code, low
    if source[1] in b'"\\bfnrt':
        memcpy(out, source, 2)
        return Scan(source + 2, out + 2)
    if source[1] == c'/':
        out[0] = c'/'
        return Scan(source + 2, out + 1)
    code = parse_hex4(source + 2)
    if source[1] != c'u' or code < 0:
        return declined()
    if code & 0xF800 == 0xD800:
        low = parse_hex4(source + 8)
        if code >= 0xDC00 or not starts_with(source + 6, b"\\u") or not 0xDC00 <= low <= 0xDFFF:
            return declined()
        code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF)
        source += 6
    return Scan(source + 6, put_character(out, code))


cdef inline char* put_character(char* out, int32_t code) noexcept nogil:
    if code < 0x80:
        if code < 0x20 or code == c'"' or code == c'\\':
            return put_escape(out, code)
        out[0] = code
        return out + 1
    if code < 0x800:
        out[0] = 0xC0 | code >> 6
    else:
        if code < 0x10000:
            out[0] = 0xE0 | code >> 12
        else:
            out[0] = 0xF0 | code >> 18
            out += 1
            out[0] = 0x80 | (code >> 12) & 0x3F
        out += 1
        out[0] = 0x80 | (code >> 6) & 0x3F
    out[1] = 0x80 | code & 0x3F
    return out + 2


cdef inline Scan scan_number(Scanner* scanner, const char* start, char* out) noexcept nogil:
    cdef bint negative = start[0] == c'-'
    cdef const char* digits = start + negative
    cdef const char* point = skip_digits(digits)
    cdef const char* end = point
    if point == digits or (digits[0] == c'0' and point > digits + 1):
        return declined()
    memcpy(out, start, NUMBER_BYTES)
    if point[0] == c'.':
        end = skip_digits(point + 1)
        if end == point + 1:
            return declined()
    if end[0] | 0x20 != c'e':
        if end == point:
            if negative and digits[0] == c'0':
                return Scan(end, put_literal(out, b"0"))
            return Scan(end, out + (end - start)) if fits_64_bits(digits, end - digits, negative) else declined()
        if end[-1] != c'0' or (end == point + 2 and point - digits <= HIGHEST_PLAIN_EXPONENT + 1):
            if end - start <= NUMBER_BYTES and not starts_with(digits, b"0.00000"):
                return Scan(end, out + (end - start))
    return respell_decimal(scanner, digits, point, end, out + negative)


cdef Scan respell_decimal(
    Scanner* scanner, const char* digits, const char* point, const char* end, char* out
) noexcept nogil:
    """`end` is where its exponent would begin."""
    cdef const char* power
    cdef const char* after = end
    cdef int64_t exponent = 0
    if end[0] | 0x20 == c'e':
        power = end + 1 + (end[1] == c'+' or end[1] == c'-')
        after = skip_digits(power)
        if not 0 < after - power < 8:
            return declined()
        exponent = <int64_t>parse_digits(power, after) * (-1 if end[1] == c'-' else 1)
    if scanner.out_end - out < scanner.source_end - digits + NUMBER_BYTES:
        return declined()
    out = put_decimal(out, digits, point, end, exponent)
    return declined() if out == NULL else Scan(after, out)


cdef inline Scan scan_value(Scanner* scanner, const char* source, char* out, int level) noexcept nogil:
    """`level` counts the objects and arrays that are open around it."""
    if source[0] == c'"':
        return scan_string(source, out)
    if source[0] <= c'9':
        return scan_number(scanner, source, out)
    if source[0] == c'{':
        return scan_object(scanner, source, out, level + 1)
    if source[0] == c'[':
        return scan_array(scanner, source, out, level + 1)
    memcpy(out, source, 8)
    if starts_with(source, b"true") or starts_with(source, b"null"):
        return Scan(source + 4, out + 4)
    return Scan(source + 5, out + 5) if starts_with(source, b"false") else declined()


cdef Scan scan_array(Scanner* scanner, const char* source, char* out, int level) noexcept nogil:
    cdef Scan after
    if level > MAX_DEPTH:
        return declined()
    scanner.depth = max(scanner.depth, level)
    source = skip_space(source + 1)
    if source[0] == c']':
        return Scan(source + 1, put_literal(out, b"[]"))
    out[0] = c'['
    while True:
        after = scan_value(scanner, source, out + 1, level)
        if after.source == NULL:
            return after
        source, out = skip_space(after.source), after.out
        out[0] = source[0]
        if source[0] != c',':
            return Scan(source + 1, out + 1) if source[0] == c']' else declined()
        source = skip_space(source + 1)


cdef Scan scan_object(Scanner* scanner, const char* source, char* out, int level) noexcept nogil:
    cdef size_t first_name = scanner.name_count
    cdef uint64_t name, bit, seen = 0
    cdef bint may_repeat = False
    cdef Scan after
    if level > MAX_DEPTH:
        return declined()
    scanner.depth = max(scanner.depth, level)
    source = skip_space(source + 1)
    if source[0] == c'}':
        return Scan(source + 1, put_literal(out, b"{}"))
    out[0] = c'{'
    while True:
        if source[0] != c'"' or scanner.name_count == MANY_MEMBERS:
            return declined()
        after = scan_string(source, out + 1)
        if after.source == NULL:
            return after
        name = fingerprint(out + 2, after.out - out - 2)
        bit = <uint64_t>1 << (name >> 58)
        may_repeat |= seen & bit != 0
        seen |= bit
        scanner.names[scanner.name_count] = name
        scanner.name_count += 1

        source = skip_space(after.source)
        if source[0] != c':':
            return declined()
        after.out[0] = c':'
        after = scan_value(scanner, skip_space(source + 1), after.out + 1, level)
        if after.source == NULL:
            return after
        source, out = skip_space(after.source), after.out
        out[0] = source[0]
        if source[0] != c',':
            break
        source = skip_space(source + 1)
    if source[0] != c'}' or (may_repeat and has_repeat(scanner.names + first_name, scanner.name_count - first_name)):
        return declined()
    scanner.name_count = first_name
    return Scan(source + 1, out + 1)


cdef inline uint64_t fingerprint(const char* name, size_t size) noexcept nogil:
    """Two names with the same one only send a line the slow way."""
    return fold_multiply(load_short(name, size), HASH_KEY_A) * HASH_KEY_B if size <= 8 else hash_bytes(name, size)


cdef bint has_repeat(uint64_t* names, size_t count) noexcept nogil:
    cdef size_t at, before
    if count > FEW_MEMBERS:
        sort(names, names + count)
        return unique(names, names + count) != names + count
    for at in range(1, count):
        for before in range(at):
            if names[before] == names[at]:
                return True
    return False
