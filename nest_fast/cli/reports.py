"""What the commands that read a log have in common."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..readings.opening import LOG_SUFFIXES, Logs
from .options import named, natural
from .terminal import say

if TYPE_CHECKING:
    from rich.console import RenderableType


def add_log(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs",
        metavar="LOG",
        type=named,
        nargs="+",
        help="a log (plain, compressed or in segments), or a folder of logs such as a batch; - is standard input",
    )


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


def open_logs(args: argparse.Namespace) -> Logs:
    return Logs(args.logs, args.core, say)


def report_missing_key(args: argparse.Namespace, tuples: int) -> None:
    if args.key is not ... and not tuples:
        say(f"{' '.join(args.logs)}: no tuple has the key {args.key!r}")


def check_destination(args: argparse.Namespace, logs: Logs, option: str, path: str) -> None:
    """A report replaces an older one, but a slip of the hand must not cost a log, nor pass for one in its folder."""
    if logs.would_change(path) or (os.path.isfile(path) and path.endswith(LOG_SUFFIXES) and _may_be_log(path)):
        args.parser.error(f"{option} would write over a log, or among the logs of a folder: {path!r}")


def _may_be_log(path: str) -> bool:
    """Of the files that are named like one, only an empty one or an older table of open work surely is not."""
    from ..io.blocks import Blocks, Unreadable

    with suppress(Unreadable), Blocks(path) as blocks:
        return bytes(blocks.take(bytearray())[:9]) not in (b"", b'{"state":')
    return True


def title_of(logs: Sequence[str]) -> str:
    first = "standard input" if logs[0] == "-" else os.path.basename(os.path.abspath(logs[0]))
    return first + f" and {len(logs) - 1:,} more" * (len(logs) > 1)


def print_lines(lines: Iterable[str]) -> None:
    """Lines that are printable already, on a standard output whose encoding may not hold them."""
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(line.encode(encoding, "backslashreplace").decode(encoding))


def print_json(value: Any) -> None:
    import json  # which escapes all that a terminal could obey

    print(json.dumps(value, indent=2))


def print_rich(parts: Iterable[RenderableType]) -> None:
    from rich.console import Console

    # Only a terminal has a width to wrap at.
    console = Console(width=None if sys.stdout.isatty() else 2000, markup=False, emoji=False, highlight=False)
    for part in parts:
        with console.capture() as capture:
            console.print(part)
        print_lines(line.rstrip() for line in capture.get().splitlines())
