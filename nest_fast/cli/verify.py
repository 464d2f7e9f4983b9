"""`nest-fast verify`."""

from __future__ import annotations

import argparse

from ..readings.verify import examine
from ..rules.wording import counted, printable
from .reports import add_limit, add_log, open_logs, print_json, print_lines

HELP = "Check a log against the rules of the wave log, and exit 1 if it breaks one."
EXAMPLE = "nest-fast verify run.jsonl"


def configure(parser: argparse.ArgumentParser) -> None:
    add_log(parser)
    add_limit(parser, "findings", 1000)
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def execute(args: argparse.Namespace) -> int:
    # One more than is printed, to learn whether there are more.
    findings, tuples = examine(open_logs(args), None if args.limit is None else args.limit + 1)
    shown = findings[: args.limit]
    more = len(findings) > len(shown)
    if args.json:
        print_json({"tuples": tuples, "findings": [finding._asdict() for finding in shown], "more": more})
    else:
        verdict = counted(len(shown), "finding") if findings else "ok"
        verdict = f"more than {verdict}; --all lists them" if more else verdict
        print_lines([*map(str, shown), printable(f"{' '.join(args.logs)}: {counted(tuples, 'tuple')}, {verdict}")])
    return 1 if findings else 0
