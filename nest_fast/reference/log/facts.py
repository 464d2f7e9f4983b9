"""Emissions that have been checked, and are on no log yet. `protocol.py` says what each public name does."""

from __future__ import annotations

from collections.abc import Sequence

from ...core_types import NO_TIME
from ..json.wire import spelled
from .handles import Record
from .rows import Rows
from .tape import Tape


@Sequence.register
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

    @property
    def latest_time(self) -> int | None:
        return max((at for offset in self._offsets if (at := self._tape.row(offset).at) is not None), default=None)

    def in_time_order(self) -> Facts:
        key_times: dict[str | None, int] = {}
        timed = []
        for offset in self._offsets:
            row = self._tape.row(offset)
            key_time = key_times.get(row.key, NO_TIME)
            timed.append((key_time if row.at is None else row.at, offset))
            key_times[row.key] = max(key_time, timed[-1][0])
        return Facts(self._tape, [offset for _, offset in sorted(timed, key=lambda each: each[0])], self._skipped)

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
