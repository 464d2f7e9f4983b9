"""What the commands that take a pipeline say before and after they run it."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..errors import PipelineError
from ..readings.wording import counted, printable
from .terminal import say

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..readings.summary import Summary

LISTED_TYPES = 12


def load_pipeline(args: argparse.Namespace) -> Pipeline:
    """The pipeline that the command names, with its warnings said."""
    try:
        pipeline: Pipeline = args.nest.load_pipeline(args.pipeline)
    except PipelineError as error:
        error.add_note(f"{args.pipeline} does not compile: {counted(len(error.diagnostics), 'error')}")
        raise
    for warning in pipeline.warnings:
        say(f"warning: {warning}")
    if knots := pipeline.default_integrator_knots:
        say(
            f"note: readiness of {', '.join(map(repr, knots))} depends on the default integrator, a demonstration "
            "that grades Russian keywords. For real text, wind through_world with --controller, "
            "or pass integrator= in Python"
        )
    return pipeline


def say_skipped(skipped: Mapping[str, int]) -> None:
    if skipped:
        say(f"skipped {counted(sum(skipped.values()), 'line')} of undeclared types:", *_tally(skipped))


def say_outcome(summary: Summary, fact_types: Mapping[str, int], results: list[str]) -> None:
    """The closing summary. A type asked for as a result is always listed, even with a count of 0."""
    commonest = set(sorted(fact_types, key=lambda name: -fact_types[name])[:LISTED_TYPES])
    listed = {name: count for name, count in fact_types.items() if name in commonest}
    listed |= {name: fact_types.get(name, 0) for name in results}
    say(f"settled: {summary.headline()}", *_tally(listed))
    if others := len(fact_types.keys() - listed.keys()):
        say(f"  and {counted(others, 'other fact type')}")


def say_unanswered(count: int, options: str) -> None:
    if count:
        say(
            f"{counted(count, 'intention')} left unanswered, with effects that may or may not have happened; "
            f"none was repeated. To decide, run again with {options} discharge or {options} fail"
        )


def _tally(counts: Mapping[str, int]) -> list[str]:
    return [f"  {count:>11,}  {printable(name)}" for name, count in counts.items()]
