"""`nest-fast summary`."""

from __future__ import annotations

import argparse

from ..readings import SUMMARY_ENTRIES
from ..readings.summary import EXAMPLES, summarize
from .reports import (
    add_key,
    add_limit,
    add_log,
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


def execute(args: argparse.Namespace) -> int:
    spare_blas_threads()
    logs, brief = open_logs(args), args.limit is ...
    if args.json:
        summary = summarize(logs, key=args.key, limit=SUMMARY_ENTRIES if brief else args.limit)
    else:
        summary = summarize(logs, key=args.key, limit=0, examples=EXAMPLES if brief else args.limit)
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
