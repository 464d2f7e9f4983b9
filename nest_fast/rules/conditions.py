"""The condition of a deterministic knot (Volume 05 §4): null checks on its slots, joined by `&&`."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from .messages import suggestion
from .values import quote

_CHECK = r"([^\s=!&|()]+)\s*(!=|==)\s*null"
_NAME = r"[A-Za-z_][A-Za-z0-9_.]*"
_MOST_FAULTS = 10
_LISTED_SLOTS = 20


class Condition(NamedTuple):
    checks: tuple[tuple[str, bool], ...]  # (slot, must be present), none twice
    faults: list[str]


def parse_condition(text: str, slots: Collection[str]) -> Condition:
    checks: dict[tuple[str, bool], None] = {}
    faults = []
    for part in dict.fromkeys(map(str.strip, text.split("&&"))):
        check = re.fullmatch(_CHECK, part)
        if check is None:
            faults.append(
                f"unsupported condition {quote(part)}: only 'name != null' and 'name == null', "
                "joined by '&&', are supported at this stage"
            )
        elif not re.fullmatch(_NAME, check[1]):
            faults.append(
                f"unsupported condition {quote(part)}: a slot that it tests must be named with ASCII letters, "
                "digits, '_' and '.', and begin with a letter or '_'"
            )
        elif check[1] not in slots:
            faults.append(f"the condition has the unknown name {quote(check[1])}{_hint(check[1], slots)}")
        else:
            checks[check[1], check[2] == "!="] = None
        if len(faults) == _MOST_FAULTS:
            break
    return Condition(tuple(checks), faults)


def _hint(name: str, slots: Collection[str]) -> str:
    listed = ", ".join(map(quote, islice(slots, _LISTED_SLOTS))) + (", ..." if len(slots) > _LISTED_SLOTS else "")
    return suggestion(name, slots) or f"; the slots are: {listed or 'none'}"
