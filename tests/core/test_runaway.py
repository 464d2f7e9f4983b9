"""A wave that feeds itself is stopped, and an honest one is not."""

import pytest

from nest_fast.errors import Defect
from nest_fast.rules.envelope import fact
from tests.core.builders import (
    INTENTIONS,
    Pairs,
    answer_all,
    bind,
    emit,
    fed,
    gate,
    knot,
    response,
    rule,
    say,
    semantic,
    world,
)


def relay(knot_id, source, *targets):
    """A knot that turns each `source` into its targets, and carries nothing over that could grow."""
    listener = gate(knot_id, rule("x", source, field="absent"), condition="x == null")
    return [listener, *(emit(f"{knot_id}.{index}", knot_id, target) for index, target in enumerate(targets))]


def graded(grade):
    return lambda request: [response(request.data["uid"], grade, request.key)]


def canvas(**options):
    rules = rule("say"), rule("heard", "inference.response", field="state")
    return [world(name, *rules, **options) for name in "abc"]


@pytest.mark.parametrize(
    ("records", "cycle"),
    [
        (relay("g", "a", "a"), "knot 'g' -> knot 'g'"),
        (relay("g", "a", *"a" * 8), "knot 'g' -> knot 'g'"),
        (relay("in", "a", "b") + relay("g", "b", "c") + relay("h", "c", "b"), "wave: knot '[gh]' -> knot '[gh]' -> "),
        ([gate("g", "a"), emit("e", "g", "a")], "knot 'g' -> knot 'g'.*nested deeper"),
        ([gate("g", rule("a", reduce="append"), reset="never"), emit("e", "g", "a")], "knot 'g' -> knot 'g'"),
        ([semantic("c", rule("a"), threshold=0), emit("e", "c", "a")], "knot 'c' -> knot 'c'"),
    ],
    ids=["direct", "fan-out", "ring", "nesting", "doubling", "escaping"],
)
def test_a_closed_loop_is_a_defect_that_names_its_knots(core, records, cycle):
    engine = fed(core, *records)
    with pytest.raises(Defect, match=f"{cycle}.*loop_limit"):
        engine.run([fact("a")])
    assert len(engine.log) < 10_000
    assert engine.stopped is not None


def test_the_branches_of_a_ring_that_fans_out_share_one_allowance(core):
    ring = [record for stage in range(10) for record in relay(f"g{stage}", f"t{stage}", *[f"t{(stage + 1) % 10}"] * 2)]
    engine = fed(core, *ring)
    with pytest.raises(Defect, match="knot 'g0' -> knot 'g1'"):
        engine.run([fact("t0")])
    assert len(engine.log) < 4000


def test_earlier_seeds_buy_a_loop_no_more_laps(core):
    def overrun(honest):
        engine = fed(core, *relay("g", "a", "a"), *relay("h", "b", "c"))
        with pytest.raises(Defect, match="runaway"):
            engine.run([fact("b")] * honest + [fact("a")])
        return len(engine.log.select(fact_type="a"))

    assert overrun(0) == overrun(3000) == 102


def test_many_looping_seeds_share_one_allowance(core):
    engine = fed(core, *relay("g", "a", "a"))
    with pytest.raises(Defect, match="runaway"):
        engine.run([fact("a", key=str(key)) for key in range(1000)])
    assert len(engine.log) < 20_000


def test_a_loop_through_inference_is_stopped(core):
    engine = fed(core, world("c"), emit("e", "c", "say"), say("x"), claims=INTENTIONS, loop_limit=200)
    with pytest.raises(Defect, match="knot 'c' -> knot 'c'"):
        answer_all(engine, graded(1))
    assert len(engine.log.select(fact_type="inference.request")) == 201


def test_a_loop_through_the_stub_stops_the_machine_and_leaves_a_sound_log(nest):
    machine = nest.Machine(controllers=[nest.InferenceStub()], loop_limit=100)
    with pytest.raises(Defect, match="knot 'c' -> knot 'c'"):
        machine.settle([world("c", threshold=0), emit("e", "c", "say"), emit("f", "c", "say"), say("x")])
    with pytest.raises(Defect, match="stopped for good"):
        machine.settle([say("y")])
    assert machine.log.correlate().faults == []


def test_an_unbudgeted_canvas_is_stopped_and_a_budgeted_one_is_not(core):
    with pytest.raises(Defect, match="runaway"):
        answer_all(fed(core, *canvas(), say("x"), claims=INTENTIONS, loop_limit=50), graded(0))
    engine = fed(core, *canvas(budget=200), say("x"), claims=INTENTIONS, loop_limit=50)
    answer_all(engine, graded(0))
    assert engine.log.count_types()["inference.request"] == 600


def test_a_loop_that_sows_its_own_bind_again_is_stopped(core):
    engine = fed(core, gate("g", "a"), bind("op", "g"), fact("a"), claims=INTENTIONS, loop_limit=50)
    with pytest.raises(Defect, match="knot 'g' -> knot 'g'"):
        answer_all(engine, lambda request: [bind("op", "g"), fact("a")])


