# A checkpoint: the open state of an engine between two runs.
#
# The topology is not saved, but registered again from its records. So units save only their counters and their cells.

cdef tuple save_state(Topology topology, Census census, RestingKeys resting):
    """The checkpoint, and the entries that the table of keys lacks."""
    cdef Turn turn = topology.turn
    cdef Saver saver = Saver(), rested = Saver()
    cdef Watch watch
    cdef Unit unit
    kept = sorted(census.intentions.offsets(BY_AGE, NULL_KEY) + [offset for offset in topology.registrations])
    cdef bytes lines = new_log(turn.tape, b"").take(kept).to_jsonl()
    saver.number(turn.tape.length)
    saver.blob(lines, len(lines))
    saver.number(topology.void_registrations.size())
    for offset in topology.void_registrations:
        saver.number(offset)
    census.save(saver)
    for unit in all_definitions(topology).values():
        unit.save(saver)
    for watch in topology.routes.watches:
        saver.number(watch.seen)
    saver.time(NO_TIME if turn.deadlines is None else turn.deadlines.latest)
    resting.save(census.intentions, saver, rested)
    return saver.saved(), rested.saved()


cdef RestingKeys restore_state(Topology topology, Census census, bytes state, KeyTable table, size_t length):
    """Into a topology with no unit, which is to go on from the offset `length`."""
    cdef Turn turn = topology.turn
    cdef RestingKeys resting = new_resting_keys(topology)
    cdef Restorer restorer = Restorer()
    cdef Span lines
    cdef size_t at
    cdef Unit unit
    restorer.span = Span(state, <const char*>state + len(state))
    restorer.arena, restorer.length = turn.arena, length
    resting.restorer = restorer
    require(<size_t>restorer.number() == length)
    read_blob(&restorer.span, &lines)
    keep_tuples(turn.tape, lines.at[:lines.end - lines.at])
    register_again(topology, {restorer.offset() for _ in range(restorer.number())})
    census.restore(restorer)
    resting.units = all_definitions(topology)
    for unit in resting.units.values():
        unit.restore(restorer)
    for at in range(topology.routes.watches.size()):
        if restorer.number(1):
            topology.routes.note_seen(at)
    cdef int64_t latest = restorer.time(MAX_TIME)
    if turn.deadlines is not None:
        turn.deadlines.latest = latest
    resting.restore_open()
    require(restorer.span.at == restorer.span.end)
    resting.table = table if table is not None and not table.runs.empty() else None
    return resting


def stand_on(Log excerpt not None, bytes checkpoint not None, KeyTable table, size_t offset):
    """Let the surveys of an excerpt start from a checkpoint, and not from its own first tuple."""
    if excerpt.tape.has_gaps:
        excerpt.tape.stand_in = checkpoint, table, offset


cdef Py_ssize_t restore_observer(Observer observer) except -1:
    """Returns the offset where it is to start."""
    state, table, offset = observer.turn.tape.stand_in
    restore_state(observer, observer.census, state, table, offset).catch_up()
    observer.census.length = offset
    return offset


cdef int register_again(Topology topology, set failed) except -1:
    cdef size_t offset
    topology.void_registrations = sorted(failed)
    for offset in topology.turn.tape.kept_offsets:
        if kind_of(topology.turn.tape.row(offset)) < KNOT_READY:
            topology.turn.focus(offset, topology.turn.tape.row(offset))
            if offset in failed:
                topology.note_registration(NULL)
            else:
                topology.register()
            require(not topology.turn.faults)
    return 0


cdef int keep_tuples(Tape tape, bytes lines) except -1:
    """Those from before the tape's start that are still needed."""
    cdef Loader loader = Loader(core_types.LineFormat(stamped=True), None, False, 0, True)
    parser = loader.parser()
    parser.parse(lines)
    require(not parser.commit().faults)
    cdef Tape theirs = (<Log>loader.log()).tape
    cdef const Row* row
    cdef size_t offset
    if tape.has_gaps:  # it is to have them already
        require(all([tape.holds(offset) for offset in theirs.offsets]))
        if tape.kept_offsets.empty():
            tape.kept_offsets = theirs.offsets
        return 0
    tape.borrowed |= {theirs.values, *theirs.borrowed}
    for offset in theirs.offsets:
        row = theirs.row(offset)
        require(offset < tape.base and (is_intention(theirs, row) or kind_of(row) < KNOT_READY))
        name, key = tape.intern_name(theirs.name(row)[0]), tape.keys.intern(theirs.keys.text(row.key)[0], tape.values)
        tape.kept_rows.push_back(renumbered(row, name, key))
        tape.kept_offsets.push_back(offset)
    return 0


cdef Log log_after(Tape old):
    """An empty one that goes on from a tape, and gives names the same numbers."""
    cdef Tape tape = new_tape(None if old.values.scratch is None else old.values.scratch.folder, old.length)
    cdef size_t name
    for name in range(old.names.count):
        tape.intern_name(old.names.text(name)[0])
    return new_log(tape, b"")


cdef int carry_over(RestingKeys before, Topology after) except -1:
    """Give a topology that was restored from a checkpoint of `before` what only a living engine has."""
    cdef Topology topology = before.topology
    cdef Turn old = topology.turn, turn = after.turn
    cdef vector[Cell*] cells
    cdef Cell* cell
    cdef KeyTime* held
    cdef size_t at
    cdef uint32_t key, ours
    cdef Unit unit
    units = dict(zip(all_definitions(topology).values(), all_definitions(after).values()))
    for at in range(topology.routes.by_name.size()):
        if topology.routes.by_name[at].claimed:
            after.routes.reach(at).claimed = True
    old.guard.move_to(turn.tape)
    turn.guard, turn.faults, turn.fault_count, turn.failures = old.guard, old.faults, old.fault_count, None
    after.calls_python = topology.calls_python
    for unit in units:
        if isinstance(unit, Knot) and (<Knot>unit).plan != NULL:
            memcpy((<Knot>units[unit]).tallies, (<Knot>unit).tallies, (<Knot>unit).plan.rule_count * sizeof(RuleTally))
    for at in range(topology.routes.watches.size()):
        after.routes.watches[at].missed = topology.routes.watches[at].missed
    for key in before.open_keys:
        list_cells(old.cells.of_key(key), &cells)
        ours = turn.tape.keys.find(old.tape.keys.text(key)[0])
        for cell in cells:
            if cell.owner == CLOCK:
                held = turn.deadlines.of_key(ours)
                held.goal, held.cell.tally = (<KeyTime*>cell).goal, cell.tally
            elif cell.owner < ASIDE and isinstance(unit := living_owner(topology, cell), WorldKnot):
                hand_on_wave(<WorldClew*>cell, <WorldClew*>turn.cells.find(ours, (<Unit>units[unit]).number))
    return 0


cdef int forget_waves(Topology topology) except -1:
    """A checkpoint has no accounts, so after any replay the deltas that wait join the wave that sends them."""
    cdef vector[Cell*] cells
    cdef Cell* cell
    cdef size_t key
    if not any([isinstance(unit, WorldKnot) for unit in all_definitions(topology).values()]):
        return 0
    for key in range(topology.turn.cells.count):
        list_cells(topology.turn.cells.of_key(key), &cells)
        for cell in cells:
            if cell.owner < ASIDE and living_owner(topology, cell) is not None:
                living_owner(topology, cell).release(cell)
    return 0
