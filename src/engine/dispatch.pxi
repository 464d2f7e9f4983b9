# The dispatch index: from a fact to the few knots that might accept it, and from a readiness to its binds.
#
# A knot checks its own rules again, so the index may offer too much, but never too little. That lets
# it ignore hash collisions, and what a knot asked for before it was registered again.

cdef struct Subscription:
    uint32_t unit  # the descriptor's number
    const Interest* interest  # what the readiness does to it


cdef struct Route:  # all that hangs on one name; empty and zero at first
    vector[uint32_t] knots  # with a rule for this fact type that has no `equals`; ascending
    vector[const RulePlan*] shapes  # a rule for each set of fields that `equals` clauses test on this type
    vector[uint32_t] watches  # on this type, that have not yet seen their field
    vector[Subscription] subscriptions  # to the knot of this name, in order of registration
    uint32_t knot  # the unit number of the knot with this id, plus one
    uint32_t descriptor  # likewise
    bint closes  # a fact of this type finishes its key
    bint claimed  # a controller takes facts of this type


cdef struct Watch:  # for a field that a `where` tests on one type, until a fact has it
    uint32_t fact_type  # the number of its name
    const Field* field  # of the clause
    uint64_t missed  # facts so far that did not
    bint seen  # one did


cdef inline bint is_indexed(const ClausePlan* clause) noexcept nogil:
    """Whether it needs its field to equal one value."""
    return clause.operator == AMONG and clause.wanted and chain_length(&clause.values.items) == 1


cdef inline uint64_t equality_hash(const Field* field, const Value* value) except? 0 nogil:
    return fold_multiply((0 if value.depth else hash_value(value)) ^ HASH_KEY_A, field.name.hash ^ HASH_KEY_B)


cdef bint tests_same_fields(const RulePlan* ours, const RulePlan* theirs) noexcept nogil:
    cdef size_t our = 0, their = 0
    while True:
        while our < ours.clause_count and not is_indexed(ours.clauses + our):
            our += 1
        while their < theirs.clause_count and not is_indexed(theirs.clauses + their):
            their += 1
        if our == ours.clause_count or their == theirs.clause_count:
            return our == ours.clause_count and their == theirs.clause_count
        if not is_same_field(&ours.clauses[our].field, &theirs.clauses[their].field):
            return False
        our += 1
        their += 1


cdef int add_in_order(vector[uint32_t]* units, uint32_t unit) except -1 nogil:
    cdef size_t at = lower_bound(units.begin(), units.end(), unit) - units.begin()
    if at == units.size() or units[0][at] != unit:
        units.insert(units.begin() + at, unit)
    return 0


