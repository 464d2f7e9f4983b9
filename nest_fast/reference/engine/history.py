"""Checking a loaded log against what this assembly derives from it, so that it can be carried on."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable

from ...rules import defects
from ...rules.envelope import check_protocol
from ...rules.values import Refusal
from ..json.wire import spelled
from ..log.tape import Row
from .topology import Topology


def retrace(
    rows: Iterable[tuple[int, Row]], topology: Topology, apply: Callable[[Row, int], Iterable[Row]]
) -> list[Row]:
    """Apply every row, and return the derived tuples that the log lacks at its end."""
    due: deque[Row] = deque()
    past_seeds = False  # a run's seeds all come before what it derives
    for offset, row in rows:
        if due and _emission(row) == _emission(due[0]):
            due.popleft()
            past_seeds = True
        elif (past_seeds and due) or topology.looks_derived(row) or not _admissible(row):
            raise defects.not_reproduced(offset, _emission(row), _emission(due[0]) if due else None)
        else:
            past_seeds = False
        due += apply(row, offset)
    return list(due)


def _emission(row: Row) -> bytes:
    return spelled(row.envelope())


def _admissible(row: Row) -> bool:
    """A reader keeps some tuples that no engine would have taken."""
    try:
        check_protocol(row.envelope())
    except Refusal:
        return False
    return True
