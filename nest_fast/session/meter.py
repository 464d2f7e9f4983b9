"""What an operator watches. All of it is counted as it happens, so reading it costs the same at any size."""

from __future__ import annotations

import logging
import time
from asyncio import CancelledError
from collections import Counter
from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, TypedDict

if TYPE_CHECKING:
    from ..protocol import WaveTuple

Ending: TypeAlias = Literal["answered", "failed", "defect", "cancelled"]

logger = logging.getLogger("nest_fast")


class Discharged(NamedTuple):
    """One finished discharge, as `on_discharge` is told of it."""

    instruction: str  # or the fact type, for anything but a `service.request`
    ending: Ending
    seconds: float  # in its controller, retries included
    queued_seconds: float  # before that, waiting for the disk and for its turn
    retries: int
    intention: WaveTuple


class Stats(TypedDict):
    """Plain JSON. Each mapping is by instruction, and totals run from the session's start."""

    in_flight: dict[str, int]
    queued: dict[str, int]
    discharges: dict[str, int]  # that have finished, however
    failures: dict[str, int]  # of those, the ones that ended in a failure fact or a defect
    retries: dict[str, int]
    faults: int
    open_keys: int
    overdue_deadlines: int
    syncs: int
    sync_seconds: float
    last_sync_seconds: float
    longest_sync_seconds: float


class Meter:
    def __init__(self, on_discharge: Callable[[Discharged], object] | None) -> None:
        if on_discharge is not None and (not callable(on_discharge) or iscoroutinefunction(on_discharge)):
            raise TypeError(f"on_discharge must be a plain function of one argument, not {on_discharge!r}")
        self.in_flight: Counter[str] = Counter()
        self.retries: Counter[str] = Counter()
        self.faults = 0
        self._on_discharge = on_discharge
        self._discharges: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._syncs = 0
        self._sync_seconds = self._last_sync_seconds = self._longest_sync_seconds = 0.0

    def note_discharge(self, discharged: Discharged) -> None:
        self.in_flight[discharged.instruction] -= 1
        self._discharges[discharged.instruction] += 1
        self._failures[discharged.instruction] += discharged.ending in ("failed", "defect")
        if self._on_discharge is not None:
            try:
                self._on_discharge(discharged)
            except (Exception, SystemExit, CancelledError):
                logger.exception("on_discharge raised, for the intention at offset %d", discharged.intention.offset)

    def note_sync(self, seconds: float) -> None:
        self._syncs += 1
        self._sync_seconds += seconds
        self._last_sync_seconds = seconds
        self._longest_sync_seconds = max(self._longest_sync_seconds, seconds)

    def read(self, instructions: list[str], wanted: Counter[str], open_keys: int, overdue: int) -> Stats:
        """`wanted` counts the discharges that have not ended. Every instruction is listed, so that a gauge can fall."""
        names = list(dict.fromkeys([*instructions, *wanted]))

        def by_name(counts: Counter[str]) -> dict[str, int]:
            return {name: counts[name] for name in names}

        return Stats(
            in_flight=by_name(self.in_flight),
            queued=by_name(wanted - self.in_flight),
            discharges=by_name(self._discharges),
            failures=by_name(self._failures),
            retries=by_name(self.retries),
            faults=self.faults,
            open_keys=open_keys,
            overdue_deadlines=overdue,
            syncs=self._syncs,
            sync_seconds=self._sync_seconds,
            last_sync_seconds=self._last_sync_seconds,
            longest_sync_seconds=self._longest_sync_seconds,
        )


class Stopwatch:
    """The measure of one discharge, from the moment that it is claimed."""

    __slots__ = ("_began", "_claimed", "_instruction", "_intention", "_meter", "_retries", "ending")

    def __init__(self, meter: Meter, instruction: str, intention: WaveTuple) -> None:
        self.ending: Ending = "cancelled"
        self._meter = meter
        self._instruction = instruction
        self._intention = intention
        self._claimed = time.perf_counter()
        self._began: float | None = None
        self._retries = 0

    def begin(self) -> None:
        self._began = time.perf_counter()
        self._meter.in_flight[self._instruction] += 1

    def count_retry(self) -> None:
        self._retries += 1
        self._meter.retries[self._instruction] += 1

    def end(self) -> None:
        """One whose controller was never called was no discharge."""
        if self._began is not None:
            seconds = time.perf_counter() - self._began, self._began - self._claimed
            self._meter.note_discharge(
                Discharged(self._instruction, self.ending, *seconds, self._retries, self._intention)
            )
