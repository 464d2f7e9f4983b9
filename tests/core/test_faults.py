"""A fault on one key stays on that key (ruling 22)."""

import pytest

from nest_fast.core_types import OpenState
from nest_fast.errors import Defect, EmissionError
from nest_fast.limits import MAX_DEPTH, MAX_TUPLE_BYTES
from nest_fast.rules.envelope import fact
from tests.core.builders import (
    INTENTIONS,
    answer_all,
    bind,
    data_of,
    emit,
    facts_of,
    fed,
    gate,
    knot,
    log_of,
    nested,
    ready,
    reread,
    response,
    rule,
    say,
    semantic,
    the_fault,
    understandings,
    world,
)


class Sum:
    """Ready at 10."""

    def __init__(self, knot_id, config):
        self.total = 0

    def matches(self, tuple_):
        return tuple_.fact_type == "n"

    def wind(self, tuple_):
        self.total += tuple_.data["n"]

    def test(self):
        return self.total >= 10

    def understanding(self):
        return self.total

    def reset(self):
        self.total = 0


def fussy_integrator(texts):
    return {"state": "", "grade": 1 / len(texts[-1])}


def fussy_processor(tuple_):
    return [fact("half", {"n": tuple_.data["n"] / 2}, tuple_.key)] if tuple_.fact_type == "n" else None


SUM = knot("sum", "sum", {})
BASE = gate("pair", "left", "right"), emit("publish", "pair", "paired")
LOOP = gate("g", rule("x", "go", field="absent"), condition="x == null"), emit("e", "g", "go")
DEEP_RESULT = fact("done", {"bindId": "op", "uid": "op#1", "result": nested(MAX_DEPTH - 4)}, "bad")
# The records, the options of the engine, the poison, and the unit and what it drops.
CASES = {
    "deep event": (
        [gate("g", "t"), emit("e", "g", "out")],
        {},
        [fact("t", {"v": nested(MAX_DEPTH - 3)}, "bad")],
        ("e", "publication"),
    ),
    "deeper event": ([gate("g", "t")], {}, [fact("t", {"v": nested(MAX_DEPTH - 2)}, "bad")], ("g", "clew")),
    "deep result": ([gate("g", "done"), bind("op", "g")], {}, [DEEP_RESULT], ("op", "scope")),
    "strategy": ([SUM], {"strategies": {"sum": Sum}}, [fact("n", {"n": "5"}, "bad")], ("sum", "clew")),
    "integrator": ([semantic("c")], {"integrator": fussy_integrator}, [say("", "bad")], ("c", "clew")),
    "processor": ([], {"processors": [fussy_processor]}, [fact("n", {"n": "5"}, "bad")], ("processor 0", "nothing")),
    "loop": (LOOP, {"loop_limit": 500}, [fact("go", key="bad")], ("g", "wave")),
}
each_case = pytest.mark.parametrize(("records", "options", "poison", "outcome"), CASES.values(), ids=CASES)


def poisoned(core, records, options, poison):
    return fed(core, *BASE, *records, fact("left", key="bad"), fact("left", key="good"), *poison, **options)


def resumed(core, log, **options):
    return core.Engine(history=reread(core, log.to_jsonl()), **options)


@each_case
def test_the_key_is_unfinished_and_every_key_goes_on(core, records, options, poison, outcome):
    engine = poisoned(core, records, options, poison)
    fault, failed = the_fault(engine, "key 'bad' unfinished"), engine.log[-1]
    assert (fault.key, failed.key, fault.offset) == ("bad", "bad", failed.data["offset"])
    engine.run([fact("right", key="good"), fact("right", key="bad")])
    assert [each.key for each in engine.log.select(fact_type="paired")] == ["good", "bad"]
    for survey in (engine.survey(), engine.log.survey(), resumed(core, engine.log, **options).survey()):
        assert survey.failed == 1
        assert survey.entries == [OpenState("failed", outcome[0], "bad", failed.offset, (), outcome[1], 1)]
    assert engine.survey(key="good").failed == 0


