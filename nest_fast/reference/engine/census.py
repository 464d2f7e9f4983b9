"""What is counted as tuples pass, so that nobody need scan the log for it."""

from __future__ import annotations

from collections import Counter

from ...core_types import Counters
from ...rules.answers import INTENTIONS
from ..checkpoint.codec import Restorer, Saver, key_in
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
        self._only_key: str | None = None  # besides the null key
        self._has_more_keys = False
        self._first = tape.base  # the offset where it began to count
        self.at_start: Census | None = None  # as a checkpoint had it, with no intentions

    def reach(self, length: int) -> None:
        while self.length < length:
            while self._tape.has_gaps and not self._tape.holds(self.length):
                self.length += 1
            row = self._tape.row(self.length)
            if row.fact_type is not None:
                self._types[row.fact_type] += 1
            if row.key is not None:
                self._has_more_keys |= self._only_key not in (None, row.key)
                self._only_key = None if self._has_more_keys else row.key
            self.answered = self.intentions.enter(self.length, row)
            if self.answered is not None and row.fact_type == "service.failed":
                self.failed[self.length] = self.answered
            self.length += 1

    def counters(self) -> Counters:
        return Counters(self.length - self._first, len(self.intentions.offsets()), dict(self._types), self._only_key)

    def save(self, saver: Saver) -> None:
        saver.number(self._first)
        saver.number(len(self._types))
        for fact_type, count in self._types.items():
            saver.value(fact_type)
            saver.number(count - 1)
        saver.number(not self._has_more_keys)
        if not self._has_more_keys:
            saver.value(self._only_key)

    def restore(self, restorer: Restorer) -> None:
        start = Census(self._tape)
        start._first = restorer.number(restorer.length)
        for _ in range(restorer.number()):
            start._types[restorer.string()] += restorer.offset() + 1
        start._has_more_keys = not restorer.flag()
        start._only_key = None if start._has_more_keys else key_in(restorer.blob())
        self.begin_as(start)

    def counts_alone(self) -> Census:
        """A copy that keeps no tuple in memory."""
        bare = Census(Tape())
        bare.begin_as(self)
        bare.at_start = None
        return bare

    def begin_as(self, start: Census) -> None:
        """Take up a checkpoint's counts, and the intentions that the tape has from it."""
        self.at_start, self._first, self._types = start, start._first, start._types.copy()
        self._only_key, self._has_more_keys = start._only_key, start._has_more_keys
        for offset, row in self._tape.kept.items():
            if row.fact_type in INTENTIONS:
                self.intentions.enter(offset, row)
