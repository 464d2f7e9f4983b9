# What a unit sees while it takes one tuple, and where it puts what it derives.

cdef struct Derived:  # a tuple on its way to the log
    Row row  # as it will stand there
    Cause cause  # where it stands in its wave


@cython.no_gc
@cython.internal
cdef class Turn:
    cdef Tape tape
    cdef Symbols names  # the tape's, or an observer's copy
    cdef Arena arena  # for what is wound and derived
    cdef Cells cells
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
        """Ask for the memory of keys that are on their way: first their entries, and then their cells."""
        prefetch(self.tape.keys.text(later_key))
        if later_key < self.cells.count:
            prefetch(self.cells.of_key(later_key))
        if sooner_key < self.cells.count:
            prefetch(self.cells.of_key(sooner_key).first)
            prefetch(<char*>self.cells.of_key(sooner_key).first + 64)

    cdef inline int64_t name(self, const Text* text) except -1 nogil:
        """The number of a name from a plan, whose bytes last as long as the log."""
        return self.names.intern(text[0], None)

    cdef inline int step(self, Cause* cause, Step* step, bint charged) except -1 nogil:
        return self.guard.step(cause, step, self.row if charged else NULL)

    cdef inline int emit(self, Unit unit, int kind, uint32_t name, Value body, Cause cause) except -1 nogil:
        """Add to the batch, on the key of the tuple in hand."""
        cdef Row row = make_row(kind, name, self.row.key, body)
        cdef size_t size = self.tape.payload_size(&row) + self.tape.keys.text(row.key).size
        if body.depth >= MAX_DEPTH or size > MAX_TUPLE_BYTES:
            self.refuse(unit, body.depth >= MAX_DEPTH, cause.seed)
        self.batch.push_back(Derived(row, cause))
        return 0

    cdef int report(self, LocalKnot knot, Cell* clew, Cause cause) except -1 nogil:
        """Derive the readiness of a clew."""
        cdef Value snapshot
        knot.understanding(self, clew, &snapshot)
        self.step(&cause, &knot.step, True)
        return self.emit(knot, KNOT_READY, knot.name, snapshot, cause)

    cdef int fail(self, Unit unit, str reason) except -1:
        cdef uint32_t name = self.name(keep_text(self.arena, "nest.failed"))
        return self.emit(unit, FACT, name, keep_plain(self.arena, {"reason": reason}), self.cause)

    cdef int refuse(self, Unit unit, bint too_deep, size_t seed) except -1 with gil:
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

    cdef int start(self, Tape tape, Symbols names, Arena arena, Arena tables, loop_limit) except -1:
        self.tape, self.names, self.arena = tape, names, arena
        self.guard = new_guard(tape, tables, loop_limit)
        self.buffer = Buffer.__new__(Buffer)
        self.cells = Cells.__new__(Cells)
        self.cells.arena = tables
        return 0
