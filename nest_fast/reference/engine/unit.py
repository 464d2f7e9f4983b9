"""What knots and descriptors share: an id, and a cell on each key where they hold something."""

from __future__ import annotations

from typing import Any, Self

from ...rules import defects
from ...rules.checkpoints import unsound
from ..checkpoint.codec import Restorer, Saver
from .cells import Cell
from .turn import Turn


class Unit:
    record: dict[str, Any]  # the payload that registered it
    earlier: Any = None  # the definition that an upgrade replaced by this one, which keeps the cells that it opened
    is_removed = False  # by an upgrade, as is every earlier definition
    offset: int  # of that registration

    def __init__(self, sort: str, unit_id: str) -> None:
        self.id = unit_id
        self.owner = sort, unit_id
        self.actor = (defects.knot if sort == "knot" else defects.descriptor)(unit_id)

    def definitions(self) -> list[Any]:
        """The latest first."""
        found = [self]
        while found[-1].earlier:
            found.append(found[-1].earlier)
        return found

    def holder(self, turn: Turn) -> Self:
        """The definition that has the key in hand: that of its cell, or else this one."""
        cell = turn.cells.find(turn.row.key, self.owner)
        return cell.unit if cell and not cell.unit.is_removed else self

    def find_cell(self, turn: Turn) -> Any:
        cell = turn.cells.find(turn.row.key, self.owner)
        return cell if cell and cell.unit is self else None

    def hold_cell(self, turn: Turn) -> Any:
        """The cell of the key in hand, made if need be."""
        if not (cell := self.find_cell(turn)):
            turn.cells.close(turn.row.key, self.owner)
            cell = turn.cells.open(turn.row.key, self.owner, self.new_cell(turn.offset))
            cell.unit = self
        return cell

    def new_cell(self, since: int) -> Cell:
        return Cell(since)

    def drop(self, turn: Turn) -> None:
        """Forget what it holds for the key in hand."""
        turn.cells.close(turn.row.key, self.owner)

    def refuse(self, turn: Turn, reason: str, too_deep: bool) -> None:
        """What it derived is past a limit."""
        turn.fail(self, reason, "clew")

    def may_rest(self, cell: Any) -> bool:
        """Whether nothing need know of the cell until its key is met again."""
        return cell.describe() is None and cell.deadline is None

    def save(self, saver: Saver) -> None:
        """What it holds apart from its cells, for a checkpoint."""

    def restore(self, restorer: Restorer) -> None:
        """The same."""

    def save_cell(self, cell: Any, saver: Saver) -> None:
        """All of it that a later tuple or a survey could tell."""

    def restore_cell(self, restorer: Restorer) -> Cell:
        raise unsound()
