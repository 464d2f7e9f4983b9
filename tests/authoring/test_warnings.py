import pytest

from nest_fast import reference
from tests.authoring.documents import DROP, UNFOLD, WHOLE, changed

SIBLING = {"as": "sibling", "match": "inference.response"}


def warnings(document):
    return [(each.path, each.message) for each in reference.load_pipeline(document).warnings]


def reader(fact_type, knot_id="reader", **rule):
    wind = {"collect": [{"as": "x", "match": fact_type, **rule}]}
    return {"id": knot_id, "strategy": "deterministic", "wind": wind, "condition": "x != null"}


def relay(*hops):
    """A knot and an emit descriptor from each fact type to the next."""
    return {
        "pipeline": "relay",
        "inputs": [{"id": "in", "writes": "t0"}],
        "knots": [reader(source, f"k{index}") for index, (source, _) in enumerate(hops)],
        "descriptors": [
            {"id": f"d{index}", "on": f"k{index}", "action": "emit", "writes": target}
            for index, (_, target) in enumerate(hops)
        ],
    }


def test_a_sound_pipeline_has_none():
    assert warnings(WHOLE) == []


def test_a_canvas_with_a_budget_has_none():
    assert warnings(changed({"knots[1].wind.collect[1]": SIBLING})) == []


def test_an_input_may_have_any_member_even_if_a_bind_writes_its_type_too():
    document = relay(("t0", "t1"))
    document["inputs"].append({"id": "direct", "writes": "t1"})
    document["knots"].append(reader("t1", field="total"))
    assert warnings(document) == []


def test_what_only_an_unreachable_knot_feeds_is_unreachable_too():
    found = warnings(relay(("t0", "t1"), ("lost", "next"), ("next", "end")))
    assert [(path, "unreachable" in message) for path, message in found] == [("knots[1]", True), ("knots[2]", True)]


def test_a_cycle_is_spelled_out_once():
    ring = "knot 'k0' -> bind 'd0' -> fact 't1' -> knot 'k1' -> bind 'd1' -> fact 't0' -> knot 'k0'"
    assert warnings(relay(("t0", "t1"), ("t1", "t0"))) == [("knots[0]", f"cycle: {ring}; make sure that it ends")]


def test_what_a_closing_fact_sets_off_comes_too_late_for_any_knot():
    ((path, message),) = warnings({**relay(("t0", "t1"), ("t1", "t2"), ("t2", "t3")), "closes": ["t1"]})
    assert (path, "knot 'k2' never winds its 't2'" in message) == ("descriptors[1]", True)


def test_an_expiry_reaches_the_knots_that_collect_it():
    document = relay(("t0", "t1"), ("late", "t2"))
    document["knots"][0]["wind"]["expire"] = {"after": "1d", "writes": "late"}
    assert warnings(document) == []


def test_a_window_and_a_path_into_a_publication_have_none():
    window = {"knots[0].condition": False, "knots[0].wind.expire": {"after": "1h", "writes": "hour"}}
    assert warnings(changed({**window, "knots[2]": reader("hour", field="understanding.topic")})) == []


def test_a_diamond_and_a_long_chain_are_not_cycles():
    assert warnings(relay(("t0", "a"), ("t0", "a"), ("a", "b"))) == []
    assert warnings(relay(*((f"t{n}", f"t{n + 1}") for n in range(1000)))) == []


@pytest.mark.parametrize(
    ("changes", "path", "words"),
    [
        ({"knots[1].wind.collect[1]": SIBLING, "knots[1].wind.budget": DROP}, "knots[1].wind", "with no budget"),
        ({"knots[0].wind.collect[0].match": "topic.recieved"}, "knots[0].wind.collect[0].match", "'topic.received'?"),
        ({"knots[1].wind.collect[1]": {"as": "x", "match": "harvested"}}, "knots[1]", "cycle"),
        ({"knots[1].wind.integrate": DROP, "knots[1].wind.lane": DROP}, "knots[1].wind.budget", "no effect"),
        ({"knots[1].condition.threshold_grade": 80}, "knots[1].condition.threshold_grade", "never ready"),
        ({"knots[0].condition": "topic != null && topic == null"}, "knots[0].condition", "never ready"),
        ({"knots[0].wind.reset": "never"}, "knots[0].wind.collect[1].reduce", "square of a key's facts"),
        ({"knots[0].wind.report": "edge"}, "knots[0].wind.report", "no effect"),
        ({"knots[0].condition": False}, "knots[0].condition", "publishes nothing"),
        ({"knots[0].condition": "notes.text == 1"}, "knots[0].condition", "'notes.text' is always null"),
        ({"knots[0].condition": "notes >= 3"}, "knots[0].condition", "cannot be ordered, with a number and an array"),
        ({"knots[0].condition": "topic == 3"}, "knots[0].condition", "never equal"),
        ({"knots[0].condition": "topic.value > null"}, "knots[0].condition", "never in order"),
        ({"knots[0].wind.collect[1].reduce": "count"}, "knots[0].condition", "write 'notes > 0'"),
        ({"knots[1].wind.report": "edge", "knots[1].wind.reset": "never"}, "knots[1].wind.report", "each answer"),
        ({"closes": ["harvestd"]}, "closes[0]", "closes no key; did you mean 'harvested'?"),
        ({"descriptors[1].fires": "every"}, "descriptors[1].fires", "sows the same knots again"),
        ({"descriptors[1].service.schema.type": "array"}, "descriptors[1].service.schema", "must be an object"),
        (
            {"knots[2]": reader("harvested", field="results.total")},
            "knots[2].wind.collect[0].field",
            "no member 'results'; a field begins here with one of bindId, uid, result",
        ),
        (
            {"knots[2]": reader("acknowledged", where=[{"field": "topic", "equals": 1}])},
            "knots[2].wind.collect[0].where[0].field",
            "one of triggeredBy, understanding",
        ),
        ({f"{UNFOLD}.knot.wind.collect[0].field": "txt"}, f"{UNFOLD}.knot.wind.collect[0].field", "text, of"),
        ({"descriptors[1].gates[0].scope": "intake"}, "descriptors[1].gates[0]", "always rejects"),
        ({f"{UNFOLD}.head.writes": "seded"}, f"{UNFOLD}.knot", "unreachable"),
        ({f"{UNFOLD}.head.data.text": "{item[0]}"}, f"{UNFOLD}.head.data.text", "not a placeholder"),
        ({f"{UNFOLD}.close.id": "harvest{index}"}, f"{UNFOLD}.close.id", "not filled here"),
        (
            {f"{UNFOLD}.close.demands_from_items.knot": "cel.q{index}"},
            f"{UNFOLD}.close.demands_from_items.knot",
            "no unfold sows",
        ),
        ({"knots[2]": {**WHOLE["knots"][0], "id": "cell.q2"}}, f"{UNFOLD}.knot.id", "may replace knot 'cell.q2'"),
    ],
)
def test_a_likely_mistake_draws_one_warning(changes, path, words):
    ((found_path, message),) = warnings(changed(changes))
    assert found_path == path
    assert words in message
