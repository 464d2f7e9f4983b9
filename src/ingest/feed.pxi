# Facts that have been checked, on their way onto one log.

@cython.final
@cython.no_gc
@cython.internal
cdef class Feed:
    cdef Tape tape  # the log that they are for
    cdef size_t position
    cdef Stretch stretch

    # Python emissions are staged as rows of that log,
    cdef Arena arena
    cdef Vector rows

    # while Facts stay where they are, and have their numbers translated as they go.
    cdef Facts facts
    cdef bint shares_values
    cdef bint shares_keys  # the log numbers its keys just as the facts do
    cdef vector[uint32_t] names
    cdef vector[uint32_t] keys  # empty if so few of the facts are fed that a table would cost more

    @property
    def remaining(self):
        """How many are not yet committed."""
        return self.stretch.count - self.position

    cdef inline int take(self, Row* row) except -1 nogil:
        if self.facts is None:
            row[0] = (<Row*>vector_at(&self.rows, self.position, sizeof(Row)))[0]
        else:
            self.translate(self.facts.tape.row(offset_in(&self.stretch, self.position)), row)
        self.position += 1
        return 0

    cdef inline uint32_t key_ahead(self, size_t distance) noexcept nogil:
        """The log's number for the key of a later fact, if that is at hand; else the null key."""
        if self.position + distance >= self.stretch.count:
            return NULL_KEY
        if self.facts is None:
            return (<Row*>vector_at(&self.rows, self.position + distance, sizeof(Row))).key
        return self.facts.tape.row(self.position + distance).key if self.shares_keys else NULL_KEY

    cdef inline int translate(self, const Row* theirs, Row* ours) except -1 nogil:
        cdef Value value = theirs.value
        cdef uint32_t name = name_of(theirs)
        if self.names[name] == NO_SYMBOL:
            self.names[name] = self.tape.intern_name(self.facts.tape.name(theirs)[0])
        if not self.shares_values:
            value.at = self.tape.values.keep(<const char*>value.at, value.size)
        ours[0] = make_row(theirs.tag & (WHOLE | KIND_MASK), self.names[name], self.our_key(theirs.key), value)
        return 0

    cdef inline int64_t our_key(self, uint32_t theirs) except -1 nogil:
        cdef Text text
        if self.shares_keys:
            return theirs
        if self.keys.empty():
            return self.tape.keys.intern(self.facts.tape.keys.text(theirs)[0], self.tape.values)
        if self.keys[theirs] == NO_SYMBOL:
            if theirs + PREFETCH_ROWS < self.keys.size():  # keys are numbered as they first appear
                self.tape.keys.expect(self.facts.tape.keys.text(theirs + PREFETCH_ROWS).hash)
            text = self.facts.tape.keys.text(theirs)[0]
            if self.shares_values:
                self.keys[theirs] = self.tape.keys.intern(text, None)
            else:
                self.keys[theirs] = self.tape.keys.intern(text, self.tape.values)
        return self.keys[theirs]

    cdef int share_values(self) except -1:
        """Keep the facts' arenas rather than copy from them, unless the log must bound its private memory."""
        cdef Scratch scratch = self.tape.values.scratch
        if scratch is not None and scratch.private_bytes > PRIVATE_BYTES // 2:
            return 0
        for arena in {self.facts.tape.values, *self.facts.tape.borrowed} - self.tape.borrowed:
            self.tape.borrowed.add(arena)
            if scratch is not None:
                add_atomically(&scratch.private_bytes, (<Arena>arena).used_bytes())
        self.shares_values = True
        if self.tape.keys.count == 1:  # only the null key
            self.tape.set_bulk(True)
            self.tape.keys.adopt(self.facts.tape.keys)
            self.shares_keys = True
        return 0


cdef Feed new_feed(Tape tape, Buffer buffer, emissions):
    cdef Feed feed = Feed.__new__(Feed)
    feed.tape = tape
    if not isinstance(emissions, Facts):
        feed.arena = new_arena(tape.values.scratch)
        feed.stretch.count = stage_rows(tape, buffer, emissions, &feed.rows, 0, feed.arena)
        return feed
    feed.facts = emissions
    feed.stretch = feed.facts.fixed
    feed.names.resize(feed.facts.tape.name_count, NO_SYMBOL)
    if feed.stretch.picks == NULL and BRIEF_ROWS <= feed.stretch.count == feed.facts.tape.length:
        feed.share_values()
    if not feed.shares_keys and feed.stretch.count >= feed.facts.tape.key_count // 8:
        feed.keys.resize(feed.facts.tape.key_count, NO_SYMBOL)
    return feed
