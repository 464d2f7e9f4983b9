# The state of one key: whether it is closed, and then a blob for each cell. A key with neither has none.

cdef enum CellSort:  # what such a blob begins with
    OF_UNIT
    PYTHON_CLEW
    OF_CLOCK
    OF_UNCOLLECTED
    OF_SETBACKS
    OF_TALLY


cdef inline Unit living_owner(Topology topology, Cell* cell):
    """Of a cell that is no tally. None if the cell is as good as absent."""
    cdef PyObject* unit = topology.definition_of(cell)
    return None if unit == NULL else <Unit>unit


cdef dict all_definitions(Topology topology):
    """By the offsets of their registrations, and in that order."""
    units = [each for unit in topology.units if type(unit) is not Remark for each in (<Unit>unit).definitions()]
    return dict(sorted([((<Unit>each).offset, each) for each in units]))


cdef list python_knots(Topology topology):
    units = [each for number in topology.routes.omnivores for each in (<Unit>topology.unit(number)).definitions()]
    return [each for each in units if type(each) is PythonKnot and not (<Unit>each).is_removed]


cdef int save_key(Topology topology, uint32_t key, vector[Cell*]* cells, Saver saver) except -1:
    cdef size_t mark, start = saver.buffer.size
    cdef bint is_closed = topology.turn.cells.phase_of(key) != KEY_OPEN
    cdef Cell* cell
    saver.number(is_closed)
    for cell in cells[0]:
        if cell.owner >= ASIDE or living_owner(topology, cell) is not None:
            mark = saver.begin_blob()
            save_cell(topology, key, cell, saver)
            saver.end_blob(mark)
    if not topology.routes.omnivores.empty():
        for knot in python_knots(topology):
            save_python_clew(knot, key, saver)
    if saver.buffer.size == start + 1 and not is_closed:
        saver.buffer.size = start
    return 0


cdef inline int save_cell(Topology topology, uint32_t key, Cell* cell, Saver saver) except -1:
    cdef Unit unit
    if cell.owner < ASIDE:
        unit = living_owner(topology, cell)
        saver.number(OF_UNIT)
        saver.number(unit.offset)
        return unit.save_cell(topology.turn, cell, saver)
    if cell.owner == CLOCK:
        saver.number(OF_CLOCK)
        return saver.time((<KeyTime*>cell).time)
    if cell.owner == SETBACKS:
        saver.number(OF_SETBACKS)
        return topology.turn.setbacks.save(key, saver)
    if cell.owner == UNCOLLECTED:
        saver.number(OF_UNCOLLECTED)
        saver.number(cell.since)
        return saver.number(cell.tally)
    unit = <Unit>topology.unit(cell.owner - ASIDE)
    saver.number(OF_TALLY)
    saver.number(unit.aside_state)
    saver.value(string_value(topology.turn.names.text(unit.name)))
    reason = (<Remark>unit).text if type(unit) is Remark else ""
    saver.value(encode_plain(restarted(topology.turn.buffer), reason, 0))
    saver.number(cell.since)
    return saver.number(cell.tally)


cdef inline Buffer restarted(Buffer buffer):
    buffer.size = 0
    return buffer


cdef int save_python_clew(PythonKnot knot, uint32_t key, Saver saver) except -1:
    if (clew := knot.clews.get(key)) is None or (state := clew.save()) is None:
        return 0
    cdef Buffer spelled = Buffer.__new__(Buffer)
    cdef size_t mark = saver.begin_blob()
    saver.number(PYTHON_CLEW)
    saver.number(knot.offset)
    saver.value(encode_plain(spelled, plain_value(state), 0))
    return saver.end_blob(mark)


cdef int restore_key(Topology topology, dict units, uint32_t key, Restorer restorer) except -1:
    """From all that the restorer has left. `units` has them by the offsets of their registrations."""
    cdef Cells cells = topology.turn.cells
    cdef Cell* cell
    cdef Span rest
    if restorer.span.at < restorer.span.end and restorer.number(1):
        cells.reach(key).phase = KEY_CLOSED
    while restorer.span.at < restorer.span.end:
        rest = restorer.enter_blob()
        restore_cell(topology, units, key, restorer)
        restorer.leave_blob(rest)
    cell = cells.find(key, UNCOLLECTED)
    require(topology.turn.setbacks.count_uncollected(key) <= (0 if cell == NULL else cell.tally))
    list_cells(cells.reach(key), &topology.cells_in_hand)
    for cell in topology.cells_in_hand:
        if cell.flags & EXPIRING:
            require(topology.turn.deadlines.next_on(key) != NEVER)  # which also tells the key's clock of it
            break
    return 0


cdef inline int restore_cell(Topology topology, dict units, uint32_t key, Restorer restorer) except -1:
    cdef Turn turn = topology.turn
    cdef int sort = restorer.number(OF_TALLY)
    cdef KeyTime* held
    cdef Unit unit
    if sort == OF_CLOCK:
        require(turn.deadlines is not None)
        held = <KeyTime*>turn.cells.open_again(key, CLOCK, sizeof(KeyTime), 0)
        held.time, held.soonest, held.goal = restorer.time(MAX_TIME), NEVER, NO_TIME
        return require(held.time != NO_TIME)
    if sort == OF_SETBACKS:
        return turn.setbacks.restore(key, restorer)
    if sort >= OF_UNCOLLECTED:
        return restore_tally(topology, key, sort, restorer)
    unit = units.get(restorer.offset())
    if unit is None or is_replaced(topology, unit) or type(unit) is Knot:  # an observer has no strategies
        restorer.span.at = restorer.span.end
    elif sort == OF_UNIT:
        unit.restore_cell(turn, key, restorer)
        if unit.is_removed and not turn.cells.find(key, unit.number).flags & (FIRED | REPEATING):
            turn.cells.close(key, turn.cells.find(key, unit.number))
    else:
        require(type(unit) is PythonKnot)
        restore_python_clew(unit, key, restorer.scanned())
    return 0


cdef inline bint is_replaced(Topology topology, Unit unit) noexcept:
    cdef Cell probe = Cell(NULL, 0, unit.number, unit.generation, 0, 0, 0, 0)
    return topology.definition_of(&probe) == NULL


cdef int restore_tally(Topology topology, uint32_t key, int sort, Restorer restorer) except -1:
    cdef uint32_t owner = UNCOLLECTED
    cdef Value unit_id, reason
    cdef Route* route
    if sort == OF_TALLY:
        state, unit_id, reason = restorer.number(LATE_ANSWER), restorer.string(), restorer.string()
        if state == ABSORBED:
            route = topology.routes.find(topology.turn.names.find(hashed(<const char*>unit_id.at, unit_id.size)))
            require(route != NULL and route.descriptor != 0)
            owner = ASIDE | (route.descriptor - 1)
        else:
            require(state >= KEY_FAILED)
            owner = ASIDE | topology.remark_number(state, decode(&unit_id), decode(&reason))
    cdef Cell* cell = topology.turn.cells.open_again(key, owner, sizeof(Cell), restorer.offset())
    cell.tally = restorer.number(UINT32_MAX)
    return require(cell.tally > 0)


cdef int restore_python_clew(PythonKnot knot, uint32_t key, Value state) except -1:
    require(state.form != ABSENT)
    try:
        clew = knot.new_clew()
        clew.restore(decode(&state))
    except Exception as error:
        raise checkpoints.unrestored(knot.knot_id, error) from error
    knot.clews[key] = clew
    return 0
