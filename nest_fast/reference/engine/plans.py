"""A pipeline's records. The reference compiles nothing: its units read the specs of `rules/records.py`."""

from collections.abc import Iterable

from ..ingest.emissions import rows_of


class Programme:
    def __init__(self, records: Iterable[object]) -> None:
        self._rows = rows_of(records)
