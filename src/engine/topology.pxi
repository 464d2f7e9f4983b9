# The topology (Volume 02 §5): it registers units from the log, and hands them their tuples.

cdef struct Declared:  # see `Declaration`
    size_t offset  # of the registration
    int kind  # a Kind
    Value payload  # as it was registered


@cython.internal
cdef class Topology:
    cdef Turn turn
    cdef Routes routes
    cdef Census census  # which knows the request of a failure; without it, none is kept
    cdef list units  # by number, in order of first registration
    cdef vector[size_t] registrations  # the offsets of all
    cdef vector[size_t] void_registrations  # and of those among them that failed
    cdef vector[uint64_t] away  # each Total, of the keys that are not in memory; empty before any checkpoint
    cdef Programme programme  # the plans of the first records, or None
    cdef object integrator
    cdef bint calls_python
    cdef dict remarks  # the number of each, by its state, unit and reason; or None
    cdef set refused  # the names of the registrations that failed; or None
    cdef vector[uint32_t] persistent  # the binds that fire until success, in order of registration
    cdef bint may_close  # some fact type closes keys, or once did
    cdef vector[uint32_t] closing  # keys
    cdef vector[Cell*] cells_in_hand
    cdef unordered_map[uint64_t, uint32_t] late_remarks  # by fact type and state
    cdef bint is_upgraded  # so a unit may have several definitions, or none
    cdef bint is_upgrading  # the registration in hand is part of an upgrade
    cdef bint needs_times  # a knot has `expire`, and no upgrade has taken it away
    cdef vector[Declared] declarations
    cdef vector[uint64_t] ranked  # see `rank`

    cdef int start(self, Turn turn) except -1:
        self.turn, self.units, self.routes = turn, turn.units, Routes.__new__(Routes)
        return 0

    cdef inline PyObject* unit(self, uint32_t number) noexcept nogil:
        return list_item(<PyObject*>self.units, number)

    cdef inline PyObject* holder(self, uint32_t number) noexcept nogil:
        return (<Unit>self.unit(number)).holder(self.turn)

    cdef inline PyObject* definition_of(self, const Cell* cell) noexcept nogil:
        return (<Unit>self.unit(cell.owner & (ASIDE - 1))).definition_of(cell)

    cdef uint32_t find_key(self, Text key) noexcept:
        return self.turn.tape.keys.find(key)

    cdef size_t number_of_key(self, key) except? 0:
        """Or NO_SYMBOL."""
        cdef Buffer buffer = self.turn.buffer
        return self.find_key(hashed(buffer.start, buffer.size)) if spell_key(buffer, key) else NO_SYMBOL

    cdef inline int apply(self, Turn turn, const Row* row) except -1 nogil:
        """Take the tuple in hand."""
        cdef int kind = kind_of(row)
        if kind < KNOT_READY:
            self.hear_sown_record()
            return self.register()
        if turn.tape.is_protocol(row, NEST_FAILED) and not self.take_failure():
            return 0
        if self.may_close and turn.cells.phase_of(row.key) != KEY_OPEN:
            return self.take_late()
        if turn.is_skipped:
            return self.end_attempts(False) if kind == FACT else 0
        return self.dispatch_fact(turn, row) if kind == FACT else self.dispatch_readiness(turn, row)

    cdef bint take_failure(self) except -1 with gil:
        """Returns whether knots may collect it. If they could collect all, failures might never end."""
        cdef Turn turn = self.turn
        failure = decode(&turn.body)
        if turn.row.tag & WHOLE or not is_failure(failure, turn.offset):
            return True
        turn.is_failure = True
        self.remark(KEY_FAILED, unit_of(failure), failure["dropped"])
        if failure["dropped"] == "wave":
            turn.is_skipped = True
        cdef size_t cause = failure["offset"]
        return cause < turn.tape.base or turn.tape.row(cause).tag != turn.row.tag

    cdef int remark(self, int state, str unit_id, str reason) except -1:
        """Add one to a tally on the key in hand."""
        self.turn.cells.add_one(self.turn.row.key, ASIDE | self.remark_number(state, unit_id, reason), self.turn.offset)
        return 0

    cdef int64_t remark_number(self, int state, str unit_id, str reason) except -1:
        cdef Remark remark
        if self.remarks is None:
            self.remarks = {}
        if (state, unit_id, reason) not in self.remarks:
            remark = Remark.__new__(Remark)
            remark.name = self.turn.name(keep_text(self.turn.arena, unit_id))
            remark.aside_state, remark.text, remark.number = state, reason, len(self.units)
            self.units.append(remark)
            self.remarks[state, unit_id, reason] = remark.number
        return self.remarks[state, unit_id, reason]

    cdef int take_late(self) except -1 nogil:
        """A tuple on a key that is closing or closed (ruling 33)."""
        cdef const Row* row = self.turn.row
        if kind_of(row) == KNOT_READY:
            if self.turn.cells.phase_of(row.key) == KEY_CLOSING and not self.turn.is_skipped and self.is_from_a_knot():
                self.dispatch_readiness(self.turn, row)
            return 0
        cdef const Text* name = self.turn.tape.name(row)
        cdef Part part = part_played(row, name, True)
        if part.role == VERDICT and not same_text(name, INFERENCE_RESPONSE):
            self.turn.cells.add_one(row.key, UNCOLLECTED, self.turn.offset)
            self.note_setback(True)
        if same_text(name, NEST_RETRY) and not self.turn.is_skipped:
            self.retry()
        if part.role < VERDICT and (part.role != UNRELATED or is_machines_own(name, &self.turn.body)):
            return 0
        cdef int state = LATE if part.role == UNRELATED else LATE_ANSWER
        cdef pair[uint64_t, uint32_t] entry
        entry.first = <uint64_t>name_of(row) << 8 | state
        if not self.late_remarks.count(entry.first):
            with gil:
                entry.second = self.remark_number(state, decode_name(name), "")
            self.late_remarks.insert(entry)
        self.turn.cells.add_one(row.key, ASIDE | self.late_remarks[entry.first], self.turn.offset)
        self.turn.is_skipped = True
        return 0

    cdef bint is_from_a_knot(self) noexcept nogil:
        return self.turn.cause.origin != self.turn.offset

    cdef int close_key(self) except -1 nogil:
        cdef size_t at
        self.turn.cells.reach(self.turn.row.key).phase = KEY_CLOSING
        self.closing.push_back(self.turn.row.key)
        self.turn.setbacks.end(self.turn.row.key)
        for at in range(self.routes.omnivores.size()):
            if (<Knot>self.holder(self.routes.omnivores[at])).plan == NULL:
                (<Knot>self.holder(self.routes.omnivores[at])).drop(self.turn)
        return 0

    cdef inline int finish_closing(self) except -1 nogil:
        """Between runs, when no readiness is on its way: give back all but what went wrong or came late."""
        cdef Cell* cell
        cdef uint32_t key
        while not self.closing.empty():
            key = self.closing.back()
            list_cells(self.turn.cells.of_key(key), &self.cells_in_hand)
            for cell in self.cells_in_hand:
                if cell.owner < ASIDE:
                    if self.definition_of(cell) != NULL:
                        (<Unit>self.definition_of(cell)).release(cell)
                elif cell.owner in (UNCOLLECTED, SETBACKS) or ABSORBED < state_of(self, cell) < AT_REST:
                    continue
                self.turn.cells.close(key, cell)
            self.turn.cells.of_key(key).phase = KEY_CLOSED
            self.closing.pop_back()
        return 0

    cdef inline int end_attempts(self, bint is_uncollected) except -1 nogil:
        """Let the binds that fire until success hear of the fact in hand."""
        self.note_setback(is_uncollected)
        if self.persistent.empty():
            return 0
        cdef const Text* name = self.turn.tape.name(self.turn.row)
        cdef Part part = part_played(self.turn.row, name, True)
        cdef size_t at
        if same_text(name, BIND_REJECTED) if part.role == UNRELATED else part.role >= VERDICT and part.knot.size == 0:
            for at in range(self.persistent.size()):
                self.tell(self.persistent[at], &part)
                self.drop_spoiled()
        return 0

    cdef inline int tell(self, uint32_t number, const Part* part) except -1 nogil:
        cdef PyObject* bind = self.holder(number)
        return (<OperatorBind>bind).hear(self.turn, part) if is_bind(bind) else 0

    cdef inline int note_setback(self, bint is_uncollected) except -1 nogil:
        if not same_text(self.turn.tape.name(self.turn.row), SERVICE_FAILED) or self.census is None:
            return 0
        cdef size_t asked, offset = self.turn.offset
        self.census.reach(offset + 1)
        if self.census.failed.count(offset):
            asked = self.census.failed[offset]
            self.turn.setbacks.add(offset, self.turn.row, asked, self.turn.tape.row(asked), is_uncollected)
            self.census.failed.erase(offset)
        return 0

    cdef int retry(self) except -1 nogil:
        """Have the owner of each failed intention on the key in hand project a new one: knots, and then binds."""
        cdef uint32_t key = self.turn.row.key, knot
        cdef size_t at
        cdef vector[uint32_t] stalled
        cdef Cell* cell
        list_cells(self.turn.cells.reach(key), &self.cells_in_hand)
        for cell in self.cells_in_hand:
            if cell.flags & FAILED and state_of(self, cell) == STALLED and self.turn.cells.phase_of(key) == KEY_OPEN:
                stalled.push_back(cell.owner)
        rank(self, &stalled)
        for at in range(stalled.size()):
            knot = <uint32_t>self.ranked[at]
            (<WorldKnot>self.holder(knot)).retry(self.turn, <WorldClew*>self.turn.cells.find(key, knot))
            self.drop_spoiled()
        cdef Setback* setback = self.turn.setbacks.oldest_on(key)
        cdef Setback* older = NULL
        cdef Setback* newer
        cdef PyObject* bind
        while setback != NULL:
            newer, bind = setback.newer, self.owner_of(setback)
            bind = bind if bind == NULL else (<Unit>bind).holder(self.turn)
            if setback.is_final or bind == NULL or not (<OperatorBind>bind).retry(self.turn, setback, older):
                older = setback
            setback = newer
        return 0

    cdef PyObject* owner_of(self, const Setback* setback) noexcept nogil:
        """The latest definition that is a bind, or NULL. Even a removed one may ask again for what failed."""
        cdef Value bind_id = member_of(&setback.request, BIND_ID)
        if not is_string(&bind_id):
            return NULL
        cdef Route* route = self.routes.find(self.turn.names.find(hashed(<const char*>bind_id.at, bind_id.size)))
        if route == NULL or not route.descriptor:
            return NULL
        cdef PyObject* bind = self.unit(route.descriptor - 1)
        while not is_bind(bind) and (<Unit>bind).earlier is not None:
            bind = <PyObject*>(<Unit>bind).earlier
        return bind if is_bind(bind) else <PyObject*>NULL

    cdef int hear_sown_record(self) except -1 nogil:
        """It answers a request on whichever key has it. A machine with an unfold has only one."""
        cdef const Row* record = self.turn.row
        cdef Part part = part_played(record, self.turn.tape.name(record), not self.persistent.empty())
        cdef Row on_key = record[0]
        cdef size_t key, at
        for key in range(self.turn.cells.count if part.role == SOWN_RECORD else 0):
            on_key.key, self.turn.row = key, &on_key
            for at in range(self.persistent.size() if self.turn.cells.phase_of(key) == KEY_OPEN else 0):
                self.tell(self.persistent[at], &part)
        self.turn.row = record
        return 0

    cdef inline int drop_spoiled(self) except -1 nogil:
        while not self.turn.spoiled.empty():
            (<Unit>self.holder(self.turn.spoiled.back())).drop(self.turn)
            self.turn.spoiled.pop_back()
        return 0

    cdef inline int dispatch_fact(self, Turn turn, const Row* row) except -1 nogil:
        if turn.deadlines is not None and not turn.deadlines.take(turn):
            return 0
        cdef vector[uint32_t]* knots = self.routes.candidates(name_of(row), &turn.body)
        cdef bint collected = False
        cdef size_t at
        if turn.has_due | self.is_upgraded:
            collected = offer_with_care(self, knots)
        else:
            for at in range(knots.size()):
                collected |= (<Knot>self.unit(knots[0][at])).take(turn)
                self.drop_spoiled()
        if turn.tape.may_be_protocol(row) or not self.persistent.empty():
            self.follow_protocol(collected)
        cdef Route* route = self.routes.find(name_of(row)) if self.may_close else <Route*>NULL
        if route != NULL and route.closes:
            self.close_key()
        return 0

    cdef int follow_protocol(self, bint collected) except -1 nogil:
        cdef bint is_uncollected = not collected and self.turn.tape.is_protocol(self.turn.row, SERVICE_FAILED)
        if is_uncollected:
            self.turn.cells.add_one(self.turn.row.key, UNCOLLECTED, self.turn.offset)
        self.end_attempts(is_uncollected)
        return self.retry() if self.turn.tape.is_protocol(self.turn.row, NEST_RETRY) else 0

    cdef inline int dispatch_readiness(self, Turn turn, const Row* row) except -1 nogil:
        cdef Route* route = self.routes.find(name_of(row))
        cdef size_t at
        if route == NULL:
            return 0
        if self.is_upgraded:
            return wake_those_in_charge(self, name_of(row))
        for at in range(route.subscriptions.size()):
            (<Descriptor>self.unit(route.subscriptions[at].unit)).execute(turn, route.subscriptions[at].interest)
            self.drop_spoiled()
        return 0

    cdef inline int note_registration(self, const void* plan) except -1:
        cdef Turn turn = self.turn
        self.registrations.reserve(8)
        self.registrations.push_back(turn.offset)
        self.is_upgrading = plan == NULL and member_of(&turn.body, NEST_UPGRADE).form != ABSENT
        self.is_upgraded |= self.is_upgrading
        if turn.offset == self.declarations.size() or self.is_upgrading:
            self.declarations.reserve(8)
            self.declarations.push_back(Declared(turn.offset, kind_of(turn.row), turn.body))
        return 0

    cdef int register(self) except -1 with gil:
        cdef Turn turn = self.turn
        cdef bint is_knot = kind_of(turn.row) == KNOT_DEFINED
        cdef const void* plan = NULL
        name = decode_name(turn.tape.name(turn.row)) if turn.has_due else None
        if self.programme is not None and turn.offset < self.programme.plans.size():
            plan = self.programme.plans[turn.offset]
        self.note_registration(plan)
        if turn.has_due and turn.emit_failures(turn.failures.take(registered(is_knot, name), "registration")):
            self.void_registrations.push_back(turn.offset)
            return 0
        if self.is_upgrading and conclude_upgrade(self):
            return 0
        try:
            built = turn.registrar.take(turn.row, plan)
        except InvalidRecord as error:
            self.void_registrations.push_back(turn.offset)
            return self.refuse_registration(is_knot, error)
        if type(built) is PythonKnot:
            self.install_knot(built)
            self.calls_python = True
            return add_in_order(&self.routes.omnivores, (<Knot>built).number)
        if is_knot:
            return self.register_knot(<const KnotPlan*><size_t>built)
        return self.register_descriptor(<const DescriptorPlan*><size_t>built)

    cdef int refuse_registration(self, bint is_knot, error) except -1:
        """Only a log of an earlier version can hold one that is invalid."""
        if is_knot:
            self.refused = {name_of(self.turn.row), *(self.refused or ())}
        actor = registered(is_knot, decode_name(self.turn.tape.name(self.turn.row)))
        return self.turn.fail_as(actor, f"invalid registration: {error}", "registration", error.__cause__, {})

    cdef Knot new_world_knot(self):
        return WorldKnot.__new__(WorldKnot)

    cdef Unit install(self, Unit unit, uint32_t* number_plus_one):
        """Give a unit its place, which is that of any it replaces. Returns that one, or None."""
        cdef Unit replaced = None
        unit.name, unit.record = name_of(self.turn.row), self.turn.body
        unit.offset = self.turn.offset
        self.turn.before_rings = None
        self.turn.era += 1
        if number_plus_one[0]:
            replaced = self.units[number_plus_one[0] - 1]
            unit.generation = replaced.generation + 1
            unit.earlier = replaced if self.is_upgrading else None
            self.units[replaced.number] = unit
        else:
            self.units.append(unit)
            number_plus_one[0] = len(self.units)
        unit.number = number_plus_one[0] - 1
        return replaced

    cdef int install_knot(self, Knot knot) except -1:
        cdef Knot replaced = self.install(knot, &self.routes.reach(name_of(self.turn.row)).knot)
        if replaced is not None and not self.is_upgrading and self.turn.deadlines is not None:
            if replaced.earlier is not None or (replaced.plan != NULL and replaced.plan.expires_after):
                self.turn.cells.schedule.cancel_all(knot.number)
        if knot.plan != NULL and knot.plan.expires_after:
            keep_time(self.turn, knot.plan.expires_after)
            self.needs_times = True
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

    cdef int register_descriptor(self, const DescriptorPlan* plan) except -1:
        cdef Descriptor descriptor
        if plan == NULL:
            descriptor = Descriptor.__new__(Descriptor)
        elif plan.writes != NULL:
            descriptor = EmitDescriptor.__new__(EmitDescriptor)
            (<EmitDescriptor>descriptor).writes = self.turn.name(plan.writes)
        else:
            descriptor = OperatorBind.__new__(OperatorBind)
            descriptor.cell_size = round_up(slotted_size(plan.slot_count), 8)
            descriptor.cell_size += sizeof(Attempt) if plan.fires == UNTIL_SUCCESS else 0
        descriptor.plan = plan
        cdef Descriptor replaced = self.install(descriptor, &self.routes.reach(name_of(self.turn.row)).descriptor)
        if replaced is not None:
            descriptor.intentions, descriptor.woken = replaced.intentions, replaced.woken and self.is_upgrading
            self.unsubscribe(replaced)
        return self.subscribe(descriptor)

    cdef int subscribe(self, Descriptor descriptor) except -1:
        """It goes last, with all that any of its definitions waits for."""
        cdef Descriptor each = descriptor
        cdef const Interest* interest
        cdef size_t at
        while each is not None and not each.is_removed:
            for at in range(0 if each.plan == NULL else each.plan.interest_count):
                interest = each.plan.interests + at
                self.routes.subscribe(self.turn.name(interest.knot), each.number, interest)
            if each.plan != NULL and each.plan.fires == UNTIL_SUCCESS:
                if self.persistent.empty() or self.persistent.back() != each.number:
                    self.persistent.push_back(each.number)
            each = each.earlier
        return self.note_closers(descriptor.plan, True)

    cdef int unsubscribe(self, Descriptor descriptor) except -1:
        cdef Descriptor each
        cdef size_t at
        cdef vector[uint32_t].iterator place = find(self.persistent.begin(), self.persistent.end(), descriptor.number)
        if place != self.persistent.end():
            self.persistent.erase(place)
        for each in descriptor.definitions():
            for at in range(0 if each.plan == NULL else each.plan.interest_count):
                self.routes.unsubscribe(self.turn.name(each.plan.interests[at].knot), each.number)
        return self.note_closers(descriptor.plan, False)

    cdef int note_closers(self, const DescriptorPlan* plan, bint closes) except -1:
        cdef size_t at
        for at in range(0 if plan == NULL else plan.close_count):
            self.routes.reach(self.turn.name(plan.closes[at])).closes = closes
            self.may_close = True
        return 0


cdef inline bint is_bind(PyObject* descriptor) noexcept nogil:
    return (<Descriptor>descriptor).plan != NULL and (<Descriptor>descriptor).plan.writes == NULL


cdef object registered(bint is_knot, str unit_id):
    return defects.knot(unit_id) if is_knot else defects.descriptor(unit_id)


cdef bint is_machines_own(const Text* fact_type, const Value* data) noexcept nogil:
    """Whether a fact that is neither an intention nor an answer came from a unit, rather than from outside."""
    if same_text(fact_type, BIND_REJECTED) or starts_with(fact_type.start, b'"nest.'):
        return True
    cdef Identities found = identities_in(data)
    if found.triggered_by.form == ABSENT and found.knot_id.form == ABSENT:
        return False
    return member_of(data, UNDERSTANDING).form != ABSENT
