"""Emissions that have been checked, and are on no log yet."""

from __future__ import annotations

from collections.abc import Sequence

from ..json.wire import Row, checked_rows, spelled
from .handles import Record
from .log import Rows


class Facts(Rows[Record]):
    """Checked emissions, for `run`, `settle` and `feed`."""

    __slots__ = ("_skipped",)

    def __init__(self, rows: list[Row], chosen: Sequence[int], skipped: dict[str, int]) -> None:
        super().__init__(rows, chosen)
        self._skipped = skipped

    def _item(self, position: int) -> Record:
        return Record(self._rows[position].envelope())

    def _offset(self, position: int) -> None:
        return None

    def _part(self, chosen: Sequence[int]) -> Facts:
        return Facts(self._rows, chosen, {})

    def __repr__(self) -> str:
        return f"<Facts of {len(self)} emissions>"

    @property
    def skipped(self) -> dict[str, int]:
        """How many lines of each undeclared type were passed over."""
        return dict(self._skipped)

    def partition(self, count: int) -> list[Facts]:
        """Split by key: with h the 64-bit FNV-1a of its wire spelling, `(h ^ h >> 32) % count`."""
        if count < 1:
            raise ValueError(f"count must be at least 1, found {count}")
        parts: list[list[int]] = [[] for _ in range(count)]
        for position in self._positions:
            digest = _fnv1a(spelled(self._rows[position].key))
            parts[(digest ^ digest >> 32) % count].append(position)
        return [self._part(part) for part in parts]

    def by_key(self) -> dict[str | None, Facts]:
        """The facts of each key, in order of first appearance."""
        parts: dict[str | None, list[int]] = {}
        for position in self._positions:
            parts.setdefault(self._rows[position].key, []).append(position)
        return {key: self._part(part) for key, part in parts.items()}


def rows_of(batch: object) -> list[Row]:
    """The rows of a batch of emissions, which are checked unless they have been already."""
    if isinstance(batch, Facts):
        return [batch._rows[position] for position in batch._positions]
    return checked_rows(batch)


def _fnv1a(data: bytes) -> int:
    digest = 0xCBF29CE484222325
    for byte in data:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return digest
