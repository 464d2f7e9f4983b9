"""What a `nest.retry` fact has the units do (ruling 36), and the registers that a service reads."""

import pytest

from nest_fast.limits import MAX_DEPTH
from nest_fast.rules.envelope import fact
from tests.core.builders import bind, closes, data_of, fed, gate, nested, reread, response, rule, say, world

GO = gate("go", rule("n", "go", field="n"))
RETRY = fact("nest.retry", {}, "k")


def go(n, key="k"):
    return fact("go", {"n": n}, key)


def failed(number, key="k", **more):
    return fact("service.failed", {"bindId": "op", "uid": f"op#{number}", "reason": "declined", **more}, key)


def done(number):
    return fact("done", {"bindId": "op", "uid": f"op#{number}", "result": {}}, "k")


def asked(engine):
    return [(each["uid"], each["scope"]["activation"]["n"]) for each in data_of(engine.log, "service.request")]


@pytest.fixture
def played(core):
    """An engine that has run each emission, once its resumed log and an observer have agreed with it."""

    def played(*emissions):
        engine = fed(core, *emissions)
        resumed = core.Engine(history=reread(core, engine.log.to_jsonl()))
        assert (resumed.log, resumed.state_of("k")) == (engine.log, engine.state_of("k"))
        assert engine.survey() == engine.log.survey() == resumed.survey()
        assert not engine.log.correlate().faults
        return engine

    return played


@pytest.mark.parametrize("fires", [None, "every", "until_success"])
def test_a_failed_request_is_asked_once_more_and_only_on_its_key(played, fires):
    failures = GO, bind("op", "go", fires=fires), go(1), go(2, "other"), failed(1), failed(2, "other")
    assert played(*failures).failed_keys() == ["k", "other"]
    assert [entry[:2] + entry[5:6] for entry in played(*failures).state_of("k")[0]] == [("failed", "op", "declined")]
    engine = played(*failures, RETRY, RETRY, done(3), RETRY)
    assert asked(engine) == [("op#1", 1), ("op#2", 2), ("op#3", 1)]
    assert (engine.survey(key="k").uncollected, engine.failed_keys(), engine.count_open_keys()) == (0, ["other"], 1)


def test_each_failure_of_a_bind_that_fires_every_time_is_work_of_its_own(played):
    engine = played(GO, bind("op", "go", fires="every"), go(1), go(2), go(3), failed(3), done(2), failed(1), RETRY)
    assert asked(engine)[3:] == [("op#4", 3), ("op#5", 1)]


def test_until_success_a_retry_is_the_one_attempt_and_a_success_ends_all(played):
    start = GO, bind("op", "go", fires="until_success"), go(1), failed(1)
    assert asked(played(*start, RETRY, go(2), failed(2), RETRY)) == [("op#1", 1), ("op#2", 1), ("op#3", 2)]
    assert len(asked(played(*start, RETRY, done(2), go(2), RETRY))) == 2
    assert len(asked(played(*start, go(2), done(2), RETRY))) == 2


def test_what_failed_before_its_key_closed_is_not_tried_again_and_what_failed_after_is(played):
    start, end = (GO, bind("op", "go"), closes("end"), go(1)), fact("end", {}, "k")
    before = played(*start, failed(1), end, RETRY)
    assert (len(asked(before)), before.failed_keys(), before.count_open_keys()) == (1, [], 0)
    assert [entry.state for entry in before.state_of("k")[0]] == ["failed"]
    after = played(*start, end, failed(1), RETRY, done(2))
    assert (len(asked(after)), after.survey().uncollected, after.survey().late) == (2, 0, 0)


def test_a_stalled_clew_asks_the_same_again_at_no_cost_to_its_budget(played):
    failure = fact("inference.failed", {"knotId": "w", "uid": "w#1"}, "k")
    stalled = world("w", budget=2), say("one", "k"), failure, say("two", "k")
    assert played(*stalled).failed_keys() == ["k"]
    assert played(*stalled, RETRY, response("w#2", 0, "k")).survey().stalled == 0
    engine = played(*stalled, RETRY, RETRY, response("w#2", 0, "k"), response("w#3", 1, "k"))
    assert [each["deltas"] for each in data_of(engine.log, "inference.request")] == [["one"], ["one"], ["two"]]
    assert engine.log[-1].kind == "sys.knot.ready"


def test_a_new_attempt_that_is_past_a_limit_is_a_fault_and_the_failure_stays(played):
    engine = played(GO, bind("op", "go"), go(nested(MAX_DEPTH - 4)), failed(1, inDoubt=True), RETRY)
    assert (len(asked(engine)), engine.log[-1].fact_type, engine.failed_keys()) == (1, "nest.failed", ["k"])


def test_asking_about_an_unknown_key_makes_nothing(played):
    engine = played(GO, go(1))
    size = engine.log.nbytes
    for number in range(3000):
        assert (engine.state_of(f"{number}"), engine.failed_keys(f"{number}")) == (([], [], False), [])
    assert engine.log.nbytes == size
