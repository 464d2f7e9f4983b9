"""Warnings about a pipeline that compiles, but may not do what its author meant (Volume 10 §10)."""

from __future__ import annotations

from typing import Any

from ..rules.conditions import FALSE, Junction, Test, parse_condition, tests_in
from ..rules.messages import suggestion
from ..rules.records import NEED_FIELD
from ..rules.values import describe
from .figure import Figure, FigureBind, FigureKnot
from .flow import review_flow
from .knots import DETERMINISTIC, SEMANTIC
from .placeholders import first_index

_KINDS = {"count": "a number", "sum": "a number", "append": "an array"}


def review(figure: Figure) -> None:
    review_flow(figure)
    by_id = {knot.id: knot for knot in figure.knots}
    for knot in figure.knots:
        _review_knot(knot)
        if knot.sower is not None:
            _review_sown(knot, figure)
    for bind in figure.binds:
        _review_bind(bind, by_id)


def _review_knot(knot: FigureKnot) -> None:
    if knot.is_bundled:
        _review_reporting(knot)
    if knot.strategy == DETERMINISTIC:
        _review_condition(knot)
    if knot.strategy == SEMANTIC:
        _review_semantic(knot)


def _review_reporting(knot: FigureKnot) -> None:
    wind = knot.config["wind"]
    keeps = wind.get("reset") == "never"
    if "report" in wind and not keeps:
        knot.node["wind"]["report"].warn("has no effect without 'reset: never', since each reset arms it again")
    elif "report" in wind and knot.through_world:
        knot.node["wind"]["report"].warn("a clew is not ready while a request is in flight, so each answer is an edge")
    # A through_world clew hands its texts on with each request, and a window is emptied, so neither piles up.
    if not keeps or "report" in wind or knot.through_world or knot.config["condition"] == "false":
        return
    for rule in knot.rules:
        if rule["reduce"].value == "append":
            rule["reduce"].warn(
                f"under 'reset: never', each readiness of knot {knot.id!r} repeats all that {rule['as'].value!r} "
                "holds, so the log grows with the square of a key's facts; "
                "let it reset, write 'report: edge', or keep a count, a sum or the latest value"
            )


def _review_condition(knot: FigureKnot) -> None:
    node = knot.node["condition"]
    rules = {rule["as"]: rule for rule in knot.config["wind"]["collect"]}
    condition, _ = parse_condition(knot.config["condition"], rules)
    if condition == FALSE and knot.expiry_type is None:
        node.warn("this knot is never ready, and without 'wind.expire' it publishes nothing")
    required = condition.parts if isinstance(condition, Junction) and condition.needs_all else ()
    outcomes: dict[tuple[str, str, str], bool] = {}
    for test in (part for part in required if isinstance(part, Test)):
        if outcomes.setdefault((test.left.text, test.operator, test.right.text), test.wanted) != test.wanted:
            node.warn(f"it needs {test.left.text!r} both to pass a test and to fail it, so this knot is never ready")
    for doubt in dict.fromkeys(filter(None, (_doubt(test, rules) for test in tests_in(condition)))):
        node.warn(doubt)


def _doubt(test: Test, rules: dict[str, dict[str, Any]]) -> str | None:
    """Why a comparison cannot mean what it seems to, as far as the reducers tell the types of its sides."""
    kinds = []
    for side in (test.left, test.right):
        rule = rules.get(side.slot or "")
        kind = describe(side.literal) if rule is None else _KINDS.get(rule["reduce"])
        if rule is not None and side.field is not None and (kind or rule["reduce"] in NEED_FIELD):
            return f"{side.text!r} is always null: {rule['reduce']!r} leaves no members in {side.slot!r}"
        if rule is not None and rule["reduce"] == "count" and "null" in (test.left.text, test.right.text):
            return f"a count is never null; write '{side.text} > 0'"
        is_whole_data = rule is not None and "field" not in rule and side.field is None
        kinds.append(kind or ("an object" if is_whole_data else None))
    known, sides = set(filter(None, kinds)), f"{test.left.text!r} and {test.right.text!r}"
    if "null" in known:
        return None if test.operator == "==" else f"{sides} are never in order, since null is not"
    is_mismatch = len(known) > 1 or bool(known & {"an object", "an array"})
    if test.operator == "==":
        return f"{sides} are never equal, with {' and '.join(sorted(known))} to compare" if is_mismatch else None
    if is_mismatch or "a boolean" in known:
        return f"{sides} cannot be ordered, with {' and '.join(sorted(known))} to compare, so each key will fail"
    return None


def _review_semantic(knot: FigureKnot) -> None:
    wind, threshold = knot.node["wind"], knot.node["condition"]["threshold_grade"]
    feeds_on = [matched.value for matched in knot.collects if matched.value.startswith("inference.")]
    if knot.through_world and feeds_on and not wind["budget"].present:
        wind.warn(f"through_world knot {knot.id!r} feeds on {feeds_on[0]!r} with no budget, so it may wind for ever")
    for name in ("lane", "budget"):
        if wind[name].present and not knot.through_world:
            wind[name].warn("has no effect without 'integrate: through_world'")
    if threshold.value > 1:
        threshold.warn("no grade is above 1, so this knot is never ready")


def _review_sown(sown: FigureKnot, figure: Figure) -> None:
    for other in figure.knots:
        if other is not sown and (other.id == sown.id or (not other.sower and first_index(sown.id, other.id))):
            sown.node["id"].warn(f"a sown knot may replace knot {other.id!r}, and wipe what it holds")


def _review_bind(bind: FigureBind, knots: dict[str, FigureKnot]) -> None:
    demanded = bind.node["demands_from_items"]["knot"]
    if demanded.present and demanded.value not in knots:
        demanded.warn(f"no unfold sows {demanded.value!r}{suggestion(demanded.value, knots)}")
    if bind.node["fires"].value == "every" and bind.node["service"]["emit"]["unfold"].present:
        bind.node["fires"].warn("each unfold sows the same knots again, and wipes what they hold")
    for gate in bind.node["gates"].items():
        knot = knots.get(bind.scope.get(gate["scope"].value, ""))
        if knot and knot.grades_locally and not knot.needs_local_grade and gate["min_grade"].value > 0:
            gate.warn(f"knot {knot.id!r} is graded locally, so this gate means nothing without a real integrator")
        if knot is None or knot.strategy != DETERMINISTIC:
            continue
        if all(rule["as"] != "grade" for rule in knot.config["wind"]["collect"]):
            gate.warn(f"knot {knot.id!r} has no slot named 'grade', so this gate always rejects")
