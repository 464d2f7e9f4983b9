"""`nest-fast archive`."""

from __future__ import annotations

import argparse

from ..rules.wording import counted
from .options import named
from .terminal import say

HELP = "Move away the full segments of a log that a checkpoint covers. A machine may be writing the log."
EXAMPLE = "nest-fast archive orders --to /mnt/cold/orders"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="DIR", type=named, help="a folder of segments")
    parser.add_argument("--to", metavar="ELSEWHERE", type=named, required=True, help="this log's own archive folder")


def execute(args: argparse.Namespace) -> int:
    segments, start, stop = args.nest.archive(args.log, args.to)
    if segments:
        say(f"moved {counted(segments, 'segment')} to {args.to}: offsets {start:,} to {stop - 1:,}")
    else:
        say("nothing to move: no checkpoint covers a full segment")
    return 0
