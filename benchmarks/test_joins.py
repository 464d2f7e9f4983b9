"""Joins beside the fastest peers."""

import json
import subprocess
import sys
import time
from collections import deque
from functools import partial
from pathlib import Path

import orjson
import pytest

import nest_fast as nest

from .figures import Figure
from .harness import MOST_DICTS, Input, feed, fingerprint, fingerprint_file, fingerprint_joined, over
from .peers import floor, joins
from .workloads import CHAT, FLIGHTS, JOINS

TEN_YEARS = 10 * FLIGHTS.usual
PEERS = {"msgspec loop": "msgspec_loop", "msgspec loop on each core": "msgspec_forked", "DuckDB": "duckdb_query"}
TARGETS = {"the whole log": 2, "results only": 3}


def commands(bench, events):
    run = events.command()
    return {
        "the whole log": [*run, "--out", bench.out],
        "results only": [*run, "--results", events.workload.writes, "--results-out", bench.out],
    }


def without_nulls(line):
    key, *slots = orjson.loads(line).values()
    return key, [{name: value for name, value in slot.items() if value is not None} for slot in slots]


def joined_in(path):
    """A peer writes `[key, slots]`, or one object with the key and the slots."""
    with path.open("rb") as lines:
        rows = map(orjson.loads, lines)
        return fingerprint((row.pop("key"), row) if isinstance(row, dict) else row for row in rows)


def beside_peers(bench, events, name, rounds=None):
    """Returns our two figures."""
    workload, each = events.workload, {"count": events.count, "per": "fact", "rounds": rounds}
    ours, command = {}, commands(bench, events)
    ours["the whole log"] = bench.process("the whole log", *command["the whole log"], **each)
    log_bytes, results = bench.out.stat().st_size, nest.read_log(bench.out).select(fact_type=workload.writes)
    ours["results only"] = bench.process("results only", *command["results only"], **each)
    assert bench.out.read_bytes() == results.to_jsonl()
    expected = fingerprint_joined(results, workload)
    del results

    def by_peer(who, function):
        return bench.process(who, joins.__file__, function, events.path, bench.out, json.dumps(workload.slots), **each)

    peers = []
    for who in ["msgspec loop"] if workload is CHAT else PEERS:  # whose keys come again
        peers.append(by_peer(who, PEERS[who]))
        assert joined_in(bench.out) == expected
        if workload is FLIGHTS and bench.wide and who == "DuckDB":
            rows = fingerprint_file(bench.out, without_nulls)
            peers.append(by_peer("Polars", "polars_query"))
            assert fingerprint_file(bench.out, without_nulls) == rows
    for output, figure in ours.items():
        bench.beside(f"{name}: run, {output}", figure.named("nest_fast"), peers, at_least=TARGETS[output])
    copying = bench.process("floor", floor.__file__, events.path, bench.out, log_bytes, **each)
    bench.speed(f"{name}: run, the whole log", ours["the whole log"].named("nest_fast"), copying)
    return ours


@over(JOINS, target=True)
def test_command_line(bench, workload):
    beside_peers(bench, bench.input(workload), workload.name, rounds=2 * bench.rounds)


@pytest.mark.ten_million
def test_command_line_on_ten_years(bench):
    ours = beside_peers(bench, Input(FLIGHTS, bench.sized(TEN_YEARS), bench.folder), "ten years of flights")
    year = bench.input(FLIGHTS)
    for output, command in commands(bench, year).items():
        once = bench.process(f"one year, {output}", *command, rounds=2 * bench.rounds).named("one year")
        whole = Figure("nest_fast", ours[output].value * bench.sized(TEN_YEARS))
        bench.cost(f"ten years of flights: run, {output}, against a tenth", whole, once, at_most=12)


def most_private_bytes(command):
    """Sampled, since Linux keeps no peak of anonymous memory alone."""
    most = 0
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            _, found, rest = Path(f"/proc/{process.pid}/status").read_text().partition("RssAnon:")
            most = max(most, int(rest.split()[0]) << 10 if found else 0)
            time.sleep(0.002)
    assert process.returncode == 0
    return most


@pytest.mark.ten_million
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_private_memory(bench):
    """One year again and again, so that the keys and the open work stay as they are."""
    events = bench.input(FLIGHTS)
    year, figures = events.path.read_bytes(), {}
    bench.out.parent.mkdir()
    for times in (5, 10):
        events.path.write_bytes(year * times)
        for output, command in commands(bench, events).items():
            size = most_private_bytes([*command, "--overwrite"])
            figures.setdefault(output, []).append(Figure(f"the year {times} times", size, "B"))
            bench.out.unlink()
    for output, (half, whole) in figures.items():
        bench.cost(f"the year 10 times: run, {output}, private memory", whole, half, at_most=1.25)


@over(JOINS, target=True)
def test_dicts(bench, workload):
    """Beside the cost of only making a copy of each as text."""
    events = bench.input(workload, MOST_DICTS)
    each, dicts = {"count": events.count, "per": "fact"}, events.dicts
    ours, log = bench.time("nest_fast", partial(feed, facts=dicts), given=events.machine, **each)
    assert log == events.log()
    spelling, _ = bench.time("orjson.dumps alone", lambda: deque(map(orjson.dumps, dicts), maxlen=0), **each)
    bench.speed(f"{workload.name}: dicts to settled log", ours, spelling, at_least=1)
