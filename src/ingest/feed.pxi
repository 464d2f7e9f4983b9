# Facts that have been checked, on their way onto one log.

cdef size_t FEED_WINDOW = limits.FEED_WINDOW


cdef struct HeldKey:  # zero and empty at first
    bint is_held  # else it has been released, and its facts go next
    vector[Row] rows  # facts that were passed over, in order
    size_t taken  # how many of those have gone since


@cython.final
@cython.no_gc
@cython.internal
cdef class Feed:
    cdef Tape tape  # the log that they are for
    cdef size_t position  # facts before this are committed or waiting
    cdef Stretch stretch
    cdef uint32_t coming[PREFETCH_ROWS]  # see `look_ahead`

    # Python emissions are staged as rows of that log,
    cdef Arena arena
    cdef Vector rows

    # while Facts stay where they are, and have their numbers translated as they go.
    cdef Facts facts
    cdef bint shares_values
    cdef bint shares_keys  # the log numbers its keys just as the facts do
    cdef vector[uint32_t] names
    cdef vector[uint32_t] keys  # empty if so few of the facts are fed that a table would cost more

    cdef unordered_map[uint32_t, HeldKey] held  # by key, while it is held or has facts waiting
    cdef vector[uint32_t] released  # keys, the next to go last
    cdef size_t waiting
    cdef bint advancing

    cdef Row delayed  # taken, but then a deadline came first
    cdef bint has_delayed
    cdef bint only_times  # its rows are not to be committed

    @property
    def remaining(self):
        """How many are not yet committed."""
        return self.stretch.count - self.position + self.waiting + self.has_delayed

    def rest(self):
        """Those, as emissions, each key's in order."""
        cdef unordered_map[uint32_t, HeldKey].iterator entry = self.held.begin()
        cdef size_t index
        if self.only_times:
            return []
        rest = [self.emission(&self.delayed)] if self.has_delayed else []
        while entry != self.held.end():
            for index in range(dereference(entry).second.taken, dereference(entry).second.rows.size()):
                rest.append(self.emission(&dereference(entry).second.rows[index]))
            preincrement(entry)
        if self.facts is not None:
            return rest + list(self.facts[self.position:])
        for index in range(self.position, self.stretch.count):
            rest.append(self.emission(<Row*>vector_at(&self.rows, index, sizeof(Row))))
        return rest

    def hold(self, key):
        """Let the facts of this key wait, and those of others go ahead, until `release`."""
        cdef uint32_t number = self.number_of(key)
        cdef HeldKey* entry = self.entry_of(number)
        if not entry.is_held and not entry.rows.empty():
            self.released.erase(find(self.released.begin(), self.released.end(), number))
        entry.is_held = True
        if self.has_delayed and self.delayed.key == number:
            entry.rows.insert(entry.rows.begin() + entry.taken, self.delayed)
            self.has_delayed, self.waiting = False, self.waiting + 1

    def release(self, key):
        cdef uint32_t number = self.number_of(key)
        cdef HeldKey* entry = self.entry_of(number)
        if entry.rows.empty():
            self.held.erase(number)
        elif entry.is_held:
            self.released.insert(self.released.begin(), number)
            entry.is_held = False

    cdef object emission(self, const Row* row):
        cdef Envelope envelope = new_envelope(self.tape)
        cdef Value emission = envelope.emission(row)
        return wrap(&emission, envelope)

    cdef int64_t number_of(self, key) except -1:
        cdef Buffer buffer = Buffer.__new__(Buffer)
        if self.advancing:
            raise defects.already_running()
        if not spell_key(buffer, key):
            raise defects.not_a_key(key)
        return self.tape.keys.intern(hashed(buffer.start, buffer.size), self.tape.values)

    cdef HeldKey* entry_of(self, uint32_t key) except NULL nogil:
        cdef pair[uint32_t, HeldKey] entry
        entry.first = key
        return &dereference(self.held.insert(entry).first).second

    cdef inline bint take_next(self, Row* row) except -1 nogil:
        """The next fact that may go, if one may."""
        if self.has_delayed:
            row[0], self.has_delayed = self.delayed, False
            return True
        if not self.held.empty():
            return self.take_unheld(row)
        if self.position == self.stretch.count:
            return False
        self.take(row)
        return True

    cdef bint take_unheld(self, Row* row) except -1 nogil:
        cdef HeldKey* entry
        if not self.released.empty():
            entry = self.entry_of(self.released.back())
            row[0] = entry.rows[entry.taken]
            entry.taken += 1
            self.waiting -= 1
            if entry.taken == entry.rows.size():
                self.held.erase(self.released.back())
                self.released.pop_back()
            elif 2 * entry.taken > entry.rows.size():
                entry.rows.erase(entry.rows.begin(), entry.rows.begin() + entry.taken)
                entry.taken = 0
            return True
        while self.position < self.stretch.count and self.waiting < FEED_WINDOW:
            self.take(row)
            if not self.held.count(row.key):
                return True
            self.entry_of(row.key).rows.push_back(row[0])
            self.waiting += 1
        return False

    cdef inline int take(self, Row* row) except -1 nogil:
        if self.facts is None:
            row[0] = (<Row*>vector_at(&self.rows, self.position, sizeof(Row)))[0]
        else:
            if self.stretch.picks != NULL and self.position + 2 * PREFETCH_ROWS < self.stretch.count:
                self.expect_picks()
            self.translate(self.facts.tape.row(offset_in(&self.stretch, self.position)), row)
        self.position += 1
        return 0

    cdef inline void expect_picks(self) noexcept nogil:
        """Facts in time order lie anywhere. Ask for a later one's row, and for what a sooner one's points to."""
        cdef const Row* sooner = self.facts.tape.row(offset_in(&self.stretch, self.position + PREFETCH_ROWS))
        prefetch(self.facts.tape.row(offset_in(&self.stretch, self.position + 2 * PREFETCH_ROWS)))
        prefetch(sooner.value.at)
        prefetch(self.facts.tape.keys.text(sooner.key))
        if not self.keys.empty():
            prefetch(&self.keys[sooner.key])

    cdef inline uint32_t look_ahead(self) noexcept nogil:
        """The log's number for the key of the fact PREFETCH_ROWS on, if that is at hand; else the null key."""
        cdef size_t position = self.position + PREFETCH_ROWS
        cdef uint32_t key = NULL_KEY
        if position < self.stretch.count and self.facts is None:
            key = (<Row*>vector_at(&self.rows, position, sizeof(Row))).key
        elif position < self.stretch.count and self.shares_keys:
            key = self.facts.tape.row(position).key
        self.coming[position % PREFETCH_ROWS] = key
        return key

    cdef inline uint32_t key_ahead(self, size_t distance) noexcept nogil:
        """What that found for a nearer one. It is only a hint."""
        return self.coming[(self.position + distance) % PREFETCH_ROWS]

    cdef inline int translate(self, const Row* theirs, Row* ours) except -1 nogil:
        cdef uint32_t name = name_of(theirs)
        if self.names[name] == NO_SYMBOL:
            self.names[name] = self.tape.intern_name(self.facts.tape.name(theirs)[0])
        ours[0] = renumbered(theirs, self.names[name], self.our_key(theirs.key))
        return 0 if self.shares_values else keep_row(self.tape.values, ours)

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
        if self.tape.keys.count == 1 and self.stretch.picks == NULL:  # only the null key, and they come in order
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
    if BRIEF_ROWS <= feed.stretch.count == feed.facts.tape.length:
        feed.share_values()
    if not feed.shares_keys and feed.stretch.count >= feed.facts.tape.key_count // 8:
        feed.keys.resize(feed.facts.tape.key_count, NO_SYMBOL)
    return feed
