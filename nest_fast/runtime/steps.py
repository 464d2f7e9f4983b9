"""What `run`, and each shard of a batch, does to its machine, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ..errors import Defect, UsageError
from ..rules.messages import suggestion
from .faults import reported
from .feeding import MOST_FAULTS

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Emission, Facts
    from .feeding import FeedProgress
    from .leftovers import Unanswered
    from .machine import Machine


def check_results(pipeline: Pipeline, fact_types: Iterable[str]) -> None:
    for each in fact_types:
        if each not in pipeline.fact_types:
            hint = suggestion(each, pipeline.fact_types)
            raise UsageError(f"there can be no results of type {each!r}: nothing in {pipeline.id!r} writes it{hint}")


def feed_in_order(
    machine: Machine,
    values: Sequence[Emission],
    facts: Facts,
    unanswered: Unanswered | None = None,
    progress: FeedProgress | None = None,
    begin: Callable[[], None] = lambda: None,
    until: int | None = None,
    retry: bool = False,
) -> list[Defect]:
    """Settle or `retry` what the log left open, call `begin`, settle the values, feed the facts by time, and advance.

    Returns the faults on single keys, which stop nothing unless they are very many.
    """
    steps: list[Callable[[], object]] = [
        *([partial(machine.decide, unanswered)] if unanswered else []),
        *([machine.retry] if retry else []),
        partial(machine.feed, ()),  # which takes each key's answers in order, as the unbroken run would have
        begin,
        partial(machine.settle, values),
        partial(machine.feed, facts, progress),
        *([] if until is None else [partial(machine.advance, until)]),
    ]
    faults = list(machine.recovery.faults) if machine.recovery else []
    for step in steps:
        try:
            step()
        except Defect as error:
            if not 0 < len(error.faults) < MOST_FAULTS or error.offset != error.faults[0].offset:
                if faults:
                    error.add_note(f"Earlier: {reported(faults)}")
                raise
            faults += error.faults
    return faults
