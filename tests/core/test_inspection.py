"""The groups of what is open, and the facts that knots wind."""

import pytest

from nest_fast.core_types import WoundFact
from nest_fast.rules.envelope import fact
from tests.core.builders import bind, gate, log_of, ready, response, say, world


def test_states_that_differ_only_in_their_key_are_one_group(core):
    facts = fact("a", {"n": 1}, "x"), fact("b", {"n": 2}, "y"), fact("a", {"n": 3}, None)
    log = log_of(core, gate("g", "a", "b"), *facts)
    survey, groups = log.inspect(limit=1, holdings=True)
    assert survey == log.survey(limit=1)
    assert [(group.lacks, list(group.since), group.holdings) for group in groups] == [
        (("b",), [1, 3], [{"a": {"n": 1}}, {"a": {"n": 3}}]),
        (("a",), [2], [{"b": {"n": 2}}]),
    ]
    assert [(list(group.since), group.holdings) for group in log.inspect(key=None)[1]] == [([3], [])]


def test_what_a_rendezvous_and_a_semantic_clew_hold(core):
    records = bind("op", "g", ["a"]), bind("once", "a"), world("c")
    log = log_of(
        core,
        *records,
        *[ready("a", [1])] * 3,
        say("x"),
        fact("inference.request", {"knotId": "c", "uid": "c#1"}),
        response("c#1", 0.1),
    )
    held = {group.state: (list(group.times), *group.holdings) for group in log.inspect(holdings=True)[1]}
    state = log[-1].data["state"]
    assert held == {
        "open_rendezvous": ([1], {"a": [1]}),
        "absorbed": ([2], None),
        "waiting": ([1], {"state": state, "grade": 0.1}),
    }


def test_windings_are_those_of_the_chosen_tuples(core):
    log = log_of(core, gate("g", "a", "b"), fact("a"), fact("a", key="other"), fact("c"), fact("b"), fact("b"))
    expected = [WoundFact(1, "g", 1, False), WoundFact(4, "g", 1, True), WoundFact(5, "g", 5, False)]
    assert log.wound_facts([0, 1, 3, 4, 5]) == expected


def test_a_view_of_any_offsets(core):
    log = log_of(core, *(fact("t", {}, key) for key in "abc"))
    for offsets in ([2, 0, 2], log.columns("offset")["offset"][::-2], []):
        assert log.take(offsets) == [log[offset] for offset in offsets]
    for missing in (3, -1):
        with pytest.raises(IndexError):
            log.take([missing])


@pytest.mark.parametrize("answered", [[], [4400], [1, 4499]])
def test_an_answer_finds_its_intention_after_a_long_outage(answered):
    from nest_fast import _core

    winding = [fact("inference.request", {"knotId": "c", "uid": "c#1"}, f"k{n}") for n in range(4300)]
    asking = [fact("service.request", {"bindId": "b", "uid": f"b#{n}"}, f"k{n}") for n in range(4300, 4500)]
    answers = [
        fact("done", {"bindId": "b", "uid": f"b#{n}", "result": {}}, f"k{n}")
        if n >= 4300
        else fact("inference.failed", {"knotId": "c", "uid": "c#1"}, f"k{n}")
        for n in answered
    ]
    correlation = log_of(_core, *winding, *asking, *answers).correlate(faults=False)
    assert list(correlation.unanswered) == [n for n in range(4500) if n not in answered]
    assert [correlation.terminals[n] for n in answered] == list(range(4500, 4500 + len(answered)))
