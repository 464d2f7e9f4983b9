"""A deterministic knot's condition (ruling 28), over the slots of one clew."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ...rules import comparing
from ...rules.conditions import Condition, Junction, Operand, Test
from ..json.comparing import MISSING, is_equal, is_null, scalar
from ..json.wire import spelled
from .matcher import Misfit, ordered, value_in

Slots = Mapping[str, Any]


def _operand_value(operand: Operand, slots: Slots) -> Any:
    return (
        operand.literal if operand.slot is None else scalar(value_in(slots.get(operand.slot, MISSING), operand.field))
    )


def evaluate(condition: Condition, slots: Slots) -> bool:
    """Parts are taken from the left, and only until one decides."""
    if isinstance(condition, Junction):
        return (all if condition.needs_all else any)(evaluate(part, slots) for part in condition.parts)
    return _outcome(condition, slots) == condition.wanted


def _outcome(test: Test, slots: Slots) -> bool:
    left, right = _operand_value(test.left, slots), _operand_value(test.right, slots)
    if test.operator == "==":
        return (is_null(left) and is_null(right)) or is_equal(left, right)
    outcome = ordered(test.operator, left, right)
    if outcome is not None:
        return outcome
    if test.left.slot is None:
        raise Misfit(comparing.unordered(test.right.text, spelled(right), spelled(left)))
    other_name = None if test.right.slot is None else test.right.text
    raise Misfit(comparing.unordered(test.left.text, spelled(left), spelled(right), other_name))


def find_lacks(condition: Condition, slots: Slots, filled: Slots) -> Iterator[str]:
    """The slots that are not `filled`, and the paths that lead nowhere, in the tests that keep it from holding.

    A name may come more than once.
    """
    with suppress(Misfit):
        if evaluate(condition, slots):
            return
    if isinstance(condition, Junction):
        for part in condition.parts:
            yield from find_lacks(part, slots, filled)
        return
    for side in (condition.left, condition.right):
        if side.slot is not None and is_null(filled.get(side.slot)):
            yield side.slot
        elif side.slot is not None and is_null(_operand_value(side, slots)):
            yield side.text
