"""A registration that no unit can be built from is refused, with the place."""

import re

import pytest

from nest_fast.errors import EmissionError
from nest_fast.limits import MAX_UNIT_PARTS
from tests.core.builders import bind, descriptor, emit, gate, knot, response, rule, say, semantic, world

TOO_MANY = [f"s{index}" for index in range(MAX_UNIT_PARTS + 1)]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (knot("k", "deterministic", []), "config must be an object, found an array"),
        (knot("k", "deterministic", {"condition": ""}), "config.wind is missing"),
        (gate("k", rule("a", reduce="mean")), "config.wind.collect[0].reduce must be one of"),
        (gate("k", rule("a", where=[{"equals": 1}])), "config.wind.collect[0].where[0].field is missing"),
        (gate("k", "a", reset="daily"), "config.wind.reset must be one of"),
        (gate("k", "a", rule("a", "b")), "two collect rules fill the slot 'a'"),
        (gate("k", "a", condition="a != null | a == null"), "unsupported condition"),
        (gate("k", "a", condition="a != null &&"), "found the end"),
        (gate("k", rule("a", reduce="sum")), "config.wind.collect[0].field is missing"),
        (gate("k", rule("a", where=[{"field": "x", "gt": [1]}])), "where[0].gt must be a number"),
        (gate("k", rule("a", match_types=[1])), "match_types must hold only strings"),
        (gate("k", rule("a", match_types=TOO_MANY[1:], where=[{"field": "x", "gt": 1, "lt": 3}])), "types times"),
        (gate("k", "a", expire={"after_ms": 0.5, "writes": "late"}), "after_ms must be a whole number"),
        (semantic("k", rule("a", reduce="count")), "reduce must be one of"),
        (gate("k", "a", condition="b != null"), "unknown name 'b'"),
        (gate("k", *TOO_MANY), f"limit of {MAX_UNIT_PARTS}"),
        (knot("k", "semantic_evaluator", gate("k", "a")["payload"]["config"]), "config.condition must be an object"),
        (semantic("k", threshold=True), "threshold_grade must be a number, found a boolean"),
        (semantic("k", integrate="remote"), "integrate must be one of"),
        (world("k", budget=-1), "budget must not be negative"),
        (emit("k", "g", 1), "actionConfig.writes must be a string"),
        (emit("k", "g", "inference.response"), "cannot write inference.response"),
        (descriptor("k", operator={}), "operator.service is missing"),
        (bind("k", "g", gates=[{"scope": "a"}]), "operator.gates[0].min_grade is missing"),
        (bind("k", demands=TOO_MANY), f"limit of {MAX_UNIT_PARTS}"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_record(core, record, cause):
    engine = core.Engine()
    with pytest.raises(EmissionError, match=f"emission 1 .*invalid registration: .* 'k': .*{re.escape(cause)}"):
        engine.run([gate("g", "a"), record])
    assert len(engine.log) == 0


def test_records_that_are_alike_keep_their_own_questions_and_thresholds(core):
    engine = core.Engine()
    for number in range(600):  # more than are ever shared
        record = world("k", threshold=number // 2 / 1000)
        record["payload"]["config"]["condition"]["questions"] = [f"Why {number}?"]
        record["payload"]["emittedBy"] = f"plan#{number}"
        key = str(number)
        request = engine.run([record, say("text", key)])[-1]
        assert request.data["questions"] == [f"Why {number}?"]
        grade = max(0, number // 2 - number % 2) / 1000
        answered = engine.run([response(request.data["uid"], grade, key)])
        assert (answered[-1].kind == "sys.knot.ready") == (number % 2 == 0 or number == 1)

    record["payload"]["config"]["condition"]["questions"] = ["Why?", 1]
    with pytest.raises(EmissionError, match="must hold only strings"):
        engine.run([record])
