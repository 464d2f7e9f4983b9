"""What an operator does to a live session, on one machine and on a machine for each key."""

import asyncio
import json
import threading

import pytest

from tests.commands import EXAMPLES
from tests.runtime.disks import Disk
from tests.runtime.figures import Gates, done, host, in_a_loop, jobs, number_of, until


@pytest.fixture(params=["one machine", "per key"])
def opened(request, nest, tmp_path):
    """Makes a session on what the last one stored."""
    machines = []

    def opened(controllers, pipeline=None, **options):
        pipeline = pipeline or jobs(nest)
        if request.param == "per key":
            return nest.Session.per_key(pipeline, tmp_path, controllers=controllers, max_open=4, **options)
        if machines:
            machines.pop().close()
        machines.append(nest.Machine(pipeline, controllers=controllers, store=tmp_path / "run.jsonl", resume=True))
        return nest.Session(machines[0], **options)

    yield opened
    for machine in machines:
        machine.close()


def stored(nest, folder):
    return [each for path in folder.glob("*.jsonl") for each in nest.read_log(path).select(kind="domain.fact")]


@in_a_loop
async def test_a_submission_can_be_acknowledged_while_its_key_works(nest, opened, tmp_path):
    gates = Gates()
    async with opened(host(nest, gates)) as session:
        outcome = await session.submit({"job": 1}, key="k1", wait="committed")
        assert [each.fact_type for each in stored(nest, tmp_path)] == ["job.asked", "service.request"]
        assert outcome.unanswered == (await session.status("k1")).unanswered == [outcome[-1]]
        assert not await session.retry("k1")  # it is running
        with pytest.raises(ValueError, match="'settled' or 'committed'"):
            await session.submit({"job": 1}, key="k1", wait=False)
        await until(lambda: gates.waiting)
        gates.waiting[1].set_result({})
    assert (gates.calls, len(outcome), stored(nest, tmp_path)[-1].fact_type) == ([1], 3, "job.done")


@in_a_loop
async def test_nothing_is_acknowledged_that_the_disk_refused(nest, tmp_path, monkeypatch):
    disk = Disk(monkeypatch, tmp_path / "run.jsonl")
    with nest.Machine(jobs(nest), controllers=host(nest), store=disk.log) as machine:
        async with nest.Session(machine) as session:
            disk.break_sync()
            with pytest.raises(nest.Defect, match="cannot store"):
                await session.submit({"job": 1}, key="k1", wait="committed")


@in_a_loop
async def test_a_key_is_unstuck_at_once_after_a_defect_and_after_a_failure(nest, opened):
    mishaps = [ConnectionResetError(), nest.ServiceError("declined")]

    async def work(scope):
        if mishaps:
            raise mishaps.pop(0)
        return {}

    async with opened(host(nest, work)) as session:
        with pytest.raises(nest.Defect):
            await session.submit({"job": 1}, key="k1")
        outcome = await session.retry("k1")
        assert ([each.reason for each in outcome.failed], outcome.unanswered) == (["declined"], [])
    async with opened(host(nest, work)) as session:
        assert (await session.status("k1")).failed == outcome.failed
        assert session.stats()["open_keys"] == 1
        outcomes = await asyncio.gather(session.retry("k1"), session.retry("k1"))
        assert (done(outcomes[0]), outcomes[0].failed, len(outcomes[1])) == (["k1"], [], 0)
        assert session.stats()["open_keys"] == 0


@pytest.mark.parametrize("asynchronous", [False, True])
@in_a_loop
async def test_failing_a_key_gives_up_its_calls_and_frees_its_callers(nest, opened, tmp_path, asynchronous):
    release, keys, waits = threading.Event(), [], []

    def work(scope, intention):
        keys.append((number_of(scope), intention.idempotency_key))
        release.wait(60)
        return {}

    async def stubborn(scope, intention):
        keys.append((number_of(scope), intention.idempotency_key))
        waits.append(asyncio.create_task(until(release.is_set)))
        await asyncio.wait(waits[-1:])
        return {}

    async with opened(host(nest, stubborn if asynchronous else work), max_in_flight=1) as session:
        running = asyncio.create_task(session.submit({"job": 1}, key="k1"))
        await until(lambda: keys)
        await session.submit({"job": 2}, key="k2", wait="committed")
        for key in ("k2", "k1"):  # the first is still queued
            assert [each.reason for each in (await session.fail(key, "given up")).failed] == ["given up"]
        assert (await running)[-1].fact_type == "service.failed"
        assert not await session.fail("k1", "again")
        release.set()
        assert done(await session.retry("k1")) == ["k1"]
    await asyncio.gather(*waits)
    assert keys == [keys[0]] * 2
    assert not nest.verify(list(tmp_path.glob("*.jsonl")))


