# Blocks of lines to a log, or to facts. Parsers work side by side, and commit in turn.

cdef struct Parsed:  # a line that waits for its block's commit
    Row row  # its value is in the parser's arena, its name has the parser's number, and its key is a place in `keys`
    uint32_t key_size  # in bytes
    uint32_t key_hash  # worked out beforehand, since commits go one at a time
    uint32_t line  # within the block
    int64_t offset  # the one that it states, or -1


@cython.final
@cython.no_gc
cdef class Loader:
    """Builds one `Log` or one `Facts` from lines."""

    cdef Tape tape
    cdef object line_format
    cdef bint lenient
    cdef bint gaps
    cdef bint committing
    cdef bint finished
    cdef int64_t expected_offset
    cdef object skipped  # a Counter, by fact type

    def __cinit__(self, line_format, scratch=None, lenient=False, size_t start=0, bint gaps=False):
        if gaps and (lenient or not line_format.stamped):
            raise ValueError("only the sound lines of a log may have gaps")
        self.gaps = gaps
        self.tape, self.expected_offset = new_tape(scratch, start), start
        self.line_format, self.lenient, self.skipped = line_format, lenient, Counter()

    @property
    def stop(self):
        """The offset that the next line will have."""
        return self.tape.published()

    def parser(self, line_format=None):
        """One for each thread. Sources of facts may each have a format of their own."""
        return Parser(self, line_format or self.line_format)

    def log(self, torn_tail=b""):
        self.finish()
        return new_log(self.tape, bytes(torn_tail))

    def facts(self):
        self.finish()
        cdef Facts facts = Facts.__new__(Facts)
        facts.tape, facts.skipped_by_type = self.tape, dict(self.skipped)
        facts.fixed = Stretch(NULL, self.tape.base, self.tape.length - self.tape.base)
        return facts

    cdef int finish(self) except -1:
        if self.committing:
            raise UsageError("a block is still being committed")
        self.finished = True
        self.tape.set_bulk(False)
        if not self.tape.offsets.empty():
            self.tape.base, self.tape.length = self.tape.offsets.front(), self.tape.offsets.back() + 1
            self.tape.has_gaps = self.tape.has_engine = True
        return 0


