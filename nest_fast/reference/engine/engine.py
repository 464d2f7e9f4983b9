"""The calls that a machine makes: checking what comes in, starting runs, and reading the registers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import wraps
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ...core_types import Counters, KeyState, RuleCounts, Survey
from ...errors import Defect
from ...limits import DEFAULT_LOOP_LIMIT
from ...rules import checkpoints, defects
from ...rules.answers import INTENTIONS
from ...rules.indexing import checked_key
from ...rules.upgrades import Declaration, Holding
from ..checkpoint.keys import python_knots
from ..checkpoint.state import restore_state, save_state, tape_after
from ..checkpoint.table import KeyTable
from ..ingest.emissions import rows_of
from ..ingest.feed import Feed
from ..json.decoder import plain
from ..log.log import Log, LogView, storage_of
from ..log.tape import Row, Tape
from .census import Census
from .claims import Claim
from .counts import counts_of
from .cursor import Cursor
from .plans import Programme
from .seeds import Seeds, need_times, new_goals
from .status import count_open_keys, failed_keys, state_of_key
from .survey import survey_of
from .topology import Topology
from .turn import Turn
from .upgrades import holdings_of

if TYPE_CHECKING:
    from ...protocol import Emission, Integrator, ProcessorLike, Strategy

Method = TypeVar("Method", bound=Callable[..., Any])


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


class Engine(Cursor):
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
        checkpoint: bytes | None = None,
        table: KeyTable | None = None,
    ) -> None:
        self._log = Log(Tape()) if history is None else history
        turn = Turn(loop_limit)
        super().__init__(Topology(storage_of(self._log), turn, dict(strategies or {}), integrator), processors, claims)
        self._running = False
        self._stopped: BaseException | None = None
        self._is_saving = False  # if an error leaves it so, what the table lacks is no longer known
        if checkpoint is not None:
            restore_state(self._topology, self._census, self._resting, checkpoint, self._tape.base)
            self._resting.table = table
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

    @property
    def can_checkpoint(self) -> bool:
        knots = python_knots(self._topology)
        return not self._is_saving and self._stopped is None and all(knot.can_save for knot in knots)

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
        for row in seeds._rows:  # the engine may have rolled over since they were staged
            self._resting.meet(row.key)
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
        if rows and claimed_type not in INTENTIONS:  # else its knot is on the path already
            self._change.begin()
            cause = self._turn.guard.step(cause, defects.controller(claimed_type), claim._row.payload_size)
        if rows and cause.account not in self._turn.guard.overspent:
            self._answer_end = self._tape.length + len(rows)
        self._start(rows, cause)

    @_alone
    def survey(self, *, key: str | EllipsisType | None = ..., limit: int | None = None) -> Survey:
        if not isinstance(key, EllipsisType):
            self._resting.recall(checked_key(key))
        elif limit != 0:
            self._resting.recall_listed()
        return survey_of(self._topology, key, limit)

    @_alone
    def state_of(self, key: str | None) -> KeyState:
        self._resting.recall(checked_key(key))
        return state_of_key(self._topology, self._census, key)

    @_alone
    def failed_keys(self, key: str | EllipsisType | None = ...) -> list[str | None]:
        return failed_keys(self._topology, list(self._turn.cells.by_key) if isinstance(key, EllipsisType) else [key])

    @_alone
    def count_open_keys(self) -> int:
        return count_open_keys(self._topology, self._census)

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

    def declarations(self) -> list[Declaration]:
        return [Declaration(offset, row.kind, plain(row.payload)) for offset, row in self._topology.declarations]

    @_alone
    def holdings(self) -> list[Holding]:
        self._resting.recall_holders()
        return holdings_of(self._turn)

    def rule_counts(self) -> RuleCounts:
        if self._running:
            raise defects.already_running()
        return counts_of(self._topology)

    @_alone
    @_committing
    def checkpoint(self) -> tuple[bytes, bytes]:
        if not (self.quiescent and self.can_checkpoint):
            raise checkpoints.not_now()
        self._rest()
        self._is_saving = True
        saved = save_state(self._topology, self._census, self._resting)
        self._is_saving = False
        return saved

    @_alone
    @_committing
    def roll(self, checkpoint: bytes, table: KeyTable | None) -> None:
        """What is open simply stays where it is, so the checkpoint goes unused."""
        if self._resting.length != self._tape.length or self.pending:
            raise checkpoints.not_now()
        self._change.begin()
        self._log = Log(tape_after(self._topology, self._census))
        self._tape = self._topology.tape = storage_of(self._log)
        start, self._census = self._census, Census(self._tape)
        self._census.begin_as(start.counts_alone())
        self._topology.census = self._census
        self._turn.echoes.clear()
        self._resting.forget(table)
        self._change.end()

    def _census_at(self, length: int) -> Census:
        """The live one if it may be read, or else a new one."""
        census = self._census
        if self._running or length != census.length:
            census = Census(self._tape)
            if self._census.at_start is not None:
                census.begin_as(self._census.at_start)
        census.reach(length)
        return census

    def _stage_seeds(self, seeds: Iterable[Emission], at: int | None, is_answer: bool = False) -> list[Row]:
        """Check them, and give `at` to each fact with no time."""
        rows = self._turn.admit(rows_of(seeds))
        if self._topology.needs_times and at is None and not is_answer:
            need_times(rows)
        for row in rows:
            self._resting.meet(row.key)
        return rows if at is None else [row.stamped(at) for row in rows]

    def _run_seeds(self, seeds: list[Row]) -> None:
        self._turn.guard.start_batch()
        self._start(seeds)

    def _run_clock(self, key: str | None, goal: int | None) -> bool:
        if clock := self._deadlines.clock(key, goal, self._turn.guard.limit):
            self._run_seeds([clock])
        return clock is not None
