# The propagation loop (Volume 02 §7) and the membrane's cursor (Volume 07 §3).

@cython.final
cdef class Engine:
    """The propagation loop, the topology and the membrane's cursor over one log."""

    cdef readonly Log log
    cdef readonly object stopped  # what stopped it for good, or None
    cdef public list batches

    cdef Tape tape
    cdef Turn turn
    cdef Topology topology
    cdef Census census
    cdef History history  # only while one is being replayed
    cdef bint busy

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

    def __cinit__(
        self, Programme programme=None, processors=(), strategies=None, integrator=None, claims=(),
        loop_limit=limits.DEFAULT_LOOP_LIMIT, scratch=None, Log history=None,
    ):
        self.causes = new deque[Cause]()
        self.claimed = new deque[Claimed]()
        self.log = new_log(new_tape(scratch), b"") if history is None else history
        self.tape = self.log.tape
        if self.tape.has_engine:
            raise UsageError("this log already belongs to a machine")
        self.tape.has_engine = True
        self.cursor = self.tape.base
        self.census = new_census(self.tape, self.tape.tables)
        self.turn = Turn.__new__(Turn)
        self.turn.start(self.tape, self.tape.names, self.tape.values, self.tape.tables, loop_limit)
        self.turn.registrar.strategies = dict(strategies) if strategies else None
        self.topology = Topology.__new__(Topology)
        self.topology.start(self.turn)
        self.topology.integrator = integrator
        if processors:
            self.processors = [getattr(processor, "apply", processor) for processor in processors]
            self.turn.guard.processors = ProcessorStations(len(self.processors))
            self.topology.calls_python = True
        for fact_type in claims:
            self.topology.routes.reach(self.turn.name(keep_text(self.tape.values, fact_type))).claimed = True
            self.has_claims = True
        if history is not None:
            self.replay()
        elif programme is not None:
            self.load(programme)

    def __dealloc__(self):
        del self.causes
        del self.claimed

    @property
    def quiescent(self):
        return self.cursor == self.tape.published()

    @property
    def faults(self):
        return self.turn.faults

    @property
    def pending(self):
        """Tuples of a claimed type that `next_claim` has not yet handed out."""
        return self.claimed.size()

    @property
    def has_deadlines(self):
        return self.turn.deadlines is not None

    def run(self, seeds, at=None):
        """Append all the seeds or none, propagate to quiescence, and return what was committed."""
        cdef size_t count, start = self.tape.length
        cdef Seeds parts
        self.enter()
        try:
            self.finish_interrupted_run()
            count = self.stage_seeds(seeds, at)
            if self.turn.deadlines is not None and (count > 1 or self.is_any_due(count)):
                parts = new_seeds(self.turn, count)
                while parts.remaining:
                    self.run_seeds(parts.stage_clocks() or parts.stage_part())
            else:
                self.run_seeds(count)
            return new_view(self.tape, start, self.tape.length)
        finally:
            self.leave()

    def stage_run(self, seeds, at=None):
        """Check all the seeds and commit none."""
        self.enter()
        try:
            self.finish_interrupted_run()
            return new_seeds(self.turn, self.stage_seeds(seeds, at))
        finally:
            self.leave()

    def run_part(self, Seeds seeds not None):
        """Run the clock facts that must come next, or else as many of the seeds as may."""
        if seeds.turn is not self.turn:
            raise UsageError("these facts were staged for another machine")
        self.enter()
        try:
            self.finish_interrupted_run()
            self.run_seeds(seeds.stage_clocks() or seeds.stage_part())
        finally:
            self.leave()

    def stage(self, facts):
        """Check all the facts and commit none."""
        self.enter()
        try:
            self.finish_interrupted_run()
            return self.admitted_feed(facts, self.turn.deadlines is not None)
        finally:
            self.leave()

    def stage_time(self, int64_t until):
        """A feed that only passes the deadlines up to a time."""
        self.enter()
        try:
            self.finish_interrupted_run()
            return new_goals(self.turn, until)
        finally:
            self.leave()

    def pass_deadline(self, key, int64_t until):
        """Run the clock fact of the key's next deadline, and say whether it had one up to that time."""
        self.enter()
        try:
            self.finish_interrupted_run()
            return self.turn.deadlines is not None and self.run_clock(self.topology.number_of_key(key), until)
        finally:
            self.leave()

    def advance(self, Feed feed not None, most):
        """Run up to `most` facts one by one, stopping after any that leaves a claim or a fault, and say how many."""
        if feed.tape is not self.tape:
            raise UsageError("these facts were staged for another machine")
        cdef size_t steps = max(0, min(most, UINT32_MAX))
        self.enter()
        try:
            self.finish_interrupted_run()
            feed.advancing, self.steps, self.earlier_faults = True, 0, self.turn.fault_count
            self.propagate(feed, steps)
            return self.steps
        finally:
            feed.advancing = False
            self.leave()

    def next_claim(self):
        """Move the membrane's cursor to the next tuple of a claimed type."""
        if self.busy:
            raise defects.already_running()
        if self.claimed.empty():
            return None
        cdef Claim claim = Claim.__new__(Claim)
        claim.tuple = new_tuple(self.tape, self.claimed.front().offset)
        claim.claimed, claim.guard = self.claimed.front(), self.turn.guard
        self.claimed.pop_front()
        self.pass_dropped_claims()
        return claim

    def answer(self, Claim claim not None, emissions, at=None):
        """As `run`, for the world's answer to a claim."""
        if claim.tuple.tape is not self.tape:
            raise UsageError("this claim belongs to another machine")
        cdef size_t count
        self.enter()
        try:
            self.finish_interrupted_run()
            if at is None and self.turn.deadlines is not None:
                at = claim.tuple.at
            count = self.stage_seeds(emissions, at, True)
            if self.turn.deadlines is not None and self.is_any_due(count):
                self.pass_deadlines_before(count)
            if count:
                self.commit_answers(count, self.cause_of_answer(claim))
                self.propagate(None, 0)
        finally:
            self.leave()

    def survey(self, *, key=..., limit=None):
        """As `Log.survey`, from the live registers."""
        if self.busy:
            raise defects.already_running()
        self.busy = True
        try:
            return survey_of(self.topology, key, limit)
        finally:
            self.busy = False

    def unanswered(self, *, key=...):
        """The offsets of the intentions with no terminal answer, on one key or on all."""
        cdef Intentions intentions = self.census_at(self.tape.published()).intentions
        if key is ...:
            return intentions.offsets(BY_AGE, NULL_KEY)
        if self.busy:  # the table of keys is the running call's
            return [offset for offset in intentions.offsets(BY_AGE, NULL_KEY) if self.log[offset].key == key]
        return intentions.offsets(BY_KEY, self.topology.number_of_key(key))

    def next_deadline(self, key=...):
        """The earliest of one key or of all, or None."""
        if not self.may_ask_deadlines():
            return None
        if key is ...:
            return self.turn.cells.schedule.entry(0).at
        return time_or_none(self.turn.deadlines.next_on(self.topology.number_of_key(key)))

    def count_deadlines(self, until=None):
        """All that are pending, or those up to a time."""
        if not self.may_ask_deadlines():
            return 0
        return self.turn.cells.schedule.count if until is None else self.turn.cells.schedule.find(0, until, NULL)

    def overdue_keys(self, int64_t until):
        cdef vector[uint32_t] keys
        if self.may_ask_deadlines():
            self.turn.deadlines.list_keys(until, &keys)
        return [self.tape.key_object(key) for key in keys]

    def counters(self, stop=None):
        """Of the log, or of its part before `stop`."""
        return self.census_at(self.tape.published() if stop is None else min(stop, self.tape.published())).counters()

    def rule_counts(self):
        """What its rules have met since it was made or resumed."""
        if self.busy:
            raise defects.already_running()
        return counts_of(self.topology)

    cdef Census census_at(self, size_t length):
        """The live one if it may be read, or else a new one."""
        cdef Census census = self.census
        if self.busy or length < census.length:
            census = new_census(self.tape, self.tape.reading_arena())
        census.reach(length)
        return census

    cdef bint may_ask_deadlines(self) except -1:
        """Whether there are any."""
        if self.busy:
            raise defects.already_running()
        return self.turn.deadlines is not None and self.turn.cells.schedule.count > 0

    cdef inline int enter(self) except -1:
        if self.busy:
            raise defects.already_running()
        if self.stopped is not None:
            raise defects.stopped(self.stopped) from self.stopped
        self.busy = True
        return 0

    cdef inline void leave(self) noexcept:
        self.tape.set_bulk(False)
        self.turn.buffer.shrink()
        self.busy = False

    cdef inline int finish_interrupted_run(self) except -1:
        return self.propagate(None, 0) if self.cursor < self.tape.length else 0

    cdef int load(self, Programme programme) except -1:
        cdef const Row* record
        cdef size_t offset
        self.tape.borrowed.add(programme.tape.values)
        self.topology.programme = programme
        for offset in range(programme.tape.length):
            record = programme.tape.row(offset)
            key = self.tape.keys.intern(programme.tape.keys.text(record.key)[0], None)
            self.tape.reach(offset)[0] = renumbered(record, self.turn.name(programme.tape.name(record)), key)
            if programme.plans[offset] == NULL or self.turn.registrar.strategies is not None:
                self.turn.registrar.check(self.tape.row(offset), offset, programme.plans[offset])
        self.commit_seeds(programme.tape.length)
        return self.propagate(None, 0)

    cdef int replay(self) except -1:
        cdef History history = History(self.topology)
        cdef size_t at
        self.history, self.seeds_end, self.turn.registrar.is_lenient = history, self.tape.length, True
        self.turn.look_ahead(self.tape.length)
        self.propagate(None, 0)
        self.history, self.turn.registrar.is_lenient = None, False
        history.finish()
        forget_counts(self.topology)
        for at in range(history.owed.size()):  # what a crash cut off
            self.turn.batch.push_back(history.owed[0][at])
        self.commit_batch()
        self.propagate(None, 0)
        self.leave()
        return 0

    cdef inline Py_ssize_t stage_seeds(self, seeds, at, bint is_answer=False) except -1:
        """Put their rows just past the end of the log, where a fact with no time gets `at`. Returns how many."""
        cdef bint needs_times = self.turn.deadlines is not None and at is None and not is_answer
        cdef int64_t time = NO_TIME if at is None else at
        cdef Mark mark = self.tape.mark()
        cdef size_t index, count
        cdef Feed feed
        if isinstance(seeds, Facts):
            feed = self.admitted_feed(seeds, needs_times)
            count = feed.stretch.count
            self.tape.set_bulk(count > BRIEF_ROWS)
            while feed.position < count:
                feed.take(self.tape.reach(self.tape.length + feed.position))
        else:
            count = self.turn.stage_rows(seeds)
            if needs_times:
                need_times(self.turn, &self.tape.rows, self.tape.length, count, &mark)
        for index in range(0 if time == NO_TIME else count):
            stamp(self.tape.values, self.tape.reach(self.tape.length + index), time)
        return count

    cdef Feed admitted_feed(self, facts, bint needs_times):
        cdef Mark mark = self.tape.mark()
        if isinstance(facts, Facts):
            self.turn.registrar.admit_facts(facts)
            if needs_times:
                need_times_of(facts)
        cdef Feed feed = new_feed(self.tape, self.turn.buffer, facts)
        if feed.facts is None:
            self.turn.registrar.admit(&feed.rows, 0, feed.stretch.count, &mark)
            if needs_times:
                need_times(self.turn, &feed.rows, 0, feed.stretch.count, &mark)
        return feed

    cdef inline int run_seeds(self, size_t count) except -1:
        self.commit_seeds(count)
        self.turn.guard.start_batch()
        return self.propagate(None, 0)

    cdef bint run_clock(self, uint32_t key, int64_t goal) except -1:
        cdef Row* row = self.tape.reach(self.tape.length)
        if not self.turn.deadlines.put_clock(self.turn, key, goal, self.turn.guard.limit, row):
            return False
        self.run_seeds(1)
        return True

    cdef inline bint is_any_due(self, size_t count) except -1:
        """Whether a deadline comes before one of the rows that are staged."""
        cdef size_t offset
        for offset in range(self.tape.length, self.tape.length + count):
            if self.turn.deadlines.is_due(self.tape.row(offset).key, time_of(self.tape.row(offset))):
                return True
        return False

    cdef int pass_deadlines_before(self, size_t count) except -1:
        """And then stage those rows again. An answer is never cut."""
        cdef Seeds answer = new_seeds(self.turn, count)
        cdef size_t index
        for index in range(count):
            while self.run_clock(answer.rows[index].key, time_of(&answer.rows[index])):
                pass
        for index in range(count):
            self.tape.reach(self.tape.length + index)[0] = answer.rows[index]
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

    cdef Cause cause_of_answer(self, Claim claim) except *:
        cdef const Row* claimed = claim.tuple.row
        cdef Step step = step_of(CONTROLLER_STATION, name_of(claimed))
        cdef Cause cause = through_world(claim.claimed.cause)
        # The knot or bind that made an intention is already on the path, and stands for the round trip.
        if not is_intention(self.tape, claimed):
            self.turn.guard.step(&cause, &step, claimed)
        return cause

    cdef int propagate(self, Feed feed, size_t most_steps) except -1:
        """Reach quiescence; and again after each step of `feed`, until the caller has something to do."""
        cdef bint done
        self.resumable = False
        try:
            done = self.work(feed, most_steps, BRIEF_ROWS)
            while not done:
                self.resumable = True
                PyErr_CheckSignals()
                self.resumable = False
                prepare_to_throw()
                self.tape.set_bulk(True)
                if self.topology.calls_python:
                    done = self.work(feed, most_steps, BRIEF_ROWS)
                else:
                    with nogil:
                        done = self.work(feed, most_steps, LONG_ROWS)
        except BaseException as error:
            self.turn.batch.clear()
            if not self.resumable:
                self.stopped = error
            raise
        return 0

    cdef bint work(self, Feed feed, size_t most_steps, size_t most) except -1 nogil:
        """Propagate at most so many tuples. Returns whether that was all."""
        cdef size_t _count
        for _count in range(most):
            if self.cursor == self.tape.length:
                if self.history is None:
                    self.rest()
                if feed is None or self.steps == most_steps:
                    return True
                if self.steps and (not self.claimed.empty() or self.turn.fault_count > self.earlier_faults):
                    return True
                self.turn.expect(feed.key_ahead(PREFETCH_ROWS), feed.key_ahead(PREFETCH_ROWS // 2))
                if not feed.take_next(self.tape.reach(self.cursor)):
                    return True
                self.steps += 1
                if self.turn.deadlines is not None and not self.put_clock_first(feed, self.tape.reach(self.cursor)):
                    continue
                self.seeds_end = self.cursor + 1
                self.turn.guard.start_batch()
                self.tape.publish(self.seeds_end)
            self.propagate_one()
        return False

    cdef inline bint put_clock_first(self, Feed feed, Row* row) except -1 nogil:
        """Put a clock fact in place of a row that a deadline comes before. Returns whether to commit what is there."""
        if not self.turn.deadlines.is_due(row.key, time_of(row)):
            return not feed.only_times
        feed.delayed, feed.has_delayed = row[0], True
        return self.turn.deadlines.put_clock(self.turn, row.key, time_of(row), self.turn.guard.limit, row)

    cdef inline int rest(self) except -1 nogil:
        """Between two runs."""
        self.topology.finish_closing()
        self.turn.guard.free_accounts()
        return 0

    cdef inline int propagate_one(self) except -1 nogil:
        cdef bint is_seed = self.cursor < self.seeds_end
        if self.next_station == 0:
            self.census.reach(self.cursor + 1)
            if self.history is not None:
                self.focus_on_history()
            else:
                self.turn.focus(self.cursor, seed_cause(self.cursor) if is_seed else self.causes.front())
                self.turn.attend()
                if not is_seed and self.is_overspent(self.turn.cause.seed):
                    self.stop_wave()
            self.topology.apply()
            self.commit_batch()
        if self.processors is not None and not (self.turn.is_skipped or self.turn.is_failure):
            self.apply_processors()
        if self.turn.has_due:
            self.obey_the_rest()
        if self.has_claims and self.history is None and not self.turn.is_skipped:
            self.note_claim()
        if not is_seed:
            self.causes.pop_front()
        self.cursor += 1
        return 0

    cdef inline int focus_on_history(self) except -1 nogil:
        cdef Cause cause
        if self.history.owed.empty():
            self.rest()
            self.turn.guard.start_batch()
        self.history.check(self.cursor, self.census.answered, &cause)
        self.turn.focus(self.cursor, cause)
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
        if self.history is not None:
            for at in range(count):
                self.history.owed.push_back(self.turn.batch[at])
        else:
            for at in range(count):
                self.tape.reach(self.tape.length + at)[0] = self.turn.batch[at].row
                self.causes.push_back(self.turn.batch[at].cause)
            self.tape.publish(self.tape.length + count)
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
