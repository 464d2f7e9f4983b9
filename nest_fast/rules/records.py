"""Registration records (Volume 04 §2), checked and reduced to what a core needs to build a unit.

Members that the specification does not name are ignored, and an optional member that is null is absent.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any, Literal, NamedTuple

from ..limits import MAX_UNIT_PARTS
from .conditions import FALSE, ORDERS, Condition, Field, parse_condition
from .numbers import LongDecimal
from .values import describe, quote, spell

_LARGEST_BUDGET = (1 << 63) - 1  # no counter gets this far, and it fits a native integer
_NUMBER = (int, float)
MAX_EXPIRY_MS = 36_500 * 86_400_000  # a century, so that a deadline stays far inside 64 bits
FIRINGS = ("once", "every", "until_success")
REPORTS = ("every", "edge")
TEXT_REDUCERS = ("latest", "append")  # all that a semantic knot has
NEED_FIELD = ("sum", "min", "max")
REDUCERS = (*TEXT_REDUCERS, "first", "count", *NEED_FIELD)
ORDER_CLAUSES = dict(zip(("lt", "lte", "gt", "gte"), ORDERS, strict=True))
CLOSES_ID = "nest.closes"


class InvalidRecord(Exception):
    """A registration that no unit can be built from."""


class Clause(NamedTuple):
    field: Field
    operator: str  # "in", which `equals` is a case of; "exists"; or an order such as "<="
    values: tuple[Any, ...]  # any number for "in", none for "exists", and one for an order
    wanted: bool  # the outcome with which it holds


class Rule(NamedTuple):
    slot: str
    fact_types: tuple[str, ...]
    reducer: str  # one of REDUCERS
    field: Field | None
    where: tuple[Clause, ...]  # the orders last, so that a fact which another clause turns away is no fault
    distinct: Field | None


class Expiry(NamedTuple):
    after_ms: int
    writes: str


class KnotSpec(NamedTuple):
    id: str
    mode: Literal["deterministic", "local", "through_world"]
    rules: tuple[Rule, ...]
    resets: bool
    edge: bool  # it reports only when its test turns true
    # A deterministic knot's:
    condition: Condition = FALSE
    expiry: Expiry | None = None
    # A semantic knot's:
    evaluate: bool = True
    questions: Sequence[str] = ()
    threshold: int | float = 0
    lane: str | None = None
    budget: int | None = None


class EmitSpec(NamedTuple):
    id: str
    knot: str
    writes: str
    closes: tuple[str, ...] = ()  # the fact types that finish a key; see `closing_payload`


class OperatorSpec(NamedTuple):
    id: str
    on: str | None
    on_as: str
    demands: tuple[tuple[str, str], ...]  # (scope name, knot)
    gates: tuple[tuple[str, int | float], ...]  # (scope name, least grade)
    instruction: str
    schema: dict[str, Any] | None
    emit: dict[str, Any]
    fires: str  # one of FIRINGS


def parse_knot(payload: dict[str, Any]) -> KnotSpec:
    """The knot that a `sys.knot.defined` payload of a bundled strategy defines."""
    knot_id, strategy = payload["id"], payload["strategy"]
    try:
        if strategy == "deterministic":
            return _deterministic(knot_id, _Object(payload, "").child("config"))
        if strategy == "semantic_evaluator":
            return _semantic(knot_id, _Object(payload, "").child("config"))
        raise InvalidRecord(f"unknown strategy {quote(strategy)}")
    except InvalidRecord as error:
        raise InvalidRecord(f"knot {quote(knot_id)}: {error}") from None


def parse_descriptor(payload: dict[str, Any]) -> EmitSpec | OperatorSpec:
    """The descriptor that a `sys.descriptor.defined` payload defines."""
    record = _Object(payload, "")
    try:
        if payload.get("operator") is not None:
            return _operator(payload["id"], record.child("operator"))
        knot, writes = record.need("subscribesTo", str), _written_type(record.child("actionConfig"))
        return EmitSpec(payload["id"], knot, writes, record.texts("closes") if payload["id"] == CLOSES_ID else ())
    except InvalidRecord as error:
        raise InvalidRecord(f"descriptor {quote(payload['id'])}: {error}") from None


def closing_payload(fact_types: list[str]) -> dict[str, Any]:
    """The record of `closes`. To a machine without ruling 33 it is a descriptor that nothing wakes."""
    return {"id": CLOSES_ID, "subscribesTo": CLOSES_ID, "actionConfig": {"writes": "nest.closed"}, "closes": fact_types}


def check_template(emit: dict[str, Any]) -> None:
    """That an `emit` declaration with no `writes` has every part of an unfold. A bind passes it on unread."""
    unfold = _Object(emit, "emit").child("unfold")
    unfold.need("for_each", str)
    unfold.child("knot")
    head, close = unfold.child("head"), unfold.child("close")
    head.need("writes", str)
    head.child("data")
    close.need("id", str)
    close.child("demands_from_items")
    close.child("service")


def rejection(scope_name: str, grade: Any, min_grade: int | float) -> str:
    """The reason of a `bind.rejected` (ruling 13). `grade` is `...` when there is none."""
    return f"gate '{scope_name}': grade {_as_text(grade)} below {_as_text(min_grade)}"


def _as_text(value: Any) -> str:
    if value is ...:
        return "undefined"
    if type(value) is float and value.is_integer() and abs(value) < 1e21:
        return str(int(value))
    return value if type(value) is str else spell(value).decode()


class _Object:
    """An object of a record and the path to it, so that each complaint names its place."""

    def __init__(self, members: Any, path: str) -> None:
        if type(members) is not dict:
            raise InvalidRecord(f"{path} must be an object, found {describe(members)}")
        self.members: dict[str, Any] = members
        self.path = path

    def place(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    def need(self, name: str, *types: type) -> Any:
        if name not in self.members:
            raise InvalidRecord(f"{self.place(name)} is missing")
        value = self.members[name]
        if type(value) is LongDecimal:  # a number by itself is only compared, while a part to pass on keeps its digits
            value = float(value)
        if type(value) not in types:
            raise InvalidRecord(f"{self.place(name)} must be {describe(types[0]())}, found {describe(value)}")
        return value

    def optional(self, name: str, *types: type) -> Any:
        return None if self.members.get(name) is None else self.need(name, *types)

    def choice(self, name: str, *choices: str, required: bool = False) -> str:
        """One of `choices`, of which the first is the default."""
        value: str | None = self.need(name, str) if required else self.optional(name, str)
        if value is not None and value not in choices:
            raise InvalidRecord(f"{self.place(name)} must be one of {', '.join(choices)}, found {quote(value)}")
        return value or choices[0]

    def child(self, name: str) -> _Object:
        return _Object(self.need(name, dict), self.place(name))

    def children(self, name: str, *, required: bool = False) -> Iterator[_Object]:
        items = self.items(name, required=required)
        return (_Object(item, f"{self.place(name)}[{index}]") for index, item in enumerate(items))

    def items(self, name: str, *, required: bool = False) -> list[Any]:
        items: list[Any] = self.need(name, list) if required else self.optional(name, list) or []
        if len(items) > MAX_UNIT_PARTS:
            raise InvalidRecord(f"{self.place(name)} has {len(items)} entries, past the limit of {MAX_UNIT_PARTS}")
        return items

    def texts(self, name: str) -> tuple[str, ...]:
        """An optional list of strings, without repeats."""
        items = self.items(name)
        if any(type(item) is not str for item in items):
            raise InvalidRecord(f"{self.place(name)} must hold only strings")
        return tuple(dict.fromkeys(items))


def _deterministic(knot_id: str, config: _Object) -> KnotSpec:
    wind = config.child("wind")
    rules = _rules(wind, REDUCERS)
    slots: dict[str, None] = {}
    for rule in rules:
        if rule.slot in slots:
            raise InvalidRecord(f"two collect rules fill the slot {quote(rule.slot)}")
        slots[rule.slot] = None
    condition, faults = parse_condition(config.need("condition", str), slots)
    if faults:
        raise InvalidRecord(faults[0])
    return KnotSpec(knot_id, "deterministic", rules, _resets(wind), _edge(wind), condition, _expiry(wind))


def _expiry(wind: _Object) -> Expiry | None:
    if wind.optional("expire", dict) is None:
        return None
    expire = wind.child("expire")
    after_ms = expire.need("after_ms", *_NUMBER)
    if after_ms % 1 or not 0 < after_ms <= MAX_EXPIRY_MS:
        raise InvalidRecord(f"{expire.place('after_ms')} must be a whole number from 1 to {MAX_EXPIRY_MS}")
    return Expiry(int(after_ms), _written_type(expire))


def _written_type(publisher: _Object) -> str:
    writes: str = publisher.need("writes", str)
    if writes == "inference.response":
        raise InvalidRecord("it cannot write inference.response, which needs a state and a grade")
    return writes


def _semantic(knot_id: str, config: _Object) -> KnotSpec:
    wind, condition = config.child("wind"), config.child("condition")
    questions = condition.need("questions", list)
    if any(type(question) is not str for question in questions):
        raise InvalidRecord(f"{condition.place('questions')} must hold only strings")
    budget = wind.optional("budget", *_NUMBER)
    if budget is not None and budget < 0:
        raise InvalidRecord(f"{wind.place('budget')} must not be negative, found {budget}")
    return KnotSpec(
        id=knot_id,
        mode="local" if wind.choice("integrate", "local", "through_world") == "local" else "through_world",
        # To a semantic knot an empty field name is no field (refimpl 03 §4.2).
        rules=tuple(
            rule if rule.field and rule.field.name else rule._replace(field=None)
            for rule in _rules(wind, TEXT_REDUCERS)
        ),
        resets=_resets(wind),
        edge=_edge(wind),
        evaluate=condition.need("evaluate_understanding", bool),
        questions=questions,
        threshold=condition.need("threshold_grade", *_NUMBER),
        lane=wind.optional("lane", str),
        budget=None if budget is None else min(ceil(budget), _LARGEST_BUDGET),
    )


def _resets(wind: _Object) -> bool:
    return wind.choice("reset", "on_ready", "never") == "on_ready"


def _edge(wind: _Object) -> bool:
    return wind.choice("report", *REPORTS) == "edge"


def _rules(wind: _Object, reducers: tuple[str, ...]) -> tuple[Rule, ...]:
    return tuple(_rule(rule, reducers) for rule in wind.children("collect", required=True))


def _rule(rule: _Object, reducers: tuple[str, ...]) -> Rule:
    slot, fact_type = rule.need("as", str), rule.need("match_type", str)
    reducer = rule.choice("reduce", *reducers, "overwrite", required=True)
    field = None if rule.optional("field", str) is None and reducer not in NEED_FIELD else _field(rule)
    clauses = [clause for written in rule.children("where") for clause in _clauses(written)]
    fact_types, distinct = rule.texts("match_types") or (fact_type,), rule.optional("distinct", str)
    if len(fact_types) > 1 and len(fact_types) * len(clauses) > MAX_UNIT_PARTS:
        raise InvalidRecord(f"{rule.path}: its types times its clauses pass the limit of {MAX_UNIT_PARTS}")
    return Rule(
        slot=slot,
        fact_types=fact_types,
        reducer="latest" if reducer == "overwrite" else reducer,
        field=field,
        where=tuple(sorted(clauses, key=lambda clause: clause.operator in ORDERS)),
        distinct=None if distinct is None else Field.dotted(distinct),
    )


def _field(holder: _Object) -> Field:
    """Without `path`, a dot is part of the name, as specified. An unfold may have filled a step with a number."""
    return Field(holder.need("field", str), tuple(map(_as_text, holder.items("path"))))


def _clauses(clause: _Object) -> Iterator[Clause]:
    members = clause.members
    for name in ("equals", "not_equals"):
        if name in members:
            yield Clause(_field(clause), "in", (members[name],), name == "equals")
    for name in ("in", "not_in"):
        if members.get(name) is not None:
            yield Clause(_field(clause), "in", tuple(clause.items(name)), name == "in")
    if members.get("exists") is not None:
        yield Clause(_field(clause), "exists", (), clause.need("exists", bool))
    for name, order in ORDER_CLAUSES.items():
        if members.get(name) is not None:
            yield Clause(_field(clause), order, (clause.need(name, *_NUMBER, str),), True)


def _operator(bind_id: str, operator: _Object) -> OperatorSpec:
    service = operator.child("service")
    on_as = operator.optional("on_as", str)
    return OperatorSpec(
        id=bind_id,
        on=operator.optional("on", str),
        on_as="activation" if on_as is None else on_as,
        demands=tuple((demand.need("as", str), demand.need("knot", str)) for demand in operator.children("demands")),
        gates=tuple((gate.need("scope", str), gate.need("min_grade", *_NUMBER)) for gate in operator.children("gates")),
        instruction=service.need("instruction", str),
        schema=service.optional("schema", dict),
        emit=service.need("emit", dict),
        fires=operator.choice("fires", *FIRINGS),
    )
