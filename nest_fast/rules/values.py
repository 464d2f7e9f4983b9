"""Which Python values are JSON (rulings 1, 3 and 26), and how one is spelled on the wire (ruling 2)."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import Enum
from itertools import accumulate, islice
from math import isfinite
from operator import mul
from typing import Any

from ..limits import MAX_DEPTH, MAX_INTEGER, MAX_TUPLE_BYTES, MIN_INTEGER
from .numbers import TOO_SMALL, LongDecimal, read_decimal, spell_float

TOO_DEEP = f"nested deeper than {MAX_DEPTH} levels"
TOO_LARGE = f"larger than {MAX_TUPLE_BYTES >> 20} MiB when written"
# Nothing outgrows its least size by more: a control character is 6 bytes for 1, and a float 24 for 3.
WIDEST_SPELLING = 8
_SHOWN_CHARACTERS = 80
_LISTED_TEXTS = 20
_JSON_NAMES = {
    dict: "an object",
    list: "an array",
    str: "a string",
    int: "a number",
    float: "a number",
    LongDecimal: "a number",
    bool: "a boolean",
    type(None): "null",
}


class Refusal(Exception):
    """The value at `path` cannot be part of a payload."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class ObjectHandle(Mapping[str, Any]):
    """A read-only JSON object of either core."""

    __slots__ = ()

    @abstractmethod
    def to_json(self) -> bytes:
        """The wire spelling."""


class ArrayHandle(Sequence[Any]):
    """A read-only JSON array of either core."""

    __slots__ = ()

    @abstractmethod
    def to_json(self) -> bytes:
        """The wire spelling."""


def plain_value(value: object, path: str = "$", depth: int = 0) -> Any:
    """A copy of `value` in exact built-in types and `LongDecimal`s. `depth` levels of its payload lie above it."""
    return measured_copy(value, path, depth)[0]


def measured_copy(value: object, path: str, depth: int) -> tuple[Any, int]:
    """`plain_value`, and the least size that its spelling can have."""
    copier = _Copier()
    try:
        return copier.copy(value, depth), copier.least_size
    except Refusal as refusal:
        raise Refusal(path + refusal.path, refusal.cause) from None
    except _TooLarge:
        raise Refusal(path, TOO_LARGE) from None


def read_exactly(spelling: bytes) -> Any:
    """The plain value of a wire spelling, in which long decimals keep their digits."""
    import json

    return json.loads(spelling, parse_float=read_decimal)


