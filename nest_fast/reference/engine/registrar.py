"""What is checked before it is committed: that a unit can be built from each registration."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...rules import defects
from ...rules.envelope import KNOT_DEFINED, REGISTRATIONS
from ...rules.records import EmitSpec, InvalidRecord, KnotSpec, OperatorSpec, parse_descriptor, parse_knot
from ...rules.values import read_exactly
from ...rules.vocabulary import KEY_FAILED
from ..json.wire import spelled
from ..log.tape import Row
from .knots import PythonKnot

if TYPE_CHECKING:
    from ...protocol import Strategy

Built = PythonKnot | KnotSpec | EmitSpec | OperatorSpec


class Registrar:
    def __init__(self, strategies: Mapping[str, Strategy]) -> None:
        self.is_lenient = False  # in a replay, since an older log may hold what is refused now
        self._strategies = strategies
        self._prepared: dict[int, tuple[Row, Built]] = {}  # what `admit` built, by the identity of the row

    def admit(self, rows: list[Row]) -> list[Row]:
        prepared = {}
        for index, row in enumerate([] if self.is_lenient else rows):
            if row.fact_type == KEY_FAILED:
                raise defects.forged_failure(index)
            try:
                if row.kind in REGISTRATIONS:
                    prepared[id(row)] = row, self._build(row)
            except InvalidRecord as error:
                raise defects.invalid_registration(index, error) from error.__cause__
        self._prepared |= prepared
        return rows

    def take(self, row: Row) -> Built:
        """Raises InvalidRecord."""
        return self._prepared.pop(id(row))[1] if id(row) in self._prepared else self._build(row)

    def _build(self, row: Row) -> Built:
        record = read_exactly(spelled(row.payload))
        if row.kind != KNOT_DEFINED:
            return parse_descriptor(record)
        if record["strategy"] not in self._strategies:
            return parse_knot(record)
        try:
            return PythonKnot(record["id"], self._strategies[record["strategy"]], row.payload["config"])
        except Exception as error:
            raise InvalidRecord(defects.raised(error)) from error
