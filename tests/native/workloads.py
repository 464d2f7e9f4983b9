"""One programme with every kind of unit, its facts, and every reading of a log."""

import nest_fast as nest
from nest_fast.rules.envelope import fact
from tests.core.builders import bind, emit, gate, rule, say, semantic, world

RECORDS = [
    gate("pair", "a", rule("b", reduce="append", field="items")),
    gate("picky", rule("a", where=[{"field": "n", "equals": 3}])),
    semantic("local", threshold=0.1),
    world("asks", rule("b", field="text")),
    emit("publish", "pair", "out"),
    bind("op", "local"),
]


def facts(keys, start=0):
    return [
        each
        for n in range(start, start + keys)
        for each in (
            fact("a", {"n": n, "text": "é\n" * (n % 20)}, f"ключ {n}"),
            fact("b", {"items": [n / 7, {"deep": [None]}], "text": "why"}, f"ключ {n}"),
            say("one", f"ключ {n}"),
            say("two", f"ключ {n}"),
            fact("service.failed", {}, f"ключ {n}"),
        )
    ]


def machine(keys=0, **options):
    made = nest.Machine(**options)
    made.settle(RECORDS)
    made.feed(facts(keys))
    return made


def columns(view):
    found = view.columns()
    return {name: (column.tolist(), list(found.labels.get(name, ()))) for name, column in found.items()}


READINGS = {
    "lines": lambda log: log.to_jsonl(),
    "handles": lambda log: [(each.to_dict(), dict(each.payload)) for each in log[-300:]],
    "select": lambda log: log.select(key="ключ 3", fact_type=["a", "out"]).to_jsonl(),
    "count_types": lambda log: log.count_types(),
    "columns": columns,
    "survey": lambda log: log.survey(),
    "correlate": lambda log: log.correlate(),
}
