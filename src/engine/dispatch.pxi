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
    vector[Subscription] subscriptions  # to the knot of this name, in order of registration
    uint32_t knot  # the unit number of the knot with this id, plus one
    uint32_t descriptor  # likewise
    bint claimed  # a controller takes facts of this type


cdef inline uint64_t equality_hash(const Text* field, const Value* value) noexcept nogil:
    """The same for all the spellings of one number."""
    cdef double number
    cdef uint64_t hashed_value = 0
    if is_number(value):
        number = double_of(value) + 0.0  # which makes minus zero plain zero
        hashed_value = load8(<const char*>&number)
    elif value.form == TEXT and value.depth == 0:
        hashed_value = hash_bytes(<const char*>value.at, value.size)
    return fold_multiply(hashed_value ^ HASH_KEY_A, field.hash ^ HASH_KEY_B)


cdef bint tests_same_fields(const RulePlan* ours, const RulePlan* theirs) noexcept nogil:
    cdef size_t our = 0, their = 0
    while True:
        while our < ours.clause_count and not ours.clauses[our].equals:
            our += 1
        while their < theirs.clause_count and not theirs.clauses[their].equals:
            their += 1
        if our == ours.clause_count or their == theirs.clause_count:
            return our == ours.clause_count and their == theirs.clause_count
        if not same_text(ours.clauses[our].field, theirs.clauses[their].field):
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
        cdef Value value
        cdef size_t at
        for at in range(rule.clause_count):
            if rule.clauses[at].equals:
                if rule.clauses[at].spelling_count == 0:
                    return 0
                value = string_value(rule.clauses[at].spellings[0])
                wanted += equality_hash(rule.clauses[at].field, &value)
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

    cdef inline vector[uint32_t]* candidates(self, uint32_t fact_type, const Value* data) except? NULL nogil:
        """Unit numbers in order of registration; valid until the next call."""
        cdef Route* route = self.find(fact_type)
        if route == NULL:
            return &self.omnivores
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
                if shape.clauses[clause].equals:
                    value = member_of(data, shape.clauses[clause].field)
                    offered += equality_hash(shape.clauses[clause].field, &value)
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

    cdef void unsubscribe(self, uint32_t knot, uint32_t unit) noexcept nogil:
        cdef vector[Subscription]* subscriptions = &self.by_name[knot].subscriptions
        cdef size_t at = 0
        while subscriptions[0][at].unit != unit:
            at += 1
        subscriptions.erase(subscriptions.begin() + at)
