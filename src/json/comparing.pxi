# Equality and order of values (rulings 5 and 28), and sets of them.

cdef extern from *:
    ctypedef long long Integer "__int128"  # any integer of a payload, or the sum of two

cdef enum BinaryForm:  # further forms of a Value, which no tuple holds: `at` is the 64 bits of a number
    NATURAL = 16
    NEGATIVE = 17  # the integer plus 2**64
    REAL = 18

cdef enum Verdict:
    FAILS
    HOLDS
    MISFITS  # a value has the wrong type; a Misfit tells which

cdef enum SetSize:
    MOST_UNINDEXED = 8  # a set up to this size is searched link by link


cdef struct Number:
    bint is_real  # it has a point or an exponent
    Integer integer  # unless it is real
    double real  # in either case, the nearest double


cdef struct ValueSet:  # empty when zeroed
    Value items  # a CHAIN, in the order added. This is all its state
    const Link** index  # open addressing over those links; NULL up to MOST_UNINDEXED


cdef inline bint is_numeric(const Value* value) noexcept nogil:
    return value.form >= NATURAL or is_number(value)


cdef inline bint is_small(const Value* value, int64_t* integer) noexcept nogil:
    """Whether it is an integer that can be read at a stroke, as most are: a binary one, or up to eight digits."""
    if value.form == NATURAL:
        integer[0] = <int64_t>value.at
        return <uint64_t>value.at >> 62 == 0  # so that two can be added
    if value.form != TEXT or value.size > 8:
        return False
    cdef uint64_t digits = (load8(<const char*>value.at) ^ 0x3030303030303030ULL) << (64 - 8 * value.size)
    integer[0] = parse_digits(<const char*>&digits, <const char*>&digits + 8)
    return (digits | digits + 0x0606060606060606ULL) & 0xF0F0F0F0F0F0F0F0ULL == 0


cdef Number number_in(const Value* value) noexcept nogil:
    cdef const char* start = <const char*>value.at
    cdef uint64_t bits = <uint64_t>value.at
    cdef bint negative = value.form == NEGATIVE
    cdef Number number
    number.is_real = value.form == REAL or (value.form == TEXT and not is_integer(start, start + value.size))
    if number.is_real:
        memcpy(&number.real, &bits, sizeof(bits))
        number.real = double_of(value) if value.form == TEXT else number.real
        number.integer = 0
        return number
    if value.form == TEXT:
        negative = start[0] == c'-'
        bits = parse_digits(start + negative, start + value.size)
        bits = -bits if negative else bits
    number.integer = <Integer><int64_t>bits if negative else <Integer>bits
    number.real = <double><int64_t>bits if negative else <double>bits
    return number


cdef inline Value binary_integer(Integer integer) noexcept nogil:
    return Value(<const void*><uint64_t>integer, 0, NEGATIVE if integer < 0 else NATURAL, 0, 0)


cdef inline Value binary_real(double real) noexcept nogil:
    return Value(<const void*>load8(<const char*>&real), 0, REAL, 0, 0)


cdef inline char* put_binary(char* out, const Value* value) noexcept nogil:
    cdef Number number = number_in(value)
    if number.is_real:
        return put_float(out, number.real)
    if value.form == NEGATIVE:
        return put_integer(out, <int64_t>number.integer)
    return put_unsigned(out, <uint64_t>number.integer)


cdef inline int spell_binary(Arena arena, Value* value) except -1 nogil:
    """Make a value fit for a tuple, if it is a number in binary."""
    if value.form < NATURAL:
        return 0
    cdef char spelled[NUMBER_BYTES + 2 * SLACK]
    cdef char* end = put_binary(spelled, value)
    value[0] = text_value(arena.keep(spelled, end - spelled), end - spelled, 0)
    return 0


cdef Value keep_literal(Arena arena, object literal) except *:
    """A scalar to compare with. A number is read now, once."""
    cdef Value value = keep_plain(arena, literal)
    if not is_number(&value):
        return value
    cdef Number number = number_in(&value)
    return binary_real(number.real) if number.is_real else binary_integer(number.integer)


cdef int compare_numbers(const Value* ours, const Value* theirs) noexcept nogil:
    """Exact: rounding keeps order, so only a tie between doubles needs the integers, and then both are whole."""
    cdef Number our = number_in(ours), their = number_in(theirs)
    if our.real != their.real or (our.is_real and their.is_real):
        return (our.real > their.real) - (our.real < their.real)
    cdef Integer difference = whole_part(&our) - whole_part(&their)
    return (difference > 0) - (difference < 0)


cdef inline Integer whole_part(const Number* number) noexcept nogil:
    return <Integer>number.real if number.is_real else number.integer


