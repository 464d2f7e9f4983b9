# The stop for runaway waves. nest_fast/limits.py explains the accounting.
#
# Each tuple in a wave knows the stations that led to it. Meeting one again is a lap, which is charged to the
# wave. The guard only keeps the accounts: the engine stops a wave that is overspent, between two tuples.

cdef enum Station:  # one is `number << STATION_SHIFT | sort`
    KNOT_STATION  # numbered by name, as is a controller by the fact type that it claims
    CONTROLLER_STATION
    PROCESSOR_STATION  # numbered by ProcessorStations
    STATION_SHIFT = 2
    ROOT_PATH = 0

cdef uint64_t WORLD_LAP_COST = limits.WORLD_LAP_COST, CLOSED_LAP_COST = limits.CLOSED_LAP_COST
cdef uint64_t LAP_BYTES_PER_COST = limits.LAP_BYTES_PER_COST
cdef uint64_t FREE_SHARE = limits.FREE_SHARE, BATCH_FACTOR = limits.BATCH_FACTOR
cdef uint64_t FREE_LAPS = limits.FREE_LAPS, BATCH_LAPS_FACTOR = limits.BATCH_LAPS_FACTOR
cdef uint64_t FREE_ECHOES = limits.FREE_ECHOES
cdef size_t OWN_ORIGIN = <size_t>-1  # of a tuple that has no offset yet


cdef struct Account:  # of one wave, opened at its first lap or when it must outlast its run
    size_t holders  # claims and queued deltas that may carry the wave on; changed atomically
    uint64_t spent  # on its laps
    uint64_t laps  # how many
    size_t stopped_at  # the log's length when the wave was last stopped, or 0; claims before that are dropped
    uint32_t path  # the latest lap went from the end of this path
    uint32_t station  # back to this station on it
    bint was_echo  # or rather it was an echo, at the end of the path


cdef struct Cause:  # where a tuple stands in its wave
    size_t seed  # the offset of the one that it descends from
    size_t origin  # likewise, of the latest that no bundled unit derived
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
    size_t origin  # of what it took
    uint64_t echoes  # how many steps in a row before this one had that origin
    bint is_before_ring  # it is a knot that leads to one
    uint32_t ring_era  # the turn's era when that was found, or 0


cdef inline Cause seed_cause(size_t offset) noexcept nogil:
    return Cause(offset, offset, ROOT_PATH, 0)


cdef inline Step step_of(uint32_t sort, uint32_t number) noexcept nogil:
    return Step(number << STATION_SHIFT | sort, ROOT_PATH, ROOT_PATH, False, OWN_ORIGIN, 0, False, 0)


cdef inline Cause through_world(Cause cause) noexcept nogil:
    """Python code or a controller is having a say, of which the size is not yet known."""
    return Cause(cause.seed, cause.origin, cause.path, max(cause.answer_size, <uint32_t>1))


cdef inline void let_go(Account** held) noexcept nogil:
    if held[0] != NULL:
        add_atomically(&held[0].holders, -1)  # a claim may be dropped on any thread
        held[0] = NULL


