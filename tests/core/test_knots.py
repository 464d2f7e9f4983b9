"""The bundled strategies (Volume 05; rulings 5 to 11)."""

import pytest

from nest_fast.rules.envelope import fact
from tests.core.builders import data_of, emit, fed, gate, response, rule, say, semantic, understandings, world


@pytest.mark.parametrize(
    ("wanted", "data", "equal"),
    [
        (1, {"x": 1.0}, True),
        (0.0, {"x": -0.0}, True),
        (2**63, {"x": 2.0**63}, True),
        (2**53 + 1, {"x": 2.0**53}, False),
        (1, {"x": True}, False),
        (False, {"x": 0}, False),
        (1, {"x": "1"}, False),
        ("é\n", {"x": "é\n"}, True),
        (None, {"x": None}, True),
        (None, {}, False),
        ([1], {"x": [1]}, False),
        ({}, {"x": {}}, False),
    ],
)
def test_where_is_strict(core, wanted, data, equal):
    knots = [gate(name, rule("a", where=[{"field": "x", name: wanted}])) for name in ("equals", "not_equals")]
    log = fed(core, *knots, fact("a", data)).log
    assert [each.payload["knotId"] for each in log[3:]] == ["equals" if equal else "not_equals"]


def test_slots_keep_the_order_in_which_they_were_first_touched(core):
    knot = gate("g", rule("a", field="x"), rule("b", field="x"), rule("c", None, "append", field="x"), "end")
    log = fed(core, knot, fact("b"), fact("c"), fact("a", {"x": 1}), fact("end"), fact("b", {"x": False})).log
    assert [each.to_json() for each in understandings(log)] == [b'{"b":false,"c":[null],"a":1,"end":{}}']


def test_null_is_absent_to_a_condition_but_stays_in_the_understanding(core):
    log = fed(core, gate("g", rule("a", field="x"), condition="a == null"), fact("a", {"x": None}), fact("a")).log
    assert understandings(log) == [{"a": None}, {}]


def test_a_knot_registered_again_forgets_but_keeps_its_place(core):
    again = gate("g", "a", "b")
    log = fed(core, again, gate("h", "a"), fact("b"), again, fact("a", key="k"), fact("b", key="k"), fact("a")).log
    assert len(log.select(kind="sys.knot.ready", key=None)) == 1
    log = fed(core, gate("g", "a"), gate("h", "a"), gate("g", "a"), fact("a")).log
    assert [each.payload["knotId"] for each in log[-2:]] == ["g", "h"]


@pytest.mark.parametrize(
    ("texts", "grade"),
    [
        (["hello"], 0),
        (["a", "b"], 0.1),
        (["ХОЧУ, нужно"], 0.3),
        (["хо", "чу"], 0.1),
        (["нужно", "деньги", "завтра"], 0.9999999999999999),
    ],
)
def test_the_default_integrator(core, texts, grade):
    log = fed(core, semantic("c", threshold=0, reset="never"), *map(say, texts)).log
    assert repr(understandings(log)[-1].to_dict()) == repr({"state": " ".join(texts), "grade": grade})


def test_latest_overwrites_the_first_text_of_a_shared_slot_and_no_snapshot(core):
    rules = rule("s", "say", "append", field="text"), rule("s", "fix", field="text")
    facts = say("срок"), say('"b"'), fact("fix", {"text": "c"}), fact("fix", {"text": 1.0})
    log = fed(core, semantic("c", *rules, threshold=0, reset="never"), *facts).log
    assert [(each["state"], each["grade"]) for each in understandings(log)] == [
        ("[s] срок", 0.3),
        ('[s] срок [s] "b"', 0.4),
        ('[s] c [s] "b"', 0.1),
        ('[s] {"text":1.0} [s] "b"', 0.1),
    ]
    assert log.wire_size == len(log.to_jsonl())


def test_a_knot_that_does_not_evaluate_is_never_ready(core):
    assert understandings(fed(core, semantic("c", threshold=0, evaluate=False), say("x")).log) == []


def test_derived_data_is_read_like_any_other(core):
    first = gate("g", rule("a", field="x")), emit("e", "g", "out")
    second = gate("h", rule("out", field="understanding")), semantic("c", rule("out"), threshold=0)
    assert understandings(fed(core, *first, *second, fact("a", {"x": [1]})).log)[1:] == [
        {"out": {"a": [1]}},
        {"state": '{"triggeredBy":["g"],"understanding":{"a":[1]}}', "grade": 0},
    ]


def test_deltas_queue_behind_the_one_intention_in_flight(core):
    log = fed(core, world("c", lane="l"), say("a"), say("b"), say("c"), response("c#1", 1), response("c#2", 1.0)).log
    assert [each.to_json() for each in data_of(log, "inference.request")] == [
        b'{"knotId":"c","uid":"c#1","questions":["why?"],"state":"","deltas":["a"],"lane":"l"}',
        b'{"knotId":"c","uid":"c#2","questions":["why?"],"state":"s","deltas":["b","c"],"lane":"l"}',
    ]
    assert [each.to_json() for each in understandings(log)] == [b'{"state":"s","grade":1.0}']


def test_a_stale_response_changes_nothing_but_tests_the_clew(core):
    knot = world("c", reset="never")
    log = fed(core, knot, say("a"), response("c#9", 1), response("c#1", 1, "other key"), response("c#1", 0.5)).log
    assert understandings(log) == [{"state": "s", "grade": 0.5}]
    log = fed(core, knot, say("a"), response("c#1", 0.5), response("c#1", 0, state="stale")).log
    assert understandings(log) == [{"state": "s", "grade": 0.5}] * 2


def test_a_reset_drops_what_the_budget_held_back_and_restarts_the_uids(core):
    log = fed(core, world("c", budget=1), say("a"), say("dropped"), response("c#1", 1), say("b")).log
    assert [(each["uid"], each["deltas"]) for each in data_of(log, "inference.request")] == [
        ("c#1", ["a"]),
        ("c#1", ["b"]),
    ]


def test_a_knots_own_response_is_never_a_delta(core):
    knot = world("c", rule("heard", "inference.response", field="state"))
    log = fed(core, knot, response("other#1", 0, state="theirs"), response("c#1", 0)).log
    assert [each["deltas"] for each in data_of(log, "inference.request")] == [["theirs"]]
