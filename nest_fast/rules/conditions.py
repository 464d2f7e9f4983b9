"""The condition of a deterministic knot (Volume 05 §4; ruling 28), parsed once for both cores.

    condition  = all { "||" all }
    all        = term { "&&" term }
    term       = "!" term | "(" condition ")" | "true" | "false" | operand comparison operand
    operand    = a slot, a path into a slot, or a JSON scalar

Each `!` is pushed down into the tests below it, so a parsed condition has none.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from ..limits import MAX_UNIT_PARTS
from .messages import suggestion
from .values import Refusal, plain_value, quote, quote_some

MAX_TESTS = 2 * MAX_UNIT_PARTS  # of one condition, not counting a term that repeats its neighbours
MAX_NESTING = 32  # levels of parentheses
ORDERS = ("<", "<=", ">", ">=")

_TOKEN = r'\s*(&&|\|\||[=!<>]=|"(?:[^"\\]++|\\.)*+"|-?[0-9](?:[eE][+-]|[\w.])*+|[\w.]+|\S|\Z)'
_NAME = r"[^\W\d][\w.]*"
_KEYWORDS = {"null": None, "true": True, "false": False}
_MEANT = {"=": "==", "&": "&&", "|": "||", "and": "&&", "or": "||", "not": "!", "'": '"'}
_MOST_FAULTS = 10


class Field(NamedTuple):
    """A place in an object: the member of this whole name or, if there is none, the end of `path` (ruling 27)."""

    name: str
    path: tuple[str, ...] = ()

    @classmethod
    def dotted(cls, name: str) -> Field:
        return cls(name, tuple(name.split(".")) if "." in name else ())


class Operand(NamedTuple):
    text: str  # as written
    slot: str | None  # None for a literal
    field: Field | None = None  # within the slot's value
    literal: Any = None


class Test(NamedTuple):
    left: Operand
    operator: str  # "==", or one of ORDERS
    right: Operand
    wanted: bool  # the outcome with which it holds


class Junction(NamedTuple):
    needs_all: bool  # `&&`; otherwise `||`
    parts: tuple[Test | Junction, ...]


Condition = Test | Junction
TRUE, FALSE = Junction(True, ()), Junction(False, ())


def parse_condition(text: str, slots: Collection[str]) -> tuple[Condition, list[str]]:
    """The condition, which means nothing if there are faults, and its first few faults."""
    parser = _Parser(text, slots)
    try:
        return parser.whole(), list(parser.faults)
    except _Stop:
        return FALSE, list(parser.faults)


def tests_in(condition: Condition) -> Iterator[Test]:
    if isinstance(condition, Test):
        yield condition
    else:
        for part in condition.parts:
            yield from tests_in(part)


class _Stop(Exception):
    """Nothing after this fault can be understood."""


class _Parser:
    """Recursive descent. `wanted` is False under an odd number of `!`."""

    def __init__(self, text: str, slots: Collection[str]) -> None:
        self.faults: dict[str, None] = {}
        self._text = text
        self._slots = slots
        self._longest_slot = max(map(len, slots), default=0)
        self._tokens = re.finditer(_TOKEN, text, re.DOTALL)
        self._tests = self._unknown_names = self._start = 0
        self._token = ""  # the next one; empty at the end
        self._take()

    def whole(self) -> Condition:
        condition = self._junction("||", True, 0)
        if self._token:
            raise self._unexpected("'&&', '||' or the end")
        return condition

    def _take(self) -> str:
        taken, found = self._token, next(self._tokens, None)
        self._token, self._start = (found[1], found.start(1)) if found else ("", len(self._text))
        return taken

    def _junction(self, sign: str, wanted: bool, depth: int) -> Condition:
        parts: dict[str, Condition] = {}  # by their text
        while not parts or (self._token == sign and self._take()):
            start, tests_before = self._start, self._tests
            part = self._junction("&&", wanted, depth) if sign == "||" else self._term(wanted, depth)
            written = self._text[start : self._start].rstrip()
            if written in parts:
                self._tests = tests_before
            parts.setdefault(written, part)
            if self._tests > MAX_TESTS:
                raise self._stop(f"the condition has more than the limit of {MAX_TESTS:,} comparisons")
        return part if len(parts) == 1 else Junction((sign == "&&") == wanted, tuple(parts.values()))

    def _term(self, wanted: bool, depth: int) -> Condition:
        while self._token == "!" and self._take():
            wanted = not wanted
        if self._token != "(":
            return self._test(wanted)
        if depth == MAX_NESTING:
            raise self._stop(f"the condition is nested deeper than the limit of {MAX_NESTING} parentheses")
        self._take()
        inner = self._junction("||", wanted, depth + 1)
        if self._token != ")":
            raise self._unexpected("'&&', '||' or ')'")
        self._take()
        return inner

    def _test(self, wanted: bool) -> Condition:
        self._tests += 1
        left = self._operand()
        if self._token not in ("==", "!=", *ORDERS):
            if left.text in ("true", "false"):
                return TRUE if left.literal == wanted else FALSE
            raise self._unexpected(f"a comparison, as in {quote(left.text + ' != null')}")
        operator, right = self._take(), self._operand()
        if left.text in _KEYWORDS and left.text in self._slots and right.text == "null":
            left = Operand(left.text, left.text)  # the specified grammar lets a slot have such a name
        return Test(left, "==", right, not wanted) if operator == "!=" else Test(left, operator, right, wanted)

    def _operand(self) -> Operand:
        token = self._token
        if token in _KEYWORDS:
            return Operand(self._take(), None, literal=_KEYWORDS[token])
        if re.fullmatch(_NAME, token):
            return self._slot(self._take())
        import json

        try:
            literal = plain_value(json.loads(token))
        except Refusal as refusal:
            raise self._stop(f"the condition has the value {quote(token)}: {refusal.cause}") from None
        except ValueError:
            raise self._unexpected("a slot or a JSON value") from None
        return Operand(self._take(), None, literal=literal)

    def _slot(self, name: str) -> Operand:
        """The longest slot name wins over a path."""
        if name in self._slots:
            return Operand(name, name)
        dot = self._longest_slot + 1
        while (dot := name.rfind(".", 0, dot)) > 0:
            if name[:dot] in self._slots and name[dot + 1 :]:
                return Operand(name, name[:dot], Field.dotted(name[dot + 1 :]))
        stop = self._stop(f"the condition has the unknown name {quote(name)}{_hint(name, self._slots)}")
        self._unknown_names += 1
        if self._unknown_names == _MOST_FAULTS:
            raise stop
        return Operand(name, name)

    def _unexpected(self, expected: str) -> _Stop:
        found = f"{quote(self._token)} at character {self._start + 1}" if self._token else "the end"
        hint = f"; write {_MEANT[self._token]!r}" if self._token in _MEANT else ""
        if self._token[:1] in ("+", "-", "*", "/"):
            hint = "; there is no arithmetic, and a name has only letters, digits, '_' and '.'"
        return self._stop(f"unsupported condition {quote(self._text)}: expected {expected}, found {found}{hint}")

    def _stop(self, fault: str) -> _Stop:
        self.faults[fault] = None
        return _Stop()


def _hint(name: str, slots: Collection[str]) -> str:
    return suggestion(name, slots) or f"; the slots are: {quote_some(slots) or 'none'}"
