"""The standard streams: messages go to standard error, and nothing but a command's output to standard output."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress

from ..rules.wording import printable

_outputs: list[int] = []  # standard output, while it is diverted


def open_closed_streams() -> None:
    """Put the null device in their place. Otherwise a log could be opened as descriptor 1, and be printed into."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode)  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


@contextmanager
def output_diverted() -> Iterator[None]:
    """Around a user's code: what it prints, or a program that it starts, goes to standard error."""
    sys.stdout.flush()
    output = os.dup(1)
    _outputs.append(output)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(_outputs.pop(), 1)
        os.close(output)


def undiverted(descriptor: int) -> int:
    """The descriptor that now leads where this one did when the command began."""
    return _outputs[0] if descriptor == 1 and _outputs else descriptor


def say(*messages: object) -> None:
    """Write lines that may quote a user's text. A standard error that takes none is no reason to fail."""
    lines = (printable(line) for message in messages for line in str(message).split("\n"))
    with suppress(OSError):
        print(*lines, sep="\n", file=sys.stderr, flush=True)


def place_in_users_code(error: BaseException | None) -> str:
    """In place of a traceback: the innermost line that is neither ours nor a library's, if there is one."""
    import sysconfig
    from traceback import walk_tb

    package = os.path.dirname(os.path.dirname(__file__))
    folders = (package, *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    libraries = tuple(os.path.join(folder, "") for folder in folders)
    place = ""
    for frame, line in walk_tb(error.__traceback__ if error else None):
        file = frame.f_code.co_filename
        if os.path.isabs(file) and not file.startswith(libraries):
            place = f" ({file}, line {line})"
    return place