cdef inline Cause answered(Cause cause, size_t payload_size) noexcept nogil:
    """Of a tuple that Python code or a controller gave."""
    return Cause(cause.seed, OWN_ORIGIN, cause.path, payload_size)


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
    cdef uint64_t widest  # the most echoes that are free where no ring lies ahead
    cdef uint64_t batch_spent
    cdef uint64_t batch_laps
    cdef unordered_set[size_t] overspent  # the seeds of the waves to stop

    cdef inline int step(self, Cause* cause, Step* step, const Row* driver) except -1 nogil:
        """Move `cause` on to a station. A lap is charged by the size of `driver`, or is free if that is NULL."""
        if step.from_path != cause.path or step.to_path == ROOT_PATH:
            self.find_step(step, cause.path)
        if step.is_lap and driver != NULL:
            self.charge_lap(cause, step.station, self.tape.payload_size(driver))
        step.echoes = step.echoes + 1 if step.origin == cause.origin else 0
        step.origin = cause.origin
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

    cdef int charge_lap(self, Cause* cause, uint32_t station, size_t payload_size) except -1 nogil:
        cdef uint64_t cost = WORLD_LAP_COST if cause.answer_size else CLOSED_LAP_COST
        cost += max(payload_size, cause.answer_size) // LAP_BYTES_PER_COST
        cause.answer_size = 0
        return self.charge(cause, station, cost, False)

    cdef int charge(self, const Cause* cause, uint32_t station, uint64_t cost, bint is_echo) except -1 nogil:
        cdef Account* account = self.account(cause.seed)
        account.spent += cost
        account.laps += 1
        account.path, account.station, account.was_echo = cause.path, station, is_echo
        cdef bint past_share = account.spent > self.limit // FREE_SHARE, past_laps = account.laps > FREE_LAPS
        self.batch_spent += cost if past_share else 0
        self.batch_laps += past_laps
        if (
            account.spent > self.limit
            or (past_share and self.batch_spent > self.limit * BATCH_FACTOR)
            or (past_laps and self.batch_laps > self.limit * BATCH_LAPS_FACTOR)
        ):
            self.overspent.insert(cause.seed)
        return 0

    cdef inline void start_batch(self) noexcept nogil:
        self.batch_spent = self.batch_laps = 0

    cdef inline Account* account(self, size_t seed) except NULL nogil:
        cdef Account blank = Account(0, 0, 0, 0, 0, 0, False)
        return &dereference(self.accounts.insert(pair[size_t, Account](seed, blank)).first).second

    cdef inline Account* hold(self, size_t seed) except NULL nogil:
        """Keep the account of a wave until `let_go`."""
        cdef Account* account = self.account(seed)
        add_atomically(&account.holders, 1)
        return account

    cdef inline bint is_crowded(self) noexcept nogil:
        """Whether enough waves may be over to repay a search for them."""
        return self.accounts.size() >= 2 * self.kept_accounts + 16

    cdef inline void free_accounts(self) noexcept nogil:
        """Between runs, forget the waves that are over."""
        if not self.overspent.empty():
            self.overspent.clear()
        if not self.is_crowded():
            return
        cdef unordered_map[size_t, Account].iterator entry = self.accounts.begin()
        while entry != self.accounts.end():
            if load_acquire(&dereference(entry).second.holders):
                preincrement(entry)
            else:
                entry = self.accounts.erase(entry)
        self.kept_accounts = self.accounts.size()

    cdef int move_to(self, Tape tape) except -1:
        """One that numbers names as the last did."""
        cdef Symbols paths = new_symbols(tape.tables)
        cdef size_t path
        for path in range(self.paths.count):
            text = self.paths.text(path)[0]
            text.start = <const char*>memcpy(paths.arena.allocate_aligned(text.size), text.start, text.size)
            paths.intern(text, None)
        self.tape, self.paths = tape, paths
        return 0

    cdef list stations(self, const Account* account):
        """Those of its latest lap, or all that led to its latest echo."""
        cdef uint32_t path = account.path
        stations = []
        while path != ROOT_PATH:
            stations.append(self.actor(self.end_of(path).station))
            if self.end_of(path).station == account.station and not account.was_echo:
                break
            path = self.end_of(path).parent
        return stations[::-1]

    cdef object actor(self, uint32_t station):
        cdef uint32_t number = station >> STATION_SHIFT, sort = station - (number << STATION_SHIFT)
        if sort == PROCESSOR_STATION:
            return self.processors.actors[number]
        name = decode_name(self.tape.names.text(number))
        return defects.knot(name) if sort == KNOT_STATION else defects.controller(name)


cdef uint64_t WIDEST_FACTOR = limits.WIDEST_FACTOR, DEFAULT_LOOP_LIMIT = limits.DEFAULT_LOOP_LIMIT


cdef LoopGuard new_guard(Tape tape, Arena tables, limit):
    cdef LoopGuard guard = LoopGuard.__new__(LoopGuard)
    guard.tape, guard.paths, guard.limit = tape, new_symbols(tables), min(limit, 1 << 56)
    guard.widest = max(guard.limit, DEFAULT_LOOP_LIMIT) * WIDEST_FACTOR
    return guard
