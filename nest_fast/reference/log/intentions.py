"""The intentions that await an answer, and what a tuple is to them (Volume 03 §4; ruling 17)."""

from collections.abc import Hashable
from types import EllipsisType
from typing import Literal

from ...rules.envelope import FACT, REGISTRATIONS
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


def part_played(row: Row) -> tuple[Role, Hashable] | None:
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


class Intentions:
    def __init__(self) -> None:
        self.by_identity: dict[Hashable, dict[int, str | None]] = {}  # the key of each offset, oldest first
        self._by_key: dict[str | None, set[int]] = {}

    def enter(self, offset: int, row: Row) -> int | None:
        """Take the next tuple of a log. Returns the offset of the intention that it answers."""
        role, identity = part_played(row) or ("reasoning", None)
        if role == "intention":
            self.by_identity.setdefault(identity, {})[offset] = row.key
            self._by_key.setdefault(row.key, set()).add(offset)
        elif role != "reasoning":
            for answered, key in self.by_identity.get(identity, {}).items():
                if row.key == key or row.kind in REGISTRATIONS:  # which have no key, and so fit any
                    del self.by_identity[identity][answered]
                    self._by_key[key].remove(answered)
                    if not self.by_identity[identity]:
                        del self.by_identity[identity]
                    if not self._by_key[key]:
                        del self._by_key[key]
                    return answered
        return None

    def offsets(self, key: str | EllipsisType | None = ...) -> list[int]:
        return sorted(set().union(*self._by_key.values()) if key is ... else self._by_key.get(key, ()))
