# The deterministic strategy (Volume 05 §4): slots, and a condition on them.

@cython.final
@cython.internal
cdef class DeterministicKnot(LocalKnot):
    cdef int take(self, Turn turn) except -1 nogil:
        if not self.plan.winds_at_once:
            return self.take_admitted(turn)
        cdef Cell* clew = NULL
        cdef Value value
        cdef size_t rule
        for rule in range(self.plan.rule_count):
            if self.accepts(turn, rule):
                clew, value = self.hold_cell(turn), self.collect(turn, rule)
                self.wind(turn, clew, rule, &value)
        return clew != NULL and self.conclude(turn, clew, self.test(clew), &turn.cause)

    cdef int take_admitted(self, Turn turn) except -1 nogil:
        cdef Cell* clew = NULL
        cdef bint accepted = self.admit(turn, &clew)
        cdef size_t at
        for at in range(self.winding_count):
            self.wind(turn, clew, self.windings[at].rule, &self.windings[at].value)
        return self.conclude(turn, clew, self.test(clew), &turn.cause) if self.winding_count else accepted

    cdef inline int wind(self, Turn turn, Cell* clew, size_t number, const Value* value) except -1 nogil:
        cdef int reducer = self.plan.rules[number].reducer
        if reducer > APPEND and value.form == ABSENT:
            return 0
        cdef Value* slot = touch_slot(clew, self.plan.rules[number].slot, self.plan.slot_count)
        if reducer == APPEND:
            return append_item(turn.arena, slot, present_or(value, JSON_NULL))
        if slot.form != ABSENT and reducer == LATEST:
            self.tallies[number].overwritten += 1
        slot[0] = value[0]
        if value.form == ABSENT:
            slot.count = 1
        return 0

    cdef inline int test(self, Cell* clew) except -1 nogil:
        if clew.touched < self.plan.least_touched:
            return FAILS
        return evaluate(self.plan.condition, slots_of(clew), &self.misfit)

    cdef int understanding(self, Turn turn, Cell* clew, Value* snapshot) except -1 nogil:
        """The slots in the order of first touch, and then the reducers that are still empty."""
        if self.plan.empty_values == NULL:
            return snapshot_slots(turn.arena, clew, self.plan.slots, self.plan.slot_count, snapshot)
        cdef const uint16_t* order = <uint16_t*>(slots_of(clew) + self.plan.slot_count)
        cdef Member* members = new_members(turn.arena, self.plan.slot_count)
        cdef size_t at, filled = 0
        for at in range(clew.touched):
            members[filled] = Member(self.plan.slots[order[at]], slots_of(clew)[order[at]])
            spell_binary(turn.arena, &members[filled].value)
            filled += members[filled].value.form != ABSENT
        for at in range(self.plan.slot_count):
            if self.plan.empty_values[at] != NULL and slots_of(clew)[at].form == ABSENT:
                members[filled] = Member(self.plan.slots[at], string_value(self.plan.empty_values[at]))
                filled += 1
        snapshot[0] = object_over(members, filled)
        return 0

    cdef str reason(self, Cell* cell):
        return "condition"

    cdef int lacks(self, Cell* cell, vector[const Text*]* names) except -1 nogil:
        return find_lacks(self.plan.condition, slots_of(cell), names)

    cdef inline int reducer_of(self, size_t slot) noexcept:
        cdef const RulePlan* rule = self.plan.rules + slot  # no earlier one can fill it
        while rule.slot != slot:
            rule += 1
        return rule.reducer

    cdef int save_clew(self, Cell* clew, Saver saver) except -1:
        cdef size_t position, slot
        saver.number(clew.touched)
        for position in range(clew.touched):
            slot = slot_touched(clew, position, self.plan.slot_count)
            saver.number(slot)
            if self.reducer_of(slot) == APPEND:
                saver.chain(slots_of(clew) + slot)
            else:
                saver.value(slots_of(clew)[slot])
        return 0

    cdef int restore_clew(self, Turn turn, Cell* clew, Restorer restorer) except -1:
        cdef int64_t _position, slot
        cdef Value value
        cdef int reducer
        for _position in range(restorer.number()):
            slot = restore_touch(clew, self.plan.slot_count, restorer)
            reducer = self.reducer_of(slot)
            value = restorer.chain(False) if reducer == APPEND else restorer.value()
            require(reducer == LATEST or not is_null(&value))
            require(reducer < COUNT or is_number(&value) or (reducer > SUM and is_string(&value)))
            value.count = value.form == ABSENT
            slots_of(clew)[slot] = value
        return 0