def json_form(value: Any) -> Any:
    """What a handle, a dataclass, a pydantic model or a common scalar stands for. Anything else is left as it is."""
    if isinstance(value, (ObjectHandle, ArrayHandle)):
        return read_exactly(value.to_json())
    if isinstance(value, Enum):
        return json_form(value.value)
    if _is_a(value, "decimal", "Decimal"):
        if not value.is_finite():
            return float("nan" if value.is_nan() else "inf")
        # Twenty-one digits are enough to be refused, and more would be slow to convert.
        return int(str(value)[:22]) if value.as_tuple().exponent == 0 else read_decimal(str(value))
    if (_is_a(value, "datetime", "date") or _is_a(value, "datetime", "time")) and value == value:  # pandas' NaT is not
        return value.isoformat()
    if _is_a(value, "uuid", "UUID"):
        return str(value)
    if _is_a(value, "pydantic.main", "BaseModel") and hasattr(value, "model_dump"):
        try:
            return value.model_dump(mode="json", by_alias=True)  # the names that its own schema has
        except ValueError as error:
            raise Refusal("", f"{describe(value)} cannot be written as JSON: {error}") from None
    if hasattr(type(value), "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value


def _is_a(value: object, module: str, name: str) -> bool:
    """This imports nothing, since no value can exist before its class does."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def spell(value: object, open_other: Callable[[Any], Any] | None = None) -> bytes:
    """The wire spelling of plain values and handles, or of what `open_other` makes plain."""
    from json.encoder import encode_basestring

    return _spelled(value, encode_basestring, open_other).encode()


def _spelled(value: Any, quoted: Callable[[str], str], open_other: Callable[[Any], Any] | None) -> str:
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, dict):
        members = [f"{quoted(name)}:{_spelled(member, quoted, open_other)}" for name, member in value.items()]
        return f"{{{','.join(members)}}}"
    if value is None or value is True or value is False:
        return "null" if value is None else "true" if value else "false"
    if isinstance(value, (int, float)):
        return int.__repr__(value) if isinstance(value, int) else spell_float(value)
    if isinstance(value, (list, tuple)):
        return f"[{','.join([_spelled(item, quoted, open_other) for item in value])}]"
    return value.to_json().decode() if open_other is None else _spelled(open_other(value), quoted, open_other)


def is_number(value: object) -> bool:
    """Whether a plain value is a JSON number, which a boolean is not."""
    return type(value) is int or isinstance(value, float)


def describe(value: object) -> str:
    """What a value is, for a message."""
    return _JSON_NAMES.get(type(value)) or f"a value of type {type(value).__name__}"


def quote(text: str) -> str:
    """A user's text for a message: escaped, and cut short."""
    return repr(text[:_SHOWN_CHARACTERS]) + ("..." if len(text) > _SHOWN_CHARACTERS else "")


def quote_some(texts: Collection[str]) -> str:
    """The first few, as a list in a message."""
    return ", ".join(map(quote, islice(texts, _LISTED_TEXTS))) + (", ..." if len(texts) > _LISTED_TEXTS else "")


def member_path(name: str) -> str:
    """The step of a path that leads to a member."""
    return f".{name}" if len(name) <= _SHOWN_CHARACTERS and name.isidentifier() else f"[{quote(name)}]"


class _TooLarge(Exception):
    """No one place is at fault, so this gathers no path on its way up."""


class _Copier:
    """One walk over a value. A container met again is not walked again, so a bomb costs its size in memory."""

    def __init__(self) -> None:
        self.least_size = 0
        self._deepest = 0
        self._open: set[int] = set()
        # id -> copy, least size, levels, and the original, which is held so that its id is not reused
        self._copied: dict[int, tuple[Any, int, int, object]] = {}

    def copy(self, value: object, depth: int) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if value is None or value is True or value is False:
            self._count(4)
            return value
        if isinstance(value, int):
            return self._integer(int.__int__(value))
        if isinstance(value, float):
            return self._float(value if type(value) is LongDecimal else float.__float__(value))
        return self._compound(value, depth)

    def _count(self, size: int) -> None:
        self.least_size += size
        if self.least_size > MAX_TUPLE_BYTES:
            raise _TooLarge

    def _text(self, value: str) -> str:
        text = value if type(value) is str else str.__str__(value)
        try:
            self._count(2 + len(text if text.isascii() else text.encode()))
        except UnicodeEncodeError as error:
            raise Refusal("", f"a lone surrogate (U+{ord(text[error.start]):04X}) is not Unicode text") from None
        return text

    def _integer(self, value: int) -> int:
        if not MIN_INTEGER <= value <= MAX_INTEGER:
            raise Refusal("", "an integer beyond 64 bits cannot be kept exactly; give it as a string")
        self._count(len(str(value)))
        return value

    def _float(self, value: float) -> float:
        if value is TOO_SMALL:
            raise Refusal("", "a number this near to zero cannot be kept exactly; give it as 0, or as a string")
        if not isfinite(value):
            raise Refusal("", f"{'NaN' if value != value else 'infinity'} is not JSON: a number must be finite")
        self._count(len(value.spelling) if type(value) is LongDecimal else 3)
        return value

    def _compound(self, original: object, depth: int) -> Any:
        identity = id(original)
        if identity in self._copied:
            copied, size, levels, _ = self._copied[identity]
            if depth + levels <= MAX_DEPTH:  # else walk it again, to find the place that is too deep
                self._count(size)
                self._deepest = max(self._deepest, depth + levels)
                return copied
        if identity in self._open:
            raise Refusal("", "a cycle: this value contains itself")
        value = original if type(original) in (dict, list, tuple) else json_form(original)
        if not isinstance(value, (dict, list, tuple, Mapping)):
            return self._numpy(value, depth) if value is original else self.copy(value, depth)
        if depth >= MAX_DEPTH:
            raise Refusal("", TOO_DEEP)
        size_before, deepest_before = self.least_size, self._deepest
        self._deepest = depth + 1
        self._count(1 + len(value))  # the brackets and commas
        self._open.add(identity)
        copied = self._members(value, depth + 1) if isinstance(value, Mapping) else self._items(value, depth + 1)
        self._open.remove(identity)
        self._copied[identity] = (copied, self.least_size - size_before, self._deepest - depth, original)
        self._deepest = max(self._deepest, deepest_before)
        return copied

    def _members(self, members: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        copied = {}
        for name, member in members.items():
            if not isinstance(name, str):
                raise Refusal("", f"a member name must be a string, found {describe(name)}")
            try:
                exact_name = self._text(name)
                copied[exact_name] = self.copy(member, depth)
            except Refusal as refusal:
                raise Refusal(member_path(str.__str__(name)) + refusal.path, refusal.cause) from None
        return copied

    def _items(self, items: Iterable[Any], depth: int) -> list[Any]:
        copied: list[Any] = []
        try:
            for item in items:
                copied.append(self.copy(item, depth))
        except Refusal as refusal:
            raise Refusal(f"[{len(copied)}]{refusal.path}", refusal.cause) from None
        return copied

    def _numpy(self, value: Any, depth: int) -> Any:
        numpy = sys.modules.get("numpy")  # a NumPy value cannot exist before NumPy is imported
        if numpy is None or not isinstance(value, (numpy.generic, numpy.ndarray)):
            raise Refusal("", f"{describe(value)} is not JSON")
        if value.dtype.kind not in "biuf":
            raise Refusal("", f"a NumPy value of dtype {value.dtype} is not JSON: only numbers and booleans are")
        if isinstance(value, numpy.floating):
            return self._float(float(value))  # `tolist` leaves a long double as it is
        if 2 * max(accumulate(value.shape, mul), default=0) > MAX_TUPLE_BYTES:
            raise _TooLarge  # before `tolist`, since a broadcast array takes no memory
        return self.copy(value.tolist(), depth)
