"""Binds that fire again (ruling 31)."""

import pytest

from nest_fast.rules.envelope import fact
from tests.core.builders import bind, data_of, fed, gate, reread, rule

KNOTS = gate("go", rule("n", "go", field="n")), gate("a", rule("grade", "a", field="n"))


def go(n, key="k"):
    return fact("go", {"n": n}, key)


def a(n):
    return fact("a", {"n": n}, "k")


def failed(number, key="k"):
    return fact("service.failed", {"bindId": "op", "uid": f"op#{number}", "reason": "declined"}, key)


def done(number):
    return fact("done", {"bindId": "op", "uid": f"op#{number}", "result": {}}, "k")


def scopes(engine):
    return [
        [next(iter(part.values())) for part in each["scope"].values()]
        for each in data_of(engine.log, "service.request")
    ]


@pytest.fixture
def surveyed(core):
    """The survey of an engine, once its resumed log and an observer have agreed on it."""

    def surveyed(engine):
        resumed = core.Engine(history=reread(core, engine.log.to_jsonl()))
        assert resumed.log == engine.log
        assert engine.survey() == engine.log.survey() == resumed.survey()
        return engine.survey()

    return surveyed


def test_every_readiness_of_on_fires_with_the_scope_that_was_kept(core, surveyed):
    engine = fed(core, *KNOTS, bind("op", "go", ["a"], fires="every"), go(1), a(10), a(20), go(2), go(3))
    assert scopes(engine) == [[1, 10], [2, 20], [3, 20]]
    assert surveyed(engine).entries == []


def test_with_no_on_any_demand_fires(core):
    engine = fed(core, *KNOTS, bind("op", None, ["go", "a"], fires="every"), go(1), a(10), a(20), go(2))
    assert scopes(engine) == [[1, 10], [1, 20], [2, 20]]


def test_a_failure_frees_the_bind_and_a_success_ends_it_and_makes_the_failure_good(core, surveyed):
    engine = fed(core, *KNOTS, bind("op", "go", fires="until_success"), go(1), failed(1))
    assert (scopes(engine), surveyed(engine).uncollected) == ([[1]], 1)
    for emission in (go(2), go(3), done(2), go(4)):
        engine.run([emission])
    assert (scopes(engine), surveyed(engine).uncollected, engine.survey().absorbed) == ([[1], [2]], 0, 2)


def test_readiness_during_an_attempt_fires_once_with_the_latest_scope(core, surveyed):
    strays = failed(9), failed(1, "other"), fact("service.reasoning", {"bindId": "op", "uid": "op#1"}, "k")
    engine = fed(
        core, *KNOTS, bind("op", "go", ["a"], fires="until_success"), a(10), go(1), go(2), go(3), a(20), *strays
    )
    assert scopes(engine) == [[10, 1]]
    for emission in (failed(1), a(30), failed(2)):
        engine.run([emission])
    assert (scopes(engine), surveyed(engine).uncollected) == ([[10, 1], [20, 3]], 3)  # op#2 replaced op#1


def test_a_rejection_ends_an_attempt(core, surveyed):
    engine = fed(core, *KNOTS, bind("op", None, ["a"], fires="until_success", gates=[{"scope": "a", "min_grade": 5}]))
    engine.run([a(1)])
    engine.run([a(2), a(6), a(7)])
    assert (len(data_of(engine.log, "bind.rejected")), scopes(engine), surveyed(engine).absorbed) == (2, [[7]], 0)


def test_an_unfold_of_records_alone_is_a_success(core, surveyed):
    sown = gate("cell", "x")
    sown["payload"]["emittedBy"] = "op#1"
    engine = fed(core, *KNOTS, bind("op", "go", fires="until_success"), go(1), sown, go(2))
    assert (scopes(engine), surveyed(engine).absorbed) == ([[1]], 1)
