"""Python emissions to rows."""

from ...rules.envelope import checked_emission, emissions_of
from ..log.facts import Facts
from ..log.tape import Row


def checked_rows(batch: object) -> list[Row]:
    """All the emissions of a batch, or an `EmissionError`."""
    return [Row.of(checked_emission(emission, index)) for index, emission in enumerate(emissions_of(batch))]


def rows_of(batch: object) -> list[Row]:
    """As `checked_rows`, but `Facts` have been checked already."""
    return list(map(batch._tape.row, batch._offsets)) if isinstance(batch, Facts) else checked_rows(batch)
