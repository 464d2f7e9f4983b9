"""A machine's checkpoints: when they are taken, what a resume then reads, and that a wrong one is never believed."""

import asyncio
import gc
import os
import shutil
import weakref
from pathlib import Path

import pytest

import nest_fast
from nest_fast.rules.envelope import fact
from nest_fast.store import checkpoints
from nest_fast.store.stored import StoredLog
from tests.core.builders import Pairs, knot
from tests.runtime.disks import Disk
from tests.runtime.figures import Gates, done, echo, host, in_a_loop, job, jobs, number_of, said, until

RELEASED = Path(__file__).parents[1] / "released" / "f3d6685"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def loaded(monkeypatch):
    """The offsets of the tuples that have been read from any stored log."""
    offsets, load = [], StoredLog.load

    def watched(*arguments, **options):
        part = load(*arguments, **options)
        offsets.extend(range(part.start, part.stop))
        return part

    monkeypatch.setattr(StoredLog, "load", watched)
    return offsets


def worked(nest, log, numbers, **options):
    """The jobs that had an effect."""
    effects = []
    controllers = host(nest, lambda scope: effects.append(number_of(scope)) or {})
    with nest.Machine(jobs(nest), store=log, resume=True, controllers=controllers, **options) as machine:
        for number in numbers:
            machine.settle([job(number)])
    return effects


def unbroken(nest, numbers):
    machine = nest.Machine(jobs(nest), controllers=host(nest))
    machine.feed(map(job, numbers))
    return machine.log


def tables_of(log):
    return sorted(log.parent.glob(f"{log.name}.keys-*"))


def flip(path, at=-5):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


def test_a_small_log_gains_no_file(nest, log):
    worked(nest, log, range(20))
    assert sorted(os.listdir(log.parent)) == ["run.jsonl", "run.meta.json"]


def test_by_default_a_resume_reads_nothing_of_a_closed_log(nest, log, loaded):
    with nest.Machine(jobs(nest), store=log, controllers=host(nest), sync=False) as machine:
        machine.feed(map(job, range(600)))
    loaded.clear()
    assert (worked(nest, log, [7, 600]), loaded) == ([600], [])
    with nest.Machine.resume(log, jobs(nest)) as machine:
        whole = unbroken(nest, [*range(600), 7, 600])
        assert (machine.engine.log.start, machine.log.start, len(machine.log)) == (whole.stop, 0, whole.stop)
        assert machine.log.to_jsonl() == whole.to_jsonl() == log.read_bytes()
        assert nest.summarize(machine.log) == nest.summarize(whole)


