"""`run --resume`: what was found, and which of the facts given are still to be fed."""

from __future__ import annotations

import argparse
import io
from itertools import chain
from typing import TYPE_CHECKING, Any

from ..batch.history import fed_facts, overlap, same_facts
from ..core_types import LineFormat
from ..errors import UsageError
from ..io.reading import read_facts
from ..readings.wording import counted
from ..rules.values import spell
from ..runtime.single_key import keys_served, refuse_second_key
from .inputs import keys_of
from .terminal import say

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..batch.history import Fed
    from ..protocol import Facts, Log
    from ..runtime.machine import Machine
    from ..store.opening import Recovery

LISTED_INTENTIONS = 10


def carry_on(
    args: argparse.Namespace, machine: Machine, pipeline: Pipeline, seeds: list[dict[str, Any]], facts: Facts
) -> tuple[list[dict[str, Any]], Facts]:
    """Settle what the log left open, and return what is still to be fed. Any refusal comes before any effect."""
    recovery = machine.recovery
    assert recovery is not None
    _say_recovery(recovery, machine.log)
    refuse_second_key(pipeline, chain(keys_served(machine.log), keys_of(seeds, facts)))
    skip = args.skip
    if skip is None:
        fed = fed_facts(machine.log, pipeline)
        # Values alone, on a log that was left whole, are the next turn of a conversation, even if they repeat.
        if seeds and (facts or recovery.unanswered or recovery.recomputed or recovery.set_aside):
            lines = io.BytesIO(b"\n".join(map(spell, seeds)))
            skip = _fed_after_values(fed, read_facts(machine.core, lines, LineFormat()), facts)
        seeds, skip = (seeds, _already_fed(fed, facts)) if skip is None else ([], skip)
    machine.decide(args.unanswered)
    machine.settle()
    return seeds, facts[skip:]


def _say_recovery(recovery: Recovery, log: Log) -> None:
    say(f"resumed with {counted(len(log), 'tuple')}")
    if recovery.set_aside:
        say(f"  an unfinished end was set aside in {recovery.set_aside}")
    if recovery.recomputed:
        say(f"  {counted(recovery.recomputed, 'derived tuple')} had been cut off, and committed again")
    for intention in recovery.unanswered[:LISTED_INTENTIONS]:
        uid = intention.payload["data"].get("uid")
        say(f"  unanswered: {intention.fact_type} {uid!r} on key {intention.key!r}, at offset {intention.offset}")
    if len(recovery.unanswered) > LISTED_INTENTIONS:
        say(f"  and {len(recovery.unanswered) - LISTED_INTENTIONS:,} more unanswered")


def _fed_after_values(fed: Fed, values: Facts, facts: Facts) -> int | None:
    """If the log is these --<input> values and then the first of these facts, how many facts that is."""
    count = overlap(fed, [*values, *facts[: len(fed)]]) - len(values)
    if count < 0:
        return None
    held = "these values" + (f" and the first {counted(count, 'fact')}" if count else "")
    if len(values) + count < len(fed):
        raise UsageError(
            f"the log ends with {held}. If they are the same events, leave the values out and add --skip {count}; "
            "if they are new ones, add --skip 0"
        )
    say(f"  the log already holds {held}, now passed over (--skip 0 would feed them again)")
    return count


def _already_fed(fed: Fed, facts: Facts) -> int:
    """How many of the first facts the log holds: all that it was ever fed, or none. Anything else is refused.

    Equal facts can be separate events, so a partial match is the user's to judge.
    """
    if not fed or not facts:
        return 0
    if same_facts(fed, facts[: len(fed)]):
        say(
            f"  the log already holds the first {counted(len(fed), 'fact')}, now passed over "
            "(--skip 0 would feed them again)"
        )
        return len(fed)
    if shared := overlap(fed, facts):
        raise UsageError(
            f"the log ends with the first {counted(shared, 'fact')} of this input. If they are the same events, "
            f"add --skip {shared}; if they are new ones, --skip 0"
        )
    if same_facts(fed[:1], facts[:1]):
        raise UsageError(
            f"this input begins as the log does, but is not all of the {counted(len(fed), 'fact')} fed so far "
            "followed by new ones. Add --skip N to pass over its first N facts, or --skip 0 to feed them all"
        )
    return 0
