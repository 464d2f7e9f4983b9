"""Which flights arrived more than two hours late, said in a pipeline and in plain Python."""

import json

from nest_fast.cli.main import main
from tests.commands import EXAMPLES

FLIGHTS = EXAMPLES / "flights"


def late_in_python(events):
    plans, delays = {}, {}
    for line in events.read_text().splitlines():
        event = json.loads(line)
        fact_type, data = event["payload"]["factType"], event["payload"]["data"]
        if fact_type == "flight.scheduled":
            plans[event["key"]] = data["carrier"]
        elif fact_type == "flight.arrived" and (data.get("delay") or 0) > 120:
            delays[event["key"]] = data["delay"]
    return sorted((key, plans[key], delay) for key, delay in delays.items())


def late_in_a_pipeline(nest, events):
    pipeline = nest.load_pipeline(FLIGHTS / "late.yaml")
    machine = nest.Machine(pipeline)
    machine.feed(pipeline.read_facts(events))
    found = ((each.key, each.data["understanding"]) for each in machine.log.select(fact_type="flight.late"))
    return sorted((key, slots["carrier"], slots["delay"]) for key, slots in found)


def test_the_flights_that_were_two_hours_late(nest):
    expected = late_in_python(FLIGHTS / "events.jsonl")
    assert len(expected) > 10
    assert late_in_a_pipeline(nest, FLIGHTS / "events.jsonl") == expected


def test_the_record_of_closes_is_not_counted_as_a_descriptor(capfd):
    main(["validate", str(FLIGHTS / "late.yaml")])
    assert capfd.readouterr().err == "flights.late is valid: 1 knot, 1 descriptor, 3 inputs\n"
