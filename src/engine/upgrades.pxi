# Upgrades (ruling 37): which definition a tuple goes to, the end of an upgrade, and what each definition holds.
#
# A changed unit keeps its number, so a key has one cell for all its definitions. The cell's generation tells which.

cdef const Text* NEST_UPGRADE = word(b"nest.upgrade")


cdef int rank(Topology topology, vector[uint32_t]* units) except -1 nogil:
    """Put them into `topology.ranked` in their order, each number in the low half."""
    cdef size_t at
    topology.ranked.clear()
    for at in range(units.size()):
        topology.ranked.push_back(topology.turn.cells.rank_of(units[0][at]) << 32 | units[0][at])
    sort(topology.ranked.begin(), topology.ranked.end())
    return 0


cdef bint offer_with_care(Topology topology, vector[uint32_t]* knots) except -1 nogil:
    """The fact in hand, after an upgrade or where the log shows a failure. Returns whether any knot accepted it."""
    cdef bint collected = False
    cdef PyObject* latest
    cdef PyObject* knot
    cdef size_t at
    rank(topology, knots)
    for at in range(topology.ranked.size()):
        latest = topology.unit(<uint32_t>topology.ranked[at])
        knot = (<Knot>latest).holder(topology.turn)
        if (<Knot>knot).is_removed:
            continue
        (<Knot>knot).step = (<Knot>latest).step  # to the guard they are one station
        collected |= (<Knot>knot).obey(topology.turn) if topology.turn.has_due else (<Knot>knot).take(topology.turn)
        (<Knot>latest).step = (<Knot>knot).step
        topology.drop_spoiled()
    return collected


cdef int wake_those_in_charge(Topology topology, uint32_t knot) except -1 nogil:
    cdef const Text* knot_id = topology.turn.names.text(knot)
    cdef const Interest* interest
    cdef Subscription subscription
    cdef PyObject* descriptor
    cdef size_t at
    for at in range(topology.routes.find(knot).subscriptions.size()):
        subscription = topology.routes.find(knot).subscriptions[at]
        descriptor, interest = topology.unit(subscription.unit), subscription.interest
        if (<Descriptor>descriptor).earlier is not None:
            descriptor = (<Descriptor>descriptor).in_charge(topology.turn, knot_id)
            interest = (<Descriptor>descriptor).interest_in(knot_id)
        if interest != NULL:
            (<Descriptor>descriptor).execute(topology.turn, interest)
            topology.drop_spoiled()
    return 0


cdef dict units_of(Topology topology):
    cdef Unit unit
    units = {}
    for unit in topology.units:
        if not isinstance(unit, Remark):
            kind = KINDS[<int>KNOT_DEFINED if isinstance(unit, Knot) else <int>DESCRIPTOR_DEFINED]
            units[kind, decode_name(topology.turn.names.text(unit.name))] = unit
    return units


cdef bint conclude_upgrade(Topology topology) except -1:
    """Returns whether the registration in hand is the conclusion of one."""
    from nest_fast.rules.upgrades import conclusion_of

    conclusion = conclusion_of(KINDS[kind_of(topology.turn.row)], decode(&topology.turn.body))
    if conclusion is None:
        return False
    units = units_of(topology)
    remove_units(topology, [units[unit] for unit in conclusion.removed if unit in units])
    order_units(topology, {(<Unit>units[unit]).number: at for at, unit in enumerate(conclusion.order) if unit in units})
    topology.needs_times = False
    for unit in planned_knots(topology):
        topology.needs_times |= (<Knot>unit).plan.expires_after > 0 and not (<Knot>unit).is_removed
    topology.turn.era += 1
    return True


cdef int remove_units(Topology topology, list units) except -1:
    """Each keeps only the keys on which it has fired, in case it comes back."""
    cdef Cells cells = topology.turn.cells
    cdef Unit unit, each
    cdef Cell* cell
    cdef size_t key
    for unit in units:
        for each in unit.definitions():
            each.is_removed = True
        if isinstance(unit, Descriptor):
            topology.unsubscribe(unit)
        for key in range(cells.count):
            cell = cells.find(key, unit.number)
            if cell != NULL and not cell.flags & (FIRED | REPEATING):
                if unit.definition_of(cell) != NULL:
                    (<Unit>unit.definition_of(cell)).release(cell)
                cells.close(key, cell)
            cell = cells.find(key, ASIDE | unit.number)
            if cell != NULL and isinstance(unit, Knot):
                cells.close(key, cell)
    return 0


