"""Archiving as users ask for it: by command, from a machine and from a session."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.daily import own_keys, save
from tests.commands import ENVIRONMENT, records
from tests.runtime.figures import done, host, in_a_loop, job, jobs


def goes_on(nest, folder):
    """A bind that fired in the archived part stays fired, and offsets stay as they are."""
    start = nest.read_log(folder).start
    with nest.Machine.resume(folder, jobs(nest), controllers=host(nest)) as machine:
        assert (machine.log.start, machine.log.stop) == (start, 82)
        assert done(machine.feed([job(0), job(99)])) == ["k99"]
    return start > 0


def test_the_command(cli, nest):
    with nest.Machine(jobs(nest), store="log", segment_bytes=1000, controllers=host(nest)) as machine:
        machine.feed(map(job, range(20)))
    assert "offsets 0 to" in cli("archive", "log", "--to", "old").err
    assert "nothing to move" in cli("archive", "log", "--to", "old").err
    assert all("archived" in cli(name, "log").err for name in ("show", "summary", "trace", "verify", "growth"))
    assert goes_on(nest, "log")


def test_a_machine(nest, tmp_path):
    with nest.Machine(jobs(nest), store=tmp_path / "log", segment_bytes=1000, controllers=host(nest)) as machine:
        machine.feed(map(job, range(20)))
        assert machine.archive(tmp_path / "old").segments
    assert goes_on(nest, tmp_path / "log")
    with pytest.raises(nest.UsageError, match="segments"):
        nest.Machine().archive(tmp_path / "old")


@in_a_loop
async def test_a_session(nest, tmp_path):
    with nest.Machine(jobs(nest), store=tmp_path / "log", segment_bytes=1000, controllers=host(nest)) as machine:
        async with nest.Session(machine) as session:
            for number in range(20):
                await session.submit({"job": number}, key=f"k{number}")
            assert (await session.archive(tmp_path / "old")).segments
    assert goes_on(nest, tmp_path / "log")


def test_a_sync_session(nest, tmp_path):
    machine = nest.Machine(jobs(nest), store=tmp_path / "log", segment_bytes=1000, controllers=host(nest))
    with machine, nest.SyncSession(machine) as session:
        for number in range(20):
            session.submit({"job": number}, key=f"k{number}")
        assert session.archive(tmp_path / "old").segments
    assert goes_on(nest, tmp_path / "log")


RUN = ("run", "jobs.yaml", "--functions", "jobs.py", "--no-sync", "--out", "log", "--segment-bytes", "1000")
RESULTS = ("--results", "job.done", "--results-out", "done.jsonl")


@pytest.mark.parametrize("mishap", ["die", "raise"])
def test_what_an_unfinished_command_needs_stays(run, cli, nest, mishap):
    save("first.jsonl", own_keys(*range(20)))
    save("second.jsonl", own_keys(*range(20, 300)))
    assert cli(*RUN, "--facts", "first.jsonl").status == 0
    Path("trap-290").write_text(mishap)
    command = (*RUN, "--resume", "--facts", "second.jsonl", *RESULTS, "--results-new")
    assert subprocess.run([sys.executable, "-m", "nest_fast", *command], env=ENVIRONMENT, check=False).returncode
    said = cli("archive", "log", "--to", "old").err
    assert "moved" in said and "on stay, until" in said
    assert cli(*command, "--unanswered", "discharge").status == 0
    assert nest.read_log("log").stop == 2 + 4 * 300
    assert len(records(Path("done.jsonl"))) == 280
    said = cli("archive", "log", "--to", "old").err
    assert "moved" in said and "stay" not in said
    assert "earlier ones were archived" in cli(*RUN, "--resume", *RESULTS).err


def test_facts_are_not_fed_twice_when_the_record_is_lost_after_an_archiving(run, cli, nest):
    save("first.jsonl", own_keys(*range(50)))
    layout = (*RUN[:-1], "3000")
    cli(*layout, "--facts", "first.jsonl")
    cli("archive", "log", "--to", "old")
    Path("log/sources").unlink()
    ended = cli(*layout, "--resume", "--facts", "first.jsonl")
    assert ended.status and "Move the archive" in ended.err
    shutil.copytree("log", "copy")
    save("second.jsonl", own_keys(50))
    assert cli(*RUN[:-3], "copy", "--resume", "--facts", "second.jsonl", "--skip", 0).status == 0
    for segment in Path("old").glob("*.zst"):
        segment.rename(Path("log", segment.name))
    assert cli(*layout, "--resume", "--facts", "first.jsonl").status == 0
    assert nest.read_log("log").stop == 2 + 4 * 50
