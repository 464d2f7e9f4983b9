"""Sowing knots, a closing bind and head facts from a template and a result (Volume 06 §7)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..authoring.limits import MAX_UNFOLD_BYTES, MAX_UNFOLD_ITEMS
from ..authoring.placeholders import PLACEHOLDER
from ..errors import Defect, EmissionError, ServiceError
from ..rules.envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED, checked_emission, fact
from ..rules.records import InvalidRecord, check_template, parse_descriptor, parse_knot
from ..rules.values import spell

if TYPE_CHECKING:
    from ..protocol import Emission, Record


def unfold(request: Record, key: str | None, result: dict[str, Any]) -> list[Emission]:
    """The whole batch, or a `ServiceError` if this result cannot make a valid one."""
    template = _template(request)
    items = result.get(template["for_each"])
    if not isinstance(items, list) or not items:
        raise ServiceError(f"cannot unfold: result.{template['for_each']} must be a non-empty array")
    if len(items) > MAX_UNFOLD_ITEMS:
        raise ServiceError(f"cannot unfold: {len(items):,} items are more than the limit of {MAX_UNFOLD_ITEMS:,}")

    uid, close, head = request["uid"], template["close"], template["head"]
    parts = [template["knot"], close["demands_from_items"], head["data"]]
    filler = _Filler(request["scope"].to_dict())
    filler.spend(len(spell(parts)) * len(items))
    filled = (filler.fill_for(index, item, parts) for index, item in enumerate(items, start=1))
    knots, demands, heads = zip(*filled, strict=True)

    operator = {"demands": list(demands), **{name: close[name] for name in ("gates", "service") if name in close}}
    closing = {"id": close["id"], "operator": operator}
    batch: list[Emission] = [
        *({"kind": KNOT_DEFINED, "key": None, "payload": _stamped(knot, uid)} for knot in knots),
        {"kind": DESCRIPTOR_DEFINED, "key": None, "payload": _stamped(closing, uid)},
        *(fact(head["writes"], _stamped(data, uid), key) for data in heads),
    ]
    _check(batch, len(items))
    return batch


def _template(request: Record) -> dict[str, Any]:
    emit = request["emit"].to_dict()
    try:
        check_template(emit)
    except InvalidRecord as error:
        raise Defect(f"the request declares neither 'writes' nor a whole unfold: {error}") from None
    template: dict[str, Any] = emit["unfold"]
    return template


def _stamped(members: dict[str, Any], uid: str) -> dict[str, Any]:
    members.pop("emittedBy", None)  # so that the stamp comes last
    members["emittedBy"] = uid
    return members


def _check(batch: list[Emission], knot_count: int) -> None:
    """An invalid registration would stop the machine for good, and here the world's answer is to blame."""
    sown: set[str] = set()
    for index, emission in enumerate(batch):
        place = f"item {index + 1}" if index < knot_count else "the closing bind"
        try:
            payload = checked_emission(emission, index)["payload"]
            if index == knot_count:
                parse_descriptor(payload)
            elif index < knot_count:
                knot_id = parse_knot(payload).id
                if knot_id in sown:
                    raise InvalidRecord(f"knot {knot_id!r} is sown twice")
                sown.add(knot_id)
        except EmissionError as error:
            raise ServiceError(f"cannot unfold: {error}") from None
        except InvalidRecord as error:
            raise ServiceError(f"cannot unfold {place}: {error}") from None


class _Filler:
    """Fills placeholders, and stops before what it has made passes the limit on size."""

    def __init__(self, scope: dict[str, Any]) -> None:
        self._context: dict[str, Any] = {"scope": scope}
        self._room = MAX_UNFOLD_BYTES

    def spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise ServiceError(f"cannot unfold: it would sow more than the limit of {MAX_UNFOLD_BYTES >> 20} MiB")

    def fill_for(self, index: int, item: object, template: object) -> Any:
        self._context.update(index=index, item=item)
        return self._fill(template)

    def _fill(self, template: object) -> Any:
        if isinstance(template, dict):
            return {name: self._fill(member) for name, member in template.items()}
        if isinstance(template, list):
            return [self._fill(member) for member in template]
        if not isinstance(template, str):
            return template
        if whole := PLACEHOLDER.fullmatch(template):
            return self._resolve(whole[1])
        return PLACEHOLDER.sub(lambda found: self._text(found[1]), template)

    def _text(self, path: str) -> str:
        value = self._resolve(path)
        return value if isinstance(value, str) else spell(value).decode()

    def _resolve(self, path: str) -> Any:
        value: Any = self._context
        for name in path.split("."):
            if not isinstance(value, dict) or name not in value:
                raise ServiceError(
                    f"cannot unfold item {self._context['index']}: placeholder '{{{path}}}' resolved to nothing"
                )
            value = value[name]
        self.spend(len(spell(value)))
        return value
