"""Ruling 37: an upgrade loses no open work and repeats no effect."""

import shutil
from pathlib import Path

import pytest

from nest_fast.rules.envelope import fact
from tests.upgrades.figures import (
    ADDRESSED,
    CHARGE,
    CHECKED_TOO,
    MINUTE,
    PAID,
    V1,
    V2,
    bind,
    document,
    emit,
    facts,
    gate,
)


def keys_of(log, fact_type):
    return [each.key for each in log.select(fact_type=fact_type)]


def test_adding_a_descriptor_keeps_open_orders_and_charges_no_paid_one_again(shop):
    more = document([PAID], [CHARGE, emit("tell", "paid", "told")])
    shop.run(V1, facts("paid", "order", "payment"), facts("open", "order"))
    with pytest.raises(shop.nest.Defect, match=r"lacks descriptor 'tell'.*upgrade=True"):
        shop.open(more)
    log = shop.run(more, facts("open", "payment"), facts("paid", "order", "payment"), upgrade=True)
    assert shop.calls == [("charge", "paid"), ("charge", "open")]
    assert keys_of(log, "told") == ["open", "paid"]
    assert [each.data["uid"] for each in log.select(fact_type="service.request")] == ["charge#1", "charge#2"]
    assert (shop.nest.verify(log), shop.nest.summarize(log).absorbed) == ([], 1)


def test_later_resumes_need_only_the_new_pipeline_and_the_old_one_is_an_upgrade_again(shop):
    shop.run(V1, facts("a", "order"))
    with shop.open(V2, upgrade=True) as machine:
        assert machine.recovery.upgraded
    upgraded = shop.path.read_bytes()
    shop.path.with_suffix(".meta.json").unlink()
    for upgrade in (False, True, "force"):
        with shop.open(V2, upgrade=upgrade) as machine:
            assert not machine.recovery.upgraded
    with pytest.raises(shop.nest.Defect, match=r"knot 'paid'.*upgrade=True"):
        shop.open(V1)
    assert shop.path.read_bytes() == upgraded
    assert not keys_of(shop.run(V1, facts("a", "payment"), upgrade=True), "told")
    assert shop.calls == [("charge", "a")]


def test_each_clew_finishes_under_its_own_definition_through_several_upgrades(shop):
    third = document([gate("paid", "order", "address")], [CHARGE])
    shop.run(V1, facts("1", "order"))
    shop.run(V2, facts("2", "order"), upgrade=True)
    log = shop.run(third, facts("3", "order"), upgrade=True)
    lacks = {entry.key: entry.lacks for entry in log.survey().entries}
    assert lacks == {"1": ("payment",), "2": ("payment", "check"), "3": ("address",)}
    shop.run(third, *(facts(key, "payment") for key in "123"))
    assert shop.calls == [("charge", "1")]
    log = shop.run(third, *(facts(key, "check") for key in "123"), facts("1", "order"))
    assert shop.calls[1:] == [("charge", "2")]
    assert {entry.key: entry.lacks for entry in log.survey().entries} == {"1": ("address",), "3": ("address",)}


def test_a_deadline_outlives_the_definition_that_set_it(shop):
    timed = document([gate("paid", "order", "payment", expire={"after": "15m", "writes": "unpaid"})], [CHARGE])
    shop.run(timed, facts("old", "order", at=0))
    with shop.open(V1, upgrade=True) as machine:
        machine.feed(facts("new", "order"))
        assert machine.engine.next_deadline() == 15 * MINUTE
        assert keys_of(machine.advance(99 * MINUTE), "unpaid") == ["old"]


def test_an_intention_in_flight_is_answered_under_its_own_definition(shop):
    def listening(threshold):
        wind = {"collect": [{"as": "t", "match": "order", "reduce": "append"}], "integrate": "through_world"}
        condition = {"evaluate_understanding": True, "questions": ["?"], "threshold_grade": threshold}
        knot = {"id": "paid", "strategy": "semantic_evaluator", "wind": wind, "condition": condition}
        return document([knot], [emit("tell", "paid", "told")])

    def answer(key):
        return [fact("inference.response", {"knotId": "paid", "uid": "paid#1", "state": "", "grade": 0.6}, key)]

    shop.run(listening(0.5), facts("old", "order"))
    log = shop.run(listening(0.9), facts("new", "order"), answer("old"), answer("new"), upgrade=True)
    assert keys_of(log, "told") == ["old"]
    assert [(entry.key, entry.reason) for entry in log.survey().entries] == [("new", "grade")]


