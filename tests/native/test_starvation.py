"""Wherever memory runs out, the result is a MemoryError and a log that is still right.

A scenario prepares, and gives an attempt and a check. A forked copy makes the attempt with a little memory
left, the next copy with more, and so on until there is enough.
"""

import ctypes
import os
import resource
import signal
import sys
import traceback
from collections import OrderedDict
from functools import partial
from io import BytesIO
from itertools import count
from pathlib import Path

import pytest

import nest_fast as nest
from nest_fast.rules.envelope import fact
from tests.core.builders import facts_of, gate, lines_of, rule
from tests.native import workloads
from tests.native.confinement import apart, cap, plain_glibc, set_limit, slow
from tests.runtime.figures import echo, host, job, jobs, said

pytestmark = plain_glibc

LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = ctypes.c_void_p
LIBC.malloc.argtypes = [ctypes.c_size_t]
LIBC.free.argtypes = [ctypes.c_void_p]
ENOUGH, TOO_LITTLE, WRONG = 0, 10, 11


def entering(entrance, seeds, make=workloads.machine):
    whole, machine = make(), make()
    getattr(whole, entrance)(seeds)
    before = len(machine.log)

    def check(failed):
        assert machine.log.to_jsonl() == whole.log[: len(machine.log) if failed else None].to_jsonl()
        if entrance == "run":
            assert len(machine.log) == before or len(machine.log) >= before + len(seeds)
        if machine.engine.stopped is None:
            assert machine.run([fact("later", key="ключ 0")])[-1].key == "ключ 0"
        else:
            assert isinstance(machine.engine.stopped, MemoryError)
        machine.log.survey()

    return partial(getattr(machine, entrance), seeds), check


def reading(read):
    expected, results = read(), []

    def check(failed):
        assert (read() if failed else results[0]) == expected

    return lambda: results.append(read()), check


def storing(folder, keys):
    seeds, path = workloads.facts(keys), folder / "stored.jsonl"
    whole = workloads.machine(keys, store=folder / "whole.jsonl", sync=False).log
    opened = []

    def attempt():
        opened.append(nest.Machine(store=path.with_stem(str(os.getpid())), sync=False))
        opened[0].settle(workloads.RECORDS)
        opened[0].feed(seeds)

    def check(failed):
        for machine in opened:
            machine.close()
            assert path.with_stem(str(os.getpid())).read_bytes() == whole[: len(machine.log)].to_jsonl()
            assert failed or len(machine.log) == len(whole)

    return attempt, check


def saved(folder, keys):
    workloads.machine(keys, store=folder / "run.jsonl", sync=False).close()
    return folder / "run.jsonl"


def resumed(path):
    with nest.Machine.resume(path, sync=False) as machine:
        return machine.log.to_jsonl()


def written(log, path):
    log.write(path, overwrite=True)
    return path.read_bytes()


def taken(keys):
    return facts_of(nest.Machine.core, *workloads.facts(keys))


def picky_knots(number):
    return [gate(f"g{n}", rule("a", where=[{"field": "n", "equals": n}])) for n in range(number)]


def selecting_by_a_long_key(_, keys):
    """Python has yet to find room for the UTF-8 of a new string."""
    log = nest.Machine().run([fact("a", key="é" * 100 * keys)])
    return reading(lambda: len(log.select(key="é" * 100 * keys)))


def of_log(read):
    return lambda _, keys: reading(partial(read, workloads.machine(keys).log))


SCENARIOS = {
    "new machines": lambda _, keys: reading(lambda: [len(m.log) for m in [nest.Machine() for _ in range(keys)]]),
    "run": lambda _, keys: entering("run", workloads.facts(keys)),
    "feed": lambda _, keys: entering("feed", workloads.facts(keys)),
    "run Facts": lambda _, keys: entering("run", taken(keys)),
    "feed Facts": lambda _, keys: entering("feed", taken(keys), nest.Machine),
    "unusual values": lambda _, keys: entering("run", [OrderedDict(each) for each in workloads.facts(keys // 5)]),
    "registrations": lambda _, keys: entering("run", picky_knots(keys // 2)),
    "failures": lambda _, keys: entering("feed", [fact("service.failed", key=str(n)) for n in range(5 * keys)]),
    "controllers": lambda _, keys: entering(
        "feed", [job(n) for n in range(keys)], lambda: nest.Machine(jobs(nest), controllers=host(nest))
    ),
    "store": storing,
    "resume": lambda folder, keys: reading(partial(resumed, saved(folder, keys))),
    "read_log": lambda folder, keys: reading(partial(lambda path: nest.read_log(path).to_jsonl(), saved(folder, keys))),
    "read_facts": lambda _, keys: reading(
        partial(
            lambda pipeline, lines: pipeline.read_facts(BytesIO(lines)).to_jsonl(),
            echo(nest),
            lines_of(said(n, str(n)) for n in range(5 * keys)),
        )
    ),
    "select by a long key": selecting_by_a_long_key,
    "by_key": lambda _, keys: reading(partial(lambda facts: list(facts.by_key()), taken(keys))),
    "partition": lambda _, keys: reading(partial(lambda facts: list(map(len, facts.partition(7))), taken(keys))),
    "write": lambda folder, keys: reading(partial(written, workloads.machine(keys).log, folder / "copy.jsonl")),
    "verify": of_log(nest.verify),
    "summarize": of_log(nest.summarize),
    **{name: of_log(read) for name, read in workloads.READINGS.items()},
}


def leave_only(spare):
    """Cap the address space where it stands, and use up the heap but for one block."""
    block = LIBC.malloc(spare)
    cap(memory=0, seconds=30)
    for size in (1 << 16, 1 << 12, *range(1024, 0, -16)):  # glibc keeps small free blocks by size
        while LIBC.malloc(size):
            pass
    LIBC.free(block)


def starved(spare, attempt, check):
    unlimited = resource.getrlimit(resource.RLIMIT_AS)
    signal.alarm(120)  # a deadlock spends no processor time
    leave_only(spare)
    failed = False
    try:
        attempt()
    except MemoryError:
        failed = True
    except RuntimeError as error:
        if error.args[0] != "can't allocate lock":  # CPython's own word for it
            raise
        failed = True
    finally:
        resource.setrlimit(resource.RLIMIT_AS, unlimited)
    check(failed)
    return TOO_LITTLE if failed else ENOUGH


def sweep(name, folder, keys, growth):
    """Print how many attempts ran out of memory."""
    set_limit(resource.RLIMIT_CORE, 0)
    attempt, check = SCENARIOS[name](Path(folder), keys)
    for step in count():
        spare = int(16 * growth**step)
        if (child := os.fork()) == 0:
            try:
                os._exit(starved(spare, attempt, check))
            except BaseException:
                traceback.print_exc()
                os._exit(WRONG)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == ENOUGH:
            return print(step)
        if status != TOO_LITTLE:
            sys.exit(f"status {status} with {spare} bytes to spare")


@pytest.mark.parametrize(("keys", "growth"), [(500, 1.6), pytest.param(8000, 1.1, marks=slow)], ids=["coarse", "fine"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_running_out_of_memory(tmp_path, name, keys, growth):
    assert int(apart(sweep, name, str(tmp_path), keys, growth)) > 0
