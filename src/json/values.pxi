# A JSON value in an arena: its wire bytes, or a structure that refers to other values.
#
# Every value knows how long and how deep its spelling is, so limits and sizes cost nothing to check.

cdef enum Form:
    ABSENT  # no value at all
    TEXT  # `at` is the wire spelling
    OBJECT  # `at` is `count` Members
    CHAIN  # an array; `at` is the Link of its last item
    JOINED  # a string; `at` is `count` Values, each a string or a CHAIN of them, joined by spaces

cdef enum Saturation:  # sizes and depths stop here, far past the limits, rather than wrap around
    SATURATED_SIZE = 1 << 30
    SATURATED_DEPTH = 255


cdef struct Value:
    const void* at  # what its form says
    uint32_t size  # of the wire spelling
    uint8_t form  # a Form
    uint8_t depth  # levels of objects and arrays; zero for a scalar
    uint16_t count  # of the parts of an OBJECT or a JOINED; else zero


cdef struct Member:
    const Text* name  # in wire spelling, as are all names and keys in the core
    Value value  # never absent


cdef struct Link:  # snapshots of a growing array share their common prefix
    const Link* previous  # NULL at the first item
    size_t length  # of the array that ends here
    Value item  # the last of that array


cdef inline Value absent() noexcept nogil:
    return Value(NULL, 0, ABSENT, 0, 0)


cdef inline Value text_value(const char* start, size_t size, int depth) noexcept nogil:
    return Value(start, size, TEXT, depth, 0)


cdef inline Value string_value(const Text* text) noexcept nogil:
    return text_value(text.start, text.size, 0)


cdef inline Value composite(const void* at, size_t size, uint8_t form, int depth, size_t count) noexcept nogil:
    return Value(at, min(size, <size_t>SATURATED_SIZE), form, min(depth, <int>SATURATED_DEPTH), count)


cdef inline Text text_of(const Value* value) noexcept nogil:
    return Text(<const char*>value.at, value.size, 0)


cdef inline char first_byte(const Value* value) noexcept nogil:
    """Of its spelling, which tells its JSON type; zero if it is absent."""
    if value.form == TEXT:
        return (<const char*>value.at)[0]
    return c'{' if value.form == OBJECT else c'[' if value.form == CHAIN else c'"' if value.form == JOINED else 0


cdef inline bint is_string(const Value* value) noexcept nogil:
    return value.form == TEXT and (<const char*>value.at)[0] == c'"'


cdef inline bint is_number(const Value* value) noexcept nogil:
    return first_byte(value) == c'-' or is_digit(first_byte(value))


cdef inline bint is_null(const Value* value) noexcept nogil:
    return value.form == ABSENT or (value.size == 4 and first_byte(value) == c'n')  # the size spares a cache miss


cdef inline bint spelled_as(const Value* value, const Text* text) noexcept nogil:
    return value.form == TEXT and value.size == text.size and same_bytes(<const char*>value.at, text.start, text.size)


cdef inline Value object_over(const Member* members, size_t count) noexcept nogil:
    cdef size_t at, size = 1 + (count == 0)
    cdef int depth = 0
    for at in range(count):
        size += members[at].name.size + members[at].value.size + 2
        depth = max(depth, <int>members[at].value.depth)
    return composite(members, size, OBJECT, depth + 1, count)


cdef inline Member* new_members(Arena arena, size_t count) except NULL nogil:
    return <Member*>arena.allocate_aligned(count * sizeof(Member))


cdef inline size_t chain_length(const Value* chain) noexcept nogil:
    return (<const Link*>chain.at).length if chain.form == CHAIN else 0


cdef inline int append_item(Arena arena, Value* chain, Value item) except -1 nogil:
    """Make `chain`, which may be absent, the array one longer. Earlier copies of it do not change."""
    cdef Link* link = <Link*>arena.allocate_aligned(sizeof(Link))
    link[0] = Link(<const Link*>chain.at, chain_length(chain) + 1, item)
    chain[0] = composite(
        link, <size_t>max(chain.size, 1u) + item.size + 1, CHAIN, max(<int>chain.depth, item.depth + 1), 0
    )
    return 0


# Walking wire bytes. They were checked on the way in, so nothing is checked here.

cdef inline const char* skip_string(const char* at) noexcept nogil:
    cdef unsigned plain
    at += 1
    while True:
        plain = first_quote_or_backslash(at)
        at += plain
        if plain < 16:
            if at[0] == c'"':
                return at + 1
            at += 2


cdef inline Value value_at(const char* start) noexcept nogil:
    """The member or item that starts here."""
    cdef const char* at = start
    if at[0] | 0x20 == c'{':  # setting this bit turns a bracket into a brace
        return container_at(start)
    if at[0] == c'"':
        at = skip_string(at)
    else:
        while at[0] != c',' and at[0] | 0x20 != c'}':
            at += 1
    return text_value(start, at - start, 0)


cdef inline unsigned quoted_bits(const char* at, unsigned in_string) noexcept nogil:
    """Which of sixteen bytes are in a string, if no quote is escaped. `in_string` is 0xFFFF if the byte before was."""
    cdef unsigned quoted = bits_equal(at, c'"')
    quoted ^= quoted << 1  # each bit becomes the parity of the quotes up to it
    quoted ^= quoted << 2
    quoted ^= quoted << 4
    return quoted ^ (quoted << 8) ^ in_string


