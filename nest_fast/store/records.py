"""How a pipeline differs from the one that a log runs under, in words and as the records of an upgrade."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from ..authoring.collecting import without_paths
from ..rules.envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED, REGISTRATIONS
from ..rules.upgrades import UPGRADE, Conclusion, Declaration, UnitId, conclusion_of, unit_id_of
from ..rules.values import spell
from ..rules.wording import shorten

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Log


class Changes:
    """A pipeline beside the declarations of a log.

    The log cannot show where its first pipeline's records end and a caller's own registrations begin. Only the
    sidecar's `count_at_start` can excuse a further registration.
    """

    def __init__(self, pipeline: Pipeline, declarations: list[Declaration], count_at_start: object) -> None:
        self.pipeline = pipeline
        self.wanted = {(record["kind"], record["payload"]["id"]): record["payload"] for record in pipeline.records}
        opening = [each for each in declarations if UPGRADE not in each.payload]
        upgrades = [each for each in declarations if UPGRADE in each.payload]
        if type(count_at_start) is int and (upgrades or [*map(unit_id_of, opening)] != [*self.wanted]):
            opening = opening[:count_at_start]
        self.count_at_start = len(opening)
        self.history = opening + upgrades
        self.last_upgrade: Conclusion | None = None
        self.in_force: dict[UnitId, Declaration] = {}
        for each in self.history:
            if conclusion := conclusion_of(each.kind, each.payload):
                self.in_force = {unit: self.in_force[unit] for unit in conclusion.order if unit in self.in_force}
                self.last_upgrade = conclusion
            else:
                payload = {name: value for name, value in each.payload.items() if name != UPGRADE}
                self.in_force[unit_id_of(each)] = each._replace(payload=payload)
        self.added = [unit for unit in self.wanted if unit not in self.in_force]
        self.removed = [unit for unit in self.in_force if unit not in self.wanted]
        self.changed = {
            unit: difference
            for unit, payload in self.wanted.items()
            if unit in self.in_force and (difference := _difference(payload, self.in_force[unit].payload, "payload"))
        }

    def __bool__(self) -> bool:
        return bool(self.changed) or [*self.wanted] != [*self.in_force]

    def first_difference(self) -> str | None:
        """That a plain resume refuses. A log of version 0.1 goes on as stored, where a dot is part of a name."""
        for unit in self.changed:
            offset, _, theirs = self.in_force[unit]
            if difference := _difference_but_paths(self.wanted[unit], theirs):
                return f"{title(unit)}, at offset {offset}, differs: {difference}"
        for ours, found in zip_longest(self.wanted, self.in_force):
            if found is None:
                return f"the log lacks {title(ours)}"
            if ours is None:
                return f"the pipeline lacks {title(found)}, at offset {self.in_force[found].offset}"
            if ours != found:
                offset = self.in_force[found].offset
                return f"offset {offset} holds {title(found)}, where the pipeline has {title(ours)}"
        return None

    def records(self, *, forced: bool) -> list[dict[str, Any]]:
        renewed = {*self.added, *self.changed}
        payloads = [(unit[0], {**payload, UPGRADE: True}) for unit, payload in self.wanted.items() if unit in renewed]
        conclusion = Conclusion([*self.wanted], self.removed, forced).payload(self.pipeline.id)
        return [
            {"kind": kind, "key": None, "payload": each} for kind, each in (*payloads, (DESCRIPTOR_DEFINED, conclusion))
        ]


def is_cut_opening(pipeline: Pipeline, log: Log, length: int, count_at_start: object) -> bool:
    """Whether a log is only some of the pipeline's records. Only the sidecar can tell an added record from a crash."""
    if log.start or length == count_at_start or any(each.kind not in REGISTRATIONS for each in log[:length]):
        return False
    records = pipeline.records
    return length < len(records) and not any(
        record["kind"] != each.kind or _difference_but_paths(record["payload"], each.payload.to_dict())
        for record, each in zip(records, log[:length], strict=False)
    )


def title(unit: UnitId) -> str:
    return f"{'knot' if unit[0] == KNOT_DEFINED else 'descriptor'} {unit[1]!r}"


def _difference_but_paths(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    return _difference(without_paths(ours), without_paths(theirs), "payload")


def _difference(ours: Any, theirs: Any, path: str) -> str | None:
    """The first place where two values differ, with `...` for a missing member."""
    parts: Iterable[tuple[Any, Any, str]]
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        parts = ((ours.get(name, ...), theirs.get(name, ...), f"{path}.{name}") for name in {**ours, **theirs})
    elif isinstance(ours, list | tuple) and isinstance(theirs, list) and len(ours) == len(theirs):
        parts = ((item, theirs[at], f"{path}[{at}]") for at, item in enumerate(ours))
    elif ours == theirs and isinstance(ours, bool) == isinstance(theirs, bool):
        return None
    else:
        return f"{path} is {_shown(theirs)} in the log and {_shown(ours)} in the pipeline"
    return next(filter(None, (_difference(*part) for part in parts)), None)


def _shown(value: Any) -> str:
    return "absent" if value is ... else shorten(spell(value).decode())
