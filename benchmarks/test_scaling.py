"""Memory and scaling."""

import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import psutil
import pytest

import nest_fast as nest

from . import events, pipelines
from .figures import Figure
from .harness import over
from .workloads import FLIGHTS, JOINS, KNOTS, MANY_KEYS, Workload, demonstration

APPENDS = [
    Workload("deterministic_journal", pipelines.journal(), events.remarks(), 200_000),
    Workload("semantic_journal", pipelines.journal(semantic=True), events.remarks(), 200_000, demonstration),
]


def resident_growth(document, path):
    """What the process holds more once it has the log: a check on `nbytes`, which the core itself counts."""
    machine = nest.Machine(nest.load_pipeline(document))
    before = psutil.Process().memory_info().rss
    machine.feed(machine.pipeline.read_facts(path))
    return psutil.Process().memory_info().rss - before


@over(JOINS, target=True)
def test_memory(bench, workload):
    facts = bench.input(workload)
    log = facts.log()
    written = Figure("its JSONL", log.wire_size / len(log), "B", "tuple")
    bench.cost(
        f"{workload.name}: memory", Figure("nest_fast", log.nbytes / len(log), "B", "tuple"), written, at_most=0.5
    )
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        resident = fresh.submit(resident_growth, workload.document, facts.path).result()
    bench.cost(f"{workload.name}: resident memory", Figure("nest_fast", resident / len(log), "B", "tuple"), written)


def ten_times(bench, workload):
    whole = bench.input(workload)
    measured = []
    for part in (whole, bench.input(workload, whole.count // 10)):
        who = f"{part.count:,} facts"
        time, log = bench.time(who, part.feed, given=part.machine)
        assert len(log) > part.count
        measured.append((time, Figure(who, log.nbytes, "B")))
    for what, ours, tenth in zip(("time", "memory"), *measured, strict=True):
        bench.cost(f"{workload.name}: {what} for {whole.count:,} facts", ours, tenth, at_most=12)


@over([*JOINS, MANY_KEYS], target=True)
def test_ten_times(bench, workload):
    ten_times(bench, workload)


@pytest.mark.target
@over(APPENDS)
def test_appends_to_one_clew(bench, workload):
    """Under `reset: never` the log's text grows with the square of the appends, and its cost must not."""
    ten_times(bench, workload)


@pytest.mark.target
def test_thousand_knots(bench):
    """Each fact makes one knot ready on both sides."""
    one = replace(KNOTS, document=pipelines.sensors(1), stream=events.readings(1000, sensors=1))
    many, log = bench.feed("1,000 knots", bench.input(KNOTS))
    single, single_log = bench.feed("one knot", bench.input(one))
    assert len(log) - 1000 == len(single_log) - 1
    bench.cost("1,000 knots told apart by where", many, single, at_most=2)


def test_two_workers(bench):
    """`run_batch` in eight shards, on worker processes that stay from round to round."""
    facts = bench.input(FLIGHTS)
    folder = bench.out.with_name("runs")
    figures, logs = [], []
    for who, workers in ("two workers", 2), ("one worker", 1):
        with ProcessPoolExecutor(workers, get_context("spawn")) as executor:
            work = partial(nest.run_batch, facts.pipeline(), facts.path, folder, shards=8, executor=executor)
            figures.append(bench.time(who, work, facts.count, "fact")[0])
        logs.append({path.name: zlib.crc32(path.read_bytes()) for path in folder.glob("*.jsonl")})
    assert logs[0] == logs[1] != {}
    bench.speed("flights: run_batch on two workers", *figures)
