# What only readings ask of an observer: all that is open, by cause; and which facts each knot wound.

cdef list groups_of(Observer observer, key, bint holdings):
    cdef Turn turn = observer.turn
    cdef Symbols causes = new_symbols(new_arena(None))
    cdef vector[vector[OpenCell]] found  # by cause
    cdef vector[const Text*] cause, last_cause
    cdef vector[Cell*] cells
    cdef Cell* cell
    cdef size_t number, at = 0, first = 0 if key is ... else observer.number_of_key(key)
    for number in range(first, turn.cells.count if key is ... else min(first + 1, turn.cells.count)):
        list_cells(turn.cells.of_key(number), &cells)
        for cell in cells:
            if not find_cause(observer, cell, &cause):
                continue
            if cause != last_cause:
                last_cause = cause
                cause.resize(cause.size() + SLACK)
                at = causes.intern(hashed(<char*>cause.data(), last_cause.size() * sizeof(size_t)), causes.arena)
                found.resize(causes.count)
            found[at].push_back(OpenCell(cell.since, number, cell))
    groups = [group_of(observer, &found[at], holdings) for at in range(found.size())]
    groups.sort(key=ENTRY_ORDER)
    return groups


cdef inline bint find_cause(Observer observer, Cell* cell, vector[const Text*]* cause) except -1:
    """Whether the cell is open. If so, `cause` has words that only its group shares, and that nobody follows.

    They are its owner and state, the hash of its reason, which is one of a few constants, and the names that it lacks.
    """
    cdef int state = state_of(observer, cell)
    cdef size_t at
    if state == AT_REST and cell.owner != UNCOLLECTED:
        return False
    if not observer.away.empty() and not observer.turn.tape.holds(cell.since):  # it has been archived
        return False
    cause.clear()
    cause.push_back(<const Text*>(<size_t>cell.owner << 8 | state))
    if cell.owner < ASIDE:
        cause.push_back(<const Text*><size_t>hash((<Unit>observer.definition_of(cell)).reason(cell)))
        if cell.flags & HOLDING:
            (<Unit>observer.definition_of(cell)).lacks(cell, cause)
    if cell.owner < ASIDE and (<Unit>observer.unit(cell.owner)).earlier is not None:
        for at in range(2, cause.size()):  # each definition has its own copy of a name
            cause[0][at] = observer.turn.names.text(observer.turn.name(cause[0][at]))
    return True


cdef object group_of(Observer observer, vector[OpenCell]* found, bint holdings):
    cdef vector[int64_t] since, times, deadlines
    cdef Schedule schedule = observer.turn.cells.schedule
    cdef OpenCell each
    cdef size_t at
    for at in range(1, found.size()):  # keys are numbered as they come, so it is often in order
        if is_earlier(found[0][at], found[0][at - 1]):
            sort(found.begin(), found.end(), is_earlier)
            break
    since.reserve(found.size())
    times.reserve(found.size())
    deadlines.reserve(found.size())
    held = []
    for each in found[0]:
        since.push_back(each.since)
        times.push_back(each.cell.tally if each.cell.owner >= ASIDE else 1)
        deadlines.push_back(schedule.deadline_of(each.cell) if each.cell.flags & EXPIRING else NO_TIME)
        if holdings:
            held.append(holding_of(observer, each.cell))
    columns = array_of(&since), array_of(&times), array_of(&deadlines)
    each = found[0][0]
    if each.cell.owner == UNCOLLECTED:
        return OpenGroup("uncollected", "", (), "", *columns, held)
    first = entry_of(observer, each.key, each.cell, state_of(observer, each.cell))
    return OpenGroup(first.state, first.unit, first.lacks, first.reason, *columns, held)


cdef object array_of(vector[int64_t]* numbers):
    from array import array

    return array("q", (<char*>numbers.data())[:numbers.size() * sizeof(int64_t)])


cdef object holding_of(Observer observer, Cell* cell):
    if cell.owner >= ASIDE or not cell.flags & HOLDING:
        return None
    cdef Unit unit = <Unit>observer.definition_of(cell)
    cdef WorldClew* clew = <WorldClew*>cell
    cdef const DescriptorPlan* plan
    cdef Arena arena = observer.turn.arena
    cdef Value held
    if isinstance(unit, LocalKnot):
        (<LocalKnot>unit).understanding(observer.turn, cell, &held)
    elif isinstance(unit, WorldKnot):
        graded_state(arena, present_or(&clew.state, EMPTY_STRING), present_or(&clew.grade, JSON_ZERO), &held)
    else:
        plan = (<Descriptor>unit).plan
        snapshot_slots(arena, cell, plan.slots, plan.slot_count, &held)
    return decode(&held)


cdef list wound_facts_of(Rows rows):
    cdef Stretch stretch = rows.stretch()
    cdef Observer observer = new_observer(rows.tape)
    cdef Turn turn = observer.turn
    cdef size_t index, offset
    cdef uint64_t ranked
    cdef Cell* cell
    cdef Knot knot
    windings = []
    for index in range(stretch.count):
        offset = offset_in(&stretch, index)
        turn.focus(offset, rows.tape.row(offset))
        takers = []
        if kind_of(turn.row) == FACT:
            rank(observer, observer.routes.candidates(name_of(turn.row), &turn.body))
            for ranked in observer.ranked:
                knot = observer.units[<uint32_t>ranked]
                takers.append((knot, wound_count(knot), owed_count(knot, turn)))
        observer.observe(offset)
        for knot, wound_before, owed_before in takers:
            is_ready = owed_count(knot, turn) > owed_before
            cell = turn.cells.find(turn.row.key, ASIDE | knot.number if is_ready else knot.number)
            if cell != NULL and wound_count(knot) > wound_before:
                windings.append(WoundFact(offset, decode_name(turn.names.text(knot.name)), cell.since, is_ready))
    return windings


cdef size_t wound_count(Knot knot) noexcept:
    cdef size_t rule, count = 0
    while knot is not None:
        for rule in range(0 if knot.plan == NULL else knot.plan.rule_count):
            count += knot.tallies[rule].wound
        knot = <Knot>knot.earlier
    return count


cdef size_t owed_count(Knot knot, Turn turn) noexcept:
    cdef Cell* owed = turn.cells.find(turn.row.key, ASIDE | knot.number)
    return 0 if owed == NULL or knot.definition_of(owed) == NULL else owed.tally
