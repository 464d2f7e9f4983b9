"""The wording of what goes wrong in an engine, so that both cores say the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import Defect, EmissionError, UsageError
from ..limits import MAX_DEPTH, MAX_TUPLE_BYTES

RUNAWAY_WINDOW = (
    "runaway window: each expiry starts another episode, and too many fell due at once, so the key's time has jumped. "
    "Check for a wrong date, lengthen `after`, or raise loop_limit (--loop-limit)"
)


class Actor(NamedTuple):
    """A unit, a processor or a controller, as a `nest.failed` fact and a message name it."""

    member: str
    id: str | int
    label: str


class InvalidRegistration(EmissionError, Defect):
    """A record that no unit can be built from. Like any refused emission, it is not committed."""


def knot(knot_id: str) -> Actor:
    return Actor("knotId", knot_id, f"knot {knot_id!r}")


def descriptor(descriptor_id: str) -> Actor:
    return Actor("bindId", descriptor_id, f"descriptor {descriptor_id!r}")


def processor(index: int) -> Actor:
    return Actor("processor", index, f"processor {index}")


def controller(fact_type: str) -> Actor:
    return Actor("controller", fact_type, f"the controller of {fact_type!r}")


def already_running() -> UsageError:
    return UsageError(
        "the machine is already running: it takes one wave at a time, "
        "so a processor, a controller or a second thread cannot enter it"
    )


def no_time(index: int) -> EmissionError:
    return EmissionError(
        index, "$.payload.at", "this pipeline has deadlines, so each fact needs a time: write nest.fact(..., at=WHEN)"
    )


def not_a_key(key: object) -> TypeError:
    return TypeError(f"a key is a string or None, not {key!r}")


def stopped(reason: BaseException) -> Defect:
    return Defect(f"the machine has stopped for good: {in_words(reason)}")


def invalid_registration(index: int, cause: Exception) -> InvalidRegistration:
    return InvalidRegistration(index, "$.payload", f"invalid registration: {cause}")


def forged_failure(index: int) -> EmissionError:
    return EmissionError(index, "$.payload.factType", "only the machine writes nest.failed: choose another type")


def in_words(error: BaseException) -> str:
    return str(error) or type(error).__name__


def raised(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:  # its `__str__` is a user's code too
        return type(error).__name__


def runaway(stations: Sequence[Actor], is_ring: bool, loop_limit: int) -> str:
    what = f"{_route(stations)} keeps multiplying"
    if is_ring:
        what = f"{_route([*stations, stations[0]])} keeps feeding itself"
    return f"runaway wave: {what}. If it does end, raise loop_limit (--loop-limit), now {loop_limit}"


def oversized(too_deep: bool, ring: Sequence[Actor]) -> str:
    """Why a unit cannot derive a tuple that could not be read back."""
    excess = f"nested deeper than {MAX_DEPTH} levels" if too_deep else f"larger than {MAX_TUPLE_BYTES >> 20} MiB"
    if not ring:
        return f"it would commit a tuple {excess}"
    return (
        f"runaway wave: {_route([*ring, ring[0]])} keeps feeding itself, and it would commit a tuple {excess}. "
        "Raising loop_limit (--loop-limit) allows more laps, but not such a tuple"
    )


def not_reproduced(offset: int, found: bytes, derived: bytes | None, faults: Sequence[Defect]) -> Defect:
    """`found` and `derived` are emissions in wire spelling. `faults` are those that the log does not show."""
    instead = "derives no such tuple" if derived is None else f"derives {_excerpt(derived, found)}"
    if faults and faults[0].failure:
        instead = f"fails on offset {faults[0].offset}: {faults[0].failure['reason']}"
    defect = Defect(
        f"this assembly could not have produced the log: offset {offset} holds "
        f"{_excerpt(found, derived or b'')}, where it {instead}"
    )
    defect.__cause__ = faults[0].__cause__ if faults else None
    return defect


def _route(stations: Sequence[Actor]) -> str:
    labels = [station.label for station in stations]
    return " -> ".join(labels if len(labels) <= 12 else [*labels[:8], "...", *labels[-3:]])


def _excerpt(line: bytes, other: bytes, width: int = 240) -> str:
    """The part of `line` around its first difference from `other`."""
    differs_at = next((at for at, (ours, theirs) in enumerate(zip(line, other, strict=False)) if ours != theirs), 0)
    start = max(0, differs_at - width * 2 // 3)
    text = line[start : start + width].decode(errors="ignore")
    return f"{'...' if start else ''}{text}{'...' if start + width < len(line) else ''}"


def no_integrator(pipeline_id: str, knot_ids: Sequence[str]) -> UsageError:
    knots = ", ".join(map(repr, knot_ids))
    return UsageError(
        f"pipeline {pipeline_id!r} needs an integrator to grade {knots}. "
        "Pass integrator=FUNCTION (--integrator MODULE:FUNCTION), or write `integrate: through_world` to ask a model. "
        "The specification's demonstration, which grades Russian keywords, is integrator=nest.demo_integrator (--stub)"
    )
