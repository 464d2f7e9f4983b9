"""A session for threads."""

import os
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.commands import ENVIRONMENT, wait_until
from tests.runtime.disks import Disk
from tests.runtime.figures import done, echo, host, jobs, number_of


def test_32_threads_share_syncs(nest, tmp_path, monkeypatch):
    disk = Disk(monkeypatch, tmp_path / "run.jsonl")
    disk.before_sync = lambda: time.sleep(0.02)

    def say(number):
        outcome = session.submit({"say": number}, key=f"k{number}")
        assert outcome[-1].to_json() in disk.synced
        return outcome[0].data["value"]

    with (
        nest.Machine(echo(nest), store=disk.log) as machine,
        nest.SyncSession(machine) as session,
        ThreadPoolExecutor(32) as threads,
    ):
        assert list(threads.map(say, range(320))) == list(range(320))
    assert session.stats()["syncs"] <= disk.syncs.count("run.jsonl") < 80


@pytest.mark.parametrize("per_key", [False, True])
def test_it_has_the_calls_of_a_session(nest, tmp_path, per_key):
    release, calls = threading.Event(), []

    def work(scope):
        calls.append(session.status("k1").unanswered)  # a plain function may call its session
        release.wait(60)
        return {}

    if per_key:
        session = nest.SyncSession.per_key(jobs(nest), tmp_path, controllers=host(nest, work))
    else:
        session = nest.SyncSession(nest.Machine(jobs(nest), controllers=host(nest, work)))
    with session:
        reader, late_reader = session.follow(2, key="k1"), session.follow(2, key="k1")
        with pytest.raises(nest.SubmitTimeout):
            session.submit({"job": 1}, key="k1", timeout=0.3)
        with pytest.raises(nest.UsageError, match="needs key="):
            session.submit({"job": 1})
        wait_until(lambda: calls)
        assert next(reader).fact_type == "job.asked"
        assert calls == [session.unanswered()] and session.stats()["in_flight"] == {"work": 1}
        assert session.fail("k1", "too slow").failed
        release.set()
        assert done(session.retry("k1")) == ["k1"]
    assert list(late_reader)[1:] == list(reader) != []
    session.close()
    with pytest.raises(nest.UsageError, match="closed"):
        session.status("k1")


def test_a_close_among_callers_leaves_none_waiting_and_loses_nothing_acknowledged(nest):
    machine, acknowledged = nest.Machine(jobs(nest), controllers=host(nest)), []
    session = nest.SyncSession(machine)

    def keep_asking(thread):
        with pytest.raises(nest.UsageError, match="closed"):
            for number in range(thread, 10**9, 8):
                acknowledged.extend(done(session.submit({"job": number}, key=f"k{number}")))

    with ThreadPoolExecutor(10) as threads:
        callers = threads.map(keep_asking, range(8))
        wait_until(lambda: len(acknowledged) > 50)
        list(threads.map(lambda _: session.close(), range(2)))
        list(callers)
    assert sorted(acknowledged) == sorted(done(machine.log)) and machine.settled


def test_an_async_function_that_calls_its_session_is_refused(nest):
    async def work(scope):
        return {"key": session.status(f"k{number_of(scope)}").key}

    session = nest.SyncSession(nest.Machine(jobs(nest), controllers=host(nest, work)))
    with session, pytest.raises(nest.Defect, match="would wait for itself"):
        session.submit({"job": 1}, key="k1")


def test_a_forked_worker_is_refused_and_harms_nothing(nest, tmp_path):
    with nest.Machine(echo(nest), store=tmp_path / "run.jsonl") as machine, nest.SyncSession(machine) as session:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            try:
                session.submit({"say": 1}, key="k")
            except nest.UsageError as error:
                session.close()
                os._exit("--preload" not in str(error))
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert len(session.submit({"say": 2}, key="k")) == 3


NEVER_CLOSED = """
import sys, threading, time
import nest_fast as nest
from nest_fast.session import sync_session
from tests.runtime.figures import host, jobs, number_of

def work(scope):
    time.sleep(number_of(scope))
    return {}

def serve():
    threading.main_thread().join()
    session.submit({"job": 0}, key="after the main thread")
    session.submit({"job": 0.2}, key="in flight at the exit", wait="committed")
    session.submit({"job": 600}, key="hung", wait="committed")

sync_session.EXIT_SECONDS = 2
session = nest.SyncSession(nest.Machine(jobs(nest), controllers=host(nest, work), store=sys.argv[1]))
threading.Thread(target=serve).start()
"""


def test_it_serves_after_the_main_thread_has_returned_and_lets_the_interpreter_exit(tmp_path):
    from nest_fast import read_log

    command = [sys.executable, "-c", NEVER_CLOSED, tmp_path / "run.jsonl"]
    ended = subprocess.run(command, env=ENVIRONMENT, capture_output=True, timeout=80)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert done(read_log(tmp_path / "run.jsonl")) == ["after the main thread", "in flight at the exit"]
