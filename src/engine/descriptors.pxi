# Bind descriptors (Volume 06).

@cython.internal
cdef class Descriptor(Unit):
    """By itself, one that nothing wakes: what a survey makes of a registration that it cannot follow."""

    cdef const DescriptorPlan* plan
    cdef uint64_t intentions  # carried on by whatever replaces it (ruling 12)

    cdef int execute(self, Turn turn, const Interest* interest) except -1 nogil:
        """Act on the readiness in hand."""
        return 0

    cdef object actor(self, Turn turn):
        return defects.descriptor(decode_name(turn.names.text(self.name)))

    cdef int fail_with(self, Turn turn, str reason, str dropped, const Text* source) except -1:
        """`source` is the knot whose readiness was too much. If it never resets, each later one would be too."""
        cdef Knot knot
        more = {}
        for unit in turn.units:
            knot = unit if isinstance(unit, LocalKnot) else None
            if knot is not None and same_text(turn.names.text(knot.name), source) and not knot.plan.resets:
                if knot.find_cell(turn) != NULL:
                    turn.spoiled.push_back(knot.number)
                    more["clewOf"] = decode_name(source)
        return turn.fail_as(self.actor(turn), reason, dropped, None, more)


@cython.final
@cython.internal
cdef class EmitDescriptor(Descriptor):
    cdef uint32_t writes

    cdef int execute(self, Turn turn, const Interest* interest) except -1 nogil:
        cdef Member* members = new_members(turn.arena, 2)
        members[0] = Member(TRIGGERED_BY, self.plan.triggered_by)
        members[1] = Member(UNDERSTANDING, turn.body)
        return turn.emit(self, FACT, self.writes, object_over(members, 2), turn.cause)

    cdef int refuse(self, Turn turn, str reason, bint too_deep) except -1:
        return self.fail_with(turn, reason, "publication", self.plan.interests.knot)


@cython.final
@cython.internal
cdef class OperatorBind(Descriptor):
    cdef bint woken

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
        if self.awaits_activation(rendezvous) or rendezvous.touched < self.plan.slot_count:
            return 0
        if not self.reject(turn, rendezvous):
            self.project(turn, rendezvous)
        # It never fires again on this key, and that is all it needs to remember.
        turn.cells.close(turn.row.key, rendezvous)
        rendezvous = turn.cells.open(turn.row.key, self.number, sizeof(Cell), turn.offset)
        rendezvous.generation, rendezvous.flags = self.generation, FIRED
        return 0

    cdef inline bint awaits_activation(self, Cell* rendezvous) noexcept nogil:
        return self.plan.activation_slot != NO_SLOT and not rendezvous.flags & ACTIVATED

    cdef bint reject(self, Turn turn, Cell* rendezvous) except -1 nogil:
        """Publish the verdict of the first gate that fails, if one does."""
        cdef const Gate* gate
        cdef Member* members
        cdef Value grade
        cdef size_t at
        for at in range(self.plan.gate_count):
            gate = self.plan.gates + at
            grade = absent() if gate.slot == NO_SLOT else member_of(slots_of(rendezvous) + gate.slot, GRADE)
            if is_number(&grade) and reaches(&grade, gate):
                continue
            members = new_members(turn.arena, 2)
            members[0] = Member(BIND_ID, string_value(turn.names.text(self.name)))
            members[1].name = REASON
            word_rejection(turn, gate, &grade, &members[1].value)
            turn.emit(self, FACT, turn.name(BIND_REJECTED), object_over(members, 2), turn.cause)
            return True
        return False

    cdef int project(self, Turn turn, Cell* rendezvous) except -1 nogil:
        cdef size_t count = 5 + (self.plan.schema.form != ABSENT)
        cdef Member* members = new_members(turn.arena, count)
        members[0] = Member(BIND_ID, string_value(turn.names.text(self.name)))
        members[1].name = UID
        turn.mint_uid(self.name, self.intentions + 1, &members[1].value)
        members[2] = Member(INSTRUCTION, self.plan.instruction)
        members[3].name = SCOPE
        snapshot_slots(turn.arena, rendezvous, self.plan.slots, self.plan.slot_count, &members[3].value)
        members[4] = Member(SCHEMA, self.plan.schema)
        members[count - 1] = Member(EMIT, self.plan.emit)
        self.intentions += turn.emit(self, FACT, turn.name(SERVICE_REQUEST), object_over(members, count), turn.cause)
        return 0

    cdef int refuse(self, Turn turn, str reason, bint too_deep) except -1:
        cdef Value* scope = slots_of(self.find_cell(turn))
        cdef const Interest* interest
        cdef size_t at
        cdef int slot
        sources = []
        for at in range(self.plan.interest_count):
            interest = self.plan.interests + at
            for slot in {interest.activation_slot, interest.demand_slot} - {NO_SLOT}:
                extent = scope[slot].depth if too_deep else scope[slot].size
                sources.append((extent, decode_name(interest.knot), at))
        turn.spoiled.push_back(self.number)
        return self.fail_with(turn, reason, "rendezvous", self.plan.interests[<size_t>max(sources)[2]].knot)

    cdef int state(self, Cell* cell) noexcept nogil:
        return AT_REST if cell.flags & FIRED else OPEN_RENDEZVOUS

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