def test_a_controller_that_feeds_itself_is_stopped_and_its_last_answer_is_not_committed(core):
    engine = fed(core, fact("ping"), claims=["ping"], loop_limit=50)
    with pytest.raises(Defect, match="the controller of 'ping' -> "):
        answer_all(engine, lambda ping: [fact("ping")])
    assert (len(engine.log), engine.stopped is None) == (52, False)


def test_python_code_that_feeds_itself_is_stopped(core):
    with pytest.raises(Defect, match="processor 0 on 'a' -> processor 0 on 'a'"):
        fed(core, fact("a"), processors=[lambda _: [fact("a")] * 2], loop_limit=50)
    records = knot("p", "pairs", {"match": "a", "writes": "a"}), emit("e", "p", "a")
    with pytest.raises(Defect, match="knot 'p' -> knot 'p'"):
        fed(core, *records, fact("a"), strategies={"pairs": Pairs}, loop_limit=50)


def test_the_stages_of_one_processor_are_not_laps(core):
    def split_then_price(tuple_):
        return {"file": [fact("line")] * 50, "line": [fact("priced")]}.get(tuple_.fact_type)

    assert len(fed(core, fact("file"), processors=[split_then_price], loop_limit=0).log) == 101


def test_a_processor_that_keeps_inventing_types_is_stopped(core):
    with pytest.raises(Defect, match="processor 0 -> processor 0 keeps"):
        fed(core, fact("a"), processors=[lambda seen: [fact(seen.fact_type + ".seen")] * 2], loop_limit=50)


@pytest.mark.parametrize("source", ["controller", "integrator", "strategy", "processor"])
def test_a_lap_pays_for_a_large_answer_that_a_small_fact_hides(core, source):
    large = "x" * 10_000

    class Verbose(Pairs):
        def test(self):
            return True

        def understanding(self):
            return large

    publish = emit("e", "c", "b")
    records, options = {
        "controller": ([world("c", rule("a")), publish], {"claims": INTENTIONS}),
        "integrator": ([semantic("c", rule("a")), publish], {"integrator": lambda _: {"state": large, "grade": 1}}),
        "strategy": ([knot("c", "verbose", {"match": "a"}), publish], {"strategies": {"verbose": Verbose}}),
        "processor": ([], {"processors": [lambda seen: [fact("b", {"x": large})] * (seen.fact_type == "a")]}),
    }[source]
    # The laps are counted at `entry`, which sees only what `shrink` makes of the answer.
    engine = fed(core, *relay("entry", "go", "a"), *records, *relay("shrink", "b", "go"), loop_limit=100, **options)
    with pytest.raises(Defect, match="knot 'entry' -> "):
        engine.run([fact("go")])
        answer_all(engine, lambda request: [response(request.data["uid"], 1, state=large)])
    assert len(engine.log.select(fact_type="b")) == 11


def test_a_large_answer_costs_nothing_beside_a_loop(core):
    def turn_page(tuple_):
        if tuple_.fact_type == "next" and tuple_.data["n"]:
            return [fact("page", {"text": "x" * 10_000}), fact("next", {"n": tuple_.data["n"] - 1})]
        return None

    assert len(fed(core, fact("next", {"n": 101}), processors=[turn_page], loop_limit=100).log) == 203


@pytest.mark.parametrize("limit", [None, -1, 1e6, "5"])
def test_the_limit_cannot_be_given_as_anything_but_a_count(nest, limit):
    with pytest.raises(ValueError, match="loop_limit must be an integer"):
        nest.Machine(loop_limit=limit)


def test_a_loop_that_ends_needs_only_a_limit_that_covers_it(core):
    def count_down(tuple_):
        return [fact("n", {"n": tuple_.data["n"] - 1})] if tuple_.data["n"] else None

    assert len(fed(core, fact("n", {"n": 101}), processors=[count_down], loop_limit=100).log) == 102
    with pytest.raises(Defect, match="now 99"):
        fed(core, fact("n", {"n": 101}), processors=[count_down], loop_limit=99)
    many = core.Engine(processors=[count_down], loop_limit=100).run([fact("n", {"n": 5})] * 2000)
    assert len(many) == 12_000


def test_no_batch_or_cascade_without_a_cycle_is_charged(core):
    chain = [record for stage in range(150) for record in relay(f"g{stage}", f"t{stage}", f"t{stage + 1}")]
    assert len(fed(core, *chain, loop_limit=1).run([fact("t0")] * 3)) == 903
    tree = [record for stage in range(3) for record in relay(f"g{stage}", f"t{stage}", *[f"t{stage + 1}"] * 10)]
    assert fed(core, *tree, loop_limit=1).run([fact("t0")] * 10).count_types()["t3"] == 10_000


def test_a_long_conversation_with_one_clew_is_not_a_loop(core):
    engine = fed(core, world("c"), say("x"), claims=INTENTIONS, loop_limit=1)
    for _ in range(100):
        engine.run([say("more")])
        claim = engine.next_claim()
        engine.answer(claim, graded(0)(claim.tuple))
    assert engine.log.count_types()["inference.request"] == 101
