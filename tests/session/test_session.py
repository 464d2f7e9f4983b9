"""Many callers on one machine."""

import asyncio
import copy
import threading
from contextlib import nullcontext
from functools import reduce

import pytest

from tests.commands import JOBS
from tests.runtime.disks import Disk
from tests.runtime.figures import (
    REQUEST,
    Custom,
    Gates,
    done,
    echo,
    echo_document,
    host,
    hybrid,
    in_a_loop,
    job,
    jobs,
    knot,
    number_of,
    said,
    until,
)


def submit(session, number, **options):
    return asyncio.create_task(session.submit({"job": number}, key=f"k{number}", **options))


async def read(feed):
    return [each async for each in feed]


def gated(nest, store=None, **options):
    gates = Gates()
    machine = nest.Machine(jobs(nest), controllers=host(nest, gates), store=store)
    return gates, machine, nest.Session(machine, **options)


@in_a_loop
async def test_a_submission_returns_its_own_keys_tuples_and_is_a_run_of_its_own(nest):
    machine = nest.Machine(jobs(nest), controllers=host(nest))
    async with nest.Session(machine) as session:
        first, second = await asyncio.gather(submit(session, 1), submit(session, 2))
        with pytest.raises(nest.UsageError, match="open Session"):
            machine.settle()
    assert [each.fact_type for each in first] == ["job.asked", None, "service.request", "job.done"]
    assert (second.key, second[0].offset, done(second)) == ("k2", 5, ["k2"])
    assert list(second) == list(second.tuples) == list(machine.log.select(key="k2"))
    assert done(machine.settle([job(3)])) == ["k3"]


@pytest.mark.parametrize("asynchronous", [False, True])
@in_a_loop
async def test_500_quick_keys_finish_while_one_waits(nest, tmp_path, asynchronous):
    release = threading.Event()

    def work(scope):
        if number_of(scope) == 0:
            release.wait(60)
        return {}

    async def later(scope):
        await until(lambda: number_of(scope) or release.is_set())
        return {}

    controllers = host(nest, later if asynchronous else work)
    with nest.Machine(jobs(nest), controllers=controllers, store=tmp_path / "run.jsonl") as machine:
        async with nest.Session(machine) as session:
            slow = submit(session, 0)
            quick = await asyncio.gather(*(submit(session, number) for number in range(1, 501)))
            assert not slow.done()
            release.set()
            assert [len(outcome) for outcome in (*quick, await slow)] == [4] * 501


@in_a_loop
async def test_slow_plain_functions_never_queue_behind_each_other(nest):
    barrier = threading.Barrier(100, timeout=60)
    machine = nest.Machine(jobs(nest), controllers=host(nest, lambda scope: {"place": barrier.wait()}))
    async with nest.Session(machine) as session:
        await asyncio.gather(*(submit(session, number) for number in range(100)))
    assert len(done(machine.log)) == 100


@in_a_loop
async def test_callers_on_one_key_return_together_when_it_rests(nest):
    gates, _, session = gated(nest)
    async with session:
        first, second = submit(session, 1), submit(session, 1)
        await until(lambda: gates.waiting)
        assert not second.done()
        gates.waiting[1].set_result({})
        assert (len(await first), len(await second)) == (6, 3)


@in_a_loop
async def test_the_outcome_tells_of_readiness_absorbed_by_this_submission(nest):
    async with nest.Session(nest.Machine(jobs(nest), controllers=host(nest))) as session:
        outcomes = [await session.submit({"job": values}, "k") for values in (1, [2, 3], 4, [])]
    assert [[entry.times for entry in outcome.absorbed] for outcome in outcomes] == [[], [2], [1], []]
    assert repr(outcomes[2]) == "<Outcome of key 'k': 2 tuples, absorbed 'work'>"


