"""The types of options, and the options that `run` and `batch` share."""

from __future__ import annotations

import argparse

from ..limits import DEFAULT_LOOP_LIMIT


def positive(text: str) -> int:
    if (number := natural(text)) == 0:
        raise argparse.ArgumentTypeError("expected at least 1")
    return number


def natural(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 15):
        raise argparse.ArgumentTypeError(f"expected a whole number of at most 15 digits, got {text!r}")
    return int(text)


def named(text: str) -> str:
    """An empty name is most often a shell variable that was not set, so it must not mean the default."""
    if not text:
        raise argparse.ArgumentTypeError("the name is empty")
    return text


def member_path(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not UTF-8 text") from None
    return named(text)


def add_pipeline(parser: argparse.ArgumentParser) -> None:
    # The usage that argparse writes puts it last, where --facts would take it for one more file.
    parser.usage = "%(prog)s PIPELINE [options]"
    parser.add_argument(
        "pipeline", metavar="PIPELINE", type=named, help="a YAML file, or a package folder with pipeline.yaml"
    )


def add_facts(parser: argparse.ArgumentParser, *, required: bool) -> None:
    group = parser.add_argument_group("event files")
    group.add_argument(
        "--facts",
        metavar="FILE",
        type=named,
        nargs="+",
        action="extend",
        default=[],
        required=required,
        help="JSON Lines, plain or gzipped, fed in order; - is standard input",
    )
    group.add_argument(
        "--type-field", metavar="PATH", type=member_path, help="lines are plain records, with their fact type here"
    )
    group.add_argument(
        "--key-field", metavar="PATH", type=member_path, help="and their key here; both take dotted paths"
    )
    group.add_argument("--skip-undeclared", action="store_true", help="pass over types that are not declared inputs")


def add_assembly(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("controllers")
    group.add_argument("--functions", metavar="MODULE", type=named, help="host the functions of a module or a .py file")
    group.add_argument(
        "--controller", metavar="RECORD", type=named, help="a controller record: a chat model answers the rest"
    )
    group.add_argument("--stub", action="store_true", help="answer inference requests offline, with the stub")
    group.add_argument(
        "--unanswered",
        choices=("keep", "discharge", "fail"),
        default="keep",
        help="what to do with intentions that a resumed log left unanswered (default: keep)",
    )
    group.add_argument(
        "--loop-limit",
        metavar="N",
        type=positive,
        default=DEFAULT_LOOP_LIMIT,
        help=f"how far a wave may feed itself before it is stopped (default: {DEFAULT_LOOP_LIMIT})",
    )


def check_shared(args: argparse.Namespace) -> None:
    if (args.type_field is None) != (args.key_field is None):
        args.parser.error("--type-field and --key-field go together")
    if not args.facts and (args.type_field is not None or args.skip_undeclared):
        args.parser.error("--type-field, --key-field and --skip-undeclared describe --facts, which is missing")
    if args.facts.count("-") > 1:
        args.parser.error("standard input can be read only once")
