# Which keys are open and which at rest. A checkpoint holds the first, and the table the rest until they are met.

cdef enum Total:  # on keys at rest, in the order of TOTALS
    ABSORBED_READINESS
    UNCOLLECTED_FAILURES
    LATE_FACTS
    LATE_ANSWERS
    FAILED_KEYS
    CLOSED_KEYS
    HOLDERS
    TOTALS


cdef struct KeyShare:  # of one key; zero unless the table has it
    uint32_t of[TOTALS]  # each Total
    bint is_filed  # the table has it


@cython.final
@cython.internal
cdef class RestingKeys:
    cdef Topology topology
    cdef KeyTable table  # as of the tape's first offset; None if no key is away
    cdef Restorer restorer
    cdef dict units  # by the offsets of their registrations
    cdef size_t recalled  # the keys before this number are in memory
    cdef object failure  # that left a key half restored, or None

    cdef size_t length  # of the log at the last checkpoint
    cdef vector[uint32_t] open_keys  # then
    cdef vector[KeyShare] shares  # by key, likewise
    cdef uint64_t filed[TOTALS]  # of all keys that were then at rest

    cdef inline int catch_up(self) except -1 nogil:
        """Recall each key that the tape has met. No staging may be under way, since that can be taken back."""
        while self.table is not None and self.recalled < self.topology.turn.tape.keys.count:
            self.recall_next()
            self.recalled += 1
        return 0

    cdef int recall_next(self) except -1 nogil:
        cdef uint32_t key = self.recalled
        cdef const Text* text = self.topology.turn.tape.keys.text(key)
        cdef Span state
        if self.failure is not None:
            with gil:
                raise self.failure
        if key < self.topology.turn.cells.count and self.topology.turn.cells.of_key(key).count:
            return 0  # it was open
        if key + 2 * PREFETCH_ROWS < self.topology.turn.tape.keys.count:
            self.table.expect(text_span(self.topology.turn.tape.keys.text(key + 2 * PREFETCH_ROWS)), False)
            self.table.expect(text_span(self.topology.turn.tape.keys.text(key + PREFETCH_ROWS)), True)
        if self.table.find(text_span(text), &state):
            self.restore(key, state)
        return 0

    cdef int restore(self, uint32_t key, Span state) except -1 with gil:
        cdef KeyShare share
        cdef int total
        self.restorer.span = state
        try:
            restore_key(self.topology, self.units, key, self.restorer)
            require(find_share(self.topology, key, &self.topology.cells_in_hand, &share))
            share.is_filed = True
            self.note_share(key, &share)
        except BaseException as error:
            self.failure = error
            raise
        for total in range(TOTALS):
            self.topology.away[total] -= min(self.topology.away[total], <uint64_t>share.of[total])
        return 0

    cdef int recall(self, key) except -1:
        """For a question about one key. One that the table lacks leaves no trace."""
        cdef Tape tape = self.topology.turn.tape
        cdef Buffer buffer = self.topology.turn.buffer
        cdef Span state
        if self.table is not None and spell_key(buffer, key):
            text = hashed(buffer.start, buffer.size)
            if tape.keys.find(text) == NO_SYMBOL and self.table.find(text_span(&text), &state):
                tape.keys.intern(text, tape.values)
        return self.catch_up()

    cdef int recall_listed(self) except -1:
        """For a list of every entry of a survey."""
        is_any_away = any([self.topology.away[total] for total in range(<int>CLOSED_KEYS)])
        return self.recall_all(True) if is_any_away else 0

    cdef int recall_holders(self) except -1:
        """For a count of what each definition holds."""
        return self.recall_all(False) if self.topology.away[<int>HOLDERS] else 0

    cdef int recall_all(self, bint closed_too) except -1:
        cdef Span rest, state
        cdef vector[KeyEntry] entries
        cdef KeyEntry entry
        if self.table is None:
            return 0
        while not self.table.gather(0, UINT32_MAX, &entries):
            self.table.mend()
        for entry in entries:
            rest = Span(entry.key.end, entry.whole.end)
            read_blob(&rest, &state)
            if state.at < state.end and (closed_too or state.at[0] == 0):
                self.restorer.span = entry.whole
                self.restorer.key(self.topology.turn.tape)
        return self.catch_up()

    cdef int save(self, Intentions intentions, Saver opened, Saver rested) except -1:
        """Save the totals and every open key; and apart from them each key that the table does not have as it is."""
        cdef Tape tape = self.topology.turn.tape
        cdef vector[uint32_t] keys
        cdef vector[uint8_t] is_listed
        cdef vector[Cell*] cells
        cdef size_t offset
        cdef uint32_t key
        cdef KeyShare share
        cdef int total
        keys.swap(self.open_keys)
        is_listed.resize(tape.keys.count)
        for key in keys:
            is_listed[key] = True
        for offset in range(self.length, tape.length):
            key = tape.row(offset).key
            if not is_listed[key]:
                is_listed[key] = True
                keys.push_back(key)
        for key in keys:
            list_cells(self.topology.turn.cells.reach(key), &cells)
            if find_share(self.topology, key, &cells, &share) and not intentions.has_any_on(key):
                self.file(key, &cells, &share, rested)
                continue
            self.open_keys.push_back(key)
            self.add_entry(key, &cells, opened)
            memset(&share, 0, sizeof(share))
            self.file(key, NULL, &share, rested)
        opened.number(0)
        for total in range(TOTALS):
            opened.number(self.filed[total])
        self.length = tape.length
        return 0

    cdef int restore_open(self) except -1:
        cdef Restorer restorer = self.restorer
        cdef int total
        cdef Span rest
        while restorer.span.at == restorer.span.end or restorer.span.at[0]:
            self.open_keys.push_back(restorer.key(self.topology.turn.tape))
            rest = restorer.enter_blob()
            restore_key(self.topology, self.units, self.open_keys.back(), restorer)
            restorer.leave_blob(rest)
        restorer.number()
        for total in range(TOTALS):
            self.filed[total] = self.topology.away[total] = restorer.number()
        return 0

    cdef inline int file(self, uint32_t key, vector[Cell*]* cells, KeyShare* share, Saver rested) except -1:
        """Give the table a key's state; or with no `cells`, take it out."""
        cdef size_t start = rested.buffer.size
        cdef bint was_filed = key < self.shares.size() and self.shares[key].is_filed
        cdef int total
        share.is_filed = self.add_entry(key, cells, rested)
        if not (share.is_filed or was_filed):
            rested.buffer.size = start
            return 0
        for total in range(TOTALS):
            self.filed[total] += <uint64_t>share.of[total] - (self.shares[key].of[total] if was_filed else 0)
        return self.note_share(key, share)

    cdef inline int add_entry(self, uint32_t key, vector[Cell*]* cells, Saver saver) except -1:
        """Returns whether it has a state."""
        saver.value(string_value(self.topology.turn.tape.keys.text(key)))
        cdef size_t mark = saver.begin_blob()
        if cells != NULL:
            save_key(self.topology, key, cells, saver)
        saver.end_blob(mark)
        return saver.buffer.size > mark

    cdef inline int note_share(self, uint32_t key, const KeyShare* share) except -1:
        if key >= self.shares.size():
            self.shares.resize(key + 1)
        self.shares[key] = share[0]
        return 0


