"""The propagation loop (Volume 02 §7) and the membrane's cursor (Volume 03 §7) over one log."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import wraps
from itertools import takewhile
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ...core_types import Counters, RuleCounts, Survey
from ...errors import Defect
from ...limits import DEFAULT_LOOP_LIMIT
from ...rules import defects
from ...rules.indexing import checked_key
from ...rules.processor_laps import ProcessorStations
from ..ingest.emissions import rows_of
from ..ingest.feed import Feed
from ..log.handles import WaveTuple
from ..log.log import Log, LogView, storage_of
from ..log.tape import Row, Tape
from .census import Census
from .claims import Claim
from .counts import counts_of, forget_counts
from .guard import Cause, seed_cause
from .history import History
from .interrupts import Change
from .plans import Programme
from .seeds import Seeds, need_times, new_goals
from .survey import survey_of
from .topology import Topology
from .turn import Batch, Turn, answers

if TYPE_CHECKING:
    from ...protocol import Emission, Integrator, ProcessorLike, Strategy

Method = TypeVar("Method", bound=Callable[..., Any])

# Any loop through these passes the knot that led to them, where it is counted.
_INTENTIONS = ("inference.request", "service.request")


def _alone(method: Method) -> Method:
    """One call at a time.

    A flag rather than a lock: Python handles neither a signal nor a thread switch between the test, the
    assignment and the `try`, whereas Ctrl-C could land just after an `acquire` and leave the lock held.
    """

    @wraps(method)
    def alone(engine: Engine, /, *arguments: Any, **options: Any) -> Any:
        if engine._running:
            raise defects.already_running()
        engine._running = True
        try:
            return method(engine, *arguments, **options)
        finally:
            engine._running = False

    return cast("Method", alone)


def _committing(method: Method) -> Method:
    """An error part-way through a change, which only a lack of memory or Ctrl-C causes, stops the engine for good."""

    @wraps(method)
    def committing(engine: Engine, /, *arguments: Any, **options: Any) -> Any:
        if engine._stopped is not None:
            raise defects.stopped(engine._stopped) from engine._stopped
        try:
            return engine._change.holding_back_interrupts(lambda: method(engine, *arguments, **options))
        except BaseException as error:
            if engine._change.under_way:
                engine._stopped = error
            raise

    return cast("Method", committing)


class Engine:
    """See `protocol.Engine`. The whole log stays in memory, so `scratch` goes unused."""

    def __init__(
        self,
        programme: Programme | None = None,
        processors: Sequence[ProcessorLike] = (),
        strategies: Mapping[str, Strategy] | None = None,
        integrator: Integrator | None = None,
        claims: Collection[str] = (),
        loop_limit: int = DEFAULT_LOOP_LIMIT,
        scratch: str | None = None,
        history: Log | None = None,
    ) -> None:
        self.batches: list[tuple[int, int]] | None = None
        self._log = Log(Tape()) if history is None else history
        self._tape = storage_of(self._log)
        self._census = Census(self._tape)
        self._turn = Turn(loop_limit)
        self._topology = Topology(self._tape, self._turn, dict(strategies or {}), integrator)
        self._deadlines = self._topology.deadlines
        self._processors: list[Callable[[WaveTuple], Any]] = [getattr(each, "apply", each) for each in processors]  # type: ignore[arg-type]
        self._stations = ProcessorStations(len(self._processors))
        self._claimed_types = frozenset(claims)
        self._claims: deque[Claim] = deque()
        self._causes: deque[Cause] = deque()  # of the tuples from the cursor on
        self._served = 0  # how many of the topology and the processors have had the tuple at the cursor
        self._running = False
        self._change = Change()
        self._stopped: BaseException | None = None
        self._answer_end = 0  # no wave is stopped before this, so that an answer is taken whole
        if history is not None:
            self._replay()
        else:
            self._start(self._turn.admit([] if programme is None else programme._rows))

    @property
    def log(self) -> Log:
        return self._log

    @property
    def quiescent(self) -> bool:
        return not self._causes

    @property
    def stopped(self) -> BaseException | None:
        return self._stopped

    @property
    def faults(self) -> list[Defect]:
        return self._turn.faults

    @property
    def pending(self) -> int:
        return len(self._claims)

    @property
    def has_deadlines(self) -> bool:
        return bool(self._deadlines.afters)

    @_alone
    @_committing
    def run(self, seeds: Iterable[Emission], at: int | None = None) -> LogView:
        parts, start = Seeds(self._turn, self._deadlines, self._stage_seeds(seeds, at)), self._tape.length
        self._propagate()
        while parts.remaining:
            self._run_seeds(parts._take_clocks() or parts._take_part())
        return self._log[start:]

    @_alone
    @_committing
    def stage_run(self, seeds: Iterable[Emission], at: int | None = None) -> Seeds:
        return Seeds(self._turn, self._deadlines, self._stage_seeds(seeds, at))

    @_alone
    @_committing
    def run_part(self, seeds: Seeds) -> None:
        self._propagate()
        self._run_seeds(seeds._take_clocks() or seeds._take_part())

    @_alone
    @_committing
    def stage(self, facts: Iterable[Emission]) -> Feed:
        return Feed(self._stage_seeds(facts, None))

    @_alone
    @_committing
    def stage_time(self, until: int) -> Feed:
        self._propagate()
        return new_goals(self._deadlines, until)

    @_alone
    @_committing
    def pass_deadline(self, key: str | None, until: int) -> bool:
        self._propagate()
        return self._run_clock(checked_key(key), until)

    @_alone
    @_committing
    def advance(self, feed: Feed, most: int) -> int:
        self._propagate()
        steps, earlier_faults = 0, len(self.faults)
        while steps < most and not (steps and (self._claims or len(self.faults) > earlier_faults)):
            self._change.begin()
            if (row := feed._take_next()) is None:
                self._change.end()
                break
            if clock := self._deadlines.clock(row.key, row.at, self._turn.guard.limit):
                feed._delayed = row
            self._run_seeds([clock] if clock else [] if feed._only_times else [row])
            steps += 1
        return steps

    @_alone
    def next_claim(self) -> Claim | None:
        claim = self._claims.popleft() if self._claims else None
        self._pass_dropped_claims()
        return claim

    @_alone
    @_committing
    def answer(self, claim: Claim, emissions: Iterable[Emission], at: int | None = None) -> None:
        if at is None and self.has_deadlines:
            at = claim._row.at
        rows, cause = self._stage_seeds(emissions, at, is_answer=True), claim._cause.through_world()
        self._propagate()
        for row in rows:  # an answer is never cut
            while self._run_clock(row.key, row.at):
                pass
        claimed_type = claim._row.payload["factType"]
        if rows and claimed_type not in _INTENTIONS:
            self._change.begin()
            cause = self._turn.guard.step(cause, defects.controller(claimed_type), claim._row.payload_size)
        if rows and cause.account not in self._turn.guard.overspent:
            self._answer_end = self._tape.length + len(rows)
        self._start(rows, cause)

    @_alone
    def survey(self, *, key: str | EllipsisType | None = ..., limit: int | None = None) -> Survey:
        return survey_of(self._topology, key, limit)

    def unanswered(self, *, key: str | EllipsisType | None = ...) -> list[int]:
        return self._census_at(self._tape.length).intentions.offsets(key)

    @_alone
    def next_deadline(self, key: str | EllipsisType | None = ...) -> int | None:
        clews = self._turn.cells.expiring(key if isinstance(key, EllipsisType) else checked_key(key))
        return min((clew.deadline for clew in clews), default=None)

    @_alone
    def count_deadlines(self, until: int | None = None) -> int:
        return sum(until is None or clew.deadline <= until for clew in self._turn.cells.expiring(...))

    @_alone
    def overdue_keys(self, until: int) -> list[str | None]:
        return self._deadlines.list_keys(until)

    def counters(self, stop: int | None = None) -> Counters:
        return self._census_at(self._tape.length if stop is None else min(stop, self._tape.length)).counters()

    def rule_counts(self) -> RuleCounts:
        if self._running:
            raise defects.already_running()
        return counts_of(self._topology)

    def _census_at(self, length: int) -> Census:
        """The live one if it may be read, or else a new one."""
        census = Census(self._tape) if self._running or length != self._census.length else self._census
        census.reach(length)
        return census

    def _replay(self) -> None:
        """Apply every row, and then commit the derived tuples that a crash cut off."""
        history, turn = History(self._topology), self._turn
        self._topology.registrar.is_lenient = True
        turn.look_ahead(self._tape)
        for offset, row in self._tape.items():
            self._census.reach(offset + 1)
            if not history.owed:
                self._rest()
                turn.guard.start_batch()
            turn.focus(offset, row, history.check(offset, row, self._census.answered))
            turn.attend()
            if row.fact_type in _INTENTIONS:
                history.asked[offset] = turn.cause
            for place in range(1 + len(self._processors)):
                self._serve(place)
            turn.emit_failures(turn.failures.take())  # that of a wave, or of a processor that is no longer there
            history.owed += self._take_batch()
        self._topology.registrar.is_lenient = False
        forget_counts(self._topology)
        self._append(list(history.owed))
        self._change.end()
        self._propagate()

    def _stage_seeds(self, seeds: Iterable[Emission], at: int | None, is_answer: bool = False) -> list[Row]:
        """Check them, and give `at` to each fact with no time."""
        rows = self._turn.admit(rows_of(seeds))
        if self.has_deadlines and at is None and not is_answer:
            need_times(rows)
        return rows if at is None else [row.stamped(at) for row in rows]

    def _run_seeds(self, seeds: list[Row]) -> None:
        self._turn.guard.start_batch()
        self._start(seeds)

    def _run_clock(self, key: str | None, goal: int | None) -> bool:
        if clock := self._deadlines.clock(key, goal, self._turn.guard.limit):
            self._run_seeds([clock])
        return clock is not None

    def _start(self, seeds: list[Row], cause: Cause | None = None) -> None:
        """Commit a batch and propagate it. With no `cause`, each seed begins a wave of its own."""
        self._change.begin()
        if self.batches is not None and len(seeds) > 1:
            self.batches.append((self._tape.length, self._tape.length + len(seeds)))
        self._append([(row, seed_cause()) for row in seeds] if cause is None else answers(seeds, cause))
        self._change.end()
        self._propagate()

    def _append(self, batch: Batch) -> None:
        self._causes += [cause for _, cause in batch]
        self._tape.publish([row for row, _ in batch])
        self._census.reach(self._tape.length)

    def _propagate(self) -> None:
        """Move the cursor to the end of the log, from wherever an interrupt may have left it."""
        turn = self._turn
        while self._causes:
            if self._served == 0:
                self._change.begin()
                offset = self._tape.length - len(self._causes)
                turn.focus(offset, self._tape.row(offset), self._causes[0])
                turn.attend()
                if turn.cause.account in turn.guard.overspent and not turn.is_skipped and offset >= self._answer_end:
                    self._stop_wave()
            while self._served <= len(self._processors):
                self._serve(self._served)
                self._append(self._take_batch())
                self._served += 1
                self._change.end()
            self._change.begin()
            if turn.row.fact_type in self._claimed_types and not turn.is_skipped:
                self._claims.append(Claim(turn.row, turn.offset, turn.cause))
            self._causes.popleft()
            self._served = 0
            self._change.end()
        self._change.begin()
        self._rest()
        self._change.end()

    def _rest(self) -> None:
        """Between two runs."""
        self._topology.finish_closing()
        self._turn.guard.overspent.clear()

    def _stop_wave(self) -> None:
        """Drop the tuple in hand, and those of its wave that wait.

        The log is in order of generation, so they are the next few and the last few.
        """
        turn, account, length = self._turn, self._turn.cause.account, self._tape.length
        front = sum(1 for _ in takewhile(lambda cause: cause.account is account, self._causes))
        back = sum(1 for _ in takewhile(lambda cause: cause.account is account, reversed(self._causes)))
        skipped = [[turn.offset, turn.offset + front]] + [[length - back, length]] * (0 < back < len(self._causes))
        account.stopped_at = length
        turn.guard.overspent.remove(account)
        self._pass_dropped_claims()
        reason = defects.runaway(account.stations, not account.was_echo, turn.guard.limit)
        turn.fail_as(account.stations[-1 if account.was_echo else 0], reason, "wave", None, {"skipped": skipped})
        turn.attend()

    def _pass_dropped_claims(self) -> None:
        while self._claims and self._claims[0].dropped:
            self._claims.popleft()

    def _take_batch(self) -> Batch:
        batch, self._turn.batch = self._turn.batch, []
        return batch

    def _serve(self, place: int) -> None:
        """Hand the tuple in hand to the topology (place 0) or a processor. This begins a change."""
        turn, actor = self._turn, defects.processor(place - 1)
        if place == 0:
            self._change.begin()
            self._topology.apply()
        elif turn.is_skipped or turn.is_failure or turn.emit_failures(turn.failures.take(actor)):
            self._change.begin()
        else:
            try:  # an interrupt here harms nothing: the tuple is delivered again
                rows = turn.stage(self._processors[place - 1](WaveTuple(turn.row, turn.offset)))
            except Exception as error:
                self._change.begin()
                turn.fail_as(actor, defects.raised(error), "nothing", error, {})
                return
            self._change.begin()
            if rows:
                station = self._stations.number(place - 1, turn.row.fact_type or turn.row.kind)
                turn.attribute(self._stations.actors[station], rows)
