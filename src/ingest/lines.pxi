# The envelope of one line, in any member order and spacing. As the scanner does, this declines
# whatever is rare or wrong, by returning NULL.

cdef enum LineMember:
    HAS_KIND = 1
    HAS_KEY = 2
    HAS_PAYLOAD = 4
    HAS_OFFSET = 8
    HAS_FACT_TYPE = 16
    HAS_DATA = 32
    HAS_KNOT_ID = 64
    HAS_UNDERSTANDING = 128
    HAS_ENVELOPE = HAS_KIND | HAS_KEY | HAS_PAYLOAD


cdef struct Line:  # its texts are in the scanner's output
    int kind  # with WHOLE where it applies
    int members  # the LineMembers met so far
    Text key  # empty if a plain record has none that will do
    Text name  # the fact type or the knot id
    Value value  # as a row's
    int64_t at  # a fact's time, or NO_TIME
    int64_t offset  # the one that it states, or -1


cdef const Text* NO_VALUE = constant(CONSTANTS, b"\n")


cdef inline const char* after_colon(const char* at) noexcept nogil:
    """The start of a member's value; with no colon, of something that every scan declines."""
    if at[0] != c':':
        at = skip_space(at)
        if at[0] != c':':
            return NO_VALUE.start
    return skip_space(at + 1)


cdef inline Scan scan_text(const char* source, char* out, Text* text) noexcept nogil:
    if source[0] != c'"':
        return declined()
    cdef Scan after = scan_string(source, out)
    if after.source != NULL:
        text[0] = Text(out, after.out - out, 0)
    return after


cdef inline Scan scan_body(Scanner* scanner, const char* source, char* out, int level, Value* body) noexcept nogil:
    scanner.depth = level
    scanner.name_count = 0
    cdef Scan after = scan_value(scanner, source, out, level)
    if after.source != NULL:
        body[0] = text_value(out, after.out - out, scanner.depth - level)
    return after


cdef inline Scan scan_data(Scanner* scanner, const char* source, char* out, Value* data) noexcept nogil:
    """A publication repeats the readiness before it. Comparing is quicker than scanning, and they can share."""
    cdef const Value* known = &scanner.publication[1].value
    cdef Scan after
    cdef const char* repeat
    if known.form != ABSENT and starts_with(source, b'{"triggeredBy":'):
        after = scan_body(scanner, source + 15, out, 2, &scanner.publication[0].value)
        if after.source != NULL and starts_with(after.source, b',"understanding":'):
            repeat = after.source + 17
            if known.size < scanner.source_end - repeat and repeat[known.size] == c'}':
                if known.depth + 2 <= MAX_DEPTH and memcmp(repeat, known.at, known.size) == 0:
                    data[0] = object_over(scanner.publication, 2)
                    return Scan(repeat + known.size + 1, after.out)
    return scan_body(scanner, source, out, 1, data)


cdef inline Scan scan_payload(Scanner* scanner, const char* start, char* out, Line* line) noexcept nogil:
    cdef Scan at = Scan(start, out)
    cdef int member
    cdef Value time
    if start[0] != c'{':
        return declined()
    while True:
        at.source = skip_space(at.source + 1)
        if starts_with(at.source, b'"factType"'):
            member = HAS_FACT_TYPE
            at = scan_text(after_colon(at.source + 10), at.out, &line.name)
        elif starts_with(at.source, b'"data"'):
            member = HAS_DATA
            at = scan_data(scanner, after_colon(at.source + 6), at.out, &line.value)
        elif starts_with(at.source, b'"knotId"'):
            member = HAS_KNOT_ID
            at = scan_text(after_colon(at.source + 8), at.out, &line.name)
        elif starts_with(at.source, b'"understanding"'):
            member = HAS_UNDERSTANDING
            at = scan_body(scanner, after_colon(at.source + 15), at.out, 1, &line.value)
        elif starts_with(at.source, b'"at"') and not line.members & HAS_KNOT_ID:
            member = 0
            at = scan_body(scanner, after_colon(at.source + 4), at.out, 1, &time)
            line.at = NO_TIME if at.source == NULL else stated_time(&time)
            if line.at == NO_TIME:
                return scan_whole_payload(scanner, start, out, line)
        else:
            return scan_whole_payload(scanner, start, out, line)
        if at.source == NULL:
            return at
        line.members |= member
        at.source = skip_space(at.source)
        if at.source[0] != c',':
            return Scan(at.source + 1, at.out) if at.source[0] == c'}' else declined()


