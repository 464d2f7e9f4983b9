"""What the record of sources asks of the core: facts known by their content, and chosen one by one.

Fingerprints are stored, so their definition never changes.
"""

from __future__ import annotations

from typing import Any, TypeVar

from ..json.values import opened
from ..json.wire import spelled
from .log import LogView
from .rows import Rows

Chosen = TypeVar("Chosen", bound=Rows[Any])

TEXT_SALT = 0xA0761DFF78BD642F
ARRAY_SALT = 0xE7037ED1A0FF28DB
OBJECT_SALT = 0x8EBCFFF09C88C6E3


def fingerprints(rows: Rows[Any]) -> bytearray:
    each = map(rows._tape.row, rows._offsets)
    return bytearray().join(_of_part(spelled(row.key), row.payload).to_bytes(8, "little") for row in each)


def chosen(rows: Chosen, mask: bytes | bytearray) -> Chosen:
    if len(mask) != len(rows):
        raise ValueError(f"expected a mask of {len(rows)} bytes, found {len(mask)}")
    part: Chosen = rows._part([offset for offset, wanted in zip(rows._offsets, mask, strict=True) if wanted])
    return part


def lines_without_offsets(view: LogView) -> bytes:
    return b"".join(spelled(view._tape.row(offset).envelope()) + b"\n" for offset in view._offsets)


def _of_part(lead: bytes, value: Any) -> int:
    """Of a value with the text that leads up to it: a key, a member's name and colon, or nothing for an item."""
    value = opened(value)
    if isinstance(value, dict):  # members are summed, so their order is lost
        total = sum(_of_part(spelled(name) + b":", member) for name, member in value.items()) % 2**64
        return _of_text(lead, _fold(total ^ OBJECT_SALT, TEXT_SALT))
    if isinstance(value, list):
        total = 0
        for item in value:
            total = _fold(total ^ ARRAY_SALT, _of_part(b"", item) ^ TEXT_SALT)
        return _of_text(lead, _fold(total ^ ARRAY_SALT, TEXT_SALT))
    if isinstance(value, float):  # a decimal counts as its float, and as the integer if it is whole
        return _of_text(lead + spelled(float(value)).removesuffix(b".0"), 0)
    return _of_text(lead + spelled(value), 0)


def _of_text(text: bytes, state: int) -> int:
    """Sixteen bytes at a time, the last of them filled with zeros."""
    state ^= OBJECT_SALT
    for at in range(0, len(text) or 1, 16):
        low, high = (int.from_bytes(text[start : start + 8], "little") for start in (at, at + 8))
        state = _fold(low ^ TEXT_SALT, high ^ state)
    return state


def _fold(first: int, second: int) -> int:
    high, low = divmod(first * second, 2**64)
    return high ^ low
