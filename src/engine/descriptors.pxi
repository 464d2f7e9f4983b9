# Bind descriptors (Volume 06): what all share, and those that emit.

@cython.internal
cdef class Descriptor(Unit):
    """By itself, one that nothing wakes: what a survey makes of a registration that it cannot follow."""

    cdef const DescriptorPlan* plan
    cdef uint64_t intentions  # carried on by whatever replaces it (ruling 12)
    cdef bint woken  # of a bind; an upgrade carries it on

    cdef const Interest* interest_in(self, const Text* knot) noexcept nogil:
        cdef size_t at
        for at in range(0 if self.plan == NULL or self.is_removed else self.plan.interest_count):
            if same_text(self.plan.interests[at].knot, knot):
                return self.plan.interests + at
        return NULL

    cdef PyObject* in_charge(self, Turn turn, const Text* knot) except NULL nogil:
        """The definition that is to act on the readiness in hand."""
        cdef PyObject* holder = self.holder(turn)
        if holder != <PyObject*>self and (<OperatorBind>holder).is_open((<Unit>holder).find_cell(turn)):
            return holder
        return <PyObject*>self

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
            unit = <object>(<Unit>unit).holder(turn)
            knot = unit if isinstance(unit, LocalKnot) else None
            if knot is not None and same_text(turn.names.text(knot.name), source) and not knot.plan.resets:
                if knot.find_cell(turn) != NULL:
                    turn.spoiled.push_back(knot.number)
                    more["clewOf"] = decode_name(source)
        return turn.fail_as(self.actor(turn), reason, dropped, None, more)

    cdef int save(self, Saver saver) except -1:
        saver.number(self.intentions)
        return saver.number(self.woken)

    cdef int restore(self, Restorer restorer) except -1:
        self.intentions = restorer.number()
        self.woken = restorer.number(1)
        return 0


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