cdef inline bint find_share(Topology topology, uint32_t key, vector[Cell*]* cells, KeyShare* share) noexcept:
    """Returns whether the key's cells let it rest."""
    cdef Cell* cell
    cdef Unit unit
    cdef int state
    memset(share, 0, sizeof(KeyShare))
    share.of[<int>CLOSED_KEYS] = topology.turn.cells.phase_of(key) != KEY_OPEN
    for cell in cells[0]:
        if cell.owner < ASIDE:
            unit = living_owner(topology, cell)
            if unit is not None and not unit.may_rest(cell):
                return False
            share.of[<int>HOLDERS] |= unit is not None and not share.of[<int>CLOSED_KEYS]
        elif cell.owner == SETBACKS:
            if topology.turn.setbacks.may_be_retried(key):
                return False
        elif cell.owner == UNCOLLECTED:
            share.of[<int>UNCOLLECTED_FAILURES] = cell.tally
        elif (state := state_of(topology, cell)) == KEY_FAILED:
            share.of[<int>FAILED_KEYS] = 1
        elif state != AT_REST:
            share.of[<int>(ABSORBED_READINESS if state == ABSORBED else LATE_FACTS + (state - LATE))] += cell.tally
    return True


cdef RestingKeys new_resting_keys(Topology topology):
    cdef RestingKeys resting = RestingKeys.__new__(RestingKeys)
    resting.topology, resting.length = topology, topology.turn.tape.base
    topology.away.resize(TOTALS)
    return resting
