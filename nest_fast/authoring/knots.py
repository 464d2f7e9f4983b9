"""The grammar of a knot (Volume 09 §5.1). Members of a record are in the order of Volume 05."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..rules.conditions import parse_condition
from ..rules.defects import raised
from ..rules.messages import closest, suggestion
from ..rules.records import MAX_EXPIRY_MS, REPORTS, TEXT_REDUCERS
from ..rules.values import plain_value
from .collecting import collect_rules
from .document import FUTURE, Node, declared
from .vocabulary import check_branch, written_type

if TYPE_CHECKING:
    from ..protocol import Strategy

DETERMINISTIC, SEMANTIC = "deterministic", "semantic_evaluator"
KNOT_KEYS = ("id", "strategy", "listen_on", "wind", "condition")
_SEMANTIC_WIND_KEYS = ("integrate", "lane", "budget")
_WIND_KEYS = ("collect", "reset", "report", "expire", *_SEMANTIC_WIND_KEYS)
_FUTURE_CONDITION_KEYS = ("evaluate", "polarity")
_RESETS = ("on_ready", "never")
_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION = r"([0-9]{1,20})(?:\.([0-9]{1,20}))? ?(ms|s|m|h|d)"


def compile_knot(node: Node, ids: dict[str, Node], strategies: Mapping[str, Strategy]) -> dict[str, Any]:
    """The payload of a `sys.knot.defined`. Its id joins `ids`."""
    node.mapping(KNOT_KEYS)
    knot_id = node["id"].unique(ids, "knot id")
    check_branch(node["listen_on"])
    strategy = _strategy(node["strategy"], [DETERMINISTIC, SEMANTIC, *strategies])
    config: dict[str, Any] = {}
    if strategy == DETERMINISTIC:
        config = _deterministic_config(node)
    elif strategy == SEMANTIC:
        config = semantic_config(node)
    elif strategy is not None:
        config = _custom_config(node, knot_id or "", strategies[strategy])
    else:
        collect_rules(node["wind"]["collect"])  # for their faults, which do not depend on the strategy
    return {"id": knot_id, "strategy": strategy, "config": config}


def _strategy(node: Node, known: list[str]) -> str | None:
    """A misspelt strategy is reported and then taken as meant, so that the knot's other faults are found too."""
    name = node.text()
    if name is None or name in known:
        return name
    hint = suggestion(name, known) or f"; the strategies are {', '.join(known)}"
    node.error(f"unknown strategy {name!r}{hint}")
    return closest(name, known)


def semantic_config(node: Node, *, is_template: bool = False) -> dict[str, Any]:
    wind, condition = node["wind"], node["condition"]
    wind.mapping(_WIND_KEYS)
    wind.forbid(["expire"], f"only a {DETERMINISTIC} knot takes this key")
    condition.mapping(("questions", "threshold_grade", "evaluate_understanding"), _FUTURE_CONDITION_KEYS)
    if (implied := condition["evaluate_understanding"]).present:
        implied.expect(implied.value is True, "true or left out")
    return {
        "wind": declared(
            {
                "collect": collect_rules(wind["collect"], TEXT_REDUCERS, is_template=is_template),
                "integrate": wind["integrate"].choice(("local", "through_world")),
                "reset": wind["reset"].choice(_RESETS),
                "report": wind["report"].departure(REPORTS),
                "lane": wind["lane"].text(required=False),
                "budget": wind["budget"].count(),
            }
        ),
        "condition": {
            "evaluate_understanding": True,
            "questions": [question.text() for question in condition["questions"].items(required=True)],
            "threshold_grade": condition["threshold_grade"].number(),
        },
    }


def _deterministic_config(node: Node) -> dict[str, Any]:
    wind, condition = node["wind"], node["condition"]
    wind.mapping(_WIND_KEYS)
    wind.forbid(_SEMANTIC_WIND_KEYS, f"only a {SEMANTIC} knot takes this key")
    slots: dict[str, Node] = {}
    rules = collect_rules(wind["collect"], slots=slots)
    condition.forbid(_FUTURE_CONDITION_KEYS, FUTURE)
    if isinstance(condition.value, bool):  # YAML reads a bare `false` so
        text = str(condition.value).lower()
    else:
        text = condition.expect(isinstance(condition.value, str), "an expression such as 'a != null && b > 0'")
    # With a slot's name missing, the condition would be blamed for a fault that is not its own.
    if text is not None and rules and all("as" in rule for rule in rules):
        for fault in parse_condition(text, slots)[1]:
            condition.error(fault)
    winding = {
        "collect": rules,
        "reset": wind["reset"].choice(_RESETS),
        "report": wind["report"].departure(REPORTS),
        "expire": _expiry(wind["expire"]),
    }
    return {"wind": declared(winding), "condition": text}


def _expiry(node: Node) -> dict[str, Any] | None:
    if not node.present:
        return None
    node.mapping(("after", "writes"))
    return {"after_ms": _milliseconds(node["after"]), "writes": written_type(node["writes"])}


def _milliseconds(node: Node) -> int | None:
    found = re.fullmatch(_DURATION, node.value) if isinstance(node.value, str) else None
    if found is None:
        node.expect(False, "a duration in ms, s, m, h or d, such as '15m'")
        return None
    whole, decimals, unit = found.groups("")
    milliseconds, remainder = divmod(int(whole + decimals) * _UNIT_MS[unit], 10 ** len(decimals))
    is_usable = not remainder and 0 < milliseconds <= MAX_EXPIRY_MS
    node.expect(is_usable, f"whole milliseconds, from 1ms to {MAX_EXPIRY_MS // _UNIT_MS['d']}d")
    return int(milliseconds)


def _custom_config(node: Node, knot_id: str, factory: Strategy) -> dict[str, Any]:
    """`wind` and `condition` as written, with collect rules compiled. The factory judges the rest."""
    faults_before = len(node.document.errors)
    config = {name: node[name].value for name in ("wind", "condition") if node[name].present}
    if node["wind"]["collect"].present:
        config["wind"] = {**config["wind"], "collect": collect_rules(node["wind"]["collect"])}
    if len(node.document.errors) == faults_before:
        try:
            factory(knot_id, plain_value(config))
        except Exception as error:
            node.error(f"strategy {node['strategy'].value!r} refuses this knot: {raised(error)}")
    return config
