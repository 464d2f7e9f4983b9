"""Values as the log holds them, and their size.

A stored value is plain JSON in which a `Measured` may stand for any part. Derived tuples point at these
instead of copying them, and each knows its extent, so limits are checked without spelling anything out.
Nothing that one stands for ever changes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...rules.values import spell


class Dimensions(NamedTuple):
    size: int  # bytes on the wire
    depth: int  # levels of objects and arrays


class Measured(ABC):
    __slots__ = ("extent",)
    extent: Dimensions

    @abstractmethod
    def open(self) -> Any:
        """The dict, list or str that this stands for."""


class Shared(Measured):
    """A value that is measured once, however many tuples come to hold it."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value
        self.extent = measure(value)

    def open(self) -> Any:
        return self.value


class Prefix(Measured):
    """What a list that only grows holds now."""

    __slots__ = ("items", "length")

    def __init__(self, items: list[Any], extent: Dimensions) -> None:
        self.items = items
        self.length = len(items)
        self.extent = extent

    def open(self) -> list[Any]:
        return self.items[: self.length]


class Joined(Measured):
    """Runs of texts, each a first text and what a growing list holds now, joined by spaces."""

    __slots__ = ("runs",)

    def __init__(self, runs: Iterable[tuple[str, list[str]]], size: int) -> None:
        self.runs = [(first, rest, len(rest)) for first, rest in runs]
        self.extent = Dimensions(size, 0)

    def open(self) -> str:
        return " ".join(text for first, rest, length in self.runs for text in (first, *rest[:length]))


def opened(value: Any) -> Any:
    return value.open() if isinstance(value, Measured) else value


def share(value: Any) -> Any:
    return Shared(value) if type(value) in (dict, list, str) else value


def member(value: Any, name: str, default: Any = None) -> Any:
    """`value[name]`, opened, if `value` is an object that has it."""
    members = value.value if type(value) is Shared else value
    return opened(members.get(name, default)) if type(members) is dict else default


def text_member(value: Any, name: str) -> str | None:
    found = member(value, name)
    return found if type(found) is str else None


def measure(value: Any) -> Dimensions:
    if type(value) is dict:
        parts, size = value.values(), len(spell(list(value))) + len(value)  # a colon for each name
    elif type(value) is list:
        parts, size = value, max(2, len(value) + 1)  # type: ignore[assignment]
    else:
        return value.extent if isinstance(value, Measured) else Dimensions(len(spell(value)), 0)
    depth = 0
    for part in parts:
        extent = measure(part)
        size += extent.size
        depth = max(depth, extent.depth)
    return Dimensions(size, depth + 1)
