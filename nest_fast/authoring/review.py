"""Warnings about a pipeline that compiles, but may not do what its author meant (Volume 10 §10)."""

from __future__ import annotations

from ..rules.messages import suggestion
from .figure import Bind, Figure, Knot
from .flow import review_flow
from .knots import DETERMINISTIC, SEMANTIC
from .placeholders import first_index


def review(figure: Figure) -> None:
    review_flow(figure)
    by_id = {knot.id: knot for knot in figure.knots}
    for knot in figure.knots:
        _review_knot(knot)
        if knot.sower is not None:
            _review_sown(knot, figure)
    for bind in figure.binds:
        _review_bind(bind, by_id)


def _review_knot(knot: Knot) -> None:
    if knot.is_bundled:
        _review_growth(knot)
    if knot.strategy == SEMANTIC:
        _review_semantic(knot)


def _review_growth(knot: Knot) -> None:
    """A through_world clew hands its texts on with each request, so they do not pile up."""
    wind = knot.config["wind"]
    if wind.get("reset") != "never" or knot.through_world:
        return
    for rule in knot.rules:
        if rule["reduce"].value == "append":
            rule["reduce"].warn(
                f"under 'reset: never', each readiness of knot {knot.id!r} repeats all that {rule['as'].value!r} "
                "holds, so the log grows with the square of a key's facts; "
                "let it reset, write 'report: edge', or keep a count, a sum or the latest value"
            )


def _review_semantic(knot: Knot) -> None:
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
