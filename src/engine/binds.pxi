# Operator binds (Volume 06 §4), which fire once, every time, or until an attempt succeeds (ruling 31).

cdef struct Attempt:  # ends the rendezvous of a bind that fires until success
    Value uid  # of the request, while it is ATTEMPTING; absent if a gate rejected it
    size_t since  # the offset of the first readiness that came meanwhile
    uint32_t waiting  # how many came


@cython.final
@cython.internal
cdef class OperatorBind(Descriptor):
    cdef inline bint is_open(self, const Cell* rendezvous) noexcept nogil:
        """It is gathering, or has yet to succeed."""
        return not (rendezvous.flags & FIRED or (rendezvous.flags & REPEATING and self.plan.fires == EVERY))

    cdef PyObject* in_charge(self, Turn turn, const Text* knot) except NULL nogil:
        cdef Cell* cell = turn.cells.find(turn.row.key, self.number)
        cdef PyObject* earlier = <PyObject*>NULL if cell == NULL else self.definition_of(cell)
        if earlier == NULL or earlier == <PyObject*>self:
            return <PyObject*>self
        if (<OperatorBind>earlier).is_open(cell) and not (<Unit>earlier).is_removed:
            return earlier
        if self.interest_in(knot) == NULL and (<Descriptor>earlier).interest_in(knot) == NULL:
            return <PyObject*>self
        return <PyObject*>self if self.inherit(turn, <OperatorBind>earlier, cell) else earlier

    cdef bint inherit(self, Turn turn, OperatorBind earlier, Cell* cell) except -1 nogil:
        """Take over a key on which an earlier definition has fired, unless its scope lacks what this one demands."""
        cdef vector[pair[int, Value]] demands
        cdef const Interest* source
        cdef pair[int, Value] demand
        cdef size_t at, slot
        if cell.flags & FIRED or earlier.is_removed or self.plan.fires != EVERY:
            self.finish(turn, cell)
            return True
        for at in range(self.plan.interest_count):
            demand.first = self.plan.interests[at].demand_slot
            source = earlier.interest_in(self.plan.interests[at].knot)
            if demand.first == NO_SLOT:
                continue
            if source == NULL:
                return False
            slot = source.activation_slot if source.demand_slot == NO_SLOT else source.demand_slot
            demand.second = slots_of(cell)[slot]
            if demand.second.form == ABSENT:
                return False
            demands.push_back(demand)
        cell = self.hold_cell(turn)
        cell.flags |= REPEATING
        for demand in demands:
            touch_slot(cell, demand.first, self.plan.slot_count)[0] = demand.second
        return True

    cdef int execute(self, Turn turn, const Interest* interest) except -1 nogil:
        cdef Cell* rendezvous = self.hold_cell(turn)
        self.woken = True
        if rendezvous.flags & FIRED:
            turn.cells.add_one(turn.row.key, ASIDE | self.number, turn.offset)
            return 0
        if interest.activation_slot != NO_SLOT:
            rendezvous.flags |= ACTIVATED
            touch_slot(rendezvous, interest.activation_slot, self.plan.slot_count)[0] = turn.body
        if interest.demand_slot != NO_SLOT:
            touch_slot(rendezvous, interest.demand_slot, self.plan.slot_count)[0] = turn.body
        cdef bint is_trigger = interest.activation_slot != NO_SLOT or self.plan.activation_slot == NO_SLOT
        if rendezvous.flags & REPEATING and not is_trigger:
            return 0
        if not rendezvous.flags & ATTEMPTING:
            return self.fire(turn, rendezvous)
        cdef Attempt* attempt = self.attempt_of(rendezvous)
        if attempt.waiting == 0:
            attempt.since = turn.offset
        attempt.waiting += 1
        return 0

    cdef inline int fire(self, Turn turn, Cell* rendezvous) except -1 nogil:
        """If its scope is whole."""
        cdef Value uid = absent()
        if self.awaits_activation(rendezvous) or rendezvous.touched < self.plan.slot_count:
            return 0
        cdef size_t passed = self.gates_passed(rendezvous)
        cdef const Gate* gate = self.plan.gates + passed if passed < self.plan.gate_count else NULL
        if not (self.project(turn, rendezvous, &uid) if gate == NULL else self.reject(turn, rendezvous, gate)):
            return 0
        if self.plan.fires == ONCE:
            return self.finish(turn, rendezvous)
        rendezvous.flags |= REPEATING
        if self.plan.fires == UNTIL_SUCCESS:
            rendezvous.flags |= ATTEMPTING
            self.attempt_of(rendezvous).uid = uid
        return 0

    cdef inline int finish(self, Turn turn, Cell* rendezvous) except -1 nogil:
        """It never fires again on this key, and that is all it needs to remember."""
        turn.cells.close(turn.row.key, rendezvous)
        rendezvous = turn.cells.open(turn.row.key, self.number, sizeof(Cell), turn.offset)
        rendezvous.generation, rendezvous.flags = self.generation, FIRED
        return 0

    cdef inline Attempt* attempt_of(self, Cell* rendezvous) noexcept nogil:
        return <Attempt*>(<char*>rendezvous + self.cell_size) - 1

    cdef int hear(self, Turn turn, const Part* part) except -1 nogil:
        """The tuple in hand is an answer, or else a `bind.rejected`. It may end the attempt on its key."""
        cdef Cell* rendezvous = self.find_cell(turn)
        if rendezvous == NULL or not rendezvous.flags & ATTEMPTING:
            return 0
        cdef Attempt* attempt = self.attempt_of(rendezvous)
        cdef Value bind_id
        if part.role == UNRELATED:
            bind_id = member_of(&turn.body, BIND_ID)
            if attempt.uid.form != ABSENT or not spelled_as(&bind_id, turn.names.text(self.name)):
                return 0
        elif not spelled_as(&attempt.uid, &part.uid):
            return 0
        elif part.role > VERDICT:
            return self.succeed(turn, rendezvous)
        cdef bint is_wanted = attempt.waiting > 0 and not turn.is_skipped
        rendezvous.flags &= ~ATTEMPTING
        attempt.waiting = 0
        return self.fire(turn, rendezvous) if is_wanted else 0

    cdef int succeed(self, Turn turn, Cell* rendezvous) except -1 nogil:
        """That absorbs what came meanwhile."""
        cdef Attempt* attempt = self.attempt_of(rendezvous)
        cdef Cell* absorbed
        if attempt.waiting:
            absorbed = turn.cells.add_one(turn.row.key, ASIDE | self.number, attempt.since)
            absorbed.tally += attempt.waiting - 1
        return self.finish(turn, rendezvous)

    cdef inline bint awaits_activation(self, Cell* rendezvous) noexcept nogil:
        return self.plan.activation_slot != NO_SLOT and not rendezvous.flags & ACTIVATED

    cdef inline Value grade_at(self, Cell* rendezvous, const Gate* gate) noexcept nogil:
        return absent() if gate.slot == NO_SLOT else member_of(slots_of(rendezvous) + gate.slot, GRADE)

    cdef inline Py_ssize_t gates_passed(self, Cell* rendezvous) except -1 nogil:
        cdef Value grade
        cdef size_t at
        for at in range(self.plan.gate_count):
            grade = self.grade_at(rendezvous, self.plan.gates + at)
            if not (is_number(&grade) and reaches(&grade, self.plan.gates + at)):
                return at
        return self.plan.gate_count

    cdef bint reject(self, Turn turn, Cell* rendezvous, const Gate* gate) except -1 nogil:
        cdef Value grade = self.grade_at(rendezvous, gate)
        cdef Member* members = new_members(turn.arena, 2)
        members[0] = Member(BIND_ID, string_value(turn.names.text(self.name)))
        members[1].name = REASON
        word_rejection(turn, gate, &grade, &members[1].value)
        return turn.emit(self, FACT, turn.name(BIND_REJECTED), object_over(members, 2), turn.cause)

    cdef bint project(self, Turn turn, Cell* rendezvous, Value* uid) except -1 nogil:
        cdef Setback* setback = turn.setbacks.oldest_on(turn.row.key) if self.plan.fires == UNTIL_SUCCESS else NULL
        cdef Setback* older = NULL
        while setback != NULL and not self.owns(turn, setback):
            older, setback = setback, setback.newer
        cdef size_t count = 5 + (self.plan.schema.form != ABSENT)
        cdef Member* members = new_members(turn.arena, count + (setback != NULL))
        members[2] = Member(INSTRUCTION, self.plan.instruction)
        members[3].name = SCOPE
        snapshot_slots(turn.arena, rendezvous, self.plan.slots, self.plan.slot_count, &members[3].value)
        members[4] = Member(SCHEMA, self.plan.schema)
        members[count - 1] = Member(EMIT, self.plan.emit)
        cdef bint is_emitted = self.request(turn, members, count, setback, older)
        uid[0] = members[1].value
        return is_emitted

    cdef inline bint owns(self, Turn turn, const Setback* setback) noexcept nogil:
        cdef Value bind_id = member_of(&setback.request, BIND_ID)
        return spelled_as(&bind_id, turn.names.text(self.name))

    cdef bint retry(self, Turn turn, Setback* setback, Setback* older) except -1 nogil:
        """Ask for the same again. Under `until_success` that is the next attempt, so none may be under way."""
        cdef bint makes_attempts = self.plan.fires == UNTIL_SUCCESS and not self.is_removed
        cdef Cell* rendezvous = self.find_cell(turn) if makes_attempts else NULL
        if rendezvous != NULL and rendezvous.flags & ATTEMPTING and self.attempt_of(rendezvous).uid.form != ABSENT:
            return False
        cdef const Text* names[4]
        cdef Member* members = new_members(turn.arena, 7)
        cdef size_t at, count = 2
        names[0], names[1], names[2], names[3] = INSTRUCTION, SCOPE, SCHEMA, EMIT
        for at in range(4):
            members[count] = Member(names[at], member_of(&setback.request, names[at]))
            count += members[count].value.form != ABSENT
        if not self.request(turn, members, count, setback, older):
            return False
        if rendezvous != NULL and rendezvous.flags & REPEATING:
            rendezvous.flags |= ATTEMPTING
            self.attempt_of(rendezvous).uid = members[1].value
        return True

    cdef inline bint request(
        self, Turn turn, Member* members, size_t count, Setback* setback, Setback* older
    ) except -1 nogil:
        """Project an intention, which takes the place of any `setback`. That needs room for one more member."""
        members[0] = Member(BIND_ID, string_value(turn.names.text(self.name)))
        members[1].name = UID
        cdef PyObject* latest = list_item(<PyObject*>turn.units, self.number)
        turn.mint_uid(self.name, (<Descriptor>latest).intentions + 1, &members[1].value)
        if setback != NULL:
            members[count].name = REPEATS
            find_heritage(turn.arena, setback, &members[count].value)
            count += members[count].value.form != ABSENT
        if not turn.emit(self, FACT, turn.name(SERVICE_REQUEST), object_over(members, count), turn.cause):
            return False
        (<Descriptor>latest).intentions = (<Descriptor>latest).intentions + 1
        if setback != NULL:
            turn.setbacks.remove(turn.row.key, setback, older)
        return True

    cdef int refuse(self, Turn turn, str reason, bint too_deep) except -1:
        """Unbind the largest or deepest part of the scope, and keep the rest."""
        if kind_of(turn.row) == FACT and same_text(turn.tape.name(turn.row), NEST_RETRY):
            return turn.fail(self, reason)
        cdef Cell* rendezvous = self.find_cell(turn)
        cdef Value* scope = slots_of(rendezvous)
        cdef const Interest* interest
        cdef size_t at
        cdef int slot
        parts = []
        for at in range(self.plan.interest_count):
            interest = self.plan.interests + at
            for slot in {interest.activation_slot, interest.demand_slot} - {NO_SLOT}:
                extent = scope[slot].depth if too_deep else scope[slot].size
                parts.append((extent, decode_name(interest.knot), decode_name(self.plan.slots[slot]), at, slot))
        at, slot = max(parts)[3:]
        empty_slot(rendezvous, slot, self.plan.slot_count)
        if slot == self.plan.activation_slot:
            rendezvous.flags &= ~ACTIVATED
        if rendezvous.touched == 0 and not rendezvous.flags & REPEATING:
            turn.spoiled.push_back(self.number)
        return self.fail_with(turn, reason, "scope", self.plan.interests[at].knot)

    cdef int state(self, Cell* cell) noexcept nogil:
        return AT_REST if cell.flags & (FIRED | REPEATING) else OPEN_RENDEZVOUS

    cdef int lacks(self, Cell* cell, vector[const Text*]* names) except -1 nogil:
        cdef const Text* name
        cdef size_t at
        if self.awaits_activation(cell):
            names.push_back(self.plan.slots[self.plan.activation_slot])
        for at in range(self.plan.demand_count):
            name = self.plan.slots[self.plan.demand_slots[at]]
            if slots_of(cell)[self.plan.demand_slots[at]].form == ABSENT and not is_among(name, names):
                names.push_back(name)
        return 0

    cdef int save_cell(self, Turn turn, Cell* rendezvous, Saver saver) except -1:
        cdef size_t position, slot
        saver.number(rendezvous.flags & FIRED != 0)
        if rendezvous.flags & FIRED:
            return 0
        saver.number(rendezvous.since)
        saver.number(not self.awaits_activation(rendezvous))
        saver.number(rendezvous.flags & REPEATING != 0)
        saver.number(rendezvous.touched)
        for position in range(rendezvous.touched):
            slot = slot_touched(rendezvous, position, self.plan.slot_count)
            saver.number(slot)
            saver.value(slots_of(rendezvous)[slot])
        saver.number(rendezvous.flags & ATTEMPTING != 0)
        if rendezvous.flags & ATTEMPTING:
            saver.value(self.attempt_of(rendezvous).uid)
            saver.number(self.attempt_of(rendezvous).waiting)
            saver.number(self.attempt_of(rendezvous).since if self.attempt_of(rendezvous).waiting else 0)
        return 0

    cdef int restore_cell(self, Turn turn, uint32_t key, Restorer restorer) except -1:
        cdef int64_t _position, slot
        if restorer.number(1):
            self.reopen(turn, key, sizeof(Cell), 0).flags = FIRED
            return 0
        cdef Cell* rendezvous = self.reopen(turn, key, self.cell_size, restorer.offset())
        rendezvous.flags |= ACTIVATED * restorer.number(1)
        rendezvous.flags |= REPEATING * restorer.number(self.plan.fires != ONCE)
        for _position in range(restorer.number()):
            slot = restore_touch(rendezvous, self.plan.slot_count, restorer)
            slots_of(rendezvous)[slot] = restorer.value()
            require(slots_of(rendezvous)[slot].form != ABSENT)
        if not restorer.number(self.plan.fires == UNTIL_SUCCESS):
            return 0
        cdef Attempt* attempt = self.attempt_of(rendezvous)
        rendezvous.flags |= ATTEMPTING
        attempt.uid = restorer.value()
        attempt.waiting = restorer.number(UINT32_MAX)
        attempt.since = restorer.offset()
        return require(attempt.uid.form == ABSENT or is_string(&attempt.uid))


