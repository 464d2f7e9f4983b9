import gc
import os
import threading
from pathlib import Path

import pytest

from nest_fast import UsageError, load_pipeline
from nest_fast.cli.main import main
from nest_fast.io import blocks, following, reading, threads, writing
from nest_fast.store import fingerprints, store
from tests.commands import FIRST_DAY, FLIGHTS


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Eight cores, under the control groups that a test describes."""
    monkeypatch.delenv(threads.THREADS_VARIABLE, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(threads, "CONTROL_GROUPS", str(tmp_path))
    monkeypatch.setattr(threads, "OWN_GROUPS", str(tmp_path / "own"))

    def describe(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    return describe


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"own": "0::/", "cpu.max": "max 100000"}, 8),
        ({"own": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"own": "0::/", "cpu.max": "5000 100000"}, 1),
        ({"own": "0::/", "cpu.max": "6400000 100000"}, 8),
        ({"own": "0::/a/b", "a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ({"own": "3:cpu,cpuacct:/docker/1", "cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"own": "3:cpu,cpuacct:/", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_threads_follow_affinity_and_quota(container, files, expected):
    container(files)
    assert threads.usable_threads() == expected


@pytest.mark.parametrize("asked", ["0", "-1", "two", "1000"])
def test_a_wrong_count_of_threads_is_refused(monkeypatch, asked):
    monkeypatch.setenv(threads.THREADS_VARIABLE, asked)
    with pytest.raises(UsageError, match="NEST_FAST_THREADS must be a whole number"):
        threads.usable_threads()


def test_spread_keeps_the_order_and_raises_the_first_error(monkeypatch):
    monkeypatch.setenv(threads.THREADS_VARIABLE, "4")
    together = threading.Barrier(4, timeout=30)

    def double(number):
        together.wait()
        return 2 * number

    assert threads.spread(double, range(8), "test") == list(range(0, 16, 2))
    with pytest.raises(ValueError, match="'a'"):
        threads.spread(int, ["1", "a", "2", "b"], "test")


@pytest.mark.parametrize(
    "output", [("--out", "o.jsonl"), ("--results", "flight.completed", "--results-out", "o.jsonl")]
)
def test_any_count_of_threads_gives_the_same_bytes(tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    for module, name, size in (
        (blocks, "BLOCK_BYTES", 16 << 10),
        (reading, "HELPER_BYTES", 1),
        (writing, "PART_BYTES", 8 << 10),
        (following, "PART_BYTES", 8 << 10),
        (store, "PART_BYTES", 8 << 10),
        (fingerprints, "SLICE_FACTS", 100),
    ):
        monkeypatch.setattr(module, name, size)
    day = FIRST_DAY.read_bytes()
    days = (day.replace(b"2013-01-01", b"2013-01-%02d" % number) + b"bad\n" for number in range(1, 21))
    Path("days").write_bytes(b"".join(days))
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (started.append(thread.name), start(thread)))
    written = []
    for count in (1, 2, 16):
        monkeypatch.setenv(threads.THREADS_VARIABLE, str(count))
        started.clear()
        assert main(["run", str(FLIGHTS), "--facts", "days", "--rejects", "bad", *output]) == 0
        assert (started.count("nest-fast reader"), started.count("nest-fast writer")) == (count - 1, count)
        unlike = ("days", "o.meta.json", "o.jsonl.checkpoint")  # the last two hold the log's random identity
        files = sorted(path for path in Path().iterdir() if path.name not in unlike)
        written.append({path.name: path.read_bytes() for path in files})
        for path in {*Path().iterdir()} - {Path("days")}:
            path.unlink()
    assert written[0] == written[1] == written[2]
    assert (written[0]["o.jsonl"].count(b'"factType":"flight.completed"'), written[0]["bad"].count(b"\n")) == (
        16_620,
        20,
    )


def test_a_reading_leaves_no_cycle_that_would_hold_its_memory(monkeypatch):
    monkeypatch.setenv(threads.THREADS_VARIABLE, "3")
    monkeypatch.setattr(reading, "HELPER_BYTES", 1)
    pipeline = load_pipeline(FLIGHTS)
    pipeline.read_facts(FIRST_DAY)
    gc.collect()
    pipeline.read_facts(FIRST_DAY)
    assert gc.collect() == 0
