"""The fulfil example, over every order of arrival, with duplicates, on both sides of the deadline."""

import asyncio
import runpy
from itertools import combinations_with_replacement, permutations

import pytest

from nest_fast.rules.envelope import fact
from tests.commands import EXAMPLES

FULFIL = EXAMPLES / "fulfil"
SHIP = runpy.run_path(str(FULFIL / "functions.py"))["ship"]
AFTER = 15 * 60_000

ORDER = "order.placed", {"order": {"total": 50}}
CARD = "payment.received", {"payment": {"id": "p", "cents": 40, "status": "captured"}}
CREDIT = "credit.applied", {"payment": {"id": "c", "cents": 10, "status": "settled"}}
DECLINED = "payment.received", {"payment": {"id": "d", "cents": 50, "status": "declined"}}
EVENTS = [ORDER, CARD, CREDIT, DECLINED]


def histories():
    """Each event once and one of them twice. After the first, each comes just before the deadline, at it, or later."""
    orders = sorted({order for twice in range(4) for order in permutations([0, 1, 2, 3, twice])})
    for order in orders:
        for times in combinations_with_replacement([AFTER - 1, AFTER, 2 * AFTER], 4):
            yield list(zip((EVENTS[each] for each in order), (0, *times), strict=True))


def ending_of(history):
    """A declined card is no part of an episode, so it starts no clock."""
    counted = [(event, at) for event, at in history if event is not DECLINED]
    deadline = counted[0][1] + AFTER
    complete = max(next(at for event, at in counted if event is wanted) for wanted in (ORDER, CARD, CREDIT))
    return ("order.shipped", complete) if complete < deadline else ("order.unpaid", deadline)


async def ship_later(scope, intention):
    await asyncio.sleep(0)
    return SHIP(scope, intention)


@pytest.mark.parametrize("ship", [SHIP, ship_later], ids=["plain", "async"])
def test_every_order_ends_in_exactly_one_way(nest, core_name, ship):
    cases = dict(enumerate(list(histories())[:: 1 if core_name == "compiled" else 11]))
    facts = [fact(*event, str(number), at=at) for number, history in cases.items() for event, at in history]
    with nest.Machine(nest.load_pipeline(FULFIL), controllers=[nest.FunctionHost({"ship": ship})]) as machine:
        machine.feed(sorted(facts, key=lambda each: each["payload"]["at"]))
        machine.advance(4 * AFTER)
    endings = machine.log.select(fact_type=["order.shipped", "order.unpaid"])
    assert sorted((int(each.key), each.fact_type, each.at) for each in endings) == [
        (number, *ending_of(history)) for number, history in cases.items()
    ]
    shipped = machine.log.select(fact_type="order.shipped")
    assert 0 < len(shipped) == machine.log.count_types()["service.request"] < len(cases)
    assert {each.data["result"]["paid_cents"] for each in shipped} == {50}
    survey = machine.log.survey(limit=0)
    assert (survey.closed, survey.waiting, survey.deadlines) == (len(cases), 0, 0)


def test_a_free_order_ships_at_once_and_a_failed_shipment_does_not_expire(nest):
    outcomes = [nest.ServiceError("no van"), {}]

    def ship(scope):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    machine = nest.Machine(nest.load_pipeline(FULFIL), controllers=[nest.FunctionHost({"ship": ship})])
    machine.feed([fact("order.placed", {"order": {"total": 0}}, "k", at=time) for time in (0, 2 * AFTER, 3 * AFTER)])
    assert machine.log.count_types() == {
        "order.placed": 3,
        "service.request": 2,
        "service.failed": 1,
        "order.shipped": 1,
    }
