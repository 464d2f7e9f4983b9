"""A wave that feeds itself is stopped, and an honest one is not."""

import pytest

from nest_fast.limits import BATCH_LAPS_FACTOR, FREE_LAPS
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
    reread,
    response,
    rule,
    say,
    semantic,
    the_fault,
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
    engine.run([fact("a")])
    the_fault(engine, f"{cycle}.*loop_limit")
    assert len(engine.log) < 10_000


def test_the_branches_of_a_ring_that_fans_out_share_one_allowance(core):
    ring = [record for stage in range(10) for record in relay(f"g{stage}", f"t{stage}", *[f"t{(stage + 1) % 10}"] * 2)]
    engine = fed(core, *ring)
    engine.run([fact("t0")])
    the_fault(engine, "knot 'g0' -> knot 'g1'")
    assert len(engine.log) < 4000


def test_earlier_seeds_buy_a_loop_no_more_laps(core):
    def overrun(honest):
        engine = fed(core, *relay("g", "a", "a"), *relay("h", "b", "c"))
        engine.run([fact("b")] * honest + [fact("a")])
        the_fault(engine, "runaway")
        return len(engine.log.select(fact_type="a"))

    assert overrun(0) == overrun(3000) == 102


def test_many_looping_seeds_share_one_allowance_and_each_key_fails_once(core):
    engine = fed(core, *relay("g", "a", "a"), *relay("h", "b", "c"))
    engine.run([fact("a", key=str(key)) for key in range(1000)] + [fact("b", key="sound")])
    assert len(engine.log) < 20_000
    assert sorted(int(fault.key) for fault in engine.faults) == [*range(1000)]
    assert [each.key for each in engine.log.select(fact_type="c")] == ["sound"]


def test_the_laps_of_one_call_are_bounded_even_within_each_seeds_share(core):
    engine = core.Engine(claims=["ping"], loop_limit=250)
    engine.run([fact("ping", key=str(key)) for key in range(10_000)])
    answer_all(engine, lambda ping: [fact("ping", key=ping.key)])
    assert len(engine.faults) == 10_000
    assert engine.log.count_types()["ping"] <= 10_000 * (2 + FREE_LAPS + 1) + 250 * BATCH_LAPS_FACTOR


def doubling(stages, closed=True):
    targets = [f"t{(stage + 1) % stages if closed else stage + 1}" for stage in range(stages)]
    return [record for stage in range(stages) for record in relay(f"g{stage}", f"t{stage}", *[targets[stage]] * 2)]


def test_a_ring_that_doubles_at_each_stage_is_stopped_before_its_first_lap(core):
    engine = fed(core, *doubling(60), loop_limit=1000)
    engine.run([fact("t0", key="k")])
    the_fault(engine, "knot 'g0' -> knot 'g1' -> .* keeps multiplying")
    assert len(engine.log) < 10_000
    assert (
        len(fed(core, *doubling(11, closed=False), loop_limit=1000).run([fact("t0")]).select(fact_type="t11")) == 2048
    )


def test_what_python_code_hands_a_ring_is_no_echo(core):
    lines = lambda seen: [fact("t0", {"absent": 1})] * 500 * (seen.fact_type == "file")  # noqa: E731
    ring = gate("g", rule("x", "t0", field="absent")), emit("e", "g", "t0")
    assert fed(core, *ring, fact("file"), processors=[lines], loop_limit=10).faults == []


def test_a_stopped_wave_starts_none_of_the_claims_that_it_left(core):
    engine = fed(core, fact("ping"), fact("other"), claims=["ping"], loop_limit=50)
    held = engine.next_claim()
    engine.answer(held, [fact("ping")] * 2)
    answer_all(engine, lambda ping: [fact("ping")] * 2)
    the_fault(engine, "runaway")
    assert (engine.log.count_types()["ping"], engine.pending, held.dropped) == (105, 0, True)


@pytest.mark.parametrize("limit", [0, 10**9])
def test_a_replay_obeys_the_stop_whatever_its_own_limit(core, limit):
    engine = fed(core, *relay("g", "a", "a", "a", "b"), gate("half", "b", "c"), *relay("h", "x", "y"))
    engine.run([fact("a", key="k"), fact("x", key="k"), fact("a", key="j")])
    resumed = core.Engine(history=reread(core, engine.log.to_jsonl()), loop_limit=limit)
    assert (resumed.log == engine.log, resumed.faults, len(engine.faults)) == (True, [], 2)
    assert resumed.survey() == engine.survey() == engine.log.survey()


def test_a_loop_through_inference_is_stopped(core):
    engine = fed(core, world("c"), emit("e", "c", "say"), say("x"), claims=INTENTIONS, loop_limit=200)
    answer_all(engine, graded(1))
    the_fault(engine, "knot 'c' -> knot 'c'")
    assert len(engine.log.select(fact_type="inference.request")) == 202  # the last is never claimed
    assert len(engine.log.select(fact_type="inference.response")) == 201


def test_an_unbudgeted_canvas_is_stopped_and_a_budgeted_one_is_not(core):
    engine = fed(core, *canvas(), say("x"), claims=INTENTIONS, loop_limit=50)
    answer_all(engine, graded(0))
    the_fault(engine, "runaway")
    assert engine.log.correlate().faults == []
    engine = fed(core, *canvas(budget=200), say("x"), claims=INTENTIONS, loop_limit=50)
    answer_all(engine, graded(0))
    assert engine.log.count_types()["inference.request"] == 600


def test_a_loop_that_sows_its_own_bind_again_is_stopped(core):
    engine = fed(core, gate("g", "a"), bind("op", "g"), fact("a"), claims=INTENTIONS, loop_limit=50)
    answer_all(engine, lambda request: [bind("op", "g"), fact("a")])
    the_fault(engine, "knot 'g' -> knot 'g'")


def test_a_controller_that_feeds_itself_is_stopped(core):
    engine = fed(core, fact("ping"), claims=["ping"], loop_limit=50)
    answer_all(engine, lambda ping: [fact("ping")])
    the_fault(engine, "the controller of 'ping' -> ")
    assert engine.log.count_types() == {"ping": 53, "nest.failed": 1}


def test_python_code_that_feeds_itself_is_stopped(core):
    the_fault(
        fed(core, fact("a"), processors=[lambda _: [fact("a")] * 2], loop_limit=50),
        "processor 0 on 'a' -> processor 0 on 'a'",
    )
    records = knot("p", "pairs", {"match": "a", "writes": "a"}), emit("e", "p", "a")
    the_fault(fed(core, *records, fact("a"), strategies={"pairs": Pairs}, loop_limit=50), "knot 'p' -> knot 'p'")


def test_the_stages_of_one_processor_are_not_laps(core):
    def split_then_price(tuple_):
        return {"file": [fact("line")] * 50, "line": [fact("priced")]}.get(tuple_.fact_type)

    assert len(fed(core, fact("file"), processors=[split_then_price], loop_limit=0).log) == 101


def test_a_processor_that_keeps_inventing_types_is_stopped(core):
    the_fault(
        fed(core, fact("a"), processors=[lambda seen: [fact(seen.fact_type + ".seen")] * 2], loop_limit=50),
        "processor 0 -> processor 0 keeps",
    )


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
    engine.run([fact("go")])
    answer_all(engine, lambda request: [response(request.data["uid"], 1, state=large)])
    the_fault(engine, "knot 'entry' -> ")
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
    the_fault(fed(core, fact("n", {"n": 101}), processors=[count_down], loop_limit=99), "now 99")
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
