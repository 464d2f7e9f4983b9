# What a slot of a deterministic clew holds once it has taken one more value (ruling 29).

cdef enum Reducer:  # in the order of REDUCERS
    LATEST
    APPEND
    FIRST
    COUNT
    SUM
    MINIMUM
    MAXIMUM

cdef const Text** REDUCER_NAMES = keep_texts(CONSTANTS, REDUCERS)


cdef int reduce_into(int reducer, const Text* field, Value* slot, const Value* value, Misfit* misfit) except -1 nogil:
    """Change `slot`, which may be absent, by a value that is not null. A Verdict: HOLDS, or MISFITS with no change."""
    cdef bint is_empty = slot.form == ABSENT
    cdef int64_t held = 0, added = 0
    cdef int sign = 0
    if reducer == FIRST:
        slot[0] = at_hand(value) if is_empty else slot[0]
    elif reducer == COUNT:
        slot[0] = binary_integer(1 if is_empty else number_in(slot).integer + 1)
    elif reducer == SUM and is_small(value, &added) and (is_empty or is_small(slot, &held)):
        slot[0] = binary_integer(held + added)
    elif not (is_number(value) or (reducer != SUM and first_byte(value) == c'"')):
        misfit[0] = Misfit(IRREDUCIBLE, field, value[0], REDUCER_NAMES[reducer], absent())
        return MISFITS
    elif reducer == SUM:
        if not add_number(slot, value):
            misfit[0] = Misfit(OVERFLOWING, field, value[0], NULL, absent())
            return MISFITS
    elif not is_empty and not compare(value, slot, &sign):
        misfit[0] = Misfit(UNORDERED, field, value[0], NULL, slot[0])
        return MISFITS
    elif is_empty or sign == (1 if reducer == MAXIMUM else -1):
        slot[0] = at_hand(value)
    return HOLDS


cdef inline Value at_hand(const Value* value) noexcept nogil:
    """A small integer goes in the slot itself, since its fact will have left the cache by the next comparison."""
    cdef int64_t integer = 0
    return binary_integer(integer) if is_small(value, &integer) else value[0]


cdef bint add_number(Value* total, const Value* value) noexcept nogil:
    """False if no payload could hold the sum."""
    cdef Value start = binary_integer(0) if total.form == ABSENT else total[0]
    cdef Number before = number_in(&start), added = number_in(value)
    cdef Integer integer = before.integer + added.integer
    if before.is_real or added.is_real:
        if not isfinite(before.real + added.real):
            return False
        total[0] = binary_real(before.real + added.real)
    elif integer == <Integer><uint64_t>integer or integer == <Integer><int64_t>integer:
        total[0] = binary_integer(integer)
    else:
        return False
    return True


cdef inline int find_identity(Arena arena, const Value* data, const Field* distinct, Value* identity) except -1 nogil:
    """The value that `distinct` names, such that `is_same` tells whether it was met before."""
    identity[0] = value_in(data, distinct)
    if identity.depth:
        with gil:
            identity[0] = keep_plain(arena, comparing.identity(wire_bytes(identity)))
    return 0
