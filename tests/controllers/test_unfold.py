import json
from decimal import Decimal

import pytest

from nest_fast.authoring.limits import MAX_UNFOLD_ITEMS
from tests.controllers.figures import answers, reason, service


def unfolded(nest, items, data=None, question="Why?", knot_id="cell{index}", n=1):
    config = {
        "wind": {"collect": [{"as": "seed", "match_type": "unused", "reduce": "append"}]},
        "condition": {"evaluate_understanding": True, "questions": [question], "threshold_grade": 0},
    }
    template = {
        "for_each": "items",
        "knot": {"id": knot_id, "strategy": "semantic_evaluator", "config": config},
        "head": {"writes": "head", "data": data or {}},
        "close": {
            "id": "close",
            "demands_from_items": {"as": "q{index}", "knot": knot_id},
            "service": {"instruction": "{index}", "emit": {"writes": "closed"}},
        },
    }
    host = nest.FunctionHost({"work": lambda scope: {"items": items}})
    return answers(nest, host, service({"unfold": template}), n)


def test_knots_come_first_then_the_closing_bind_then_the_heads(nest):
    batch = unfolded(nest, ["a", "b"], {"emittedBy": "forged", "text": "{item}"})
    assert [(each.key, each.payload.get("id")) for each in batch[:3]] == [
        (None, "cell1"),
        (None, "cell2"),
        (None, "close"),
    ]
    assert batch[2].payload.to_json() == (
        b'{"id":"close","operator":{"demands":[{"as":"q1","knot":"cell1"},{"as":"q2","knot":"cell2"}],'
        b'"service":{"instruction":"{index}","emit":{"writes":"closed"}}},"emittedBy":"bind#1"}'
    )
    assert [(each.key, each.data.to_json()) for each in batch[3:]] == [
        ("k", b'{"text":"a","emittedBy":"bind#1"}'),
        ("k", b'{"text":"b","emittedBy":"bind#1"}'),
    ]


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("{index}", 1),
        ("{item.nothing}", None),
        ("{scope.in}", {"n": 1}),
        ("{item.text}", "{index} \\1"),
        ("{index}: {item.text}, {item.nothing}, {item.list}", '1: {index} \\1, null, [1.0,"é",true]'),
        ("{index}\n", "1\n"),
        ("{other} {scope}", "{other} {scope}"),
        ({"{index}": ["{index}", 2]}, {"{index}": [1, 2]}),
    ],
)
def test_placeholders_fill_values(nest, template, filled):
    item = {"nothing": None, "text": "{index} \\1", "list": [1.0, "é", True]}
    assert unfolded(nest, [item], {"x": template})[-1].data["x"] == filled


@pytest.mark.parametrize(
    ("sound", "unsound", "options", "words"),
    [
        (["a"], [7], {"question": "{item}"}, "must hold only strings"),
        (["a"], ["a", "b"], {"knot_id": "one"}, "sown twice"),
        (["a"], [7], {"knot_id": "{item}"}, "expected a string"),
        (["a", "b"], ["a", "a"], {"knot_id": "{item}"}, "sown twice"),
        (
            ["a"],
            [json.loads("[" * 100 + "]" * 100)],
            {"data": json.loads('{"x":' * 50 + '"{item}"' + "}" * 50)},
            "deeper",
        ),
    ],
)
def test_a_template_that_has_sown_soundly_still_checks_the_next_result(nest, sound, unsound, options, words):
    first = unfolded(nest, sound, **options)
    assert first[-1].fact_type == "head"
    assert words in reason(unfolded(nest, unsound, **options))
    assert unfolded(nest, sound, **options) == first


def test_a_long_decimal_keeps_its_digits_from_item_and_scope(nest):
    number = Decimal("1700000000.123456789")
    head = unfolded(nest, [number], {"a": "{item}", "b": "at {scope.in.n}"}, n=number)[-1]
    assert head.data.to_json().decode() == f'{{"a":{number},"b":"at {number}","emittedBy":"bind#1"}}'


def nested(levels):
    return [nested(levels - 1)] if levels else "{item}"


@pytest.mark.parametrize(
    ("items", "options", "words"),
    [
        ([], {}, "non-empty array"),
        ("text", {}, "non-empty array"),
        ([{"a": 1}, {}], {"data": {"x": "{item.a}"}}, "item 2: placeholder '{item.a}' resolved to nothing"),
        ([[1]], {"data": {"x": "{item.0}"}}, "resolved to nothing"),
        (["fine", 7], {"question": "{item}"}, "item 2: knot 'cell2'"),
        (["a", "a"], {"knot_id": "{item}"}, "sown twice"),
        ([1], {"knot_id": "{index}"}, "string"),
        ([nested(100)], {"data": {"x": nested(100)}}, "nested deeper"),
        ([0] * (MAX_UNFOLD_ITEMS + 1), {}, "limit of 1,000"),
        (["x" * 100_000], {"data": {"x": "{item}" * 100_000}}, "limit of 16 MiB"),
        ([0] * 1000, {"data": {"x": "x" * 20_000}}, "limit of 16 MiB"),
    ],
)
def test_a_result_that_cannot_unfold_sows_nothing(nest, items, options, words):
    assert words in reason(unfolded(nest, items, **options))
