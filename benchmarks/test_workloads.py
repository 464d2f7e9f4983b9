"""Every workload and every unit, beside the reference."""

import pytest

from nest_fast import reference

from . import events, pipelines
from .harness import over
from .workloads import WORKLOADS, Workload, demonstration, function_host

LOCAL = pipelines.pipeline(["said"], [pipelines.semantic_knot("intent", "said", threshold=0.4)], [])
COUNTING = pipelines.pipeline(["reading"], [{"id": "tenth", "strategy": "every_tenth"}], [])


def lone_knot(name, *descriptors, **rule):
    document = pipelines.pipeline(["reading"], [pipelines.knot("one", {"last": "reading"}, **rule)], list(descriptors))
    return Workload(name, document, events.readings(1000), 100_000)


def bind(name, callbacks=None, **options):
    return Workload(name, pipelines.service(**options), events.readings(), 100_000, callbacks)


def integrator(_):
    return {"integrator": lambda texts: {"state": texts[-1], "grade": min(1, len(texts) / 5)}}


def processor(_):
    return {"processors": [lambda tuple_: None]}


class EveryTenth:
    """A knot strategy that is ready at each tenth reading."""

    def __init__(self, knot_id, config):
        self.seen = 0

    def matches(self, fact):
        return fact.fact_type == "reading"

    def wind(self, fact):
        self.seen += 1

    def test(self):
        return self.seen == 10

    def understanding(self):
        return {"seen": self.seen}

    def reset(self):
        self.seen = 0


UNITS = [
    lone_knot("fact_refused_by_where", where=[{"field": "unit", "not_equals": "kPa"}]),
    lone_knot("deterministic_knot"),
    lone_knot("knot_with_field", field="value"),
    lone_knot("emit_descriptor", pipelines.emit("one", "published")),
    Workload("semantic_knot", LOCAL, events.remarks(per_key=4), 100_000, demonstration),
    Workload("python_integrator", LOCAL, events.remarks(per_key=4), 100_000, integrator),
    Workload("python_processor", pipelines.sensors(1), events.readings(1000), 100_000, processor),
    Workload("python_strategy", COUNTING, events.readings(1000), 100_000, strategies={"every_tenth": EveryTenth}),
    bind("operator_bind"),
    bind("rejecting_gate", gates=({"scope": "asked", "min_grade": 0.5},)),
    bind("schema_check", function_host, schema="price.json"),
]


def beside_reference(bench, workload, target):
    """The reference takes the first facts only, and is compared by its cost for each."""
    ours, _ = bench.feed("nest_fast", bench.input(workload))
    sample = bench.input(workload, workload.sample)
    theirs, log = bench.feed(f"reference (first {sample.count:,})", sample, reference)
    assert log.to_jsonl() == sample.log().to_jsonl()
    bench.speed(f"{workload.name}: file to settled log", ours, theirs, at_least=None if workload.callbacks else target)


@pytest.mark.target
@over(WORKLOADS)
def test_workload(bench, workload):
    beside_reference(bench, workload, target=10)


@over(UNITS)
def test_unit(bench, workload):
    beside_reference(bench, workload, target=None)
