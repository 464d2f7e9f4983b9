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

    @_alone
    @_committing
    def run(self, seeds: Iterable[Emission]) -> LogView:
        rows, start = self._turn.admit(rows_of(seeds)), self._tape.length
        self._propagate()
        self._turn.guard.start_batch()
        self._start(rows)
        return self._log[start:]

    @_alone
    @_committing
    def stage(self, facts: Iterable[Emission]) -> Feed:
        return Feed(self._turn.admit(rows_of(facts)))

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
            self._turn.guard.start_batch()
            self._start([row])
            steps += 1
        return steps

    @_alone
    def next_claim(self) -> Claim | None:
        claim = self._claims.popleft() if self._claims else None
        self._pass_dropped_claims()
        return claim

    @_alone
    @_committing
    def answer(self, claim: Claim, emissions: Iterable[Emission]) -> None:
        rows, cause = self._turn.admit(rows_of(emissions)), claim._cause.through_world()
        self._propagate()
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
