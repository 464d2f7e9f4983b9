"""`nest-fast show`."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from ..core_types import KINDS
from ..readings.stream import LogStream
from .options import natural
from .reports import add_key, add_log, open_logs

if TYPE_CHECKING:
    from ..protocol import LogView

HELP = "Print the tuples of a log that pass some filters, as JSON Lines."
EXAMPLE = "nest-fast show run.jsonl --key UA1545\nnest-fast show run.jsonl --type service.failed --follow"


def configure(parser: argparse.ArgumentParser) -> None:
    add_log(parser)
    add_key(parser)
    parser.add_argument("--type", action="append", metavar="T", help="only facts of this type; may be repeated")
    parser.add_argument("--kind", choices=KINDS, metavar="KIND", help=f"only this kind: {', '.join(KINDS)}")
    parser.add_argument("--from", dest="first", type=natural, default=0, metavar="OFFSET", help="start at this offset")
    parser.add_argument("--to", dest="last", type=natural, metavar="OFFSET", help="end with this offset")
    parser.add_argument("--limit", type=natural, default=sys.maxsize, metavar="N", help="stop after N tuples")
    parser.add_argument("-f", "--follow", action="store_true", help="wait for more at the end of the log")


def execute(args: argparse.Namespace) -> int:
    kinds = [name for name in args.type or () if name in KINDS]  # `--type sys.knot.ready` can only mean the kind
    if kinds and len(args.type) > 1:
        args.parser.error(f"{kinds[0]} is a kind and not a fact type, so it cannot be given with another --type")

    def choose(tuples: LogView) -> LogView:
        if kinds:
            return tuples.select(kind=kinds[0]).select(kind=args.kind, key=args.key)
        return tuples.select(kind=args.kind, fact_type=args.type, key=args.key)

    logs, offsets = open_logs(args), slice(args.first, None if args.last is None else args.last + 1)
    if args.follow and len(logs.names) > 1:
        args.parser.error(f"--follow takes one log, and {len(logs.names):,} were named")
    left, on_terminal = args.limit, sys.stdout.isatty()
    for name in logs.names:
        stream = LogStream(args.core, logs.stored(name) or name, choose, offsets, args.key)
        for lines in stream.follow() if args.follow else stream.read():
            del lines[left:]
            if lines:
                sys.stdout.buffer.write(b"\n".join([*(map(_inert, lines) if on_terminal else lines), b""]))
                sys.stdout.buffer.flush()
            left -= len(lines)
            if not left:
                return 0
        logs.note_torn_tail(name, stream.torn_tail)
    return 0


def _inert(line: bytes) -> bytes:
    """The same JSON, with the controls that JSON lets through (C1, direction marks) as escapes too."""
    text = line.decode()
    if text.isprintable():
        return line
    import json

    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text).encode()
