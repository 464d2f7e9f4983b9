"""Batches on a real cluster of worker processes, on loopback."""

import os
import signal
import time

import pytest
from distributed import LocalCluster

import nest_fast as nest
from tests.commands import FIRST_DAY, FLIGHTS, ROOT, calls, logs, start, wait_until, write_jobs

SLOW_JOB = """
import os, time
from pathlib import Path

HERE = Path(__file__).parent

def work(scope):
    if scope["asked"]["job"] == 9:
        (HERE / "busy").write_text(str(os.getpid()))
        while not (HERE / "go").exists():
            time.sleep(0.01)
    return {}
"""


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "env": {"PYTHONPATH": str(ROOT)}}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster:
        yield cluster


def test_the_command_gives_the_same_bytes_on_a_cluster(cluster, tmp_path):
    for out, place in [("local", ["--workers", 2]), ("dask", ["--scheduler", cluster.scheduler_address])]:
        process = start("batch", FLIGHTS, "--facts", FIRST_DAY, "--out", out, "--shards", 8, *place, cwd=tmp_path)
        _, err = process.communicate()
        assert process.returncode == 0 and b"831  flight.completed" in err, err
    assert logs(tmp_path / "dask") == logs(tmp_path / "local") and len(logs(tmp_path / "dask")) == 8


def test_a_malformed_address_is_refused_at_once(tmp_path):
    process = start("batch", FLIGHTS, "--facts", FIRST_DAY, "--out", "runs", "--scheduler", "tpc://x", cwd=tmp_path)
    _, err = process.communicate(timeout=50)
    assert process.returncode == 1 and b"unknown address scheme" in err and b"Traceback" not in err


def test_a_worker_killed_in_the_middle_of_a_shard_changes_no_byte(cluster, tmp_path):
    trap = tmp_path / "trap"

    def integrate(texts):
        """The first worker to meet fact 25,000 dies, with part of its shard on disk."""
        if texts == ["25000"] and trap.exists():
            trap.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return {"state": texts[0], "grade": 1}

    collect = [{"as": "text", "match": "note", "field": "text"}]
    condition = {"questions": ["Is it a note?"], "threshold_grade": 1}
    knot = {"id": "read", "strategy": "semantic_evaluator", "wind": {"collect": collect}, "condition": condition}
    pipeline = nest.load_pipeline({"pipeline": "notes", "inputs": [{"id": "note", "writes": "note"}], "knots": [knot]})
    keys = ("hot" if number % 10 != 1 else f"k{number}" for number in range(30_000))
    lines = (f'{{"type":"note","key":"{key}","text":"{number}"}}\n' for number, key in enumerate(keys))
    (tmp_path / "notes").write_text("".join(lines))
    options = {"shards": 4, "integrator": integrate, "type_field": "type", "key_field": "key"}

    nest.run_batch(pipeline, tmp_path / "notes", tmp_path / "local", workers=2, **options)
    trap.touch()
    with cluster.get_client() as client:
        report = nest.run_batch(
            pipeline, tmp_path / "notes", tmp_path / "dask", executor=client.get_executor(), **options
        )
    assert not trap.exists() and report.resumed
    assert logs(tmp_path / "dask") == logs(tmp_path / "local")
    assert report.summary.tuples == 4 + 2 * 30_000


def test_a_worker_killed_in_a_service_call_repeats_no_effect(cluster, tmp_path):
    write_jobs(tmp_path, 24)
    (tmp_path / "trap-9").write_text("die")
    options = ("--functions", "jobs.py", "--shards", 4, "--scheduler", cluster.scheduler_address)
    process = start("batch", "jobs.yaml", "--facts", "jobs.jsonl", "--out", "runs", *options, cwd=tmp_path)
    _, err = process.communicate()
    assert (process.returncode, calls(tmp_path)) == (0, list(range(24))), err
    # A finished shard is taken up again too, if its result died with the worker.
    assert b"\nresumed " in err and b"1 intention left unanswered" in err


def test_an_idle_worker_that_is_killed_takes_no_results_with_it(cluster, tmp_path):
    """Dask computes again the tasks whose answers died with it, while one shard still runs and after."""
    write_jobs(tmp_path, 24)
    (tmp_path / "jobs.py").write_text(SLOW_JOB)
    options = ("--functions", "jobs.py", "--shards", 4, "--results", "job.done", "--out", "runs")
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        workers = set(client.run(os.getpid).values())
        process = start(
            "batch",
            "jobs.yaml",
            "--facts",
            "jobs.jsonl",
            *options,
            "--scheduler",
            cluster.scheduler_address,
            cwd=tmp_path,
        )
        wait_until(lambda: len(logs(tmp_path / "runs" / "results")) >= 2 and (tmp_path / "busy").exists())
        time.sleep(0.3)
        (idle,) = workers - {int((tmp_path / "busy").read_text())}
        os.kill(idle, signal.SIGKILL)
        time.sleep(0.3)
        (tmp_path / "go").touch()
        _, err = process.communicate()
        wait_until(lambda: not any(client.processing().values()))
    assert process.returncode == 0, err
    assert b"".join(logs(tmp_path / "runs" / "results").values()).count(b"\n") == 24
