"""Whether a log may go on under a pipeline, and with what upgrade (ruling 37)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, cast

from ..errors import Defect
from ..rules.upgrades import UPGRADE
from ..store.records import Changes

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..protocol import Engine
    from ..store.opening import Opening
    from ..store.risks import Needs

Upgrade = bool | Literal["force"]


def review(
    opening: Opening,
    engine: Engine,
    pipeline: Pipeline,
    upgrade: Upgrade,
    controllers: Iterable[Controller],
    fails_unanswered: bool,
) -> Iterable[Controller]:
    """Refuse the pipeline, or leave with `opening` the upgrade that it needs. Returns the controllers to use."""
    changes, path = Changes(pipeline, engine.declarations(), opening.count_at_start), opening.files.log
    if not upgrade and (difference := changes.first_difference()):
        raise Defect(
            f"{path} does not run under pipeline {pipeline.id!r} as it is now: {difference}. Pass upgrade=True "
            "(--upgrade) to carry it on under this pipeline, or resume it with the pipeline as it was"
        )
    opening.count_at_start = changes.count_at_start
    upgrades = bool(upgrade and changes)
    if not upgrades and not (changes.last_upgrade and _may_need_more(changes)):
        return controllers
    from ..store.risks import Outlook, asked_in

    asked = [] if fails_unanswered else asked_in(engine.log[offset] for offset in engine.unanswered())
    outlook = Outlook(changes, engine.holdings(), asked)
    needs = outlook.needs()
    controllers = widened(controllers, needs)
    forced = upgrade == "force" or bool(not upgrades and changes.last_upgrade and changes.last_upgrade.forced)
    risks = [*(outlook.risks() if upgrades else ()), *unanswered_needs(pipeline, needs, controllers)]
    if risks and not forced:
        raise refusal(
            f"{path} cannot {'be upgraded to' if upgrades else 'go on under'} pipeline {pipeline.id!r}", risks
        )
    if upgrades:
        opening.upgrade = changes.records(forced=bool(risks))
        engine.stage(opening.upgrade)  # a strategy in Python may refuse its config
    return controllers


def refusal(what: str, risks: list[str]) -> Defect:
    return Defect(
        f"{what}:\n"
        + "".join(f"  {risk}\n" for risk in risks)
        + 'Keep what is named until that work has finished, or accept this with upgrade="force" (--upgrade force)'
    )


def widened(controllers: Iterable[Controller], needs: Needs) -> Iterable[Controller]:
    """The command line hosts only the functions that are named, so it must be told of those that open work needs."""
    if needs.instructions and controllers and hasattr(controllers, "widened"):
        return cast("Iterable[Controller]", controllers.widened(needs.instructions))
    return controllers


def _may_need_more(changes: Changes) -> bool:
    """Whether any earlier definition could ask for what the pipeline does not. It saves looking at every key."""
    return any(
        _asks_for_more(each.payload, changes.pipeline) for each in changes.history if each.payload["id"] != UPGRADE
    )


def _asks_for_more(part: Any, pipeline: Pipeline) -> bool:
    if type(part) is not dict:
        return False
    if "instruction" in part and part["instruction"] not in (*pipeline.instructions,):
        return True
    if part.get("integrate") == "through_world" and not pipeline.winds_through_world:
        return True
    return any(_asks_for_more(each, pipeline) for each in part.values())


def unanswered_needs(pipeline: Pipeline, needs: Needs, controllers: Iterable[Controller]) -> list[str]:
    """Nothing for a machine whose controllers leave even the pipeline's own intentions to its caller."""
    from .routing import unanswerable

    missing = [] if unanswerable(pipeline, controllers) else unanswerable(needs, controllers)
    return [f"open work still needs {each}, which no controller answers" for each in missing]
