# The topology (Volume 02 §5): it registers units from the log, and hands them their tuples.

@cython.internal
cdef class Topology:
    cdef Turn turn
    cdef Routes routes
    cdef list units  # by number, in order of first registration
    cdef Programme programme  # the plans of the first records, or None
    cdef object strategies  # or None
    cdef object integrator
    cdef bint calls_python

    def __cinit__(self):
        self.routes, self.units = Routes.__new__(Routes), []

    cdef inline PyObject* unit(self, uint32_t number) noexcept nogil:
        return list_item(<PyObject*>self.units, number)

    cdef uint32_t find_key(self, Text key) noexcept:
        return self.turn.tape.keys.find(key)

    cdef size_t number_of_key(self, key) except? 0:
        """Or NO_SYMBOL."""
        cdef Buffer buffer = self.turn.buffer
        return self.find_key(hashed(buffer.start, buffer.size)) if spell_key(buffer, key) else NO_SYMBOL

    cdef inline int apply(self) except -1 nogil:
        """Take the tuple in hand."""
        cdef int kind = kind_of(self.turn.row)
        if kind == FACT:
            return self.dispatch_fact()
        return self.dispatch_readiness() if kind == KNOT_READY else self.register()

    cdef inline int dispatch_fact(self) except -1 nogil:
        cdef vector[uint32_t]* knots = self.routes.candidates(name_of(self.turn.row), &self.turn.body)
        cdef bint collected = False
        cdef size_t at
        for at in range(knots.size()):
            collected |= (<Knot>self.unit(knots[0][at])).take(self.turn)
        if not collected and same_text(self.turn.tape.name(self.turn.row), SERVICE_FAILED):
            self.turn.cells.add_one(self.turn.row.key, UNCOLLECTED, self.turn.offset)
        return 0

    cdef inline int dispatch_readiness(self) except -1 nogil:
        cdef Route* route = self.routes.find(name_of(self.turn.row))
        cdef size_t at
        if route == NULL:
            return 0
        for at in range(route.subscriptions.size()):
            (<Descriptor>self.unit(route.subscriptions[at].unit)).execute(self.turn, route.subscriptions[at].interest)
        return 0

    cdef int register(self) except -1 with gil:
        cdef Turn turn = self.turn
        cdef bint is_knot = kind_of(turn.row) == KNOT_DEFINED
        cdef const void* plan = NULL
        if is_knot and self.strategies and self.register_python_knot():
            return 0
        if self.programme is not None and turn.offset < self.programme.plans.size():
            plan = self.programme.plans[turn.offset]
        if plan == NULL:
            try:
                plan = plan_of(turn.arena, kind_of(turn.row), &turn.body)
            except InvalidRecord as error:
                self.refuse_registration(str(error))
        if is_knot:
            return self.register_knot(<const KnotPlan*>plan)
        return self.register_descriptor(<const DescriptorPlan*>plan)

    cdef int refuse_registration(self, str cause) except -1:
        raise defects.invalid_registration(self.turn.offset, cause) from None

    cdef Knot new_world_knot(self):
        return WorldKnot.__new__(WorldKnot)

    cdef Unit install(self, Unit unit, uint32_t* number_plus_one):
        """Give a unit its place, which is that of any it replaces. Returns that one, or None."""
        cdef Unit replaced = None
        unit.name = name_of(self.turn.row)
        if number_plus_one[0]:
            replaced = self.units[number_plus_one[0] - 1]
            unit.generation = replaced.generation + 1
            self.units[replaced.number] = unit
        else:
            self.units.append(unit)
            number_plus_one[0] = len(self.units)
        unit.number = number_plus_one[0] - 1
        return replaced

    cdef int install_knot(self, Knot knot) except -1:
        self.install(knot, &self.routes.reach(name_of(self.turn.row)).knot)
        knot.step = step_of(KNOT_STATION, knot.name)
        return 0

    cdef int register_knot(self, const KnotPlan* plan) except -1:
        cdef Knot knot
        cdef size_t rule
        if plan == NULL:
            return self.install_knot(Knot.__new__(Knot))
        if plan.mode == DETERMINISTIC:
            knot = DeterministicKnot.__new__(DeterministicKnot)
            knot.cell_size = slotted_size(plan.slot_count)
        elif plan.mode == LOCAL:
            knot = SemanticKnot.__new__(SemanticKnot)
            knot.cell_size = sizeof(Cell) + plan.slot_count * (sizeof(TextSlot) + sizeof(uint16_t))
            (<SemanticKnot>knot).integrator = self.integrator
            self.calls_python |= self.integrator is not None
        else:
            knot = self.new_world_knot()
            knot.cell_size = sizeof(WorldClew)
        knot.follow(self.turn, plan)
        self.install_knot(knot)
        for rule in range(plan.route_count):
            self.routes.add_rule(knot.number, knot.fact_types[rule], plan.rules + rule)
        for rule in range(plan.rule_count):
            self.routes.watch_fields(knot.fact_types[rule], plan.rules + rule)
        return 0

    cdef bint register_python_knot(self) except -1:
        cdef Value strategy = member_of(&self.turn.body, STRATEGY)
        factory = self.strategies.get(decode(&strategy))
        if factory is None:
            return False
        cdef PythonKnot knot = PythonKnot.__new__(PythonKnot)
        knot.factory = factory
        knot.knot_id = decode_name(self.turn.tape.name(self.turn.row))
        knot.config = member_of(&self.turn.body, CONFIG)
        try:
            knot.clews = {NULL_KEY: knot.new_clew()}
        except Exception as error:
            raise defects.invalid_registration(self.turn.offset, f"{type(error).__name__}: {error}") from error
        self.install_knot(knot)
        add_in_order(&self.routes.omnivores, knot.number)
        self.calls_python = True
        return True

    cdef int register_descriptor(self, const DescriptorPlan* plan) except -1:
        cdef Descriptor descriptor
        cdef size_t at
        if plan == NULL:
            descriptor = Descriptor.__new__(Descriptor)
        elif plan.writes != NULL:
            descriptor = EmitDescriptor.__new__(EmitDescriptor)
            (<EmitDescriptor>descriptor).writes = self.turn.name(plan.writes)
        else:
            descriptor = OperatorBind.__new__(OperatorBind)
            descriptor.cell_size = slotted_size(plan.slot_count)
        descriptor.plan = plan
        cdef Descriptor replaced = self.install(descriptor, &self.routes.reach(name_of(self.turn.row)).descriptor)
        if replaced is not None:
            descriptor.intentions = replaced.intentions
            for at in range(0 if replaced.plan == NULL else replaced.plan.interest_count):
                self.routes.unsubscribe(self.turn.name(replaced.plan.interests[at].knot), replaced.number)
        for at in range(0 if plan == NULL else plan.interest_count):
            self.routes.reach(self.turn.name(plan.interests[at].knot)).subscriptions.push_back(
                Subscription(descriptor.number, plan.interests + at)
            )
        return 0
