"""`Machine(store=...)`: what is on disk, and when."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from nest_fast.store.files import remove_log
from nest_fast.store.names import log_name
from tests.commands import ENVIRONMENT
from tests.controllers.figures import go, winding
from tests.runtime.disks import Disk
from tests.runtime.figures import echo, host, job, jobs, number_of, said


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def disk(monkeypatch, path):
    return Disk(monkeypatch, path)


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr("nest_fast.runtime.feeding.FEED_SLICE", 20)
    monkeypatch.setattr("nest_fast.store.store.BEHIND_TUPLES", 50)
    monkeypatch.setattr("nest_fast.io.writing.PART_BYTES", 1000)


def sidecar(path):
    return json.loads(path.with_name("run.meta.json").read_text())


def test_every_call_returns_with_its_lines_synced(nest, path, disk):
    with nest.Machine(echo(nest), store=path) as machine:
        assert disk.synced == machine.log.to_jsonl()
        for call in (machine.run, machine.settle, machine.feed, lambda seeds: asyncio.run(machine.asettle(seeds))):
            call([said("é\u2028"), said()])
            assert disk.synced == machine.log.to_jsonl()
    assert sorted(os.listdir(path.parent)) == ["run.jsonl", "run.meta.json"]


def test_a_stored_log_cut_at_every_byte_reads_as_a_prefix(nest, path):
    with nest.Machine(echo(nest), store=path) as machine:
        machine.settle([said("é€😀", "ключ")])
    whole = path.read_bytes()
    for size in reversed(range(len(whole) + 1)):
        os.truncate(path, size)
        assert nest.read_log(path) == machine.log[: whole[: size + 1].count(b"\n")], size


def test_one_fact_costs_one_sync_and_a_batch_is_noted_first(nest, path, disk):
    with nest.Machine(echo(nest), store=path) as machine:
        disk.syncs.clear()
        machine.settle([said()])
        machine.settle()
        assert disk.syncs == ["run.jsonl"]
        machine.settle([said(), said()])
        assert disk.syncs == ["run.jsonl", "run.jsonl.batches", "run.jsonl"]


def test_a_long_feed_is_written_behind_and_synced_once(nest, path, disk, small_slices):
    with nest.Machine(echo(nest), store=path) as machine:
        disk.syncs.clear()
        machine.feed(map(said, range(1005)))
        assert (disk.syncs, disk.synced) == (["run.jsonl"], machine.log.to_jsonl())


def test_a_long_feed_with_claims_keeps_its_order(nest, path, small_slices):
    facts = [job(number) if number % 150 == 0 else said(number) for number in range(1000)]
    with nest.Machine(jobs(nest), controllers=host(nest), store=path) as machine:
        machine.feed(facts)
        assert path.read_bytes() == machine.log.to_jsonl()


def test_syncing_can_be_left_to_the_system(nest, path, disk):
    with nest.Machine(echo(nest), store=path, sync=False) as machine:
        machine.settle([said(), said()])
        assert (disk.syncs, path.read_bytes()) == ([], machine.log.to_jsonl())


@pytest.mark.parametrize("entrance", ["settle", "feed"])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_intention_is_synced_before_it_is_discharged(nest, path, disk, entrance, asynchronous):
    def work(scope, intention):
        return {"safe": intention.uid.encode() in disk.synced}

    async def later(scope, intention):
        return work(scope, intention)

    with nest.Machine(jobs(nest), controllers=host(nest, later if asynchronous else work), store=path) as machine:
        new = getattr(machine, entrance)(map(job, range(4)))
    assert [each.data["result"] for each in new.select(fact_type="job.done")] == [{"safe": True}] * 4


def test_a_log_has_one_writer_and_is_never_overwritten(nest, path):
    with nest.Machine(echo(nest), store=path) as machine:
        for intrude in (lambda: nest.Machine(store=path), lambda: nest.Machine.resume(path), lambda: remove_log(path)):
            with pytest.raises(nest.UsageError, match="locked"):
                intrude()
    described = sidecar(path)
    with pytest.raises(FileExistsError, match="resume it"):
        nest.Machine(store=path)
    assert (path.read_bytes(), sidecar(path)) == (machine.log.to_jsonl(), described)
    remove_log(path)
    assert (os.listdir(path.parent), path.read_bytes()) == ([path.name], b"")


@pytest.mark.parametrize("fault", ["full", "sync"])
def test_a_failed_disk_stops_commits_and_keeps_what_was_acknowledged(nest, path, disk, fault):
    calls = []
    with nest.Machine(jobs(nest), controllers=host(nest, lambda scope: calls.append(1) or {}), store=path) as machine:
        machine.settle([job(1)])
        acknowledged = machine.log.to_jsonl()
        if fault == "full":
            disk.writable = 150
        else:
            disk.break_sync()
        with pytest.raises(nest.Defect, match=r"No space|Input/output"):
            machine.settle([job(2), job(3)])
        disk.writable, disk.before_sync, length = None, lambda: None, len(machine.log)
        for call in (machine.run, machine.settle, machine.feed):
            with pytest.raises(nest.Defect, match="stopped for good"):
                call([job(4)])
    assert (path.read_bytes(), len(machine.log), calls) == (acknowledged, length, [1])
    assert {"status": "defect", "tuples": 6, "unanswered": 0}.items() <= sidecar(path).items()
    with nest.Machine.resume(path, jobs(nest), controllers=host(nest)) as resumed:
        assert len(resumed.settle([job(2)])) == 4


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("rotation", ["removed", "moved", "cut"])
def test_nothing_is_acknowledged_to_a_log_that_was_rotated_away(nest, path, small_slices, rotation, count):
    old = path.with_name("old.jsonl")
    with nest.Machine(echo(nest), store=path) as machine:
        before = path.read_bytes()
        {"removed": path.unlink, "moved": lambda: path.rename(old), "cut": lambda: os.truncate(path, 0)}[rotation]()
        with pytest.raises(nest.Defect, match="moved, removed or cut"):
            machine.feed(map(said, range(count)))
    left = {each.name: each.read_bytes() for each in path.parent.glob("*.jsonl")}
    assert left == {"removed": {}, "moved": {"old.jsonl": before}, "cut": {"run.jsonl": b""}}[rotation]


def test_a_moved_log_leaves_the_files_of_its_successor_alone(nest, path):
    with nest.Machine(echo(nest), store=path) as moved:
        path.rename(path.with_name("old.jsonl"))
        with nest.Machine(jobs(nest), store=path):
            described = sidecar(path)
            moved.close()
            assert (sidecar(path), os.path.exists(f"{path}.batches")) == (described, True)


def test_a_disk_that_fills_during_a_long_feed_keeps_whole_lines(nest, path, disk, small_slices):
    with nest.Machine(echo(nest), store=path) as machine:
        disk.writable = 20_000
        with pytest.raises(nest.Defect, match="No space"):
            machine.feed(map(said, range(1000)))
    kept = len(nest.read_log(path))
    assert kept > 100
    assert (path.read_bytes(), sidecar(path)["tuples"]) == (machine.log[:kept].to_jsonl(), kept)


def test_the_system_itself_refusing_a_write(nest, path):
    script = f"""
