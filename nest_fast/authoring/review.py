"""Warnings about a pipeline that compiles, but may not do what its author meant (Volume 10 §10)."""

from __future__ import annotations

from ..rules.messages import suggestion
from .figure import Bind, Figure, Knot
from .flow import review_flow
from .knots import DETERMINISTIC, SEMANTIC
from .placeholders import first_index


def review(figure: Figure, input_types: set[str]) -> None:
    review_flow(figure, input_types)
    by_id = {knot.id: knot for knot in figure.knots}
    for knot in figure.knots:
        _review_knot(knot)
        if knot.sower is not None:
            _review_sown(knot, figure)
    for bind in figure.binds:
        _review_bind(bind, by_id)


def _review_knot(knot: Knot) -> None:
    if knot.strategy != SEMANTIC:
        return
    wind, threshold = knot.node["wind"], knot.node["condition"]["threshold_grade"]
    feeds_on = [matched.value for matched in knot.collects if matched.value.startswith("inference.")]
    if knot.through_world and feeds_on and not wind["budget"].present:
        wind.warn(f"through_world knot {knot.id!r} feeds on {feeds_on[0]!r} with no budget, so it may wind for ever")
    for name in ("lane", "budget"):
        if wind[name].present and not knot.through_world:
            wind[name].warn("has no effect without 'integrate: through_world'")
    if threshold.value > 1:
        threshold.warn("no grade is above 1, so this knot is never ready")


def _review_sown(sown: Knot, figure: Figure) -> None:
    for other in figure.knots:
        if other is not sown and (other.id == sown.id or (not other.sower and first_index(sown.id, other.id))):
            sown.node["id"].warn(f"a sown knot may replace knot {other.id!r}, and wipe what it holds")


def _review_bind(bind: Bind, knots: dict[str, Knot]) -> None:
    demanded = bind.node["demands_from_items"]["knot"]
    if demanded.present and demanded.value not in knots:
        demanded.warn(f"no unfold sows {demanded.value!r}{suggestion(demanded.value, knots)}")
    for gate in bind.node["gates"].items():
        knot = knots.get(bind.scope.get(gate["scope"].value, ""))
        if knot is None or knot.strategy != DETERMINISTIC:
            continue
        if all(rule["as"] != "grade" for rule in knot.config["wind"]["collect"]):
            gate.warn(f"knot {knot.id!r} has no slot named 'grade', so this gate always rejects")
