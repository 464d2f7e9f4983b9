"""Single calls."""

import asyncio
from array import array
from functools import partial
from time import perf_counter_ns

import numpy as np
import pytest

import nest_fast as nest

from .figures import Figure
from .harness import over
from .workloads import FLIGHTS, HOSTED, THROUGH_WORLD, quote

LAP = 10_000  # facts that are used again and again, on new keys each time


def time_each_call(machine, facts, laps):
    """Nanoseconds that each `settle` took, less what reading the clock takes."""
    keys = [fact["key"] for fact in facts]
    facts = [dict(fact) for fact in facts]
    settle, clock, times = machine.settle, perf_counter_ns, array("q")
    for lap in range(laps):
        for fact, key in zip(facts, keys, strict=True):
            fact["key"] = f"{lap}/{key}"
        for fact in facts:
            start = clock()
            settle([fact])
            times.append(clock() - start)
    return np.array(times) - np.median([-clock() + clock() for _ in range(10_000)])


@pytest.mark.target
def test_latency(bench):
    """Five million calls, three times. A pause of ours comes at the same call each time, unlike the system's."""
    events = bench.input(FLIGHTS, LAP)
    laps = min(bench.sized(5_000_000), 20_000_000) // events.count
    runs = []

    def run(machine):
        runs.append(time_each_call(machine, events.dicts, laps))
        return machine.log

    _, log = bench.time("nest_fast", run, given=events.machine, rounds=3)
    assert log.count_types()[FLIGHTS.writes] == laps * events.log().count_types()[FLIGHTS.writes]

    work = "one fact a settle"
    times, repeated = min(runs, key=np.sum) / 1e9, np.min(runs, axis=0) / 1e9
    percentile = {
        rank: Figure(f"p{rank}", float(np.percentile(times, rank)), per="call") for rank in (50, 99, 99.9, 99.99)
    }
    bench.cost(f"{work}, p50", percentile[50], bench.dumps(events.dicts), at_most=3)
    bench.cost(f"{work}, p99", percentile[99], percentile[50], at_most=4)
    bench.cost(f"{work}, p99.9", percentile[99.9], percentile[50])
    bench.cost(f"{work}, p99.99", percentile[99.99], percentile[50])
    bench.note(f"{work}, longest of {len(times):,}", Figure("nest_fast", float(times.max())))
    early = Figure("the same in the first tenth", float(repeated[: len(repeated) // 10].max()))
    bench.cost(f"{work}, longest pause that recurs", Figure("nest_fast", float(repeated.max())), early, at_most=2)


@pytest.mark.target
def test_tiny_runs(bench):
    events = bench.input(FLIGHTS, LAP)
    key = events.log().select(fact_type=FLIGHTS.writes)[0].key
    facts = [fact for fact in events.dicts if fact["key"] == key]
    pipeline, runs = events.pipeline(), bench.sized(100_000)

    def run_each():
        for _ in range(runs):
            nest.Machine(pipeline).settle(facts)

    ours, _ = bench.time("nest_fast", run_each, runs, "run")
    assert nest.Machine(pipeline).settle(facts)[-1].fact_type == FLIGHTS.writes
    bench.cost("create a machine, settle three facts, drop it", ours, bench.dumps(facts), at_most=20)


def settle_each(machine, batches):
    for batch in batches:
        machine.settle(batch)
    return machine.log


def asettle_each(machine, batches):
    async def main():
        for batch in batches:
            await machine.asettle(batch)

    asyncio.run(main())
    return machine.log


@pytest.mark.target
@over([HOSTED, THROUGH_WORLD])
def test_round_trip(bench, workload):
    """A fact, its intention, the controller's answer and all that they wake, in one `settle`."""
    events = bench.input(workload, bench.sized(50_000))
    work = partial(settle_each, batches=[[fact] for fact in events.dicts])
    ours, log = bench.time("nest_fast", work, events.count, "call", given=events.machine)
    assert log.count_types()["quoted" if workload is HOSTED else "inference.response"] == events.count
    bench.cost(f"{workload.name}: round trip", ours, bench.dumps(events.dicts), at_most=25)


async def quote_later(scope):
    await asyncio.sleep(0)
    return quote(scope)


@pytest.mark.parametrize(
    ("style", "function", "settle"),
    [("plain", quote, settle_each), ("async", quote_later, asettle_each)],
    ids=["plain", "async"],
)
def test_in_flight(bench, style, function, settle):
    events = bench.input(HOSTED, 100_000)

    def machine():
        return nest.Machine(
            events.pipeline(), controllers=[nest.FunctionHost({"quote": function})], max_in_flight=events.count
        )

    def cost(at_once):
        facts = events.dicts[: max(at_once, 3000)]
        rounds = 1 if at_once > 3000 else None
        work = partial(settle, batches=[facts[start : start + at_once] for start in range(0, len(facts), at_once)])
        figure, log = bench.time(f"{at_once:,} in flight", work, len(facts), "answer", given=machine, rounds=rounds)
        assert log.count_types()["quoted"] == len(facts)
        return figure

    one = cost(1)
    for at_once in (100, events.count):
        bench.cost(f"{style} function, {at_once:,} in flight", cost(at_once), one)
