"""The smallest figures that project each kind of intention."""

from nest_fast.rules.envelope import fact

RULES = [{"as": "n", "match_type": "go", "reduce": "latest", "field": "n"}]


def _knot(strategy, config):
    return {"kind": "sys.knot.defined", "key": None, "payload": {"id": "knot", "strategy": strategy, "config": config}}


def service(emit=None, schema=None):
    """`go` becomes a request for the instruction "work", with the scope `{"in": {"n": ...}}`."""
    declared = {"instruction": "work", **({"schema": schema} if schema else {}), "emit": emit or {"writes": "done"}}
    operator = {"on": "knot", "on_as": "in", "demands": [], "service": declared}
    return [
        _knot("deterministic", {"wind": {"collect": RULES}, "condition": "n != null"}),
        {"kind": "sys.descriptor.defined", "key": None, "payload": {"id": "bind", "operator": operator}},
    ]


def winding(**wind):
    condition = {"evaluate_understanding": True, "questions": ["Clear?"], "threshold_grade": 2}
    wind = {"collect": RULES, "integrate": "through_world", **wind}
    return [_knot("semantic_evaluator", {"wind": wind, "condition": condition})]


def go(n=1, key="k"):
    return fact("go", {"n": n}, key)


def answers(nest, controller, figure, n=1):
    """What is committed after the first intention."""
    with nest.Machine(controllers=[controller]) as machine:
        new = machine.settle([*figure, go(n)])
    first = new.select(fact_type=("service.request", "inference.request"))[0]
    return list(new[first.offset + 1 :])


def reason(tuples):
    (failure,) = tuples
    assert failure.fact_type.endswith(".failed")
    return failure.data["reason"]