@in_a_loop
async def test_a_discharge_that_takes_too_long_fails_and_the_outcome_tells_of_the_stall(nest):
    async def never(_):
        await asyncio.Event().wait()

    machine = nest.Machine(hybrid(nest)[0], controllers=[Custom(never, ["inference.request", "service.request"])])
    async with nest.Session(machine, discharge_timeout=0.01) as session:
        outcome = await session.submit(REQUEST, "k")
    assert outcome[-1].data["reason"] == "no answer within 0.01 seconds"
    assert [(entry.unit, entry.reason) for entry in outcome.stalled] == [("frame", "failed")]
    assert [entry.unit for entry in outcome.open_rendezvous] == ["planner"]
    assert outcome.waiting == []


@in_a_loop
async def test_only_declared_inputs_and_valid_values_enter(nest):
    machine = nest.Machine(echo(nest))
    async with nest.Session(machine) as session:
        for values, key in [({"heard": 1}, "k"), ({"say": {"in": {2}}}, "k"), ({"say": 1}, 7), ({"say": 1}, "\ud800")]:
            with pytest.raises(nest.EmissionError):
                await session.submit(values, key)
    assert len(machine.log) == 2
    with pytest.raises(nest.UsageError, match="pipeline"):
        nest.Session(nest.Machine())


@pytest.mark.parametrize("wrap", [lambda value: {"in": value}, lambda value: [value, value]])
@in_a_loop
async def test_a_deep_value_is_refused_before_it_can_cost_its_key_anything(nest, wrap):
    def nested(levels):
        return {"top": reduce(lambda value, _: wrap(value), range(levels - 1), 1)}

    machine = nest.Machine(echo(nest))
    async with nest.Session(machine) as session:
        for value in (nested(65), nested(126)):
            with pytest.raises(nest.EmissionError, match=r"payload.data.value.*64 levels"):
                await session.submit({"say": value}, "k")
        assert len(machine.log) == 2
        assert len(await session.submit({"say": reduce(lambda value, _: {"in": value}, range(64), 1)}, "k")) == 3


@in_a_loop
async def test_a_list_is_refused_unless_its_input_says_what_it_means(nest):
    document = echo_document()
    for lists, expected in ((None, None), ("whole", [["tv", "pen"], []]), ("each", ["tv", "pen"])):
        document["inputs"][0] |= {"lists": lists} if lists else {}
        machine = nest.Machine(nest.load_pipeline(document))
        async with nest.Session(machine) as session:
            for value in (["tv", "pen"], ()):
                with nullcontext() if lists else pytest.raises(nest.EmissionError, match="lists: whole"):
                    await session.submit({"say": value}, key="k")
        assert [each.data["value"] for each in machine.log.select(fact_type="said")] == (expected or [])


@in_a_loop
async def test_a_submission_needs_its_key_even_if_that_is_none(nest):
    machine = nest.Machine(echo(nest))
    async with nest.Session(machine) as session:
        with pytest.raises(nest.UsageError, match="key=None"):
            await session.submit({"say": 1})
        assert [each.offset for each in await session.submit({"say": 1}, key=None)] == [2, 3, 4]


@pytest.mark.parametrize("functions", [None, {"wrok": dict}])
def test_a_pipeline_whose_intentions_nobody_answers_is_refused(nest, tmp_path, functions):
    controllers = [nest.FunctionHost(functions)] if functions else []
    with pytest.raises(nest.UsageError, match="the instruction 'work'"):
        nest.Session(nest.Machine(jobs(nest), controllers=controllers))
    with pytest.raises(nest.UsageError, match="the instruction 'work'"):
        nest.Session.per_key(jobs(nest), tmp_path, controllers=controllers)


@in_a_loop
async def test_a_resumed_session_tells_of_its_unanswered_intentions(nest, tmp_path, caplog):
    with nest.Machine(jobs(nest), store=tmp_path / "run.jsonl") as machine:
        machine.settle([job(1), job(2)])
    with nest.Machine.resume(tmp_path / "run.jsonl", jobs(nest), controllers=host(nest)) as machine:
        async with nest.Session(machine) as session:
            assert "2 intentions left unanswered, first on key 'k1'" in caplog.text
            assert [each.key for each in await session.unanswered()] == ["k1", "k2"]


