"""Asynchronous controllers under settle, asettle and feed."""

import asyncio
import signal

import pytest

from tests.runtime.figures import Custom, Gates, done, host, in_a_loop, job, jobs, number_of, until


async def started(nest, count):
    gates = Gates()
    machine = nest.Machine(jobs(nest), controllers=host(nest, gates))
    settling = asyncio.create_task(machine.asettle(map(job, range(count))))
    await until(lambda: len(gates.waiting) == count)
    return machine, gates, settling


@in_a_loop
async def test_all_are_in_flight_at_once_and_the_earliest_answer_wins(nest):
    machine, gates, settling = await started(nest, 1000)
    assert machine.quiescent and not machine.settled
    for number in reversed(range(1000)):
        gates.waiting[number].set_result({})
    assert done(await settling) == [f"k{number}" for number in reversed(range(1000))]
    assert machine.settled


@in_a_loop
async def test_a_second_settle_is_refused_and_harms_nothing(nest):
    machine, gates, settling = await started(nest, 1)
    with pytest.raises(nest.UsageError, match="already running"):
        await machine.asettle([job(7)])
    with pytest.raises(nest.UsageError, match="already running"):
        machine.settle([job(7)])
    gates.waiting[0].set_result({})
    assert len(await settling) == 4


@in_a_loop
async def test_cancellation_keeps_the_answers_that_arrived(nest):
    machine, gates, settling = await started(nest, 3)
    gates.waiting[1].set_result({})
    settling.cancel()
    with pytest.raises(asyncio.CancelledError):
        await settling
    await machine.asettle()
    assert (done(machine.log), gates.calls) == (["k1"], [0, 1, 2])
    assert [each.key for each in machine.unanswered] == ["k0", "k2"]
    assert machine.settled


@in_a_loop
async def test_a_defect_cancels_no_other_discharge_and_starts_no_more(nest):
    gates = Gates()
    machine = nest.Machine(jobs(nest), controllers=host(nest, gates), max_in_flight=4)
    settling = asyncio.create_task(machine.asettle(map(job, range(5))))
    await until(lambda: len(gates.waiting) == 4)
    gates.waiting[0].set_exception(ValueError("first"))
    gates.waiting[1].set_result({})
    gates.waiting[2].set_exception(ValueError("second"))
    asyncio.get_running_loop().call_later(1.1, gates.waiting[3].set_result, {})
    with pytest.raises(nest.Defect, match="first") as raised:
        await settling
    assert "second" in raised.value.__notes__[0]
    assert done(machine.log) == ["k1", "k3"]
    assert gates.calls == [0, 1, 2, 3]
    settling = asyncio.create_task(machine.asettle())
    await until(lambda: 4 in gates.waiting)
    gates.waiting[4].set_result({})
    assert done(await settling) == ["k4"]


@in_a_loop
async def test_a_discharge_that_is_cancelled_from_outside_is_a_defect(nest):
    _, gates, settling = await started(nest, 1)
    gates.waiting[0].cancel()
    with pytest.raises(nest.Defect, match="CancelledError"):
        await settling


@in_a_loop
async def test_a_synchronous_defect_does_not_orphan_what_was_just_started(nest):
    async def later():
        return []

    machine = nest.Machine(jobs(nest), controllers=[Custom(lambda asked: later() if asked.key == "k1" else 1 / 0)])
    with pytest.raises(nest.Defect, match="ZeroDivisionError"):
        await machine.asettle([job(1), job(2)])
    assert machine.settled


def test_settle_keeps_one_private_loop_until_the_machine_closes(nest):
    loops = []

    async def note(*_):
        loops.append(asyncio.get_running_loop())
        return []

    with nest.Machine(jobs(nest), controllers=[Custom(note, aclose=note)]) as machine:
        machine.settle([job(1)])
        machine.settle([job(2)])
    assert loops == [loops[0]] * 3
    assert loops[0].is_closed()


@in_a_loop
async def test_settle_works_inside_a_running_loop(nest):
    async def work(scope):
        await asyncio.sleep(0)
        return {}

    with nest.Machine(jobs(nest), controllers=host(nest, work)) as machine:
        assert done(machine.settle([job(1)])) == ["k1"]


def raise_interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("interrupt", [lambda: signal.raise_signal(signal.SIGINT), raise_interrupt])
def test_ctrl_c_leaves_the_machine_usable(nest, interrupt):
    tasks = []

    async def work(scope):
        tasks.append(asyncio.current_task())
        if number_of(scope) == 2:
            interrupt()
        if number_of(scope) in (1, 2):
            await asyncio.Event().wait()
        return {}

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with nest.Machine(jobs(nest), controllers=host(nest, work)) as machine:
            with pytest.raises(KeyboardInterrupt):
                machine.settle(map(job, range(3)))
            assert all(task.done() for task in tasks)
            machine.settle([job(3)])
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (done(machine.log), len(tasks)) == (["k0", "k3"], 4)


@pytest.mark.parametrize(("entrance", "bound", "expected"), [("feed", 7, 7), ("feed", None, 256), ("settle", 7, 7)])
def test_discharges_overlap_up_to_the_bound(nest, entrance, bound, expected):
    flying, peak, full = set(), [], asyncio.Event()

    async def work(scope):
        flying.add(number_of(scope))
        peak.append(len(flying))
        if len(flying) == expected:
            asyncio.get_running_loop().call_later(0.02, full.set)
        await full.wait()
        flying.remove(number_of(scope))
        return {}

    with nest.Machine(jobs(nest), controllers=host(nest, work), max_in_flight=bound) as machine:
        new = getattr(machine, entrance)(map(job, range(300)))
    assert (max(peak), len(done(new))) == (expected, 300)
    assert [each.data["job"] for each in new.select(fact_type="job.asked")] == list(range(300))
