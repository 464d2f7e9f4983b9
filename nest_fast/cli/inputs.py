"""What `run` is given: its sources, and `--<input> VALUE` options, whose names only the pipeline knows."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core_types import LineFormat
from ..errors import EmissionError
from ..io.reading import read_facts
from ..rules.messages import suggestion
from .notices import counted_rejects, say_skipped
from .options import formatted_sources, time_of
from .terminal import say

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Facts, LogView

DEFAULT_KEY = "cli"


class Given(NamedTuple):
    values: list[dict[str, Any]]
    logged_values: LogView  # as a log would hold them
    facts: Facts  # of all the sources, in the order given
    counts: list[tuple[str, int]]  # the name of each source, and how many of the facts are its

    @property
    def latest_time(self) -> int | None:
        times = (self.facts.latest_time, *(each.at for each in self.logged_values))
        return max((time for time in times if time is not None), default=None)

    def keys(self) -> Iterator[str | None]:
        return (emission["key"] for emissions in (self.values, self.facts) for emission in emissions)


def add_inputs(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "single facts", "--<input> VALUE gives text to an input that the pipeline declares. Repeat it for more."
    )
    group.add_argument("--key", metavar="K", help=f"their key (default: {DEFAULT_KEY})")
    group.add_argument("--at", metavar="TIME", help="their time, which a pipeline with deadlines needs")
    shared: dict[str, Any] = {"dest": "inputs", "action": "append", "default": []}
    group.add_argument("--input", metavar="ID=TEXT", type=_text, help="the same, for any id", **shared)
    group.add_argument("--input-json", metavar="ID=JSON", type=_json, help="a number, list or object", **shared)


def rewrite(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> list[str]:
    """Spell each unknown `--name VALUE` as `--input=name=VALUE`, which argparse can take anywhere."""
    known = _options_of(parser)
    rewritten = []
    words = iter(arguments)
    for word in words:
        option, joined, value = word.partition("=")
        if word == "--":
            rewritten += [word, *words]
        elif not word.startswith("--") or option in known:
            rewritten.append(word)
        else:
            given = value if joined else next(words, None)
            if given is None or (not joined and given in known):
                parser.error(f"{option} is no option, and as an input it needs a value{suggestion(option, known)}")
            rewritten.append(f"--input={option[2:]}={given}")
    return rewritten


def values_of(args: argparse.Namespace, pipeline: Pipeline) -> list[dict[str, Any]]:
    """One fact for each value, in the order given."""
    if args.key is not None and not args.inputs:
        args.parser.error("--key is the key of --<input> values, and there are none; --facts lines have their own")
    declared = [f"--{each.id}" for each in pipeline.inputs]
    for option in declared:
        if option in _options_of(args.parser):
            say(f"note: {option} is an option of this command; give that input as --input {option[2:]}=VALUE")
    at = time_of(args, "at")
    if at is not None and (args.sources or not args.inputs):
        args.parser.error("--at is the time of --<input> values alone; the facts of a source have their own")
    seeds = []
    for name, value in args.inputs:
        if f"--{name}" not in declared:
            hint = suggestion(f"--{name}", [*declared, *_options_of(args.parser)])
            args.parser.error(
                f"{'--' + name!r} is neither an option nor an input of pipeline {pipeline.id!r} "
                f"(it declares {', '.join(map(repr, declared)) or 'none'}){hint}"
            )
        seeds += pipeline.facts({name: [value]}, key=DEFAULT_KEY if args.key is None else args.key, at=at)
    if seeds and at is None and pipeline.has_deadlines:
        args.parser.error(f"pipeline {pipeline.id!r} has deadlines, so each fact needs a time: add --at TIME")
    return seeds


def read_given(args: argparse.Namespace, pipeline: Pipeline, values: list[dict[str, Any]]) -> Given:
    """Check all of it, so that what is bad leaves no log behind."""
    try:
        logged_values = args.core.Engine().run(values)
    except EmissionError as error:
        error.add_note(f"that is the fact for --{args.inputs[error.index][0]}")
        raise
    counts: list[tuple[str, int]] = []
    with counted_rejects(args.rejects) as rejects:
        facts = read_facts(args.core, formatted_sources(args, pipeline), LineFormat(), rejects=rejects, counts=counts)
    say_skipped(facts.skipped)
    if counts and not facts:
        say("warning: the sources gave no facts")
    given = Given(values, logged_values, facts, counts)
    if pipeline.has_unfold:
        from ..runtime.single_key import refuse_second_key

        refuse_second_key(pipeline, given.keys())
    return given


def _options_of(parser: argparse.ArgumentParser) -> list[str]:
    """The only public list is the help, which takes milliseconds to format."""
    return [option for option in parser._option_string_actions if option.startswith("--")]


def _text(argument: str) -> tuple[str, str]:
    name, joined, value = argument.partition("=")
    if not joined:
        raise argparse.ArgumentTypeError(f"expected ID=VALUE, got {argument!r}")
    return name, value


def _json(argument: str) -> tuple[str, Any]:
    import json

    from ..rules.numbers import read_decimal

    name, text = _text(argument)
    try:
        return name, json.loads(text, parse_float=read_decimal)
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"the value of {name!r} is not JSON: {error}") from None
