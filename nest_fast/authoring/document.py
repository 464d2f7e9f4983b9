"""A parsed document, and the nodes through which a compiler reads it and reports on it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ..errors import Diagnostic, PipelineError
from ..limits import MAX_UNIT_PARTS
from ..rules.messages import Path, excerpt, spell_path, suggestion
from ..rules.values import is_number

FUTURE = "declared but not yet supported at this stage"
MOST_SUGGESTIONS = 50
ABSENT: Any = object()

Position = tuple[int, int]  # line and column, from 1


class Document:
    """Plain values, where each was written, and what has been found wrong with them."""

    def __init__(self, file: str | None = None, value: object = None) -> None:
        self.file = file
        self.value = value
        self.scalar_positions: dict[Path, Position] = {}
        self.positions: dict[Path, Position] = {}  # of a member's key, or of an item
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []

    @property
    def root(self) -> Node:
        return Node(self, (), self.value)

    def diagnostic(self, path: Path, message: str, *, at_key: bool = False) -> Diagnostic:
        """Placed at `path`, or at the nearest thing above it that was written out."""
        position = None if at_key else self.scalar_positions.get(path)
        above = (self.positions.get(path[:length]) for length in range(len(path), -1, -1))
        line, column = position or next(filter(None, above), (None, None))
        return Diagnostic(spell_path(path), message, self.file, line, column)

    def raise_errors(self) -> None:
        if self.errors:
            raise PipelineError(self.in_order(self.errors))

    def in_order(self, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
        return sorted(diagnostics, key=lambda at: (at.file != self.file, at.file or "", at.line or 0, at.column or 0))


class Node:
    """One value of a document, or the absence of one.

    A reader that finds the wrong thing reports it and returns None or nothing, so compilation goes
    on and finds every other fault. Nothing is reported from inside a node that is itself wrong.
    """

    __slots__ = ("document", "path", "silent", "value")

    def __init__(self, document: Document, path: Path, value: Any, silent: bool = False) -> None:
        self.document = document
        self.path = path
        self.value = value
        self.silent = silent

    @property
    def present(self) -> bool:
        return self.value is not ABSENT

    def __getitem__(self, name: str) -> Node:
        if isinstance(self.value, dict):
            return Node(self.document, (*self.path, name), self.value.get(name, ABSENT))
        return Node(self.document, (*self.path, name), ABSENT, silent=True)

    def error(self, message: str, *, at_key: bool = False) -> None:
        if not self.silent:
            self.document.errors.append(self.document.diagnostic(self.path, message, at_key=at_key))

    def warn(self, message: str) -> None:
        self.document.warnings.append(self.document.diagnostic(self.path, message))

    def forbid(self, names: Collection[str], message: str) -> None:
        for name in names:
            if self[name].present:
                self[name].error(message, at_key=True)

    def expect(self, holds: bool, expected: str) -> Any:
        """The value if `holds`, and otherwise None after a report."""
        if holds:
            return self.value
        self.error(f"must be {expected}, not {_describe(self.value)}" if self.present else f"is required: {expected}")
        return None

    def mapping(self, keys: Collection[str], future: Collection[str] = ()) -> bool:
        """Check for a mapping with a closed set of keys."""
        if self.expect(isinstance(self.value, dict), "a mapping") is None:
            return False
        for name in self.value:
            if name in future:
                self[name].error(FUTURE, at_key=True)
            elif name not in keys:
                hint = suggestion(name, keys) or f"; the keys here are {', '.join(keys)}"
                self[name].error(f"unknown key{hint}", at_key=True)
        return True

    def items(self, *, required: bool = False) -> list[Node]:
        """The items of a list. One that is required must have some."""
        if not (required or self.present):
            return []
        holds = isinstance(self.value, list) and (bool(self.value) or not required)
        values = self.expect(holds, "a non-empty list" if required else "a list") or ()
        return [Node(self.document, (*self.path, index), value) for index, value in enumerate(values)]

    def text(self, *, required: bool = True) -> str | None:
        if not (required or self.present):
            return None
        text: str | None = self.expect(isinstance(self.value, str) and bool(self.value.strip()), "a non-empty string")
        return text

    def texts(self, *, required: bool = False) -> list[Node]:
        """Where one string stands, or each of a list of them. Any that is wrong is reported and left out."""
        if not (required or self.present):
            return []
        seen: dict[str, Node] = {}
        for node in self.items(required=True) if isinstance(self.value, list) else [self]:
            node.unique(seen, "entry")
        if len(seen) > MAX_UNIT_PARTS:
            self.error(f"{len(seen):,} entries are more than the limit of {MAX_UNIT_PARTS:,}")
        return list(seen.values())

    def choice(self, options: Collection[str], *, required: bool = False) -> str | None:
        if not (required or self.present):
            return None
        expected = " or ".join(map(repr, options))
        if isinstance(self.value, str) and self.value not in options:
            self.error(f"must be {expected}, not {_describe(self.value)}{suggestion(self.value, options)}")
            return None
        chosen: str | None = self.expect(isinstance(self.value, str), expected)
        return chosen

    def departure(self, options: Sequence[str]) -> str | None:
        """A choice other than the first, which is the default and so is left out of a record."""
        chosen = self.choice(options)
        return None if chosen == options[0] else chosen

    def number(self) -> float | None:
        number: float | None = self.expect(is_number(self.value), "a number")
        return number

    def count(self) -> int | None:
        """An optional positive integer."""
        if not self.present:
            return None
        whole = type(self.value) is int or (type(self.value) is float and self.value.is_integer())
        count = self.expect(whole and 1 <= self.value < 1 << 63, "a positive integer")
        return None if count is None else int(count)

    def unique(self, seen: dict[str, Node], what: str) -> str | None:
        """A name that joins `seen`."""
        name = self.text()
        if name is not None and (first := seen.setdefault(name, self)) is not self:
            self.error(f"duplicate {what} {name!r}, first declared at {spell_path(first.path)}")
        return name

    def reference(self, known: Collection[str], what: str) -> str | None:
        name = self.text()
        if name is not None and name not in known:
            # Each suggestion compares against every known name, so a flood of faults goes without.
            hint = suggestion(name, known) if len(self.document.errors) < MOST_SUGGESTIONS else ""
            self.error(f"unknown {what} {name!r}{hint}")
        return name

    def strings(self) -> Iterator[Node]:
        """Every string value in and under this node."""
        if isinstance(self.value, str):
            yield self
        elif isinstance(self.value, dict):
            for name in self.value:
                yield from self[name].strings()
        elif isinstance(self.value, list):
            for item in self.items():
                yield from item.strings()


def declared(members: dict[str, Any]) -> dict[str, Any]:
    """A part of a record, without the optional members that were not declared."""
    return {name: value for name, value in members.items() if value is not None}


def _describe(value: object) -> str:
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list" if value else "an empty list"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return excerpt(repr(value), 80)
