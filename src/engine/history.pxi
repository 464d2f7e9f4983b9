# Carrying a log on: telling its seeds from its derived tuples, and checking those against the machine.
#
# Units take tuples in log order however the seeds were batched, so a replay derives exactly what the run
# did. The log must then show those tuples in that order, with seeds only before the first of each run.

@cython.final
@cython.internal
cdef class History:
    cdef Topology topology
    cdef Tape tape
    cdef deque[Derived]* owed  # derived, but not yet seen on the log
    cdef bint deriving  # this run's seeds are over
    cdef unordered_map[size_t, Claimed] asked  # the open intentions, whose answers carry their waves on
    cdef Claimed latest  # or rather the newest of them, until another comes or its account could be freed
    cdef bint has_latest
    cdef Buffer ours
    cdef Buffer theirs

    def __cinit__(self, Topology topology):
        self.topology = topology
        self.tape = topology.turn.tape
        self.ours, self.theirs = Buffer(), Buffer()
        self.owed = new deque[Derived]()

    def __dealloc__(self):
        del self.owed

    cdef void finish(self) noexcept:
        for entry in self.asked:
            let_go(&entry.second.account)

    cdef inline int check(self, Turn turn, int64_t answers) except -1 nogil:
        """Find the cause of the tuple in hand, which `answers` the intention at that offset or NOWHERE."""
        cdef const Row* row = turn.row
        cdef size_t offset = turn.offset
        if answers != NOWHERE:
            self.take_answer(turn, answers)
        if not self.is_emittable(row):
            self.refuse(offset)
        elif not self.owed.empty() and self.same_rows(&self.owed.front().row, row):
            turn.descend(&self.owed.front().cause)
            self.owed.pop_front()
            self.deriving = True
        elif self.owed.empty() and not self.looks_derived(row):
            self.deriving = False
        elif self.deriving or self.looks_derived(row):
            self.refuse(offset)
        return 0

    cdef inline int take_answer(self, Turn turn, size_t intention) except -1 nogil:
        cdef Cause cause
        if self.has_latest and self.latest.offset == intention:
            cause, self.has_latest = self.latest.cause, False
        elif self.asked.count(intention):
            cause = self.asked[intention].cause
            let_go(&self.asked[intention].account)
            self.asked.erase(intention)
        else:
            return 0
        cause = answered(cause, self.tape.payload_size(turn.row))
        turn.descend(&cause)
        return 0

    cdef inline int note_intention(self, Turn turn) except -1 nogil:
        self.file_latest(turn.guard)
        self.latest, self.has_latest = Claimed(turn.offset, turn.cause, NULL), True
        return 0

    cdef inline int file_latest(self, LoopGuard guard) except -1 nogil:
        if self.has_latest:
            self.latest.account, self.has_latest = guard.hold(self.latest.cause.seed), False
            self.asked.insert(pair[size_t, Claimed](self.latest.offset, self.latest))
        return 0

    cdef inline bint is_emittable(self, const Row* row) noexcept nogil:
        """A file may hold what no engine would take."""
        cdef Value data = body_of(row)
        if kind_of(row) < KNOT_READY:
            return row.key == NULL_KEY
        if self.tape.is_protocol(row, INFERENCE_RESPONSE):
            return is_valid_response(&data)
        return True

    cdef bint same_rows(self, const Row* ours, const Row* theirs) except -1 nogil:
        if ours.tag != theirs.tag or ours.key != theirs.key or ours.value.size != theirs.value.size:
            return False
        if time_of(ours) != time_of(theirs):
            return False
        return memcmp(spelling(self.ours, &ours.value), spelling(self.theirs, &theirs.value), ours.value.size) == 0

    cdef inline bint looks_derived(self, const Row* row) except -1 nogil:
        """Whether it speaks for a registered unit, as only that unit should."""
        cdef const Text* name = self.tape.name(row)
        cdef Route* route
        if kind_of(row) == KNOT_READY:
            route = self.topology.routes.find(name_of(row))
            if self.topology.refused is not None:  # the log goes on with a knot whose strategy was not given
                with gil:
                    if name_of(row) in self.topology.refused:
                        return True
            return route != NULL and route.knot != 0
        if kind_of(row) != FACT:
            return False
        if same_text(name, INFERENCE_REQUEST):
            route = self.route_named_in(row, KNOT_ID)
            if route == NULL or route.knot == 0 or (<Knot>self.topology.unit(route.knot - 1)).plan == NULL:
                return False
            return (<Knot>self.topology.unit(route.knot - 1)).plan.mode == THROUGH_WORLD
        if same_text(name, SERVICE_REQUEST) or same_text(name, BIND_REJECTED):
            route = self.route_named_in(row, BIND_ID)
            if route != NULL and route.descriptor != 0:
                return (<Descriptor>self.topology.unit(route.descriptor - 1)).plan.writes == NULL
        return False

    cdef Route* route_named_in(self, const Row* row, const Text* member) noexcept nogil:
        cdef Value data = body_of(row)
        cdef Value name = member_of(&data, member)
        if not is_string(&name):
            return NULL
        return self.topology.routes.find(self.tape.names.find(hashed(<const char*>name.at, name.size)))

    cdef int refuse(self, size_t offset) except -1 with gil:
        derived = None if self.owed.empty() else self.tape.line(&self.owed.front().row, -1)
        found = self.tape.line(self.tape.row(offset), -1)
        raise defects.not_reproduced(offset, found, derived, self.topology.turn.faults)


cdef inline const char* spelling(Buffer buffer, const Value* value) except NULL nogil:
    if value.form == TEXT:
        return <const char*>value.at
    put_value(buffer.restart(value.size), value)
    return buffer.start
