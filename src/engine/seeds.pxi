# The seeds of one call, where a deadline may fall before or among them (ruling 32).
#
# They go in as few runs as let every deadline pass first. Where a key's facts are cut depends on that key alone.

cdef inline bint lacks_time(Tape tape, const Row* row) noexcept nogil:
    """Whether it is an input with none. An answer or a retry that has none takes its key's."""
    if row.tag & TIMED or kind_of(row) != FACT or same_text(tape.name(row), NEST_RETRY):
        return False
    cdef Value data = body_of(row)
    cdef bint has_owner = member_of(&data, BIND_ID).form != ABSENT or member_of(&data, KNOT_ID).form != ABSENT
    return not (has_owner and member_of(&data, UID).form != ABSENT) and member_of(&data, EMITTED_BY).form == ABSENT


cdef inline int need_times(Turn turn, const Vector* rows, size_t start, size_t count, const Mark* mark) except -1:
    """Take back the rows that have been staged since `mark`, if one lacks its time."""
    cdef size_t index
    for index in range(count):
        if lacks_time(turn.tape, <const Row*>vector_at(rows, start + index, sizeof(Row))):
            turn.registrar.take_back(mark)
            raise defects.no_time(index)
    return 0


cdef int need_times_of(Facts facts) except -1:
    cdef size_t index
    for index in range(facts.fixed.count):
        if lacks_time(facts.tape, facts.tape.row(offset_in(&facts.fixed, index))):
            raise defects.no_time(index)
    return 0


@cython.final
@cython.internal
cdef class Seeds:
    cdef Turn turn
    cdef readonly size_t remaining
    cdef vector[Row] rows
    cdef vector[size_t] following  # for each row, the next on its key, or 0
    cdef vector[size_t] heads  # the first that remains on each key
    cdef vector[size_t] behind  # those of them that may still have a deadline to pass
    cdef size_t clock_count

    cdef int move_to(self, Turn turn) except -1:
        """That of the same engine, which has rolled over to another tape."""
        cdef vector[Row] rows = self.rows
        cdef size_t at
        for at in range(rows.size()):
            rows[at].key = turn.tape.keys.intern(self.turn.tape.keys.text(rows[at].key)[0], turn.tape.values)
            value = rows[at].value
            rows[at].value = text_value(spelling(turn.buffer, &value), value.size, value.depth)
            keep_row_at(turn.arena, &rows[at], time_of(&self.rows[at]))
        self.rows.swap(rows)
        self.turn = turn
        return 0

    cdef Py_ssize_t stage_clocks(self) except -1:
        """Put one past the end of the log for each key that is behind. Returns how many."""
        cdef Turn turn = self.turn
        cdef uint64_t limit = turn.guard.limit
        cdef uint64_t most_laps = limit if self.clock_count <= limit * BATCH_FACTOR else limit // FREE_SHARE
        cdef size_t at, count = 0
        cdef const Row* head
        for at in range(0 if turn.deadlines is None else self.behind.size()):
            head = &self.rows[self.behind[at]]
            if turn.deadlines.put_clock(
                turn, head.key, time_of(head), most_laps, turn.tape.reach(turn.tape.length + count)
            ):
                self.behind[count] = self.behind[at]
                count += 1
        self.behind.resize(count)
        self.clock_count += count
        return count

    cdef Py_ssize_t stage_part(self) except -1:
        """Put there the rows that come before any deadline that their keys have, or that they could set."""
        cdef vector[size_t] part
        cdef size_t at, rest
        for at in range(self.heads.size()):
            if rest := self.gather(self.heads[at], &part):
                self.behind.push_back(rest)
        sort(self.behind.begin(), self.behind.end())
        self.heads = self.behind
        sort(part.begin(), part.end())
        for at in range(part.size()):
            self.turn.tape.reach(self.turn.tape.length + at)[0] = self.rows[part[at]]
        self.remaining -= part.size()
        return part.size()

    cdef Py_ssize_t gather(self, size_t index, vector[size_t]* part) except -1:
        """Add one key's rows to a part. Returns the first that must wait, or 0."""
        cdef uint32_t key = self.rows[index].key
        cdef bint may_cut = self.following[index] and self.turn.deadlines is not None
        cdef int64_t time = self.turn.deadlines.time_on(key) if may_cut else NO_TIME
        cdef int64_t horizon = self.turn.deadlines.next_on(key) if may_cut else NEVER
        while True:
            part.push_back(index)
            time = max(time, time_of(&self.rows[index]))
            if may_cut and time != NO_TIME:
                horizon = min(horizon, time + self.turn.deadlines.shortest)
            index = self.following[index]
            if index == 0 or time_of(&self.rows[index]) >= horizon:
                return index


cdef Seeds new_seeds(Turn turn, size_t count):
    """Of the rows that have been staged just past the end of the log."""
    cdef Seeds seeds = Seeds.__new__(Seeds)
    cdef unordered_map[uint32_t, size_t] last_of_key
    cdef pair[unordered_map[uint32_t, size_t].iterator, bint] found
    cdef size_t index
    seeds.turn, seeds.remaining = turn, count
    seeds.following.resize(count)
    for index in range(count):
        seeds.rows.push_back(turn.tape.row(turn.tape.length + index)[0])
        found = last_of_key.insert(pair[uint32_t, size_t](seeds.rows.back().key, index))
        if found.second:
            seeds.heads.push_back(index)
        else:
            seeds.following[dereference(found.first).second] = index
            dereference(found.first).second = index
    seeds.behind = seeds.heads
    return seeds


cdef Feed new_goals(Turn turn, int64_t until):
    """A feed of no fact, which brings each key that has a deadline due to this time."""
    cdef Feed feed = Feed.__new__(Feed)
    cdef vector[uint32_t] keys
    cdef size_t index
    feed.tape, feed.arena, feed.only_times = turn.tape, new_arena(None), True
    cdef Row goal = make_row(FACT, 0, NULL_KEY, string_value(JSON_NULL))
    keep_row_at(feed.arena, &goal, until)
    if turn.deadlines is not None:
        turn.deadlines.list_keys(until, &keys)
    for index in range(keys.size()):
        goal.key = keys[index]
        (<Row*>vector_reach(&feed.rows, index, sizeof(Row), feed.arena))[0] = goal
    feed.stretch.count = keys.size()
    return feed
