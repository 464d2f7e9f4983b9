# What a unit sees while it takes one tuple, and where it puts what it derives.

cdef enum:
    LIVE
    RESUMING  # a history is derived again to be checked, so loops are not counted
    OBSERVING  # a survey: nothing is derived, and the tape is only read


cdef struct Derived:
    Row row
    Cause cause


@cython.final
@cython.no_gc
@cython.internal
cdef class Wave:
    cdef int mode
    cdef Tape tape
    cdef Symbols names  # the tape's; but an observer has a copy, since the tape's table is its writer's
    cdef Arena arena  # likewise
    cdef Lanes lanes
    cdef LoopGuard guard
    cdef Buffer buffer

    # The tuple in hand.
    cdef size_t offset
    cdef const Row* row
    cdef Value body
    cdef Cause cause
    cdef vector[Derived] batch

    cdef inline void focus(self, size_t offset, Cause cause) noexcept nogil:
        self.offset = offset
        self.row = self.tape.row(offset)
        self.body = body_of(self.row)
        self.cause = cause

    cdef inline void expect(self, uint32_t later_key, uint32_t sooner_key) noexcept nogil:
        """Ask for the memory of keys that are on their way: first for a lane, and then for what it points to."""
        prefetch(self.tape.keys.text(later_key))
        if later_key < self.lanes.count:
            prefetch(self.lanes.lane(later_key))
        if sooner_key < self.lanes.count:
            prefetch(self.lanes.lane(sooner_key).first)
            prefetch(<char*>self.lanes.lane(sooner_key).first + 64)

    cdef inline int64_t name(self, const Text* text) except -1 nogil:
        """The number of a name from a plan, whose bytes last as long as the log."""
        return self.names.intern(text[0], None)

    cdef inline int step(self, Cause* cause, Step* step, bint charged) except -1 nogil:
        return self.guard.step(cause, step, self.row if charged else NULL) if self.mode == LIVE else 0

    cdef inline int emit(self, Unit unit, int kind, uint32_t name, Value body, Cause cause) except -1 nogil:
        """Add to the batch, on the key of the tuple in hand."""
        cdef Row row = make_row(kind, name, self.row.key, body)
        cdef size_t size = self.tape.payload_size(&row) + self.tape.keys.text(row.key).size
        if body.depth >= MAX_DEPTH or size > MAX_TUPLE_BYTES:
            self.refuse(unit, body.depth >= MAX_DEPTH, cause.seed)
        self.batch.push_back(Derived(row, cause))
        return 0

    cdef int refuse(self, Unit unit, bint too_deep, uint32_t seed) except -1 with gil:
        raise defects.oversized(unit.label(self), self.offset, too_deep, self.guard.cycle(seed))

    cdef Py_ssize_t stage(self, emissions) except -1:
        """Check what Python code returned and add it to the batch, for `attribute`. Returns how many."""
        if emissions is None:
            return 0
        cdef size_t index, start = self.tape.length
        cdef size_t count = stage_rows(self.tape, self.buffer, emissions, &self.tape.rows, start, self.tape.index)
        for index in range(count):
            self.batch.push_back(Derived(self.tape.row(start + index)[0], self.cause))
        return count

    cdef int attribute(self, size_t count, Step* step, Cause* cause) except -1:
        """Make a station of Python code the cause of the last `count` rows of the batch."""
        cdef size_t index
        cause[0] = through_world(self.cause)
        self.step(cause, step, True)
        for index in range(self.batch.size() - count, self.batch.size()):
            cause.answer_size = self.tape.payload_size(&self.batch[index].row)
            self.batch[index].cause = cause[0]
        return 0

    cdef inline int keep_string(self, Value* kept) except -1 nogil:
        """Move the string that has been put together in `buffer` to the arena."""
        kept[0] = composite(self.arena.keep(self.buffer.start, self.buffer.size), self.buffer.size, TEXT, 0, 0)
        return 0

    cdef int mint_uid(self, uint32_t owner, uint64_t number, Value* uid) except -1 nogil:
        cdef const Text* name = self.names.text(owner)
        cdef char* out = put_text(self.buffer.restart(name.size + NUMBER_BYTES), name)
        out[-1] = c'#'
        self.buffer.cut(put_literal(put_unsigned(out, number), b'"'))
        return self.keep_string(uid)


cdef Wave new_wave(Tape tape, int mode, LoopGuard guard):
    cdef Wave wave = Wave.__new__(Wave)
    cdef size_t name
    wave.mode = mode
    wave.tape = tape
    wave.guard = guard
    wave.buffer = Buffer.__new__(Buffer)
    wave.lanes = Lanes.__new__(Lanes)
    if mode != OBSERVING:
        wave.arena, wave.names, wave.lanes.arena = tape.values, tape.names, tape.tables
        return wave
    wave.arena = wave.lanes.arena = tape.reading_arena()
    wave.names = new_symbols(wave.arena)
    for name in range(load_acquire(&tape.name_count)):
        wave.names.intern(tape.names.text(name)[0], None)
    return wave


cdef enum:  # what a survey finds in a cell, in the order of STATES
    ABSORBED
    OPEN_RENDEZVOUS
    STALLED
    WAITING
    AT_REST


@cython.internal
cdef class Unit:
    """A knot or a descriptor, as one machine has it registered."""

    cdef uint32_t name
    cdef uint32_t number  # among the machine's units; one that is registered again keeps it
    cdef uint32_t generation
    cdef size_t cell_size

    cdef inline Cell* find_cell(self, Wave wave) noexcept nogil:
        cdef Cell* cell = wave.lanes.find(wave.row.key, self.number)
        return cell if cell != NULL and cell.generation == self.generation else NULL

    cdef inline Cell* hold_cell(self, Wave wave) except NULL nogil:
        """The cell of the key in hand, made if need be, and from now on holding something."""
        cdef Cell* cell = wave.lanes.find(wave.row.key, self.number)
        if cell == NULL:
            cell = wave.lanes.open(wave.row.key, self.number, self.cell_size)
        elif cell.generation != self.generation:
            cell = self.renew_cell(wave, cell)
        cell.generation = self.generation
        if not cell.flags & HOLDING:
            cell.flags |= HOLDING
            cell.since = wave.offset
        return cell

    cdef Cell* renew_cell(self, Wave wave, Cell* stale) except NULL nogil:
        wave.lanes.close(wave.row.key, stale)
        return wave.lanes.open(wave.row.key, self.number, self.cell_size)

    cdef str label(self, Wave wave):
        return defects.knot_label(decode_name(wave.names.text(self.name)))

    cdef int state(self, Cell* cell) noexcept nogil:
        return AT_REST

    cdef str reason(self, Cell* cell):
        return ""

    cdef tuple lacks(self, Cell* cell):
        return ()
