"""What knots and descriptors share: an id, and a cell on each key where they hold something."""

from typing import Any

from ...rules import defects
from .cells import Cell
from .turn import Turn


class Unit:
    record: dict[str, Any]  # the payload that registered it

    def __init__(self, sort: str, unit_id: str) -> None:
        self.id = unit_id
        self.owner = sort, unit_id
        self.actor = (defects.knot if sort == "knot" else defects.descriptor)(unit_id)

    def find_cell(self, turn: Turn) -> Any:
        return turn.cells.find(turn.row.key, self.owner)

    def hold_cell(self, turn: Turn) -> Any:
        """The cell of the key in hand, made if need be."""
        return self.find_cell(turn) or turn.cells.open(turn.row.key, self.owner, self.new_cell(turn.offset))

    def new_cell(self, since: int) -> Cell:
        return Cell(since)

    def drop(self, turn: Turn) -> None:
        """Forget what it holds for the key in hand."""
        turn.cells.close(turn.row.key, self.owner)

    def refuse(self, turn: Turn, reason: str, too_deep: bool) -> None:
        """What it derived is past a limit."""
        turn.fail(self, reason, "clew")
