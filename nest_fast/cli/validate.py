"""`nest-fast validate`: check a pipeline or a controller record, and run nothing."""

from __future__ import annotations

import argparse
import os
from typing import TYPE_CHECKING

from ..errors import PipelineError
from ..rules.wording import counted
from .notices import load_pipeline
from .options import add_pipeline, named
from .terminal import say

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline

HELP = "Report every fault in a pipeline or a controller record, and what an upgrade would do."
EXAMPLE = """
nest-fast validate examples/flights/pipeline.yaml
nest-fast validate v2.yaml --against run.jsonl
nest-fast validate controller.yaml
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_pipeline(parser)
    parser.add_argument("--controller", metavar="RECORD", type=named, help="check this controller record too")
    parser.add_argument(
        "--against", metavar="LOG", type=named, help="say what an upgrade would do to this log, or folder of logs"
    )


def execute(args: argparse.Namespace) -> int:
    if not (args.controller or args.against) and _is_controller_record(args.pipeline):
        _check_controller(args.pipeline)
        return 0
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
    if args.controller:
        _check_controller(args.controller)
    return _forecast(args, pipeline) if args.against else 0


def _is_controller_record(path: str) -> bool:
    from ..authoring.yaml_reader import read_document

    try:
        members = read_document(path).value if os.path.isfile(path) else None
    except PipelineError:
        return False
    return isinstance(members, dict) and "pipeline" not in members and not members.keys().isdisjoint(("model", "kind"))


def _check_controller(path: str) -> None:
    from ..controllers.record import load_controller

    try:
        settings = load_controller(path).settings
    except PipelineError as error:
        error.add_note(f"{path} is not a valid controller record: {counted(len(error.diagnostics), 'error')}")
        raise
    say(f"{path} is a valid controller record: {settings.model} answers {' and '.join(settings.claims)}")
    if settings.api_key_env and not os.environ.get(settings.api_key_env):
        say(f"note: it takes its key from {settings.api_key_env}, which is not set here")


def _forecast(args: argparse.Namespace, pipeline: Pipeline) -> int:
    from ..readings.opening import Logs
    from ..runtime.forecast import Forecast, cohorts_of

    cohorts = cohorts_of(args.core, Logs(args.against, args.core, say).names, pipeline)
    if not cohorts:
        say(f"{args.against} runs under this pipeline already, and needs no upgrade")
        return 0
    forecast = Forecast(pipeline, cohorts)
    say(f"against {args.against}:", *(f"  {note}" for note in forecast.notes))
    if forecast.risks:
        say("the upgrade would be refused, unless it is forced:", *(f"  {risk}" for risk in forecast.risks))
        return 1
    say("the upgrade strands no open work and repeats no effect; commit it with --resume --upgrade, or upgrade=True")
    return 0
