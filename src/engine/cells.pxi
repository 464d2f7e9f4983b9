# What each key holds: a cell for each knot that is winding on it and each bind that is gathering.

cdef enum:  # flags of a cell
    HOLDING = 1  # it has wound a fact, or bound a name, in this episode
    READY = 2  # the last test passed
    FAILED = 4  # the intention in flight failed
    ACTIVATED = 8
    FIRED = 16

cdef enum:
    CELL_GRAIN = 16  # small cells come in multiples of this, and large ones in powers of two
    SMALL_CLASSES = 24
    SIZE_CLASSES = 48
    CELLS_PER_BUCKET = 2


cdef struct Cell:  # the unit's own registers follow
    Cell* next  # in its bucket, or in the list of free cells
    uint32_t unit
    uint32_t generation  # of the unit's registration; a cell of an earlier one is as good as absent
    uint32_t since  # the offset that opened the episode
    uint32_t tally  # readiness that a bind has absorbed; or that a replay has derived but not yet seen
    uint32_t tally_since
    uint16_t touched  # slots in use
    uint8_t flags
    uint8_t size_class


cdef struct Lane:
    # Nearly every key has a cell or two, in one list. One with many has a hash table of such lists.
    Cell* first  # with a mask, really the array of buckets
    uint32_t count
    uint32_t mask


cdef inline size_t size_class_of(size_t size) noexcept nogil:
    if size <= SMALL_CLASSES * CELL_GRAIN:
        return (size - 1) // CELL_GRAIN
    return SMALL_CLASSES + (64 - leading_zeros(size - 1)) - 9


cdef inline size_t size_of_class(size_t size_class) noexcept nogil:
    return (size_class + 1) * CELL_GRAIN if size_class < SMALL_CLASSES else <size_t>512 << (size_class - SMALL_CLASSES)


cdef inline Cell** bucket_of(Lane* lane, uint32_t unit) noexcept nogil:
    if lane.mask == 0:
        return &lane.first
    return <Cell**>lane.first + ((unit * 0x9E3779B97F4A7C15ULL) >> 32 & lane.mask)


@cython.final
@cython.no_gc
@cython.internal
cdef class Lanes:
    cdef Arena arena
    cdef Vector lanes  # by key
    cdef size_t count
    cdef Cell* free_cells[SIZE_CLASSES]

    cdef inline Lane* lane(self, uint32_t key) noexcept nogil:
        return <Lane*>vector_at(&self.lanes, key, sizeof(Lane))

    cdef inline Cell* find(self, uint32_t key, uint32_t unit) noexcept nogil:
        if key >= self.count:
            return NULL
        cdef Cell* cell = bucket_of(self.lane(key), unit)[0]
        while cell != NULL and cell.unit != unit:
            cell = cell.next
        return cell

    cdef inline Cell* open(self, uint32_t key, uint32_t unit, size_t size) except NULL nogil:
        """A zeroed cell, where there is none."""
        while self.count <= key:
            (<Lane*>vector_reach(&self.lanes, self.count, sizeof(Lane), self.arena))[0] = Lane(NULL, 0, 0)
            self.count += 1
        cdef Lane* lane = self.lane(key)
        if lane.count >= CELLS_PER_BUCKET * (lane.mask + 2):
            self.spread(lane)
        cdef size_t size_class = size_class_of(size)
        cdef Cell* cell = self.free_cells[size_class]
        if cell == NULL:
            cell = <Cell*>self.arena.allocate_aligned(size_of_class(size_class))
        else:
            self.free_cells[size_class] = cell.next
        memset(cell, 0, size)
        cell.unit = unit
        cell.size_class = size_class
        cell.next = bucket_of(lane, unit)[0]
        bucket_of(lane, unit)[0] = cell
        lane.count += 1
        return cell

    cdef inline void close(self, uint32_t key, Cell* cell) noexcept nogil:
        cdef Lane* lane = self.lane(key)
        cdef Cell** link = bucket_of(lane, cell.unit)
        while link[0] != cell:
            link = &link[0].next
        link[0] = cell.next
        lane.count -= 1
        cell.next = self.free_cells[cell.size_class]
        self.free_cells[cell.size_class] = cell

    cdef Cell* reopen(self, uint32_t key, Cell* cell, size_t size) except NULL nogil:
        """A zeroed cell in its place, which keeps only its tally."""
        cdef Cell old = cell[0]
        self.close(key, cell)
        cell = self.open(key, old.unit, size)
        cell.generation = old.generation
        cell.tally = old.tally
        cell.tally_since = old.tally_since
        return cell

    cdef int spread(self, Lane* lane) except -1 nogil:
        cdef size_t buckets = 4 * (lane.mask + 1)
        cdef Lane wider = Lane(<Cell*>self.arena.allocate_zeroed(buckets * sizeof(Cell*)), lane.count, buckets - 1)
        cdef vector[Cell*] cells
        cdef Cell* cell
        list_cells(lane, &cells)
        for cell in cells:
            cell.next = bucket_of(&wider, cell.unit)[0]
            bucket_of(&wider, cell.unit)[0] = cell
        lane[0] = wider
        return 0


cdef inline int list_cells(Lane* lane, vector[Cell*]* cells) except -1 nogil:
    cdef Cell* cell
    cdef size_t bucket
    cells.clear()
    for bucket in range(lane.mask + 1):
        cell = (<Cell**>lane.first)[bucket] if lane.mask else lane.first
        while cell != NULL:
            cells.push_back(cell)
            cell = cell.next
    return 0


# Named slots, for deterministic clews and rendezvous: a Value for each, then their order of first touch.

cdef inline size_t slotted_size(size_t slot_count) noexcept nogil:
    return sizeof(Cell) + slot_count * (sizeof(Value) + sizeof(uint16_t))


cdef inline Value* slots_of(Cell* cell) noexcept nogil:
    return <Value*>(cell + 1)


cdef inline Value* touch_slot(Cell* cell, size_t slot, size_t slot_count) noexcept nogil:
    """The caller must fill it. One that is touched but empty is absent with a count of 1."""
    cdef Value* value = slots_of(cell) + slot
    if value.form == ABSENT and value.count == 0:
        (<uint16_t*>(slots_of(cell) + slot_count))[cell.touched] = slot
        cell.touched += 1
    return value


cdef inline int snapshot_slots(Arena arena, Cell* cell, const Text** names, size_t count, Value* out) except -1 nogil:
    cdef const uint16_t* order = <uint16_t*>(slots_of(cell) + count)
    cdef Member* members = new_members(arena, cell.touched)
    cdef size_t at, filled = 0
    for at in range(cell.touched):
        members[filled] = Member(names[order[at]], slots_of(cell)[order[at]])
        filled += members[filled].value.form != ABSENT
    out[0] = object_over(members, filled)
    return 0
