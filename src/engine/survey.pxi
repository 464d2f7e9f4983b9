# What is open in a topology (ruling 18): from live registers, or from those that an observer rebuilds.

cdef tuple STATES = ("absorbed", "open_rendezvous", "stalled", "waiting", "failed", "late", "late_answer")
cdef object ENTRY_ORDER = attrgetter("since", "unit", "state", "reason")
# A session surveys a key at every submission, and a named tuple's own constructor is Python code.
cdef object new_named = tuple.__new__


cdef struct OpenCell:
    size_t since  # the cell's, where sorting finds it
    uint32_t key  # that holds it
    Cell* cell  # of a unit, or ASIDE


cdef bint is_earlier(const OpenCell& ours, const OpenCell& theirs) noexcept nogil:
    return ours.since < theirs.since


cdef inline int state_of(Topology topology, Cell* cell) noexcept nogil:
    if cell.owner >= ASIDE:
        return (<Unit>topology.unit(cell.owner - ASIDE)).aside_state if cell.owner < UNCOLLECTED else AT_REST
    cdef PyObject* unit = topology.definition_of(cell)
    return AT_REST if unit == NULL else (<Unit>unit).state(cell)


cdef object survey_of(Topology topology, key, limit):
    cdef Turn turn = topology.turn
    cdef size_t number, first = 0 if key is ... else topology.number_of_key(key), uncollected = 0
    cdef size_t counts[AT_REST + 1]
    cdef vector[OpenCell] found[AT_REST]
    cdef vector[Cell*] cells
    cdef bint lists = limit != 0
    cdef Cell* cell
    cdef size_t pending = 0, overdue = 0
    cdef int64_t deadline, soonest = NEVER
    cdef size_t faults_before, failed_keys = 0, closed_keys = 0
    cdef int state
    memset(counts, 0, sizeof(counts))
    for number in range(first, turn.cells.count if key is ... else min(first + 1, turn.cells.count)):
        list_cells(turn.cells.of_key(number), &cells)
        faults_before = counts[<int>KEY_FAILED]
        for cell in cells:
            state = state_of(topology, cell)
            counts[state] += cell.tally if cell.owner >= ASIDE else 1
            uncollected += cell.tally if cell.owner == UNCOLLECTED else 0
            if cell.flags & EXPIRING:
                deadline = turn.cells.schedule.deadline_of(cell)
                pending, overdue = pending + 1, overdue + (deadline <= turn.deadlines.latest)
                soonest = min(soonest, deadline)
            if lists and state != AT_REST:
                found[state].push_back(OpenCell(cell.since, number, cell))
        failed_keys += counts[<int>KEY_FAILED] > faults_before
        closed_keys += turn.cells.phase_of(number) != KEY_OPEN

    parts = []
    for state in range(AT_REST):
        if not found[state].empty():
            parts.append(earliest_entries(topology, &found[state], state, limit))
    entries = parts[0] if len(parts) == 1 else in_order(sum(parts, []))
    dormant = [
        decode_name(turn.names.text((<Unit>unit).name))
        for unit in (topology.units if key is ... else ())
        if isinstance(unit, OperatorBind) and not ((<OperatorBind>unit).woken or (<Unit>unit).is_removed)
    ]
    totals = counts[<int>WAITING], counts[<int>STALLED], counts[<int>OPEN_RENDEZVOUS], counts[<int>ABSORBED]
    deadlines = pending, overdue, time_or_none(soonest)
    closing = closed_keys, counts[<int>LATE], counts[<int>LATE_ANSWER]
    survey = new_named(Survey, (*totals, dormant, uncollected, entries, failed_keys, *deadlines, *closing))
    return survey if topology.away.empty() or key is not ... else checkpoints.with_totals(survey, topology.away)


cdef list in_order(list entries):
    if len(entries) > 1:
        entries.sort(key=ENTRY_ORDER)
    return entries


cdef list earliest_entries(Topology topology, vector[OpenCell]* found, int state, limit):
    cdef size_t at, wanted = found.size() if limit is None else min(limit, found.size())
    sort(found.begin(), found.end(), is_earlier)
    cdef bint is_tie, has_ties = False  # which the units' ids settle
    entries = []
    for at in range(found.size()):
        is_tie = at and found[0][at].since == found[0][at - 1].since
        if at >= wanted and not is_tie:
            break
        has_ties |= is_tie
        entries.append(entry_of(topology, found[0][at].key, found[0][at].cell, state))
    return in_order(entries)[:wanted] if has_ties else entries


cdef object entry_of(Topology topology, uint32_t key, Cell* cell, int state):
    cdef Unit unit = <Unit>topology.definition_of(cell) if cell.owner < ASIDE else topology.units[cell.owner - ASIDE]
    cdef vector[const Text*] lacks
    if cell.flags & HOLDING:
        unit.lacks(cell, &lacks)
    fields = (
        STATES[state],
        decode_name(topology.turn.names.text(unit.name)),
        topology.turn.tape.key_object(key),
        cell.since,
        tuple([decode_name(lacks[at]) for at in range(lacks.size())]),
        unit.reason(cell),
        cell.tally if cell.owner >= ASIDE else 1,
        topology.turn.cells.schedule.deadline_of(cell) if cell.flags & EXPIRING else None,
    )
    return new_named(OpenState, fields)
