"""What the commands that read a log have in common."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..io.reading import read_log
from ..readings.wording import counted
from .options import natural
from .terminal import say

if TYPE_CHECKING:
    from rich.console import RenderableType

    from ..protocol import Log


def add_log(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a JSON Lines log, plain or gzipped; - is standard input")


def add_key(parser: argparse.ArgumentParser) -> None:
    keys = parser.add_mutually_exclusive_group()
    keys.add_argument("--key", default=..., metavar="K", help="only this key")
    keys.add_argument("--null-key", dest="key", action="store_const", const=None, help="only what has no key")


def add_limit(parser: argparse.ArgumentParser, what: str, default: int | str) -> None:
    """`args.limit` is a number, None after --all, or else `default`: `...` if that is only its description."""
    limits = parser.add_mutually_exclusive_group()
    limits.add_argument(
        "--limit",
        type=natural,
        default=default if isinstance(default, int) else ...,
        metavar="N",
        help=f"at most N {what} (default: {default})",
    )
    limits.add_argument("--all", dest="limit", action="store_const", const=None, help="no limit")


def spare_blas_threads() -> None:
    """Call before NumPy is imported. No reading multiplies matrices, and each BLAS thread reserves tens of MB."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def open_log(args: argparse.Namespace) -> Log:
    log = read_log(args.core, args.log)
    report_torn_tail(args.log, log.torn_tail)
    return log


def report_torn_tail(path: str, tail: bytes) -> None:
    if tail:
        size = counted(len(tail), "byte")
        say(f"{path}: left out an incomplete last line of {size}, cut by a crash or still being written")


def report_missing_key(args: argparse.Namespace, tuples: int) -> None:
    if args.key is not ... and not tuples:
        say(f"{args.log}: no tuple has the key {args.key!r}")


def check_destination(args: argparse.Namespace, option: str, path: str) -> None:
    """A page or a plot replaces an older one, but a slip of the hand must not cost a log."""
    if not os.path.exists(path):
        return
    if path.endswith((".jsonl", ".gz")) or (os.path.exists(args.log) and os.path.samefile(path, args.log)):
        args.parser.error(f"{option} would overwrite the log {path!r}")


def title_of(path: str) -> str:
    return "standard input" if path == "-" else os.path.basename(path)


def print_lines(lines: Iterable[str]) -> None:
    """Lines that are printable already, on a standard output whose encoding may not hold them."""
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(line.encode(encoding, "backslashreplace").decode(encoding))


def print_json(value: Any) -> None:
    import json  # not orjson: this escapes all that a terminal could obey

    print(json.dumps(value, indent=2))


def print_rich(parts: Iterable[RenderableType]) -> None:
    from rich.console import Console

    # Only a terminal has a width to wrap at.
    console = Console(width=None if sys.stdout.isatty() else 2000, markup=False, emoji=False, highlight=False)
    for part in parts:
        with console.capture() as capture:
            console.print(part)
        print_lines(line.rstrip() for line in capture.get().splitlines())
