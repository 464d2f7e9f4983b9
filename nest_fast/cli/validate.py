"""`nest-fast validate`: compile a pipeline and run nothing."""

from __future__ import annotations

import argparse

from ..readings.wording import counted
from .notices import load_pipeline
from .options import add_pipeline
from .terminal import say

HELP = "Compile a pipeline, and report every fault and warning."
EXAMPLE = "nest-fast validate examples/flights/pipeline.yaml"


def configure(parser: argparse.ArgumentParser) -> None:
    add_pipeline(parser)


def execute(args: argparse.Namespace) -> int:
    pipeline = load_pipeline(args)
    if names := pipeline.default_integrator_knots:
        say(
            f"note: readiness of {', '.join(map(repr, names))} depends on an integrator. Give one with --integrator, "
            "or wind through_world with --controller. --stub chooses a demonstration, which grades Russian keywords"
        )
    knots = sum(record["kind"] == "sys.knot.defined" for record in pipeline.records)
    counts = (
        counted(knots, "knot"),
        counted(len(pipeline.records) - knots - bool(pipeline.closes), "descriptor"),
        counted(len(pipeline.inputs), "input"),
    )
    say(f"{pipeline.id} is valid: {', '.join(counts)}")
    return 0