cdef inline uint8_t take_letter(const char** at) noexcept nogil:
    """The next byte of a string's UTF-8. On the wire, only quotes, backslashes and control characters are escaped."""
    cdef const char* short_forms = b"btnufr"  # for 8 to 13
    cdef const char* start = at[0]
    if start[0] != c'\\':
        at[0] += 1
        return start[0]
    if start[1] == c'u':
        at[0] += 6
        return 16 * (start[4] - c'0') + (start[5] - c'0' if is_digit(start[5]) else start[5] - c'a' + 10)
    at[0] += 2
    cdef const char* short_form = <const char*>memchr(short_forms, start[1], 6)
    return start[1] if short_form == NULL else 8 + (short_form - short_forms)


cdef int compare_texts(const Value* ours, const Value* theirs) except -2 nogil:
    """By code point, which is the order of UTF-8's bytes."""
    if ours.form == JOINED or theirs.form == JOINED:
        with gil:
            our_text, their_text = decode(ours), decode(theirs)
            return (our_text > their_text) - (our_text < their_text)
    cdef const char* our = <const char*>ours.at + 1
    cdef const char* their = <const char*>theirs.at + 1
    cdef int difference
    while our[0] != c'"' and their[0] != c'"':
        difference = <int>take_letter(&our) - <int>take_letter(&their)
        if difference:
            return 1 if difference > 0 else -1
    return (our[0] != c'"') - (their[0] != c'"')


cdef inline int compare(const Value* ours, const Value* theirs, int* sign) except -1 nogil:
    """Whether two values have an order at all. If so, `sign` is that of ours less theirs."""
    cdef int64_t our = 0, their = 0
    if is_small(ours, &our) and is_small(theirs, &their):
        sign[0] = (our > their) - (our < their)
    elif is_numeric(ours) and is_numeric(theirs):
        sign[0] = compare_numbers(ours, theirs)
    elif first_byte(ours) == c'"' and first_byte(theirs) == c'"':
        sign[0] = compare_texts(ours, theirs)
    else:
        return False
    return True


cdef inline int is_same(const Value* ours, const Value* theirs) except -1 nogil:
    """Numbers by their worth, and all else by its spelling."""
    cdef int sign = 0
    if is_numeric(ours):
        return compare(ours, theirs, &sign) and sign == 0
    if ours.size != theirs.size:
        return False
    if ours.form == TEXT and theirs.form == TEXT:
        return same_bytes(<const char*>ours.at, <const char*>theirs.at, ours.size)
    return first_byte(ours) == first_byte(theirs) == c'"' and compare_texts(ours, theirs) == 0


cdef inline uint64_t hash_value(const Value* value) except? 0 nogil:
    """The same for any two that `is_same`."""
    cdef Number number
    cdef uint64_t bits
    if not is_numeric(value):
        if value.form == TEXT:
            return hash_bytes(<const char*>value.at, value.size)
        return hash_joined(value) if value.form == JOINED else 0
    number = number_in(value)
    bits = <uint64_t>number.integer
    if number.is_real:
        bits = load8(<const char*>&number.real)
        if fabs(number.real) < 1e20 and <double>whole_part(&number) == number.real:
            bits = <uint64_t>whole_part(&number)
    return hash_bytes(<const char*>&bits, sizeof(bits))


cdef uint64_t hash_joined(const Value* joined) except? 0 with gil:
    cdef Buffer buffer = Buffer.__new__(Buffer)
    add_value(buffer, joined)
    return hash_bytes(buffer.start, buffer.size)


cdef inline size_t index_size(size_t length) noexcept nogil:
    """The power of two that keeps an index from a quarter to half full."""
    return <size_t>2 << (64 - leading_zeros(length - 1))


cdef inline int has_item(const ValueSet* values, const Value* value) except -1 nogil:
    cdef const Link* link = <const Link*>values.items.at
    if values.index == NULL:
        while link != NULL and not is_same(&link.item, value):
            link = link.previous
        return link != NULL
    cdef size_t mask = index_size(link.length) - 1, place = hash_value(value) & mask
    while values.index[place] != NULL and not is_same(&values.index[place].item, value):
        place = (place + 1) & mask
    return values.index[place] != NULL


cdef int add_item(Arena arena, ValueSet* values, Value value) except -1 nogil:
    """One that the set does not have."""
    append_item(arena, &values.items, value)
    cdef const Link* link = <const Link*>values.items.at
    if link.length <= MOST_UNINDEXED:
        return 0
    cdef size_t place, size = index_size(link.length)
    cdef const Link* indexed = link.previous
    if size != index_size(link.length - 1):
        values.index = <const Link**>arena.allocate_zeroed(size * sizeof(Link*))
        indexed = NULL
    while link != indexed:
        place = hash_value(&link.item) & (size - 1)
        while values.index[place] != NULL:
            place = (place + 1) & (size - 1)
        values.index[place] = link
        link = link.previous
    return 0
