# Registrations compiled to native tables. A plan never changes, so the machines of one pipeline share it.

cdef enum WindingMode:
    DETERMINISTIC
    LOCAL
    THROUGH_WORLD

cdef int NO_SLOT = -1


cdef struct ClausePlan:  # one test of a `where`
    const Text* field  # the member of the data that it reads
    bint equals  # False for `not_equals`
    size_t spelling_count  # none for a list, three for zero
    const Text* spellings[3]  # all that are equal to its value


cdef struct RulePlan:  # a collect rule
    const Text* fact_type  # that it matches
    const Text* field  # the member that it takes, or NULL for all the data
    const ClausePlan* clauses  # all must hold
    size_t clause_count
    size_t slot  # that it fills, among the knot's
    bint append  # rather than overwrite
    const Text* label  # the string "[slot] " of a semantic knot with several rules; or NULL


cdef struct Check:  # one term of a condition
    size_t slot  # that it reads
    bint present  # the slot must not be null; else it must be


cdef struct KnotPlan:
    int mode  # a WindingMode
    bint resets  # at readiness
    const RulePlan* rules  # the collect rules, and then those for a through_world knot's own protocol facts
    size_t rule_count  # of the collect rules
    size_t route_count  # of both sorts
    const Text** slots  # their names
    size_t slot_count
    const Check* checks  # the condition of a deterministic knot
    size_t check_count
    bint evaluates  # a semantic knot is never ready without it
    double threshold  # the least grade that is ready
    Value questions  # for each request
    Value lane  # likewise, or absent
    int64_t budget  # requests in an episode, or -1 for any number


cdef struct Interest:  # what the readiness of one knot does to a descriptor
    const Text* knot  # its id
    int activation_slot  # the slot that it fills as `on`, or NO_SLOT
    int demand_slot  # and as a demand


cdef struct Gate:
    int slot  # whose grade it reads; NO_SLOT if nothing is ever bound to its name
    double min_grade  # the least that passes
    Value name  # of the slot, for rare rejections, which Python words
    Value min_grade_value  # likewise
    const Text* before_grade  # the usual reason, as a string to put before the grade
    const Text* after_grade  # and one to put after it


cdef struct DescriptorPlan:
    const Interest* interests  # one for each knot that wakes it
    size_t interest_count
    const Text* writes  # what an emit descriptor publishes; NULL for an operator bind
    Value triggered_by  # that member of each publication; the rest are a bind's
    const Text** slots  # the names of its scope
    size_t slot_count
    int activation_slot  # NO_SLOT if it has no `on`
    const int* demand_slots  # in the order of the record
    size_t demand_count
    const Gate* gates  # in the order that they are tried
    size_t gate_count
    Value instruction  # for each request
    Value schema  # likewise, or absent
    Value emit  # likewise


cdef const void* plan_of(Arena arena, int kind, dict payload) except NULL:
    """Raises InvalidRecord."""
    if kind == KNOT_DEFINED:
        return knot_plan(arena, parse_knot(payload))
    spec = parse_descriptor(payload)
    return emit_plan(arena, spec) if isinstance(spec, EmitSpec) else operator_plan(arena, spec)


cdef dict numbered(names):
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


cdef list equal_values(value):
    """Ruling 5: a number equals itself in either type, and a list or an object equals nothing."""
    if type(value) is list or type(value) is dict:
        return []
    if type(value) is not int and type(value) is not float:
        return [value]
    if value == 0:
        return [0, 0.0, -0.0]
    cdef object twin  # left to Cython, it would be a double
    if type(value) is int:
        twin = float(value)
    else:
        twin = int(value) if limits.MIN_INTEGER <= value <= limits.MAX_INTEGER else None
    return [value, twin] if twin == value else [value]


cdef int fill_clauses(Arena arena, RulePlan* rule, where) except -1:
    cdef ClausePlan* clause = <ClausePlan*>arena.allocate_zeroed(len(where) * sizeof(ClausePlan))
    rule.clauses, rule.clause_count = clause, len(where)
    for field, equals, value in where:
        clause.field = keep_text(arena, field)
        clause.equals = equals
        for twin in equal_values(value):
            clause.spellings[clause.spelling_count] = keep_text(arena, twin)
            clause.spelling_count += 1
        clause += 1
    return 0


