# The stop for runaway waves. docs/limits.md explains the accounting.
#
# Each tuple in a wave knows the stations that led to it. Meeting one again is a lap, and only laps are
# charged, so a pipeline with no cycle is never stopped however much it is fed.

cdef enum Station:  # one is `number << STATION_SHIFT | sort`
    KNOT_STATION  # numbered by name, as is a controller by the fact type that it claims
    CONTROLLER_STATION
    PROCESSOR_STATION  # numbered by ProcessorStations
    STATION_SHIFT = 2
    ROOT_PATH = 0

cdef uint64_t WORLD_LAP_COST = limits.WORLD_LAP_COST, CLOSED_LAP_COST = limits.CLOSED_LAP_COST
cdef uint64_t LAP_BYTES_PER_COST = limits.LAP_BYTES_PER_COST
cdef uint64_t FREE_SHARE = limits.FREE_SHARE, BATCH_FACTOR = limits.BATCH_FACTOR


cdef struct Account:  # of one wave, opened at its first lap or when it must outlast its run
    size_t holders  # claims and queued deltas that may carry the wave on; changed atomically
    uint64_t spent  # on its laps
    uint32_t path  # the latest lap went from the end of this path
    uint32_t station  # back to this station on it


cdef struct Cause:  # where a tuple stands in its wave
    size_t seed  # the offset of the one that it descends from
    uint32_t path  # the stations that led to it, none twice
    uint32_t answer_size  # of the last thing that Python code or a controller said since the last lap, or 0


cdef struct PathEnd:  # paths form a tree, and are interned
    uint32_t parent  # the path without its last station
    uint32_t station  # that last one


cdef struct Step:  # a station remembers its last step, which is nearly always its next
    uint32_t station  # itself
    uint32_t from_path  # of what it took
    uint32_t to_path  # of what it derived; ROOT_PATH until it has made a step
    bint is_lap  # it was on `from_path` already


cdef inline Cause seed_cause(size_t offset) noexcept nogil:
    return Cause(offset, ROOT_PATH, 0)


cdef inline Step step_of(uint32_t sort, uint32_t number) noexcept nogil:
    return Step(number << STATION_SHIFT | sort, ROOT_PATH, ROOT_PATH, False)


cdef inline Cause through_world(Cause cause) noexcept nogil:
    """Python code or a controller is having a say, of which the size is not yet known."""
    return Cause(cause.seed, cause.path, max(cause.answer_size, <uint32_t>1))


cdef inline void let_go(Account** held) noexcept nogil:
    if held[0] != NULL:
        add_atomically(&held[0].holders, -1)  # a claim may be dropped on any thread
        held[0] = NULL


@cython.final
@cython.no_gc
@cython.internal
cdef class LoopGuard:
    cdef Tape tape
    cdef Symbols paths  # path n is symbol n - 1
    cdef unordered_map[size_t, Account] accounts  # by seed
    cdef size_t kept_accounts  # by the last `free_accounts`
    cdef object processors  # their ProcessorStations, or None
    cdef uint64_t limit
    cdef uint64_t batch_spent

    cdef inline int step(self, Cause* cause, Step* step, const Row* driver) except -1 nogil:
        """Move `cause` on to a station. A lap is charged by the size of `driver`, or is free if that is NULL."""
        if step.from_path != cause.path or step.to_path == ROOT_PATH:
            self.find_step(step, cause.path)
        if step.is_lap and driver != NULL:
            self.charge(cause, step.station, self.tape.payload_size(driver))
        cause.path = step.to_path
        return 0

    cdef inline const PathEnd* end_of(self, uint32_t path) noexcept nogil:
        return <const PathEnd*>self.paths.text(path - 1).start

    cdef int find_step(self, Step* step, uint32_t from_path) except -1 nogil:
        cdef uint32_t path = from_path
        while path != ROOT_PATH and self.end_of(path).station != step.station:
            path = self.end_of(path).parent
        cdef PathEnd end = PathEnd(from_path, step.station)
        cdef Text text = hashed(<const char*>&end, sizeof(end))
        step.is_lap = path != ROOT_PATH
        if not step.is_lap:
            path = self.paths.find(text) + 1
        if path == ROOT_PATH:
            text.start = <const char*>memcpy(self.paths.arena.allocate_aligned(sizeof(end)), &end, sizeof(end))
            path = self.paths.intern(text, None) + 1
        step.from_path = from_path
        step.to_path = path
        return 0

    cdef int charge(self, Cause* cause, uint32_t station, size_t payload_size) except -1 nogil:
        cdef uint64_t cost = WORLD_LAP_COST if cause.answer_size else CLOSED_LAP_COST
        cost += max(payload_size, cause.answer_size) // LAP_BYTES_PER_COST
        cdef Account* account = self.account(cause.seed)
        account.spent += cost
        account.path, account.station, cause.answer_size = cause.path, station, 0
        if account.spent > self.limit // FREE_SHARE:
            self.batch_spent += cost
        if account.spent > self.limit or self.batch_spent > self.limit * BATCH_FACTOR:
            with gil:
                raise defects.runaway(self.cycle(cause.seed), self.limit)
        return 0

    cdef inline Account* account(self, size_t seed) except NULL nogil:
        return &dereference(self.accounts.insert(pair[size_t, Account](seed, Account(0, 0, 0, 0))).first).second

    cdef inline Account* hold(self, size_t seed) except NULL nogil:
        """Keep the account of a wave until `let_go`."""
        cdef Account* account = self.account(seed)
        add_atomically(&account.holders, 1)
        return account

    cdef inline void free_accounts(self) noexcept nogil:
        """Between runs, forget the waves that are over, once there may be enough to repay the search."""
        if self.accounts.size() < 2 * self.kept_accounts + 16:
            return
        cdef unordered_map[size_t, Account].iterator entry = self.accounts.begin()
        while entry != self.accounts.end():
            if load_acquire(&dereference(entry).second.holders):
                preincrement(entry)
            else:
                entry = self.accounts.erase(entry)
        self.kept_accounts = self.accounts.size()

    cdef tuple cycle(self, size_t seed):
        cdef const Account* account = self.account(seed)
        if account.spent == 0:
            return ()
        cdef const PathEnd* end = self.end_of(account.path)
        labels = [self.label(end.station)]
        while end.station != account.station:
            end = self.end_of(end.parent)
            labels.append(self.label(end.station))
        return tuple(reversed(labels))

    cdef str label(self, uint32_t station):
        cdef uint32_t number = station >> STATION_SHIFT, sort = station - (number << STATION_SHIFT)
        if sort == PROCESSOR_STATION:
            return self.processors.labels[number]
        name = decode_name(self.tape.names.text(number))
        return defects.knot_label(name) if sort == KNOT_STATION else defects.controller_label(name)


cdef LoopGuard new_guard(Tape tape, Arena tables, limit):
    cdef LoopGuard guard = LoopGuard.__new__(LoopGuard)
    guard.tape, guard.paths, guard.limit = tape, new_symbols(tables), min(limit, 1 << 56)
    return guard
