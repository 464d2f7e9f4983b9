"""What a call says of the keys that failed in it (ruling 22)."""

from __future__ import annotations

from ..errors import Defect

NAMED_FAULTS = 10


def reported(faults: list[Defect], error: BaseException | None = None) -> BaseException:
    """Empty an engine's `faults` into the error that ends the call: `error`, or else a `Defect` of their own."""
    taken, faults[:] = faults[:], []
    lines = [str(fault) for fault in taken[:NAMED_FAULTS]]
    if len(taken) > NAMED_FAULTS:
        lines.append(f"and {len(taken) - NAMED_FAULTS:,} more")
    if error is None:
        error = Defect(lines[0] if len(lines) == 1 else "\n  ".join([f"{len(taken):,} faults:", *lines]))
        error.__cause__ = taken[0].__cause__
        error.key, error.offset = taken[0].key, taken[0].offset
    else:
        error.add_note("\n  ".join(["Keys that failed before that:", *lines]))
    if isinstance(error, Defect):
        error.faults = taken
    return error
