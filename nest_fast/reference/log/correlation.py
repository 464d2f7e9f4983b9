"""Intentions joined to their terminal answers (Volume 03 §4; ruling 17)."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterable
from typing import Literal, NamedTuple

from ...core_types import Correlation
from ...rules.envelope import FACT, REGISTRATIONS, check_protocol
from ...rules.values import Refusal
from ..json.values import text_member
from .tape import Row

# "stamped" is a tuple that an unfold sowed; "answer" is any terminal answer that stands alone.
Role = Literal["intention", "answer", "reasoning", "publication", "stamped"]
_PROTOCOL_ROLES: dict[str, Role] = {
    "inference.request": "intention",
    "inference.response": "answer",
    "inference.failed": "answer",
    "inference.reasoning": "reasoning",
    "service.request": "intention",
    "service.failed": "answer",
    "service.reasoning": "reasoning",
}
_OWNERS = {"inference.request": "knotId", "service.request": "bindId"}


class _Intention(NamedTuple):
    offset: int
    key: str | None


class _Thread:
    """The intentions of one identity."""

    def __init__(self) -> None:
        self.open: list[_Intention] = []  # oldest first
        self.last_answered = _Intention(-1, None)
        self.sowing = False  # its last answer began with a stamped tuple, and has had no publication

    def answer(self, row: Row, role: Role) -> tuple[str, _Intention]:
        """The intention that a tuple concerns, and "answers", "continues" or the code of a fault."""

        def on_key(intention: _Intention) -> bool:
            return row.kind in REGISTRATIONS or row.key == intention.key

        if intention := next(filter(on_key, self.open), None):
            self.open.remove(intention)
            self.last_answered, self.sowing = intention, role == "stamped"
            return "answers", intention
        if self.sowing and role != "answer":
            if not on_key(self.last_answered):
                return "wrong_key", self.last_answered
            self.sowing = role == "stamped"
            return "continues", self.last_answered
        return ("wrong_key", self.open[0]) if self.open else ("second_answer", self.last_answered)


def correlate(rows: Iterable[tuple[int, Row]]) -> Correlation:
    threads: dict[Hashable, _Thread] = {}
    terminals: dict[int, int] = {}
    faults: list[tuple[int, str, int]] = []
    for offset, row in rows:
        if flaw := _flaw(row):
            faults.append((offset, flaw, -1))
        if (part := _part_played(row)) is None:
            continue
        role, identity = part
        if role == "intention":
            thread = threads.setdefault(identity, _Thread())
            if thread.open:
                faults.append((offset, "uid_reused", thread.open[0].offset))
            thread.open.append(_Intention(offset, row.key))
            terminals[offset] = -1
        elif identity not in threads:
            faults.append((offset, "no_intention", -1))
        elif role != "reasoning":
            outcome, intention = threads[identity].answer(row, role)
            if outcome == "answers":
                terminals[intention.offset] = offset
            elif outcome != "continues":
                faults.append((offset, outcome, intention.offset))
    unanswered = array("q", (offset for offset, terminal in terminals.items() if terminal < 0))
    return Correlation(array("q", terminals), array("q", terminals.values()), unanswered, faults)


def _flaw(row: Row) -> str | None:
    """The code of a fault that an intention or a response has by itself."""
    fact_type = row.payload["factType"] if row.kind == FACT else None
    if fact_type in _OWNERS and None in (text_member(row.data, "uid"), text_member(row.data, _OWNERS[fact_type])):
        return "no_uid"
    if fact_type == "inference.response":
        try:
            check_protocol({"kind": row.kind, "key": row.key, "payload": row.payload})
        except Refusal:
            return "malformed_response"
    return None


def _part_played(row: Row) -> tuple[Role, Hashable] | None:
    """A tuple's role, and the identity of the intention that it has to do with."""
    if row.kind in REGISTRATIONS:
        return _stamp(row.payload)
    if row.kind != FACT:
        return None
    fact_type, data = row.payload["factType"], row.data
    uid = text_member(data, "uid")
    if not fact_type.startswith(("inference.", "service.")):
        published = uid is not None and text_member(data, "bindId") is not None and "result" in data
        return ("publication", uid) if published else _stamp(data)
    if uid is None or fact_type not in _PROTOCOL_ROLES:
        return None
    if fact_type.startswith("service."):
        return _PROTOCOL_ROLES[fact_type], uid
    knot_id = text_member(data, "knotId")  # winding uids recur across keys
    return None if knot_id is None else (_PROTOCOL_ROLES[fact_type], (row.key, knot_id, uid))


def _stamp(members: object) -> tuple[Role, Hashable] | None:
    uid = text_member(members, "emittedBy")
    return None if uid is None else ("stamped", uid)
