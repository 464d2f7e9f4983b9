# The deterministic strategy (Volume 05 §4): slots, and a condition on them.

@cython.final
@cython.internal
cdef class DeterministicKnot(LocalKnot):
    cdef int wind(self, Turn turn, Cell* clew, const Winding* winding) except -1 nogil:
        cdef const RulePlan* rule = self.plan.rules + winding.rule
        if rule.reducer > APPEND and winding.value.form == ABSENT:
            return 0
        cdef Value* slot = touch_slot(clew, rule.slot, self.plan.slot_count)
        if rule.reducer == APPEND:
            return append_item(turn.arena, slot, present_or(&winding.value, JSON_NULL))
        if slot.form != ABSENT and rule.reducer == LATEST:
            self.tallies[winding.rule].overwritten += 1
        slot[0] = winding.value
        slot.count |= slot.form == ABSENT
        return 0

    cdef int test(self, Turn turn, Cell* clew, Cause* cause) except -1 nogil:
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
