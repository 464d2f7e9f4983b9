"""Intentions that a crash, a defect or a close left behind, and how they get back among the claims that wait."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Literal, get_args

from ..errors import Defect, UsageError
from ..rules.answers import INTENTIONS
from ..rules.envelope import fact
from ..rules.failures import RETRY

if TYPE_CHECKING:
    from types import EllipsisType

    from ..protocol import Emission, WaveTuple
    from .membrane import Membrane

Unanswered = Literal["keep", "discharge", "fail"]


def check_policy(unanswered: str | None) -> None:
    if unanswered is not None and unanswered not in get_args(Unanswered):
        raise ValueError(f"unanswered must be one of {', '.join(map(repr, get_args(Unanswered)))}, not {unanswered!r}")


def abandoned(membrane: Membrane, chosen: Iterable[WaveTuple] | None = None) -> list[WaveTuple]:
    """The unanswered intentions, or those chosen of them, that nothing would take up by itself."""
    offsets = unanswered = set(membrane.engine.unanswered())
    if chosen is not None and (answered := (offsets := {each.offset for each in chosen}) - unanswered):
        raise UsageError(f"offset {min(answered)} holds no unanswered intention")
    return _not_under_way(membrane, offsets)


def requeue(membrane: Membrane, intentions: list[WaveTuple]) -> None:
    """Put intentions among the claims that wait, in log order."""
    takers = membrane.routing.takers
    for intention in intentions:
        if not takers(intention):
            raise Defect(f"no controller answers the {intention.fact_type} at offset {intention.offset}")
    again = [(None, each, takers(each)[0]) for each in intentions]
    membrane.backlog = deque(sorted([*again, *membrane.backlog], key=lambda discharge: discharge[1].offset))


def prepare_retry(membrane: Membrane, key: str | EllipsisType | None) -> list[Emission]:
    """Queue what is abandoned on one key or all, and return a `nest.retry` for each key that needs one (ruling 36)."""
    again = _not_under_way(membrane, membrane.engine.unanswered(key=key))
    keys = dict.fromkeys([*(each.key for each in again), *membrane.engine.failed_keys(key)])
    requeue(membrane, again)
    return [fact(RETRY, {}, each) for each in keys]


def take_up(membrane: Membrane, unstarted: Iterable[int], *, repeat: bool) -> None:
    """After a resume, queue what was never started; and with `repeat`, what is safe to discharge twice (ruling 35)."""
    membrane.sweep()
    requeue(
        membrane, [each for each in map(membrane.engine.log.__getitem__, unstarted) if membrane.routing.takers(each)]
    )
    safe = [each for each in abandoned(membrane) if _is_repeatable(membrane, each)] if repeat else []
    membrane.repeats.update(each.offset for each in safe)
    requeue(membrane, safe)


def withdraw_repeats(membrane: Membrane) -> None:
    membrane.backlog = deque(each for each in membrane.backlog if each[1].offset not in membrane.repeats)
    membrane.repeats.clear()


def never_started(membrane: Membrane, earlier: Collection[int]) -> list[int]:
    """The offsets of the backlog's intentions that no controller has had. `earlier` are a past machine's."""
    fresh = (each for claim, each, _ in membrane.backlog if claim is not None or each.offset in earlier)
    return sorted(each.offset for each in fresh if each.fact_type in INTENTIONS)


def _not_under_way(membrane: Membrane, offsets: Collection[int]) -> list[WaveTuple]:
    if not offsets:
        return []
    membrane.sweep()
    under_way = (*membrane.backlog, *membrane.in_flight.values(), *(each for each, _ in membrane.arrived))
    return [membrane.engine.log[offset] for offset in sorted({*offsets} - {each[1].offset for each in under_way})]


def _is_repeatable(membrane: Membrane, intention: WaveTuple) -> bool:
    tests = (getattr(taker, "is_repeatable", None) for taker in membrane.routing.takers(intention))
    return any(test and test(intention) for test in tests)
