"""`nest-fast growth`."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING

from ..rules.wording import counted, key_label, printable, shorten, size_label
from .reports import (
    add_limit,
    add_log,
    check_destination,
    open_logs,
    print_json,
    print_rich,
    spare_blas_threads,
    title_of,
)
from .terminal import say

if TYPE_CHECKING:
    from rich.console import RenderableType

    from ..readings.growth import Growth, Share

HELP = "Measure where a log's bytes come from, and name any knot that grows faster than linearly."
EXAMPLE = "nest-fast growth run.jsonl --plot growth.png\nnest-fast growth run.jsonl --project 365d"


def configure(parser: argparse.ArgumentParser) -> None:
    add_log(parser)
    add_limit(parser, "rows in each table", 10)
    parser.add_argument(
        "--project", metavar="DAYS", type=_days, help="its size once it covers this many days from its first, as 365d"
    )
    parser.add_argument("--plot", metavar="FILE", help="also draw it, as .png, .svg or .pdf (needs matplotlib)")
    parser.add_argument("--json", action="store_true", help="print the measurements as JSON")


def _days(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,5}d", text):
        raise argparse.ArgumentTypeError(f"expected a number of days such as 365d, got {text!r}")
    return int(text[:-1])


def execute(args: argparse.Namespace) -> int:
    spare_blas_threads()
    from ..readings.growth import growth

    logs = open_logs(args)
    if args.plot:  # before the reading, which may be long
        from ..readings.plot import FORMATS, plot_growth

        check_destination(args, logs, "--plot", args.plot)
        if os.path.splitext(args.plot)[1][1:].lower() not in FORMATS:
            args.parser.error(f"--plot needs a file name that ends in one of: .{', .'.join(FORMATS)}")
    measured = growth(logs, limit=args.limit, project_days=args.project)
    if args.plot:  # before the report, whose reader may close the pipe
        plot_growth(measured, args.plot, title_of(args.logs))
        say(f"wrote {args.plot}")
    if args.json:
        print_json(measured.to_dict())
    else:
        print_rich(_report(measured, args.limit))
    return 0


def _report(growth: Growth, limit: int | None) -> Iterator[RenderableType]:
    from rich.table import Column, Table
    from rich.text import Text

    yield Text(
        f"{counted(growth.tuples, 'tuple')} on {counted(growth.keys, 'key')}: "
        f"{size_label(growth.wire_bytes)} on the wire, about {size_label(growth.compressed_bytes)} compressed, "
        f"{size_label(growth.arena_bytes)} in memory"
    )
    if growth.amplification:
        inputs = f"{counted(growth.input.tuples, 'input fact')}, {size_label(growth.input.bytes)}"
        yield Text(f"{growth.amplification:,.2f} bytes out per byte in ({inputs})")
    for knot, exponent, cause in growth.superlinear:
        words = f"{knot} grows faster than linearly, as n^{exponent:.2f} on a key so far: {cause}"
        yield Text(printable(words), "yellow")
    if not growth.superlinear:
        yield Text("So far, no knot's bytes have grown faster than its tuples.")
    if ahead := growth.projection:
        parts = [("input", ahead.input), *islice(ahead.by_knot.items(), limit), ("the rest", ahead.other)]
        yield Text(
            f"\nprojected to {counted(int(ahead.days), 'day')} from {ahead.first_day}: {size_label(ahead.wire_bytes)}, "
            f"about {size_label(ahead.compressed_bytes)} compressed"
        )
        yield from (Text(f"  {size_label(size):>8}  {shorten(printable(name), 80)}") for name, size in parts)
    yield ""
    table = Table(
        "", *(Column(name, justify="right") for name in ("tuples", "bytes", "share")), box=None, pad_edge=False
    )
    sections: dict[str, Mapping[str, Share]] = {
        "by kind": growth.by_kind,
        "by fact type": growth.by_fact_type,
        "by knot": growth.by_knot,
        "heaviest keys": {key_label(key): share for key, share in growth.by_key.items()},
        "by day, the latest first": dict(reversed(growth.by_day.items())),
    }
    for heading, shares in sections.items():
        if shares:
            table.add_row(Text(heading, "bold"))
        for name, (tuples, size) in islice(shares.items(), limit):
            label = Text(f"  {shorten(printable(name), 80)}")
            table.add_row(label, f"{tuples:,}", size_label(size), f"{size / growth.wire_bytes:.1%}")
        if limit is not None and len(shares) > limit:
            table.add_row(Text(f"  … and {len(shares) - limit:,} more", "dim"))
    yield table
