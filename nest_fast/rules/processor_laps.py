"""Where a processor stands on a wave's path, for the stop for runaway waves (docs/limits.md)."""

from __future__ import annotations

from ..limits import PROCESSOR_STAGES
from . import defects


class ProcessorStations:
    """A processor is one station for each type that it answers, so its later stages are not laps of its first.

    Past `PROCESSOR_STAGES` types the rest share one, or a processor that keeps inventing types would never lap.
    """

    def __init__(self, processor_count: int) -> None:
        self.actors = [defects.processor(index) for index in range(processor_count)]  # by station number
        self._stages: list[dict[str, int]] = [{} for _ in range(processor_count)]

    def number(self, processor: int, answered: str) -> int:
        """`answered` is a fact's type, or another tuple's kind."""
        stages = self._stages[processor]
        if answered not in stages and len(stages) < PROCESSOR_STAGES:
            stages[answered] = len(self.actors)
            actor = self.actors[processor]
            self.actors.append(actor._replace(label=f"{actor.label} on {answered!r}"))
        return stages.get(answered, processor)
