"""Which results have been given, so that `--results-new` gives each once and a crash loses none.

Results are counted in *rounds*. A round lasts until a command comes to its end, however many were cut short in it.
"""

from __future__ import annotations

import os
from collections.abc import Collection

from .journal import Journal, peek


class Deliveries:
    def __init__(self, journal: Journal, results: Collection[str]) -> None:
        """Note that a command has asked for results of these types."""
        self.round = 0
        self._journal = journal
        self._results = results
        self._owed: set[str] = set()  # types that this round has asked for
        self._file: str | None = None  # that gets new results in this round
        self._last_file: str | None = None
        for members in (entry.members for entry in journal.entries):
            if members["is"] == "asked":
                self._owed.update(members["results"])
            elif members["is"] == "delivered":
                self.round, self._owed, self._last_file = self.round + 1, set(), members["file"]
            elif members["is"] == "moved":
                self._last_file = None
        if not self._owed.issuperset(results):
            journal.add("asked", results=sorted(results))

    @property
    def are_owed(self) -> bool:
        """Whether a command that had asked for results was cut short."""
        return bool(self._owed)

    def make_way(self, path: str, *, for_any: bool) -> str | None:
        """Before a file takes new results. A command that is merely given again must not wipe out the last ones.

        Returns where those are now, if they were moved.
        """
        real = os.path.realpath(path)
        if for_any:
            self._file = real
        elif real == self._last_file and os.path.isfile(real):
            os.replace(real, f"{real}.previous")
            self._journal.add("moved")  # or a crash would let the empty file take their place
            self._journal.write()
            return f"{real}.previous"
        return None

    def finish(self) -> None:
        """End the round, unless a command that was cut short in it had asked for other results."""
        if self._owed.issubset(self._results):
            self._journal.add("delivered", file=self._file)


def unfinished_from(record: str) -> int | None:
    """The first offset that a command which has not ended will read, to tell what it has fed or has to deliver."""
    journal = peek(record)
    deliveries, noted = Deliveries(journal, ()), [entry.members for entry in journal.entries]
    last_step = [each for each in noted if each["is"] in ("begin", "end")][-1:]
    last_round = [each for each in noted if each["is"] == "round" and each["number"] == deliveries.round][-1:]
    marks = last_step + last_round if deliveries.are_owed else last_step
    return min((each["start"] for each in marks if "start" in each), default=None)
