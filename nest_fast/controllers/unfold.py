"""Sowing knots, a closing bind and head facts from a template and a result (Volume 06 §7)."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

from ..authoring.limits import MAX_UNFOLD_BYTES, MAX_UNFOLD_ITEMS
from ..authoring.placeholders import PLACEHOLDER
from ..errors import Defect, EmissionError, ServiceError
from ..rules.envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED, checked_emission, fact
from ..rules.records import InvalidRecord, check_template, parse_descriptor, parse_knot
from ..rules.values import plain_value, spell

if TYPE_CHECKING:
    from ..protocol import Emission, Record

MOST_TEMPLATES = 64  # kept compiled

_Fill: TypeAlias = "Callable[[_Filling], Any]"
_templates: dict[bytes, _Template] = {}  # by the spelling of their `emit`


def unfold(request: Record, key: str | None, result: dict[str, Any]) -> list[Emission]:
    """The whole batch, or a `ServiceError` if this result cannot make a valid one."""
    emit = request["emit"]
    template = _templates.get(spelled := emit.to_json())
    if template is None:
        if len(_templates) >= MOST_TEMPLATES:
            _templates.clear()
        template = _templates[spelled] = _Template(plain_value(emit))
    return template.sow(request, key, result)


class _Template:
    """An unfold, read once for all the results that it will take."""

    def __init__(self, emit: dict[str, Any]) -> None:
        try:
            check_template(emit)
        except InvalidRecord as error:
            raise Defect(f"the request declares neither 'writes' nor a whole unfold: {error}") from None
        declared = emit["unfold"]
        close, head = declared["close"], declared["head"]
        parts = [declared["knot"], close["demands_from_items"], head["data"]]
        self._for_each, self._writes = declared["for_each"], head["writes"]
        self._item_size = len(spell(parts))
        self._fill_item = _compiled(parts)
        self._bind_id = close["id"]
        self._bind_rest = {name: close[name] for name in ("gates", "fires", "service") if name in close}
        self._takes_text = False  # whether a batch that was filled only with text has been found sound
        self._is_regular = _depends_only_on_index([_less_questions(declared["knot"]), close["demands_from_items"]])
        self._sound_items = 0  # if so, the most items that such a batch has had

    def sow(self, request: Record, key: str | None, result: dict[str, Any]) -> list[Emission]:
        items = result.get(self._for_each)
        if not isinstance(items, list) or not items:
            raise ServiceError(f"cannot unfold: result.{self._for_each} must be a non-empty array")
        if len(items) > MAX_UNFOLD_ITEMS:
            raise ServiceError(f"cannot unfold: {len(items):,} items are more than the limit of {MAX_UNFOLD_ITEMS:,}")
        filling = _Filling(request["scope"])
        filling.spend(self._item_size * len(items))
        filled = [self._fill_item(filling.at(index, item)) for index, item in enumerate(items, start=1)]
        knots, demands, heads = zip(*filled, strict=True)

        closing = {"id": self._bind_id, "operator": {"demands": list(demands), **self._bind_rest}}
        batch: list[Emission] = [{"kind": KNOT_DEFINED, "key": None, "payload": knot} for knot in knots]
        batch.append({"kind": DESCRIPTOR_DEFINED, "key": None, "payload": closing})
        batch += [fact(self._writes, data, key) for data in heads]
        self._check(batch, len(items), filling.only_text)
        uid = request["uid"]
        for members in (*knots, closing, *heads):
            members.pop("emittedBy", None)  # so that the stamp comes last
            members["emittedBy"] = uid
        return batch

    def _check(self, batch: list[Emission], knot_count: int, only_text: bool) -> None:
        """The engine would refuse a bad batch as a defect, and here the world's answer is to blame."""
        # Text cannot change the shape of an emission, so one such batch speaks for all.
        shape_is_sound = only_text and self._takes_text
        if shape_is_sound and self._is_regular and knot_count <= self._sound_items:
            return
        sown: set[str] = set()
        for index, emission in enumerate(batch[: knot_count + 1] if shape_is_sound else batch):
            payload = emission["payload"]
            try:
                if not shape_is_sound:
                    checked_emission(emission, index)
                if index == knot_count:
                    parse_descriptor(payload)
                elif index < knot_count:
                    parse_knot(payload)
                    if payload["id"] in sown:
                        raise InvalidRecord(f"knot {payload['id']!r} is sown twice")
                    sown.add(payload["id"])
            except EmissionError as error:
                raise ServiceError(f"cannot unfold: {error}") from None
            except InvalidRecord as error:
                place = f"item {index + 1}" if index < knot_count else "the closing bind"
                raise ServiceError(f"cannot unfold {place}: {error}") from None
        if only_text:
            self._takes_text, self._sound_items = True, max(self._sound_items, knot_count)


