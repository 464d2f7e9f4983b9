"""What comes from a machine keeps its memory alive, and nothing else does."""

import ctypes
import gc
import os
import sys
import weakref
from contextlib import suppress

import pytest

import nest_fast as nest
from nest_fast.rules.envelope import fact
from tests.core.builders import facts_of, gate, reread
from tests.native import workloads
from tests.native.confinement import MIB, address_space, apart, plain_glibc, slow
from tests.runtime.figures import echo, host, job, jobs, said

CORE = nest.Machine.core
KEYS = 500  # enough for regions that go back to the system, and for Facts to be shared rather than copied


def engine_log(seeds):
    return CORE.Engine(CORE.Programme(workloads.RECORDS)).run(seeds)


# Each leaves the bytes of its log with another owner, of which the caller keeps none.
SOURCES = {
    "emissions": lambda: engine_log(workloads.facts(KEYS)),
    "shared facts": lambda: engine_log(facts_of(CORE, *workloads.facts(KEYS))),
    "copied facts": lambda: engine_log(facts_of(CORE, *workloads.facts(KEYS))[::-1]),
    "file": lambda: reread(CORE, workloads.machine(KEYS).log.to_jsonl()),
    "resumed": lambda: CORE.Engine(history=reread(CORE, workloads.machine(KEYS).log[:-1].to_jsonl())).log,
    "handles": lambda: engine_log(
        [fact(each.fact_type, each.data, each.key) for each in engine_log(workloads.facts(50)) if each.data]
    ),
}
# What to keep, and how to read it.
SURVIVORS = {
    "selection": (lambda log: log.select(fact_type="out")[::2], lambda view: view.to_jsonl()),
    "iterator": (lambda log: iter(log[-50:]), lambda tuples: [each.to_json() for each in tuples]),
    "payload": (lambda log: log.select(fact_type="service.request")[-1].payload, repr),
    "array": (lambda log: log.select(fact_type="out")[-1].data["understanding"]["b"], repr),
    "items": (lambda log: log.select(fact_type="inference.request")[-1].data.items(), lambda items: repr([*items])),
    "column": (lambda log: log.columns()["wire_bytes"][::3], lambda column: column.tolist()),
    "labels": (lambda log: log.columns().labels, lambda labels: {name: list(each) for name, each in labels.items()}),
}


@pytest.mark.parametrize("source", SOURCES)
def test_what_is_kept_outlives_all_that_made_it(source):
    for keep, read in SURVIVORS.values():
        log = SOURCES[source]()
        expected, kept = read(keep(log)), keep(log)
        del log
        CORE.Engine().run([fact("litter", {"x": "#" * 100}, str(n)) for n in range(3000)])
        assert read(kept) == expected


def test_a_fact_outlives_its_facts():
    kept = facts_of(CORE, *workloads.facts(KEYS)).partition(1)[0][-4]
    facts_of(CORE, *workloads.facts(KEYS, start=KEYS))
    assert kept == workloads.facts(KEYS)[-4]


def test_a_refused_call_takes_back_nothing_that_a_handle_holds():
    machine = workloads.machine(3)
    kept, lines = list(machine.log), machine.log.to_jsonl()
    with pytest.raises(nest.EmissionError):
        machine.run([*workloads.facts(2000), None])
    machine.run(workloads.facts(2000, start=1000))
    assert b"".join(each.to_json() + b"\n" for each in kept) == lines


@pytest.mark.parametrize("role", ["processors", "integrator", "strategies"])
def test_a_cycle_through_a_callback_is_collected(role):
    def callback(*_):
        return None

    callback.machine = nest.Machine(
        **{role: {"processors": [callback], "strategies": {"own": callback}}.get(role, callback)}
    )
    callback.machine.settle(workloads.RECORDS)
    watched = weakref.ref(callback)
    callback = None
    gc.collect()
    assert watched() is None


class HeapFigures(ctypes.Structure):
    _fields_ = (("before", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))


def holdings():
    """Python's blocks, the heap's bytes, the mapped bytes and the open files."""
    gc.collect()
    sys._clear_type_cache()  # it holds on to a few thousand names
    measure = ctypes.CDLL(None).mallinfo2
    measure.restype = HeapFigures
    return sys.getallocatedblocks(), measure().in_use, address_space(), len(os.listdir("/proc/self/fd"))


def make_and_drop(machines, folder):
    echoes, works, controllers = echo(nest), jobs(nest), host(nest)

    def unusual_lives(number):
        log = workloads.machine(4).log
        for read in workloads.READINGS.values():
            read(reread(CORE, log.to_jsonl()))
        nest.Machine(works, controllers=controllers).settle([job(number)])
        nest.Machine(echoes).run([said("x" * 300_000)])
        for seeds in ([said(), said(object())], [gate("g", "a", condition="nonsense")]):
            with suppress(nest.NestError):
                nest.Machine().run(seeds)
        nest.Machine(echoes, store=f"{folder}/run.jsonl", sync=False).settle([said()])
        os.truncate(f"{folder}/run.jsonl", 0)

    def live(count):
        for number in range(count):
            assert nest.Machine(echoes).settle([said(number)])[-1].data["understanding"] == {"value": number}
            if number % 100 == 0:
                unusual_lives(number)

    live(2000)
    before = holdings()
    live(machines)
    print(*(now - then for now, then in zip(holdings(), before, strict=True)))


@plain_glibc
@pytest.mark.parametrize("machines", [20_000, pytest.param(1_000_000, marks=slow)])
def test_machines_made_and_dropped_leak_nothing(tmp_path, machines):
    blocks, heap, mapped, files = map(int, apart(make_and_drop, machines, str(tmp_path)).split())
    assert blocks < 100
    assert heap < 16 << 10
    assert mapped <= 2 * MIB
    assert files == 0
