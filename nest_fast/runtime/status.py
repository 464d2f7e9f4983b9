"""What one key is waiting for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..core_types import KeyState, OpenState
    from ..protocol import Log, WaveTuple

UNKNOWN: KeyState = [], (), False  # of a key that has had no fact


class Status:
    """What was open on a key at one moment. Each list has the oldest first."""

    __slots__ = ("_log", "_state", "key")

    def __init__(self, key: str | None, state: KeyState, log: Log) -> None:
        self.key = key
        self._state = state
        self._log = log

    @property
    def waiting(self) -> list[OpenState]:
        """Clews that hold facts but are not ready."""
        return self._in_state("waiting")

    @property
    def open_rendezvous(self) -> list[OpenState]:
        """Binds that have gathered part of their scope."""
        return self._in_state("open_rendezvous")

    @property
    def stalled(self) -> list[OpenState]:
        """Clews that cannot go on: their intention failed, or their budget is spent."""
        return self._in_state("stalled")

    @property
    def unanswered(self) -> list[WaveTuple]:
        """Intentions with no terminal answer, whether in flight or left by a crash or a defect."""
        return [self._log[offset] for offset in self._state[1]]

    @property
    def failed(self) -> list[OpenState]:
        """Intentions that failed and have had no new attempt, and units that met a fault."""
        return [each for each in self._state[0] if "failed" in (each.state, each.reason)]

    @property
    def closed(self) -> bool:
        return self._state[2]

    @property
    def deadline(self) -> int | None:
        """The key's next, in milliseconds since 1970 UTC."""
        return min((each.deadline for each in self._state[0] if each.deadline is not None), default=None)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON. An intention is given by its owner, uid and offset, without its data."""
        lists = {
            name: [{**each._asdict(), "lacks": list(each.lacks)} for each in getattr(self, name)]
            for name in ("waiting", "open_rendezvous", "stalled", "failed")
        }
        unanswered = [_named(each) for each in self.unanswered]
        return {"key": self.key, **lists, "unanswered": unanswered, "closed": self.closed, "deadline": self.deadline}

    def _in_state(self, state: str) -> list[OpenState]:
        return [entry for entry in self._state[0] if entry.state == state]

    def _notes(self) -> list[str]:
        entries = [*self.waiting, *self.open_rendezvous, *dict.fromkeys([*self.stalled, *self.failed])]
        notes = [f"{entry.state} {entry.unit!r}" for entry in entries]
        return notes + [f"unanswered {_named(each)['uid']!r}" for each in self.unanswered] + ["closed"] * self.closed

    def __eq__(self, other: object) -> bool:
        return self.to_dict() == other.to_dict() if type(self) is type(other) is Status else self is other

    def __repr__(self) -> str:
        return f"<Status of key {self.key!r}: {', '.join(self._notes()) or 'nothing open'}>"


def _named(intention: Any) -> dict[str, Any]:
    data = intention.payload["data"]
    return {"unit": data.get("bindId", data.get("knotId")), "uid": data["uid"], "since": intention.offset}
