"""What the checkpoints of both cores share. docs/files.md describes the format."""

from collections.abc import Iterable
from typing import Any

from ..core_types import Survey
from ..errors import Defect, UsageError
from .defects import raised
from .values import Refusal, plain_value, read_exactly

LOOSE = -1  # in place of the bits of a run: entries in any order, with no directory
# What is counted on the keys at rest: some fields of a Survey; and the keys that are not closed and have a unit's cell.
SURVEYED = ("absorbed", "uncollected", "late", "late_answers", "failed", "closed")
TOTALS = (*SURVEYED, "holders")
MIXERS = (0x9E3779B97F4A7C15, 0xE7037ED1A0B428DB)  # of the hash that places keys and checks buckets


class BadCheckpoint(Defect):
    """No machine like this one wrote these bytes."""


def unsound() -> BadCheckpoint:
    return BadCheckpoint("the checkpoint is damaged, or belongs to another machine")


def not_now() -> UsageError:
    return UsageError("the engine cannot be checkpointed: it is in a run, or a strategy lacks `save` and `restore`")


def value_of(spelling: bytes) -> Any:
    try:
        return plain_value(read_exactly(spelling))
    except (ValueError, RecursionError, Refusal):
        raise unsound() from None


def unrestored(knot_id: str, error: Exception) -> BadCheckpoint:
    return BadCheckpoint(f"knot {knot_id!r} cannot restore what it saved in a checkpoint: {raised(error)}")


def with_totals(survey: Survey, totals: Iterable[int]) -> Survey:
    more: dict[str, Any] = {name: getattr(survey, name) + total for name, total in zip(SURVEYED, totals, strict=False)}
    return survey._replace(**more)


def can_save(python_code: object) -> bool:
    """Whether a processor, or a clew of a strategy, can go into a checkpoint."""
    return callable(getattr(python_code, "save", None)) and callable(getattr(python_code, "restore", None))