@in_a_loop
async def test_hung_calls_to_one_service_block_no_other(nest):
    document = copy.deepcopy(JOBS)
    document["inputs"].append({"id": "say", "writes": "said", "field": "value"})
    document["knots"].append(knot("ear", "said"))
    service = {"instruction": "listen", "emit": {"writes": "heard"}}
    document["descriptors"].append({"id": "listen", "on": "ear", "action": "operator", "service": service})
    gates = Gates()
    controllers = [nest.FunctionHost({"work": gates, "listen": lambda scope: {}})]
    session = nest.Session(nest.Machine(nest.load_pipeline(document), controllers=controllers), max_in_flight=2)
    hung = [submit(session, number) for number in range(10)]
    assert (await session.submit({"say": 1}, key="other"))[-1].fact_type == "heard"
    assert gates.calls == [0, 1]
    await session.close(0)
    await asyncio.wait(hung)
    assert {type(call.exception()) for call in hung} == {nest.UsageError}


@pytest.mark.parametrize("ending", ["returns", "closes"])
@in_a_loop
async def test_a_plain_function_that_timed_out_takes_room_and_fails_no_other_key(nest, ending):
    release = threading.Event()
    controllers = host(nest, lambda scope: {"released": number_of(scope) == 2 or release.wait(60)})
    machine = nest.Machine(jobs(nest), controllers=controllers)
    try:
        async with nest.Session(machine, max_in_flight=1, discharge_timeout=0.2) as session:
            assert (await submit(session, 1))[-1].fact_type == "service.failed"
            later = submit(session, 2)
            await asyncio.sleep(0.01)
            assert not done(machine.log)
            if ending == "returns":
                release.set()
                assert done(await later) == ["k2"]
            else:
                await session.close(0)
                assert isinstance(later.exception(), nest.UsageError)
    finally:
        release.set()


@pytest.mark.parametrize("error", [ValueError, StopIteration, SystemExit, TimeoutError])
@in_a_loop
async def test_a_defect_fails_only_its_own_key(nest, error):
    def work(scope):
        if number_of(scope) == 1:
            raise error
        return {}

    async with nest.Session(nest.Machine(jobs(nest), controllers=host(nest, work))) as session:
        broken, sound = await asyncio.gather(submit(session, 1), submit(session, 2), return_exceptions=True)
        assert (type(broken), type(broken.__cause__), done(sound)) == (nest.Defect, error, ["k2"])
        assert len(await session.unanswered("k1")) == 1
        assert len(await submit(session, 1)) == 2


@in_a_loop
async def test_a_fault_in_propagation_reaches_only_the_callers_of_its_key(nest, tmp_path):
    gates = Gates()
    processors = [lambda each: 1 / 0 if (each.key, each.fact_type) in faulty else None]
    faulty = {("k2", "job.asked"), ("k3", "job.done")}
    path = tmp_path / "run.jsonl"
    with nest.Machine(jobs(nest), controllers=host(nest, gates), processors=processors, store=path) as machine:
        async with nest.Session(machine) as session:
            sound, early, late = (submit(session, number) for number in (1, 2, 3))
            with pytest.raises(nest.Defect, match="ZeroDivisionError") as raised:
                await early
            assert raised.value.key == "k2" and b"nest.failed" in path.read_bytes()
            await until(lambda: len(gates.waiting) == 3)
            for gate in gates.waiting.values():
                gate.set_result({})
            with pytest.raises(nest.Defect, match="ZeroDivisionError"):
                await late
            assert done(await sound) == ["k1"]


