"""Upgrades under a session, on one machine and on one for each key."""

import asyncio

import pytest

from tests.runtime.figures import in_a_loop
from tests.upgrades.figures import CHARGE, PAID, V1, V2, document, gate


def per_key(shop, written, **options):
    pipeline = shop.nest.load_pipeline(written)
    return shop.nest.Session.per_key(pipeline, shop.path.parent, controllers=shop.controllers(), **options)


@in_a_loop
async def test_a_key_that_sleeps_through_an_upgrade_takes_it_from_a_later_session(shop):
    async with per_key(shop, V1) as session:
        await session.submit({"order": 1}, key="open")
        await session.submit({"order": 1, "payment": 1}, key="paid")
    async with per_key(shop, V2, upgrade=True) as session:
        await session.submit({"order": 1, "payment": 1}, key="new")
    with pytest.raises(shop.nest.Defect, match="upgrade=True"):
        per_key(shop, V1)
    async with per_key(shop, V2) as session:
        await session.submit({"payment": 1}, key="open")
        await session.submit({"order": 1, "payment": 1, "check": 1}, key="paid")
    assert shop.calls == [("charge", "paid"), ("charge", "open")]


@in_a_loop
async def test_a_risk_on_any_key_refuses_the_session(shop):
    renamed = document([PAID], [{**CHARGE, "id": "bill"}])
    async with per_key(shop, V1) as session:
        for key in "ab":
            await session.submit({"order": 1, "payment": 1}, key=key)
    before = shop.files()
    with pytest.raises(shop.nest.Defect, match="has fired on 2 open keys"):
        per_key(shop, renamed, upgrade=True)
    assert shop.files() == before
    await per_key(shop, renamed, upgrade="force").close()
    async with per_key(shop, renamed) as session:
        await session.submit({"order": 1, "payment": 1}, key="a")
    assert shop.calls[2:] == [("charge", "a")]


@pytest.mark.parametrize("is_per_key", [False, True])
@in_a_loop
async def test_a_session_keeps_the_deadlines_of_an_earlier_pipeline(shop, is_per_key):
    timed = document([gate("paid", "order", "payment", expire={"after": "1m", "writes": "unpaid"})], [CHARGE])

    async def serve(written, seconds, values):
        options = {"clock": lambda: seconds}
        machine = None if is_per_key else shop.open(written, upgrade=True)
        session = shop.nest.Session(machine, **options) if machine else per_key(shop, written, upgrade=True, **options)
        async with session:
            await (session.submit(values, key="k") if values else asyncio.sleep(0))
        if machine:
            machine.close()

    await serve(timed, 0, {"order": 1})
    await serve(V1, 30, None)
    await serve(V1, 90, None)
    (log,) = shop.path.parent.glob("*.jsonl")
    assert len(shop.nest.read_log(log).select(fact_type="unpaid")) == 1
