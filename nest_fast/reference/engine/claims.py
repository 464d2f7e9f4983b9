"""What the membrane's cursor hands out."""

from typing import Any

from ...rules.answers import miscorrelation
from ..log.handles import WaveTuple
from ..log.tape import Row
from .guard import Cause


class Claim:
    """A swept tuple of a claimed type, and where in its wave it stands."""

    def __init__(self, row: Row, offset: int, cause: Cause) -> None:
        self.tuple = WaveTuple(row, offset)
        self._row, self._cause = row, cause

    @property
    def dropped(self) -> bool:
        return self.tuple.offset < self._cause.account.stopped_at

    def miscorrelation(self, answer: list[Any]) -> str | None:
        return miscorrelation(self.tuple, answer)
