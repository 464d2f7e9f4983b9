import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from nest_fast.batch import workers
from nest_fast.cli.main import main
from tests.cli.daily import Daily
from tests.commands import write_jobs


class Ended(NamedTuple):
    status: int
    out: bytes
    err: str


@pytest.fixture
def cli(core_name, capfdbinary, tmp_path, monkeypatch):
    """Run a command in this process, on each engine, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])

    def run(*arguments):
        try:
            status = main([*map(str, arguments), "--engine", core_name])
        except SystemExit as exit_:
            status = exit_.code
        out, err = capfdbinary.readouterr()
        return Ended(status, out, err.decode())

    return run


@pytest.fixture
def run(cli, tmp_path):
    write_jobs(tmp_path, 0)
    return Daily(cli, "run")


@pytest.fixture(params=["run", "batch"])
def daily(request, run, monkeypatch):
    monkeypatch.setattr(workers, "LocalWorkers", lambda _: ThreadPoolExecutor(2))
    return Daily(run.cli, request.param)