@each_case
def test_a_log_that_ends_just_before_the_failure_gains_it(core, records, options, poison, outcome):
    """A crash leaves such a log, and so did a machine that a fault stopped for good."""
    whole = poisoned(core, records, options, poison).log
    for cut in range(len(whole) - 3, len(whole)):
        if len(whole[:cut].select(key="bad")) > 1:
            engine = resumed(core, whole[:cut], **options)
            the_fault(engine)
            assert engine.log == whole or outcome[1] == "wave"
            assert resumed(core, engine.log, **options).faults == []


def test_a_summary_of_a_log_that_was_left_stopped_sees_the_fault(core):
    log = poisoned(core, *CASES["deep event"][:3]).log
    assert reread(core, log[:-1].to_jsonl()).survey().failed == 1


def test_a_loop_through_the_world_that_was_left_stopped_is_not_run_again(core):
    options = {"claims": INTENTIONS, "loop_limit": 20}
    engine = fed(core, world("c"), emit("e", "c", "say"), say("x"), **options)
    answer_all(engine, lambda request: [response(request.data["uid"], 1)])
    again = resumed(core, engine.log[:-2], **options)
    assert (again.log == engine.log, again.pending, len(again.faults)) == (True, 0, 1)


def test_a_replay_does_not_call_the_code_that_failed_so_it_may_be_mended_or_removed(core):
    class Mended(Sum):
        def wind(self, tuple_):
            self.total += int(tuple_.data["n"])

    numbers = [fact("n", {"n": n}, "k") for n in (4, "50", 6)]
    log = fed(core, SUM, *numbers, strategies={"sum": Sum}).log
    engine = resumed(core, log, strategies={"sum": Mended})
    engine.run([fact("n", {"n": "4"}, "k")])
    assert (understandings(engine.log), engine.faults) == ([10], [])
    log = fed(core, numbers[1], processors=[fussy_processor]).log
    assert resumed(core, log, processors=[lambda _: [fact("mended")]]).log == resumed(core, log).log == log


def test_code_that_now_fails_where_it_did_not_is_refused_with_its_error(core):
    log = fed(core, fact("n", {"n": 1}), fact("n", {"n": 2}), processors=[fussy_processor]).log
    with pytest.raises(Defect, match=r"could not have produced.*ZeroDivisionError") as caught:
        resumed(core, log, processors=[lambda seen: 1 / 0 if seen.offset else fussy_processor(seen)])
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("reset", ["on_ready", "never"])
def test_an_append_slot_that_has_outgrown_a_tuple_faults_once(core, reset):
    engine = fed(core, gate("g", rule("say", reduce="append", field="text"), "end", reset=reset), emit("e", "g", "out"))
    engine.run([say("x" * 60_000, "k")] * 1120 + [fact("end", key="k")])
    the_fault(engine, "larger than 64 MiB")
    engine.run([say("y", "k"), fact("end", key="k")])
    assert (data_of(engine.log, "out")[0]["understanding"]["say"], engine.faults) == (["y"], [])


@pytest.mark.parametrize("taker", [emit("e", "j", "out"), bind("e", "go", ["j"])], ids=["emit", "bind"])
def test_a_journal_that_cannot_be_published_is_dropped(core, taker):
    journal = gate("j", rule("t", reduce="append", field="v"), reset="never")
    engine = fed(core, journal, gate("go", "go"), taker, fact("t", {"v": nested(MAX_DEPTH - 3)}), fact("go"))
    the_fault(engine, "the clew of knot 'j'")
    assert engine.survey() == engine.log.survey()
    published = engine.run([fact("t", {"v": 1}), fact("go")])[-1]
    assert (b'{"t":[1]}' in published.to_json(), published.data.get("uid", "e#1"), engine.faults) == (True, "e#1", [])


def test_a_bind_keeps_the_sound_part_of_its_scope(core):
    records = gate("a", "a"), gate("go", "go"), bind("op", "go", ["a"])
    engine = fed(core, *records, fact("a"), fact("go", {"v": nested(MAX_DEPTH - 4)}))
    the_fault(engine, "the part of the scope")
    assert engine.survey().entries[0].lacks == ("activation",)
    assert engine.run([fact("go")])[-1].data["scope"] == {"a": {"a": {}}, "activation": {"go": {}}}


