"""Paths, the matcher, reducers, `distinct` and `report`."""

from decimal import Decimal

import pytest

from nest_fast.rules.envelope import fact
from tests.core.builders import bind, data_of, emit, fed, gate, response, rule, say, semantic, understandings, world

NESTED = {"field": "a.b", "path": ["a", "b"]}


def reported(core, knot, *datas):
    return understandings(fed(core, knot, *(fact("in", data, "k") for data in datas)).log)


def running(core, reducer, *values, **more):
    """What a slot holds after each value, and the reasons of the faults."""
    knot = gate("g", rule("s", "in", reducer, field="x", **more), condition="true", reset="never")
    log = fed(core, knot, *(fact("in", {} if value is ... else {"x": value}, "k") for value in values)).log
    return [each["s"] for each in understandings(log)], [each["reason"] for each in data_of(log, "nest.failed")]


def test_a_dot_reaches_into_an_object_unless_a_member_has_the_whole_name(core):
    datas = {"a": {"b": 1}}, {"a": {"b": 1}, "a.b": 2}, {"a.b": None, "a": {"b": 1}}, {"a": [{"b": 1}]}, {"a": "b"}
    knot = gate("g", rule("s", "in", **NESTED), condition="true")
    assert reported(core, knot, *datas) == [{"s": 1}, {"s": 2}, {"s": None}, {}, {}]


def test_a_record_without_a_path_keeps_its_meaning(core):
    knot = gate("g", rule("s", "in", field="a.b", where=[{"field": "a.b", "not_equals": 1}]), condition="true")
    assert reported(core, knot, {"a": {"b": 1}}, {"a.b": 1}, {"a.b": 2}) == [{}, {"s": 2}]


@pytest.mark.parametrize(
    ("clause", "taken", "left"),
    [
        ({"gt": 1, "lte": 2}, [1.5, 2], [1, 2.5, None, ...]),
        ({"gte": "b"}, ["b", "é"], ["B", "", None]),
        ({"in": [1, "a", None]}, [1.0, "a", None], [True, "1", [1], ...]),
        ({"in": [*range(50), 2**53]}, [-0.0, 49.0, 2.0**53], [50, 0.5, 2**53 + 1, False]),
        ({"not_in": [1, None]}, [2, {}, ...], [1, None]),
        ({"exists": True}, [None, False], [...]),
        ({"exists": False}, [...], [None]),
    ],
)
def test_a_clause(core, clause, taken, left):
    knot = gate("g", rule("s", "in", field="at", where=[{**NESTED, **clause}]))
    datas = [{"at": at, "a": {} if value is ... else {"b": value}} for at, value in enumerate([*taken, *left])]
    assert [each["s"] for each in reported(core, knot, *datas)] == list(range(len(taken)))


def test_a_fact_that_another_clause_turns_away_is_no_fault(core):
    knot = gate("g", rule("s", "in", where=[{"field": "n", "gt": 1}, {"field": "unit", "not_equals": "words"}]))
    log = fed(core, knot, fact("in", {"n": "two", "unit": "words"}, "k"), fact("in", {"n": "two"}, "k")).log
    assert [each.fact_type for each in log[1:]] == ["in", "in", "nest.failed"]


@pytest.mark.parametrize(
    ("reducer", "values", "held"),
    [
        ("first", [None, ..., 0, 1], [None, None, 0, 0]),
        ("count", [None, ..., False, "a"], [0, 0, 1, 2]),
        ("sum", [None, 2**53, 1, ..., -(2**53), 0.5], [None, 2**53, 2**53 + 1, 2**53 + 1, 1, 1.5]),
        ("sum", [2**64 - 1, -(2**63), -(2**63), 1 - 2**63], [2**64 - 1, 2**63 - 1, -1, -(2**63)]),
        ("min", [None, 2**53 + 1, 2.0**53, 2**53], [None, 2**53 + 1, 2.0**53, 2.0**53]),
        ("max", ["2026-01-02", "2026-01-01", "2026-02"], ["2026-01-02", "2026-01-02", "2026-02"]),
    ],
)
def test_a_reducer(core, reducer, values, held):
    assert repr(running(core, reducer, *values)) == repr((held, []))


@pytest.mark.parametrize(
    ("reducer", "values", "words"),
    [
        ("sum", [1, "5", 0], """'x' is "5", but sum takes numbers"""),
        ("sum", [1, True, 0], "'x' is true"),
        ("sum", [2**64 - 1, 1, 0], "past what 64 bits hold"),
        ("sum", [1e308, 1e308, 0], "past what 64 bits hold"),
        ("max", [1, "5", 0], """'x' is "5", and cannot be ordered with 1"""),
        ("min", [1, {"a": "é" * 100}, 2], "..., but min takes numbers or text"),
    ],
)
def test_a_value_of_the_wrong_type_is_a_fault_and_is_not_wound(core, reducer, values, words):
    held, (reason,) = running(core, reducer, *values)
    assert held == [values[0]] * 2
    assert words in reason


