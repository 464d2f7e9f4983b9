"""A document that uses the whole grammar, and ways to spoil it."""

import copy
import re

import pytest

from nest_fast import reference

DROP = object()
UNFOLD = "descriptors[1].service.emit.unfold"
ITEM = {"type": "object", "properties": {"question": {"type": "string"}}}
WHOLE = {
    "pipeline": "whole",
    "title": "Every construct",
    "runtime": {"mode": "single-thread", "isolation": "declared-only"},
    "inputs": [{"id": "topic", "writes": "topic.received"}, {"id": "note", "writes": "note.received", "field": "text"}],
    "branches": [{"id": "main", "role": "root"}, {"id": "side"}],
    "knots": [
        {
            "id": "gate",
            "strategy": "deterministic",
            "listen_on": "main",
            "wind": {
                "collect": [
                    {"as": "topic", "match": "topic.received", "where": [{"field": "value", "not_equals": None}]},
                    {"as": "notes", "match_type": "note.received", "reduce": "append", "field": "text"},
                ],
                "reset": "on_ready",
            },
            "condition": "topic != null && notes == null",
        },
        {
            "id": "cell",
            "strategy": "semantic_evaluator",
            "wind": {
                "budget": 2,
                "lane": "truth",
                "reset": "on_ready",
                "integrate": "through_world",
                "collect": [{"as": "note", "match": "note.received"}],
            },
            "condition": {"threshold_grade": 0.5, "questions": ["Clear?"]},
        },
    ],
    "descriptors": [
        {"id": "ack", "on": "gate", "action": "emit", "writes": "acknowledged", "on_branch": "main"},
        {
            "id": "planner",
            "action": "operator",
            "gates": [{"min_grade": 0.5, "scope": "frame"}],
            "demands": [{"knot": "gate", "as": "intake"}],
            "on_as": "frame",
            "on": "cell",
            "service": {
                "instruction": "plan",
                "schema": {"properties": {"questions": {"type": "array", "maxItems": 3, "items": ITEM}}},
                "emit": {
                    "unfold": {
                        "for_each": "questions",
                        "knot": {
                            "id": "cell.q{index}",
                            "strategy": "semantic_evaluator",
                            "wind": {"collect": [{"as": "seed", "match": "seeded"}]},
                            "condition": {"questions": ["{item.question}"], "threshold_grade": 0},
                        },
                        "head": {"writes": "seeded", "data": {"text": "{item.question}", "of": "{scope.frame.state}"}},
                        "close": {
                            "id": "harvest",
                            "demands_from_items": {"as": "q{index}", "knot": "cell.q{index}"},
                            "gates": [{"scope": "q1", "min_grade": 0}],
                            "service": {"instruction": "harvest", "emit": {"writes": "harvested"}},
                        },
                    }
                },
            },
        },
    ],
}


def changed(changes):
    """`WHOLE` with a value set, or dropped, at each path."""
    document = copy.deepcopy(WHOLE)
    for path, value in changes.items():
        *above, last = (int(step) if step.isdigit() else step for step in re.findall(r"\w+", path))
        parent = document
        for step in above:
            parent = parent[step]
        if value is DROP:
            del parent[last]
        elif isinstance(parent, list):
            parent[last : last + 1] = [copy.deepcopy(value)]
        else:
            parent[last] = copy.deepcopy(value)
    return document


def diagnostics(source, **options):
    with pytest.raises(reference.PipelineError) as raised:
        reference.load_pipeline(source, **options)
    return raised.value.diagnostics
