"""Sessions and the store."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
import pytest

import nest_fast as nest
from nest_fast.rules.wording import counted

from . import pipelines
from .harness import fingerprint, peer
from .peers import with_sqlite
from .places import CACHE
from .workloads import FLIGHTS

CALLERS = 100


@pytest.fixture
def new_file():
    """Makes names on a real disk, where a sync costs what it does in service."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=CACHE) as folder:
        numbers = count()
        yield lambda: Path(folder, f"{next(numbers)}.jsonl")


def submissions(events):
    inputs = {declared.writes: declared.id for declared in events.pipeline().inputs}
    return [(fact["key"], {inputs[fact["payload"]["factType"]]: fact["payload"]["data"]}) for fact in events.dicts]


async def from_callers(count, call, calls):
    """Each caller makes its share of the calls, one after another."""

    async def caller(own):
        for key, values in own:
            await call(values, key=key)

    await asyncio.gather(*(caller(calls[n::count]) for n in range(count)))


def submit_all(machine, facts, callers=CALLERS):
    async def main():
        async with nest.Session(machine) as session:
            await from_callers(callers, session.submit, facts)

    with machine:
        asyncio.run(main())
    return machine.log


def insert_all(sqlite, facts):
    with closing(sqlite.database):
        asyncio.run(from_callers(CALLERS, sqlite.submit, facts))


def submitted(log):
    return fingerprint((fact.key, fact.data.to_dict()["value"]) for fact in log.select(fact_type=list(FLIGHTS.slots)))


def append_and_sync(path, lines):
    with path.open("wb", buffering=0) as file:
        for start in range(0, len(lines), CALLERS):
            file.write(b"".join(lines[start : start + CALLERS]))
            os.fsync(file.fileno())


@pytest.mark.target
def test_durable_submit(bench, new_file):
    events = bench.input(FLIGHTS, bench.sized(20_000))
    rows = [(fact["key"], fact["payload"]["data"]) for fact in events.dicts]
    work, paths = f"durable submit from {CALLERS} callers", []

    def path():
        paths.append(new_file())
        return paths[-1]

    submit = partial(submit_all, facts=submissions(events))
    ours, _ = bench.time("nest_fast", submit, events.count, "call", given=lambda: events.machine(store=path()))
    assert submitted(nest.read_log(paths[-1])) == fingerprint(rows)

    insert = partial(insert_all, facts=submissions(events))
    theirs, _ = bench.time(
        "SQLite, group commit", insert, events.count, "call", given=lambda: with_sqlite.GroupCommit(path())
    )
    assert fingerprint(with_sqlite.read(paths[-1])) == fingerprint(submissions(events))
    bench.speed(work, ours, theirs, at_least=1)

    append = partial(append_and_sync, lines=[orjson.dumps(fact) for fact in events.dicts])
    bench.speed(work, ours, bench.time(f"floor: a sync every {CALLERS}", append, events.count, "call", given=path)[0])


def test_submit_in_memory(bench):
    events = bench.input(FLIGHTS, bench.sized(50_000))
    ours, log = bench.time(
        "nest_fast", partial(submit_all, facts=submissions(events)), events.count, "call", given=events.machine
    )
    assert submitted(log) == fingerprint((fact["key"], fact["payload"]["data"]) for fact in events.dicts)
    bench.note(f"submit from {CALLERS} callers, with no store", ours)


def two_steps(path, charge, ship):
    functions = nest.FunctionHost({"charge": charge, "ship": ship})
    return nest.Machine(nest.load_pipeline(pipelines.two_steps()), controllers=[functions], store=path)


def charge(scope):
    return {"cents": scope["asked"]["value"]["cents"]}


def ship(scope):
    return {"paid": scope["asked"]["value"]["cents"]}


def awaited(function):
    async def step(scope):
        return function(scope)

    return step


def from_threads(count, call, calls):
    with ThreadPoolExecutor(count) as threads:
        shares = threads.map(lambda n: [call(*each) for each in calls[n::count]], range(count))
        return [result for share in shares for result in share]


def serve_threads(machine, orders, callers):
    with machine, nest.SyncSession(machine) as session:
        from_threads(callers, lambda key, values: session.submit(values, key=key), orders)
    return machine.log


@pytest.mark.target
@pytest.mark.parametrize(("callers", "target"), [(1, 10), (16, 100)])
def test_durable_workflow(bench, new_file, callers, target):
    """Each step's intention and each result is synced before the next begins."""
    if (dbos := peer("DBOS")) is None:
        pytest.skip("DBOS is not installed")
    orders = [(f"o{n}", {"order": {"cents": n}}) for n in range(max(callers, bench.sized(400 * min(callers, 10))))]
    some = orders[: max(callers, bench.sized(160))]
    with dbos.launched(new_file()) as run:
        rounds = count()

        def new_ids():  # DBOS would only look up a workflow that it has run
            round_ = next(rounds)
            return [(f"{round_}-{key}", values["order"]) for key, values in some]

        who = f"DBOS on SQLite (the first {len(some)})"
        theirs, results = bench.time(who, partial(from_threads, callers, run), len(some), "workflow", given=new_ids)
    assert sorted(each["paid"] for each in results) == list(range(len(some)))

    ways = [
        ("", partial(submit_all, facts=orders, callers=callers), (awaited(charge), awaited(ship)), target),
        (", threads and plain functions", partial(serve_threads, orders=orders, callers=callers), (charge, ship), None),
    ]
    for way, work, steps, at_least in ways:
        machine = lambda steps=steps: two_steps(new_file(), *steps)  # noqa: E731
        ours, log = bench.time(f"nest_fast{way}", work, len(orders), "workflow", given=machine)
        assert sorted(each.data["result"]["paid"] for each in log.select(fact_type="ship.done")) == [
            *range(len(orders))
        ]
        bench.speed(f"durable two-step workflow, {counted(callers, 'caller')}{way}", ours, theirs, at_least=at_least)


def test_status_and_stats(bench):
    machine, keys = two_steps(None, charge, ship), bench.sized(1_000_000)
    machine.feed(nest.fact("order", {}, f"o{n}") for n in range(keys))
    asked = [f"o{n}" for n in range(0, keys, max(1, keys // 10_000))]
    ours, found = bench.time("status", lambda: list(map(machine.status, asked)), len(asked), "call")
    assert all(status.waiting for status in found)
    bench.note(f"status among {keys:,} open keys", ours)
    with nest.SyncSession(machine) as session:
        ours, stats = bench.time("stats", session.stats, per="call", rounds=10)
    assert stats["open_keys"] == keys
    bench.note(f"stats of {keys:,} open keys, from another thread", ours)
