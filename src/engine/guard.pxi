# The stop for runaway waves. docs/limits.md explains the accounting.
#
# Each tuple in a wave knows the stations that led to it. Meeting one again is a lap, and only laps are
# charged, so a pipeline with no cycle is never stopped however much it is fed.

cdef enum:  # a station is `number << STATION_SHIFT | sort`
    KNOT_STATION  # numbered by name, as is a controller by the fact type that it claims
    CONTROLLER_STATION
    PROCESSOR_STATION  # numbered by ProcessorStations
    STATION_SHIFT = 2
    ROOT_PATH = 0

cdef uint64_t WORLD_LAP_COST = limits.WORLD_LAP_COST
cdef uint64_t CLOSED_LAP_COST = limits.CLOSED_LAP_COST
cdef uint64_t LAP_BYTES_PER_COST = limits.LAP_BYTES_PER_COST


cdef struct Account:  # of the laps that descend from one seed; opened at the first
    uint64_t spent
    uint32_t seed
    uint32_t path  # the latest lap went from the end of this path
    uint32_t station  # back to this station on it


cdef struct Cause:
    uint32_t seed  # the offset of the one that it descends from
    uint32_t path
    uint32_t answer_size  # of the last thing that Python code or a controller said since the last lap, or 0


cdef struct PathEnd:  # paths form a tree, and are interned
    uint32_t parent
    uint32_t station


cdef struct Step:  # a station remembers its last step, which is nearly always its next
    uint32_t station
    uint32_t from_path
    uint32_t to_path  # ROOT_PATH until it has made one
    bint is_lap


cdef inline Cause seed_cause(uint32_t offset) noexcept nogil:
    return Cause(offset, ROOT_PATH, 0)


cdef inline Step step_of(uint32_t sort, uint32_t number) noexcept nogil:
    return Step(number << STATION_SHIFT | sort, ROOT_PATH, ROOT_PATH, False)


cdef inline Cause through_world(Cause cause) noexcept nogil:
    """Python code or a controller is having a say, of which the size is not yet known."""
    return Cause(cause.seed, cause.path, max(cause.answer_size, <uint32_t>1))


@cython.final
@cython.no_gc
@cython.internal
cdef class LoopGuard:
    cdef Tape tape
    cdef Symbols paths  # path n is symbol n - 1
    cdef Symbols accounts  # the text of each is the `seed` in its Account; None until there is one
    cdef object processors  # their ProcessorStations, or None
    cdef uint64_t limit
    cdef uint64_t free_share
    cdef uint64_t batch_limit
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
            text.start = <const char*>memcpy(self.tape.tables.allocate_aligned(sizeof(end)), &end, sizeof(end))
            path = self.paths.intern(text, None) + 1
        step.from_path = from_path
        step.to_path = path
        return 0

    cdef int charge(self, Cause* cause, uint32_t station, size_t payload_size) except -1 nogil:
        cdef uint64_t cost = WORLD_LAP_COST if cause.answer_size else CLOSED_LAP_COST
        cost += max(payload_size, cause.answer_size) // LAP_BYTES_PER_COST
        cdef Account* account = self.find_account(cause.seed)
        if account == NULL:
            account = self.open_account(cause.seed)
        account[0] = Account(account.spent + cost, cause.seed, cause.path, station)
        cause.answer_size = 0
        if account.spent > self.free_share:
            self.batch_spent += cost
        if account.spent > self.limit or self.batch_spent > self.batch_limit:
            self.stop(cause.seed)
        return 0

    cdef Account* find_account(self, uint32_t seed) noexcept nogil:
        cdef uint64_t padded = seed
        cdef uint32_t symbol = NO_SYMBOL
        if self.accounts is not None:
            symbol = self.accounts.find(hashed(<const char*>&padded, sizeof(seed)))
        if symbol == NO_SYMBOL:
            return NULL
        return <Account*>(self.accounts.text(symbol).start - sizeof(uint64_t))

    cdef Account* open_account(self, uint32_t seed) except NULL nogil:
        if self.accounts is None:
            self.start_accounts()
        cdef Account* account = <Account*>self.tape.index.allocate_zeroed(sizeof(Account))
        account.seed = seed
        self.accounts.intern(hashed(<const char*>&account.seed, sizeof(seed)), None)
        return account

    cdef int start_accounts(self) except -1 with gil:
        self.accounts = new_symbols(self.tape.index)  # they grow with the log, so they may go to its scratch file
        return 0

    cdef int stop(self, uint32_t seed) except -1 with gil:
        raise defects.runaway(self.cycle(seed), self.limit)

    cdef tuple cycle(self, uint32_t seed):
        cdef const Account* account = self.find_account(seed)
        if account == NULL:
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


cdef uint64_t FREE_SHARE = limits.FREE_SHARE
cdef uint64_t BATCH_FACTOR = limits.BATCH_FACTOR


cdef LoopGuard new_guard(Tape tape, limit):
    cdef LoopGuard guard = LoopGuard.__new__(LoopGuard)
    guard.tape = tape
    guard.paths = new_symbols(tape.tables)
    guard.limit = min(limit, 1 << 56)
    guard.free_share = guard.limit // FREE_SHARE
    guard.batch_limit = guard.limit * BATCH_FACTOR
    return guard
