"""The wording of what stops an engine, so that both cores say the same."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import Defect, UsageError
from ..limits import MAX_DEPTH, MAX_TUPLE_BYTES


def knot_label(knot_id: str) -> str:
    return f"knot {knot_id!r}"


def descriptor_label(descriptor_id: str) -> str:
    return f"descriptor {descriptor_id!r}"


def processor_label(index: int) -> str:
    return f"processor {index}"


def controller_label(fact_type: str) -> str:
    return f"the controller of {fact_type!r}"


def already_running() -> UsageError:
    return UsageError(
        "the machine is already running: it takes one wave at a time, "
        "so a processor, a controller or a second thread cannot enter it"
    )


def not_a_key(key: object) -> TypeError:
    return TypeError(f"a key is a string or None, not {key!r}")


def stopped(reason: BaseException) -> Defect:
    return Defect(f"the machine has stopped for good: {str(reason) or type(reason).__name__}")


def invalid_registration(offset: int, cause: str) -> Defect:
    return Defect(f"invalid registration at offset {offset}: {cause}")


def callback_failed(label: str, offset: int, error: BaseException) -> Defect:
    return Defect(f"{label} failed at offset {offset}: {type(error).__name__}: {error}")


def runaway(cycle: Sequence[str], loop_limit: int) -> Defect:
    return Defect(
        f"runaway wave: {_ring(cycle)} keeps feeding itself. If the loop does end, "
        f"raise loop_limit (--loop-limit), now {loop_limit}"
    )


def oversized(label: str, offset: int, too_deep: bool, cycle: Sequence[str]) -> Defect:
    """`label` would derive, from the tuple at `offset`, one that could not be read back."""
    excess = f"nested deeper than {MAX_DEPTH} levels" if too_deep else f"larger than {MAX_TUPLE_BYTES >> 20} MiB"
    message = f"at offset {offset}, {label} would commit a tuple {excess}"
    if cycle:
        message = (
            f"runaway wave: {_ring(cycle)} keeps feeding itself, and {message}. "
            "Raising loop_limit (--loop-limit) allows more laps, but not such a tuple"
        )
    return Defect(message)


def not_reproduced(offset: int, found: bytes, derived: bytes | None) -> Defect:
    """Both are emissions in wire spelling, with no offset and no newline."""
    instead = "derives no such tuple" if derived is None else f"derives {_excerpt(derived, found)}"
    return Defect(
        f"this assembly could not have produced the log: offset {offset} holds "
        f"{_excerpt(found, derived or b'')}, where it {instead}"
    )


def _ring(cycle: Sequence[str]) -> str:
    return " -> ".join([*cycle, cycle[0]])


def _excerpt(line: bytes, other: bytes, width: int = 240) -> str:
    """The part of `line` around its first difference from `other`."""
    differs_at = next((at for at, (ours, theirs) in enumerate(zip(line, other, strict=False)) if ours != theirs), 0)
    start = max(0, differs_at - width * 2 // 3)
    text = line[start : start + width].decode(errors="ignore")
    return f"{'...' if start else ''}{text}{'...' if start + width < len(line) else ''}"
