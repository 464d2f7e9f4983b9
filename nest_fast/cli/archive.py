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
    from ..store.deliveries import unfinished_from
    from ..store.files import Files

    segments, start, stop = args.nest.archive(args.log, args.to)
    needed = unfinished_from(Files.of(args.log).sources)
    if segments:
        say(f"moved {counted(segments, 'segment')} to {args.to}: offsets {start:,} to {stop - 1:,}")
    elif needed is None:
        say("nothing to move: no checkpoint covers a full segment")
    if needed is not None:
        say(f"the tuples from offset {needed:,} on stay, until the command that began there has been run to its end")
    return 0