def test_a_rendezvous_finishes_with_its_own_function_which_must_still_be_given(shop):
    first = document([PAID, ADDRESSED], [bind("ship", "paid", "ship", "shipped", "addressed")])
    second = document([PAID, ADDRESSED], [bind("ship", "paid", "send", "shipped")])
    shop.run(first, facts("old", "address"))
    with pytest.raises(shop.nest.Defect, match="still needs the instruction 'ship'"):
        shop.open(second, upgrade=True, controllers=shop.controllers(["send"]))
    shop.run(second, facts("new", "order", "payment"), upgrade=True)
    with pytest.raises(shop.nest.Defect, match="still needs the instruction 'ship'"):
        shop.open(second, controllers=shop.controllers(["send"]))
    log = shop.run(second, facts("old", "order", "payment"), facts("old", "order", "payment"))
    assert shop.calls == [("send", "new"), ("ship", "old")]
    assert [each.data["uid"] for each in log.select(fact_type="service.request")] == ["ship#1", "ship#2"]
    shop.open(second, controllers=shop.controllers(["send"])).close()
    lanes = shop.nest.digest(log).lanes
    assert [[socket.knot.id for socket in lanes[key].binds[0].sockets] for key in ("old", "new")] == [
        ["paid", "addressed"],
        ["paid"],
    ]


def test_a_clew_that_never_resets_keeps_its_total_and_its_definition(shop):
    def counting(least):
        wind = {"collect": [{"as": "n", "match": "order", "reduce": "count"}], "reset": "never", "report": "edge"}
        knot = {"id": "many", "strategy": "deterministic", "wind": wind, "condition": f"n >= {least}"}
        return document([knot], [emit("tell", "many", "told")])

    shop.run(counting(1), facts("old", "order"))
    log = shop.run(counting(2), facts("old", "order", "order"), facts("new", "order", "order"), upgrade=True)
    told = [(each.key, each.data["understanding"]["n"]) for each in log.select(fact_type="told")]
    assert told == [("old", 1), ("new", 2)]


def test_a_scope_under_every_passes_on_if_it_meets_the_new_demands(shop):
    knots = [gate("paid", "payment"), ADDRESSED, gate("checked", "check")]

    def sending(instruction, *demands, fires="every"):
        return document(knots, [bind("ship", "paid", instruction, "shipped", *demands, fires=fires)])

    shop.run(sending("ship", "addressed"), facts("k", "address", "payment"))
    shop.run(sending("send", "addressed"), facts("k", "payment"), upgrade=True)
    assert shop.scope["addressed"] == {"address": "address of k"}
    shop.run(sending("charge", "addressed", "checked"), facts("k", "payment"), upgrade=True)
    shop.run(sending("charge", fires="once"), facts("k", "payment"), upgrade=True)
    assert [name for name, _ in shop.calls] == ["ship", "send", "send"]


def test_a_bind_that_is_removed_and_comes_back_is_still_fired(shop):
    without = document([PAID], [emit("tell", "paid", "told")])
    shop.run(V1, facts("a", "order", "payment"))
    shop.run(without, facts("b", "order", "payment"), upgrade=True)
    with pytest.raises(shop.nest.Defect, match="'bill' takes over the instruction 'charge' from 'charge'"):
        shop.open(document([PAID], [{**CHARGE, "id": "bill"}]), upgrade=True)
    log = shop.run(V1, facts("a", "order", "payment"), facts("b", "order", "payment"), upgrade=True)
    assert shop.calls == [("charge", "a"), ("charge", "b")]
    assert log.select(fact_type="service.request")[-1].data["uid"] == "charge#2"


def test_closed_keys_stay_closed_and_the_new_closes_holds_from_then_on(shop):
    shop.run(document([PAID], [CHARGE], closes=["address"]), facts("closed", "address"))
    fed = facts("closed", "order", "payment"), facts("open", "address", "order", "payment")
    log = shop.run(V1, *fed, upgrade=True)
    assert (shop.calls, log.survey().closed, log.survey().late) == ([("charge", "open")], 1, 2)


def test_a_new_key_gets_the_history_that_the_new_pipeline_alone_would_give(shop):
    knots = [gate("one", "order"), gate("two", "order")]
    descriptors = [emit("a", "one", "x"), emit("b", "one", "y"), emit("c", "two", "z")]
    shop.run(document(knots, descriptors), facts("old", "order"))
    second = document([gate("zero", "order"), *knots[::-1]], [emit("d", "zero", "w"), *descriptors[::-1]])
    log = shop.run(second, facts("new", "order"), upgrade=True)
    alone = shop.nest.Machine(shop.nest.load_pipeline(second)).run(facts("new", "order"))
    assert [each.payload for each in log.select(key="new")] == [each.payload for each in alone]


