"""Every intention of a log joined to its answer, and the tuples that break the protocol (ruling 17)."""

from array import array
from collections.abc import Hashable, Iterable

from ...core_types import Correlation
from ...rules.envelope import FACT, REGISTRATIONS, check_protocol
from ...rules.values import Refusal
from ..json.values import text_member
from .intentions import Intentions, part_played
from .tape import Row

_OWNERS = {"inference.request": "knotId", "service.request": "bindId"}


def correlate(rows: Iterable[tuple[int, Row]]) -> Correlation:
    intentions = Intentions()
    terminals: dict[int, int] = {}
    keys: dict[int, str | None] = {}  # of each intention
    last_answered: dict[Hashable, int] = {}
    sowing: dict[Hashable, bool] = {}  # the last answer began with a stamped tuple, and has had no publication
    faults: list[tuple[int, str, int]] = []
    for offset, row in rows:
        if flaw := _flaw(row):
            faults.append((offset, flaw, -1))
        if (part := part_played(row)) is None:
            continue
        role, identity = part
        oldest, last = next(iter(intentions.by_identity.get(identity, ())), -1), last_answered.get(identity, -1)
        if (answered := intentions.enter(offset, row)) is not None:
            terminals[answered], last_answered[identity], sowing[identity] = offset, answered, role == "stamped"
        elif role == "intention":
            terminals[offset], keys[offset] = -1, row.key
            if oldest >= 0:
                faults.append((offset, "uid_reused", oldest))
        elif oldest == last == -1:
            faults.append((offset, "no_intention", -1))
        elif sowing.get(identity) and role in ("stamped", "publication"):
            if row.kind in REGISTRATIONS or row.key == keys[last]:
                sowing[identity] = role == "stamped"
            else:
                faults.append((offset, "wrong_key", last))
        elif role != "reasoning":
            faults.append((offset, "wrong_key", oldest) if oldest >= 0 else (offset, "second_answer", last))
    return Correlation(array("q", terminals), array("q", terminals.values()), array("q", intentions.offsets()), faults)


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
