# What each key holds: a cell for each knot that is winding on it and each bind that is gathering.

cdef enum CellFlag:
    HOLDING = 1  # it has wound a fact, or bound a name
    READY = 2  # the last test passed
    FAILED = 4  # the intention in flight failed
    ACTIVATED = 8
    FIRED = 16  # the bind is done with this key
    REPEATING = 32  # it has fired, and keeps its scope to fire again
    ATTEMPTING = 64  # it awaits the outcome of an attempt
    EXPIRING = 128  # a clew with a deadline

cdef enum Phase:  # of a key (ruling 33)
    KEY_OPEN
    KEY_CLOSING  # no knot winds, but readiness up to then is still on its way
    KEY_CLOSED

cdef enum Owner:  # of a cell that only keeps a tally; that of any other is the number of its unit
    ASIDE = 1 << 29  # plus a unit's number: readiness that a bind absorbed, or that an observed log owes a knot
    UNCOLLECTED = 1 << 30  # `service.failed` facts that no knot accepted
    CLOCK = UNCOLLECTED + 64  # the time of the key
    SETBACKS = UNCOLLECTED + 65  # its requests that failed

cdef enum CellSize:
    CELL_GRAIN = 16  # small cells come in multiples of this, and large ones in powers of two
    SMALL_CLASSES = 24
    SIZE_CLASSES = 48
    CELLS_PER_BUCKET = 2


cdef struct Cell:  # the unit's own registers follow
    Cell* next  # in its bucket, or in the list of free cells
    size_t since  # the offset that opened it
    uint32_t owner  # a key has at most one cell for each
    uint32_t generation  # of the unit's registration; see `Unit.definition_of`
    uint32_t tally  # see Owner; of an EXPIRING clew, its place in the schedule
    uint16_t touched  # slots in use
    uint8_t flags  # CellFlags
    uint8_t size_class  # the list that it is freed to


cdef struct KeyCells:  # nearly every key has a cell or two, in one list; one with many has a hash table of lists
    Cell* first  # with `bits`, really the array of buckets
    uint32_t count  # of cells
    uint8_t bits  # there are 2 to this power of buckets
    uint8_t phase  # a Phase
    uint8_t openness  # see OpenKeys, which derives it


cdef inline size_t size_class_of(size_t size) noexcept nogil:
    if size <= SMALL_CLASSES * CELL_GRAIN:
        return (size - 1) // CELL_GRAIN
    return SMALL_CLASSES + (64 - leading_zeros(size - 1)) - 9


cdef inline size_t size_of_class(size_t size_class) noexcept nogil:
    return (size_class + 1) * CELL_GRAIN if size_class < SMALL_CLASSES else <size_t>512 << (size_class - SMALL_CLASSES)


cdef inline Cell** bucket_of(KeyCells* held, uint32_t owner) noexcept nogil:
    if held.bits == 0:
        return &held.first
    return <Cell**>held.first + ((owner * 0x9E3779B97F4A7C15ULL) >> 32 & ((1u << held.bits) - 1))


