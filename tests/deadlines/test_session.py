"""A session stamps from its clock, and keeps deadlines by itself."""

import asyncio
import json
import time

import pytest

from nest_fast.store.names import log_name
from tests.deadlines.figures import DUNNED, MINUTE, dunning, pipeline_of, story, unpaid, waits
from tests.runtime.figures import host, in_a_loop, jobs, until


class Shop:
    """Sessions on one store, a clock that the test moves, and reminders that wait to be let through."""

    def __init__(self, nest, folder, is_per_key):
        self.nest, self.folder, self.is_per_key = nest, folder, is_per_key
        self.minutes, self.reminders = 0, 0
        self.answering = asyncio.Event()
        self.answering.set()

    async def remind(self, scope):
        self.reminders += 1
        await self.answering.wait()
        return {}

    def open(self):
        nest, controllers = self.nest, [self.nest.FunctionHost({"remind": self.remind})]
        clock = lambda: self.minutes * 60  # noqa: E731
        if self.is_per_key:
            return nest.Session.per_key(
                dunning(nest), self.folder, controllers=controllers, clock=clock, idle_seconds=0
            )
        self.machine = nest.Machine(dunning(nest), controllers=controllers, store=self.path("k"), resume=True)
        return nest.Session(self.machine, clock=clock)

    def close(self):
        if not self.is_per_key:
            self.machine.close()

    def path(self, key):
        return self.folder / (log_name(key) if self.is_per_key else "log.jsonl")

    def story(self, key="k"):
        return story(self.nest.read_log(self.path(key)), key)


@pytest.fixture(params=["one machine", "per key"])
def shop(request, nest, tmp_path):
    shop = Shop(nest, tmp_path, request.param == "per key")
    yield shop
    shop.close()


ORDER, PAYMENT = {"order": 1}, {"payment": 1}


@in_a_loop
async def test_deadlines_pass_as_the_clock_moves_and_answers_have_its_time(shop):
    async with shop.open() as session:
        await session.submit(ORDER, "k")
        shop.minutes = 14.99
        await asyncio.sleep(0.02)
        assert shop.story() == ["order 0"]
        shop.minutes = 16
        await until(lambda: "reminded 16" in shop.story())
        shop.minutes = 26
        await until(lambda: "lost 26" in shop.story())


@in_a_loop
async def test_a_submission_waits_until_the_expiry_before_it_is_settled(shop):
    async with shop.open() as session:
        await session.submit(ORDER, "k")
        shop.answering.clear()
        shop.minutes = 20
        waiting = [asyncio.create_task(session.submit(each, "k")) for each in (PAYMENT, {"note": 1})]
        await until(lambda: shop.reminders)
        shop.minutes = 40  # which must not cost the payment its place
        await session.submit(ORDER, "other")
        with pytest.raises(shop.nest.SubmitTimeout, match="nothing was committed"):
            await session.submit(ORDER, "k", timeout=0.03)
        shop.answering.set()
        await asyncio.gather(*waiting)
    assert shop.story()[:7] == [*DUNNED[:-1], "payment 20", "chased!", "note 20"]


@in_a_loop
async def test_a_call_that_hangs_holds_up_no_deadline_that_falls_due_meanwhile(shop):
    session = shop.open()
    await session.submit(ORDER, "k")
    shop.answering.clear()
    shop.minutes = 15
    await until(lambda: shop.reminders)
    shop.minutes = 60
    await until(lambda: "archived 60" in shop.story())
    waiting = asyncio.create_task(session.submit(PAYMENT, "k"))
    await asyncio.sleep(0.01)
    await session.close(0)
    with pytest.raises(shop.nest.UsageError, match="closed"):
        await waiting


@in_a_loop
async def test_deadlines_that_fell_due_while_it_was_down_pass_in_order(shop):
    async with shop.open() as session:
        for key in ("k", "j", None):
            await session.submit(ORDER, key)
    shop.close()
    shop.minutes = 500
    async with shop.open():
        await until(lambda: "archived 60" in shop.story("j"))
    assert [shop.story(key) for key in ("k", "j", None)] == [[*DUNNED, "archived 60"]] * 3
    assert shop.reminders == 3


@in_a_loop
async def test_closing_passes_what_is_due(shop):
    async with shop.open() as session:
        await session.submit(ORDER, "k")
    shop.close()
    shop.minutes = 15
    async with shop.open():
        pass
    assert shop.story() == DUNNED[:-1]


@in_a_loop
async def test_a_log_with_only_deadlines_stays_closed_until_one_is_due(nest, tmp_path):
    shop = Shop(nest, tmp_path, is_per_key=True)
    async with shop.open() as session:
        await session.submit(ORDER, "k")
    sidecar = shop.path("k").with_suffix(".meta.json")
    before = sidecar.read_text()
    assert (json.loads(before)["deadlines"], json.loads(before)["nextDeadline"]) == (2, 15 * MINUTE)
    async with shop.open() as session:
        assert await session.unanswered() == []
    assert sidecar.read_text() == before
    shop.minutes = 999
    async with shop.open():
        pass
    assert not list((tmp_path / ".open").iterdir())


@in_a_loop
async def test_the_wall_clock_is_the_default(nest):
    machine = nest.Machine(pipeline_of(nest, waits("paid", "order", "payment", "30ms", "unpaid")))
    async with nest.Session(machine) as session:
        before = time.time()
        [order] = await session.submit(ORDER, "k")
        assert before * 1000 - 1 <= order.at <= time.time() * 1000 + 1
        await until(lambda: machine.log.select(fact_type="unpaid"))
    assert machine.log[-1].at == order.at + 30 <= time.time() * 1000 + 1


@pytest.mark.parametrize(("timestamps", "time"), [(False, None), (True, 1500)])
@in_a_loop
async def test_without_deadlines_times_are_a_choice(nest, timestamps, time):
    async with nest.Session(
        nest.Machine(jobs(nest), controllers=host(nest)), clock=lambda: 1.5, timestamps=timestamps
    ) as session:
        outcome = await session.submit({"job": 1}, "k")
    assert [each.at for each in outcome] == [time, None, None, time]


@pytest.mark.parametrize("clock", [12.5, time.time_ns, lambda: "noon"])
def test_a_clock_gives_seconds(nest, clock):
    with pytest.raises(ValueError, match=r"like time\.time"):
        nest.Session(nest.Machine(unpaid(nest)), clock=clock)
