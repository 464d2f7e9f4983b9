"""`nest-fast run`: one pipeline on one machine."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import Defect, UsageError
from ..readings.summary import summarize_live
from . import options
from .inputs import add_inputs, keys_of, seeds_of
from .inputs import rewrite as rewrite
from .notices import load_pipeline, say_outcome, say_skipped, say_unanswered
from .outputs import Outputs
from .progress import Progress
from .terminal import output_diverted, say
from .wiring import Wiring, refuse_unanswerable

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Facts
    from ..runtime.machine import Machine

HELP = "Run a pipeline on event files or single facts, and write its log."
EXAMPLE = """
nest-fast run pipeline.yaml --facts events.jsonl --out run.jsonl
nest-fast run pipeline.yaml --facts app.log.gz --type-field event --key-field order.id --results order.billed
nest-fast run pipeline.yaml --key k1 --message "Hello" --stub
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_pipeline(parser)
    options.add_facts(parser, required=False)
    add_inputs(parser)
    group = parser.add_argument_group("output")
    group.add_argument(
        "--out", metavar="LOG", type=options.named, help="store the log in this new file (default: standard output)"
    )
    existing = group.add_mutually_exclusive_group()
    existing.add_argument("--overwrite", action="store_true", help="replace output files that exist")
    existing.add_argument("--resume", action="store_true", help="carry on the log in --out")
    group.add_argument(
        "--skip", metavar="N", type=options.natural, help="with --resume: the log already holds the first N facts"
    )
    group.add_argument(
        "--results",
        metavar="TYPE",
        action="append",
        default=[],
        help="write just the facts of this type, and the log only if --out is given; may be repeated",
    )
    group.add_argument(
        "--results-out", metavar="FILE", type=options.named, help="where they go (default: standard output)"
    )
    options.add_assembly(parser)


def execute(args: argparse.Namespace) -> int:
    options.check_shared(args)
    if not args.resume and (args.skip is not None or args.unanswered != "keep"):
        args.parser.error("--skip and --unanswered go with --resume")
    outputs = Outputs(args)
    pipeline = load_pipeline(args)
    seeds = seeds_of(args, pipeline)
    machine = None
    try:
        with output_diverted(), Progress() as progress:
            controllers = Wiring.of(args, pipeline)()
            refuse_unanswerable(pipeline, controllers)
            with progress.waiting("reading"):
                facts = _read_facts(args, pipeline)
                machine = _assemble(args, pipeline, outputs, controllers, keys_of(seeds, facts))
            # Not `with machine`, which would record a refused resume as its defect.
            with closing(machine), _exit_as_defect():
                if args.resume:
                    from .resuming import carry_on

                    seeds, facts = carry_on(args, machine, pipeline, seeds, facts)
                machine.settle(seeds)
                machine.feed(facts, partial(progress, "facts") if progress.wanted else None)
    except (Defect, KeyboardInterrupt) as error:
        if machine is not None:
            _keep_history(machine, outputs, error)
        raise
    outputs.write_log(machine.log)
    outputs.write_results(machine.log)
    summary = summarize_live(machine.engine)
    say_outcome(summary, machine.log.count_types(), args.results)
    say_unanswered(summary.unanswered, "--resume --unanswered")
    if not (args.functions or args.controller):
        args.left_to_system = (machine, facts)
    return 0


def _read_facts(args: argparse.Namespace, pipeline: Pipeline) -> Facts:
    facts = pipeline.read_facts(
        args.facts, type_field=args.type_field, key_field=args.key_field, skip_undeclared=args.skip_undeclared
    )
    say_skipped(facts.skipped)
    if args.facts and not facts:
        say("warning: --facts gave no facts")
    if args.skip and args.skip > len(facts):
        raise UsageError(f"--skip {args.skip} is more than the {len(facts):,} facts given")
    return facts


def _assemble(
    args: argparse.Namespace, pipeline: Pipeline, outputs: Outputs, controllers: list[Any], keys: Iterator[str | None]
) -> Machine:
    if pipeline.has_unfold:
        from ..runtime.single_key import refuse_second_key

        refuse_second_key(pipeline, keys)
    outputs.clear()
    machine_class: type[Machine] = args.nest.Machine
    return machine_class(
        pipeline, store=outputs.store, resume=args.resume, controllers=controllers, loop_limit=args.loop_limit
    )


@contextmanager
def _exit_as_defect() -> Iterator[None]:
    """A function's `sys.exit(0)` must not pass for a run that settled."""
    try:
        yield
    except SystemExit as error:
        raise Defect(f"a hosted function called sys.exit({error.code!r})") from error


def _keep_history(machine: Machine, outputs: Outputs, error: BaseException) -> None:
    if outputs.store:
        error.add_note(f"the history up to there is in {outputs.store}")
    elif isinstance(error, Defect):
        with suppress(OSError):  # the defect matters more
            outputs.write_log(machine.log)
