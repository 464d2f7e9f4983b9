"""The bytes of a checkpoint: numbers of seven bits a byte, and blobs, which are a size and so many bytes.

A value is a blob of its wire spelling, and an absent one is empty. Nothing that is read is trusted.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ...limits import MIN_TIME
from ...rules.checkpoints import unsound, value_of
from ...rules.faults import NEVER
from ..json.comparing import MISSING
from ..json.wire import spelled


def require(holds: object) -> None:
    if not holds:
        raise unsound()


class Saver:
    def __init__(self) -> None:
        self.saved = bytearray()

    def number(self, number: int) -> None:
        while number >= 0x80:
            self.saved.append(number & 0x7F | 0x80)
            number >>= 7
        self.saved.append(number)

    def time(self, at: int | None) -> None:
        self.number(0 if at is None else at - MIN_TIME + 1)

    def blob(self, blob: bytes | bytearray) -> None:
        self.number(len(blob))
        self.saved += blob

    def value(self, value: Any) -> None:
        self.blob(b"" if value is MISSING else spelled(value))

    def chain(self, items: Collection[Any]) -> None:
        """Item by item, since the whole may be larger than any tuple."""
        self.number(len(items))
        for item in items:
            self.value(item)


class Restorer:
    def __init__(self, saved: bytes, length: int = 0) -> None:
        """`length` is that of the log; every offset is less."""
        self._saved, self._at, self.length = saved, 0, length

    @property
    def has_more(self) -> bool:
        return self._at < len(self._saved)

    def number(self, most: int = NEVER) -> int:
        number = 0
        for shift in range(0, 63, 7):
            require(self.has_more)
            byte, self._at = self._saved[self._at], self._at + 1
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                require(number <= most)
                return number
        raise unsound()

    def flag(self, may_be_set: bool = True) -> bool:
        return bool(self.number(may_be_set))

    def offset(self) -> int:
        return self.number(self.length - 1)

    def time(self, latest: int) -> int | None:
        number = self.number(latest - MIN_TIME + 1)
        return number - 1 + MIN_TIME if number else None

    def blob(self) -> bytes:
        size = self.number()
        self._at += size
        require(self._at <= len(self._saved))
        return self._saved[self._at - size : self._at]

    def value(self) -> Any:
        return value_of(blob) if (blob := self.blob()) else MISSING

    def string(self) -> str:
        require(type(value := self.value()) is str)
        return str(value)

    def chain(self, of_strings: bool) -> list[Any]:
        items = [self.string() if of_strings else self.value() for _ in range(self.number())]
        require(all(item is not MISSING for item in items))
        return items

    def inner(self) -> Restorer:
        """Of the next blob."""
        return Restorer(self.blob(), self.length)


def key_in(spelling: bytes) -> str | None:
    require((key := value_of(spelling)) is None or type(key) is str)
    return None if key is None else str(key)
