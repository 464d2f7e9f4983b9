"""What knots and descriptors share: an id, and a cell on each key where they hold something."""

from typing import Any

from .cells import Cell
from .turn import Turn


class Unit:
    def __init__(self, sort: str, unit_id: str) -> None:
        self.id = unit_id
        self.owner = sort, unit_id
        self.label = f"{sort} {unit_id!r}"

    def find_cell(self, turn: Turn) -> Any:
        return turn.cells.find(turn.row.key, self.owner)

    def hold_cell(self, turn: Turn) -> Any:
        """The cell of the key in hand, made if need be."""
        return self.find_cell(turn) or turn.cells.open(turn.row.key, self.owner, self.new_cell(turn.offset))

    def new_cell(self, since: int) -> Cell:
        return Cell(since)
