"""The rules of Volume 03 that a log can be seen to break."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from heapq import merge
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from ..core_types import LineFault
from ..rules.envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED, check_protocol
from ..rules.values import Refusal, quote
from ..rules.vocabulary import INFERENCE_REQUEST, stamp_of, text_member
from ..rules.wording import printable
from .opening import Logs, Named

if TYPE_CHECKING:
    from ..protocol import Log, WaveTuple


class Finding(NamedTuple):
    """One breach of a rule. docs/readings.md lists the rules."""

    offset: int  # as the log states it; for a line that states none, the offset that was due
    rule: str
    message: str
    line: int | None = None  # of a file, for a line that does not read
    log: str | None = None  # its name, where several are read

    def __str__(self) -> str:
        place = (
            f"{self.log}: " * bool(self.log)
            + f"offset {self.offset}"
            + ("" if self.line is None else f", line {self.line}")
        )
        return printable(f"{place}: {self.rule}: {self.message}")


class _Placed(NamedTuple):
    position: int  # in the log, which differs from the stated offset after a gap
    finding: Finding


def verify(log: Named, *, limit: int | None = None) -> list[Finding]:
    """The first `limit` findings, or all, in log order. Of a file, also every line that `read_log` would refuse."""
    return examine(Logs.of(log), limit)[0]


def examine(logs: Logs, limit: int | None) -> tuple[list[Finding], int]:
    """The findings, and how many tuples were read."""
    findings: list[Finding] = []
    tuples = 0
    for name in logs.names:
        faults = _FirstFaults(limit)
        log = logs.open(name, faults)
        numbering = _Numbering(faults)
        found = _in_order([numbering.damaged_lines, *_breaches(log, numbering.stated, limit)], limit)
        findings += [finding._replace(log=logs.label(name)) for finding in found]
        tuples += len(log)
        del log  # before the next is read
    return findings[:limit], tuples


class _FirstFaults(list[LineFault]):
    """A file may be damaged on each of a billion lines, and only `limit` of them will be reported."""

    def __init__(self, limit: int | None) -> None:
        super().__init__()
        self._limit = limit

    def append(self, fault: LineFault) -> None:
        if self._limit is None or len(self) < self._limit:
            super().append(fault)


class _Numbering:
    """The offsets that a damaged file states, which part from positions at each gap or unread line."""

    def __init__(self, faults: Iterable[LineFault]) -> None:
        self.damaged_lines: list[_Placed] = []
        self._positions, self._shifts = [0], [0]
        for fault in faults:
            due = fault.position + self._shifts[-1]
            offset = due if fault.offset is None else fault.offset
            finding = Finding(offset, "density" if fault.kept else "envelope", fault.cause, fault.line)
            self.damaged_lines.append(_Placed(fault.position, finding))
            self._positions.append(fault.position)
            self._shifts.append((offset if fault.kept else due + 1) - fault.position)

    def stated(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._positions, position) - 1]


def _in_order(sources: Iterable[Iterable[_Placed]], limit: int | None) -> list[Finding]:
    return [placed.finding for placed in islice(merge(*sources, key=attrgetter("position")), limit)]


def _breaches(log: Log, stated: Callable[[int], int], limit: int | None) -> list[Iterator[_Placed]]:
    """The findings of each check, each in log order and worded only when it is reached."""

    def placed(breaches: Iterable[tuple[int, str, str]]) -> Iterator[_Placed]:
        return (_Placed(position, Finding(stated(position), rule, message)) for position, rule, message in breaches)

    checks = (
        _refused(_possibly_keyed(log, KNOT_DEFINED), "registration_key"),
        _refused(_possibly_keyed(log, DESCRIPTOR_DEFINED), "registration_key"),
        _correlation_faults(log, stated, limit),
    )
    return list(map(placed, checks))


def _refused(suspects: Iterable[WaveTuple], rule: str) -> Iterator[tuple[int, str, str]]:
    for suspect in suspects:
        try:
            check_protocol(suspect.to_dict())
        except Refusal as refusal:
            yield suspect.offset, rule, str(refusal)


def _possibly_keyed(log: Log, kind: str) -> Iterable[WaveTuple]:
    registrations = log.select(kind=kind)
    return () if len(registrations.select(key=None)) == len(registrations) else registrations


def _correlation_faults(log: Log, stated: Callable[[int], int], limit: int | None) -> Iterator[tuple[int, str, str]]:
    correlation = log.correlate(limit=None if log.start else limit, pairs=False)

    @cache
    def unanswered() -> dict[tuple[str | None, str | None], int]:
        intentions = (log[offset] for offset in reversed(correlation.unanswered))
        return {_winding(each): each.offset for each in intentions if each.fact_type == INFERENCE_REQUEST}

    for offset, code, intention in correlation.faults:
        if code == "no_intention" and log.start:  # it may have been archived
            continue
        culprit = log[offset]
        if code == "malformed_response":
            yield from _refused([culprit], code)
            continue
        # Winding uids are matched within a key, so an answer on another key seems to have no intention.
        is_winding = code == "no_intention" and (culprit.fact_type or "").startswith("inference.")
        if is_winding and (elsewhere := unanswered().get(_winding(culprit), offset)) < offset:
            code, intention = "wrong_key", elsewhere
        if code == "no_uid":
            complaint = "does not name both its owner and its uid"
        elif code == "no_intention":
            complaint = "answers no intention before it"
        elif code == "uid_reused":
            complaint = f"reuses the uid of the intention at offset {stated(intention)}, which is still open"
        elif code == "second_answer":
            complaint = f"is a second terminal answer to the intention at offset {stated(intention)}"
        else:
            complaint = (
                f"is on {_key(culprit)}, but its intention at offset {stated(intention)} is on {_key(log[intention])}"
            )
        yield offset, code, f"{_name(culprit)} {complaint}"


def _winding(fact: WaveTuple) -> tuple[str | None, str | None]:
    return text_member(fact.data, "knotId"), text_member(fact.data, "uid")


def _name(tuple_: WaveTuple) -> str:
    uid = text_member(tuple_.data, "uid") or stamp_of(tuple_)
    return (tuple_.fact_type or tuple_.kind) + (f" with uid {quote(uid)}" if uid else "")


def _key(tuple_: WaveTuple) -> str:
    return "the null key" if tuple_.key is None else f"key {quote(tuple_.key)}"