def test_a_fact_that_one_rule_cannot_take_is_wound_by_none_and_may_come_again(core):
    rules = rule("n", "in", "count", distinct="id"), rule("s", "in", "sum", field="x", distinct="id")
    engine = fed(core, gate("g", *rules), fact("in", {"id": 1, "x": "5"}, "k"))
    assert engine.survey().waiting == 0
    assert understandings(engine.run([fact("in", {"id": 1, "x": 5}, "k")])) == [{"n": 1, "s": 5}]


def test_empty_reducers_follow_the_slots_that_were_touched(core):
    rules = rule("n", "other", "count"), rule("s", "other", "sum", field="x"), rule("l", "other"), rule("a", "in")
    (understanding,) = reported(core, gate("g", *rules, condition="n == 0 && s == null"), {})
    assert understanding.to_json() == b'{"a":{},"n":0,"s":null}'


def test_distinct_winds_each_value_once(core):
    values = [1, 1.0, True, "1", None, ..., {"a": 1, "b": [2]}, {"b": [2.0], "a": 1}, 2**53 + 1, 2.0**53, 2**53]
    assert running(core, "count", *values, distinct="x") == ([1, 2, 3, 4, 5, 6], [])


def test_a_long_decimal_keeps_its_digits_and_compares_as_its_float(core):
    long = Decimal("0.10000000000000001")
    where = [{"field": "x", "equals": 0.1, "in": [*range(9), long], "lte": long}]
    rules = [rule(name, "in", name, field="x", where=where, distinct="x") for name in ("max", "sum")]
    asks = bind("b", "g")
    asks["payload"]["operator"]["service"]["schema"] = {"maximum": long}
    log = fed(core, gate("g", *rules, condition="max == 0.1", reset="never"), asks, fact("in", {"x": long})).log
    assert [each.to_json() for each in understandings(log)] == [b'{"max":0.10000000000000001,"sum":0.1}']
    assert log[-1].data["schema"].to_json() == b'{"maximum":0.10000000000000001}'
    assert running(core, "count", long, 0.1, [long], [0.1], distinct="x") == ([1, 2], [])


def test_distinct_among_many_close_values(core):
    knot = gate("g", rule("n", "in", "count", distinct="id"), rule("end"), condition="end != null")
    facts = [fact("in", {"id": 2**63 + at % 3000}, "k") for at in range(7000)]
    engine = core.Engine()
    assert [each["n"] for each in understandings(engine.run([knot, *[*facts, fact("end", {}, "k")] * 2]))] == [3000] * 2


def test_distinct_in_semantic_knots(core):
    once = rule("say", reduce="append", field="text", distinct="text")
    knots = semantic("local", once, threshold=0, reset="never"), world("far", once)
    log = fed(core, *knots, *map(say, "aabab"), response("far#1", 0)).log
    assert [each["state"] for each in understandings(log)] == ["a", "a b"]
    assert [each["deltas"] for each in data_of(log, "inference.request")] == [["a"], ["b"]]


@pytest.mark.parametrize(("reset", "values"), [("never", [2, 4]), ("on_ready", [2, 3, 4, 5])])
def test_an_edge_is_reported_when_the_test_turns_true(core, reset, values):
    knot = gate("g", rule("s", "in", field="x"), condition="s > 1", reset=reset, report="edge")
    assert [each["s"] for each in reported(core, knot, *({"x": x} for x in (1, 2, 3, 0, 4, 5)))] == values


def test_semantic_knots_report_edges_too(core):
    knots = semantic("local", threshold=0, reset="never", report="edge"), world("far", reset="never", report="edge")
    answers = response("far#1", 1), response("far#2", 1), response("stale#1", 1), response("far#9", 1)
    engine = fed(core, *knots, say("a"), say("b"), *answers, say("c"), response("far#3", 1))
    assert [each.payload["knotId"] for each in engine.log.select(kind="sys.knot.ready")] == ["local", "far", "far"]
    assert engine.survey() == engine.log.survey()


def test_a_path_reaches_the_state_that_a_local_knot_joined(core):
    state = {"field": "understanding.state", "path": ["understanding", "state"]}
    journal = semantic("journal", threshold=0, reset="never"), emit("e", "journal", "noted")
    readers = (
        gate("equal", rule("s", "noted", **state, where=[{**state, "equals": 'a" b'}])),
        gate("most", rule("s", "noted", "max", **state, distinct="understanding.state"), condition='s > "a\\""'),
        semantic("text", rule("s", "noted", **state), rule("other"), threshold=0),
    )
    log = fed(core, *journal, *readers, say('a"'), say("b")).log
    assert understandings(log)[-3:] == [{"s": 'a" b'}, {"s": 'a" b'}, {"state": '[s] a" b', "grade": 0}]
