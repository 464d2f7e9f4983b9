"""What is open (ruling 18), from the live registers and from a replay of the log."""

import pytest

from nest_fast.core_types import OpenState, Survey
from nest_fast.rules.envelope import fact
from tests.core.builders import (
    bind,
    descriptor,
    fed,
    gate,
    knot,
    log_of,
    ready,
    response,
    rule,
    say,
    semantic,
    world,
)

FAILED = fact("inference.failed", {"knotId": "c", "uid": "c#1", "reason": "down"})


@pytest.fixture(params=["live", "replayed"])
def surveyed(core, request):
    def surveyed(*emissions, **filters):
        engine = fed(core, *emissions)
        return (engine if request.param == "live" else engine.log).survey(**filters)

    return surveyed


def test_a_waiting_clew_says_what_it_lacks(surveyed):
    join = gate("g", "a", "b", "c", "d", condition="c != null && d == null && a != null && b != null")
    facts = fact("b", key="x"), fact("a", key="y"), fact("b", key="y"), fact("c", key="y"), fact("d", key="x")
    assert surveyed(join, *facts) == Survey(
        1, 0, 0, 0, [], 0, [OpenState("waiting", "g", "x", 1, ("c", "a"), "condition", 1)]
    )


@pytest.mark.parametrize(
    ("emissions", "expected"),
    [
        ([semantic("c"), say("x"), say("y")], [("waiting", "grade")]),
        ([semantic("c", threshold=0, reset="never"), say("x")], []),
        ([world("c"), say("x")], [("waiting", "in_flight")]),
        ([world("c"), say("x"), FAILED], [("stalled", "failed")]),
        ([world("c"), say("x"), {**FAILED, "key": "other"}], [("waiting", "in_flight")]),
        ([world("c"), say("x"), FAILED, response("c#1", 0)], [("waiting", "grade")]),
        ([world("c", budget=1), say("x"), response("c#1", 0)], [("stalled", "budget")]),
        ([world("c", budget=0), say("x")], [("stalled", "budget")]),
        ([world("c", budget=0), response("c#1", 0)], []),
        ([world("c", budget=1, reset="never"), say("x"), response("c#1", 1)], []),
        ([world("c"), say("x"), world("c")], []),
    ],
)
def test_the_standing_of_a_semantic_clew(surveyed, emissions, expected):
    entries = surveyed(*emissions).entries
    assert [(entry.state, entry.reason, entry.since) for entry in entries] == [(*each, 1) for each in expected]


def test_binds_are_open_absorbing_or_dormant(surveyed):
    records = bind("idle", "never"), bind("once", "a"), bind("op", "g", ["a", "b"], on_as="go")
    assert surveyed(*records, *[ready("a", 1, "k")] * 3, records[1]) == Survey(
        waiting=0,
        stalled=0,
        open_rendezvous=1,
        absorbed=2,
        dormant=["idle", "once"],
        uncollected=0,
        entries=[
            OpenState("open_rendezvous", "op", "k", 3, ("go", "b"), "", 1),
            OpenState("absorbed", "once", "k", 5, (), "", 2),
        ],
    )


def test_a_scope_name_is_lacking_only_once(surveyed):
    assert surveyed(bind("op", "g", ["a", "b"], on_as="a"), ready("b", 1)).entries[0].lacks == ("a",)


def test_a_service_failure_is_uncollected_unless_a_rule_accepts_it(surveyed):
    guard = gate("g", rule("f", "service.failed", where=[{"field": "bindId", "equals": "op"}]))
    assert surveyed(guard, *(fact("service.failed", {"bindId": name}) for name in ("op", "other"))).uncollected == 1


def test_a_key_narrows_the_counts_and_a_limit_only_the_entries(surveyed):
    emissions = (
        gate("g", "a", "b"),
        bind("idle", "g"),
        fact("service.failed"),
        *(fact("a", key=key) for key in ("x", None, "y")),
    )
    whole = surveyed(*emissions)
    assert surveyed(*emissions, limit=2) == whole._replace(entries=whole.entries[:2])
    assert surveyed(*emissions, key=None) == Survey(1, 0, 0, 0, [], 1, whole.entries[1:2])
    assert surveyed(*emissions, key="unseen") == Survey(0, 0, 0, 0, [], 0, [])


def test_a_replay_believes_the_log_over_its_own_winding(core):
    assert log_of(core, semantic("c"), say("x"), ready("c", {})).survey().entries == []
    withheld = log_of(core, gate("g", "a"), fact("a"), fact("a"), ready("g", {})).survey()
    assert withheld.entries == [OpenState("waiting", "g", None, 2, (), "condition", 1)]


def test_a_replay_passes_over_what_it_cannot_build(core):
    sound = gate("g", "a", "b"), fact("a"), bind("op", "g"), world("c")
    unsound = knot("g", "magic", None), descriptor("op", operator=1), fact("inference.response", {"knotId": "c"})
    assert log_of(core, *sound, *unsound, fact("a")).survey() == Survey(0, 0, 0, 0, [], 0, [])
