"""Emissions that have been checked, and are on no log yet. `protocol.py` says what each public name does."""

from __future__ import annotations

from collections.abc import Sequence

from ..json.wire import spelled
from .handles import Record
from .rows import Rows
from .tape import Tape


class Facts(Rows[Record]):
    """Checked emissions, for `run`, `settle` and `feed`."""

    __slots__ = ("_skipped",)
    _is_stamped = False

    def __init__(self, tape: Tape, chosen: Sequence[int], skipped: dict[str, int] | None = None) -> None:
        super().__init__(tape, chosen)
        self._skipped = skipped or {}

    def _item(self, offset: int) -> Record:
        return Record(self._tape.row(offset).envelope())

    def _part(self, chosen: Sequence[int]) -> Facts:
        return Facts(self._tape, chosen)

    @property
    def skipped(self) -> dict[str, int]:
        return dict(self._skipped)

    def partition(self, count: int) -> list[Facts]:
        if count < 1:
            raise ValueError(f"count must be at least 1, found {count}")
        parts: list[list[int]] = [[] for _ in range(count)]
        for offset in self._offsets:
            parts[_stable_hash(spelled(self._tape.row(offset).key)) % count].append(offset)
        return [self._part(part) for part in parts]

    def by_key(self) -> dict[str | None, Facts]:
        parts: dict[str | None, list[int]] = {}
        for offset in self._offsets:
            parts.setdefault(self._tape.row(offset).key, []).append(offset)
        return {key: self._part(part) for key, part in parts.items()}


def _stable_hash(data: bytes) -> int:
    digest = 0xCBF29CE484222325
    for byte in data:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return digest ^ digest >> 32
