"""Archiving as users ask for it: by command, from a machine and from a session."""

import pytest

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
    with nest.Machine(jobs(nest), store=tmp_path / "log", segment_bytes=1000, controllers=host(nest)) as machine:
        with nest.SyncSession(machine) as session:
            for number in range(20):
                session.submit({"job": number}, key=f"k{number}")
            assert session.archive(tmp_path / "old").segments
    assert goes_on(nest, tmp_path / "log")
