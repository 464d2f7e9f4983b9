"""Rules and deadlines."""

from functools import partial
from random import Random

import numpy as np
import orjson
import pytest

import nest_fast as nest

from . import pipelines
from .figures import Figure
from .harness import feed
from .test_calls import time_each_call
from .workloads import SEED

START = 1_700_000_000_000
AFTER = 15 * 60_000
PLAIN = pipelines.join(order="order.placed", payment="payment.received", credit="credit.applied")
COLLECT = [
    {"as": "total", "match": "order.placed", "field": "order.total", "reduce": "first"},
    {
        "as": "received",
        "match": ["payment.received", "credit.applied"],
        "field": "payment.cents",
        "reduce": "sum",
        "where": [{"field": "payment.cents", "gt": 0}],
    },
]
PAID = {
    "id": "paid",
    "strategy": "deterministic",
    "wind": {"collect": COLLECT, "expire": {"after": f"{AFTER}ms", "writes": "unpaid"}},
    "condition": "total != null && received >= total",
}
RULED = PLAIN | {"knots": [PAID], "descriptors": [pipelines.emit("paid", "joined")], "closes": ["joined", "unpaid"]}


def orders(count, prefix=""):
    """In time order. Ten are placed each second and paid in two parts, but one in twenty never gets its credit."""
    random, facts = Random(SEED), []
    for number in range(count):
        key, at, cents = f"{prefix}order-{number}", START + 100 * number, random.randrange(200, 90_000)
        facts.append(nest.fact("order.placed", {"order": {"sku": "kettle", "total": cents}}, key, at=at))
        for fact_type, part in [("payment.received", cents - 100), ("credit.applied", 100)][: 1 + bool(number % 20)]:
            data = {"payment": {"id": f"p-{len(facts)}", "cents": part}}
            facts.append(nest.fact(fact_type, data, key, at=at + random.randrange(AFTER)))
    return sorted(facts, key=lambda fact: fact["payload"]["at"])


def feed_to_the_end(machine, facts):
    feed(machine, facts)
    machine.advance(2 * START)
    return machine.log


@pytest.mark.target
def test_a_join_with_every_rule(bench):
    """Paths, comparisons, a sum, a deadline and `closes`, beside the plain join of the same facts."""
    count, path = min(bench.sized(340_000), 1_000_000), bench.folder / "orders.jsonl"
    path.write_bytes(b"".join(orjson.dumps(fact) + b"\n" for fact in orders(count)))
    ruled, plain = nest.load_pipeline(RULED), nest.load_pipeline(PLAIN)
    loaded, unpaid = ruled.read_facts(path), len(range(0, count, 20))
    ways = {"from a file": lambda: ruled.read_facts(path), "the engine alone": lambda: loaded}
    for way, facts in ways.items():
        figures = []
        for who, pipeline in ("nest_fast", ruled), ("the plain join", plain):
            work = partial(lambda read, machine: feed_to_the_end(machine, read()), facts)
            whole, log = bench.time(f"{who}, {way}", work, given=partial(nest.Machine, pipeline))
            types = log.count_types()
            assert (types["joined"], types.get("unpaid")) == (count - unpaid, unpaid if pipeline is ruled else None)
            figures.append(Figure(who, whole.value / len(log), per="tuple"))
        bench.cost(f"a join with paths, comparisons, a sum, a deadline and closes, {way}", *figures, at_most=1.5)


@pytest.mark.target
def test_a_call_with_many_deadlines_pending(bench):
    """Both machines have seen as many keys. The calls set and cancel deadlines that are earlier than all the others."""
    count, pipeline, calls = bench.sized(1_000_000), nest.load_pipeline(RULED), orders(3_000, "call-")
    order = {"order": {"total": 1}}

    def machine_with(fact_type, data):
        machine = nest.Machine(pipeline)
        machine.feed(nest.fact(fact_type, data, str(number), at=START + 10**9 + number) for number in range(count))
        return machine

    runs = {}
    for who, first, pending in ("nest_fast", ("order.placed", order), count), ("none pending", ("other", {}), 0):
        times = []

        def run(machine, times=times, pending=pending):
            assert machine.engine.count_deadlines() == pending
            times.append(time_each_call(machine, calls, 20))

        bench.time(who, run, given=partial(machine_with, *first), rounds=3)
        runs[who] = np.min(times, axis=0) / 1e9  # a pause of ours comes at the same call each time
    for rank in (50, 99, 100):
        figures = [Figure(who, float(np.percentile(times, rank)), per="call") for who, times in runs.items()]
        name = f"p{rank}" if rank < 100 else "longest pause that recurs"
        bench.cost(f"one fact a settle with {count:,} deadlines pending, {name}", *figures, at_most=1.5)
