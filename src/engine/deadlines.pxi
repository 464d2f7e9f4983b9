# Time is per key (ruling 32).
#
# Any fact with a time expires the clews that are due on its key, and then moves the key's time. So replays and
# observers need nothing but the log. The engine sees to it that this fact is a `nest.clock`, seeded for each deadline.

cdef const Text* NEST_CLOCK = word(b"nest.clock")
cdef const Text* KNOT_IDS = word(b"knotIds")
cdef const Text* LACKS = word(b"lacks")
cdef const Text* RUNAWAY = word(b"runaway")
cdef const Text* JSON_TRUE = constant(CONSTANTS, b"true")
cdef const Text* EMPTY_ARRAY = constant(CONSTANTS, b"[]")


cdef struct KeyTime:
    Cell cell  # whose owner is CLOCK, and whose tally counts the clock facts on the way to `goal`
    int64_t time  # the latest that the key has seen
    int64_t soonest  # none of its deadlines is earlier; that one may have been cancelled
    int64_t goal  # the time that it was last being brought to, which matters only during that call


cdef bint expires_first(const Deadline& ours, const Deadline& theirs) noexcept nogil:
    return ours.at < theirs.at or (ours.at == theirs.at and ours.key < theirs.key)


@cython.final
@cython.no_gc
@cython.internal
cdef class Deadlines:
    """The times and deadlines of keys. A turn has this only once a knot with `expire` has been registered."""

    cdef Cells cells
    cdef Schedule schedule
    cdef int64_t shortest  # `after` of any knot so far
    cdef size_t knot_count  # with `expire`
    cdef int64_t latest  # the time of any key
    cdef vector[Cell*] listed
    cdef vector[Deadline] due  # see `list_due`
    cdef vector[const Text*] lacks

    cdef inline KeyTime* of_key(self, uint32_t key) noexcept nogil:
        return <KeyTime*>self.cells.find(key, CLOCK)

    cdef inline void expect(self, uint32_t key) noexcept nogil:
        """Its time makes a second cell. The turn has asked for the first, which leads to it."""
        cdef Cell* first = self.cells.entry(key).first if key < self.cells.count else NULL
        if first != NULL:
            prefetch(first.next)
            prefetch(<char*>first.next + sizeof(KeyTime))

    cdef inline int64_t time_on(self, uint32_t key) noexcept nogil:
        cdef KeyTime* held = self.of_key(key)
        return NO_TIME if held == NULL else held.time

    cdef int64_t next_on(self, uint32_t key) except? -1 nogil:
        """The key's earliest deadline, or NEVER."""
        cdef KeyTime* held = self.of_key(key)
        cdef Cell* cell
        if held == NULL:
            return NEVER
        list_cells(self.cells.of_key(key), &self.listed)
        held.soonest = NEVER
        for cell in self.listed:
            held.soonest = min(held.soonest, self.schedule.deadline_of(cell))
        return held.soonest

    cdef inline bint is_due(self, uint32_t key, int64_t at) except -1 nogil:
        cdef KeyTime* held = self.of_key(key)
        return held != NULL and held.soonest <= at and self.next_on(key) <= at

    cdef inline int arm(self, uint32_t key, Cell* clew, int64_t after) except -1 nogil:
        """Give an episode that has just begun its deadline, if its key has a time."""
        cdef KeyTime* held = self.of_key(key)
        if held == NULL:
            return 0
        held.soonest = min(held.soonest, held.time + after)
        return self.schedule.add(Deadline(held.time + after, clew, key))

    cdef inline bint take(self, Turn turn) except -1 nogil:
        """Bring the key to the time of the fact in hand. Returns whether knots are to wind it."""
        cdef int64_t at = time_of(turn.row)
        if at == NO_TIME:
            return True
        cdef KeyTime* held = self.of_key(turn.row.key)
        if held == NULL:
            held = <KeyTime*>self.cells.open(turn.row.key, CLOCK, sizeof(KeyTime), turn.offset)
            held.time, held.soonest, held.goal = at, NEVER, NO_TIME
        elif held.soonest <= at:
            self.expire_due(turn, at)
        held.time = max(held.time, at)
        self.latest = max(self.latest, at)
        return not turn.tape.is_protocol(turn.row, NEST_CLOCK)

    cdef bint put_clock(self, Turn turn, uint32_t key, int64_t goal, uint64_t most_laps, Row* row) except -1 nogil:
        """Make `row` the clock fact of the key's next deadline, if that is no later than `goal`.

        After `most_laps` on the way to one goal, windows are starting each other, and the clock jumps to the goal.
        """
        if not self.is_due(key, goal):
            return False
        cdef KeyTime* held = self.of_key(key)
        held.cell.tally = held.cell.tally + 1 if held.goal == goal else 1
        held.goal = goal
        cdef bint is_runaway = held.cell.tally > most_laps + self.knot_count
        cdef int64_t at = goal if is_runaway else held.soonest
        cdef Member* members = new_members(turn.arena, 2)
        cdef Deadline deadline
        members[0], members[1] = Member(KNOT_IDS, absent()), Member(RUNAWAY, string_value(JSON_TRUE))
        self.list_due(key, at)
        for deadline in self.due:
            append_item(turn.arena, &members[0].value, id_of(turn, &deadline))
        row[0] = make_row(FACT, turn.name(NEST_CLOCK), key, object_over(members, 1 + is_runaway))
        stamp(turn.arena, row, at)
        return True

    cdef int list_keys(self, int64_t until, vector[uint32_t]* keys) except -1:
        """Those with a deadline up to a time, by their earliest and then by the age of its episode."""
        cdef vector[Deadline] found
        cdef unordered_set[uint32_t] listed
        cdef Deadline deadline
        self.schedule.find(0, until, &found)
        sort(found.begin(), found.end(), falls_earlier)
        for deadline in found:
            if self.knot_count == 1 or listed.insert(deadline.key).second:
                keys.push_back(deadline.key)
        return 0

    cdef int list_due(self, uint32_t key, int64_t at) except -1 nogil:
        """Fill `due` with the key's deadlines up to a time, in order; ties go in the order of the knots."""
        cdef Cell* cell
        cdef size_t place
        list_cells(self.cells.of_key(key), &self.listed)
        self.due.clear()
        for cell in self.listed:
            if self.schedule.deadline_of(cell) <= at:
                self.due.push_back(Deadline(self.schedule.deadline_of(cell), cell, self.cells.rank_of(cell.owner)))
        sort(self.due.begin(), self.due.end(), expires_first)  # with the knot's rank in place of the key
        for place in range(self.due.size()):
            self.due[place].key = key
        return 0

    cdef int expire_due(self, Turn turn, int64_t at) except -1 nogil:
        cdef Deadline deadline
        self.list_due(turn.row.key, at)
        if not self.due.empty() and turn.tape.is_protocol(turn.row, NEST_CLOCK):
            if member_of(&turn.body, RUNAWAY).form != ABSENT:
                with gil:
                    turn.fail(turn.units[self.due[0].clew.owner], defects.RUNAWAY_WINDOW, "episodes")
        for deadline in self.due:
            self.expire(turn, &deadline)
        self.next_on(turn.row.key)
        return 0

    cdef int expire(self, Turn turn, const Deadline* deadline) except -1 nogil:
        cdef PyObject* knot = (<Unit>list_item(<PyObject*>turn.units, deadline.clew.owner)).definition_of(deadline.clew)
        cdef Member* members = new_members(turn.arena, 3)
        cdef size_t at
        members[0] = Member(KNOT_ID, id_of(turn, deadline))
        members[1].name = UNDERSTANDING
        (<DeterministicKnot>knot).understanding(turn, deadline.clew, &members[1].value)
        self.lacks.clear()
        (<DeterministicKnot>knot).lacks(deadline.clew, &self.lacks)
        members[2] = Member(LACKS, absent())
        if self.lacks.empty():
            members[2].value = text_value(EMPTY_ARRAY.start, EMPTY_ARRAY.size, 1)
        for at in range(self.lacks.size()):
            append_item(turn.arena, &members[2].value, string_value(self.lacks[at]))
        if turn.emit(<Knot>knot, FACT, turn.name((<Knot>knot).plan.expiry_type), object_over(members, 3), turn.cause):
            stamp(turn.arena, &turn.batch.back().row, deadline.at)
        turn.spoiled.clear()  # if that was too large, the clew goes all the same
        self.cells.close(deadline.key, deadline.clew)
        return 0


cdef inline Value id_of(Turn turn, const Deadline* deadline) noexcept nogil:
    return string_value(turn.names.text((<Unit>list_item(<PyObject*>turn.units, deadline.clew.owner)).name))


cdef int keep_time(Turn turn, int64_t after) except -1:
    """Note a knot whose episodes expire after so long."""
    if turn.deadlines is None:
        turn.deadlines = Deadlines.__new__(Deadlines)
        turn.deadlines.cells, turn.deadlines.shortest, turn.deadlines.latest = turn.cells, after, NO_TIME
        turn.cells.schedule = turn.deadlines.schedule = Schedule.__new__(Schedule)
        turn.cells.schedule.arena = turn.cells.arena
    turn.deadlines.shortest = min(turn.deadlines.shortest, after)
    turn.deadlines.knot_count += 1
    return 0


cdef inline object time_or_none(int64_t at):
    return None if at == NEVER else at