def test_a_renamed_descriptor_is_credited_with_its_own_publications(shop):
    shop.run(document([PAID], [emit("tell", "paid", "told")]), *[facts("k", "order", "payment")] * 3)
    log = shop.run(document([PAID], [emit("say", "paid", "told")]), facts("k", "order", "payment"), upgrade=True)
    digest = shop.nest.digest(log)
    assert digest.outcomes == {"tell": {"published": 3}, "say": {"published": 1}}
    assert {each.id: each.fired for each in digest.lanes["k"].binds} == {"tell": 3, "say": 1}


def test_an_episode_of_a_strategy_in_python_finishes_under_its_config(shop):
    class Counting:
        def __init__(self, knot_id, config):
            self.least, self.count = config["wind"]["least"], 0

        def matches(self, fact):
            return fact.fact_type == "order"

        def wind(self, fact):
            self.count += 1

        def test(self):
            return self.count >= self.least

        def understanding(self):
            return self.count

        def reset(self):
            self.count = 0

    def counting(least):
        return document([{"id": "n", "strategy": "counting", "wind": {"least": least}}], [emit("tell", "n", "told")])

    strategies = {"counting": Counting}
    shop.run(counting(2), facts("k", "order"), strategies=strategies)
    log = shop.run(counting(3), facts("k", *["order"] * 4), strategies=strategies, upgrade=True)
    assert [each.data["understanding"] for each in log.select(fact_type="told")] == [2, 3]


SHIP = bind("ship", "paid", "ship", "shipped", "addressed")
LATER = gate("later", "charged", "check")
FULL = document([PAID, ADDRESSED, LATER], [CHARGE, SHIP])
RISKS = {
    "knot 'paid' is removed, but has open work on 1 key": document(
        [{**PAID, "id": "settled"}, ADDRESSED], [{**CHARGE, "on": "settled"}]
    ),
    "descriptor 'ship' is removed, but has open work on 1 key": document([PAID, LATER], [CHARGE]),
    "'ship' has open work on 1 key that waits for knot 'addressed', which is removed": document(
        [PAID, LATER], [CHARGE, bind("ship", "paid", "ship", "shipped")]
    ),
    "'paid' has open work on 1 key that waits for 'payment', which no input": document(
        [gate("paid", "order", "transfer"), ADDRESSED, LATER], [CHARGE, SHIP], ("order", "transfer", "address", "check")
    ),
    "'later' has open work on 2 keys that waits for 'charged'": document([PAID, ADDRESSED, LATER], [SHIP]),
    "'bill' takes over the instruction 'charge'": document([PAID, ADDRESSED, LATER], [{**CHARGE, "id": "bill"}, SHIP]),
    "'bill' takes over writing 'charged'": document(
        [PAID, ADDRESSED, LATER], [bind("bill", "paid", "send", "charged"), SHIP]
    ),
}


@pytest.mark.parametrize("risk", RISKS)
def test_a_risk_is_refused_with_nothing_touched_unless_it_is_forced(shop, risk):
    shop.run(FULL, facts("open", "order", "check"), facts("paid", "order", "payment"))
    before = shop.files()
    with pytest.raises(shop.nest.Defect, match=f'(?s){risk}.*upgrade="force"'):
        shop.open(RISKS[risk], upgrade=True)
    assert shop.files() == before
    shop.run(RISKS[risk], upgrade="force")
    with shop.open(RISKS[risk]) as machine:
        survey = machine.engine.survey()
    assert survey == shop.nest.read_log(shop.path).survey()
    assert {entry.unit for entry in survey.entries} <= {each["id"] for each in RISKS[risk]["knots"]} | {"ship"}


@pytest.mark.parametrize("risk", RISKS)
def test_the_same_change_is_no_risk_once_the_keys_have_closed(shop, risk):
    closing = {**FULL, "closes": ["shipped"]}
    shop.run(closing, facts("k", "order", "address", "payment"))
    with shop.open(RISKS[risk], upgrade=True) as machine:
        assert machine.recovery.upgraded


def test_an_expiry_that_would_no_longer_close_its_key_is_a_risk(shop):
    def expiring(writes):
        knot = gate("paid", "order", "payment", expire={"after": "1m", "writes": writes})
        return document([knot], [CHARGE], closes=[writes])

    shop.run(expiring("unpaid"), facts("k", "order", at=0))
    with pytest.raises(shop.nest.Defect, match="may yet write 'unpaid', which `closes` no longer lists"):
        shop.open(expiring("cancelled"), upgrade=True)


