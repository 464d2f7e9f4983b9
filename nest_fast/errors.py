"""Every error that the package raises on purpose."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class NestError(Exception):
    """The base of every error below."""


class EmissionError(NestError, ValueError):
    """An emission was refused, and the call that carried it committed nothing."""

    def __init__(self, index: int, path: str, cause: str) -> None:
        super().__init__(index, path, cause)
        self.index = index
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"emission {self.index} at {self.path}: {self.cause}"


class LogFormatError(NestError, ValueError):
    """A line of a log or of a source of facts cannot be read. Lines count from 1, and 0 means the whole file."""

    def __init__(self, file: str, line: int, cause: str, unit: str = "line") -> None:
        super().__init__(file, line, cause)
        self.file = file
        self.line = line
        self.cause = cause
        self.unit = unit  # "row", in a table that has no lines

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.line}: {self.cause}" if self.line else f"{self.file}: {self.cause}"


class LogExistsError(NestError, FileExistsError):
    """A log would have replaced a file."""

    def __init__(self, path: str, remedy: str = "") -> None:
        super().__init__(errno.EEXIST, remedy, path)

    def __str__(self) -> str:
        return f"{self.filename} already exists and is not overwritten: {self.strerror}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.filename, self.strerror)


class Diagnostic(NamedTuple):
    """One finding about a pipeline. One compiled from a dict has no file, line or column."""

    path: str
    message: str
    file: str | None = None
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part is not None)
        return ": ".join(part for part in (place, self.path, self.message) if part)


class PipelineError(NestError, ValueError):
    """A pipeline does not compile; `diagnostics` holds every reason."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class Defect(NestError):
    """A fault in the programme, its assembly or its store, as opposed to an expected failure."""

    # Set if it is a fault on one key, which the log records as a `nest.failed` fact with this data.
    key: str | None = None
    offset: int | None = None  # of the tuple that could not be handled
    failure: dict[str, Any] | None = None
    faults: Sequence[Defect] = ()  # all such that happened in the call which this ends
    unfed: Iterable[Any] = ()  # the facts that a `feed` which this ends did not commit, each key's in order


class UsageError(NestError, RuntimeError):
    """A call that the machine cannot take now: it is already running, or it is closed."""


class SubmitTimeout(NestError, TimeoutError):
    """A submission's time ran out. If it was `committed`, its key carries on without the caller."""

    def __init__(self, message: str, committed: bool = False) -> None:
        super().__init__(message)
        self.committed = committed


class ServiceError(NestError):
    """Raised by a hosted function for an expected failure, which becomes a `service.failed` fact."""