@cython.final
@cython.no_gc
@cython.internal
cdef class Cells:
    cdef Arena arena
    cdef Schedule schedule  # None until a knot has `expire`
    cdef Vector by_key
    cdef size_t count
    cdef Cell* free_cells[SIZE_CLASSES]
    cdef vector[uint32_t] ranks  # the order of the units that there were at the last upgrade, by number
    cdef uint32_t recent_key  # the last that was asked for, plus one; a turn asks for the same again and again
    cdef KeyCells* recent

    cdef inline KeyCells* entry(self, uint32_t key) noexcept nogil:
        return <KeyCells*>vector_at(&self.by_key, key, sizeof(KeyCells))

    cdef inline uint64_t rank_of(self, uint32_t owner) noexcept nogil:
        return self.ranks[owner] if owner < self.ranks.size() else owner

    cdef inline KeyCells* of_key(self, uint32_t key) noexcept nogil:
        if key + 1 != self.recent_key:
            self.recent_key, self.recent = key + 1, self.entry(key)
        return self.recent

    cdef inline KeyCells* reach(self, uint32_t key) except NULL nogil:
        while self.count <= key:
            memset(vector_reach(&self.by_key, self.count, sizeof(KeyCells), self.arena), 0, sizeof(KeyCells))
            self.count += 1
        return self.of_key(key)

    cdef inline int phase_of(self, uint32_t key) noexcept nogil:
        return self.of_key(key).phase if key < self.count else <int>KEY_OPEN

    cdef inline Cell* find(self, uint32_t key, uint32_t owner) noexcept nogil:
        if key >= self.count:
            return NULL
        cdef Cell* cell = bucket_of(self.of_key(key), owner)[0]
        while cell != NULL and cell.owner != owner:
            cell = cell.next
        return cell

    cdef inline Cell* open(self, uint32_t key, uint32_t owner, size_t size, size_t offset) except NULL nogil:
        """A zeroed cell, where there is none."""
        cdef KeyCells* held = self.reach(key)
        if held.count >= CELLS_PER_BUCKET * ((1u << held.bits) + 1):
            self.spread(held)
        cdef size_t size_class = size_class_of(size)
        cdef Cell* cell = self.free_cells[size_class]
        if cell == NULL:
            cell = <Cell*>self.arena.allocate_aligned(size_of_class(size_class))
        else:
            self.free_cells[size_class] = cell.next
        memset(cell, 0, size)
        cell[0] = Cell(bucket_of(held, owner)[0], offset, owner, 0, 0, 0, 0, size_class)
        bucket_of(held, owner)[0] = cell
        held.count += 1
        return cell

    cdef inline Cell* open_again(self, uint32_t key, uint32_t owner, size_t size, size_t offset) except NULL:
        """As `open`, for a checkpoint, which may say anything."""
        require(self.find(key, owner) == NULL)
        return self.open(key, owner, size, offset)

    cdef inline void close(self, uint32_t key, Cell* cell) noexcept nogil:
        cdef KeyCells* held = self.of_key(key)
        cdef Cell** link = bucket_of(held, cell.owner)
        while link[0] != cell:
            link = &link[0].next
        link[0] = cell.next
        self.cancel_deadline(cell)
        held.count -= 1
        cell.next = self.free_cells[cell.size_class]
        self.free_cells[cell.size_class] = cell

    cdef inline void cancel_deadline(self, Cell* cell) noexcept nogil:
        if cell.flags & EXPIRING:
            self.schedule.cancel(cell)

    cdef inline Cell* add_one(self, uint32_t key, uint32_t owner, size_t offset) except NULL nogil:
        """Add to a tally, which begins at `offset` if there is none."""
        cdef Cell* cell = self.find(key, owner)
        if cell == NULL:
            cell = self.open(key, owner, sizeof(Cell), offset)
        cell.tally += 1
        return cell

    cdef void take_off(self, uint32_t key, uint32_t owner, uint32_t count) noexcept nogil:
        """From a tally that has at least so many."""
        cdef Cell* cell = self.find(key, owner)
        cell.tally -= count
        if cell.tally == 0:
            self.close(key, cell)

    cdef int spread(self, KeyCells* held) except -1 nogil:
        cdef size_t buckets = 4u << held.bits
        cdef vector[Cell*] cells
        cdef Cell* cell
        list_cells(held, &cells)
        held.first, held.bits = <Cell*>self.arena.allocate_zeroed(buckets * sizeof(Cell*)), held.bits + 2
        for cell in cells:
            cell.next = bucket_of(held, cell.owner)[0]
            bucket_of(held, cell.owner)[0] = cell
        return 0


cdef inline int list_cells(KeyCells* held, vector[Cell*]* cells) except -1 nogil:
    cdef Cell* cell
    cdef size_t bucket
    cells.clear()
    for bucket in range(1u << held.bits):
        cell = (<Cell**>held.first)[bucket] if held.bits else held.first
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


cdef void empty_slot(Cell* cell, uint16_t slot, size_t slot_count) noexcept nogil:
    """As if it had never been touched."""
    cdef uint16_t* order = <uint16_t*>(slots_of(cell) + slot_count)
    cdef size_t at = find(order, order + cell.touched, slot) - order
    cell.touched -= 1
    memmove(order + at, order + at + 1, (cell.touched - at) * sizeof(uint16_t))
    slots_of(cell)[slot] = absent()


cdef inline int snapshot_slots(Arena arena, Cell* cell, const Text** names, size_t count, Value* out) except -1 nogil:
    cdef const uint16_t* order = <uint16_t*>(slots_of(cell) + count)
    cdef Member* members = new_members(arena, cell.touched)
    cdef size_t at, filled = 0
    for at in range(cell.touched):
        members[filled] = Member(names[order[at]], slots_of(cell)[order[at]])
        filled += members[filled].value.form != ABSENT
    out[0] = object_over(members, filled)
    return 0


cdef inline uint16_t slot_touched(Cell* cell, size_t position, size_t slot_count) noexcept nogil:
    return (<uint16_t*>(slots_of(cell) + slot_count))[position]


cdef inline int64_t restore_touch(Cell* cell, size_t slot_count, Restorer restorer) except -1:
    """Touch the slot that is read next, and return its number."""
    cdef size_t touched = cell.touched, slot = restorer.number()
    require(slot < slot_count)
    touch_slot(cell, slot, slot_count)
    require(cell.touched > touched)
    return slot


cdef inline Value present_or(const Value* value, const Text* fallback) noexcept nogil:
    return string_value(fallback) if value.form == ABSENT else value[0]