def test_a_request_that_would_be_too_large_drops_its_clew(core):
    engine = fed(core, world("c"), say("x"), *[say("x" * (MAX_TUPLE_BYTES // 2))] * 2, response("c#1", 0))
    the_fault(engine, "knot 'c' failed")
    assert engine.survey() == engine.log.survey()
    assert engine.run([say("y")])[-1].data["deltas"] == ["y"]


def test_a_feed_pauses_after_a_fact_that_faulted(core):
    engine = core.Engine(processors=[fussy_processor])
    feed = engine.stage([fact("n", {"n": n}) for n in (1, "2", 3, 4)])
    assert (engine.advance(feed, 9), engine.faults[0].key, engine.advance(feed, 9)) == (2, None, 2)


def test_knots_may_collect_a_failure_but_no_failure_leads_to_endless_others(core):
    def always(tuple_):
        if tuple_.key:
            raise ValueError("\ud800" + "x" * 10_000)

    alarm = gate("alarm", rule("why", "nest.failed", field="dropped"))
    engine = fed(core, alarm, fact("a", key="k"), processors=[always], loop_limit=200)
    assert understandings(engine.log)[0] == {"why": "nothing"}
    assert engine.faults[-1].failure["dropped"] == "wave" and engine.log.wire_size < 1 << 20
    picky = gate("picky", rule("total", "nest.failed", "sum", field="reason"))
    assert len(fed(core, picky, fact("a", key="k"), processors=[always]).faults) == 2


INVALID = knot("g", "magic", {})


@pytest.mark.parametrize("refused", [INVALID, fact("nest.failed")], ids=["invalid", "forged"])
def test_what_is_refused_is_never_committed(core, refused):
    engine = fed(core, gate("g", "a", "b"), fact("a"), fact("ask"), claims=["ask"])
    claim, batch = engine.next_claim(), [gate("g", "c"), refused]
    for call in (engine.run, engine.stage, lambda batch: engine.answer(claim, batch)):
        with pytest.raises(EmissionError, match="emission 1 "):
            call(batch)
    with pytest.raises(EmissionError, match="emission 1 "):
        core.Engine(core.Programme(batch))
    assert len(engine.run([fact("b")])) == 2 and len(engine.log) == 5
    engine = fed(core, fact("a"), processors=[lambda _: batch])
    the_fault(engine, "processor 0 failed at offset 0: .*emission 1 ")
    assert len(engine.log) == 2


def test_a_file_cannot_forge_a_failure(core):
    with pytest.raises(EmissionError, match=r"emission 1 .*only the machine"):
        core.Engine().run(facts_of(core, fact("a"), fact("nest.failed")))


@pytest.mark.parametrize("processors", [[], [lambda seen: [INVALID] * (seen.fact_type == "a")]])
def test_an_older_log_with_an_invalid_registration_resumes_under_the_unit_it_had(core, processors):
    engine = core.Engine(history=log_of(core, gate("g", "a", "b"), fact("a"), INVALID), processors=processors)
    the_fault(engine, "invalid registration: .*unknown strategy")
    assert engine.survey() == engine.log.survey()
    assert len(engine.run([fact("b")])) == 2
    assert resumed(core, engine.log, processors=processors).faults == []


def test_a_log_whose_strategy_was_left_out_is_refused(core):
    with pytest.raises(Defect, match=r"could not have produced.*unknown strategy 'sum'"):
        core.Engine(history=log_of(core, SUM, fact("n", {"n": 10}), ready("sum", 10)))


def test_an_older_logs_own_use_of_the_type_is_an_ordinary_fact(core):
    engine = core.Engine(history=log_of(core, gate("g", "nest.failed"), fact("nest.failed", {"offset": 0})))
    assert (len(engine.log), engine.survey().failed) == (3, 0)
