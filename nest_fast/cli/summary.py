"""`nest-fast summary`."""

from __future__ import annotations

import argparse

from ..readings import SUMMARY_ENTRIES
from ..readings.summary import EXAMPLES, summarize
from .options import named
from .reports import (
    add_key,
    add_limit,
    add_log,
    check_destination,
    open_logs,
    print_json,
    print_lines,
    report_missing_key,
    spare_blas_threads,
)
from .terminal import say

HELP = "Say whether a log is finished, and list what it leaves open."
EXAMPLE = "nest-fast summary run.jsonl\nnest-fast summary runs --open-out open.parquet"


def configure(parser: argparse.ArgumentParser) -> None:
    add_log(parser)
    add_key(parser)
    add_limit(parser, "entries of each group", f"{EXAMPLES}; with --json, {SUMMARY_ENTRIES:,} of each counter")
    parser.add_argument("--json", action="store_true", help="print the counters, the groups and the lists as JSON")
    parser.add_argument(
        "--open-out", metavar="FILE", type=named, help="also write all the open work: .parquet, .csv or .jsonl"
    )


def execute(args: argparse.Namespace) -> int:
    spare_blas_threads()
    logs, brief = open_logs(args), args.limit is ...
    listed, examples = (SUMMARY_ENTRIES, EXAMPLES) if brief else (args.limit, args.limit)
    listed, examples = (listed, EXAMPLES) if args.json else (0, examples)
    if args.open_out:
        from ..io.results import check_name
        from ..readings.open_work import write_open_work

        check_name(args.open_out)
        check_destination(args, logs, "--open-out", args.open_out)
        summary = write_open_work(logs, args.open_out, args.key, listed, examples)
        say(f"wrote {args.open_out}")
    else:
        summary = summarize(logs, key=args.key, limit=listed, examples=examples)
    report_missing_key(args, summary.tuples)
    if args.json:
        print_json(summary.to_dict())
        if brief and summary.truncated:
            say(f"the lists stop at {SUMMARY_ENTRIES:,} entries of each counter; --all gives them whole")
        return 0
    lines = list(summary.lines(EXAMPLES if brief else None))
    if brief and any(line.lstrip().startswith("… and ") for line in lines):
        lines.append("--all lists every entry, and --key shows one key.")
    print_lines([summary.headline(), *lines])
    return 0
