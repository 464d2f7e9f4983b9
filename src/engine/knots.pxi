# Knots (Volume 05): what all share, the deterministic strategy, and strategies written in Python.

cdef inline bint clauses_hold(const RulePlan* rule, const Value* data) noexcept nogil:
    cdef const Clause* clause
    cdef Value value
    cdef size_t at, spelling
    cdef bint equal
    for at in range(rule.clause_count):
        clause = rule.clauses + at
        value = member_of(data, clause.field)
        equal = False
        for spelling in range(clause.spelling_count):
            equal |= spelled_as(&value, clause.spellings[spelling])
        if equal != clause.equals:
            return False
    return True


@cython.internal
cdef class Knot(Unit):
    """By itself, a knot that takes nothing: what a survey makes of a registration that it cannot follow."""

    cdef const KnotPlan* plan  # NULL but for the bundled strategies
    cdef uint32_t* fact_types  # of the plan's rules, as this log numbers them
    cdef Step step

    cdef int take(self, Wave wave) except -1 nogil:
        """Wind the fact in hand, and test. Returns whether any rule accepted it."""
        return False

    cdef int observe_readiness(self, Wave wave) except -1 nogil:
        return 0

    cdef inline bint accepts(self, Wave wave, size_t rule) noexcept nogil:
        return self.fact_types[rule] == name_of(wave.row) and clauses_hold(self.plan.rules + rule, &wave.body)


@cython.internal
cdef class LocalKnot(Knot):
    """One whose clews reach readiness with no help from the world."""

    cdef int understanding(self, Wave wave, Cell* clew, Value* snapshot) except -1 nogil:
        return 0

    cdef inline int conclude(self, Wave wave, Cell* clew, bint ready) except -1 nogil:
        """Act on the test that follows a wind."""
        cdef Cause cause = wave.cause
        cdef Value snapshot
        clew.flags = HOLDING | READY if ready else HOLDING
        if not ready:
            return 0
        if wave.mode == OBSERVING:
            clew.tally += 1
            clew.tally_since = clew.since
        else:
            self.understanding(wave, clew, &snapshot)
            wave.step(&cause, &self.step, True)
            wave.emit(self, KNOT_READY, self.name, snapshot, cause)
        return self.reset(wave, clew)

    cdef inline int reset(self, Wave wave, Cell* clew) except -1 nogil:
        if not self.plan.resets:
            return 0
        if clew.tally == 0:
            wave.lanes.close(wave.row.key, clew)
        else:
            memset(clew + 1, 0, self.cell_size - sizeof(Cell))
            clew.flags = clew.touched = 0
            clew.since = clew.tally_since
        return 0

    cdef int observe_readiness(self, Wave wave) except -1 nogil:
        """The log is trusted over the replay, since its machine may have graded differently (ruling 19)."""
        cdef Cell* clew = self.find_cell(wave)
        if clew == NULL:
            return 0
        if clew.tally == 0:
            clew.flags |= READY
            return self.reset(wave, clew)
        clew.tally -= 1
        if clew.tally == 0 and not clew.flags & HOLDING:
            wave.lanes.close(wave.row.key, clew)
        return 0

    cdef int state(self, Cell* cell) noexcept nogil:
        return WAITING if cell.tally or cell.flags == HOLDING else AT_REST


@cython.final
@cython.internal
cdef class DeterministicKnot(LocalKnot):
    cdef int take(self, Wave wave) except -1 nogil:
        cdef Cell* clew = NULL
        cdef size_t rule
        for rule in range(self.plan.rule_count):
            if self.accepts(wave, rule):
                if clew == NULL:
                    clew = self.hold_cell(wave)
                self.wind(wave, clew, self.plan.rules + rule)
        if clew == NULL:
            return False
        self.conclude(wave, clew, self.test(clew))
        return True

    cdef inline int wind(self, Wave wave, Cell* clew, const RulePlan* rule) except -1 nogil:
        cdef Value delta = wave.body if rule.field == NULL else member_of(&wave.body, rule.field)
        cdef Value* slot = touch_slot(clew, rule.slot, self.plan.slot_count)
        if not rule.append:
            slot[0] = delta
            slot.count |= delta.form == ABSENT
        elif wave.mode == OBSERVING:
            slot[0] = wave.body  # anything but null will do
        else:
            append_item(wave.arena, slot, string_value(JSON_NULL) if delta.form == ABSENT else delta)
        return 0

    cdef inline bint test(self, Cell* clew) noexcept nogil:
        cdef size_t at
        for at in range(self.plan.check_count):
            if is_null(slots_of(clew) + self.plan.checks[at].slot) == self.plan.checks[at].present:
                return False
        return True

    cdef int understanding(self, Wave wave, Cell* clew, Value* snapshot) except -1 nogil:
        return snapshot_slots(wave.arena, clew, self.plan.slots, self.plan.slot_count, snapshot)

    cdef str reason(self, Cell* cell):
        return "condition"

    cdef tuple lacks(self, Cell* cell):
        cdef const Check* checks = self.plan.checks
        return tuple([
            decode_name(self.plan.slots[checks[at].slot])
            for at in range(self.plan.check_count)
            if cell.flags & HOLDING and checks[at].present and is_null(slots_of(cell) + checks[at].slot)
        ])


@cython.final
@cython.internal
cdef class PythonKnot(Knot):
    """A strategy from the user's registry. Its clews are Python objects, and see every fact."""

    cdef object factory
    cdef str knot_id
    cdef Value config
    cdef dict clews  # by key number

    cdef object new_clew(self):
        return self.factory(self.knot_id, decode(&self.config))

    cdef int take(self, Wave wave) except -1 nogil:
        with gil:
            return self.take_in_python(wave)

    cdef int take_in_python(self, Wave wave) except -1:
        cdef Cause cause = wave.cause
        cdef Value snapshot = absent()
        cdef size_t count
        fact = new_tuple(wave.tape, wave.offset)
        try:
            clew = self.clews.get(wave.row.key)
            if clew is None:
                clew = self.clews[wave.row.key] = self.new_clew()
            if not clew.matches(fact):
                return False
            count = wave.stage(clew.wind(fact))
            ready = bool(clew.test())
            if ready:
                snapshot = keep_plain(wave.arena, plain_value(clew.understanding(), "$.payload.understanding", 1))
                clew.reset()
        except Exception as error:
            raise defects.callback_failed(self.label(wave), wave.offset, error) from error
        if count or ready:
            wave.attribute(count, &self.step, &cause)
        if ready:
            cause.answer_size = snapshot.size
            wave.emit(self, KNOT_READY, self.name, snapshot, cause)
        return True
