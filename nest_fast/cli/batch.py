"""`nest-fast batch`: one pipeline on many machines."""

from __future__ import annotations

import argparse
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from ..batch.report import BatchError, BatchReport
from ..errors import UsageError
from ..rules.wording import counted
from . import options
from .notices import (
    counted_rejects,
    load_pipeline,
    say_outcome,
    say_overdue,
    say_passed_over,
    say_previous,
    say_rule_notes,
    say_skipped,
    say_sync_cost,
    say_unanswered,
    say_unfinished_sources,
)
from .outputs import check_outputs, is_file, refuse_to_replace, write_views
from .progress import Progress
from .terminal import output_diverted, say
from .wiring import Wiring

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from ..authoring.pipeline import Pipeline
    from ..batch.results import ResultsOut

HELP = "Split event files by key over many machines, on every core or on a Dask cluster."
EXAMPLE = """
nest-fast batch pipeline.yaml --facts events.jsonl --out runs --shards 8
nest-fast batch pipeline.yaml --facts /shared/day-*.jsonl.gz --out /shared/runs --scheduler tcp://head:8786
"""

LISTED_LOGS = 8


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_pipeline(parser)
    parser.usage = "%(prog)s PIPELINE --facts FILE [FILE ...] --out DIR [options]"
    options.add_facts(parser)
    group = parser.add_argument_group("output")
    group.add_argument(
        "--out", metavar="DIR", type=options.named, required=True, help="the batch's folder; give it again to finish"
    )
    group.add_argument("--resume", action="store_true", help="add what is new in the sources to the folder")
    options.add_upgrade(group)
    layout = group.add_mutually_exclusive_group()
    layout.add_argument("--shards", metavar="N", type=options.positive, help="machines (default: by input size)")
    layout.add_argument("--per-key", action="store_true", help="a machine and a log for each key")
    options.add_results(
        group, "also write just the facts of this type, into DIR/results", "and gather them in this file"
    )
    place = parser.add_argument_group("workers").add_mutually_exclusive_group()
    place.add_argument("--workers", metavar="N", type=options.positive, help="local processes (default: one a core)")
    place.add_argument(
        "--scheduler", metavar="ADDRESS", type=options.named, help="a Dask scheduler, whose workers share the files"
    )
    options.add_assembly(parser)


def execute(args: argparse.Namespace) -> int:
    if not args.sources and not args.resume:
        args.parser.error("--facts or --source is required")
    options.check_shared(args)
    _check_outputs(args)
    pipeline = load_pipeline(args)
    wiring = Wiring.of(args, pipeline)
    with output_diverted():
        wiring.checked(pipeline)
    if pipeline.has_unfold and not args.per_key:
        say("note: the pipeline has an unfold, whose sown knots are machine-wide, so each key gets its own machine")
    began = time.monotonic()
    try:
        with _cluster(args.scheduler) as executor, counted_rejects(args.rejects) as rejects, Progress() as progress:
            report = args.nest.run_batch(
                pipeline,
                options.formatted_sources(args, pipeline),
                args.out,
                shards=args.shards,
                per_key=args.per_key,
                executor=executor,
                workers=args.workers,
                controllers=wiring if wiring.runs_users_code or wiring.stub else (),
                integrator=wiring.chosen_integrator,
                resume=args.resume,
                upgrade=args.upgrade,
                skip=args.skip,
                rejects=rejects,
                results=args.results,
                results_out=_results_out(args.results_out),
                results_new=args.results_new,
                sync=not args.no_sync,
                segments=args.segments,
                segment_bytes=args.segment_bytes,
                unanswered=args.unanswered,
                retry_failed=args.retry_failed,
                until=options.until_of(args),
                loop_limit=args.loop_limit,
                progress=progress,
            )
    except BatchError as error:
        _say_report(error.report, pipeline, args)
        raise
    _say_report(report, pipeline, args)
    say_sync_cost(report.sync_seconds if args.functions else 0, time.monotonic() - began)
    if not (wiring.runs_users_code or args.scheduler):
        args.left_to_system = report
    return 0


def _check_outputs(args: argparse.Namespace) -> None:
    outputs = {"the results": args.results_out, "the rejects": args.rejects}
    for role, path in outputs.items():
        inside = os.path.relpath(os.path.realpath(path or args.out), os.path.realpath(args.out))
        if path and re.fullmatch(r"\.|[^/]*\.jsonl[^/]*|[^/]*meta\.json|manifest\.\w+|(results|\.batch)(/.*)?", inside):
            args.parser.error(f"{path} would pass for one of the batch's own files, so it cannot hold {role}")
    check_outputs(args, outputs, folder_to_come=args.out)
    if not os.path.exists(os.path.join(args.out, "manifest.json")):  # after that, results follow from the logs
        refuse_to_replace(args.results_out, "remove it, or name another file")


def _results_out(path: str | None) -> ResultsOut | None:
    return path if path is None or is_file(path) else partial(write_views, path=path)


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


def _say_report(report: BatchReport, pipeline: Pipeline, args: argparse.Namespace) -> None:
    say_skipped(report.skipped)
    if not report.failed:
        say_passed_over(report.sources)
    say_unfinished_sources(report.unfinished_sources)
    say_previous(report.previous)
    say_rule_notes(pipeline, report.rule_counts)
    earlier = f", {report.already_done:,} of them done already" if report.already_done else ""
    say(f"{counted(report.facts, 'fact')} given; {counted(len(report.logs), 'finished log')} in {args.out}{earlier}")
    if report.resumed:
        more = ", ..." if len(report.resumed) > LISTED_LOGS else ""
        say(f"resumed {counted(len(report.resumed), 'log')}: {', '.join(report.resumed[:LISTED_LOGS])}{more}")
    if report.logs:
        ending = "the finished logs" if report.failed else "settled"
        say_outcome(
            report.summary, report.fact_types, args.results, ending, report.results if args.results_new else None
        )
    say_overdue(report.summary.overdue, report.latest_time)
    say_unanswered(report.summary.unanswered, "--unanswered")
