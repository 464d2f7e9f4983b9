"""`nest-fast run`: one pipeline on one machine."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from ..errors import Defect
from ..io.reading import default_scratch
from ..readings.summary import summarize_live
from ..runtime.faults import reported
from ..runtime.feeding import FEED_SLICE, FeedProgress
from ..runtime.steps import check_results, feed_in_order
from . import options, streaming
from .inputs import add_inputs, read_given, values_of
from .inputs import rewrite as rewrite
from .notices import load_pipeline, say_outcome, say_overdue, say_rule_notes, say_sync_cost, say_unanswered
from .outputs import Outputs
from .progress import Progress
from .terminal import output_diverted
from .wiring import Wiring

if TYPE_CHECKING:
    from ..io.following import Follower
    from ..runtime.machine import Machine
    from .resuming import Intake

HELP = "Run a pipeline on event files or single facts, and write its log."
EXAMPLE = """
nest-fast run pipeline.yaml --facts events.jsonl --out run.jsonl
nest-fast run pipeline.yaml --facts app.log.gz --type-field event --key-field order.id --results order.billed
nest-fast run pipeline.yaml --key k1 --message "Hello" --stub
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_pipeline(parser)
    options.add_facts(parser)
    add_inputs(parser)
    group = parser.add_argument_group("output")
    group.add_argument(
        "--out", metavar="LOG", type=options.named, help="store the log in this new file (default: standard output)"
    )
    existing = group.add_mutually_exclusive_group()
    existing.add_argument("--overwrite", action="store_true", help="replace output files that exist")
    existing.add_argument("--resume", action="store_true", help="carry on the log in --out, with what is new to it")
    options.add_upgrade(group)
    options.add_results(
        group,
        "write just the facts of this type, and the log only if --out is given",
        "where they go: .jsonl, .parquet, .csv and so on (default: standard output)",
    )
    options.add_assembly(parser)


def execute(args: argparse.Namespace) -> int:
    options.check_shared(args)
    if not args.resume and args.unanswered not in (None, "keep"):
        args.parser.error("--unanswered goes with --resume")
    outputs = Outputs(args)
    pipeline = load_pipeline(args)
    check_results(pipeline, args.results)
    values, until = values_of(args, pipeline), options.until_of(args)
    if outputs.lone_results and streaming.suits(args, pipeline):
        Wiring.of(args, pipeline).checked(pipeline)
        if streamed := streaming.stream(args, pipeline, outputs.lone_results):
            _say_ending(args, streamed, "settled")
            args.left_to_system = streamed
            return 0
    machine = intake = None
    began = time.monotonic()
    try:
        with output_diverted(), Progress() as progress:
            wiring = Wiring.of(args, pipeline)
            controllers = wiring.checked(pipeline)
            with progress.waiting("reading"):
                given = read_given(args, pipeline, values)
                latest = given.latest_time if pipeline.has_deadlines or args.resume else None
                until = latest if until == "end" else until
                if outputs.store or len(given.counts) > 1 or args.skip:
                    from .resuming import Intake

                    intake = args.ending.enter_context(closing(Intake(args, outputs.store, given)))
                outputs.clear()
                machine = args.nest.Machine(
                    pipeline,
                    store=outputs.store,
                    resume=args.resume,
                    upgrade=args.upgrade,
                    controllers=controllers,
                    integrator=wiring.chosen_integrator,
                    loop_limit=args.loop_limit,
                    sync=not args.no_sync,
                    segments=args.segments,
                    segment_bytes=args.segment_bytes,
                    scratch=None if outputs.store else default_scratch(),
                )
            # Others' code may fail or be slow, and a draft would lie about meanwhile.
            follows = len(given.facts) > FEED_SLICE and not (controllers or wiring.runs_users_code or args.results_new)
            follower = outputs.follower() if follows else None
            report = _reporter(progress, machine, follower and args.ending.enter_context(follower))
            # Not `with machine`, which would record a refused resume as its defect.
            with closing(machine), _exit_as_defect():
                if intake:
                    faults = intake.feed(machine, report, until)
                else:
                    faults = feed_in_order(machine, given.values, given.facts, progress=report, until=until)
    except (Defect, KeyboardInterrupt) as error:
        if machine is not None and outputs.store:
            error.add_note(f"the history up to there is in {outputs.store}")
        if machine is not None and isinstance(error, Defect) and not (machine.store and machine.store.failure):
            try:
                _write_and_say(args, machine, outputs, intake, "stopped")
            except OSError as unwritten:  # the defect matters more
                error.add_note(f"and the output could not be written: {unwritten}")
        raise
    _write_and_say(args, machine, outputs, intake, "settled")
    say_overdue(machine.engine.count_deadlines(latest), latest)
    say_sync_cost(machine.store.sync_seconds if machine.store and args.functions else 0, time.monotonic() - began)
    if intake:
        args.ending.callback(intake.finish)
    if faults:
        raise reported(faults)
    if not wiring.runs_users_code:
        args.left_to_system = (machine, given)
    return 0


def _reporter(progress: Progress, machine: Machine, follower: Follower | None) -> FeedProgress | None:
    def report(done: int, total: int) -> None:
        if follower:
            follower.follow(machine.engine.log)
        progress("facts", done, total)

    return report if follower or progress.wanted else None


def _write_and_say(
    args: argparse.Namespace, machine: Machine, outputs: Outputs, intake: Intake | None, how: str
) -> None:
    new_results = outputs.write(machine.log, intake.new_results if intake and args.results_new else None)
    _say_ending(args, machine, how, new_results)


def _say_ending(args: argparse.Namespace, machine: Machine, how: str, new_results: int | None = None) -> None:
    assert machine.pipeline is not None
    say_rule_notes(machine.pipeline, machine.engine.rule_counts())
    summary = summarize_live(machine.engine)
    say_outcome(summary, machine.engine.counters().types, args.results, how, new_results)
    if machine.store:
        say_unanswered(summary.unanswered, "--resume --unanswered")


@contextmanager
def _exit_as_defect() -> Iterator[None]:
    """A function's `sys.exit(0)` must not pass for a run that settled."""
    try:
        yield
    except SystemExit as error:
        raise Defect(f"a hosted function called sys.exit({error.code!r})") from error