cdef int order_units(Topology topology, dict places) except -1:
    """Those with a place go first, and the others keep their order."""
    cdef Cells cells = topology.turn.cells
    cdef vector[Subscription]* subscriptions
    cdef vector[Subscription] before
    cdef size_t name, at, last = max(places.values(), default=0) + 1
    order = sorted([(places.get(at, last), cells.rank_of(at), at) for at in range(<size_t>len(topology.units))])
    cells.ranks.resize(len(order))
    for at in range(cells.ranks.size()):
        cells.ranks[order[at][2]] = at
    for name in range(topology.routes.by_name.size()):
        subscriptions = &topology.routes.by_name[name].subscriptions
        before = subscriptions[0]
        order = sorted([(places.get(before[at].unit, last), at) for at in range(before.size())])
        for at in range(before.size()):
            subscriptions[0][at] = before[order[at][1]]
    order = sorted([(places.get(topology.persistent[at], last), at, topology.persistent[at])
                    for at in range(topology.persistent.size())])
    for at in range(topology.persistent.size()):
        topology.persistent[at] = order[at][2]
    return 0


cdef list declarations_of(Topology topology):
    from nest_fast.rules.upgrades import Declaration

    cdef Declared each
    return [Declaration(each.offset, KINDS[each.kind], decode(&each.payload)) for each in topology.declarations]


@cython.final
@cython.no_gc
@cython.internal
cdef class Held:
    """The counts of one `Holding`."""

    cdef size_t open
    cdef size_t kept
    cdef size_t fired
    cdef vector[const Text*] lacks


cdef list holdings_of(Topology topology):
    from nest_fast.rules.upgrades import Holding

    cdef Unit latest, each
    cdef Held held
    cdef size_t at
    units = sorted(units_of(topology).items())
    counts = {each: Held() for _, latest in units for each in latest.definitions()}
    count_holdings(topology, counts)
    holdings = []
    for (kind, _), latest in units:
        for each in latest.definitions():
            held = counts[each]
            if each is latest or held.open or held.kept:
                standing = "removed" if each.is_removed else "current" if each is latest else "earlier"
                lacks = frozenset([decode_name(held.lacks[at]) for at in range(held.lacks.size())])
                holdings.append(Holding(kind, decode(&each.record), standing, held.open, held.kept, held.fired, lacks))
    return holdings


cdef int count_holdings(Topology topology, dict counts) except -1:
    cdef vector[Cell*] cells
    cdef Cell* cell
    cdef size_t key
    for key in range(topology.turn.cells.count):
        if topology.turn.cells.phase_of(key) == KEY_OPEN:
            list_cells(topology.turn.cells.of_key(key), &cells)
            for cell in cells:
                if cell.owner < ASIDE and topology.definition_of(cell) != NULL:
                    count_holding(topology, cell, counts)
    return 0


cdef int count_holding(Topology topology, Cell* cell, dict counts) except -1:
    cdef Unit unit = <Unit>topology.definition_of(cell)
    cdef Held held = counts[unit]
    cdef vector[const Text*] lacks
    cdef const Text* name
    if cell.flags & (FIRED | REPEATING):
        (<Held>counts[topology.units[cell.owner]]).fired += 1
    if unit.is_removed or cell.flags & FIRED:
        return 0
    if isinstance(unit, OperatorBind) and not (<OperatorBind>unit).is_open(cell):
        held.kept += 1
        return 0
    held.open += 1
    if cell.flags & HOLDING and unit.state(cell) != AT_REST:
        unit.lacks(cell, &lacks)
    for name in lacks:
        if not is_among(name, &held.lacks):
            held.lacks.push_back(name)
    return 0
