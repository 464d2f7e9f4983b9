# What a service asks of the live registers: one key's state, and which keys have work open.

cdef enum Openness:  # of a key, as OpenKeys last saw it
    WAS_OPEN = 1
    HAS_CHANGED = 2


cdef tuple state_of_key(Topology topology, Census census, key):
    cdef size_t number = topology.number_of_key(key)
    cdef Cells cells = topology.turn.cells
    cdef vector[Cell*] held
    cdef Cell* cell
    cdef int state
    entries = []
    if number < cells.count:
        list_cells(cells.of_key(number), &held)
    for cell in held:
        state = state_of(topology, cell)
        if state != AT_REST:
            entries.append(entry_of(topology, number, cell, state))
    cdef Setback* setback = topology.turn.setbacks.oldest_on(number)
    cdef Value bind_id
    while setback != NULL:
        bind_id = member_of(&setback.request, BIND_ID)
        unit = decode(&bind_id) if is_string(&bind_id) else ""
        reason = decode(&setback.reason) if setback.reason.form != ABSENT else ""
        entries.append(new_named(OpenState, ("failed", unit, key, setback.offset, (), reason, 1, None)))
        setback = setback.newer
    return in_order(entries), census.intentions.offsets(BY_KEY, number), cells.phase_of(number) != KEY_OPEN


cdef list failed_keys(Topology topology, key):
    """Those on which a retry would have something projected, by the age of the oldest such work."""
    cdef size_t number, count = topology.turn.cells.count, first = 0 if key is ... else topology.number_of_key(key)
    cdef vector[OpenCell] found
    cdef vector[Cell*] cells
    cdef Cell* cell
    cdef Setback* setback
    cdef size_t age
    for number in range(first, count if key is ... else min(first + 1, count)):
        setback = topology.turn.setbacks.oldest_on(number)
        while setback != NULL and (setback.is_final or topology.owner_of(setback) == NULL):
            setback = setback.newer
        age = NEVER if setback == NULL else setback.offset
        list_cells(topology.turn.cells.of_key(number), &cells)
        for cell in cells:
            if cell.flags & FAILED and state_of(topology, cell) == STALLED:
                age = min(age, cell.since)
        if age != <size_t>NEVER:
            found.push_back(OpenCell(age, number, NULL))
    sort(found.begin(), found.end(), is_earlier)
    return [topology.turn.tape.key_object(found[number].key) for number in range(found.size())]


@cython.final
@cython.internal
cdef class OpenKeys:
    """Counts them when asked, and looks only at the keys that have had a tuple since it was last asked."""

    cdef size_t count
    cdef size_t length  # of the log then; 0 at first
    cdef uint32_t era  # the turn's, since a registration may change any key
    cdef vector[Cell*] cells_in_hand

    cdef Py_ssize_t count_to(self, Topology topology, Census census, size_t cursor) except -1:
        cdef Turn turn = topology.turn
        cdef size_t at, key_count = turn.tape.key_count
        cdef vector[uint32_t] changed
        cdef KeyCells* held
        if self.era != turn.era or self.length < turn.tape.base or census.length - self.length > key_count:
            for at in range(key_count):
                self.review(topology, census, at)
        else:
            changed.reserve(census.length - self.length)
            for at in range(self.length, census.length):
                held = turn.cells.reach(turn.tape.row(at).key)
                if not held.openness & HAS_CHANGED:
                    changed.push_back(turn.tape.row(at).key)
                held.openness |= HAS_CHANGED
            for at in changed:
                self.review(topology, census, at)
        if cursor == census.length:  # else a run was interrupted, and more will change
            self.length, self.era = cursor, turn.era
        return self.count

    cdef inline int review(self, Topology topology, Census census, uint32_t key) except -1:
        cdef KeyCells* held = topology.turn.cells.reach(key)
        cdef Cell* cell
        cdef bint is_open = topology.turn.setbacks.may_be_retried(key) or census.intentions.has_any_on(key)
        list_cells(held, &self.cells_in_hand)
        for cell in self.cells_in_hand:
            is_open = is_open or OPEN_RENDEZVOUS <= state_of(topology, cell) <= WAITING
        self.count += is_open - (held.openness & WAS_OPEN)
        held.openness = WAS_OPEN if is_open else 0
        return 0
