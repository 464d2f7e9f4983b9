# Bind descriptors (Volume 06).

@cython.internal
cdef class Descriptor(Unit):
    """By itself, one that nothing wakes: what a survey makes of a registration that it cannot follow."""

    cdef const DescriptorPlan* plan
    cdef uint64_t intentions  # carried on by whatever replaces it (ruling 12)

    cdef int execute(self, Wave wave, const Interest* interest) except -1 nogil:
        """Act on the readiness in hand."""
        return 0

    cdef Cell* renew_cell(self, Wave wave, Cell* stale) except NULL nogil:
        return wave.lanes.reopen(wave.row.key, stale, self.cell_size)

    cdef str label(self, Wave wave):
        return defects.descriptor_label(decode_name(wave.names.text(self.name)))


@cython.final
@cython.internal
cdef class EmitDescriptor(Descriptor):
    cdef uint32_t writes

    cdef int execute(self, Wave wave, const Interest* interest) except -1 nogil:
        if wave.mode == OBSERVING:
            return 0
        cdef Member* members = new_members(wave.arena, 2)
        members[0] = Member(TRIGGERED_BY, self.plan.triggered_by)
        members[1] = Member(UNDERSTANDING, wave.body)
        return wave.emit(self, FACT, self.writes, object_over(members, 2), wave.cause)


@cython.final
@cython.internal
cdef class OperatorBind(Descriptor):
    cdef bint woken

    cdef int execute(self, Wave wave, const Interest* interest) except -1 nogil:
        cdef Cell* rendezvous = self.hold_cell(wave)
        self.woken = True
        if rendezvous.flags & FIRED:
            if rendezvous.tally == 0:
                rendezvous.tally_since = wave.offset
            rendezvous.tally += 1
            return 0
        if interest.activation_slot != NO_SLOT:
            rendezvous.flags |= ACTIVATED
            touch_slot(rendezvous, interest.activation_slot, self.plan.slot_count)[0] = wave.body
        if interest.demand_slot != NO_SLOT:
            touch_slot(rendezvous, interest.demand_slot, self.plan.slot_count)[0] = wave.body
        if self.awaits_activation(rendezvous) or rendezvous.touched < self.plan.slot_count:
            return 0
        if wave.mode != OBSERVING and not self.reject(wave, rendezvous):
            self.project(wave, rendezvous)
        # It never fires again on this key, and that is all it needs to remember.
        wave.lanes.reopen(wave.row.key, rendezvous, sizeof(Cell)).flags = HOLDING | FIRED
        return 0

    cdef inline bint awaits_activation(self, Cell* rendezvous) noexcept nogil:
        return self.plan.activation_slot != NO_SLOT and not rendezvous.flags & ACTIVATED

    cdef bint reject(self, Wave wave, Cell* rendezvous) except -1 nogil:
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
            members = new_members(wave.arena, 2)
            members[0] = Member(BIND_ID, string_value(wave.names.text(self.name)))
            members[1].name = REASON
            word_rejection(wave, gate, &grade, &members[1].value)
            wave.emit(self, FACT, wave.name(BIND_REJECTED), object_over(members, 2), wave.cause)
            return True
        return False

    cdef int project(self, Wave wave, Cell* rendezvous) except -1 nogil:
        cdef size_t count = 5 + (self.plan.schema.form != ABSENT)
        cdef Member* members = new_members(wave.arena, count)
        self.intentions += 1
        members[0] = Member(BIND_ID, string_value(wave.names.text(self.name)))
        members[1].name = UID
        wave.mint_uid(self.name, self.intentions, &members[1].value)
        members[2] = Member(INSTRUCTION, self.plan.instruction)
        members[3].name = SCOPE
        snapshot_slots(wave.arena, rendezvous, self.plan.slots, self.plan.slot_count, &members[3].value)
        members[4] = Member(SCHEMA, self.plan.schema)
        members[count - 1] = Member(EMIT, self.plan.emit)
        return wave.emit(self, FACT, wave.name(SERVICE_REQUEST), object_over(members, count), wave.cause)

    cdef int state(self, Cell* cell) noexcept nogil:
        return AT_REST if cell.flags & FIRED else OPEN_RENDEZVOUS

    cdef tuple lacks(self, Cell* cell):
        slots = [self.plan.activation_slot] if self.awaits_activation(cell) else []
        for at in range(self.plan.demand_count):
            if slots_of(cell)[self.plan.demand_slots[at]].form == ABSENT:
                slots.append(self.plan.demand_slots[at])
        return tuple([decode_name(self.plan.slots[slot]) for slot in dict.fromkeys(slots)])


cdef inline bint reaches(const Value* grade, const Gate* gate) except -1 nogil:
    if fabs(gate.min_grade) < 1e15:  # beyond that, a double may not tell two integers apart
        return double_of(grade) >= gate.min_grade
    return reaches_exactly(grade, gate)


cdef bint reaches_exactly(const Value* grade, const Gate* gate) except -1 with gil:
    return decode(grade) >= decode(&gate.min_grade_value)


cdef int word_rejection(Wave wave, const Gate* gate, const Value* grade, Value* reason) except -1 nogil:
    if grade.form != ABSENT and not (is_number(grade) and is_worded_as_spelled(grade)):
        return word_rare_rejection(wave, gate, grade, reason)
    cdef char* out = wave.buffer.restart(gate.before_grade.size + NUMBER_BYTES + gate.after_grade.size)
    out = put_text(out, gate.before_grade) - 1
    out = put_literal(out, b"undefined") if grade.form == ABSENT else put_value(out, grade)
    out -= 2 * starts_with(out - 2, b".0")
    wave.buffer.cut(put_padded(out, gate.after_grade.start + 1, gate.after_grade.size - 1))
    return wave.keep_string(reason)


cdef inline bint is_worded_as_spelled(const Value* number) noexcept nogil:
    """But for a final ".0"."""
    return first_byte(number) != c'-' and memchr(number.at, c'+', number.size) == NULL


cdef int word_rare_rejection(Wave wave, const Gate* gate, const Value* grade, Value* reason) except -1 with gil:
    reason[0] = keep_plain(wave.arena, rejection(decode(&gate.name), decode(grade), decode(&gate.min_grade_value)))
    return 0
