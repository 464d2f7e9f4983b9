"""The propagation loop (Volume 02 §7), which also notes claims for the membrane (Volume 07 §3)."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from ...rules import defects
from ...rules.answers import INTENTIONS
from ...rules.interrupts import Change
from ...rules.processor_laps import ProcessorStations
from ..checkpoint.resting import RestingKeys
from ..checkpoint.state import forget_waves
from ..log.handles import WaveTuple
from ..log.tape import Row
from .census import Census
from .claims import Claim
from .counts import forget_counts
from .guard import Cause, seed_cause
from .history import History
from .topology import Topology
from .turn import Batch, answers

if TYPE_CHECKING:
    from ...protocol import ProcessorLike


class Cursor:
    def __init__(self, topology: Topology, processors: Sequence[ProcessorLike], claims: Collection[str]) -> None:
        self._topology, self._tape, self._turn = topology, topology.tape, topology.turn
        self.batches: list[tuple[int, int]] | None = None
        self._census = topology.census = Census(self._tape)
        self._resting = RestingKeys(topology)
        self._deadlines = self._topology.deadlines
        self._processors: list[Callable[[WaveTuple], Any]] = [getattr(each, "apply", each) for each in processors]  # type: ignore[arg-type]
        self._stations = ProcessorStations(len(self._processors))
        self._claimed_types = frozenset(claims)
        self._claims: deque[Claim] = deque()
        self._causes: deque[Cause] = deque()  # of the tuples from the cursor on
        self._served = 0  # how many of the topology and the processors have had the tuple at the cursor
        self._change = Change()
        self._answer_end = 0  # no wave is stopped before this, so that an answer is taken whole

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
            if row.fact_type in INTENTIONS:
                history.asked[offset] = turn.cause
            for place in range(1 + len(self._processors)):
                self._serve(place)
            turn.emit_failures(turn.failures.take())  # that of a wave, or of a processor that is no longer there
            history.owed += self._take_batch()
        self._topology.registrar.is_lenient = False
        forget_counts(self._topology)
        forget_waves(self._topology)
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
            self._resting.meet(turn.row.key)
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