@in_a_loop
async def test_a_slot_that_outgrows_a_tuple_fails_its_key_alone_and_the_log_resumes(nest, tmp_path):
    document = echo_document(reduce="append")
    document["inputs"].append({"id": "end", "writes": "ended", "field": "value"})
    document["knots"][0]["wind"]["collect"].append({"as": "end", "match": "ended", "field": "value"})
    document["knots"][0]["condition"] = "end != null"
    pipeline, path, faults = nest.load_pipeline(document), tmp_path / "run.jsonl", []
    with nest.Machine(pipeline, store=path, sync=False) as machine:
        async with nest.Session(machine) as session:
            for values in [{"say": "x" * 6_000_000}] * 12 + [{"end": 1}]:
                faults += await asyncio.gather(session.submit(values, key="big"), return_exceptions=True)
            assert [each.key for each in faults if isinstance(each, nest.Defect)] == ["big"]
            assert (await session.submit({"say": 1, "end": 1}, key="small"))[-1].fact_type == "heard"
    with nest.Machine.resume(path, pipeline) as resumed:
        assert len(resumed.log) == len(machine.log)


@in_a_loop
async def test_cancellation_and_timeouts_end_only_the_wait(nest, caplog):
    gates, machine, session = gated(nest)
    async with session:
        cancelled, late, patient = submit(session, 1), submit(session, 2, timeout=0.01), submit(session, 3)
        with pytest.raises(TimeoutError) as raised:
            await late
        assert raised.value.committed
        cancelled.cancel()
        await until(lambda: len(gates.waiting) == 3)
        gates.waiting[1].set_result({})
        gates.waiting[2].set_exception(ValueError("unheard"))
        gates.waiting[3].set_result({})
        await patient
    assert done(machine.log) == ["k1", "k3"]
    assert "unheard" in caplog.text


@in_a_loop
async def test_intentions_past_the_bound_wait_on_the_log_in_order(nest):
    gates, machine, session = gated(nest, max_in_flight=2)
    async with session:
        calls = [submit(session, number) for number in range(4)]
        with pytest.raises(nest.SubmitTimeout) as raised:
            await submit(session, 4, timeout=0.02)
        assert (raised.value.committed, len(machine.unanswered)) == (True, 5)
        calls[2].cancel()
        for number in range(5):
            await until(lambda number=number: number in gates.waiting)
            assert len(gates.calls) <= number + 2
            gates.waiting[number].set_result({})
    assert gates.calls == [0, 1, 2, 3, 4]


@in_a_loop
async def test_callers_share_a_sync_that_does_not_block_the_loop(nest, tmp_path, monkeypatch):
    disk, syncing, release = Disk(monkeypatch, tmp_path / "run.jsonl"), threading.Event(), threading.Event()
    with nest.Machine(echo(nest), store=disk.log) as machine:
        disk.syncs.clear()
        disk.before_sync = lambda: (syncing.set(), release.wait(60))
        async with nest.Session(machine) as session:
            calls = [asyncio.create_task(session.submit({"say": 1}, f"k{number}")) for number in range(100)]
            await until(syncing.is_set)
            reading = asyncio.ensure_future(anext(session.follow(2)))
            calls += [asyncio.create_task(session.submit({"say": 2}, f"k{number}")) for number in range(100)]
            await until(lambda: len(machine.log) == 602)
            assert not any(call.done() for call in (*calls, reading))
            release.set()
            await asyncio.gather(*calls, reading)
            assert (disk.syncs, disk.synced) == (["run.jsonl"] * 2, machine.log.to_jsonl())


@in_a_loop
async def test_nothing_is_discharged_or_acknowledged_unless_it_is_synced(nest, tmp_path, monkeypatch):
    disk, safe = Disk(monkeypatch, tmp_path / "run.jsonl"), []
    controllers = host(nest, lambda scope, intention: safe.append(intention.uid.encode() in disk.synced) or {})
    with nest.Machine(jobs(nest), controllers=controllers, store=disk.log) as machine:
        async with nest.Session(machine) as session:
            await submit(session, 1)
            disk.break_sync()
            failed = await asyncio.gather(submit(session, 2), submit(session, 3), return_exceptions=True)
            assert [type(error) for error in failed] == [nest.Defect] * 2
            with pytest.raises(nest.Defect, match="stopped for good"):
                await submit(session, 4)
    assert (safe, len(nest.read_log(disk.log))) == ([True], 6)


