"""Shorthand for the pipeline documents of the workloads."""

from typing import Any

Document = dict[str, Any]


def pipeline(inputs: list[str], knots: list[Document], descriptors: list[Document]) -> Document:
    declared = [{"id": fact_type, "writes": fact_type} for fact_type in inputs]
    return {"pipeline": "benchmark", "inputs": declared, "knots": knots, "descriptors": descriptors}


def knot(name: str, slots: dict[str, str], reset: str = "on_ready", **rule: Any) -> Document:
    """A deterministic knot, ready when each slot has had a fact of its type."""
    collect = [{"as": slot, "match": fact_type, "reduce": "latest", **rule} for slot, fact_type in slots.items()]
    condition = " && ".join(f"{slot} != null" for slot in slots)
    return {
        "id": name,
        "strategy": "deterministic",
        "wind": {"collect": collect, "reset": reset},
        "condition": condition,
    }


def semantic_knot(name: str, fact_type: str, threshold: float = 0.3, **wind: Any) -> Document:
    collect = [{"as": "said", "match": fact_type, "reduce": "append", "field": "text"}]
    condition = {"questions": ["Is the goal clear?"], "threshold_grade": threshold}
    return {"id": name, "strategy": "semantic_evaluator", "wind": {"collect": collect, **wind}, "condition": condition}


def emit(on: str, writes: str) -> Document:
    return {"id": f"{on}.publish", "on": on, "action": "emit", "writes": writes}


def operator(on: str, gates: tuple[Document, ...] = (), **service: Any) -> Document:
    """A bind that asks for the instruction `quote`, with the knot's understanding as `asked`."""
    service = {"instruction": "quote", "emit": {"writes": "quoted"}, **service}
    return {"id": "quote", "on": on, "on_as": "asked", "action": "operator", "gates": list(gates), "service": service}


def join(**slots: str) -> Document:
    return pipeline(list(slots.values()), [knot("whole", slots)], [emit("whole", "joined")])


def cascade(stages: int) -> Document:
    knots = [knot(f"stage{n}", {"value": f"step.{n}"}, field="understanding") for n in range(stages)]
    knots[0] = knot("stage0", {"value": "reading"})
    return pipeline(["reading"], knots, [emit(f"stage{n}", f"step.{n + 1}") for n in range(stages)])


def sensors(count: int) -> Document:
    """Knots told apart by `where ... equals`."""
    knots = [
        knot(f"sensor{n:03}", {"last": "reading"}, where=[{"field": "sensor", "equals": f"s{n:03}"}])
        for n in range(count)
    ]
    return pipeline(["reading"], knots, [])


def journal(semantic: bool = False) -> Document:
    """A knot that never resets, and reports all that it holds at each append."""
    if semantic:
        return pipeline(["said"], [semantic_knot("journal", "said", reset="never")], [])
    return pipeline(["said"], [knot("journal", {"entries": "said"}, reset="never", reduce="append")], [])


def service(**options: Any) -> Document:
    return pipeline(["reading"], [knot("ask", {"last": "reading"})], [operator("ask", **options)])


def unfolding() -> Document:
    """Each answer to `plan` sows a knot for each of its steps, and a bind that asks to `close` them."""
    cell = semantic_knot("cell{index}", "step.begun")
    cell["wind"]["collect"][0]["where"] = [{"field": "cell", "equals": "c{index}"}]
    template = {
        "for_each": "steps",
        "knot": cell,
        "head": {"writes": "step.begun", "data": {"cell": "c{index}", "text": "{item}"}},
        "close": {
            "id": "harvest",
            "demands_from_items": {"as": "c{index}", "knot": "cell{index}"},
            "service": {"instruction": "close", "emit": {"writes": "closed"}},
        },
    }
    return service(instruction="plan", schema="plan.json", emit={"unfold": template})


def two_steps() -> Document:
    """An order is given to the function `charge`, and its result to `ship`."""
    knots = [
        knot("placed", {"value": "order"}, field="value"),
        knot("charged", {"value": "charge.done"}, field="result"),
    ]
    binds = [
        {**operator(on, instruction=step, emit={"writes": f"{step}.done"}), "id": step}
        for on, step in [("placed", "charge"), ("charged", "ship")]
    ]
    return pipeline(["order"], knots, binds)