import resource, {nest.__name__} as nest
machine = nest.Machine(store={str(path)!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
try:
    while True:
        print(machine.settle([nest.fact("note", {{"text": "x" * 100}})])[0].offset)
except nest.Defect as defect:
    print(defect)
"""
    lines = subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT, text=True).splitlines()
    assert "File too large" in lines[-1]
    log = nest.read_log(path)
    assert (len(log), log.torn_tail) == (len(lines) - 1, b"")


@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_quadratic_log_stops_before_the_disk_is_full(nest, path, disk, small_slices, one_by_one):
    disk.limit(1_000_000)
    facts = [said("x" * 100)] * 200
    machine = nest.Machine(echo(nest, reduce="append", reset="never"), store=path, sync=False)
    with machine, pytest.raises(nest.Defect, match=r"not enough disk space.*'ear'"):
        for some in [[each] for each in facts] if one_by_one else [facts]:
            machine.feed(some)
    assert path.stat().st_size <= 990_000
    assert path.read_bytes() == machine.log[: sidecar(path)["tuples"]].to_jsonl()


@pytest.mark.parametrize("count", [1, 1000])
def test_a_write_cut_by_ctrl_c_is_finished_by_the_next(nest, path, disk, small_slices, count):
    with nest.Machine(echo(nest), store=path) as machine:
        disk.writable, disk.write_error = 50 * count, KeyboardInterrupt()
        with pytest.raises(KeyboardInterrupt):
            machine.feed(map(said, range(count)))
        disk.writable = None
        machine.settle([said()])
        assert disk.synced == machine.log.to_jsonl()


def test_the_sidecar_describes_the_run_and_is_not_rewritten_by_calls(nest, path):
    def work(scope):
        if number_of(scope) == 1:
            raise nest.ServiceError("no")
        return {}

    with nest.Machine(jobs(nest), controllers=host(nest, work), store=path) as machine:
        running = sidecar(path)
        machine.settle([job(1)])
        with pytest.raises(nest.EmissionError):
            machine.settle([7])
        assert sidecar(path) == running
    assert (running["status"], "finishedAt" in running) == ("running", False)
    finished = sidecar(path)
    assert finished["finishedAt"] >= finished["startedAt"] == running["startedAt"]
    expected = {"id": "run", "pipelineId": "jobs", "key": "k1", "status": "settled", "tuples": 6, "failures": 1}
    assert {**expected, "pipelineRef": None, "unanswered": 0}.items() <= finished.items()


def test_a_defect_keeps_the_history_and_is_recorded(nest, path):
    machine = nest.Machine(jobs(nest), controllers=host(nest, lambda scope: 1 / number_of(scope) and {}), store=path)
    with machine, pytest.raises(nest.Defect):
        machine.feed(map(job, (1, 0, 2)))
    assert path.read_bytes() == machine.log.to_jsonl()
    assert {"status": "defect", "unanswered": 1, "key": None}.items() <= sidecar(path).items()
    assert "ZeroDivisionError" in sidecar(path)["defect"]


@pytest.mark.parametrize(("error", "status"), [(ValueError, "running"), (KeyboardInterrupt, "defect")])
def test_the_sidecar_tells_at_once_of_a_stop_but_not_of_a_fault_on_one_key(nest, path, error, status):
    def integrator(texts):
        raise error

    with nest.Machine(integrator=integrator, store=path) as machine:
        with pytest.raises(error if status == "defect" else nest.Defect):
            machine.run([*winding(integrate="local"), go()])
        assert (sidecar(path)["status"], path.read_bytes()) == (status, machine.log.to_jsonl())


def test_a_change_of_working_folder_does_no_harm(nest, tmp_path, path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    with nest.Machine(echo(nest), store="run.jsonl") as machine:
        monkeypatch.chdir("elsewhere")
        machine.settle([said(), said()])
    assert (sidecar(path)["tuples"], os.listdir()) == (8, [])


def test_any_key_has_a_safe_name_of_its_own():
    keys = [None, "null", "", ".", "..", "../up", "/root", "a", "A", "a\0", "-rf", "é", "e\u0301", "x" * 9999, "\ud800"]
    names = [log_name(key) for key in keys]
    assert len({name.lower() for name in names}) == len(keys)
    for name in names:
        assert name.isascii() and len(name) < 100 and name[0].isalnum()
        assert name.removesuffix(".jsonl").replace("-", "").isalnum()