@in_a_loop
async def test_close_drains_even_what_waits_for_room(nest):
    gates, machine, session = gated(nest, max_in_flight=1)
    calls = [submit(session, 1), submit(session, 2)]
    await until(lambda: gates.waiting)
    closing = asyncio.create_task(session.close())
    with pytest.raises(nest.UsageError, match="closed"):
        await submit(session, 3)
    for number in (1, 2):
        await until(lambda number=number: number in gates.waiting)
        gates.waiting[number].set_result({})
    await closing
    assert [done(call.result()) for call in calls] == [["k1"], ["k2"]]
    assert machine.settled
    await session.close()


@pytest.mark.parametrize("cancelled", [False, True])
@in_a_loop
async def test_a_drain_that_is_given_up_leaves_intentions_unanswered_for_the_next_session(nest, tmp_path, cancelled):
    gates, machine, session = gated(nest, tmp_path / "run.jsonl", max_in_flight=1)
    with machine:
        calls = [submit(session, 1), submit(session, 2)]
        await until(lambda: gates.waiting)
        closing = asyncio.create_task(session.close(None if cancelled else 0.01))
        if cancelled:
            asyncio.get_running_loop().call_later(0.01, closing.cancel)
        await asyncio.wait([closing, *calls])
        assert [type(call.exception()) for call in calls] == [nest.UsageError] * 2
    with nest.Machine.resume(tmp_path / "run.jsonl", jobs(nest), controllers=host(nest)) as resumed:
        await (await nest.Session(resumed, unanswered="discharge").__aenter__()).close()
    assert sorted(done(resumed.log)) == ["k1", "k2"]


@in_a_loop
async def test_readers_follow_from_any_offset_and_a_slow_one_stalls_nothing(nest, tmp_path):
    with nest.Machine(echo(nest), store=tmp_path / "run.jsonl") as machine:
        async with nest.Session(machine) as session:
            slow = session.follow()
            await anext(slow)
            feeds = [session.follow(), session.follow(500), session.follow(key="k1")]
            readers = asyncio.gather(*map(read, feeds))
            for number in range(200):
                await session.submit({"say": number}, f"k{number % 2}")
        log = machine.log
        assert await readers == [list(log), list(log[500:]), list(log.select(key="k1"))]
        assert await read(slow) == list(log[1:])


@in_a_loop
async def test_a_reader_does_not_spin_while_the_session_drains(nest):
    gates, machine, session = gated(nest)
    calls = [submit(session, 1), submit(session, 2)]
    await until(lambda: len(gates.waiting) == 2)
    for call in calls:
        call.cancel()
    reader = asyncio.create_task(read(session.follow()))
    closing = asyncio.create_task(session.close())
    for number in (1, 2):
        await asyncio.sleep(0.005)
        gates.waiting[number].set_result({})
    await closing
    assert await reader == list(machine.log)


@in_a_loop
async def test_a_reader_of_one_key_gives_other_tasks_a_turn_however_far_it_searches(nest, monkeypatch):
    monkeypatch.setattr("nest_fast.session.following.WINDOW", 10)
    machine = nest.Machine(echo(nest))
    machine.feed([*map(said, range(100)), said(key="rare")])
    async with nest.Session(machine) as session:
        reader, turns = asyncio.ensure_future(anext(session.follow(key="rare"))), 0
        while not reader.done():
            turns += 1
            await asyncio.sleep(0)
    assert (reader.result().offset, turns > 20) == (302, True)


@pytest.mark.parametrize("first", ["one", None])
@in_a_loop
async def test_a_pipeline_with_an_unfold_serves_one_key_even_after_a_resume(nest, tmp_path, first):
    pipeline, controllers = hybrid(nest)
    (path := tmp_path / "run.jsonl").touch()
    for first_life in (True, False):
        with nest.Machine.resume(path, pipeline, controllers=controllers) as machine:
            async with nest.Session(machine) as session:
                if first_life:
                    assert len((await session.submit(REQUEST, first)).select(fact_type="brief.ready")) == 1
                with pytest.raises(nest.UsageError, match=rf"'two'.*unfold.*{first!r}.*per_key"):
                    await session.submit(REQUEST, "two")
