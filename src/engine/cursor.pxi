# The propagation loop (Volume 02 §7), which also notes claims for the membrane (Volume 07 §3).

@cython.internal
cdef class Cursor:
    cdef readonly object stopped  # what stopped it for good, or None
    cdef public list batches

    cdef Tape tape
    cdef Turn turn
    cdef Topology topology
    cdef Census census
    cdef RestingKeys resting  # None before any checkpoint
    cdef History history  # only while one is being replayed

    cdef size_t cursor
    cdef size_t seeds_end
    cdef size_t answer_end  # no wave is stopped before this, so that an answer is taken whole
    cdef size_t steps  # of this call of `advance`
    cdef size_t earlier_faults  # the turn's count when that call began
    # A deque allocates when it is made, which only `new` can turn into a MemoryError.
    cdef deque[Cause]* causes  # of the tuples that wait after the seeds
    # Claims are noted as the cursor passes, so the sweep has nothing to do for tuples that nobody claims.
    cdef deque[Claimed]* claimed
    cdef bint has_claims

    cdef list processors  # or None
    cdef size_t next_station  # of the tuple at the cursor: 0 for the topology, then the processors
    cdef bint resumable  # the exception on its way out left every register whole
    cdef object change  # a `Change` if there is a strategy or an integrator in Python, where Ctrl-C could be raised

    def __cinit__(self):
        self.causes = new deque[Cause]()
        self.claimed = new deque[Claimed]()

    def __dealloc__(self):
        del self.causes
        del self.claimed

    cdef int replay(self) except -1:
        cdef History history = History(self.topology)
        cdef size_t at
        self.history, self.seeds_end, self.turn.registrar.is_lenient = history, self.tape.length, True
        self.turn.look_ahead(self.tape.length)
        self.propagate(None, 0)
        self.history, self.turn.registrar.is_lenient = None, False
        history.finish()
        forget_counts(self.topology)
        forget_waves(self.topology)
        for at in range(history.owed.size()):  # what a crash cut off
            self.turn.batch.push_back(history.owed[0][at])
        self.commit_batch()
        self.propagate(None, 0)
        return 0

    cdef inline int commit_seeds(self, size_t count) except -1:
        self.note_batch(count)
        self.seeds_end = self.tape.length + count
        self.tape.publish(self.seeds_end)
        return 0

    cdef inline int commit_answers(self, size_t count, Cause cause) except -1:
        cdef size_t index
        self.note_batch(count)
        for index in range(count):
            self.causes.push_back(answered(cause, self.tape.payload_size(self.tape.row(self.tape.length + index))))
        if not self.is_overspent(cause.seed):
            self.answer_end = self.tape.length + count
        self.tape.publish(self.tape.length + count)
        return 0

    cdef inline int note_batch(self, size_t count) except -1:
        if count > 1 and self.batches is not None:
            self.batches.append((self.tape.length, self.tape.length + count))
        return 0

    cdef int propagate(self, Feed feed, size_t most_steps) except -1:
        """Reach quiescence; and again after each step of `feed`, until the caller has something to do."""
        cdef bint done
        self.resumable = False
        try:
            if self.change is None:
                done = self.work(self.tape, self.turn, feed, most_steps, BRIEF_ROWS)
            else:
                self.resumable = True
                done = self.change.holding_back_interrupts(work_by_tuples, self, feed, most_steps)
            while not done:
                self.resumable = True
                PyErr_CheckSignals()
                self.resumable = False
                prepare_to_throw()
                self.tape.set_bulk(True)
                if self.topology.calls_python:
                    done = self.work(self.tape, self.turn, feed, most_steps, BRIEF_ROWS)
                else:
                    with nogil:
                        done = self.work(self.tape, self.turn, feed, most_steps, LONG_ROWS)
        except BaseException as error:
            self.turn.batch.clear()
            if not self.resumable:
                self.stopped = error
            raise
        return 0

    cdef bint work(self, Tape tape, Turn turn, Feed feed, size_t most_steps, size_t most) except -1 nogil:
        """Propagate at most so many tuples. Returns whether that was all.

        It is handed its own tape and turn, since an attribute would be read again after every store.
        """
        cdef size_t _count
        cdef Row* row
        for _count in range(most):
            if self.cursor < tape.length:
                row = <Row*>vector_at(&tape.rows, self.cursor, sizeof(Row))
            else:
                if self.history is None:
                    self.rest()
                if feed is None or self.steps == most_steps:
                    return True
                if self.steps and (not self.claimed.empty() or turn.fault_count > self.earlier_faults):
                    return True
                turn.expect(feed.look_ahead(), feed.key_ahead(PREFETCH_ROWS // 2))
                if turn.deadlines is not None:
                    turn.deadlines.expect(feed.key_ahead(PREFETCH_ROWS // 4))
                row = tape.reach(self.cursor)
                if not feed.take_next(row):
                    return True
                self.steps += 1
                self.recall_keys()
                if turn.deadlines is not None and not self.put_clock_first(feed, row):
                    continue
                self.seeds_end = self.cursor + 1
                turn.guard.start_batch()
                tape.publish_keyed(self.seeds_end, row.key)
            self.propagate_one(turn, row)
        return False

    cdef inline bint put_clock_first(self, Feed feed, Row* row) except -1 nogil:
        """Put a clock fact in place of a row that a deadline comes before. Returns whether to commit what is there."""
        if not self.turn.deadlines.is_due(row.key, time_of(row)):
            return not feed.only_times
        feed.delayed, feed.has_delayed = row[0], True
        return self.turn.deadlines.put_clock(self.turn, row.key, time_of(row), self.turn.guard.limit, row)

    cdef inline int recall_keys(self) except -1 nogil:
        return 0 if self.resting is None else self.resting.catch_up()

    cdef inline int rest(self) except -1 nogil:
        """Between two runs."""
        self.topology.finish_closing()
        self.turn.guard.free_accounts()
        return 0

    cdef inline int propagate_one(self, Turn turn, const Row* row) except -1 nogil:
        cdef bint is_seed = self.cursor < self.seeds_end
        if self.next_station == 0:
            self.recall_keys()
            turn.focus(self.cursor, row)
            if self.census.length == self.cursor:
                self.census.take(row)
            else:
                self.census.reach(self.cursor + 1)
            if self.history is not None:
                self.follow_history()
            elif is_seed:
                turn.attend()
            else:
                turn.descend(&self.causes.front())
                turn.attend()
                if self.is_overspent(turn.cause.seed):
                    self.stop_wave()
            self.topology.apply(turn, row)
            if not turn.batch.empty():
                self.commit_batch()
        if self.processors is not None and not (turn.is_skipped or turn.is_failure):
            self.apply_processors()
        if turn.has_due:
            self.obey_the_rest()
        if self.has_claims and self.history is None and not turn.is_skipped:
            self.note_claim()
        if not is_seed:
            self.causes.pop_front()
        self.cursor += 1
        return 0

    cdef int follow_history(self) except -1 nogil:
        if self.history.owed.empty():
            if self.turn.guard.is_crowded():
                self.history.file_latest(self.turn.guard)
            self.rest()
            self.turn.guard.start_batch()
        self.history.check(self.turn, self.census.answered)
        self.turn.attend()
        return self.history.note_intention(self.turn) if is_intention(self.tape, self.turn.row) else 0

    cdef int obey_the_rest(self) except -1 with gil:
        """The failure of a wave, or of a processor that is no longer there."""
        self.turn.emit_failures(self.turn.failures.take())
        return self.commit_batch()

    cdef inline bint is_overspent(self, size_t seed) noexcept nogil:
        return not self.turn.guard.overspent.empty() and self.turn.guard.overspent.count(seed)

    cdef int stop_wave(self) except -1 with gil:
        """Drop the tuple in hand, and those of its wave that wait.

        The log is in order of generation, so they are the next few and the last few.
        """
        cdef LoopGuard guard = self.turn.guard
        cdef size_t seed = self.turn.cause.seed, front = 0, back = self.causes.size()
        if self.turn.is_skipped or self.cursor < self.answer_end:
            return 0
        while front < back and self.causes[0][front].seed == seed:
            front += 1
        while front < back and self.causes[0][back - 1].seed == seed:
            back -= 1
        skipped = [[self.cursor, self.cursor + front], [self.cursor + back, self.tape.length]]
        cdef Account* account = guard.account(seed)
        account.stopped_at = self.tape.length
        guard.overspent.erase(seed)
        self.pass_dropped_claims()
        reason = defects.runaway(guard.stations(account), not account.was_echo, guard.limit)
        more = {"skipped": [span for span in skipped if span[0] < span[1]]}
        self.turn.fail_as(guard.actor(account.station), reason, "wave", None, more)
        return self.turn.attend()

    cdef inline void pass_dropped_claims(self) noexcept:
        while not self.claimed.empty() and is_dropped(&self.claimed.front()):
            let_go(&self.claimed.front().account)
            self.claimed.pop_front()

    cdef inline int commit_batch(self) except -1 nogil:
        cdef size_t at, count = self.turn.batch.size()
        if count == 0:
            return 0
        cdef const Derived* batch = self.turn.batch.data()
        cdef uint32_t top_key = NULL_KEY
        if self.history is not None:
            for at in range(count):
                self.history.owed.push_back(batch[at])
        else:
            for at in range(count):
                self.tape.reach(self.tape.length + at)[0] = batch[at].row
                self.causes.push_back(batch[at].cause)
                top_key = max(top_key, batch[at].row.key)
            self.tape.publish_keyed(self.tape.length + count, top_key)
        self.turn.batch.clear()
        return 0

    cdef int apply_processors(self) except -1 with gil:
        cdef size_t index, count
        cdef Cause cause
        cdef Step step
        tuple_ = new_tuple(self.tape, self.cursor)
        for index in range(max(self.next_station, <size_t>1) - 1, <size_t>len(self.processors)):
            self.next_station = index + 1
            if self.turn.has_due and self.turn.emit_failures(self.turn.failures.take(defects.processor(index))):
                self.commit_batch()
                continue
            count = 0
            try:
                count = self.turn.stage(self.processors[index](tuple_))
            except Exception as error:
                self.turn.fail_as(defects.processor(index), defects.raised(error), "nothing", error, {})
            except BaseException:
                self.resumable = True  # Ctrl-C: the next call hands this processor the same tuple
                raise
            if count:
                station = self.turn.guard.processors.number(index, tuple_.fact_type or tuple_.kind)
                step = step_of(PROCESSOR_STATION, station)
                self.turn.attribute(count, &step, &cause)
            self.commit_batch()
        self.next_station = 0
        return 0

    cdef inline int note_claim(self) except -1 nogil:
        cdef Route* route = self.topology.routes.find(name_of(self.turn.row))
        if kind_of(self.turn.row) == FACT and route != NULL and route.claimed:
            self.claimed.push_back(Claimed(self.cursor, self.turn.cause, self.turn.guard.hold(self.turn.cause.seed)))
        return 0


def work_by_tuples(Cursor cursor, Feed feed, size_t most_steps):
    """`work` to its end. Ctrl-C waits for the tuple in hand, since a clew that is half wound cannot be put back."""
    cdef bint done = False
    change = cursor.change
    prepare_to_throw()
    change.begin()
    cursor.resumable = False
    while not (done or change.interrupted):
        done = cursor.work(cursor.tape, cursor.turn, feed, most_steps, 1)
        PyErr_CheckSignals()
    cursor.resumable = True
    change.end()
    return done