@cython.final
@cython.no_gc
@cython.internal
cdef class Routes:
    cdef vector[Route] by_name
    cdef unordered_map[uint64_t, vector[uint32_t]] by_values  # knots, by a hash of all that a rule needs equal
    cdef vector[uint32_t] omnivores  # knots that must see every fact
    cdef vector[uint32_t] found
    cdef vector[Watch] watches
    cdef set watched  # the type, name and path of each; None before the first

    cdef inline Route* find(self, uint32_t name) noexcept nogil:
        return &self.by_name[name] if name < self.by_name.size() else NULL

    cdef inline Route* reach(self, uint32_t name) except NULL nogil:
        """Valid until the next call."""
        if name >= self.by_name.size():
            self.by_name.resize(max(name + 1, 8u))
        return &self.by_name[name]

    cdef int add_rule(self, uint32_t unit, uint32_t fact_type, const RulePlan* rule) except -1 nogil:
        cdef Route* route = self.reach(fact_type)
        cdef uint64_t wanted = fact_type
        cdef bint has_equals = False
        cdef size_t at
        for at in range(rule.clause_count):
            if is_indexed(rule.clauses + at):
                wanted += equality_hash(&rule.clauses[at].field, only_value(rule.clauses + at))
                has_equals = True
        if not has_equals:
            return add_in_order(&route.knots, unit)
        cdef pair[uint64_t, vector[uint32_t]] entry
        entry.first = wanted
        self.by_values.insert(entry)  # `[]` cannot raise MemoryError
        add_in_order(&self.by_values[wanted], unit)
        for at in range(route.shapes.size()):
            if tests_same_fields(route.shapes[at], rule):
                return 0
        route.shapes.push_back(rule)
        return 0

    cdef int watch_fields(self, uint32_t fact_type, const RulePlan* rule) except -1:
        cdef const Field* field
        cdef size_t at, step
        for at in range(rule.clause_count):
            field = &rule.clauses[at].field
            path = [decode_name(field.path[step]) for step in range(field.step_count)]
            self.watched = self.watched or set()
            if (watch := (fact_type, decode_name(field.name), *path)) not in self.watched:
                self.watched.add(watch)
                self.watches.push_back(Watch(fact_type, field, 0, False))
                self.reach(fact_type).watches.push_back(self.watches.size() - 1)
        return 0

    cdef void look_for_fields(self, Route* route, const Value* data) noexcept nogil:
        """Here and not in the knots, since the index keeps a fact from those that want a field it lacks."""
        cdef Watch* watch
        cdef size_t at
        for at in reversed(range(route.watches.size())):
            watch = &self.watches[route.watches[at]]
            watch.seen = value_in(data, watch.field).form != ABSENT
            watch.missed += not watch.seen
            if watch.seen:
                route.watches[at] = route.watches.back()
                route.watches.pop_back()

    cdef void note_seen(self, uint32_t watch) noexcept:
        cdef vector[uint32_t]* watches = &self.find(self.watches[watch].fact_type).watches
        self.watches[watch].seen = True
        watches.erase(find(watches.begin(), watches.end(), watch))

    cdef inline vector[uint32_t]* candidates(self, uint32_t fact_type, const Value* data) except? NULL nogil:
        """Unit numbers in order of registration; valid until the next call."""
        cdef Route* route = self.find(fact_type)
        if route == NULL:
            return &self.omnivores
        if not route.watches.empty():
            self.look_for_fields(route, data)
        if route.shapes.empty() and self.omnivores.empty():
            return &route.knots
        return self.gather(route, fact_type, data)

    cdef vector[uint32_t]* gather(self, Route* route, uint32_t fact_type, const Value* data) except NULL nogil:
        cdef unordered_map[uint64_t, vector[uint32_t]].iterator entry
        cdef const RulePlan* shape
        cdef uint64_t offered
        cdef Value value
        cdef size_t at, clause
        self.found.clear()
        self.offer(&route.knots)
        self.offer(&self.omnivores)
        for at in range(route.shapes.size()):
            shape = route.shapes[at]
            offered = fact_type
            for clause in range(shape.clause_count):
                if is_indexed(shape.clauses + clause):
                    value = value_in(data, &shape.clauses[clause].field)
                    offered += equality_hash(&shape.clauses[clause].field, &value)
            entry = self.by_values.find(offered)
            if entry != self.by_values.end():
                self.offer(&dereference(entry).second)
        if self.found.size() > 1:
            sort(self.found.begin(), self.found.end())
            self.found.erase(unique(self.found.begin(), self.found.end()), self.found.end())
        return &self.found

    cdef inline int offer(self, vector[uint32_t]* units) except -1 nogil:
        cdef size_t at
        for at in range(units.size()):
            self.found.push_back(units[0][at])
        return 0

    cdef int subscribe(self, uint32_t knot, uint32_t unit, const Interest* interest) except -1 nogil:
        """Once for all the definitions of a unit, which come in a row."""
        cdef vector[Subscription]* subscriptions = &self.reach(knot).subscriptions
        if subscriptions.empty() or subscriptions.back().unit != unit:
            subscriptions.push_back(Subscription(unit, interest))
        return 0

    cdef void unsubscribe(self, uint32_t knot, uint32_t unit) noexcept nogil:
        cdef vector[Subscription]* subscriptions = &self.by_name[knot].subscriptions
        cdef size_t at = 0
        while at < subscriptions.size() and subscriptions[0][at].unit != unit:
            at += 1
        if at < subscriptions.size():
            subscriptions.erase(subscriptions.begin() + at)
