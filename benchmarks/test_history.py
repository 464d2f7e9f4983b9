"""Resuming a long history."""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter

import orjson
import psutil
import pytest
from ruamel.yaml import YAML

import nest_fast as nest

from . import pipelines
from .figures import Figure

ORDERS = pipelines.join(order="order.placed", payment="order.paid") | {"closes": ["joined"]}
DAY = 10_000  # orders
FRESH = get_context("spawn")


def orders(name, count, types=("order.placed", "order.paid")):
    return (nest.fact(each, {"cents": number}, f"{name}-{number}") for number in range(count) for each in types)


def run_history(path, finished, left_open, killed):
    machine = nest.Machine(nest.load_pipeline(ORDERS), store=path)
    machine.feed(orders("open", left_open, ["order.placed"]))
    for day in range(0, finished, DAY):
        machine.feed(orders(day, min(DAY, finished - day)))
    if killed:
        os._exit(0)
    machine.close()


def history(bench, finished, killed=False):
    """The path of its log, in a folder of its own."""
    path = bench.folder / f"{finished}-{killed}" / "log.jsonl"
    path.parent.mkdir()
    process = FRESH.Process(target=run_history, args=(path, finished, bench.sized(10_000), killed))
    process.start()
    process.join()
    assert process.exitcode == 0
    return path


def resume_and_ask(path):
    """In a fresh process: the seconds of each, the private bytes, and what the machine holds."""
    pipeline = nest.load_pipeline(ORDERS)
    with nest.Machine(pipeline, store=path.with_name(f"{os.getpid()}.jsonl")) as first:
        first.status("any")
    nest.Machine.resume(first.store.files.log, pipeline).close()  # imports are no part of it
    began = perf_counter()
    machine = nest.Machine.resume(path, pipeline)
    resumed = perf_counter()
    statuses = [machine.status(f"{name}-{number}") for name in ("open", 0) for number in range(100)]
    asked, memory = perf_counter(), psutil.Process().memory_info()
    assert all(status.waiting for status in statuses[:100]) and all(status.closed for status in statuses[100:])
    machine.close()
    return resumed - began, (asked - resumed) / 200, memory.rss - getattr(memory, "shared", 0), machine.log.stop


def resumed(path, rounds=1):
    results = []
    for _ in range(rounds):
        with ProcessPoolExecutor(1, FRESH) as fresh:
            results.append(fresh.submit(resume_and_ask, path).result())
    return [min(column) for column in zip(*results, strict=True)]


def add_a_day(bench, who, path):
    document, day = path.with_name("orders.yaml"), path.with_name("day")
    YAML().dump(ORDERS, document)
    command = ["-m", "nest_fast", "run", document, "--facts", day, "--out", path, "--resume"]

    def add(number):
        day.write_bytes(b"\n".join(map(orjson.dumps, orders(f"day {number}", bench.sized(DAY)))))
        return bench.process(who, *command, rounds=1)

    return min(map(add, range(bench.rounds)), key=lambda figure: figure.value)


@pytest.mark.target
def test_resume(bench):
    finished = bench.sized(1_000_000)
    whole, tenth, killed = history(bench, finished), history(bench, finished // 10), history(bench, finished, True)
    replay, _, _, tuples = resumed(shutil.copyfile(whole, bench.folder / "lines alone.jsonl"))
    work, figures = f"resume {finished:,} finished orders", {}
    # A resume may write a checkpoint, so only the first finds the log as the kill left it.
    for how, path, rounds in ("", whole, bench.rounds), (", after a kill", killed, 1):
        seconds, _, private, length = figures[path] = resumed(path, rounds)
        assert length == tuples
        bench.speed(work + how, Figure("nest_fast", seconds), Figure("a full replay", replay), at_least=50)
        bench.cost(f"{work}{how}, private memory", Figure("nest_fast", private, "B"), Figure("100 MB", 1e8, "B"), 1)
    for what, long, short in zip(("resume", "status"), figures[whole], resumed(tenth, bench.rounds), strict=False):
        bench.cost(f"ten times the history: {what}", Figure("nest_fast", long), Figure("a tenth", short), at_most=2)
    days = add_a_day(bench, "nest_fast", whole), add_a_day(bench, "a tenth", tenth)
    bench.cost("ten times the history: adding a day", *days, at_most=2)
