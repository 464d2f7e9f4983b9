"""The lines that a lenient reading left out, and the file that keeps them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..errors import UsageError
from ..rules.values import spell
from .files import sync_file

_OPENING = b'{"file":'


class Reject(NamedTuple):
    file: str
    line: int  # from 1
    cause: str
    text: str  # the line itself; a byte that is not UTF-8 is written as \xNN


Rejects = Callable[[Reject], object] | str | os.PathLike[str]  # a function to call with each, or a file for them


def line_of(reject: Reject) -> bytes:
    name, cause = (text.encode(errors="backslashreplace").decode() for text in (reject.file, reject.cause))
    return spell(reject._replace(file=name, cause=cause)._asdict()) + b"\n"


@contextmanager
def taking(rejects: Rejects | None) -> Iterator[Callable[[Reject], object] | None]:
    """A function that takes each reject.

    A file gains a JSON line for each that it does not hold yet. So yesterday's stay, and a rerun adds nothing.
    """
    if rejects is None or callable(rejects):
        yield rejects
        return
    from hashlib import sha256

    known: set[bytes] = set()
    last = b"\n"
    if os.path.isfile(rejects):
        with open(rejects, "rb") as earlier:
            if not _OPENING.startswith(earlier.read(len(_OPENING))):
                raise UsageError(f"{os.fspath(rejects)} holds something other than rejects; name another file")
            earlier.seek(0)
            known = {sha256(last := line).digest() for line in earlier}

    def add(reject: Reject) -> None:
        line = line_of(reject)
        if not known or sha256(line).digest() not in known:
            file.write(line)

    with open(rejects, "ab") as file:
        if not last.endswith(b"\n"):  # a crash cut it
            file.write(b"\n")
        yield add
        file.flush()
        if os.path.isfile(rejects):
            sync_file(file.fileno())