cdef Scan scan_whole_payload(Scanner* scanner, const char* start, char* out, Line* line) noexcept nogil:
    """One with members that we do not know, if they follow those that we do."""
    cdef Scan after = scan_body(scanner, start, out, 0, &line.value)
    cdef size_t position = 0
    cdef Text first, second
    cdef Value name, body, time
    if after.source == NULL or not next_member(&line.value, &position, &first, &name):
        return declined()
    if not next_member(&line.value, &position, &second, &body) or not is_string(&name):
        return declined()
    if same_text(&first, FACT_TYPE) and same_text(&second, DATA) and first_byte(&body) == c'{':
        line.members |= HAS_FACT_TYPE | HAS_DATA
        time = member_of(&line.value, AT)
        line.at = stated_time(&time)
    elif same_text(&first, KNOT_ID) and same_text(&second, UNDERSTANDING):
        line.members |= HAS_KNOT_ID | HAS_UNDERSTANDING
    else:
        return declined()
    line.name = text_of(&name)
    line.kind |= WHOLE if position + 1 + time_size(line.at) < line.value.size else 0
    if not line.kind & WHOLE:  # only an escaped name sent it this way
        line.value = body
    return after


cdef inline const char* scan_envelope(
    Scanner* scanner, const char* source, char* out, bint stamped, Line* line
) noexcept nogil:
    """From the opening brace to just after the closing one."""
    cdef Scan at = Scan(source, out)
    cdef const char* end
    cdef int member
    line.kind, line.members, line.at = 0, 0, NO_TIME
    while True:
        source = skip_space(at.source + 1)
        if starts_with(source, b'"kind"'):
            member = HAS_KIND
            source = after_colon(source + 6)
            if starts_with(source, b'"domain.fact"'):
                line.kind |= FACT
                at.source = source + 13
            elif starts_with(source, b'"sys.knot.ready"'):
                line.kind |= KNOT_READY
                at.source = source + 16
            else:
                return NULL
        elif starts_with(source, b'"key"'):
            member = HAS_KEY
            source = after_colon(source + 5)
            if starts_with(source, b"null"):
                line.key = JSON_NULL[0]
                at.source = source + 4
            else:
                at = scan_text(source, at.out, &line.key)
        elif starts_with(source, b'"payload"'):
            member = HAS_PAYLOAD
            at = scan_payload(scanner, after_colon(source + 9), at.out, line)
        elif starts_with(source, b'"offset"'):
            member = HAS_OFFSET
            source = after_colon(source + 8)
            end = skip_digits(source)
            if not 0 < end - source <= 18 or (source[0] == c'0' and end > source + 1):
                return NULL
            line.offset = parse_digits(source, end)
            at.source = end
        else:
            return NULL
        if at.source == NULL or line.members & member:
            return NULL
        line.members |= member
        at.source = skip_space(at.source)
        if at.source[0] != c',':
            break
    if line.kind & KIND_MASK == FACT:
        member = HAS_ENVELOPE | HAS_FACT_TYPE | HAS_DATA | (HAS_OFFSET if stamped else 0)
    else:
        member = HAS_ENVELOPE | HAS_KNOT_ID | HAS_UNDERSTANDING | HAS_OFFSET if stamped and line.at == NO_TIME else -1
    if at.source[0] != c'}' or line.members != member or (line.kind == FACT and first_byte(&line.value) != c'{'):
        return NULL
    return at.source + 1
