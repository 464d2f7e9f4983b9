"""A log as a folder of segments, through each way that a user writes and reads it."""

import os
import shutil
import stat
import subprocess

import pytest

from nest_fast.errors import Defect, LogExistsError, LogFormatError, UsageError
from nest_fast.io.zstd import zstd
from tests.runtime.figures import REQUEST, echo, host, hybrid, in_a_loop, job, jobs, said


def names(folder):
    return sorted(path.name for path in folder.glob("*.jsonl*"))


def unpacked(folder, program=True):
    """What `zstd -dcf DIR/*.jsonl*` prints: from the program itself, where it is installed."""
    paths = [folder / name for name in names(folder)]
    if program and shutil.which("zstd"):
        return subprocess.run(["zstd", "-dcf", *paths], capture_output=True, check=True).stdout
    return b"".join(zstd.decompress(p.read_bytes()) if p.suffix == ".zst" else p.read_bytes() for p in paths)


def sayings(count=60):
    return [said("x" * (3000 if number == 9 else number), f"k{number % 7}") for number in range(count)]


@pytest.mark.parametrize("way", ["feed", "run", "behind"])
def test_segments_hold_the_bytes_of_the_log(nest, tmp_path, monkeypatch, way):
    if way == "behind":
        monkeypatch.setattr("nest_fast.runtime.feeding.FEED_SLICE", 5)
        monkeypatch.setattr("nest_fast.store.store.BEHIND_TUPLES", 10)
        monkeypatch.setattr("nest_fast.io.writing.PART_BYTES", 700)
    folder = tmp_path / "log"
    with nest.Machine(echo(nest), store=folder, segments=True, segment_bytes=2500) as machine:
        machine.run(sayings()) if way == "run" else machine.feed(sayings())
    assert unpacked(folder) == machine.log.to_jsonl() == nest.read_log(folder).to_jsonl()
    *full, last = names(folder)
    assert (len(full) > 10, {name[20:] for name in full}, last[20:]) == (True, {".jsonl.zst"}, ".jsonl")
    for name in full:
        segment = nest.read_log(folder / name)
        assert segment.start == int(name[:20])
        assert segment.wire_size <= 2500 or len(segment) == 1


def test_a_resume_carries_on_the_folder_as_it_was_made(nest, tmp_path, monkeypatch):
    folder = tmp_path / "log"
    nest.Machine(echo(nest), store=folder, segment_bytes=2500).close()
    for packed_at_close in (1 << 20, 1, 1, 1 << 20):
        monkeypatch.setattr("nest_fast.store.sinks.PACKED_AT_CLOSE_BYTES", packed_at_close)
        with nest.Machine.resume(folder, echo(nest)) as machine:
            machine.feed(sayings(9))
        assert names(folder)[-1].endswith(".zst") == (packed_at_close == 1)
    plain = nest.Machine(echo(nest))
    plain.feed(sayings(9) * 4)
    assert (unpacked(folder), len(names(folder)) > 6) == (plain.log.to_jsonl(), True)


def test_a_batch_that_was_cut_goes_from_every_segment_that_it_reached(nest, tmp_path):
    folder = tmp_path / "log"
    machine = nest.Machine(echo(nest), store=folder, segment_bytes=2500)
    kept = machine.feed(sayings(3))[-1].offset + 1
    machine.run(sayings())
    lines, notes = machine.log[: kept + 50].to_jsonl(), (folder / "batches").read_bytes()
    machine.close()
    (folder / "batches").write_bytes(notes)
    for name in names(folder):
        if int(name[:20]) > kept + 30:
            (folder / name).unlink()
    with nest.Machine.resume(folder, echo(nest)) as resumed:
        assert resumed.log == machine.log[:kept]
        resumed.feed(sayings(20))
    assert lines.startswith(machine.log[:kept].to_jsonl() + (folder / "torn-1").read_bytes())
    assert unpacked(folder) == resumed.log.to_jsonl()


