"""What the commands that take a pipeline say before and after they run it."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..authoring.hindsight import rule_notes
from ..errors import PipelineError
from ..io.files import write_all
from ..io.rejects import Reject, line_of, taking
from ..rules.times import format_time
from ..rules.wording import counted, printable
from .outputs import descriptor_of
from .terminal import say, undiverted

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..core_types import RuleCounts
    from ..readings.summary import Summary

LISTED_TYPES = 12
LISTED_SOURCES = 12
SLOW_SECONDS = 0.25


def load_pipeline(args: argparse.Namespace) -> Pipeline:
    """The pipeline that the command names, with its warnings said."""
    try:
        pipeline: Pipeline = args.nest.load_pipeline(args.pipeline)
    except PipelineError as error:
        error.add_note(f"{args.pipeline} does not compile: {counted(len(error.diagnostics), 'error')}")
        raise
    for warning in pipeline.warnings:
        say(f"warning: {warning}")
    return pipeline


def say_passed_over(sources: Sequence[tuple[str, int, int]]) -> None:
    """Each is a name, how many facts it has, and how many of those are new."""
    old = [(name, facts, new) for name, facts, new in sources if new < facts]
    whole = [name for name, _, new in old if not new]
    if len(whole) > LISTED_SOURCES:
        say(f"passed over {len(whole):,} sources, which were fed already: {whole[0]} ... {whole[-1]}")
    for name, facts, new in old:
        if new:
            say(f"{name}: passed over {counted(facts - new, 'fact')} already fed, and went on with {new:,}")
        elif len(whole) <= LISTED_SOURCES:
            say(f"{name}: passed over its {counted(facts, 'fact')}, already fed")


def say_previous(path: str | None) -> None:
    if path:
        say(f"there are no new results; the last ones are kept in {path}")


def say_unfinished_sources(names: Sequence[str]) -> None:
    for name in names:
        say(f"warning: an earlier command stopped while it was feeding {name}; give that again to finish it")


@contextmanager
def counted_rejects(path: str | None) -> Iterator[Callable[[Reject], object] | None]:
    """What `--rejects` asks for. Afterwards it says how many there were."""
    count, descriptor = 0, descriptor_of(path) if path else None
    place = path if descriptor is None else lambda line: write_all(undiverted(descriptor), line_of(line))

    def reject(line: Reject) -> None:
        nonlocal count
        count += 1
        if add:
            add(line)

    with taking(place) as add:
        try:
            yield reject if add else None
        finally:
            if count:
                name = "standard output" if path == "-" else path
                say(f"rejected {counted(count, 'bad line')}; {name} has the place and cause of each")


def say_skipped(skipped: Mapping[str, int]) -> None:
    if skipped:
        say(f"skipped {counted(sum(skipped.values()), 'line')} of undeclared types:", *_tally(skipped))


def say_outcome(
    summary: Summary,
    fact_types: Mapping[str, int],
    results: list[str],
    ending: str = "settled",
    new_results: int | None = None,
) -> None:
    """The closing summary, of the whole log. A type asked for as a result is always listed, even with a count of 0."""
    commonest = set(sorted(fact_types, key=lambda name: -fact_types[name])[:LISTED_TYPES])
    listed = {name: count for name, count in fact_types.items() if name in commonest}
    listed |= {name: fact_types.get(name, 0) for name in results}
    say(f"{ending}: {summary.headline()}", *_tally(listed))
    if others := len(fact_types.keys() - listed.keys()):
        say(f"  and {counted(others, 'other fact type')}")
    if new_results is not None:
        say(f"gave {counted(new_results, 'new result')}; the counts above include what earlier commands gave")


def say_overdue(count: int, latest: int | None) -> None:
    if count and latest is not None:
        say(
            f"{counted(count, 'deadline')} overdue at {format_time(latest)}, the latest time in the input, and not "
            "passed, since that time may be wrong. To pass them, add --until TIME or --until end"
        )


def say_rule_notes(pipeline: Pipeline, counts: RuleCounts) -> None:
    for note in rule_notes(pipeline.records, counts):
        say(f"note: {note}")


def say_sync_cost(syncing: float, seconds: float) -> None:
    if syncing > max(SLOW_SECONDS, seconds / 2):
        say(
            f"note: {syncing / seconds:.0%} of the time went on syncing the log before each call of a function. "
            "Declare one that has no effects with nest.hosted(pure=True), "
            "or add --no-sync if a power cut may repeat effects"
        )


def say_unanswered(count: int, options: str) -> None:
    if count:
        say(
            f"{counted(count, 'intention')} left unanswered, with effects that may or may not have happened; "
            f"none was repeated. To decide, run again with {options} discharge or {options} fail"
        )


def _tally(counts: Mapping[str, int]) -> list[str]:
    return [f"  {count:>11,}  {printable(name)}" for name, count in counts.items()]
