"""What is counted as tuples pass, so that nobody need scan the log for it."""

from collections import Counter

from ...core_types import Counters
from ..log.intentions import Intentions
from ..log.tape import Tape


class Census:
    def __init__(self, tape: Tape) -> None:
        self.length = tape.base  # it describes the log up to here
        self.intentions = Intentions()
        self.answered: int | None = None  # the intention that the last tuple answered
        self.failed: dict[int, int] = {}  # the request of each `service.failed`, until the topology takes it
        self._tape = tape
        self._types: Counter[str] = Counter()
        self._keys: set[str] = set()  # the first two

    def reach(self, length: int) -> None:
        while self.length < length:
            while self._tape.has_gaps and not self._tape.holds(self.length):
                self.length += 1
            row = self._tape.row(self.length)
            if row.fact_type is not None:
                self._types[row.fact_type] += 1
            if row.key is not None and len(self._keys) < 2:
                self._keys.add(row.key)
            self.answered = self.intentions.enter(self.length, row)
            if self.answered is not None and row.fact_type == "service.failed":
                self.failed[self.length] = self.answered
            self.length += 1

    def counters(self) -> Counters:
        only_key = min(self._keys) if len(self._keys) == 1 else None
        return Counters(self.length - self._tape.base, len(self.intentions.offsets()), dict(self._types), only_key)
