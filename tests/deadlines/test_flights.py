"""Which flights did not arrive within a day, said in a pipeline and in plain Python."""

import json
from datetime import UTC, datetime

import pytest

from tests.commands import EXAMPLES

FLIGHTS = EXAMPLES / "flights"
DAY = 86_400_000


def timed(events, from_midnight):
    """A flight is known at its planned hour, or from the start of its date. It may leave or land on the next."""
    emissions, last = [], {}
    for line in events.read_text().splitlines():
        emission = json.loads(line)
        key, payload = emission["key"], emission["payload"]
        midnight = int(datetime.fromisoformat(key[:10]).replace(tzinfo=UTC).timestamp()) * 1000
        hours, minutes = divmod(payload["data"]["time"], 100)
        at = midnight + 60_000 * (60 * hours + minutes)
        if payload["factType"] == "flight.scheduled":
            last[key], at = at, midnight if from_midnight else at
        elif payload["factType"] == "flight.departed":
            last[key] = at = last[key] + 60_000 * payload["data"]["delay"]
        else:
            at += DAY * ((last[key] - at) // DAY + 1)
        emissions.append({**emission, "payload": {**payload, "at": at}})
    return sorted(emissions, key=lambda each: each["payload"]["at"])


def missing_in_python(emissions):
    deadlines, arrivals = {}, {}
    for each in emissions:
        if each["payload"]["factType"] == "flight.scheduled":
            deadlines.setdefault(each["key"], each["payload"]["at"] + DAY)
        elif each["payload"]["factType"] == "flight.arrived":
            arrivals.setdefault(each["key"], each["payload"]["at"])
    return sorted((key, deadline) for key, deadline in deadlines.items() if arrivals.get(key, deadline) >= deadline)


def missing_in_a_pipeline(nest, emissions):
    machine = nest.Machine(nest.load_pipeline(FLIGHTS / "missing.yaml"))
    machine.feed(emissions)
    machine.advance(emissions[-1]["payload"]["at"] + DAY)
    return sorted((each.key, each.at) for each in machine.log.select(fact_type="flight.missing"))


@pytest.mark.parametrize("from_midnight", [False, True])
def test_the_flights_that_did_not_arrive_within_a_day(nest, from_midnight):
    emissions = timed(FLIGHTS / "events.jsonl", from_midnight)
    expected = missing_in_python(emissions)
    never_arrived = 842 - 831
    assert len(expected) > never_arrived if from_midnight else len(expected) == never_arrived
    assert missing_in_a_pipeline(nest, emissions) == expected