def _less_questions(knot: Any) -> object:
    """Any text will do for a question."""
    with suppress(KeyError, TypeError):
        return {**knot, "config": {**knot["config"], "condition": {**knot["config"]["condition"], "questions": []}}}
    return knot


def _depends_only_on_index(template: object) -> bool:
    return set(PLACEHOLDER.findall(spell(template).decode())) <= {"index"}


def _compiled(template: object) -> _Fill:
    """A function that makes a fresh copy of `template`, with its placeholders filled."""
    if isinstance(template, (dict, list)):
        places = template.items() if isinstance(template, dict) else enumerate(template)
        holes = [(place, _compiled(part)) for place, part in places if _is_made_afresh(part)]

        def fill(filling: _Filling) -> Any:
            made = template.copy()
            for place, fill_part in holes:
                made[place] = fill_part(filling)
            return made

        return fill
    first, *rest = PLACEHOLDER.split(str(template))
    steps = [(path.split("."), literal) for path, literal in zip(rest[::2], rest[1::2], strict=True)]
    if not first and rest[1:] == [""]:
        return lambda filling: filling.value(steps[0][0])
    if set(rest[::2]) == {"index"}:  # the usual case, and it needs no more room than the template took
        literals = [first, *rest[1::2]]
        return lambda filling: str(filling.index).join(literals)
    return lambda filling: first + "".join([filling.text(path) + literal for path, literal in steps])


def _is_made_afresh(part: object) -> bool:
    return isinstance(part, (dict, list)) or (isinstance(part, str) and bool(PLACEHOLDER.search(part)))


class _Filling:
    """What the placeholders of one unfold stand for. It stops before they pass the limit on size."""

    def __init__(self, scope: Record) -> None:
        self.index = 0
        self.only_text = True  # every whole placeholder but `{index}` has stood for a string
        self._scope = scope
        self._context: dict[str, Any] = {}
        self._room = MAX_UNFOLD_BYTES

    def at(self, index: int, item: object) -> _Filling:
        self.index = self._context["index"] = index
        self._context["item"] = item
        return self

    def spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise ServiceError(f"cannot unfold: it would sow more than the limit of {MAX_UNFOLD_BYTES >> 20} MiB")

    def value(self, path: list[str]) -> Any:
        value, _ = self._resolve(path)
        self.only_text &= type(value) is str or path[0] == "index"
        return value

    def text(self, path: list[str]) -> str:
        value, spelled = self._resolve(path)
        return value if isinstance(value, str) else spelled.decode()

    def _resolve(self, path: list[str]) -> tuple[Any, bytes]:
        if path[0] not in self._context:
            self._context["scope"] = plain_value(self._scope)
        value: Any = self._context
        for name in path:
            if not isinstance(value, dict) or name not in value:
                placeholder = "{" + ".".join(path) + "}"
                raise ServiceError(f"cannot unfold item {self.index}: placeholder '{placeholder}' resolved to nothing")
            value = value[name]
        spelled = spell(value)
        self.spend(len(spelled))
        return value, spelled
