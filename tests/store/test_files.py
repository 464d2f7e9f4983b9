"""The lock of a log, and the files beside it."""

import errno
import fcntl
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from nest_fast.cli.main import main
from nest_fast.io.files import sync_file
from nest_fast.store.files import remove_log
from nest_fast.store.identity import ATTRIBUTE
from tests.commands import ENVIRONMENT, FIRST_DAY, FLIGHTS
from tests.runtime.figures import echo, said

# A hosted function leaves a worker that was forked while the log was open. The worker ends with the standard input.
FORKING = """
import importlib, multiprocessing, os, sys
from concurrent.futures import ProcessPoolExecutor
from tests.runtime.figures import job, jobs

def linger(stdin):
    os.read(stdin, 1)
    os._exit(0)

def work(scope):
    pool.submit(linger, stdin)
    return {}

nest, stdin = importlib.import_module(sys.argv[1]), os.dup(0)
pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
machine = nest.Machine(jobs(nest), store="run.jsonl", controllers=[nest.FunctionHost({"work": work})])
machine.settle([job(1)])
if sys.argv[2] == "close":
    machine.close()
print("ready", flush=True)
linger(stdin)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    yield
    os.umask(umask)


def forking(nest, then):
    command = [sys.executable, "-c", FORKING, nest.__name__, then]
    holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT)
    assert holder.stdout.readline() == b"ready\n"
    return holder


def test_a_forked_worker_keeps_no_closed_log_locked(nest):
    with forking(nest, "close"), nest.Machine.resume("run.jsonl") as machine:
        assert machine.log[-1].fact_type == "job.done"


def test_a_second_process_takes_over_when_the_first_is_killed(nest):
    with forking(nest, "stay") as holder:
        with pytest.raises(nest.UsageError, match="locked"):
            nest.Machine.resume("run.jsonl", wait=0.05)
        threading.Timer(0.05, holder.send_signal, [signal.SIGKILL]).start()
        with nest.Machine.resume("run.jsonl", wait=60) as machine:
            assert (machine.log[-1].fact_type, machine.recovery.identity_kept) == ("job.done", True)


def test_machines_that_start_together_on_a_new_log_take_turns(nest):
    def turn(number):
        with nest.Machine(echo(nest), store="run.jsonl", resume=True, wait=True) as machine:
            machine.settle([said(number)])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(turn, range(4)))
    assert sorted(each.data["value"] for each in nest.read_log("run.jsonl").select(fact_type="said")) == [0, 1, 2, 3]


@pytest.mark.parametrize("wait", [-1, float("nan"), "5"])
def test_a_wait_that_is_no_time_is_refused(nest, wait):
    with pytest.raises(ValueError, match="wait"):
        nest.Machine(store="run.jsonl", wait=wait)


@pytest.mark.parametrize("writable", [True, False])
def test_no_exclusive_lock_is_asked_of_a_descriptor_that_cannot_write(nest, monkeypatch, writable):
    def nfs_flock(descriptor, operation, flock=fcntl.flock):
        if operation & fcntl.LOCK_EX and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(descriptor, operation)

    def read_only_open(path, flags, *mode, open_=os.open):  # a mode would not stop the superuser
        if os.path.basename(path) == "run.jsonl" and flags & os.O_ACCMODE != os.O_RDONLY:
            raise PermissionError(errno.EACCES, "Permission denied")
        return open_(path, flags, *mode)

    monkeypatch.setattr(fcntl, "flock", nfs_flock)
    with nest.Machine(echo(nest), store="run.jsonl") as machine:
        if not writable:
            monkeypatch.setattr(os, "open", read_only_open)
        with pytest.raises(nest.UsageError, match="locked"):
            remove_log("run.jsonl")
    machine.log[:1].write("run.jsonl", overwrite=True)
    assert len(nest.read_log("run.jsonl")) == 1
    remove_log("run.jsonl")
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"run.jsonl": b""}


@pytest.mark.parametrize("code", [errno.ENOTSUP, errno.ENOTTY, errno.EINVAL, errno.EIO])
def test_a_full_sync_that_is_refused_falls_back_but_one_that_fails_does_not(monkeypatch, code):
    def refuse(descriptor, command):
        raise OSError(code, os.strerror(code))

    synced = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", refuse)
    monkeypatch.setattr(os, "fsync", synced.append)
    if code == errno.EIO:
        with pytest.raises(OSError):
            sync_file(7)
    else:
        sync_file(7)
    assert synced == ([] if code == errno.EIO else [7])


def modes():
    return {path.name: path.stat().st_mode & 0o777 for path in Path().iterdir()}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664], ids=oct)
def test_every_file_beside_a_log_has_its_mode(nest, mode):
    nest.Machine(echo(nest), store="run.jsonl").close()
    os.chmod("run.jsonl", mode)
    with open("run.jsonl", "a") as file:
        file.write('{"kind":"domain.fact","key":"secret')
    with nest.Machine.resume("run.jsonl") as machine:
        machine.settle([said(1), said(2)])
        assert modes() == dict.fromkeys(["run.jsonl", "run.meta.json", "run.jsonl.batches", "run.jsonl.torn-1"], mode)
    machine.log.write("run.jsonl", overwrite=True)
    assert set(modes().values()) == {mode}
    remove_log("run.jsonl")
    nest.Machine(echo(nest), store="run.jsonl").close()
    assert set(modes().values()) == {mode}


def test_the_command_keeps_the_mode_of_the_log_that_it_overwrites(core_name):
    Path("run.jsonl").touch(0o600)
    arguments = ["run", FLIGHTS, "--facts", FIRST_DAY, "--out", "run.jsonl", "--overwrite", "--engine", core_name]
    assert main(list(map(str, arguments))) == 0
    assert len(modes()) > 1 and set(modes().values()) == {0o600}


def test_a_group_that_cannot_be_kept_is_given_no_access(nest, monkeypatch):
    def in_another_group(path, stat=os.stat, **options):
        status = stat(path, **options)
        return os.stat_result((*status[:5], status.st_gid + 1, *status[6:]))

    def refuse(*arguments):
        raise PermissionError

    Path("run.jsonl").touch(0o640)
    log = nest.Machine(echo(nest)).log
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", in_another_group)
        patch.setattr(os, "fchown", refuse)
        log.write("run.jsonl", overwrite=True)
    assert modes() == {"run.jsonl": 0o600}


@pytest.fixture
def no_attributes(monkeypatch):
    monkeypatch.delattr(os, "setxattr", raising=False)


def identity_on_resume(nest, path):
    with nest.Machine.resume(path) as machine:
        return machine.store.identity if machine.recovery.identity_kept else None


def stored(nest, path, *, as_before=False):
    """The identity of a new log. Version 0.1 called the sidecar of `x` what that of `x.jsonl` is called."""
    with nest.Machine(echo(nest), store=path) as machine:
        identity = machine.store.identity
    if as_before:
        os.replace("x-meta.json", "x.meta.json")
    return identity


@pytest.mark.parametrize("paths", [("x", "x.jsonl"), ("x.jsonl", "x")])
def test_logs_with_and_without_the_suffix_share_no_sidecar(nest, no_attributes, paths):
    identities = [stored(nest, path) for path in paths]
    assert [identity_on_resume(nest, path) for path in paths] == identities
    remove_log(paths[0])
    assert identity_on_resume(nest, paths[1]) == identities[1]


@pytest.mark.parametrize("neighbour", [None, "made", "overwritten"])
def test_the_sidecar_that_the_last_version_gave_a_log_without_the_suffix_is_found(nest, no_attributes, neighbour):
    identity = stored(nest, "x", as_before=True)
    if neighbour == "overwritten":
        remove_log("x.jsonl")
    if neighbour:
        stored(nest, "x.jsonl")
    assert identity_on_resume(nest, "x") == identity
    assert json.loads(Path("x-meta.json").read_text())["logId"] == identity


@pytest.mark.parametrize("first", ["x", "x.jsonl"])
def test_two_logs_that_shared_a_sidecar_each_keep_their_identity(nest, first):
    identities = {"x.jsonl": stored(nest, "x.jsonl")}
    try:
        os.getxattr("x.jsonl", ATTRIBUTE)
    except (OSError, AttributeError):
        pytest.skip("this file system has no extended attributes")
    identities["x"] = stored(nest, "x", as_before=True)
    assert {path: identity_on_resume(nest, path) for path in (first, *identities)} == identities
