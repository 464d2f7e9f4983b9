# What is checked before it is committed: that a unit can be built from each registration.

cdef enum Sharing:
    LARGEST_SHARED_RECORD = 4096  # bytes
    MOST_SHARED_PLANS = 256  # that are remembered, and that one machine keeps alive


@cython.final
@cython.no_gc
@cython.internal
cdef class SharedPlan:
    """An unfold sows the same few records again and again, so each is planned once for all machines."""

    cdef Arena arena
    cdef const void* plan

    def __cinit__(self, int kind, bytes spelling):
        self.arena = new_arena(None)
        cdef size_t size = len(spelling)
        cdef Value record = container_at(<char*>memcpy(self.arena.allocate(size), <const char*>spelling, size))
        self.plan = plan_of(self.arena, kind, &record)


cdef dict SHARED_PLANS = {}  # by kind and spelling


cdef bytes with_blanks(const Value* record, Value one, Value other):
    """The spelling of a record, with an empty array in place of two values in it, either of which may be absent."""
    cdef const char* start = <const char*>record.at
    cdef const char* end = start + record.size
    cdef Value blanks[2]
    cdef Value blank
    blanks[one.at > other.at], blanks[one.at <= other.at] = one, other
    pieces = []
    for blank in blanks:
        if blank.form != ABSENT:
            pieces.append(start[:<const char*>blank.at - start])
            start = <const char*>blank.at + blank.size
    return b"[]".join([*pieces, start[:end - start]])


cdef Value questions_in(const Row* row) except *:
    """Those of a semantic knot's record, if they are valid; else absent."""
    cdef Value config = member_of(&row.value, CONFIG), condition = member_of(&config, CONDITION)
    cdef Value questions = member_of(&condition, QUESTIONS)
    if kind_of(row) != KNOT_DEFINED or first_byte(&questions) != c'[':
        return absent()
    return questions if all([type(question) is str for question in decode(&questions)]) else absent()


@cython.final
@cython.internal
cdef class Registrar:
    cdef Tape tape
    cdef Arena arena  # for plans
    cdef object strategies  # or None
    cdef dict prepared  # what `admit` built, by the address of the payload; or None
    cdef set shared  # the arenas of the shared plans that it has handed out; the tape's `borrowed`, for an engine
    cdef bint is_lenient  # in a replay, since an older log may hold what is refused now

    cdef inline int admit(self, const Vector* rows, size_t start, size_t count, const Mark* mark) except -1:
        """Check rows that have been staged since `mark`, and take them all back if one is refused."""
        cdef const Row* row
        cdef size_t index
        for index in range(0 if self.is_lenient else count):
            row = <const Row*>vector_at(rows, start + index, sizeof(Row))
            if kind_of(row) < KNOT_READY or self.tape.is_protocol(row, NEST_FAILED):
                try:
                    self.check(row, index, NULL)
                except BaseException:
                    self.take_back(mark)
                    raise
        return 0

    cdef void take_back(self, const Mark* mark) noexcept:
        self.prepared = None  # their addresses will be used again
        self.tape.rewind(mark)

    cdef int admit_facts(self, Facts facts) except -1:
        cdef size_t name, index
        for name in range(facts.tape.name_count):
            if same_text(facts.tape.names.text(name), NEST_FAILED):
                for index in range(facts.fixed.count):
                    if name_of(facts.tape.row(offset_in(&facts.fixed, index))) == name:
                        raise defects.forged_failure(index)
        return 0

    cdef int check(self, const Row* row, size_t index, const void* plan) except -1:
        if self.tape.is_protocol(row, NEST_FAILED):
            raise defects.forged_failure(index)
        if kind_of(row) >= KNOT_READY:
            return 0
        try:
            built = self.build(row, plan)
        except InvalidRecord as error:
            raise defects.invalid_registration(index, error) from error.__cause__
        if self.prepared is None:
            self.prepared = {}
        self.prepared[<size_t>row.value.at] = built
        return 0

    cdef object take(self, const Row* row, const void* plan):
        """As `build`, unless that has been done."""
        built = self.prepared.pop(<size_t>row.value.at, None) if self.prepared else None
        return self.build(row, plan) if built is None else built

    cdef object build(self, const Row* row, const void* plan):
        """A PythonKnot, or the address of a plan, which the programme may have. Raises InvalidRecord."""
        cdef Value strategy
        if self.strategies is not None and kind_of(row) == KNOT_DEFINED:
            strategy = member_of(&row.value, STRATEGY)
            if (factory := self.strategies.get(decode(&strategy))) is not None:
                return self.python_knot(row, factory)
        return <size_t>(self.plan_for(row) if plan == NULL else plan)

    cdef const void* plan_for(self, const Row* row) except NULL:
        """Sown records differ in their stamps, which no plan holds, and their questions, which are only passed on."""
        if row.value.size > LARGEST_SHARED_RECORD:
            return plan_of(self.arena, kind_of(row), &row.value)
        cdef Value questions = questions_in(row)
        likeness = kind_of(row), with_blanks(&row.value, member_of(&row.value, EMITTED_BY), questions)
        cdef SharedPlan shared = SHARED_PLANS.get(likeness)
        if len(self.shared) >= MOST_SHARED_PLANS and (shared is None or shared.arena not in self.shared):
            return plan_of(self.arena, kind_of(row), &row.value)
        if shared is None:
            if len(SHARED_PLANS) >= MOST_SHARED_PLANS:
                SHARED_PLANS.clear()
            shared = SHARED_PLANS[likeness] = SharedPlan(*likeness)
        self.shared.add(shared.arena)
        if questions.form == ABSENT:
            return shared.plan
        cdef KnotPlan* plan = <KnotPlan*>self.arena.allocate_aligned(sizeof(KnotPlan))
        plan[0] = (<const KnotPlan*>shared.plan)[0]
        plan.questions = questions
        return plan

    cdef PythonKnot python_knot(self, const Row* row, factory):
        cdef PythonKnot knot = PythonKnot.__new__(PythonKnot)
        knot.factory, knot.knot_id = factory, decode_name(self.tape.name(row))
        knot.config, knot.cell_size = member_of(&row.value, CONFIG), sizeof(Cell)
        try:
            knot.clews = {NULL_KEY: knot.new_clew()}
        except Exception as error:
            raise InvalidRecord(defects.raised(error)) from error
        knot.can_save = checkpoints.can_save(knot.clews[NULL_KEY])
        return knot
