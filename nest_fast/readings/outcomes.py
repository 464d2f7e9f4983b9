"""What became of one intention."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core_types import Correlation
from ..rules.values import spell
from ..rules.vocabulary import INFERENCE_FAILED, SERVICE_FAILED, member, number_member, stamp_of, text_member
from ..rules.wording import PREVIEW_CHARACTERS, shorten, size_label
from .scanning import Array

if TYPE_CHECKING:
    from ..protocol import Log, WaveTuple

SPELLED_BYTES = 64 << 10  # a larger tuple is not spelled out for the sake of a preview
SOWN_LISTED = 100


class Tact(NamedTuple):
    """One round trip of a knot through the world. The members named after tuples are offsets."""

    uid: str | None
    request: int
    answer: int | None = None
    grade: int | float | None = None
    failure: str | None = None  # the reason, when the answer is `inference.failed`
    reasoning: int | None = None


class FiringEnd(NamedTuple):
    """How one firing of a bind ended."""

    kind: str  # "published", "unfolded", "rejected", "failed" or "pending"; of a clew, "expired"
    offset: int  # where the outcome begins; of the request, while it is pending
    detail: str = ""  # the fact type published, or the reason
    uid: str | None = None
    request: int | None = None
    reasoning: int | None = None
    result: str | None = None  # a preview
    sown: tuple[str, ...] = ()  # the knots of an unfold, then its closing bind
    heads: tuple[int, ...] = ()  # the offsets of an unfold's head facts
    instruction: str | None = None  # of the request


def preview(tuple_: WaveTuple, *path: str) -> str:
    """The start of what lies at `path` in the payload: a semantic state as text, anything else as JSON."""
    if tuple_.wire_size > SPELLED_BYTES:
        return f"({size_label(tuple_.wire_size)})"
    value = member(tuple_.payload, *path)
    state = text_member(value, "state") if isinstance(value, Mapping) and "grade" in value else None
    # UTF-8 takes at most four bytes a character.
    return shorten(spell(value)[: 4 * PREVIEW_CHARACTERS + 4].decode(errors="ignore") if state is None else state)


class Exchanges:
    """The intentions of a log, by offset."""

    def __init__(self, correlation: Correlation) -> None:
        self._offsets = np.asarray(correlation.intentions, np.int64)
        self._terminals = np.asarray(correlation.terminals, np.int64)

    def terminals_of(self, requests: Array) -> Array:
        """Where the answer to each request begins, or -1. A request that lacks its uid is no intention."""
        if not len(self._offsets):
            return np.full(len(requests), -1)
        found = np.minimum(np.searchsorted(self._offsets, requests), len(self._offsets) - 1)
        return np.where(self._offsets[found] == requests, self._terminals[found], -1)

    def tact(self, log: Log, request: int, reasoning: Sequence[int]) -> Tact:
        """`reasoning` has the offsets of reasoning facts of the same knot and key."""
        uid, answer, reasoned = self._thread(log, request, reasoning)
        if answer is None:
            return Tact(uid, request, reasoning=reasoned)
        failure = reason_of(answer) if answer.fact_type == INFERENCE_FAILED else None
        return Tact(uid, request, answer.offset, number_member(answer.data, "grade"), failure, reasoned)

    def outcome(self, log: Log, request: int, reasoning: Sequence[int]) -> FiringEnd:
        uid, answer, reasoned = self._thread(log, request, reasoning)
        instruction = text_member(log[request].data, "instruction")
        pending = FiringEnd("pending", request, uid=uid, request=request, reasoning=reasoned, instruction=instruction)
        if answer is None:
            return pending
        ended = pending._replace(offset=answer.offset)
        if answer.fact_type == SERVICE_FAILED:
            return ended._replace(kind="failed", detail=reason_of(answer))
        if uid is None or stamp_of(answer) != uid:
            result = preview(answer, "data", "result")
            return ended._replace(kind="published", detail=answer.fact_type or "", result=result)
        batch = []
        for tuple_ in log[answer.offset : answer.offset + 2 * SOWN_LISTED]:
            if stamp_of(tuple_) != uid:
                break
            batch.append(tuple_)
        return ended._replace(
            kind="unfolded",
            sown=tuple(text_member(record.payload, "id") or "" for record in batch if record.data is None),
            heads=tuple(head.offset for head in batch if head.data is not None),
        )

    def _thread(
        self, log: Log, request: int, reasoning: Sequence[int]
    ) -> tuple[str | None, WaveTuple | None, int | None]:
        """An intention's uid, its terminal answer and its reasoning."""
        uid = text_member(log[request].data, "uid")
        found = int(self._offsets.searchsorted(request))
        terminal = int(self._terminals[found]) if request in self._offsets[found : found + 1].tolist() else -1
        # A winding uid recurs, so reasoning is this intention's only up to the batch of its answer.
        last = log.stop if terminal < 0 else terminal + 1
        later = (offset for offset in reasoning if request < offset <= last)
        reasoned = next((offset for offset in later if text_member(log[offset].data, "uid") == uid), None)
        return uid, None if terminal < 0 else log[terminal], reasoned


def reason_of(failure: WaveTuple) -> str:
    return shorten(text_member(failure.data, "reason") or "")
