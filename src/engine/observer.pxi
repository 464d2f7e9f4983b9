# The registers that a log implies, whatever machine wrote it (ruling 19).
#
# An observer runs the same units, but only reads the tape and calls no user's code. Where it would have wound
# differently from the machine that wrote the log, it believes the log.

@cython.final
@cython.internal
cdef class SilentTurn(Turn):
    cdef size_t owed  # readiness that knots have found, and that the log has not yet shown

    cdef int report(self, LocalKnot knot, Cell* clew, Cause cause) except -1 nogil:
        cdef Cell* owed = self.cells.add_one(self.row.key, ASIDE | knot.number, self.offset)
        if (<Unit>list_item(<PyObject*>self.units, knot.number)).definition_of(owed) == NULL:
            owed.tally = 1
        owed.generation, owed.since = knot.generation, clew.since
        self.owed += 1
        return 0


@cython.final
@cython.internal
cdef class FollowedKnot(WorldKnot):
    """Its requests, their answers and its readiness are all on the log, so it only follows them."""

    cdef int take(self, Turn turn) except -1 nogil:
        self.note_request(turn)
        return WorldKnot.take(self, turn)

    cdef inline int note_request(self, Turn turn) except -1 nogil:
        cdef Value uid = member_of(&turn.body, UID) if self.accepts(turn, self.plan.rule_count) else absent()
        cdef WorldClew* clew
        if is_string(&uid):
            clew = <WorldClew*>self.hold_cell(turn)
            clew.retries += clew.cell.flags & FAILED != 0
            clew.cell.flags, clew.in_flight = HOLDING, uid
            clew.projections += 1
        return 0

    cdef int wind(self, Turn turn, WorldClew* clew, const Winding* winding) except -1 nogil:
        return 0

    cdef int retry(self, Turn turn, WorldClew* clew) except -1 nogil:
        return 0

    cdef int conclude(self, Turn turn, WorldClew* clew, bint on_own_answer) except -1 nogil:
        return 0


@cython.final
@cython.internal
cdef class Observer(Topology):
    cdef int refuse_registration(self, bint is_knot, error) except -1:
        """It may be of a strategy in Python, so it does replace any earlier unit."""
        return self.register_knot(NULL) if is_knot else self.register_descriptor(NULL)

    cdef Knot new_world_knot(self):
        return FollowedKnot.__new__(FollowedKnot)

    cdef bint is_from_a_knot(self) noexcept nogil:
        cdef Route* route = self.routes.find(name_of(self.turn.row))
        return route != NULL and route.knot != 0

    cdef inline int observe(self, size_t offset) except -1 nogil:
        self.turn.focus(offset, self.turn.tape.row(offset))
        self.turn.attend()
        cdef Route* route = self.routes.find(name_of(self.turn.row))
        if kind_of(self.turn.row) == KNOT_READY and route != NULL and route.knot:
            self.note_readiness(<Knot>self.unit(route.knot - 1))
        elif self.turn.is_skipped and kind_of(self.turn.row) == FACT:
            self.note_dropped_request()
        self.apply(self.turn, self.turn.row)
        if self.turn.fault_count:
            self.note_faults()
        self.turn.batch.clear()  # the log holds what was derived
        return 0

    cdef int note_dropped_request(self) except -1 with gil:
        for unit in self.units if same_text(self.turn.tape.name(self.turn.row), INFERENCE_REQUEST) else ():
            unit = <object>(<Unit>unit).holder(self.turn)
            if isinstance(unit, FollowedKnot) and not (<Unit>unit).is_removed:
                (<FollowedKnot>unit).note_request(self.turn)
        return 0

    cdef int note_faults(self) except -1 with gil:
        """The log was cut or stopped before it could show them."""
        for fault in self.turn.faults:
            self.remark(KEY_FAILED, unit_of(fault.failure), fault.failure["dropped"])
        self.turn.faults.clear()
        self.turn.fault_count = 0
        return 0

    cdef inline int note_readiness(self, Knot knot) except -1 nogil:
        cdef Cell* owed = self.turn.cells.find(self.turn.row.key, ASIDE | knot.number)
        cdef Cell* clew
        if owed == NULL or knot.definition_of(owed) == NULL:
            clew = (<Knot>knot.holder(self.turn)).find_cell(self.turn)
            return 0 if clew == NULL else (<Knot>knot.holder(self.turn)).reset(self.turn, clew)
        (<SilentTurn>self.turn).owed = (<SilentTurn>self.turn).owed - 1
        owed.tally -= 1
        if owed.tally == 0:
            self.turn.cells.close(self.turn.row.key, owed)
        return 0

    cdef int await_owed(self, uint32_t key) except -1:
        """A knot whose readiness the log never showed is still waiting: in its clew, or else in an empty one."""
        cdef vector[Cell*] cells
        cdef Cell* owed
        cdef Cell* clew
        cdef Unit unit
        list_cells(self.turn.cells.of_key(key), &cells)
        for owed in cells:
            unit = self.units[owed.owner - ASIDE] if ASIDE <= owed.owner < UNCOLLECTED else None
            if not isinstance(unit, Knot):
                continue
            clew = self.turn.cells.find(key, unit.number)
            if unit.definition_of(owed) != NULL:
                unit = <Unit>unit.definition_of(owed)
                if clew == NULL:
                    clew = self.turn.cells.open(key, unit.number, unit.cell_size, owed.since)
                    clew.generation = unit.generation
                clew.flags &= HOLDING | EXPIRING
            self.turn.cells.close(key, owed)
        return 0

    cdef uint32_t find_key(self, Text key) noexcept:
        cdef size_t number
        for number in range(load_acquire(&self.turn.tape.key_count)):  # the tape's table belongs to its writer
            if same_text(self.turn.tape.keys.text(number), &key):
                return number
        return NO_SYMBOL


cdef Observer new_observer(Tape tape):
    cdef size_t name
    cdef Observer observer = Observer.__new__(Observer)
    cdef Arena arena = tape.reading_arena()
    cdef Turn turn = SilentTurn.__new__(SilentTurn)
    turn.start(tape, new_symbols(arena), arena, arena, 0)
    observer.start(turn)
    cdef size_t known = tape.published()  # whose names are among these
    for name in range(load_acquire(&tape.name_count)):
        turn.names.intern(tape.names.text(name)[0], None)
    turn.look_ahead(known)
    return observer


cdef Observer replayed(Tape tape):
    cdef Stretch whole = tape.whole()
    cdef size_t index, key, start = 0
    cdef Observer observer = new_observer(tape)
    observer.census = new_census(tape, observer.turn.arena)
    if tape.stand_in is not None:
        start = tape.place_of(restore_observer(observer))
    while start < whole.count:
        with nogil:
            for index in range(start, min(start + LONG_ROWS, whole.count)):
                observer.observe(offset_in(&whole, index))
        start += LONG_ROWS
        PyErr_CheckSignals()
    observer.finish_closing()
    for key in range(observer.turn.cells.count if (<SilentTurn>observer.turn).owed else 0):
        observer.await_owed(key)
    return observer
