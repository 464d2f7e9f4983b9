# What a unit sees while it takes one tuple, and where it puts what it derives.

cdef const Text* NEST_FAILED = word(b"nest.failed")


cdef struct Derived:  # a tuple on its way to the log
    Row row  # as it will stand there
    Cause cause  # where it stands in its wave


@cython.internal
cdef class Turn:
    cdef Tape tape
    cdef Symbols names  # the tape's, or an observer's copy
    cdef Arena arena  # for what is wound and derived
    cdef Cells cells
    cdef Setbacks setbacks
    cdef Deadlines deadlines  # None until a knot has `expire`
    cdef LoopGuard guard
    cdef Buffer buffer
    cdef Registrar registrar
    cdef list units  # the topology's
    cdef set before_rings  # the ids of the knots that lead to one; None until it is needed
    cdef uint32_t era  # how many registrations there have been

    cdef list faults  # a Defect for each that the log did not already show
    cdef size_t fault_count  # all that have been put there
    cdef object failures  # a Failures, once there is or was one
    cdef size_t attention  # the next offset that it has anything to say about

    # The tuple in hand.
    cdef size_t offset
    cdef const Row* row
    cdef Value body
    cdef Cause cause
    cdef vector[Derived] batch
    cdef bint is_failure  # it is a `nest.failed` fact, which no Python code is handed
    cdef bint is_skipped  # it starts nothing: it was dropped with its wave, or came after its key was closed
    cdef bint has_due  # the log shows that something failed on it
    cdef vector[uint32_t] spoiled  # units whose cells on its key are to go, once the unit in hand has returned

    cdef inline void focus(self, size_t offset, const Row* row) noexcept nogil:
        """Take a tuple in hand, as a seed."""
        self.offset, self.row, self.body, self.cause = offset, row, row.value, seed_cause(offset)
        if row.tag & WHOLE:
            self.body = body_of(row)

    cdef inline void descend(self, const Cause* cause) noexcept nogil:
        """The tuple in hand is no seed."""
        self.cause = cause[0]
        if cause.origin == OWN_ORIGIN:
            self.cause.origin = self.offset

    cdef inline int attend(self) except -1 nogil:
        """Find out what faults have decided about the tuple in hand."""
        self.is_failure = self.is_skipped = self.has_due = False
        if self.offset >= self.attention:
            with gil:
                self.is_skipped = self.failures.attend(self.offset)
                self.has_due, self.attention = bool(self.failures.due), self.failures.next_offset
        return 0

    cdef int look_ahead(self, size_t length) except -1:
        """Before a replay, find the failures that it is to obey: each stands later than its cause."""
        cdef uint32_t name = self.names.find(NEST_FAILED[0])
        cdef const Row* row
        cdef Stretch whole = self.tape.whole()
        cdef size_t index, offset
        if name == NO_SYMBOL:
            return 0
        self.failures = Failures(self.faults)
        for index in range(min(whole.count, length - self.tape.base)):
            offset = offset_in(&whole, index)
            row = self.tape.row(offset)
            if name_of(row) == name and kind_of(row) == FACT and not row.tag & WHOLE:
                self.failures.expect(offset, decode(&row.value))
        self.attention = self.failures.next_offset
        return 0

    cdef inline void expect(self, uint32_t later_key, uint32_t sooner_key) noexcept nogil:
        """Ask for the memory of keys that are on their way: first their entries, and then their cells."""
        cdef const Cell* first
        if later_key < self.cells.count:
            prefetch(self.cells.entry(later_key))
        if sooner_key < self.cells.count:
            first = self.cells.entry(sooner_key).first
            prefetch(first)
            prefetch(<char*>first + 64)

    cdef inline int64_t name(self, const Text* text) except -1 nogil:
        """The number of a name from a plan, whose bytes last as long as the log."""
        return self.names.intern(text[0], None)

    cdef inline int step(self, Cause* cause, Step* step, bint charged) except -1 nogil:
        self.guard.step(cause, step, self.row if charged else NULL)
        return self.charge_echo(cause, step) if step.echoes > FREE_ECHOES and charged and not step.is_lap else 0

    cdef int charge_echo(self, Cause* cause, Step* step) except -1 nogil:
        """One fact keeps reaching a knot by other branches. A ring that does so could fill memory before any lap."""
        if step.ring_era != self.era:
            step.ring_era, step.is_before_ring = self.era, self.is_before_ring(step.station >> STATION_SHIFT)
        if step.is_before_ring or step.echoes > self.guard.widest:
            self.guard.charge(cause, step.station, 1, True)
        return 0

    cdef bint is_before_ring(self, uint32_t knot) except -1 with gil:
        from nest_fast.rules.rings import knots_before_rings

        if self.before_rings is None:
            self.before_rings = knots_before_rings(
                [decode(&(<Unit>unit).record) for unit in self.units if isinstance(unit, Knot)],
                [decode(&(<Unit>unit).record) for unit in self.units if isinstance(unit, Descriptor)],
            )
        return decode_name(self.names.text(knot)) in self.before_rings

    cdef inline int emit(self, Unit unit, int kind, uint32_t name, Value body, Cause cause) except -1 nogil:
        """Add to the batch, on the key of the tuple in hand. Returns False, after a fault, if it is past a limit."""
        self.batch.emplace_back()  # in place, since a copy of what was just written field by field stalls the processor
        cdef Derived* derived = &self.batch.back()
        derived.row, derived.cause = make_row(kind, name, self.row.key, body), cause
        if body.depth >= MAX_DEPTH or not self.is_small_enough(&derived.row):
            self.batch.pop_back()
            self.refuse(unit, body.depth >= MAX_DEPTH, cause.seed)
            return False
        if self.deadlines is not None and kind == FACT and is_intention_type(self.names.text(name)):
            stamp(self.arena, &derived.row, self.deadlines.time_on(self.row.key))  # for its answer, also after a resume
        return True

    cdef inline bint is_small_enough(self, const Row* row) noexcept nogil:
        if <size_t>row.value.size + READY_FRAME_BYTES + self.names.longest + self.tape.keys.longest <= MAX_TUPLE_BYTES:
            return True
        cdef size_t frame = frame_size(kind_of(row)) + self.names.text(name_of(row)).size  # the tape may lack the name
        return frame + row.value.size + self.tape.keys.text(row.key).size <= MAX_TUPLE_BYTES

    cdef int report(self, LocalKnot knot, Cell* clew, Cause cause) except -1 nogil:
        """Derive the readiness of a clew."""
        cdef Value snapshot
        knot.understanding(self, clew, &snapshot)
        self.step(&cause, &knot.step, True)
        return self.emit(knot, KNOT_READY, knot.name, snapshot, cause)

    cdef int refuse(self, Unit unit, bint too_deep, size_t seed) except -1 with gil:
        cdef const Account* account = self.guard.account(seed)
        ring = [] if account.was_echo else self.guard.stations(account)
        return unit.refuse(self, defects.oversized(too_deep, ring), too_deep)

    cdef int fail(self, Unit unit, str reason, str dropped="nothing", error=None) except -1:
        """Commit `nest.failed` for a unit that cannot handle the tuple in hand. By default its clew is kept."""
        if dropped == "clew":
            self.spoiled.push_back(unit.number)
        return self.fail_as(unit.actor(self), reason, dropped, error, {})

    cdef int fail_as(self, actor, str reason, str dropped, error, dict more) except -1:
        if self.failures is None:
            self.failures = Failures(self.faults)
        cdef Py_ssize_t known = len(self.faults)
        key = self.tape.key_object(self.row.key)
        failure = self.failures.report(actor, key, self.offset, reason, dropped, error, more)
        self.fault_count += len(self.faults) - known
        self.attention = self.failures.next_offset
        return 0 if failure is None else self.emit_failures([failure])

    cdef int emit_failures(self, list failures) except -1:
        """Returns how many."""
        cdef Row row
        for failure in failures:
            row = make_row(FACT, self.name(NEST_FAILED), self.row.key, keep_plain(self.arena, failure))
            if not self.is_small_enough(&row):  # the key itself is nearly as large as a tuple may be
                row.key = NULL_KEY
            self.batch.push_back(Derived(row, self.cause))
        return len(failures)

    cdef inline Py_ssize_t stage_rows(self, emissions) except -1:
        """Check emissions, and put their rows just past the end of the log. Returns how many."""
        cdef Mark mark = self.tape.mark()
        cdef size_t start = self.tape.length
        cdef size_t count = stage_rows(self.tape, self.buffer, emissions, &self.tape.rows, start, self.tape.index)
        self.registrar.admit(&self.tape.rows, start, count, &mark)
        return count

    cdef Py_ssize_t stage(self, emissions) except -1:
        """Check what Python code returned and add it to the batch, for `attribute`. Returns how many."""
        if emissions is None:
            return 0
        cdef size_t index, start = self.tape.length
        cdef size_t count = self.stage_rows(emissions)
        for index in range(count):
            self.batch.push_back(Derived(self.tape.row(start + index)[0], self.cause))
        return count

    cdef int attribute(self, size_t count, Step* step, Cause* cause) except -1:
        """Make a station of Python code the cause of the last `count` rows of the batch."""
        cdef size_t index
        cause[0] = through_world(self.cause)
        self.step(cause, step, True)
        for index in range(self.batch.size() - count, self.batch.size()):
            self.batch[index].cause = answered(cause[0], self.tape.payload_size(&self.batch[index].row))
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
        self.setbacks = Setbacks.__new__(Setbacks)
        self.setbacks.cells = self.cells
        self.registrar = Registrar.__new__(Registrar)
        self.registrar.tape, self.registrar.arena = tape, arena
        self.registrar.shared = tape.borrowed if arena is tape.values else set()  # rows point into plans
        self.units, self.faults, self.attention = [], [], <size_t>-1
        return 0