cdef Value container_at(const char* start) noexcept nogil:
    """Sixteen bytes at a time, looking only at the brackets that stand outside strings."""
    cdef const char* at = start
    cdef unsigned quoted, brackets, escapes, stop, in_string = 0
    cdef int level = 0, depth = 0
    while True:
        quoted = quoted_bits(at, in_string)
        escapes = bits_equal(at, c'\\')
        stop = trailing_zeros(escapes | 0x10000)
        brackets = bracket_bits(at) & ~quoted & ((1u << stop) - 1)
        while brackets:
            level += 1 if at[trailing_zeros(brackets)] | 0x20 == c'{' else -1
            depth = max(depth, level)
            if level == 0:
                return text_value(start, at + trailing_zeros(brackets) + 1 - start, depth)
            brackets &= brackets - 1
        if escapes:
            at += stop + 2
            in_string = 0xFFFF
        else:
            at += 16
            in_string = 0xFFFF * (quoted >> 15 & 1)


cdef inline bint next_member(const Value* record, size_t* position, Text* name, Value* value) noexcept nogil:
    """Step through an object from `position` zero."""
    cdef const Member* member
    cdef const char* at
    if record.form == OBJECT:
        if position[0] == record.count:
            return False
        member = <const Member*>record.at + position[0]
        name[0] = member.name[0]
        value[0] = member.value
        position[0] += 1
        return True
    if position[0] + 2 >= record.size:
        return False
    at = <const char*>record.at + position[0] + 1
    name[0] = Text(at, skip_string(at) - at, 0)
    value[0] = value_at(at + name.size + 1)
    position[0] += name.size + value.size + 2
    return True


cdef Value member_of(const Value* record, const Text* wanted) noexcept nogil:
    """Absent too if `record` is no object."""
    cdef size_t position = 0
    cdef Text name
    cdef Value value
    if record.form == OBJECT:
        for position in range(record.count):
            if same_text((<const Member*>record.at)[position].name, wanted):
                return (<const Member*>record.at)[position].value
    elif first_byte(record) == c'{':
        while next_member(record, &position, &name, &value):
            if same_text(&name, wanted):
                return value
    return absent()


# The words of the protocol.

cdef Arena CONSTANTS = new_arena(None)


cdef const Text* keep_hashed(Arena arena, const char* kept, size_t size) except NULL:
    cdef Text* text = <Text*>arena.allocate_aligned(sizeof(Text))
    text[0] = hashed(kept, size)
    return text


cdef const Text* constant(Arena arena, bytes spelling) except NULL:
    cdef size_t size = len(spelling)
    return keep_hashed(arena, <char*>memcpy(arena.allocate(size), <const char*>spelling, size), size)


cdef const Text* word(bytes letters) except NULL:
    return constant(CONSTANTS, b'"' + letters + b'"')


cdef const Text* JSON_NULL = constant(CONSTANTS, b"null")
cdef const Text* JSON_ZERO = constant(CONSTANTS, b"0")
cdef const Text* EMPTY_STRING = word(b"")

cdef const Text* AT = word(b"at")
cdef const Text* BIND_ID = word(b"bindId")
cdef const Text* CONDITION = word(b"condition")
cdef const Text* CONFIG = word(b"config")
cdef const Text* DATA = word(b"data")
cdef const Text* DELTAS = word(b"deltas")
cdef const Text* EMIT = word(b"emit")
cdef const Text* EMITTED_BY = word(b"emittedBy")
cdef const Text* FACT_TYPE = word(b"factType")
cdef const Text* GRADE = word(b"grade")
cdef const Text* ID = word(b"id")
cdef const Text* INSTRUCTION = word(b"instruction")
cdef const Text* KEY = word(b"key")
cdef const Text* KIND = word(b"kind")
cdef const Text* KNOT_ID = word(b"knotId")
cdef const Text* LANE = word(b"lane")
cdef const Text* OPERATOR = word(b"operator")
cdef const Text* PAYLOAD = word(b"payload")
cdef const Text* QUESTIONS = word(b"questions")
cdef const Text* REASON = word(b"reason")
cdef const Text* RESULT = word(b"result")
cdef const Text* SCHEMA = word(b"schema")
cdef const Text* SCOPE = word(b"scope")
cdef const Text* STATE = word(b"state")
cdef const Text* STRATEGY = word(b"strategy")
cdef const Text* TRIGGERED_BY = word(b"triggeredBy")
cdef const Text* UID = word(b"uid")
cdef const Text* UNDERSTANDING = word(b"understanding")
cdef const Text* WRITES = word(b"writes")

cdef const Text* BIND_REJECTED = word(b"bind.rejected")
cdef const Text* INFERENCE_FAILED = word(b"inference.failed")
cdef const Text* INFERENCE_REASONING = word(b"inference.reasoning")
cdef const Text* INFERENCE_REQUEST = word(b"inference.request")
cdef const Text* INFERENCE_RESPONSE = word(b"inference.response")
cdef const Text* SERVICE_FAILED = word(b"service.failed")
cdef const Text* SERVICE_REASONING = word(b"service.reasoning")
cdef const Text* SERVICE_REQUEST = word(b"service.request")
