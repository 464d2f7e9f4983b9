# Registrations compiled to native tables. A plan never changes, so the machines of one pipeline share it.

cdef enum WindingMode:
    DETERMINISTIC
    LOCAL
    THROUGH_WORLD

cdef enum Firing:  # in the order of FIRINGS
    ONCE
    EVERY
    UNTIL_SUCCESS


cdef struct RulePlan:  # a collect rule, for one of the types that it matches
    const Text* fact_type  # that it matches
    Field field  # that it takes
    Field distinct  # whose values it winds once each
    const ClausePlan* clauses  # all must hold
    size_t clause_count  # of `clauses`
    bint takes_tested  # `field` is that of the last clause, and need not be found again
    size_t number  # among the rules of the record
    size_t slot  # that it fills, among the knot's
    size_t met_set  # which of the clew's sets holds the values of `distinct`, counting from 1
    int reducer  # a Reducer
    const Text* label  # the string "[slot] " of a semantic knot with several rules; or NULL


cdef struct KnotPlan:
    int mode  # a WindingMode
    bint resets  # at readiness
    bint edge  # it reports only when its test turns true
    const RulePlan* rules  # the collect rules, and then those for a through_world knot's own protocol facts
    size_t rule_count  # of the collect rules
    size_t route_count  # of both sorts
    const Text** slots  # their names
    size_t slot_count  # of `slots`
    size_t met_set_count  # rules with `distinct`
    const Term* condition  # of a deterministic knot
    size_t least_touched  # slots, with fewer of which it is false
    bint winds_at_once  # no rule can meet a type fault or a repeat, so none need wait until the others are tried
    const Text** empty_values  # by slot: what its understanding shows before it is touched, or NULL. NULL if all are
    int64_t expires_after  # milliseconds from the start of an episode, or 0 for never
    const Text* expiry_type  # what it then publishes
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
    size_t interest_count  # of `interests`
    const Text* writes  # what an emit descriptor publishes; NULL for an operator bind
    const Text** closes  # the fact types that finish a key, in the one record that lists them
    size_t close_count  # zero in any other
    Value triggered_by  # that member of each publication; the rest are a bind's
    const Text** slots  # the names of its scope
    size_t slot_count  # of `slots`
    int activation_slot  # NO_SLOT if it has no `on`
    const int* demand_slots  # in the order of the record
    size_t demand_count  # of `demand_slots`
    const Gate* gates  # in the order that they are tried
    size_t gate_count  # of `gates`
    int fires  # a Firing
    Value instruction  # for each request
    Value schema  # likewise, or absent
    Value emit  # likewise


cdef const void* plan_of(Arena arena, int kind, const Value* record) except NULL:
    """Raises InvalidRecord."""
    payload = decode(record)
    cdef Buffer spelled = Buffer.__new__(Buffer)
    encode(spelled, <PyObject*>payload, 0)
    if spelled.start[:spelled.size] != wire_bytes(record):  # it has a long decimal, which that read as a float
        payload = read_exactly(wire_bytes(record))
    if kind == KNOT_DEFINED:
        return knot_plan(arena, parse_knot(payload))
    spec = parse_descriptor(payload)
    return emit_plan(arena, spec) if isinstance(spec, EmitSpec) else operator_plan(arena, spec)


cdef dict numbered(names):
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


cdef int fill_rules(Arena arena, KnotPlan* plan, spec, dict slots) except -1:
    own_types = ("inference.request", "inference.response", "inference.failed") if plan.mode == THROUGH_WORLD else ()
    plan.rule_count = sum([len(rule.fact_types) for rule in spec.rules])
    plan.route_count = plan.rule_count + len(own_types)
    cdef RulePlan* planned = <RulePlan*>arena.allocate_zeroed(plan.route_count * sizeof(RulePlan))
    cdef RulePlan shared
    plan.rules = planned
    for number, rule in enumerate(spec.rules):
        plan.met_set_count += rule.distinct is not None
        shared = RulePlan(
            fact_type=NULL,
            field=keep_field(arena, rule.field),
            distinct=keep_field(arena, rule.distinct),
            clauses=keep_clauses(arena, rule.where),
            clause_count=len(rule.where),
            takes_tested=bool(rule.where) and rule.where[-1].field == rule.field,
            number=number,
            slot=slots[rule.slot],
            met_set=plan.met_set_count,
            reducer=REDUCERS.index(rule.reducer),
            label=NULL,
        )
        if plan.mode != DETERMINISTIC and len(spec.rules) > 1:
            shared.label = keep_text(arena, f"[{rule.slot}] ")
        for fact_type in rule.fact_types:
            planned[0] = shared
            planned.fact_type = keep_text(arena, fact_type)
            planned += 1
    for fact_type in own_types:
        planned.fact_type = keep_text(arena, fact_type)
        planned.clauses, planned.clause_count = keep_clauses(arena, [(("knotId", ()), "in", [spec.id], True)]), 1
        planned += 1
    return 0


cdef const Text** keep_empty_values(Arena arena, const KnotPlan* plan) except? NULL:
    cdef const Text** values = NULL
    cdef size_t at
    for at in range(plan.rule_count):
        if plan.rules[at].reducer > APPEND:
            if values == NULL:
                values = <const Text**>arena.allocate_zeroed(plan.slot_count * sizeof(Text*))
            values[plan.rules[at].slot] = JSON_ZERO if plan.rules[at].reducer == COUNT else JSON_NULL
    return values


cdef KnotPlan* knot_plan(Arena arena, spec) except NULL:
    cdef KnotPlan* plan = <KnotPlan*>arena.allocate_zeroed(sizeof(KnotPlan))
    slots = numbered([rule.slot for rule in spec.rules])
    plan.mode = ("deterministic", "local", "through_world").index(spec.mode)
    plan.resets, plan.edge = spec.resets, spec.edge
    plan.slots, plan.slot_count = keep_texts(arena, slots), len(slots)
    fill_rules(arena, plan, spec, slots)
    plan.condition = keep_condition(arena, spec, slots)
    plan.least_touched = count_needed_slots(plan.condition)
    plan.empty_values = keep_empty_values(arena, plan)
    has_orders = any([clause.operator in ORDERS for rule in spec.rules for clause in rule.where])
    plan.winds_at_once = plan.empty_values == NULL and plan.met_set_count == 0 and not has_orders
    if spec.expiry is not None:
        plan.expires_after, plan.expiry_type = spec.expiry.after_ms, keep_text(arena, spec.expiry.writes)
    plan.evaluates = spec.evaluate
    plan.threshold = spec.threshold
    plan.questions = keep_plain(arena, list(spec.questions))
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
    if spec.closes:
        plan.closes, plan.close_count = keep_texts(arena, spec.closes), len(spec.closes)
    return plan


cdef DescriptorPlan* operator_plan(Arena arena, spec) except NULL:
    cdef DescriptorPlan* plan = <DescriptorPlan*>arena.allocate_zeroed(sizeof(DescriptorPlan))
    activation = [] if spec.on is None else [(spec.on_as, spec.on)]
    slots = numbered([name for name, _ in [*activation, *spec.demands]])
    plan.slots, plan.slot_count = keep_texts(arena, slots), len(slots)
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
    plan.fires = FIRINGS.index(spec.fires)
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
                    self.plans[offset] = plan_of(self.tape.values, kind_of(row), &row.value)
                except InvalidRecord:
                    pass  # a strategy written in Python; or a defect, which belongs to propagation
