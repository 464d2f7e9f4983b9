# Knots (Volume 05): what all share, and strategies written in Python.

cdef struct Winding:  # what one rule is about to wind
    size_t rule  # in the plan
    Value value  # what its field holds; but for a reducer past APPEND, the slot's new value, or absent for no change
    Value identity  # what `distinct` is to remember, or absent


cdef struct RuleTally:  # counts of facts; see RuleCounts
    uint64_t wound  # that a rule took
    uint64_t lacking  # of those, without its field
    uint64_t unidentified  # passed over for want of the member that `distinct` names
    uint64_t overwritten  # that replaced a value in a `latest` slot


@cython.internal
cdef class Knot(Unit):
    """By itself, a knot that takes nothing: what a survey makes of a registration that it cannot follow."""

    cdef const KnotPlan* plan  # NULL but for the bundled strategies
    cdef uint32_t* fact_types  # of the plan's rules, as this log numbers them
    cdef Step step
    cdef RuleTally* tallies  # likewise by rule
    cdef Winding* windings  # of the fact in hand
    cdef size_t winding_count
    cdef Value tested  # by the last clause of the rule that has just accepted it
    cdef Misfit misfit

    cdef int follow(self, Turn turn, const KnotPlan* plan) except -1:
        """Take up a plan, once `cell_size` covers the strategy's registers. The sets of `distinct` go after them."""
        cdef size_t rule
        self.plan = plan
        self.cell_size = round_up(self.cell_size, 8) + plan.met_set_count * sizeof(ValueSet)
        self.tallies = <RuleTally*>turn.cells.arena.allocate_zeroed(plan.rule_count * sizeof(RuleTally))
        self.windings = <Winding*>turn.cells.arena.allocate_aligned(plan.rule_count * sizeof(Winding))
        self.fact_types = <uint32_t*>turn.cells.arena.allocate_aligned(plan.route_count * sizeof(uint32_t))
        for rule in range(plan.route_count):
            self.fact_types[rule] = turn.name(plan.rules[rule].fact_type)
        return 0

    cdef int take(self, Turn turn) except -1 nogil:
        """Wind the fact in hand, and test. Returns whether any rule accepted it."""
        return False

    cdef int obey(self, Turn turn) except -1 with gil:
        """In place of `take`, for a fact on which the log shows a failure. What dropped the clew is not tried again."""
        if not turn.emit_failures(turn.failures.take(self.actor(turn), "clew")):
            return self.take(turn)
        self.drop(turn)
        return True

    cdef int reset(self, Turn turn, Cell* clew) except -1 nogil:
        """What follows readiness."""
        clew.flags |= READY
        turn.cells.cancel_deadline(clew)
        if self.plan.resets:
            self.release(clew)
            turn.cells.close(turn.row.key, clew)
        return 0

    cdef inline int accepts(self, Turn turn, size_t rule) except -1 nogil:
        """A Verdict."""
        if self.fact_types[rule] != name_of(turn.row):
            return FAILS
        cdef const RulePlan* plan = self.plan.rules + rule
        if plan.clause_count == 0:
            return HOLDS
        return match_clauses(plan.clauses, plan.clause_count, &turn.body, &self.tested, &self.misfit)

    cdef inline ValueSet* met_by(self, Cell* clew, const RulePlan* rule) noexcept nogil:
        return <ValueSet*>(<char*>clew + self.cell_size) - rule.met_set

    cdef inline int admit(self, Turn turn, Cell** clew) except -1 nogil:
        """Fill `windings`, and hold the clew if there are any. Returns whether any rule accepted the fact in hand.

        Nothing is wound before every rule has been tried, so a type fault leaves the clew as it was.
        """
        cdef bint accepted = False
        cdef int verdict
        cdef size_t rule
        self.winding_count = 0
        for rule in range(self.plan.rule_count):
            verdict = self.accepts(turn, rule)
            if verdict == HOLDS:
                clew[0] = clew[0] if accepted else self.find_cell(turn)
                accepted = True
                verdict = self.prepare(turn, clew[0], rule)
            if verdict == MISFITS:
                self.winding_count = 0
                self.fail_misfit(turn)
                return True
        if self.winding_count and clew[0] == NULL:
            clew[0] = self.hold_cell(turn)
        for rule in range(self.winding_count if self.plan.met_set_count else 0):
            self.remember(turn, clew[0], self.windings + rule)
        return accepted

    cdef inline int prepare(self, Turn turn, Cell* clew, size_t number) except -1 nogil:
        """Add the Winding of a rule that accepts the fact, unless `distinct` passes it over. A Verdict."""
        cdef const RulePlan* rule = self.plan.rules + number
        cdef Winding* winding = self.windings + self.winding_count
        cdef Value value
        winding.rule, winding.identity = number, absent()
        if rule.distinct.name != NULL:
            find_identity(turn.arena, &turn.body, &rule.distinct, &winding.identity)
            if is_null(&winding.identity):
                self.tallies[number].unidentified += 1
                return FAILS
            if clew != NULL and has_item(self.met_by(clew, rule), &winding.identity):
                return FAILS
        winding.value = value = self.collect(turn, number)
        self.winding_count += 1
        if rule.reducer <= APPEND:
            return HOLDS
        if is_null(&value):
            winding.value = winding.identity = absent()
            return HOLDS
        winding.value = absent() if clew == NULL else slots_of(clew)[rule.slot]
        return reduce_into(rule.reducer, rule.field.name, &winding.value, &value, &self.misfit)

    cdef inline Value collect(self, Turn turn, size_t rule) noexcept nogil:
        cdef const RulePlan* plan = self.plan.rules + rule
        cdef Value value = self.tested if plan.takes_tested else value_in(&turn.body, &plan.field)
        self.tallies[rule].wound += 1
        if value.form == ABSENT:
            self.tallies[rule].lacking += 1
        return value

    cdef inline int remember(self, Turn turn, Cell* clew, const Winding* winding) except -1 nogil:
        if winding.identity.form != ABSENT:
            add_item(turn.arena, self.met_by(clew, self.plan.rules + winding.rule), winding.identity)
        return 0

    cdef int fail_misfit(self, Turn turn) except -1 with gil:
        turn.fail(self, misfit_reason(turn.arena, &self.misfit))
        return 0

    cdef int save(self, Saver saver) except -1:
        return saver.number(self.plan == NULL)

    cdef int restore(self, Restorer restorer) except -1:
        return require(restorer.number() == (self.plan == NULL))  # else a strategy has been given or taken away

    cdef int save_cell(self, Turn turn, Cell* clew, Saver saver) except -1:
        cdef size_t number
        saver.number(clew.since)
        saver.number(clew.flags & READY != 0)
        saver.time(turn.cells.schedule.deadline_of(clew) if clew.flags & EXPIRING else NO_TIME)
        for number in range(1, self.plan.met_set_count + 1):
            saver.chain(&(<ValueSet*>(<char*>clew + self.cell_size) - number).items)
        return self.save_clew(clew, saver)

    cdef int restore_cell(self, Turn turn, uint32_t key, Restorer restorer) except -1:
        require(self.plan != NULL)
        cdef Cell* clew = self.reopen(turn, key, self.cell_size, restorer.offset())
        clew.flags |= READY * restorer.number(1)
        cdef int64_t _index, deadline = restorer.time(NEVER // 2)
        cdef size_t number
        cdef Value identity
        for number in range(1, self.plan.met_set_count + 1):
            for _index in range(restorer.number()):
                identity = restorer.value()
                require(not is_null(&identity))
                add_item(turn.arena, <ValueSet*>(<char*>clew + self.cell_size) - number, identity)
        self.restore_clew(turn, clew, restorer)
        if deadline != NO_TIME:
            require(self.plan.expires_after != 0)
            turn.cells.schedule.add(Deadline(deadline, clew, key))
        return 0

    cdef int save_clew(self, Cell* clew, Saver saver) except -1:
        """The registers of the strategy."""
        return 0

    cdef int restore_clew(self, Turn turn, Cell* clew, Restorer restorer) except -1:
        return 0


@cython.internal
cdef class LocalKnot(Knot):
    """One whose clews reach readiness with no help from the world."""

    cdef inline int conclude(self, Turn turn, Cell* clew, int verdict, const Cause* cause) except -1 nogil:
        """Act on the Verdict of the test that follows a wind. Returns True, as `take` then does."""
        if verdict != HOLDS and self.plan.expires_after and clew.since == turn.offset:
            turn.deadlines.arm(turn.row.key, clew, self.plan.expires_after)
        if verdict == MISFITS:
            self.fail_misfit(turn)
        elif verdict == FAILS:
            clew.flags &= ~READY
        elif not (self.plan.edge and clew.flags & READY):
            turn.report(self, clew, cause[0])
            self.reset(turn, clew)
        return True

    cdef int understanding(self, Turn turn, Cell* clew, Value* snapshot) except -1 nogil:
        return 0

    cdef int state(self, Cell* cell) noexcept nogil:
        return AT_REST if cell.flags & READY else WAITING


@cython.final
@cython.internal
cdef class PythonKnot(Knot):
    """A strategy from the user's registry. Its clews are Python objects, and see every fact."""

    cdef object factory
    cdef str knot_id
    cdef Value config
    cdef dict clews  # by key number
    cdef bint can_save  # its clews have `save` and `restore`
    cdef size_t batch_size  # before it took the fact in hand

    cdef object new_clew(self):
        return self.factory(self.knot_id, decode(&self.config))

    cdef int take(self, Turn turn) except -1 nogil:
        with gil:
            return False if turn.is_failure else self.take_in_python(turn)

    cdef int take_in_python(self, Turn turn) except -1:
        cdef Cause cause = turn.cause
        cdef Value snapshot = absent()
        cdef size_t count
        cdef bint accepted = False
        self.batch_size = turn.batch.size()
        fact = new_tuple(turn.tape, turn.offset)
        try:
            clew = self.clews.get(turn.row.key)
            if clew is None:
                clew = self.clews[turn.row.key] = self.new_clew()
            if not clew.matches(fact):
                return False
            accepted = True
            count = turn.stage(clew.wind(fact))
            ready = bool(clew.test())
            if ready:
                snapshot = keep_plain(turn.arena, plain_value(clew.understanding(), "$.payload.understanding", 1))
                clew.reset()
        except Exception as error:
            turn.batch.resize(self.batch_size)
            turn.fail(self, defects.raised(error), "clew" if accepted else "nothing", error)
            return accepted
        if ready:
            Knot.drop(self, turn)
        else:
            self.hold_cell(turn)  # which only shows an upgrade that an episode is open
        if count or ready:
            turn.attribute(count, &self.step, &cause)
        if ready:
            cause.answer_size = snapshot.size
            turn.emit(self, KNOT_READY, self.name, snapshot, cause)
        return True

    cdef int obey(self, Turn turn) except -1 with gil:
        if turn.emit_failures(turn.failures.take(self.actor(turn), "nothing")):
            return False
        return Knot.obey(self, turn)

    cdef int drop(self, Turn turn) except -1 nogil:
        with gil:
            self.clews.pop(turn.row.key, None)
        return Knot.drop(self, turn)

    cdef int refuse(self, Turn turn, str reason, bint too_deep) except -1:
        turn.batch.resize(self.batch_size)
        return turn.fail(self, reason, "clew")

    cdef int save_cell(self, Turn turn, Cell* cell, Saver saver) except -1:
        """Its clew is saved apart, since there may be one with no episode open."""
        return 0

    cdef int restore_cell(self, Turn turn, uint32_t key, Restorer restorer) except -1:
        self.reopen(turn, key, self.cell_size, 0)
        return 0
