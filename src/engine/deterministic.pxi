# The deterministic strategy (Volume 05 §4): slots, and a condition on them.

@cython.final
@cython.internal
cdef class DeterministicKnot(LocalKnot):
    cdef int wind(self, Turn turn, Cell* clew, const RulePlan* rule) except -1 nogil:
        cdef Value delta = turn.body if rule.field == NULL else member_of(&turn.body, rule.field)
        cdef Value* slot = touch_slot(clew, rule.slot, self.plan.slot_count)
        if rule.append:
            return append_item(turn.arena, slot, present_or(&delta, JSON_NULL))
        slot[0] = delta
        slot.count |= delta.form == ABSENT
        return 0

    cdef bint test(self, Turn turn, Cell* clew, Cause* cause) except -1 nogil:
        cdef size_t at
        for at in range(self.plan.check_count):
            if is_null(slots_of(clew) + self.plan.checks[at].slot) == self.plan.checks[at].present:
                return False
        return True

    cdef int understanding(self, Turn turn, Cell* clew, Value* snapshot) except -1 nogil:
        return snapshot_slots(turn.arena, clew, self.plan.slots, self.plan.slot_count, snapshot)

    cdef str reason(self, Cell* cell):
        return "condition"

    cdef int lacks(self, Cell* cell, vector[const Text*]* names) except -1 nogil:
        cdef size_t at
        for at in range(self.plan.check_count):
            if self.plan.checks[at].present and is_null(slots_of(cell) + self.plan.checks[at].slot):
                names.push_back(self.plan.slots[self.plan.checks[at].slot])
        return 0
