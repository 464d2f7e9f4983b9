"""The entry point: choose a command, import only that one, and turn what goes wrong into a message."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import NoReturn

from ..errors import Defect, NestError, PipelineError
from ..namespaces import NAMESPACES, VERSION, load_core
from .options import Once
from .terminal import open_closed_streams, place_in_users_code, say

# Each is a module here with HELP, EXAMPLE, configure(parser) and execute(args) -> exit status.
COMMANDS = ("demo", "validate", "run", "batch", "archive", "verify", "summary", "show", "trace", "growth")
EXAMPLE = "nest-fast run pipeline.yaml --facts events.jsonl --out run.jsonl\nnest-fast summary run.jsonl"

# What a shell reports for a process that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141

YOUNG_OBJECTS = 50_000  # more than start-up makes, so that it never pauses to collect what imports have built


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    return _execute(_parse(sys.argv[1:] if argv is None else argv))


def console() -> NoReturn:
    """Run one command as a whole process."""
    gc.set_threshold(YOUNG_OBJECTS)
    open_closed_streams()
    args = _parse(sys.argv[1:])
    status = _execute(args)
    if args.left_to_system is not None:
        # The command has closed its files and ran nobody else's code, so freeing its memory is wasted time.
        os._exit(status)
    sys.exit(status)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    if not argv or argv[0] not in COMMANDS:
        _explain_commands(argv)
    name, *arguments = argv
    command = import_module(f"{__package__}.{name}")
    parser = _parser(f"nest-fast {name}", command.HELP, command.EXAMPLE)
    parser.register("action", None, Once)
    command.configure(parser)
    parser.add_argument(
        "--engine", choices=tuple(NAMESPACES), default="compiled", help="the core to use; both give the same result"
    )
    parser.set_defaults(execute=command.execute, parser=parser, left_to_system=None)
    if hasattr(command, "rewrite"):
        arguments = command.rewrite(parser, arguments)
    return parser.parse_args(arguments)


def _explain_commands(argv: Sequence[str]) -> NoReturn:
    """Answer --help, --version or a mistake, for which every command has to be imported."""
    parser = _parser("nest-fast", "Run Nest pipelines, and read the wave logs that they leave.", EXAMPLE)
    parser.add_argument("--version", action="version", version=f"nest-fast {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        commands.add_parser(name, help=import_module(f"{__package__}.{name}").HELP)
    if not argv:
        parser.exit(2, parser.format_help())
    if argv[0].startswith("--engine"):
        parser.error("--engine goes after the command")
    parser.parse_args(argv[:1])
    parser.error("the command comes first")


def _parser(prog: str, description: str, example: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog,
        description=description,
        epilog="example:\n" + "\n".join(f"  {line.strip()}" for line in example.strip().splitlines()),
        allow_abbrev=False,
        # With no width given, argparse imports shutil to find one, on every run.
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, max_help_position=30, width=100),
    )


def _execute(args: argparse.Namespace) -> int:
    try:
        with ExitStack() as args.ending:  # for what must be the last that a command does, however it ends
            try:
                args.nest = import_module(NAMESPACES[args.engine])
                args.core = load_core(args.engine)
                return int(args.execute(args))
            finally:
                _flush_output()
    except BrokenPipeError:
        return PIPE_CLOSED
    except KeyboardInterrupt as error:
        say("nest-fast: interrupted", *getattr(error, "__notes__", ()))
        return INTERRUPTED
    except (NestError, OSError, ImportError, MemoryError) as error:
        say(_describe(error), *getattr(error, "__notes__", ()))
        return 1


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # What is still buffered would fail again, and loudly, when the interpreter exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _describe(error: Exception) -> str:
    if isinstance(error, PipelineError):
        return str(error)  # each line starts with its place, as editors expect
    if isinstance(error, Defect):
        return f"nest-fast: defect: {error}{place_in_users_code(error.__cause__)}"
    if isinstance(error, MemoryError):
        return "nest-fast: out of memory; `nest-fast batch` runs a large input in shards"
    if isinstance(error, OSError) and error.strerror and not isinstance(error, NestError):
        return ": ".join(str(part) for part in ("nest-fast", error.filename, error.strerror) if part)
    return f"nest-fast: {error}"
