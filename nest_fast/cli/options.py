"""The types of options, and the options that `run` and `batch` share."""

from __future__ import annotations

import argparse
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..limits import DEFAULT_LOOP_LIMIT

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..io.reading import Formatted


class Once(argparse.Action):
    """Stores a value. argparse's own keeps the last of two, and says nothing."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, *_: Any) -> None:
        given = vars(args).setdefault("given", {})
        if given.setdefault(self.dest, value) != value:
            raise argparse.ArgumentError(self, f"takes one value, but was given {given[self.dest]!r} and {value!r}")
        setattr(args, self.dest, value)


class SourceFile(NamedTuple):
    path: str
    input: str | None = None  # of which each row is a fact; None if each says its own type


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


def function_name(text: str) -> str:
    module, _, function = text.rpartition(":")
    if not module or not function.isidentifier():
        raise argparse.ArgumentTypeError(f"expected MODULE:FUNCTION, got {text!r}")
    return text


def event_file(text: str) -> SourceFile:
    return SourceFile(named(text))


def input_file(text: str) -> SourceFile:
    name, _, path = text.partition("=")
    if not name or not path:
        raise argparse.ArgumentTypeError(f"expected INPUT=FILE, got {text!r}")
    return SourceFile(path, name)


def field_name(text: str) -> str:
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


def add_facts(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sources")
    add = partial(group.add_argument, dest="sources", nargs="+", action="extend", default=[])
    add("--facts", metavar="FILE", type=event_file, help="JSON Lines, a table or a stored log; - is standard input")
    add("--source", metavar="INPUT=FILE", type=input_file, help="each row of the file is a fact of that input")
    add = partial(group.add_argument, metavar="PATH", type=field_name)
    add("--type-field", help="--facts are plain records, with their fact type here; a dot reaches into an object")
    add("--key-field", action="append", help="and their key here; repeat it for a key of several fields")
    add("--time-field", help="and their time here")
    add("--time-format", metavar="FORMAT", help="a strptime format, or s, ms, us or ns (default: RFC 3339)")
    add(
        "--text-field",
        metavar="COLUMN",
        action="append",
        default=[],
        help="a CSV column that is always text; may be repeated",
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark of CSV numbers: . or ,")
    group.add_argument(
        "--until", metavar="TIME", type=named, help="then pass the deadlines up to this time; end is the input's latest"
    )
    group.add_argument("--skip-undeclared", action="store_true", help="pass over types that are not declared inputs")
    group.add_argument("--rejects", metavar="FILE", type=named, help="add bad lines to this file, and go on")
    group.add_argument(
        "--skip", metavar="N", type=natural, help="settle an overlap: the first N facts were fed already"
    )


def add_results(group: Any, what: str, where: str) -> None:
    group.add_argument("--results", metavar="TYPE", action="append", default=[], help=f"{what}; may be repeated")
    group.add_argument("--results-out", metavar="FILE", type=named, help=where)
    group.add_argument("--results-new", action="store_true", help="only results that no earlier command has given")
    group.add_argument(
        "--no-sync", action="store_true", help="do not wait for the disk; a power cut may repeat effects"
    )
    group.add_argument("--segments", action="store_true", help="keep a log as a folder of compressed segments")
    group.add_argument("--segment-bytes", metavar="N", type=positive, help="the same, with N bytes of lines in each")


def add_upgrade(group: Any) -> None:
    group.add_argument(
        "--upgrade",
        nargs="?",
        const=True,
        default=False,
        choices=("force",),
        help="with --resume, go on under a changed pipeline; force does so even if work is stranded or repeated",
    )


def add_assembly(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("controllers")
    group.add_argument("--functions", metavar="MODULE", type=named, help="host the functions of a module or a .py file")
    group.add_argument(
        "--controller", metavar="RECORD", type=named, help="a controller record: a chat model answers the rest"
    )
    group.add_argument(
        "--integrator", metavar="MODULE:FUNCTION", type=function_name, help="grade the texts of local semantic knots"
    )
    group.add_argument("--stub", action="store_true", help="grade and answer offline, as the demonstration does")
    group.add_argument(
        "--unanswered",
        choices=("keep", "discharge", "fail"),
        help="what to do with intentions that a resumed log left unanswered (default: repeat only what is safe to)",
    )
    group.add_argument(
        "--retry-failed", action="store_true", help="with --resume, try every failed or unanswered intention again"
    )
    group.add_argument(
        "--loop-limit",
        metavar="N",
        type=positive,
        default=DEFAULT_LOOP_LIMIT,
        help=f"how far a wave may feed itself before it is stopped (default: {DEFAULT_LOOP_LIMIT})",
    )


def check_shared(args: argparse.Namespace) -> None:
    """Refuse an option that would do nothing."""
    error, inputs = args.parser.error, [source.input for source in args.sources]
    for name in (
        "type_field",
        "key_field",
        "time_field",
        "time_format",
        "text_field",
        "decimal",
        "skip_undeclared",
        "rejects",
    ):
        if getattr(args, name) and not args.sources:
            error(f"--{name.replace('_', '-')} describes --facts or --source, and neither is given")
    if args.retry_failed and not args.resume:
        error("--retry-failed goes with --resume")
    if args.retry_failed and args.unanswered in ("keep", "fail"):
        error(f"--retry-failed discharges what is unanswered, so it cannot go with --unanswered {args.unanswered}")
    if args.upgrade and not args.resume:
        error("--upgrade goes with --resume")
    if args.type_field and None not in inputs:
        error("--type-field describes --facts; a row of --source has the type of its input")
    if (args.type_field and not args.key_field) or (args.key_field and not args.type_field and not any(inputs)):
        error("--type-field and --key-field go together")
    if args.key_field and len(set(args.key_field)) < len(args.key_field):
        error("--key-field names one field twice")
    if [source.path for source in args.sources].count("-") > 1:
        error("standard input can be read only once")


def time_of(args: argparse.Namespace, option: str) -> int | None:
    """In RFC 3339, or as the sources write theirs."""
    from ..rules.times import parse_time

    if (text := getattr(args, option)) is None:
        return None
    for time_format in (args.time_format, None):
        with suppress(ValueError):
            return parse_time(text, time_format)
    also = f", or one in the format {args.time_format!r}" if args.time_format else ""
    parser: argparse.ArgumentParser = args.parser
    parser.error(f"--{option} takes a time such as 2013-01-31T17:05:00Z{also}, not {text!r}")


def until_of(args: argparse.Namespace) -> int | Literal["end"] | None:
    if args.until != "end":
        return time_of(args, "until")
    if not args.sources and not vars(args).get("at"):
        args.parser.error("--until end is the latest time in the input, and there is none; name a time")
    return "end"


def formatted_sources(args: argparse.Namespace, pipeline: Pipeline) -> list[Formatted]:
    """Beside --source, the fields describe --facts only if --type-field says that those are plain records too."""
    fields = {"key_field": args.key_field, "time_field": args.time_field, "time_format": args.time_format}
    fields |= {"decimal": args.decimal, "text_fields": args.text_field}
    by_input = any(source.input for source in args.sources)
    of_facts = {} if by_input and not args.type_field else fields | {"type_field": args.type_field}
    return [
        each
        for path, name in args.sources
        for each in (
            pipeline.formatted({name: path}, **fields)
            if name
            else pipeline.formatted(path, skip_undeclared=args.skip_undeclared, **of_facts)
        )
    ]
