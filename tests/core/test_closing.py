"""Fact types that finish a key (ruling 33)."""

import weakref

import pytest

from nest_fast.core_types import OpenState
from nest_fast.rules.envelope import fact
from tests.core.builders import INTENTIONS, Pairs, bind, closes, emit, fed, gate, knot, reread, response, say, world

RECORDS = (
    *(gate("half", "a", "never"), gate("a", "a"), gate("end", "end"), world("c")),
    *(bind("gather", "a", ["half"]), bind("last", "end", ["a"]), emit("e", "end", "out"), closes("end")),
)


def k(fact_type, **data):
    return fact(fact_type, data, "k")


def surveyed(core, engine):
    resumed = core.Engine(history=reread(core, engine.log.to_jsonl()))
    assert resumed.log == engine.log
    assert engine.survey() == engine.log.survey() == resumed.survey()
    return engine.survey(key="k")


@pytest.mark.parametrize("batched", [False, True])
def test_the_closing_fact_is_the_last_to_be_wound_and_readiness_up_to_it_wakes_binds(core, batched):
    facts = [k("a", n=1), k("end"), k("a", n=2), k("end"), fact("a", key="other")]
    engine = fed(core, *RECORDS, *[] if batched else facts, claims=INTENTIONS)
    engine.run(facts * batched)
    assert engine.next_claim().tuple.data["scope"] == {"a": {"a": {"n": 1}}, "activation": {"end": {}}}
    assert (engine.log.count_types()["out"], engine.pending) == (1, 0)
    survey = surveyed(core, engine)
    assert (survey.closed, survey.late, survey.waiting, survey.open_rendezvous) == (1, 2, 0, 0)
    assert [(entry.state, entry.unit) for entry in survey.entries] == [("late", "a"), ("late", "end")]
    assert (engine.survey().waiting, engine.survey(key="other").closed) == (1, 0)


@pytest.mark.parametrize(
    ("answer", "uncollected"),
    [
        (k("done", bindId="last", uid="last#1", result={}), 0),
        (response("c#1", 1, "k"), 0),
        (k("service.failed", bindId="last", uid="last#1"), 1),
        (k("inference.failed", knotId="c", uid="c#1"), 1),
    ],
)
def test_an_intention_in_flight_is_still_answered_and_starts_nothing(core, answer, uncollected):
    engine = fed(core, *RECORDS, say("x", "k"), say("y", "k"), k("a"), k("end"))
    (late,) = engine.run([answer])
    survey = surveyed(core, engine)
    assert survey.entries == [OpenState("late_answer", late.fact_type, "k", late.offset, (), "", 1)]
    assert (survey.late_answers, survey.uncollected, len(engine.unanswered(key="k"))) == (1, uncollected, 1)


def test_a_failed_attempt_is_not_followed_by_another_once_the_key_is_closed(core):
    records = gate("a", "a"), bind("op", "a", fires="until_success"), closes("end")
    engine = fed(core, *records, k("a"), k("a"), k("end"), k("service.failed", bindId="op", uid="op#1"))
    assert (engine.log.count_types()["service.request"], surveyed(core, engine).uncollected) == (1, 1)


def test_a_late_fact_reaches_no_python_code_and_no_controller(core):
    clews, seen = weakref.WeakSet(), []

    def strategy(knot_id, config):
        clews.add(clew := Pairs(knot_id, config))
        return clew

    options = {"strategies": {"pairs": strategy}, "processors": [seen.append], "claims": ["a"]}
    engine = fed(core, knot("p", "pairs", {"match": "a"}), closes("end"), k("a"), k("end"), k("a"), **options)
    assert (engine.log[:-1] == seen, engine.pending, len(clews)) == (True, 1, 1)  # that of the null key


def test_the_list_is_replaced_when_it_is_registered_again(core):
    engine = fed(core, closes("x"), fact("x", key="1"), closes("y"), fact("x", key="2"), fact("y", key="3"))
    assert [engine.survey(key=key).closed for key in "123"] == [1, 0, 1]


def test_a_closed_key_gives_its_cells_back():
    from nest_fast import _core

    def used(*records):
        engine = fed(_core, gate("wide", "a", *(f"s{n}" for n in range(100))), *records)
        facts = [fact(fact_type, key=str(key)) for key in range(5000) for fact_type in ("a", "end")]
        engine.advance(engine.stage(facts), len(facts))
        return engine.log.nbytes

    assert used(closes("end")) < used() / 5


def test_closing_cancels_the_keys_deadlines_even_when_an_expiry_closes_it(core):
    def expiring(knot_id, after_ms, writes):
        return gate(knot_id, "a", "never", expire={"after_ms": after_ms, "writes": writes})

    engine = fed(core, expiring("soon", 10, "end"), expiring("later", 20, "too late"), closes("end"))
    feed = engine.stage([fact("a", key="k", at=0), fact("a", key="k", at=100)])
    engine.advance(feed, 100)
    assert [each.fact_type for each in engine.log[3:]] == ["a", "nest.clock", "end", "a"]
    survey = surveyed(core, engine)
    assert (survey.closed, survey.late, survey.deadlines, feed.remaining) == (1, 1, 0, 0)
