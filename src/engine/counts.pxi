# What the rules of a topology have met, so that a run can say when a field was never there.

cdef object counts_of(Topology topology):
    """RuleCounts."""
    cdef const RuleTally* tally
    cdef Knot knot
    cdef size_t at
    counts = Counter()
    for knot in planned_knots(topology):
        knot_id = decode_name(topology.turn.names.text(knot.name))
        for at in range(knot.plan.rule_count):
            tally, number = knot.tallies + at, knot.plan.rules[at].number
            counts["wound", knot_id, number] += tally.wound
            counts["lacking", knot_id, number] += tally.lacking
            counts["unidentified", knot_id, number] += tally.unidentified
            counts["overwritten", knot_id, number] += tally.overwritten
    for watch in topology.routes.watches:
        fact_type, field = decode_name(topology.turn.names.text(watch.fact_type)), decode_name(watch.field.name)
        counts["missed", fact_type, field] += watch.missed
        counts["seen", fact_type, field] += watch.seen
    return +counts


cdef int forget_counts(Topology topology) except -1:
    cdef Knot knot
    cdef size_t at
    for knot in planned_knots(topology):
        memset(knot.tallies, 0, knot.plan.rule_count * sizeof(RuleTally))
    for at in range(topology.routes.watches.size()):
        topology.routes.watches[at].missed = 0
    return 0


cdef list planned_knots(Topology topology):
    return [unit for unit in topology.units if isinstance(unit, Knot) and (<Knot>unit).plan != NULL]
