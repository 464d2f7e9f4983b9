# What is counted as tuples pass, so that nobody need scan the log for it.

@cython.final
@cython.no_gc
@cython.internal
cdef class Census:
    cdef Tape tape
    cdef size_t length  # it describes the log up to here
    cdef Intentions intentions
    cdef int64_t answered  # the intention that the last tuple answered, or NOWHERE
    cdef unordered_map[size_t, size_t] failed  # the request of each `service.failed`, until the topology takes it
    cdef vector[size_t] counts  # of facts, by type
    cdef vector[uint32_t] types  # in order of first appearance
    cdef uint32_t only_key  # NULL_KEY before any other, and NO_SYMBOL after a second
    cdef size_t first  # the offset where it began to count
    cdef Census at_start  # as a checkpoint had it, with no intentions; or None

    cdef int reach(self, size_t length) except -1 nogil:
        while self.length < length:
            if self.tape.has_gaps:
                self.length = self.tape.offsets[self.tape.place_of(self.length)]
            self.take(self.tape.row(self.length))
        return 0

    cdef inline int take(self, const Row* row) except -1 nogil:
        """The row at `length`."""
        cdef uint32_t name = name_of(row), key = row.key
        if kind_of(row) == FACT:
            if name >= self.counts.size() or self.counts[name] == 0:
                self.add_type(name)
            self.counts[name] += 1
        if self.only_key != NO_SYMBOL and key != NULL_KEY and key != self.only_key:
            self.only_key = key if self.only_key == NULL_KEY else NO_SYMBOL
        self.answered = self.intentions.enter(self.tape, self.length, row)
        if self.answered != NOWHERE and self.tape.is_protocol(row, SERVICE_FAILED):
            self.failed.insert(pair[size_t, size_t](self.length, self.answered))
        self.length += 1
        return 0

    cdef int add_type(self, uint32_t name) except -1 nogil:
        if name >= self.counts.size():
            self.counts.resize(2 * name + 16)
            self.types.reserve(self.counts.size())
        self.types.push_back(name)
        return 0

    cdef object counters(self):
        types = {decode_name(self.tape.names.text(name)): self.counts[name] for name in self.types}
        only_key = None if self.only_key == NO_SYMBOL else self.tape.key_object(self.only_key)
        return Counters(self.length - self.first, self.intentions.count, types, only_key)

    cdef int save(self, Saver saver) except -1:
        cdef uint32_t name
        saver.number(self.first)
        saver.number(self.types.size())
        for name in self.types:
            saver.value(string_value(self.tape.names.text(name)))
            saver.number(self.counts[name] - 1)
        saver.number(self.only_key != NO_SYMBOL)
        return 0 if self.only_key == NO_SYMBOL else saver.value(string_value(self.tape.keys.text(self.only_key)))

    cdef int restore(self, Restorer restorer) except -1:
        cdef Census start = new_census(self.tape, None)
        cdef int64_t _index
        cdef Value spelled
        cdef uint32_t name
        start.first = restorer.number(restorer.length)
        for _index in range(restorer.number()):
            spelled = restorer.scanned()
            require(is_string(&spelled))
            name = self.tape.intern_name(hashed(<const char*>spelled.at, spelled.size))
            start.add_type(name)
            start.counts[name] = restorer.offset() + 1
        start.only_key = restorer.key(self.tape) if restorer.number(1) else NO_SYMBOL
        return self.begin_as(start)

    cdef int begin_as(self, Census start) except -1:
        """Take up a checkpoint's counts, and the intentions that the tape has from it."""
        cdef size_t offset
        self.at_start, self.first, self.only_key = start, start.first, start.only_key
        self.counts, self.types = start.counts, start.types
        for offset in self.tape.kept_offsets:
            if is_intention(self.tape, self.tape.row(offset)):
                self.intentions.enter(self.tape, offset, self.tape.row(offset))
        return 0


cdef Census new_census(Tape tape, Arena arena):
    cdef Census census = Census.__new__(Census)
    census.tape, census.length, census.intentions = tape, tape.base, new_intentions(arena)
    census.first = tape.base
    return census
