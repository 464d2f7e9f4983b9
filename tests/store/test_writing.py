"""`log.write`, and the writer beneath it."""

import os
import pickle
import threading

import pytest

from nest_fast.io import writing
from tests.runtime.disks import Disk
from tests.runtime.figures import echo, said


@pytest.fixture
def log(nest):
    machine = nest.Machine(echo(nest))
    machine.feed(said("é" * (number % 300)) for number in range(300))
    return machine.log


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(writing, "PART_BYTES", 500)
    monkeypatch.setattr(writing, "THREADED_BYTES", 2000)


@pytest.mark.parametrize("length", [0, 1, 8, 902])
def test_any_size_is_written_in_order(log, small_parts, tmp_path, length):
    log[:length].write(tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_bytes() == log[:length].to_jsonl()


def test_it_is_written_even_when_no_thread_can_start(log, small_parts, tmp_path, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    log.write(tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_bytes() == log.to_jsonl()


def test_a_file_is_replaced_only_when_asked(nest, log, tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text("mine")
    path.chmod(0o600)
    with pytest.raises(FileExistsError, match="overwrite=True") as raised:
        log.write(path)
    assert isinstance(raised.value, nest.NestError)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert path.read_text() == "mine"
    log.write(path, overwrite=True)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (log.to_jsonl(), 0o600)
    assert os.listdir(tmp_path) == ["out.jsonl"]


def test_a_file_that_is_made_during_the_write_is_not_replaced(tmp_path):
    with pytest.raises(FileExistsError), writing.durable_file(tmp_path / "out.jsonl", False):
        (tmp_path / "out.jsonl").write_text("mine")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_log_that_a_machine_is_writing_is_not_replaced(nest, log, tmp_path):
    with nest.Machine(store=tmp_path / "run.jsonl"), pytest.raises(nest.UsageError, match="locked"):
        log.write(tmp_path / "run.jsonl", overwrite=True)


def test_a_failed_write_leaves_no_file_and_no_thread(log, small_parts, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.runtime.disks.is_file", lambda descriptor, path: descriptor > 2)  # its draft
    Disk(monkeypatch, tmp_path / "out.jsonl").writable = 5000
    threads = set(threading.enumerate())
    with pytest.raises(OSError, match="No space"):
        log.write(tmp_path / "out.jsonl")
    assert not os.listdir(tmp_path)
    assert set(threading.enumerate()) <= threads


def test_what_the_disk_cannot_hold_is_refused_before_it_starts(nest, tmp_path, monkeypatch):
    machine = nest.Machine(echo(nest, reduce="append", reset="never"))
    machine.feed(said("x" * 100) for _ in range(200))
    Disk(monkeypatch, tmp_path / "out.jsonl").limit(1_000_000)
    with pytest.raises(nest.Defect, match=r"not enough disk space.*'ear'"):
        machine.log.write(tmp_path / "out.jsonl")
    assert not os.listdir(tmp_path)


def test_a_pipe_takes_the_lines(log, small_parts, tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()))
    reader.start()
    log.write(pipe)
    reader.join()
    assert received == [log.to_jsonl()]
