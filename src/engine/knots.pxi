# Knots (Volume 05): what all share, and strategies written in Python.

cdef inline bint clauses_hold(const RulePlan* rule, const Value* data) noexcept nogil:
    cdef const ClausePlan* clause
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

    cdef int take(self, Turn turn) except -1 nogil:
        """Wind the fact in hand, and test. Returns whether any rule accepted it."""
        return False

    cdef int reset(self, Turn turn, Cell* clew) except -1 nogil:
        """What follows readiness."""
        clew.flags |= READY
        if self.plan.resets:
            turn.cells.close(turn.row.key, clew)
        return 0

    cdef inline bint accepts(self, Turn turn, size_t rule) noexcept nogil:
        return self.fact_types[rule] == name_of(turn.row) and clauses_hold(self.plan.rules + rule, &turn.body)


@cython.internal
cdef class LocalKnot(Knot):
    """One whose clews reach readiness with no help from the world."""

    cdef int take(self, Turn turn) except -1 nogil:
        cdef Cell* clew = NULL
        cdef Cause cause = turn.cause
        cdef size_t rule
        for rule in range(self.plan.rule_count):
            if self.accepts(turn, rule):
                if clew == NULL:
                    clew = self.hold_cell(turn)
                self.wind(turn, clew, self.plan.rules + rule)
        if clew == NULL:
            return False
        clew.flags = HOLDING
        if self.test(turn, clew, &cause):
            turn.report(self, clew, cause)
            self.reset(turn, clew)
        return True

    cdef int wind(self, Turn turn, Cell* clew, const RulePlan* rule) except -1 nogil:
        return 0

    cdef bint test(self, Turn turn, Cell* clew, Cause* cause) except -1 nogil:
        """Whether the clew is ready. Python code that has a say in that adds it to `cause`."""
        return False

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

    cdef object new_clew(self):
        return self.factory(self.knot_id, decode(&self.config))

    cdef int take(self, Turn turn) except -1 nogil:
        with gil:
            return self.take_in_python(turn)

    cdef int take_in_python(self, Turn turn) except -1:
        cdef Cause cause = turn.cause
        cdef Value snapshot = absent()
        cdef size_t count
        fact = new_tuple(turn.tape, turn.offset)
        try:
            clew = self.clews.get(turn.row.key)
            if clew is None:
                clew = self.clews[turn.row.key] = self.new_clew()
            if not clew.matches(fact):
                return False
            count = turn.stage(clew.wind(fact))
            ready = bool(clew.test())
            if ready:
                snapshot = keep_plain(turn.arena, plain_value(clew.understanding(), "$.payload.understanding", 1))
                clew.reset()
        except Exception as error:
            raise defects.callback_failed(self.label(turn), turn.offset, error) from error
        if count or ready:
            turn.attribute(count, &self.step, &cause)
        if ready:
            cause.answer_size = snapshot.size
            turn.emit(self, KNOT_READY, self.name, snapshot, cause)
        return True
