"""A machine and a log for each key."""

import asyncio
import json

import pytest

from nest_fast.store.names import log_name
from tests.runtime.disks import Disk
from tests.runtime.figures import REQUEST, Gates, done, echo, host, hybrid, in_a_loop, job, jobs, until


def status(folder, key):
    return json.loads((folder / log_name(key)).with_suffix(".meta.json").read_text())["status"]


@in_a_loop
async def test_every_key_gets_its_own_unfold_and_any_string_is_a_key(nest, tmp_path):
    pipeline, controllers = hybrid(nest)
    keys = ["a", "A", "", "../up", "/root", "nul\0", "ключ", "x" * 5000, None]
    folder = tmp_path / "new" / "logs"
    async with nest.Session.per_key(pipeline, folder, controllers=controllers, max_open=3) as session:
        outcomes = await asyncio.gather(*(session.submit(REQUEST, key) for key in keys))
    for key, outcome in zip(keys, outcomes, strict=True):
        assert [each.key for each in outcome.select(fact_type="brief.ready")] == [key]
        assert not nest.verify(nest.read_log(folder / log_name(key)))
        assert status(folder, key) == "settled"
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {folder}


@in_a_loop
async def test_keys_that_outnumber_the_open_machines_keep_their_state_and_order(nest, tmp_path):
    async def speak(key):
        for number in range(5):
            outcome = await session.submit({"say": number}, key)
        return outcome[-1].data["understanding"]["value"]

    async with nest.Session.per_key(echo(nest, reduce="append", reset="never"), tmp_path, max_open=2) as session:
        assert await asyncio.gather(*map(speak, "abcdef")) == [[0, 1, 2, 3, 4]] * 6


@in_a_loop
async def test_an_idle_machine_is_closed_but_not_one_with_a_call_in_flight(nest, tmp_path):
    gates = Gates()
    async with nest.Session.per_key(jobs(nest), tmp_path, controllers=host(nest, gates), idle_seconds=0) as session:
        waiting = asyncio.create_task(session.submit({"job": 1}, "busy"))
        await until(lambda: gates.waiting)
        waiting.cancel()
        await session.submit({}, "idle")
        await until(lambda: status(tmp_path, "idle") == "settled")
        assert status(tmp_path, "busy") == "running"
        gates.waiting[1].set_result({})
        await until(lambda: status(tmp_path, "busy") == "settled")
        assert (await session.submit({"job": 2}, "busy")).absorbed
    assert done(nest.read_log(tmp_path / log_name("busy"))) == ["busy"]


@in_a_loop
async def test_a_damaged_log_fails_only_its_own_key(nest, tmp_path):
    (tmp_path / log_name("bad")).write_text("damage\n")
    async with nest.Session.per_key(echo(nest), tmp_path, max_open=1) as session:
        for _ in range(2):
            with pytest.raises(nest.LogFormatError):
                await session.submit({"say": 1}, "bad")
            assert len(await session.submit({"say": 1}, "good")) == 3


@in_a_loop
async def test_a_reader_follows_a_key_across_closings_and_creates_no_log(nest, tmp_path):
    async def read(feed):
        return [each.offset async for each in feed]

    async with nest.Session.per_key(echo(nest), tmp_path, max_open=1) as session:
        readers = asyncio.gather(read(session.follow(1, key="a")), read(session.follow(key="silent")))
        slow = session.follow(key="a")
        for key in "abab":
            await session.submit({"say": 1}, key)
        with pytest.raises(nest.UsageError, match="needs a key"):
            session.follow()
    assert (await readers, await read(slow)) == ([list(range(1, 8)), []], list(range(8)))
    assert not (tmp_path / log_name("silent")).exists()


@in_a_loop
async def test_what_a_crash_left_is_taken_up_at_the_start_and_only_on_request(nest, tmp_path, caplog):
    with nest.Machine(jobs(nest), store=tmp_path / log_name("k1")) as machine:
        machine.settle([job(1)])
    for policy, expected in ((None, []), ("keep", []), ("discharge", ["k1"])):
        async with nest.Session.per_key(jobs(nest), tmp_path, controllers=host(nest), unanswered=policy) as session:
            if not expected:
                assert [each.key for each in await session.unanswered()] == ["k1"]
        assert done(nest.read_log(tmp_path / log_name("k1"))) == expected
    assert caplog.text.count("1 intention left unanswered") == 2
    assert not list((tmp_path / ".open").iterdir())


@in_a_loop
async def test_opening_a_key_again_reruns_no_function(nest, tmp_path):
    calls = []
    controllers = host(nest, lambda scope: calls.append(scope) or 1 / 0)
    options = {"controllers": controllers, "unanswered": "discharge", "max_open": 1}
    async with nest.Session.per_key(jobs(nest), tmp_path, **options) as session:
        with pytest.raises(nest.Defect):
            await session.submit({"job": 1}, "k")
        for _ in range(3):
            await session.submit({}, "other")
            assert len(await session.unanswered("k")) == 1
    assert len(calls) == 1


@in_a_loop
async def test_giving_up_the_drain_closes_every_log(nest, tmp_path):
    gates = Gates()
    session = nest.Session.per_key(jobs(nest), tmp_path, controllers=host(nest, gates), max_open=2)
    calls = [asyncio.create_task(session.submit({"job": number}, f"k{number}")) for number in range(4)]
    await until(lambda: len(gates.waiting) == 2)
    await session.close(0)
    assert [type(call.exception()) for call in calls] == [nest.UsageError] * 4
    assert {path.name for path in tmp_path.glob("*.jsonl")} == {log_name("k0"), log_name("k1")}
    for path in tmp_path.glob("*.jsonl"):
        nest.Machine.resume(path).close()


@in_a_loop
async def test_a_caller_that_found_no_room_leaves_no_log(nest, tmp_path, caplog):
    gates = Gates()
    async with nest.Session.per_key(jobs(nest), tmp_path, controllers=host(nest, gates), max_open=1) as session:
        busy = asyncio.create_task(session.submit({"job": 1}, "busy"))
        await until(lambda: gates.waiting)
        with pytest.raises(nest.SubmitTimeout, match="nothing was committed"):
            await session.submit({"job": 2}, "late", timeout=0.01)
        gates.waiting[1].set_result({})
        await busy
    assert ([path.name for path in tmp_path.glob("*.jsonl")], caplog.text) == ([log_name("busy")], "")


@in_a_loop
async def test_a_key_carries_on_as_soon_as_its_disk_has_room_again(nest, tmp_path, monkeypatch):
    disk = Disk(monkeypatch, tmp_path / log_name("k"))
    async with nest.Session.per_key(echo(nest), tmp_path) as session:
        await session.submit({"say": 1}, "k")
        disk.writable = 10
        with pytest.raises(nest.Defect, match="No space"):
            await session.submit({"say": 2}, "k")
        disk.writable = None
        await session.submit({"say": 3}, "k")
    assert [each.data["value"] for each in nest.read_log(disk.log).select(fact_type="said")] == [1, 3]


def test_a_faulty_assembly_is_refused_at_once(nest, tmp_path):
    with pytest.raises(nest.Defect, match="would both answer"):
        nest.Session.per_key(jobs(nest), tmp_path, controllers=host(nest) * 2)
