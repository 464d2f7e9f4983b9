"""`nest-fast demo`: the specification's golden log."""

from __future__ import annotations

import argparse

from ..authoring import demo
from ..readings.summary import summarize_live
from .notices import say_outcome
from .outputs import write_views

HELP = "Print the golden log: two messages wind one knot until it is ready."
EXAMPLE = "nest-fast demo > demo.jsonl"


def configure(parser: argparse.ArgumentParser) -> None:
    """The demonstration takes no options of its own."""


def execute(args: argparse.Namespace) -> int:
    pipeline = args.nest.load_pipeline(demo.PIPELINE)
    with args.nest.Machine(pipeline, integrator=args.nest.demo_integrator) as machine:
        machine.settle(pipeline.facts({"message": demo.MESSAGES}, key=demo.KEY))
    write_views([machine.log], "-")
    say_outcome(summarize_live(machine.engine), machine.log.count_types(), [])
    return 0
