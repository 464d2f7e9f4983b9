# The calls that a machine makes: checking what comes in, starting runs, and reading the registers.

@cython.final
cdef class Engine(Cursor):
    """The propagation loop, the topology and the membrane's cursor over one log."""

    cdef readonly Log log
    cdef bint busy
    cdef bint is_saving  # if an error leaves it so, what the table lacks is no longer known
    cdef OpenKeys open_keys  # None until they are first counted

    def __cinit__(
        self, Programme programme=None, processors=(), strategies=None, integrator=None, claims=(),
        loop_limit=limits.DEFAULT_LOOP_LIMIT, scratch=None, Log history=None, bytes checkpoint=None,
        KeyTable table=None,
    ):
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
        self.topology.integrator, self.topology.census = integrator, self.census
        if strategies or integrator is not None:
            from nest_fast.rules.interrupts import Change

            self.change = Change()
        if processors:
            self.processors = [getattr(processor, "apply", processor) for processor in processors]
            self.turn.guard.processors = ProcessorStations(len(self.processors))
            self.topology.calls_python = True
        for fact_type in claims:
            self.topology.routes.reach(self.turn.name(keep_text(self.tape.values, fact_type))).claimed = True
            self.has_claims = True
        if checkpoint is not None:
            self.resting = restore_state(self.topology, self.census, checkpoint, table, self.tape.base)
            self.tape.key_count, self.tape.name_count = self.tape.keys.count, self.tape.names.count
        if history is not None:
            self.replay()
            self.leave()
        elif programme is not None:
            self.load(programme)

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

    @property
    def can_checkpoint(self):
        knots = python_knots(self.topology)
        return not self.is_saving and self.stopped is None and all([(<PythonKnot>knot).can_save for knot in knots])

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
        if seeds.turn.guard is not self.turn.guard:
            raise UsageError("these facts were staged for another machine")
        self.enter()
        try:
            self.finish_interrupted_run()
            if seeds.turn is not self.turn:
                seeds.move_to(self.turn)
                self.recall_keys()
            self.run_seeds(seeds.stage_clocks() or seeds.stage_part())
        finally:
            self.leave()

    def stage(self, facts):
        """Check all the facts and commit none."""
        self.enter()
        try:
            self.finish_interrupted_run()
            return self.admitted_feed(facts, self.topology.needs_times)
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
        if claim.guard is not self.turn.guard:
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
            if self.resting is not None and key is not ...:
                self.resting.recall(key)
            elif self.resting is not None and limit != 0:
                self.resting.recall_listed()
            return survey_of(self.topology, key, limit)
        finally:
            self.busy = False

    def state_of(self, key):
        self.bar()
        try:
            if self.resting is not None:
                self.resting.recall(key)
            return state_of_key(self.topology, self.census, key)
        finally:
            self.busy = False

    def failed_keys(self, key=...):
        self.bar()
        try:
            return failed_keys(self.topology, key)
        finally:
            self.busy = False

    def count_open_keys(self):
        self.bar()
        try:
            self.open_keys = self.open_keys or OpenKeys.__new__(OpenKeys)
            return self.open_keys.count_to(self.topology, self.census, self.cursor)
        finally:
            self.busy = False

    cdef int bar(self) except -1:
        """Keep other calls out while the registers are read, and bring the census up to date."""
        if self.busy:
            raise defects.already_running()
        self.census.reach(self.tape.published())
        self.busy = True
        return 0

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

    def declarations(self):
        return declarations_of(self.topology)

    def holdings(self):
        self.bar()
        try:
            if self.resting is not None:
                self.resting.recall_holders()
            return holdings_of(self.topology)
        finally:
            self.busy = False

    def rule_counts(self):
        """What its rules have met since it was made or resumed."""
        if self.busy:
            raise defects.already_running()
        return counts_of(self.topology)

    def checkpoint(self):
        """The open state, and the entries that the table of keys lacks since the last checkpoint."""
        self.enter()
        try:
            if not (self.quiescent and self.can_checkpoint):
                raise checkpoints.not_now()
            self.rest()
            self.is_saving, self.resting = True, self.resting or new_resting_keys(self.topology)
            saved = save_state(self.topology, self.census, self.resting)
            self.is_saving = False
            return saved
        finally:
            self.leave()

    def roll(self, bytes checkpoint not None, KeyTable table):
        """Go on with a fresh log, and in memory only what is open, from the checkpoint that has just been taken."""
        cdef Engine fresh
        self.enter()
        try:
            if self.resting is None or self.resting.length != self.tape.length or self.pending:
                raise checkpoints.not_now()
            fresh = Engine(
                strategies=self.turn.registrar.strategies, integrator=self.topology.integrator,
                history=log_after(self.tape), checkpoint=checkpoint, table=table,
            )
            carry_over(self.resting, fresh.topology)
            self.tape, self.turn, self.topology, self.census = fresh.tape, fresh.turn, fresh.topology, fresh.census
            self.log, self.resting, self.open_keys = fresh.log, fresh.resting, None
        finally:
            self.leave()

    cdef Census census_at(self, size_t length):
        """The live one if it may be read, or else a new one."""
        cdef Census census = self.census
        if self.busy or length < census.length:
            census = new_census(self.tape, self.tape.reading_arena())
            if self.census.at_start is not None:
                census.begin_as(self.census.at_start)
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

    cdef inline Py_ssize_t stage_seeds(self, seeds, at, bint is_answer=False) except -1:
        """Put their rows just past the end of the log, where a fact with no time gets `at`. Returns how many."""
        cdef bint needs_times = self.topology.needs_times and at is None and not is_answer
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
        self.recall_keys()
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

    cdef Cause cause_of_answer(self, Claim claim) except *:
        cdef const Row* claimed = claim.tuple.row
        cdef Step step = step_of(CONTROLLER_STATION, name_of(claimed))
        cdef Cause cause = through_world(claim.claimed.cause)
        # The knot or bind that made an intention is already on the path, and stands for the round trip.
        if not is_intention(self.tape, claimed):
            self.turn.guard.step(&cause, &step, claimed)
        return cause