def test_an_upgrade_that_a_crash_cut_at_any_byte_is_absent(shop):
    shop.run(V1, facts("k", "order"))
    before = shop.files()
    shop.run(V2, upgrade=True)
    whole = shop.path.read_bytes()
    ends = [at + 1 for at in range(len(before[shop.path]), len(whole) - 1) if whole[at] == ord("\n")]
    assert len(ends) == 2
    for size in (*ends, ends[0] - 9, len(whole) - 9):
        for pipeline, expected in ((V1, before[shop.path]), (V2, whole)):
            for path, content in before.items():
                path.write_bytes(content)
            shop.path.write_bytes(whole[:size])
            shop.run(pipeline, upgrade=pipeline is V2)
            assert shop.path.read_bytes() == expected


def test_a_log_shorter_than_the_new_pipeline_is_not_begun_again(shop):
    longer = document([PAID], [CHARGE, *(emit(f"tell{n}", "paid", f"told{n}") for n in range(4))])
    shop.run(V1, facts("k", "order"))
    shop.run(longer, facts("k", "payment"), upgrade=True)
    assert shop.calls == [("charge", "k")]


def test_units_that_are_no_part_of_the_pipeline_are_left_alone(shop):
    extra = shop.nest.load_pipeline(document([ADDRESSED], [bind("ship", "addressed", "ship", "shipped")])).records
    with shop.open(V1) as machine:
        machine.run(extra)
    shop.run(document([CHECKED_TOO], [CHARGE]), facts("k", "address"), upgrade=True)
    assert shop.calls == [("ship", "k")]


def test_a_dotted_field_of_version_0_1_becomes_a_path_only_by_an_upgrade(shop):
    stored = Path(__file__).parent.parent / "rules" / "dotted-0.1"
    shutil.copy(stored / "run.jsonl", shop.path)
    for upgrade, upgrades in ((False, False), (True, True), (True, False), (False, False)):
        with shop.open(stored / "pipeline.yaml", upgrade=upgrade) as machine:
            assert machine.recovery.upgraded == upgrades
    assert "path" in shop.nest.read_log(shop.path).select(kind="sys.knot.defined")[-1].to_json().decode()


def test_the_option_is_checked(shop):
    with pytest.raises(ValueError, match="upgrade must be"):
        shop.open(V1, upgrade="yes")


def test_what_an_unfold_sowed_goes_on_and_keeps_its_closing_function(shop):
    def planning(instruction):
        wind = {"collect": [{"as": "v", "match": "check", "reduce": "latest"}], "integrate": "through_world"}
        condition = {"evaluate_understanding": True, "questions": ["?"], "threshold_grade": 0}
        cell = {"id": "cell{index}", "strategy": "semantic_evaluator", "wind": wind, "condition": condition}
        service = {"instruction": instruction, "emit": {"writes": "done"}}
        close = {"id": "close", "demands_from_items": {"as": "c{index}", "knot": "cell{index}"}, "service": service}
        unfold = {"for_each": "items", "knot": cell, "head": {"writes": "head", "data": {}}, "close": close}
        schema = {"type": "object", "required": ["items"], "properties": {"items": {"type": "array", "items": {}}}}
        plan = {"instruction": "plan", "schema": schema, "emit": {"unfold": unfold}}
        return document([PAID], [{**CHARGE, "service": plan}])

    def controllers(*names):
        planner = shop.nest.FunctionHost({"plan": lambda scope: {"items": [1, 2]}})
        return [planner, shop.nest.InferenceStub(), *shop.controllers(names)]

    shop.run(planning("ship"), facts("k", "order", "payment"), controllers=controllers("ship"))
    with pytest.raises(shop.nest.Defect, match="still needs the instruction 'ship'"):
        shop.open(planning("send"), upgrade=True, controllers=controllers("send"))
    shop.run(planning("send"), facts("k", "check"), upgrade=True, controllers=controllers("ship", "send"))
    assert shop.calls == [("ship", "k")]
    shop.open(planning("send"), controllers=controllers("send")).close()


def test_an_attempt_and_a_failure_are_tried_again_as_they_were_first_asked(shop):
    def refuse(scope):
        raise shop.nest.ServiceError("declined")

    def charging(instruction):
        return document([PAID], [bind("charge", "paid", instruction, "charged", fires="until_success")])

    paying = facts("again", "order", "payment"), facts("retried", "order", "payment")
    shop.run(charging("charge"), *paying, controllers=[shop.nest.FunctionHost({"charge": refuse})])
    with shop.open(charging("send"), upgrade=True) as machine:
        machine.retry("retried")
        machine.feed([*paying[0], *paying[1], *facts("new", "order", "payment")])
    assert shop.calls == [("charge", "retried"), ("charge", "again"), ("send", "new")]