def test_a_feed_that_is_killed_is_replayed_from_its_last_checkpoint(nest, log, loaded, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(checkpoints, "EVERY_BYTES", 100_000)
    monkeypatch.setattr(checkpoints, "PAUSE_FACTOR", 0)
    killed = tmp_path_factory.mktemp("killed")

    def work(scope):
        machine.store.checkpoints.abandon()
        if number_of(scope) == 500:
            shutil.copytree(log.parent, killed, dirs_exist_ok=True)
        return {}

    with nest.Machine(jobs(nest), store=log, controllers=host(nest, work), sync=False) as machine:
        machine.feed(map(job, range(600)))
    with nest.Machine.resume(killed / log.name, jobs(nest), controllers=host(nest), unanswered="discharge") as machine:
        assert 0 < len(loaded) < 1000 < loaded[0]
        machine.feed(map(job, range(501, 600)))
    assert (killed / log.name).read_bytes() == log.read_bytes()


def test_a_checkpoint_is_written_only_after_its_lines_are_synced(nest, log, eagerly, monkeypatch):
    disk, replace, covered = Disk(monkeypatch, log), os.replace, []

    def watched(draft, path):
        if str(path).endswith(".checkpoint"):
            covered.append((disk.synced.count(b"\n"), machine.store.checkpoints._writing.taken.offset))
        replace(draft, path)

    monkeypatch.setattr(os, "replace", watched)
    with nest.Machine(echo(nest), store=log, sync=False) as machine:
        for number in range(5):
            machine.settle([said(number)])
            machine.store.checkpoints.abandon()
    assert len(covered) > 3
    assert all(synced >= offset for synced, offset in covered)


def test_an_old_intention_is_whole_and_keeps_its_idempotency_key(nest, log, eagerly, loaded):
    keys = []

    def work(scope, intention):
        keys.append(intention.idempotency_key)
        if len(keys) == 1:
            raise KeyboardInterrupt
        return {}

    with nest.Machine(jobs(nest), store=log, controllers=host(nest, work)) as machine:
        with pytest.raises(KeyboardInterrupt):
            machine.settle([job(0)])
        (asked,) = machine.unanswered
        machine.feed(map(job, range(1, 5)))
    with nest.Machine.resume(log, jobs(nest), controllers=host(nest, work)) as machine:
        assert machine.unanswered == machine.recovery.unanswered == machine.status("k0").unanswered == [asked]
        assert done(machine.retry("k0")) == ["k0"]
    assert (keys[-1], loaded) == (keys[0], [])


def other_logs_files(nest, log):
    other = log.with_name("other.jsonl")
    worked(nest, other, range(10, 16))
    for path in log.parent.glob("other.jsonl.*"):
        path.replace(log.with_name(path.name.replace("other", "run")))


def older_files(nest, log):
    for path in log.parent.glob("old/*"):
        shutil.copy2(path, log.parent)


DAMAGE = {
    "missing": lambda _, log: Path(f"{log}.checkpoint").unlink(),
    "cut": lambda _, log: os.truncate(f"{log}.checkpoint", 200),
    "altered": lambda _, log: flip(Path(f"{log}.checkpoint")),
    "older": older_files,
    "another log's": other_logs_files,
    "keys missing": lambda _, log: tables_of(log)[0].unlink(),
    "keys cut": lambda _, log: os.truncate(tables_of(log)[0], 30),
    "keys altered": lambda _, log: [flip(path) for path in tables_of(log)],
    "keys zeroed": lambda _, log: [
        p.write_bytes(p.read_bytes()[:17].ljust(p.stat().st_size, b"\0")) for p in tables_of(log)
    ],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_wrong_checkpoint_is_rebuilt(nest, log, eagerly, loaded, damage):
    worked(nest, log, range(2))
    shutil.copytree(log.parent, log.parent / "old", ignore=shutil.ignore_patterns("run.jsonl", "*.json"))
    worked(nest, log, range(2, 6))
    DAMAGE[damage](nest, log)
    assert worked(nest, log, range(7)) == [6]
    assert log.read_bytes() == unbroken(nest, [*range(6), *range(7)]).to_jsonl()
    loaded.clear()
    assert (worked(nest, log, range(8)), loaded) == ([7], [])


def test_damage_that_only_a_merge_meets_is_mended_too(nest, log, eagerly, monkeypatch):
    worked(nest, log, range(40))
    with nest.Machine.resume(log, jobs(nest), controllers=host(nest)) as machine:
        machine.settle([job(40)])
        machine.store.checkpoints.wait()
        monkeypatch.setattr("nest_fast.store.key_runs.SMALL_BYTES", 1 << 30)
        machine.engine.run([job(40)])
        for path in tables_of(log):
            with path.open("r+b") as file:
                file.seek(-5, os.SEEK_END)
                file.write(b"?")
    assert worked(nest, log, range(42)) == [41]


@pytest.mark.parametrize("edit", ["cut", "altered", "replaced"])
def test_a_checkpoint_of_other_bytes_is_not_believed(nest, log, eagerly, edit):
    worked(nest, log, range(3))
    lines = {
        "cut": unbroken(nest, range(2)).to_jsonl(),
        "altered": log.read_bytes().replace(b'"k2"', b'"k9"'),
        "replaced": unbroken(nest, [0, 1, 4, 5]).to_jsonl(),
    }
    log.write_bytes(lines[edit])
    assert worked(nest, log, range(3)) == [2]


def test_a_log_that_is_held_goes_on_growing_and_a_roll_frees_the_engines(nest, log, eagerly):
    with nest.Machine(jobs(nest), store=log, controllers=host(nest)) as machine:
        held = machine.log
        assert [done(machine.settle([job(number % 5)])) for number in range(7)] == [[f"k{n}"] for n in range(5)] + [
            [],
            [],
        ]
        assert len(machine.engine.log) == 2
        assert held == unbroken(nest, [0, 1, 2, 3, 4, 0, 1])
        assert len(tables_of(log)) <= 4
    gone = weakref.ref(machine)
    del machine
    gc.collect()
    assert (gone(), done(held)) == (None, [f"k{number}" for number in range(5)])


@in_a_loop
async def test_a_session_rolls_over_while_callers_wait(nest, log, eagerly):
    gates = Gates()
    with nest.Machine(jobs(nest), store=log, controllers=host(nest, gates)) as machine:
        async with nest.Session(machine) as session:
            submitted = []
            for number in range(6):
                submitted.append(asyncio.create_task(session.submit({"job": number}, key=f"k{number}")))
                await until(lambda: len(gates.calls) == len(submitted))
            assert machine.engine.log.start > 15
            for gate in gates.waiting.values():
                gate.set_result({})
            for outcome in await asyncio.gather(*submitted):
                assert outcome.tuples == machine.log.select(key=outcome.key)
                assert done(outcome) == [outcome.key]
            assert [each.unit for each in (await session.submit({"job": 0}, key="k0")).absorbed]


class Tally:
    """A processor with a state of its own."""

    def __init__(self):
        self.count, self.calls = 0, 0

    def apply(self, tuple_):
        self.calls += 1
        self.count += tuple_.fact_type == "said"
        return [fact("tally", {"count": self.count})] if tuple_.fact_type == "said" else None

    def save(self):
        return {"count": self.count}

    def restore(self, state):
        self.count = state["count"]


class Forgetful(Tally):
    save = None


@pytest.mark.parametrize(
    ("first", "second", "calls"), [(Tally, Tally, 0), (Forgetful, Forgetful, 10), (Tally, Forgetful, 10)]
)
def test_processors_are_restored_or_replayed(nest, log, eagerly, first, second, calls):
    with nest.Machine(echo(nest), store=log, processors=[first()]) as machine:
        machine.feed([said(), said()])
    with nest.Machine.resume(log, echo(nest), processors=[processor := second()]) as machine:
        assert processor.calls == calls
        assert machine.settle([said()]).select(fact_type="tally")[0].data["count"] == 3


class Unsaved(Pairs):
    save = None


@pytest.mark.parametrize("strategy", [Pairs, Unsaved])
def test_strategies_are_restored_or_replayed(nest, log, eagerly, strategy):
    with nest.Machine(store=log, strategies={"pairs": strategy}) as machine:
        machine.run([knot("p", "pairs", {"match": "said"}), said()])
    with nest.Machine.resume(log, strategies={"pairs": strategy}) as machine:
        assert machine.engine.log.start == (2 if strategy is Pairs else 0)
        assert machine.run([said()])[-1].payload["understanding"].to_dict() == {"offsets": [1, 2]}


def test_a_machine_that_cannot_be_saved_says_so_and_is_not_archived(nest, tmp_path, eagerly):
    class Broken(Tally):
        def save(self):
            raise KeyError("count")

    with nest.Machine(echo(nest), store=tmp_path / "log", segment_bytes=300, processors=[Broken()]) as machine:
        with pytest.warns(RuntimeWarning, match="no more checkpoints: KeyError"):
            machine.feed([said(), said()])
        with pytest.raises(nest.UsageError, match="cannot be checkpointed"):
            machine.archive(tmp_path / "old")
    with pytest.raises(nest.UsageError, match="no sound checkpoint"):
        nest.archive(tmp_path / "log", tmp_path / "old")


@pytest.mark.parametrize("lost", ["checkpoint", "keys-*", "meta.json"])
def test_an_archived_log_goes_on_from_its_stand_in(nest, tmp_path, eagerly, lost):
    log = tmp_path / "log"
    worked(nest, log, range(6), segment_bytes=600)
    assert nest.archive(log, tmp_path / "old").segments
    worked(nest, log, [6])
    for path in log.glob(lost):
        path.unlink()
    assert worked(nest, log, range(8)) == [7]


@pytest.mark.parametrize("name", ["stand-in", "stand-in-keys-*"])
def test_a_damaged_stand_in_is_refused_until_the_archive_is_put_back(nest, tmp_path, name):
    log = tmp_path / "log"
    worked(nest, log, range(6), segment_bytes=600)
    nest.archive(log, tmp_path / "old")
    (log / "checkpoint").unlink()
    flip(next(log.glob(name)))
    with pytest.raises(nest.Defect, match="back into the folder"):
        worked(nest, log, range(7))
    for path in (tmp_path / "old").glob("*.jsonl.zst"):
        path.rename(log / path.name)
    assert worked(nest, log, range(7)) == [6]


@pytest.mark.parametrize("name", ["closed", "crashed", "stopped"])
def test_a_log_of_the_first_release_gains_a_checkpoint(nest, tmp_path, eagerly, loaded, name):
    shutil.copytree(RELEASED / name, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    (log,) = tmp_path.glob("*.jsonl")
    with nest.Machine.resume(log) as first:
        expected = first.engine.survey(), first.unanswered, first.engine.declarations()
    loaded.clear()
    with nest.Machine.resume(log) as second:
        assert ((second.engine.survey(), second.unanswered, second.engine.declarations()), loaded) == (expected, [])


def test_a_kill_just_after_a_bulk_call_leaves_nothing_to_replay(nest, log, loaded, monkeypatch):
    monkeypatch.setattr("nest_fast.store.store.BULK_BYTES", 10_000)
    machine = nest.Machine(jobs(nest), store=log, controllers=host(nest), sync=False)
    machine.feed(map(job, range(50)))
    del machine
    assert (worked(nest, log, [7, 50]), loaded) == ([50], [])


def test_neither_a_roll_nor_a_close_leaves_memory_to_the_garbage_collector(log, eagerly):
    def topologies():
        return sum(type(each).__name__ == "Topology" for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = topologies()
        worked(nest_fast, log, range(5))
        worked(nest_fast, log, range(10))
        assert topologies() == before
    finally:
        gc.enable()
