# What is open in a topology (ruling 18): from live registers, or from those that a replay rebuilds.

cdef tuple STATES = ("absorbed", "open_rendezvous", "stalled", "waiting")


cdef Topology replayed(Tape tape):
    cdef size_t offset = tape.base, stop, length = tape.published()
    cdef Topology topology = new_topology(new_wave(tape, OBSERVING, None))
    while offset < length:
        stop = min(offset + LONG_ROWS, length)
        with nogil:
            while offset < stop:
                topology.wave.focus(offset, seed_cause(offset))
                topology.apply()
                offset += 1
        PyErr_CheckSignals()
    return topology


cdef struct Finding:
    uint32_t since
    uint32_t key
    Cell* cell


cdef bint is_earlier(const Finding& ours, const Finding& theirs) noexcept nogil:
    return ours.since < theirs.since


cdef object survey_of(Topology topology, key, limit):
    cdef Wave wave = topology.wave
    cdef size_t first = 0, stop = wave.lanes.count, uncollected = 0
    dormant = []
    if key is ...:
        dormant = [
            decode_name(wave.names.text((<Unit>unit).name))
            for unit in topology.units
            if isinstance(unit, OperatorBind) and not (<OperatorBind>unit).woken
        ]
        for entry in topology.uncollected:
            uncollected += entry.second
    else:
        first = number_of_key(wave, key)
        stop = min(first + 1, stop)
        if topology.uncollected.count(first):
            uncollected = topology.uncollected[first]

    cdef size_t counts[AT_REST + 1]
    cdef vector[Finding] findings[AT_REST]
    cdef vector[Cell*] cells
    cdef bint lists = limit != 0
    cdef Cell* cell
    cdef size_t lane
    cdef int state
    memset(counts, 0, sizeof(counts))
    for lane in range(first, stop):
        list_cells(wave.lanes.lane(lane), &cells)
        for cell in cells:
            state = AT_REST
            if cell.generation == (<Unit>topology.unit(cell.unit)).generation:
                state = (<Unit>topology.unit(cell.unit)).state(cell)
            counts[state] += 1
            if lists and state != AT_REST:
                findings[state].push_back(Finding(cell.since, lane, cell))
            if cell.tally and isinstance(<object>topology.unit(cell.unit), Descriptor):
                counts[ABSORBED] += cell.tally
                if lists:
                    findings[ABSORBED].push_back(Finding(cell.tally_since, lane, cell))

    entries = []
    for state in range(AT_REST):
        if not findings[state].empty():
            entries += earliest_entries(topology, &findings[state], state, limit)
    entries = in_order(entries)
    return new_named(
        Survey,
        (counts[WAITING], counts[STALLED], counts[OPEN_RENDEZVOUS], counts[ABSORBED], dormant, uncollected, entries),
    )


cdef object ENTRY_ORDER = attrgetter("since", "unit", "state")
# A session surveys a key at every submission, and a named tuple's own constructor is Python code.
cdef object new_named = tuple.__new__


cdef list in_order(list entries):
    if len(entries) > 1:
        entries.sort(key=ENTRY_ORDER)
    return entries


cdef list earliest_entries(Topology topology, vector[Finding]* findings, int state, limit):
    cdef Finding* finding
    cdef Unit unit
    cdef size_t at, wanted = findings.size() if limit is None else min(limit, findings.size())
    sort(findings.begin(), findings.end(), is_earlier)
    entries = []
    for at in range(findings.size()):
        finding = &findings[0][at]
        if at >= wanted and finding.since != finding[-1].since:  # a tie is settled by the unit's id
            break
        unit = topology.units[finding.cell.unit]
        fields = (
            STATES[state],
            decode_name(topology.wave.names.text(unit.name)),
            topology.wave.tape.key_object(finding.key),
            finding.since,
            () if state == ABSORBED else unit.lacks(finding.cell),
            unit.reason(finding.cell),
            finding.cell.tally if state == ABSORBED else 1,
        )
        entries.append(new_named(OpenState, fields))
    return in_order(entries)[:wanted]


cdef size_t number_of_key(Wave wave, key) except? 0:
    """Or NO_SYMBOL."""
    if not spell_key(wave.buffer, key):
        return NO_SYMBOL
    cdef Text text = hashed(wave.buffer.start, wave.buffer.size)
    cdef size_t number
    if wave.mode != OBSERVING:
        return wave.tape.keys.find(text)
    for number in range(load_acquire(&wave.tape.key_count)):  # the tape's table belongs to its writer
        if same_text(wave.tape.keys.text(number), &text):
            return number
    return NO_SYMBOL