@cython.final
@cython.no_gc
@cython.internal
cdef class Parser:
    cdef Loader loader
    cdef object line_format
    cdef Arena values
    cdef Symbols names  # the declared types come first
    cdef size_t declared_count  # all names, if none were declared
    cdef vector[uint32_t] tape_names  # for each of `names`, its number on the tape once that is known
    cdef bint stamped
    cdef bint skips_undeclared
    cdef bint needs_time
    cdef RecordShape shape  # None unless the lines are plain records
    cdef bint busy

    # The block in hand.
    cdef Buffer output
    cdef Buffer last_lines
    cdef Buffer keys
    cdef vector[Parsed] parsed
    cdef vector[size_t] skipped  # by name
    cdef list bad_lines  # (lines parsed before it, line, BadLine)
    cdef size_t line
    cdef bint gave_up
    cdef Scanner scanner

    def __cinit__(self, Loader loader, line_format):
        self.loader, self.line_format = loader, line_format
        self.values = new_arena(loader.tape.values.scratch)
        self.names = new_symbols(new_arena(None))
        self.output, self.last_lines, self.keys = Buffer(), Buffer(), Buffer()
        self.scanner.publication[0].name, self.scanner.publication[1].name = TRIGGERED_BY, UNDERSTANDING
        self.bad_lines = []
        self.stamped = line_format.stamped
        self.skips_undeclared, self.needs_time = line_format.skip_undeclared, line_format.needs_time
        for fact_type in line_format.declared or ():
            self.names.intern(keep_text(self.names.arena, fact_type)[0], None)
        self.declared_count = MAX_NAMES if self.stamped or line_format.declared is None else self.names.count
        if not self.stamped and (line_format.type_field is not None or line_format.fact_type is not None):
            self.shape = RecordShape(line_format)

    def parse(self, block):
        """Check whole lines, of which the last may lack its newline."""
        cdef Py_buffer held
        if self.busy:
            raise UsageError("a parser belongs to one thread")
        prepare_to_throw()
        PyObject_GetBuffer(block, &held, PyBUF_SIMPLE)
        self.busy = True
        try:
            if held.len > SATURATED_SIZE:
                raise ValueError("a block is at most 1 GiB")
            self.forget_block()
            self.values.bulk = held.len >= MAPPED_REGION_BYTES
            with nogil:
                self.parse_block(<const char*>held.buf, held.len)
        finally:
            self.busy = False
            PyBuffer_Release(&held)

    def parse_rows(self, batch, layout):
        """As `parse`, for an Arrow batch of plain records."""
        if self.busy:
            raise UsageError("a parser belongs to one thread")
        prepare_to_throw()
        self.busy = True
        try:
            self.forget_block()
            RowReader(self, batch, layout).read()
        finally:
            self.busy = False

    def commit(self):
        """Append what `parse` just took."""
        if self.busy or self.loader.committing or self.loader.finished:
            raise UsageError("blocks are committed one at a time, before the loader has finished")
        self.busy = self.loader.committing = True
        try:
            self.loader.tape.borrowed.add(self.values)
            self.loader.tape.set_bulk(self.values.bulk)
            faults = self.commit_lines()
            return BlockReport(self.line, faults if self.loader.lenient else faults[:1], self.commit_skipped())
        finally:
            self.forget_block()
            self.busy = self.loader.committing = False

    cdef void forget_block(self) noexcept:
        self.parsed.clear()
        self.skipped.clear()
        del self.bad_lines[:]
        self.keys.size = self.line = 0
        self.gave_up = False

    cdef int parse_block(self, const char* start, size_t size) except -1 nogil:
        """Lines are scanned where they lie, but the last few in a copy, which gives them their slack."""
        cdef size_t in_place = size - SLACK if size > SLACK else 0
        while in_place and start[in_place - 1] != c'\n':
            in_place -= 1
        self.output.shrink()
        self.last_lines.shrink()
        self.scanner.out_end = self.output.room(size + size // 4 + 16 * NUMBER_BYTES) + size + size // 4
        self.scanner.out_end += 8 * NUMBER_BYTES
        self.parse_lines(start, start + in_place)

        cdef char* copy = self.last_lines.room(size - in_place + 1)
        memcpy(copy, start + in_place, size - in_place)
        memset(copy + size - in_place, c'\n', SLACK + 1)
        self.parse_lines(copy, copy + size - in_place + 1)
        self.line -= 1  # for the newline that was added
        return 0

    cdef int parse_lines(self, const char* start, const char* end) except -1 nogil:
        cdef const char* at
        cdef Line line
        line.offset = -1
        self.scanner.source_end = end
        while start < end:
            at = skip_space(start)
            if self.gave_up:
                at = <const char*>memchr(start, c'\n', end - start)
            elif at[0] != c'\n':
                at = self.scan_line(at, &line)
                if at == NULL or not self.take(&line):
                    at = <const char*>memchr(start, c'\n', end - start)
                    self.take_slowly(start, at - start)
            start = at + 1
            self.line += 1
        return 0

    cdef inline const char* scan_line(self, const char* at, Line* line) except? NULL nogil:
        """Returns its newline."""
        cdef Value record
        if at[0] != c'{':
            return NULL
        if self.shape is None:
            at = scan_envelope(&self.scanner, at, self.output.start, self.stamped, line)
        else:
            at = scan_body(&self.scanner, at, self.output.start, 1, &record).source
            if at != NULL:
                self.shape.find_fields(record)
                if not self.shape.fill(record, line):
                    return NULL
        if at == NULL:
            return NULL
        at = skip_space(at)
        return at if at[0] == c'\n' else NULL

    cdef inline bint take(self, const Line* line) except -1 nogil:
        cdef size_t name = self.names.intern(hashed(line.name.start, line.name.size), self.names.arena)
        cdef size_t size = line.key.size + line.value.size
        size = size - time_size(line.at) if line.kind & WHOLE else size + frame_size(line.kind) + line.name.size
        if size > MAX_TUPLE_BYTES:
            return name < self.declared_count and 0 < line.key.size <= MAX_TUPLE_BYTES and self.refuse_as_large(line)
        if name >= self.declared_count:
            return self.skips_undeclared and self.skip(name)
        if line.key.size == 0:
            return False
        if not self.stamped and not self.is_fit_to_feed(line):
            return False
        cdef Row row = make_row(line.kind, name, NULL_KEY, line.value)
        keep_row_at(self.values, &row, line.at)
        cdef Member* triggers = <Member*>row.value.at
        if row.value.form == OBJECT:  # a publication, whose understanding is kept already
            triggers.value.at = self.values.keep(<const char*>triggers.value.at, triggers.value.size)
        if line.kind == KNOT_READY:
            self.scanner.publication[1].value = row.value
        self.hold(row, line.key, line.offset)
        return True

    cdef inline bint is_fit_to_feed(self, const Line* line) noexcept nogil:
        if line.at == NO_TIME:
            if self.needs_time or (line.kind & WHOLE and member_of(&line.value, AT).form != ABSENT):
                return False
        return not same_text(&line.name, INFERENCE_RESPONSE) or (line.kind == FACT and is_valid_response(&line.value))

    cdef inline int hold(self, Row row, Text key, int64_t offset) except -1 nogil:
        row.key = self.keys.size
        self.parsed.push_back(Parsed(row, key.size, <uint32_t>hash_bytes(key.start, key.size), self.line, offset))
        return self.keys.add(key.start, key.size)

    cdef bint skip(self, size_t name) except -1 nogil:
        if name >= self.skipped.size():
            self.skipped.resize(name + 1)
        self.skipped[name] += 1
        return True

    cdef int take_slowly(self, const char* start, size_t size) except -1 with gil:
        try:
            emission, offset = parse_line(start[:size], self.line_format)
        except Undeclared as passed_over:
            return self.skip(self.own_name(passed_over.fact_type))
        except BadLine as bad:
            return self.refuse(bad.with_traceback(None))
        cdef Buffer key = Buffer()
        spell_key(key, emission["key"])
        cdef Row row = keep_checked(self.values, self.own_name(name_in(emission)), NULL_KEY, emission)
        return self.hold(row, Text(key.start, key.size, 0), -1 if offset is None else offset)

    cdef bint refuse_as_large(self, const Line* line) except -1 with gil:
        """The slow way would spend gigabytes on objects, only to say the same."""
        self.refuse(BadLine(f"$.payload: {TOO_LARGE}", line.offset if self.stamped else None))
        return True

    cdef int refuse(self, bad) except -1:
        self.bad_lines.append((self.parsed.size(), self.line, bad))
        self.gave_up = not self.loader.lenient
        return 0

    cdef int64_t own_name(self, str name) except -1:
        cdef Buffer spelled = Buffer()
        spell_name(spelled, name)
        return self.names.intern(hashed(spelled.start, spelled.size), self.names.arena)

    cdef list commit_lines(self):
        cdef Loader loader = self.loader
        cdef size_t done = 0, stop
        faults = []
        for stop, line, bad in [*self.bad_lines, (self.parsed.size(), None, None)]:
            while True:
                with nogil:
                    done = self.commit_dense(done, stop)
                if done == stop:
                    break
                stated = self.parsed[done].offset
                cause = wrong_offset(stated, loader.expected_offset)
                faults.append(LineFault(self.parsed[done].line, loader.tape.length, stated, cause, loader.lenient))
                if not loader.lenient:
                    return faults
                loader.expected_offset = stated
            if bad is not None:
                faults.append(LineFault(line, loader.tape.length, bad.offset, bad.cause, False))
                loader.expected_offset += 1
        return faults

    cdef Py_ssize_t commit_dense(self, size_t index, size_t stop) except -1 nogil:
        """Commit parsed lines up to `stop`, or to one with the wrong offset. Returns where it stopped."""
        cdef size_t length = self.loader.tape.length
        cdef const Parsed* line
        cdef uint32_t key, name
        self.tape_names.resize(self.names.count, NO_SYMBOL)
        while index < stop:
            line = &self.parsed[index]
            if self.loader.gaps and line.offset > self.loader.expected_offset:
                self.loader.expected_offset = line.offset
            if self.stamped and line.offset != self.loader.expected_offset:
                break
            if index + PREFETCH_ROWS < stop:
                self.loader.tape.keys.expect(self.parsed[index + PREFETCH_ROWS].key_hash)
            key = self.loader.tape.keys.intern(
                Text(self.keys.start + line.row.key, line.key_size, line.key_hash), self.loader.tape.values
            )
            name = name_of(&line.row)
            if self.tape_names[name] == NO_SYMBOL:
                self.tape_names[name] = self.loader.tape.intern_name(self.names.text(name)[0])
            self.loader.tape.reach(length)[0] = renumbered(&line.row, self.tape_names[name], key)
            if self.loader.gaps:
                self.loader.tape.offsets.push_back(self.loader.expected_offset)
            self.loader.expected_offset += 1
            length += 1
            index += 1
        self.loader.tape.publish(length)
        return index

    cdef dict commit_skipped(self):
        skipped = {decode_name(self.names.text(name)): count for name, count in enumerate(self.skipped) if count}
        self.loader.skipped.update(skipped)
        return skipped