@in_a_loop
async def test_an_unknown_key_stays_unknown(nest, opened, tmp_path):
    async with opened(host(nest)) as session:
        before = {path: path.stat().st_size for path in tmp_path.rglob("*")}
        status = await session.status("nobody")
        assert not (status.waiting or status.unanswered or status.failed or status.closed or status.deadline)
        assert not await session.retry("nobody") and not await session.fail("nobody", "why")
        assert {path: path.stat().st_size for path in tmp_path.rglob("*")} == before


@in_a_loop
async def test_stats_and_a_callback_that_raises(nest, opened, caplog, monkeypatch):
    monkeypatch.setattr("nest_fast.controllers.attempts.FIRST_PAUSE_SECONDS", 0)
    gates, told = Gates(), []

    def tell(discharged):
        told.append(discharged)
        raise SystemExit

    async def answer(number, error=None):
        await until(lambda: number in gates.waiting)
        gate = gates.waiting.pop(number)
        gate.set_exception(error) if error else gate.set_result({})

    async with opened(host(nest, nest.hosted(gates, retries=1)), max_in_flight=2, on_discharge=tell) as session:
        for number in range(3):
            await session.submit({"job": number}, key=f"k{number}", wait="committed")
        stats = await asyncio.to_thread(session.stats)
        assert (stats["in_flight"], stats["queued"], stats["open_keys"]) == ({"work": 2}, {"work": 1}, 3)
        await asyncio.sleep(0.02)
        for number, error in [(0, OSError()), (0, None), (1, nest.ServiceError("no")), (2, None)]:
            await answer(number, error)
    stats = session.stats()
    assert json.loads(json.dumps(stats)) == stats
    counts = [stats[name]["work"] for name in ("in_flight", "queued", "discharges", "failures", "retries")]
    assert (counts, stats["open_keys"]) == ([0, 0, 3, 1, 1], 1)
    assert stats["syncs"] >= 4 and stats["sync_seconds"] > stats["longest_sync_seconds"] > 0
    ends = [(each.intention.key, each.instruction, each.ending, each.retries) for each in told]
    assert ends == [("k0", "work", "answered", 1), ("k1", "work", "failed", 0), ("k2", "work", "answered", 0)]
    assert min(told[0].seconds, told[2].queued_seconds) >= 0.02
    assert caplog.text.count("on_discharge raised") == 3


@in_a_loop
async def test_open_keys_and_overdue_deadlines_are_counted_with_their_machines_open_or_closed(nest, opened):
    now, pipeline = [1000.0], nest.load_pipeline(EXAMPLES / "fulfil")
    options = {"controllers": [nest.FunctionHost({"ship": lambda scope: {}})], "pipeline": pipeline}
    async with opened(clock=lambda: now[0], **options) as session:
        for number in range(10):
            await session.submit({"order": {"total": number}}, key=f"k{number}")
        assert (session.stats()["open_keys"], session.stats()["overdue_deadlines"]) == (9, 0)
    async with opened(clock=lambda: now[0], **options) as session:
        assert [(await session.status(f"k{number}")).deadline for number in range(10)] == [None] + [1_900_000] * 9
        now[0] += 900
        assert (session.stats()["open_keys"], session.stats()["overdue_deadlines"]) == (9, 9)
        late = await session.submit({"order": {"total": 1}}, key="k1", wait="committed")
        assert late.closed
        await until(lambda: not session.stats()["open_keys"])
        assert session.stats()["overdue_deadlines"] == 0