def test_a_converted_log_keeps_its_identity_its_access_and_its_companions(nest, tmp_path):
    path, keys = tmp_path / "run.jsonl", []

    def work(scope, intention):
        keys.append(intention.idempotency_key)
        if len(keys) == 1:
            raise KeyboardInterrupt
        return {}

    with nest.Machine(jobs(nest), store=path, controllers=host(nest, work)) as first, pytest.raises(KeyboardInterrupt):
        first.settle([job(1)])
    path.chmod(0o640)
    (tmp_path / "run.jsonl.sources").write_bytes(b"record")
    options = {"controllers": host(nest, work), "unanswered": "discharge", "segment_bytes": 100}
    with nest.Machine.resume(path, jobs(nest), **options) as machine:
        assert machine.recovery.identity_kept
    assert keys[0] == keys[1]
    assert (os.listdir(tmp_path), (path / "sources").read_bytes()) == (["run.jsonl"], b"record")
    assert unpacked(path) == machine.log.to_jsonl()
    assert {stat.S_IMODE((path / name).stat().st_mode) for name in (".", "meta.json", *names(path))} == {0o750, 0o640}


def test_a_folder_has_one_writer_and_holds_one_log(nest, tmp_path):
    folder = tmp_path / "log"
    with nest.Machine(echo(nest), store=folder, segments=True), pytest.raises(UsageError, match="locked"):
        nest.Machine.resume(folder)
    with pytest.raises(LogExistsError):
        nest.Machine(echo(nest), store=folder, segments=True)
    with pytest.raises(UsageError, match="other files"):
        nest.Machine(store=tmp_path, segments=True)
    (folder / "format").write_text("nest-fast segments 2\n")
    with pytest.raises(UsageError, match="this version"):
        nest.Machine.resume(folder)
    for options in ({"segments": True}, {"store": folder, "segment_bytes": 0}):
        with pytest.raises(ValueError, match="segment"):
            nest.Machine(**options)


def test_a_folder_that_is_moved_takes_no_more(nest, tmp_path):
    with nest.Machine(echo(nest), store=tmp_path / "log", segments=True) as machine:
        (tmp_path / "log").rename(tmp_path / "moved")
        with pytest.raises(Defect, match="moved"):
            machine.settle([said()])


@pytest.mark.parametrize("damage", ["missing", "flipped", "cut"])
def test_a_damaged_segment_is_an_error_that_names_a_file(nest, tmp_path, damage):
    with nest.Machine(echo(nest), store=tmp_path / "log", segment_bytes=2500) as machine:
        machine.feed(sayings())
    path = tmp_path / "log" / names(tmp_path / "log")[5]
    data = path.read_bytes()
    path.write_bytes(data[:100] + (b"" if damage == "cut" else bytes([data[100] ^ 1]) + data[101:]))
    if damage == "missing":
        path.unlink()
    for read in (nest.read_log, nest.summarize, lambda folder: nest.summarize(folder, key="k1")):
        with pytest.raises(LogFormatError, match=r"\d{20}\.jsonl\.zst"):
            read(tmp_path / "log")


def test_every_reading_takes_the_folder(nest, tmp_path):
    pipeline, controllers = hybrid(nest)
    with nest.Machine(pipeline, controllers=controllers, store=tmp_path / "log", segment_bytes=2500) as machine:
        machine.settle(pipeline.facts(REQUEST, key="k"))
    for reading in (nest.summarize, nest.verify, lambda log: dict(nest.digest(log).lanes)):
        assert reading(tmp_path / "log") == reading(machine.log)
    assert nest.growth(tmp_path / "log").tuples == len(machine.log)


@in_a_loop
async def test_a_session_for_each_key_follows_across_segments(nest, tmp_path):
    async with nest.Session.per_key(echo(nest), tmp_path, segment_bytes=1000) as session:
        for number in range(10):
            await session.submit({"say": number}, key="k")
        follower = session.follow(3, key="k")
    (folder,) = tmp_path.glob("*.jsonl")
    assert len(names(folder)) > 3
    assert [each async for each in follower] == nest.read_log(folder)[3:]
    assert nest.summarize(tmp_path).tuples == 32