cdef inline bint is_among(const Text* name, vector[const Text*]* names) noexcept nogil:
    return find(names.begin(), names.end(), name) != names.end()


cdef inline bint reaches(const Value* grade, const Gate* gate) except -1 nogil:
    if fabs(gate.min_grade) < 1e15:  # beyond that, a double may not tell two integers apart
        return double_of(grade) >= gate.min_grade
    return reaches_exactly(grade, gate)


cdef bint reaches_exactly(const Value* grade, const Gate* gate) except -1 with gil:
    return decode(grade) >= decode(&gate.min_grade_value)


cdef int word_rejection(Turn turn, const Gate* gate, const Value* grade, Value* reason) except -1 nogil:
    if grade.form != ABSENT and not (is_number(grade) and is_worded_as_spelled(grade)):
        return word_rare_rejection(turn, gate, grade, reason)
    cdef char* out = turn.buffer.restart(gate.before_grade.size + NUMBER_BYTES + gate.after_grade.size)
    out = put_text(out, gate.before_grade) - 1
    out = put_literal(out, b"undefined") if grade.form == ABSENT else put_float(out, double_of(grade))
    out -= 2 * starts_with(out - 2, b".0")
    turn.buffer.cut(put_padded(out, gate.after_grade.start + 1, gate.after_grade.size - 1))
    return turn.keep_string(reason)


cdef inline bint is_worded_as_spelled(const Value* number) noexcept nogil:
    """As a float, but for a final ".0"."""
    return first_byte(number) != c'-' and double_of(number) < 1e15


cdef int word_rare_rejection(Turn turn, const Gate* gate, const Value* grade, Value* reason) except -1 with gil:
    reason[0] = keep_plain(turn.arena, rejection(decode(&gate.name), decode(grade), decode(&gate.min_grade_value)))
    return 0
