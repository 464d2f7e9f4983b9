"""`nest-fast batch`: one pipeline on many machines."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..batch.report import BatchError, BatchReport
from ..errors import UsageError
from ..readings.wording import counted
from . import options
from .notices import load_pipeline, say_outcome, say_skipped, say_unanswered
from .progress import Progress
from .terminal import output_diverted, say
from .wiring import Wiring, refuse_unanswerable

if TYPE_CHECKING:
    from concurrent.futures import Executor

HELP = "Split event files by key over many machines, on every core or on a Dask cluster."
EXAMPLE = """
nest-fast batch pipeline.yaml --facts events.jsonl --out runs --shards 8
nest-fast batch pipeline.yaml --facts /shared/day-*.jsonl.gz --out /shared/runs --scheduler tcp://head:8786
"""

LISTED_LOGS = 8


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_pipeline(parser)
    parser.usage = "%(prog)s PIPELINE --facts FILE [FILE ...] --out DIR [options]"
    options.add_facts(parser, required=True)
    group = parser.add_argument_group("output")
    group.add_argument(
        "--out", metavar="DIR", type=options.named, required=True, help="the batch's folder; give it again to finish"
    )
    layout = group.add_mutually_exclusive_group()
    layout.add_argument("--shards", metavar="N", type=options.positive, help="machines (default: by input size)")
    layout.add_argument("--per-key", action="store_true", help="a machine and a log for each key")
    group.add_argument(
        "--results",
        metavar="TYPE",
        action="append",
        default=[],
        help="also write just the facts of this type, into DIR/results; may be repeated",
    )
    place = parser.add_argument_group("workers").add_mutually_exclusive_group()
    place.add_argument("--workers", metavar="N", type=options.positive, help="local processes (default: one a core)")
    place.add_argument(
        "--scheduler", metavar="ADDRESS", type=options.named, help="a Dask scheduler, whose workers share the files"
    )
    options.add_assembly(parser)


def execute(args: argparse.Namespace) -> int:
    options.check_shared(args)
    pipeline = load_pipeline(args)
    wiring = Wiring.of(args, pipeline)
    with output_diverted():
        refuse_unanswerable(pipeline, wiring())
    if pipeline.has_unfold and not args.per_key:
        say("note: the pipeline has an unfold, whose sown knots are machine-wide, so each key gets its own machine")
    try:
        with _cluster(args.scheduler) as executor, Progress() as progress:
            report = args.nest.run_batch(
                pipeline,
                args.facts,
                args.out,
                shards=args.shards,
                per_key=args.per_key,
                executor=executor,
                workers=args.workers,
                controllers=wiring,
                type_field=args.type_field,
                key_field=args.key_field,
                skip_undeclared=args.skip_undeclared,
                results=args.results,
                unanswered=args.unanswered,
                loop_limit=args.loop_limit,
                progress=progress,
            )
    except BatchError as error:
        _say_report(error.report, args)
        raise
    _say_report(report, args)
    return 0


@contextmanager
def _cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host
    except ImportError as error:
        raise ImportError(f'--scheduler needs Dask ({error}); in the checkout, run: pip install ".[dask]"') from None
    try:
        get_address_host(address)  # a Client given a malformed address takes a minute to say so
        client = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():  # type: ignore[no-untyped-call]
            say(f"the scheduler at {address} has no workers yet; waiting for one")
        yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]


def _say_report(report: BatchReport, args: argparse.Namespace) -> None:
    say_skipped(report.skipped)
    earlier = f", {report.already_done:,} of them done already" if report.already_done else ""
    say(f"{counted(report.facts, 'fact')}; {counted(len(report.logs), 'finished log')} in {args.out}{earlier}")
    if report.resumed:
        more = ", ..." if len(report.resumed) > LISTED_LOGS else ""
        say(f"resumed {counted(len(report.resumed), 'log')}: {', '.join(report.resumed[:LISTED_LOGS])}{more}")
    if report.logs:
        say_outcome(report.summary, report.fact_types, args.results)
    say_unanswered(report.summary.unanswered, "--unanswered")
