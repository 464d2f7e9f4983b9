# The registers that a log implies, whatever machine wrote it (ruling 19).
#
# An observer runs the same units, but only reads the tape and calls no user's code. Where it would have wound
# differently from the machine that wrote the log, it believes the log.

@cython.final
@cython.no_gc
@cython.internal
cdef class SilentTurn(Turn):
    cdef size_t owed  # readiness that knots have found, and that the log has not yet shown

    cdef int report(self, LocalKnot knot, Cell* clew, Cause cause) except -1 nogil:
        cdef Cell* owed = self.cells.add_one(self.row.key, ASIDE | knot.number, self.offset)
        if owed.generation != knot.generation:
            owed.tally = 1
        owed.generation, owed.since = knot.generation, clew.since
        self.owed += 1
        return 0

    cdef int refuse(self, Unit unit, bint too_deep, size_t seed) except -1 with gil:
        return 0


@cython.final
@cython.internal
cdef class FollowedKnot(WorldKnot):
    """Its requests, their answers and its readiness are all on the log, so it only follows them."""

    cdef int take(self, Turn turn) except -1 nogil:
        cdef Value uid = member_of(&turn.body, UID) if self.accepts(turn, self.plan.rule_count) else absent()
        cdef WorldClew* clew
        if is_string(&uid):
            clew = <WorldClew*>self.hold_cell(turn)
            clew.cell.flags, clew.in_flight = HOLDING, uid
            clew.projections += 1
        return WorldKnot.take(self, turn)

    cdef int wind(self, Turn turn, WorldClew* clew, const Winding* winding) except -1 nogil:
        return 0

    cdef int conclude(self, Turn turn, WorldClew* clew, bint on_own_answer) except -1 nogil:
        return 0


@cython.final
@cython.internal
cdef class Observer(Topology):
    cdef int refuse_registration(self, str cause) except -1:
        return 0

    cdef Knot new_world_knot(self):
        return FollowedKnot.__new__(FollowedKnot)

    cdef inline int observe(self, size_t offset) except -1 nogil:
        self.turn.focus(offset, seed_cause(offset))
        cdef Route* route = self.routes.find(name_of(self.turn.row))
        if kind_of(self.turn.row) == KNOT_READY and route != NULL and route.knot:
            self.note_readiness(<Knot>self.unit(route.knot - 1))
        self.apply()
        self.turn.batch.clear()  # the log holds what was derived
        return 0

    cdef inline int note_readiness(self, Knot knot) except -1 nogil:
        cdef Cell* owed = self.turn.cells.find(self.turn.row.key, ASIDE | knot.number)
        if owed == NULL or owed.generation != knot.generation:
            return 0 if knot.find_cell(self.turn) == NULL else knot.reset(self.turn, knot.find_cell(self.turn))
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
            if owed.generation == unit.generation:
                if clew == NULL:
                    clew = self.turn.cells.open(key, unit.number, unit.cell_size, owed.since)
                clew.generation, clew.flags = unit.generation, clew.flags & HOLDING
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
    observer.turn = SilentTurn.__new__(SilentTurn)
    observer.turn.start(tape, new_symbols(arena), arena, arena, 0)
    for name in range(load_acquire(&tape.name_count)):
        observer.turn.names.intern(tape.names.text(name)[0], None)
    return observer


cdef Observer replayed(Tape tape):
    cdef size_t offset, key, start = tape.base, length = tape.published()
    cdef Observer observer = new_observer(tape)
    while start < length:
        with nogil:
            for offset in range(start, min(start + LONG_ROWS, length)):
                observer.observe(offset)
        start += LONG_ROWS
        PyErr_CheckSignals()
    for key in range(observer.turn.cells.count if (<SilentTurn>observer.turn).owed else 0):
        observer.await_owed(key)
    return observer