cdef KnotPlan* knot_plan(Arena arena, spec) except NULL:
    cdef KnotPlan* plan = <KnotPlan*>arena.allocate_zeroed(sizeof(KnotPlan))
    slots = numbered([rule.slot for rule in spec.rules])
    plan.mode = ("deterministic", "local", "through_world").index(spec.mode)
    plan.resets = spec.resets
    plan.slots, plan.slot_count = new_path(arena, slots).names, len(slots)
    plan.rule_count = len(spec.rules)
    own_types = ("inference.request", "inference.response", "inference.failed") if plan.mode == THROUGH_WORLD else ()
    plan.route_count = plan.rule_count + len(own_types)

    cdef RulePlan* planned = <RulePlan*>arena.allocate_zeroed(plan.route_count * sizeof(RulePlan))
    plan.rules = planned
    for rule in spec.rules:
        planned.fact_type = keep_text(arena, rule.fact_type)
        if rule.field is not None:
            planned.field = keep_text(arena, rule.field)
        planned.slot = slots[rule.slot]
        planned.append = rule.append
        if plan.mode != DETERMINISTIC and plan.rule_count > 1:
            planned.label = keep_text(arena, f"[{rule.slot}] ")
        fill_clauses(arena, planned, rule.where)
        planned += 1
    for fact_type in own_types:
        planned.fact_type = keep_text(arena, fact_type)
        fill_clauses(arena, planned, [("knotId", True, spec.id)])
        planned += 1

    cdef Check* checks = <Check*>arena.allocate_aligned(len(spec.condition) * sizeof(Check))
    plan.checks = checks
    for slot, present in spec.condition:
        checks[plan.check_count] = Check(slots[slot], present)
        plan.check_count += 1
    plan.evaluates = spec.evaluate
    plan.threshold = spec.threshold
    plan.questions = keep_plain(arena, spec.questions)
    plan.lane = absent() if spec.lane is None else keep_plain(arena, spec.lane)
    plan.budget = -1 if spec.budget is None else spec.budget
    return plan


cdef DescriptorPlan* emit_plan(Arena arena, spec) except NULL:
    cdef DescriptorPlan* plan = <DescriptorPlan*>arena.allocate_zeroed(sizeof(DescriptorPlan))
    cdef Interest* interest = <Interest*>arena.allocate_aligned(sizeof(Interest))
    interest[0] = Interest(keep_text(arena, spec.knot), NO_SLOT, NO_SLOT)
    plan.interests, plan.interest_count = interest, 1
    plan.writes = keep_text(arena, spec.writes)
    plan.triggered_by = keep_plain(arena, [spec.knot])
    return plan


cdef DescriptorPlan* operator_plan(Arena arena, spec) except NULL:
    cdef DescriptorPlan* plan = <DescriptorPlan*>arena.allocate_zeroed(sizeof(DescriptorPlan))
    activation = [] if spec.on is None else [(spec.on_as, spec.on)]
    slots = numbered([name for name, _ in [*activation, *spec.demands]])
    plan.slots, plan.slot_count = new_path(arena, slots).names, len(slots)
    plan.activation_slot = 0 if activation else NO_SLOT

    cdef int* demand_slots = <int*>arena.allocate_aligned(len(spec.demands) * sizeof(int))
    plan.demand_slots = demand_slots
    slot_of_knot = {}  # only the first demand that names a knot is bound (ruling 13)
    for name, knot in spec.demands:
        slot_of_knot.setdefault(knot, slots[name])
        demand_slots[plan.demand_count] = slots[name]
        plan.demand_count += 1
    if activation:
        slot_of_knot.setdefault(spec.on, NO_SLOT)
    cdef Interest* interests = <Interest*>arena.allocate_aligned(len(slot_of_knot) * sizeof(Interest))
    plan.interests = interests
    for knot, slot in slot_of_knot.items():
        interests[plan.interest_count] = Interest(keep_text(arena, knot), 0 if knot == spec.on else NO_SLOT, slot)
        plan.interest_count += 1

    cdef Gate* gates = <Gate*>arena.allocate_aligned(len(spec.gates) * sizeof(Gate))
    plan.gates = gates
    for name, min_grade in spec.gates:
        before, _, after = rejection(name, ..., min_grade).rpartition("undefined")
        gates[plan.gate_count] = Gate(
            slot=slots.get(name, NO_SLOT),
            min_grade=min_grade,
            name=keep_plain(arena, name),
            min_grade_value=keep_plain(arena, min_grade),
            before_grade=keep_text(arena, before),
            after_grade=keep_text(arena, after),
        )
        plan.gate_count += 1
    plan.instruction = keep_plain(arena, spec.instruction)
    plan.schema = absent() if spec.schema is None else keep_plain(arena, spec.schema)
    plan.emit = keep_plain(arena, spec.emit)
    return plan


@cython.final
@cython.no_gc
cdef class Programme:
    """A pipeline's records, compiled once and shared by its engines."""

    cdef Tape tape
    cdef vector[const void*] plans  # by offset; NULL where the engine must look for itself

    def __cinit__(self, records):
        self.tape = new_tape(None)
        self.tape.publish(stage_rows(self.tape, Buffer(), records, &self.tape.rows, 0, self.tape.index))
        self.plans.resize(self.tape.length)
        cdef const Row* row
        for offset in range(self.tape.length):
            row = self.tape.row(offset)
            if kind_of(row) < KNOT_READY:
                try:
                    self.plans[offset] = plan_of(self.tape.values, kind_of(row), decode(&row.value))
                except InvalidRecord:
                    pass  # a strategy written in Python; or a defect, which belongs to propagation
