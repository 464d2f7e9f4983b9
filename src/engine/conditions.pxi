# A deterministic knot's condition (ruling 28), laid out flat: each junction, and then its parts.

cdef enum TermKind:
    NEEDS_ALL
    NEEDS_ANY
    IS_NULL  # of a whole slot: the specified test, which needs no more than a look at it
    COMPARISON

cdef int NO_SLOT = -1


cdef struct Operand:
    const Text* text  # as written
    const Text* slot_name  # for what a clew lacks
    int slot  # or NO_SLOT, for a literal
    Field field  # within the slot's value
    Value fallback  # the literal; or what the slot reads as while it is empty, which only a count does not leave absent


cdef struct Term:
    TermKind kind  # a junction or a test
    bint wanted  # the outcome with which a test holds
    int operator  # of a comparison
    uint32_t span  # terms from this one to the next that is not a part of it
    Operand sides[2]  # of a test: the left, and the right


cdef const Term* keep_condition(Arena arena, spec, dict slots) except NULL:
    counts = {rule.slot for rule in spec.rules if rule.reducer == "count"}
    cdef Term* terms = <Term*>arena.allocate_zeroed(count_terms(spec.condition) * sizeof(Term))
    fill_term(arena, terms, spec.condition, slots, counts, {})
    return terms


cdef size_t count_terms(condition) except 0:
    return 1 + sum([count_terms(part) for part in condition.parts]) if isinstance(condition, Junction) else 1


cdef int fill_term(Arena arena, Term* term, condition, dict slots, set counts, dict names) except -1:
    cdef Operand* side = term.sides
    term.span = 1
    if isinstance(condition, Junction):
        term.kind = NEEDS_ALL if condition.needs_all else NEEDS_ANY
        for part in condition.parts:
            term.span += fill_term(arena, term + term.span, part, slots, counts, names)
        return term.span
    left, operator, right, wanted = condition
    term.operator, term.wanted = OPERATORS[operator], wanted
    for text, slot, field, literal in (left, right):
        side.text = keep_once(arena, names, text)
        side.field = keep_field(arena, field)
        side.slot = slots.get(slot, NO_SLOT)
        if slot is not None:
            side.slot_name = keep_once(arena, names, slot)
        if slot is None or slot in counts:
            side.fallback = keep_literal(arena, literal if slot is None else 0)
        side += 1
    is_bare_slot = left.slot is not None and left.field is None and left.slot not in counts
    is_null_test = operator == "==" and right.slot is None and right.literal is None
    term.kind = IS_NULL if is_bare_slot and is_null_test else COMPARISON
    return 1


cdef size_t count_needed_slots(const Term* condition) except? 0:
    """If it only wants slots not to be null, as a plain join's does, how many; else zero."""
    cdef size_t at
    slots = set()
    for at in range(condition.kind == NEEDS_ALL, condition.span):
        if condition[at].kind != IS_NULL or condition[at].wanted:
            return 0
        slots.add(condition[at].sides[0].slot)
    return len(slots)


cdef const Text* keep_once(Arena arena, dict kept, str name) except NULL:
    """So that names can be told apart by their address."""
    if name not in kept:
        kept[name] = <size_t>keep_text(arena, name)
    return <const Text*><size_t>kept[name]


cdef inline Value operand_value(const Operand* operand, const Value* slots) noexcept nogil:
    if operand.slot == NO_SLOT or slots[operand.slot].form == ABSENT:
        return value_in(&operand.fallback, &operand.field)
    return value_in(slots + operand.slot, &operand.field)


cdef inline int evaluate(const Term* term, const Value* slots, Misfit* misfit) except -1 nogil:
    """A Verdict. Parts are taken from the left, and only until one decides."""
    if term.kind == IS_NULL:
        return is_null(slots + term.sides[0].slot) == term.wanted
    if term.kind == COMPARISON:
        return evaluate_comparison(term, slots, misfit)
    return evaluate_junction(term, slots, misfit)


cdef int evaluate_junction(const Term* junction, const Value* slots, Misfit* misfit) except -1 nogil:
    cdef int undecided = HOLDS if junction.kind == NEEDS_ALL else FAILS
    cdef int verdict = undecided
    cdef const Term* part = junction + 1
    cdef const Term* end = junction + junction.span
    while verdict == undecided and part < end:
        verdict = evaluate(part, slots, misfit)
        part += part.span
    return verdict


cdef int evaluate_comparison(const Term* term, const Value* slots, Misfit* misfit) except -1 nogil:
    cdef Value left = operand_value(&term.sides[0], slots), right = operand_value(&term.sides[1], slots)
    cdef const Operand* sides = &term.sides[0]
    cdef int verdict
    if term.operator != AMONG:
        verdict = ordered(term.operator, &left, &right)
    elif is_null(&left) or is_null(&right):
        verdict = is_null(&left) and is_null(&right)
    else:
        verdict = left.depth == 0 and is_same(&left, &right)
    if verdict != MISFITS:
        return verdict == term.wanted
    if sides[0].slot == NO_SLOT:
        misfit[0] = Misfit(UNORDERED, sides[1].text, right, NULL, left)
    else:
        misfit[0] = Misfit(UNORDERED, sides[0].text, left, NULL, right)
        if sides[1].slot != NO_SLOT:
            misfit.other_name = sides[1].text
    return MISFITS


cdef int find_lacks(const Term* condition, const Value* slots, vector[const Text*]* names) except -1 nogil:
    """Add the empty slots, and the paths that lead nowhere, in the tests that keep it from holding. Each comes once."""
    cdef size_t at, kept = names.size(), start = kept
    add_lacks(condition, slots, names)
    for at in range(start, names.size()):
        if find(names.begin() + start, names.begin() + kept, names[0][at]) == names.begin() + kept:
            names[0][kept] = names[0][at]
            kept += 1
    names.resize(kept)
    return 0


cdef int add_lacks(const Term* term, const Value* slots, vector[const Text*]* names) except -1 nogil:
    cdef Misfit ignored
    cdef const Term* part = term + 1
    cdef const Operand* side
    cdef Value value
    cdef size_t at
    if evaluate(term, slots, &ignored) == HOLDS:
        return 0
    while part < term + term.span:
        add_lacks(part, slots, names)
        part += part.span
    for at in range(0 if term.kind <= NEEDS_ANY else 2):
        side = &term.sides[at]
        value = operand_value(side, slots)
        if side.slot != NO_SLOT and is_null(slots + side.slot):
            names.push_back(side.slot_name)
        elif side.slot != NO_SLOT and is_null(&value):
            names.push_back(side.text)
    return 0
