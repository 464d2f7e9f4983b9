"""`nest-fast trace`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .reports import (
    add_key,
    add_limit,
    add_log,
    check_destination,
    open_logs,
    print_rich,
    report_missing_key,
    spare_blas_threads,
    title_of,
)
from .terminal import say

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.tree import Tree

    from ..readings.digest import Digest
    from ..readings.outline import Branch, Word

HELP = "Show the binds of a log with their outcomes and the knots beneath them, key by key."
EXAMPLE = "nest-fast trace run.jsonl --key UA1545\nnest-fast trace run.jsonl --html trace.html"
TERMINAL_KEYS = 20
PAGE_KEYS = 500

_STYLES = {
    "key": "bold",
    "bind": "magenta",
    "knot": "blue",
    "fact": "cyan",
    "good": "green",
    "open": "yellow",
    "bad": "red",
    "note": "dim",
    "offset": "dim",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_log(parser)
    add_key(parser)
    add_limit(parser, "keys", f"{TERMINAL_KEYS}, or {PAGE_KEYS} on a page")
    parser.add_argument("--html", metavar="FILE", help="write one self-contained page instead")


def execute(args: argparse.Namespace) -> int:
    spare_blas_threads()
    from ..readings.digest import digest

    logs = open_logs(args)
    if args.html:
        check_destination(args, logs, "--html", args.html)
    limit = (PAGE_KEYS if args.html else TERMINAL_KEYS) if args.limit is ... else args.limit
    trace = digest(logs, key=args.key, limit=limit)
    report_missing_key(args, trace.summary.tuples)
    if not args.html:
        print_rich(_report(trace))
        return 0
    from ..readings.page.render import render_page

    page = render_page(logs, trace, title_of(args.logs))
    with open(args.html, "w", encoding="utf-8") as file:
        file.write(page)
    say(f"wrote {args.html}")
    return 0


def _report(digest: Digest) -> Iterator[RenderableType]:
    from rich.text import Text

    from ..readings.outline import Branch, Word, lane_outlines, omission, overview

    yield Text(digest.summary.headline())
    trees = [Branch([Word("key", "all keys")], overview(digest))] if digest.keys != 1 else []
    for branch in trees + [outline for _, outline in lane_outlines(digest)]:
        yield ""
        yield _tree(branch.words, branch.children)
    if left_out := omission(digest):
        yield Text(f"\n{left_out}")


def _tree(words: Sequence[Word], children: Sequence[Branch]) -> Tree:
    from rich.text import Text
    from rich.tree import Tree

    # A Text is never read as markup.
    label = Text(" ").join(Text("@" * (style == "offset") + text, _STYLES[style]) for style, text in words)
    tree = Tree(label, guide_style="dim")
    tree.children = [_tree(*child) for child in children]
    return tree
