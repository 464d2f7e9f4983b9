"""Strategies and integrators written in Python."""

import signal

import pytest

from nest_fast.errors import Defect
from nest_fast.rules.envelope import fact
from tests.core.builders import Pairs, fed, gate, knot, rule, say, semantic, the_fault, understandings

PAIRS = knot("p", "pairs", {"match": "a"})


def test_a_strategy_has_a_clew_for_each_key_and_the_probe_is_the_null_keys(core):
    configs = []

    def strategy(knot_id, config):
        configs.append((knot_id, config))
        return Pairs(knot_id, config)

    facts = fact("a"), fact("a", key="x"), fact("b", key="y"), fact("a"), fact("a", key="x")
    log = fed(core, PAIRS, *facts, strategies={"pairs": strategy}).log
    assert understandings(log) == [{"offsets": [1, 4]}, {"offsets": [2, 6]}]
    assert configs == [("p", {"match": "a"})] * 3
    assert {type(config) for _, config in configs} == {dict}


def test_a_strategy_can_take_a_bundled_name_and_keeps_its_place_among_knots(core):
    records = semantic("before", threshold=0), knot("p", "deterministic", {"match": "say", "writes": "asked"})
    log = fed(core, *records, semantic("after", threshold=0), say("x"), strategies={"deterministic": Pairs}).log
    assert [each.fact_type or each.payload["knotId"] for each in log[4:]] == ["before", "asked", "after"]


def test_a_strategy_that_refuses_its_config_makes_the_registration_invalid(core):
    with pytest.raises(Defect, match="invalid registration: KeyError: 'size'"):
        fed(core, PAIRS, strategies={"pairs": lambda knot_id, config: config["size"]})


@pytest.mark.parametrize(
    ("method", "body", "cause"),
    [
        *[
            (name, lambda *_: 1 / 0, "ZeroDivisionError")
            for name in ("matches", "wind", "test", "understanding", "reset")
        ],
        ("wind", lambda *_: [fact("t", key=1)], r"EmissionError: emission 0 at \$.key"),
        ("understanding", lambda _: {"at": {1}}, r"Refusal: \$.payload.understanding.at"),
    ],
)
def test_a_failing_strategy_commits_nothing_of_its_own_and_spares_other_knots(core, method, body, cause):
    engine = core.Engine(strategies={"pairs": type("Broken", (Pairs,), {"test": lambda _: True, method: body})})
    engine.run([gate("g", "a"), knot("p", "pairs", {"match": "a", "writes": "w"}), gate("h", "a"), fact("a")])
    fault = the_fault(engine, f"knot 'p' failed at offset 3: {cause}")
    assert fault.failure["dropped"] == ("nothing" if method == "matches" else "clew")
    assert [each.fact_type or each.payload["knotId"] for each in engine.log[4:]] == ["g", "nest.failed", "h"]


def test_ctrl_c_waits_for_the_tuple_that_a_strategy_or_an_integrator_has_in_hand(core):
    class Interrupted(Pairs):
        def wind(self, fact):
            signal.raise_signal(signal.SIGINT)
            return super().wind(fact)

    def integrator(texts):
        signal.raise_signal(signal.SIGINT)
        return {"state": "", "grade": 1}

    options = {"strategies": {"pairs": Interrupted}, "integrator": integrator}
    engine = fed(core, PAIRS, semantic("c"), **options)
    for seeds in ([fact("a"), say("x"), fact("a")], [], []):
        with pytest.raises(KeyboardInterrupt):
            engine.run(seeds)
    engine.run([])
    assert understandings(engine.log) == [{"state": "", "grade": 1}, {"offsets": [2, 4]}]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_gets_out_of_one_that_never_returns_and_stops_the_engine(core):
    def integrator(texts):
        while True:
            signal.raise_signal(signal.SIGINT)

    engine = fed(core, semantic("c"), integrator=integrator)
    with pytest.raises(KeyboardInterrupt):
        engine.run([say("x")])
    with pytest.raises(Defect, match="stopped for good: KeyboardInterrupt"):
        engine.run([])


def test_an_integrator_gets_a_fresh_list_of_the_texts_slot_by_slot(core):
    def integrator(texts):
        state = "|".join(texts)
        texts.clear()
        return {"state": state, "grade": state.count("|") / 2}

    knot = semantic("c", rule("b", field="text"), rule("say", None, "append", field="text"), threshold=1)
    log = fed(core, knot, say("1"), fact("b", {"text": "2"}), say("3"), integrator=integrator).log
    assert [each.to_json() for each in understandings(log)] == [b'{"state":"[say] 1|[say] 3|[b] 2","grade":1}']


@pytest.mark.parametrize(("grade", "kept"), [(-3, b"0"), (-0.0, b"0"), (0.25, b"0.25"), (7.5, b"1")])
def test_an_integrators_grade_is_clamped(core, grade, kept):
    log = fed(core, semantic("c", threshold=0), say("x"), integrator=lambda _: {"state": "", "grade": grade}).log
    assert understandings(log)[0].to_json() == b'{"state":"","grade":%s}' % kept


@pytest.mark.parametrize(
    "result",
    [None, {"state": ""}, {"state": 1, "grade": 1}, {"state": "", "grade": True}, {"state": "", "grade": float("nan")}],
)
def test_an_unusable_integration_is_a_defect(core, result):
    the_fault(fed(core, semantic("c"), say("x"), integrator=lambda _: result), "knot 'c' failed at offset 1")
