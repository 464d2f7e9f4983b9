"""What a run tells its user about the rules."""

import pytest

from nest_fast.authoring.hindsight import rule_notes
from nest_fast.rules.envelope import fact
from tests.core.builders import fed, gate, reread, rule

PLACE = "slot 's' of knot 'g': "


def knot(**members):
    return gate("g", rule("s", "a", **{"reduce": "first", **members}), condition="false")


@pytest.mark.parametrize(
    ("members", "note"),
    [
        ({"field": "x"}, None),
        ({"field": "y"}, None),
        ({"field": "z"}, "the field 'z' was in none of the 3 facts that it matched"),
        (
            {"field": "y", "where": [{"field": "x", "lt": 3}]},
            "the field 'y' was in none of the 2 facts that it matched",
        ),
        ({"where": [{"field": "y", "equals": 7}]}, None),
        ({"where": [{"field": "z", "equals": 7}]}, "the 'where' field 'z' was in none of 3 facts of its type"),
        ({"where": [{"field": "z", "not_equals": 7}]}, "the 'where' field 'z' was in none of 3 facts of its type"),
        ({"where": [{"field": "z", "equals": 7}], "match_types": ["a", "b"]}, None),
        ({"where": [{"field": "z", "exists": False}]}, None),
        ({"distinct": "y"}, "passed over 2 facts with no 'y' to tell them apart by"),
        ({"reduce": "latest", "field": "x"}, "a later fact overwrote 2 values; 'reduce: append' would keep each"),
        ({"match_type": "never", "field": "z"}, None),
    ],
)
def test_a_note(core, members, note):
    record = knot(**members)
    engine = fed(
        core, record, fact("a", {"x": 1}), fact("a", {"x": 2}), fact("a", {"x": 3, "y": 1}), fact("b", {"z": 1})
    )
    assert rule_notes([record], engine.rule_counts()) == ([PLACE + note] if note else [])


def test_a_field_that_one_shard_met_draws_no_note(core):
    record = knot(field="x", where=[{"field": "y", "not_equals": 0}])
    without, with_it = (fed(core, record, fact("a", data)).rule_counts() for data in ({}, {"x": 1, "y": 1}))
    assert (len(rule_notes([record], without)), rule_notes([record], without + with_it)) == (2, [])


def test_a_resumed_engine_counts_only_what_is_new(core):
    record = knot(reduce="latest", where=[{"field": "y", "not_equals": 0}])
    engine = core.Engine(history=reread(core, fed(core, record, fact("a"), fact("a")).log.to_jsonl()))
    assert not engine.rule_counts()
    engine.run([fact("a")])
    assert engine.rule_counts() == {("wound", "g", 0): 1, ("overwritten", "g", 0): 1, ("missed", "a", "y"): 1}
