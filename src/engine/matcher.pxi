# The one matcher (rulings 27 and 28): where a field leads, and whether a fact passes a rule's clauses.

cdef enum Operator:  # the first three are bits, of which an order is the sum
    BELOW = 1
    LEVEL = 2
    ABOVE = 4
    AMONG = 8  # equal to one of a clause's values; in a condition, to the other side
    EXISTS = 16

cdef dict OPERATORS = {
    "<": BELOW, "<=": BELOW | LEVEL, ">": ABOVE, ">=": ABOVE | LEVEL, "in": AMONG, "==": AMONG, "exists": EXISTS
}


cdef struct Field:
    const Text* name  # NULL for no field
    const Text** path  # where to look if no member has the whole name
    size_t step_count  # zero if dots are only part of the name
    const char* mark  # two bytes of the name as it is spelled: from its last dot, if it has one


cdef struct ClausePlan:
    Field field  # that it tests
    int operator  # an Operator, or the sum that is an order
    bint wanted  # the outcome with which it holds
    ValueSet values  # the scalars that AMONG takes; or the one that an order compares with


cdef enum MisfitKind:
    UNORDERED
    IRREDUCIBLE
    OVERFLOWING


cdef struct Misfit:  # a value of the wrong type, kept until the fault is worded
    MisfitKind kind  # what could not be done with it
    const Text* name  # of the field or operand that holds it
    Value value  # the one at fault
    const Text* other_name  # of what it was compared with, or NULL for a literal; or of the reducer
    Value other  # what it was compared with


cdef Field keep_field(Arena arena, field) except *:
    if field is None:
        return Field(NULL, NULL, 0, NULL)
    name, path = field
    cdef const Text* kept = keep_text(arena, name)
    cdef size_t dot = max(0, kept.start[:kept.size].rfind(b"."))
    return Field(kept, keep_texts(arena, path), len(path), kept.start + dot)


cdef const Text** keep_texts(Arena arena, texts) except NULL:
    cdef const Text** kept = <const Text**>arena.allocate_aligned(len(texts) * sizeof(Text*))
    cdef size_t at
    for at, text in enumerate(texts):
        kept[at] = keep_text(arena, text)
    return kept


cdef const ClausePlan* keep_clauses(Arena arena, where) except NULL:
    cdef ClausePlan* clauses = <ClausePlan*>arena.allocate_zeroed(len(where) * sizeof(ClausePlan))
    cdef ClausePlan* clause = clauses
    cdef Value value
    for field, operator, literals, wanted in where:
        clause.field = keep_field(arena, field)
        clause.operator = OPERATORS[operator]
        clause.wanted = wanted
        for literal in literals:
            value = keep_literal(arena, literal)
            if value.depth == 0 and not has_item(&clause.values, &value):  # a list or an object equals nothing
                add_item(arena, &clause.values, value)
        clause += 1
    return clauses


cdef bint is_same_field(const Field* ours, const Field* theirs) noexcept nogil:
    cdef size_t step = 0
    if ours.step_count != theirs.step_count:
        return False
    while step < ours.step_count and same_text(ours.path[step], theirs.path[step]):
        step += 1
    return step == ours.step_count and same_text(ours.name, theirs.name)


cdef inline Value value_in(const Value* record, const Field* field) noexcept nogil:
    """The whole record for no field, and absent if the field leads nowhere."""
    return record[0] if field.name == NULL else follow_field(record, field)


cdef Value follow_field(const Value* record, const Field* field) noexcept nogil:
    cdef Value whole
    if field.step_count == 0:
        return follow_path(record[0], <const Text**>&field.name, 1)
    if may_have_whole_name(record, field):
        whole = follow_path(record[0], <const Text**>&field.name, 1)
        if whole.form != ABSENT:
            return whole
    return follow_path(record[0], field.path, field.step_count)


cdef inline bint may_have_whole_name(const Value* record, const Field* field) noexcept nogil:
    """Hardly any data has such a member, and looking for the two bytes at its dot is quicker than a walk."""
    cdef const char* at = <const char*>record.at
    cdef const char* end = at + record.size
    cdef unsigned found = record.form != TEXT
    while not found and at < end:
        found = bits_equal(at, field.mark[0]) & bits_equal(at + 1, field.mark[1])
        at += 16
    return found != 0


cdef inline Value follow_path(Value record, const Text** path, size_t step_count) noexcept nogil:
    """In wire bytes, it enters an object without first finding where that ends."""
    cdef size_t step = 0
    while record.form != TEXT and step < step_count:
        record = member_of(&record, path[step])
        step += 1
    if step == step_count:
        return record
    cdef const char* at = <const char*>record.at
    while at != NULL and step < step_count:
        at = find_member(at, <const char*>record.at + record.size, path[step])
        step += 1
    return absent() if at == NULL else quick_value_at(at)


cdef inline const char* find_member(const char* at, const char* limit, const Text* name) noexcept nogil:
    """Where the member's value starts, if an object that has it starts at `at`; or NULL."""
    if at[0] != c'{' or at[1] == c'}':
        return NULL
    while at[0] != c'}' and limit - at > name.size:
        if same_bytes(at + 1, name.start, name.size):
            return at + name.size + 2
        at = skip_string(at + 1) + 1
        at += quick_value_at(at).size
    return NULL


cdef inline Value quick_value_at(const char* start) noexcept nogil:
    """As `value_at` for a member, with no branch that hangs on the length of a number."""
    cdef unsigned ends = bits_equal(start, c',') | bits_equal(start, c'}')
    if start[0] == c'"' or start[0] | 0x20 == c'{' or ends == 0:
        return value_at(start)
    return text_value(start, trailing_zeros(ends), 0)


cdef inline int ordered(int operator, const Value* ours, const Value* theirs) except -1 nogil:
    """The Verdict of an order comparison."""
    cdef int sign = 0
    if compare(ours, theirs, &sign):
        return operator >> (sign + 1) & 1
    return FAILS if is_null(ours) or is_null(theirs) else MISFITS


cdef inline const Value* only_value(const ClausePlan* clause) noexcept nogil:
    return &(<const Link*>clause.values.items.at).item


cdef int match_clauses(
    const ClausePlan* clauses, size_t count, const Value* data, Value* last, Misfit* misfit
) except -1 nogil:
    """A Verdict. If they hold, `last` is what the last of them tested."""
    cdef const ClausePlan* clause
    cdef Value value
    cdef int verdict
    cdef size_t at
    for at in range(count):
        clause = clauses + at
        value = value_in(data, &clause.field)
        if value.form == ABSENT or clause.operator == EXISTS:
            verdict = value.form != ABSENT
        elif clause.operator == AMONG:
            verdict = value.depth == 0 and has_item(&clause.values, &value)
        else:
            verdict = ordered(clause.operator, &value, only_value(clause))
            if verdict == MISFITS:
                misfit[0] = Misfit(UNORDERED, clause.field.name, value, NULL, only_value(clause)[0])
                return MISFITS
        if verdict != clause.wanted:
            return FAILS
    last[0] = value
    return HOLDS


cdef str misfit_reason(Arena arena, Misfit* misfit):
    spell_binary(arena, &misfit.value)
    spell_binary(arena, &misfit.other)
    name, value = decode_name(misfit.name), wire_bytes(&misfit.value)
    other_name = None if misfit.other_name == NULL else decode_name(misfit.other_name)
    if misfit.kind == UNORDERED:
        return comparing.unordered(name, value, wire_bytes(&misfit.other), other_name)
    if misfit.kind == IRREDUCIBLE:
        return comparing.irreducible(other_name, name, value)
    return comparing.overflowing(name, value)
