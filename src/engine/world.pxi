# The semantic strategy, winding through the world (Volume 05 §5.2).

cdef struct WorldClew:
    Cell cell  # the head of every cell
    Value state  # of the last response adopted; absent at first
    Value grade  # likewise
    double grade_number  # `grade`, parsed
    Value in_flight  # the uid of the request that awaits its answer, or absent
    Value sent  # the deltas of the last request
    Value queue  # a chain of the deltas that no request has carried, or absent
    Cause queue_cause  # of the newest of them
    Account* queue_account  # of its wave, held while there is a queue; NULL after a resume
    int64_t projections  # requests in this episode
    int64_t retries  # among those; they spend no budget


@cython.internal
cdef class WorldKnot(Knot):
    """One that integrates `through_world`."""

    cdef int take(self, Turn turn) except -1 nogil:
        cdef size_t own = self.plan.rule_count  # the request; then the response and the failure
        cdef WorldClew* clew = NULL
        cdef size_t at
        if self.accepts(turn, own + 1):
            self.take_response(turn)
            return False
        if self.accepts(turn, own + 2):
            clew = <WorldClew*>self.find_cell(turn)
            if clew != NULL and self.awaits(turn, clew):
                clew.cell.flags |= FAILED

        cdef bint accepted = self.admit(turn, <Cell**>&clew)
        for at in range(self.winding_count):
            self.wind(turn, clew, self.windings + at)
        if self.winding_count:
            self.conclude(turn, clew, False)
        return accepted

    cdef int wind(self, Turn turn, WorldClew* clew, const Winding* winding) except -1 nogil:
        cdef Value delta = winding.value
        take_delta(turn, self.plan.rules + winding.rule, &delta)
        append_item(turn.arena, &clew.queue, delta)
        let_go(&clew.queue_account)
        clew.queue_cause, clew.queue_account = turn.cause, turn.guard.hold(turn.cause.seed)
        return 0

    cdef inline bint awaits(self, Turn turn, WorldClew* clew) noexcept nogil:
        cdef Value uid = member_of(&turn.body, UID)
        cdef Text awaited = text_of(&clew.in_flight)
        return clew.in_flight.form != ABSENT and spelled_as(&uid, &awaited)

    cdef int take_response(self, Turn turn) except -1 nogil:
        cdef WorldClew* clew = <WorldClew*>self.find_cell(turn)
        cdef WorldClew fresh
        cdef Value grade = member_of(&turn.body, GRADE)
        cdef bint awaited = clew != NULL and self.awaits(turn, clew) and is_number(&grade)
        if awaited:
            clew.state = member_of(&turn.body, STATE)
            clew.grade = grade
            clew.grade_number = double_of(&grade)
            clew.in_flight = absent()
            clew.cell.flags = HOLDING
        elif clew == NULL:  # ruling 7: even a stale answer has the clew tested
            memset(&fresh, 0, sizeof(fresh))
            clew = &fresh
        return self.conclude(turn, clew, awaited)

    cdef inline bint has_spent_budget(self, WorldClew* clew) noexcept nogil:
        return 0 <= self.plan.budget <= clew.projections - clew.retries

    cdef int project(self, Turn turn, WorldClew* clew) except -1 nogil:
        clew.sent, clew.queue = clew.queue, absent()
        cdef Cause cause = turn.cause if clew.queue_account == NULL else clew.queue_cause
        let_go(&clew.queue_account)
        # A budget bounds the projections of an episode, so only its first can be a lap that counts.
        turn.step(&cause, &self.step, self.plan.budget < 0 or clew.projections == 0)
        return self.request(turn, clew, cause)

    cdef int retry(self, Turn turn, WorldClew* clew) except -1 nogil:
        """Ask again what failed. Deltas that have come since wait for the answer, as they would have."""
        cdef Cause cause = turn.cause
        clew.cell.flags &= ~FAILED
        clew.retries += 1
        turn.step(&cause, &self.step, True)
        return self.request(turn, clew, cause)

    cdef int request(self, Turn turn, WorldClew* clew, Cause cause) except -1 nogil:
        clew.projections += 1
        turn.mint_uid(self.name, clew.projections, &clew.in_flight)
        cdef size_t count = 5 + (self.plan.lane.form != ABSENT)
        cdef Member* members = new_members(turn.arena, count)
        members[0] = Member(KNOT_ID, string_value(turn.names.text(self.name)))
        members[1] = Member(UID, clew.in_flight)
        members[2] = Member(QUESTIONS, self.plan.questions)
        members[3] = Member(STATE, present_or(&clew.state, EMPTY_STRING))
        members[4] = Member(DELTAS, clew.sent)
        if count == 6:
            members[5] = Member(LANE, self.plan.lane)
        return turn.emit(self, FACT, self.fact_types[self.plan.rule_count], object_over(members, count), cause)

    cdef inline bint test(self, WorldClew* clew) noexcept nogil:
        return clew.in_flight.form == ABSENT and self.plan.evaluates and clew.grade_number >= self.plan.threshold

    cdef int conclude(self, Turn turn, WorldClew* clew, bint on_own_answer) except -1 nogil:
        """Project what is queued if that may be, and test."""
        cdef Cause cause = turn.cause
        cdef Value snapshot
        if clew.in_flight.form == ABSENT and clew.queue.form != ABSENT and not self.has_spent_budget(clew):
            return self.project(turn, clew)
        if not self.test(clew) or (self.plan.edge and clew.cell.flags & READY):  # an answer clears that flag
            return 0
        if not on_own_answer:
            turn.step(&cause, &self.step, True)
        graded_state(turn.arena, present_or(&clew.state, EMPTY_STRING), present_or(&clew.grade, JSON_ZERO), &snapshot)
        turn.emit(self, KNOT_READY, self.name, snapshot, cause)
        return 0 if clew.cell.flags == 0 else self.reset(turn, &clew.cell)  # a fresh one is on no key

    cdef void release(self, Cell* cell) noexcept nogil:
        let_go(&(<WorldClew*>cell).queue_account)

    cdef int state(self, Cell* cell) noexcept nogil:
        cdef WorldClew* clew = <WorldClew*>cell
        if clew.in_flight.form != ABSENT:
            return STALLED if cell.flags & FAILED else WAITING
        return AT_REST if self.test(clew) else STALLED if self.has_spent_budget(clew) else WAITING

    cdef str reason(self, Cell* cell):
        if (<WorldClew*>cell).in_flight.form != ABSENT:
            return "failed" if cell.flags & FAILED else "in_flight"
        return "budget" if self.has_spent_budget(<WorldClew*>cell) else "grade"

    cdef bint may_rest(self, Cell* cell) noexcept nogil:
        return self.state(cell) == AT_REST and (<WorldClew*>cell).queue.form == ABSENT

    cdef int save_clew(self, Cell* cell, Saver saver) except -1:
        cdef WorldClew* clew = <WorldClew*>cell
        saver.value(present_or(&clew.state, EMPTY_STRING))
        saver.value(present_or(&clew.grade, JSON_ZERO))
        saver.chain(&clew.queue)
        saver.number(clew.projections)
        saver.number(clew.retries)
        saver.value(clew.in_flight)
        if clew.in_flight.form != ABSENT:
            saver.chain(&clew.sent)
            saver.number(cell.flags & FAILED != 0)
        return 0

    cdef int restore_clew(self, Turn turn, Cell* cell, Restorer restorer) except -1:
        cdef WorldClew* clew = <WorldClew*>cell
        clew.state = restorer.string()
        clew.grade = restorer.value()
        require(is_number(&clew.grade))
        clew.grade_number = double_of(&clew.grade)
        clew.queue = restorer.chain(True)
        clew.projections = restorer.number(NEVER // 2)
        clew.retries = restorer.number(clew.projections)
        clew.in_flight = restorer.value()
        if clew.in_flight.form != ABSENT:
            clew.sent = restorer.chain(True)
            cell.flags |= FAILED * restorer.number(1)
            require(is_string(&clew.in_flight) and clew.sent.form != ABSENT)
        return 0


cdef inline void hand_on_wave(WorldClew* old, WorldClew* clew) noexcept:
    clew.queue_cause, clew.queue_account = old.queue_cause, old.queue_account
    old.queue_account = NULL
