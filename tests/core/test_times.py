"""Ruling 32: a fact's time, on the way in and on the log."""

import pickle
from datetime import UTC, datetime, timedelta, timezone
from random import Random

import numpy as np
import pytest

from nest_fast.core_types import NO_TIME, LineFormat
from nest_fast.errors import EmissionError, UsageError
from nest_fast.limits import MAX_TIME, MIN_TIME
from nest_fast.rules.envelope import fact
from nest_fast.rules.lines import with_fields
from nest_fast.rules.times import format_time, parse_time
from nest_fast.rules.values import spell
from tests.core.builders import facts_of, lines_of, load, log_of, nested, ready, reread

NOON = 1_359_633_600_000  # 2013-01-31T12:00:00Z
ODD = ["2013-01-31", 1.5, 1.0, None, True, [1], MAX_TIME + 1, MIN_TIME - 1, 2**63]


def with_payload(**members):
    return {"kind": "domain.fact", "key": "k", "payload": members}


def records(core, rows, time_format=None, **more):
    line_format = with_fields(LineFormat(fact_type="t", **more), None, "k", "ts", time_format)
    loader, report = load(core, lines_of(rows), line_format, lenient=True)
    return loader.facts(), [fault.cause for fault in report.faults]


@pytest.mark.parametrize("at", [0, -1, NOON, MIN_TIME, MAX_TIME])
@pytest.mark.parametrize("more", [{}, {"more": [1]}])
def test_a_time_is_the_same_by_every_way_in(core, at, more):
    emission = with_payload(at=at, **more, data={"a": 1}, factType="t")
    payload = {"factType": "t", "data": {"a": 1}, "at": at, **more}
    line = spell({**emission, "payload": payload, "offset": 0})
    ways = [
        core.Engine().run([emission]),
        core.Engine().run([with_payload(**payload | {"at": np.int64(at)})]),
        core.Engine().run(facts_of(core, emission)),
        core.Engine().run(facts_of(core, with_payload(**payload))),
        core.Engine().run(list(facts_of(core, emission))),
        log_of(core, emission),
        reread(core, line),
        reread(core, line.replace(b'"at"', rb'"\u0061t"')),
        core.Engine(history=reread(core, line)).log,
    ]
    for log in ways:
        assert (log.to_jsonl(), log.wire_size, log.columns("at")["at"].tolist()) == (line + b"\n", len(line) + 1, [at])
        for tuple_ in (log[0], pickle.loads(pickle.dumps(log[0]))):
            assert (tuple_.at, tuple_.payload, tuple_.data) == (at, payload, {"a": 1})


def test_a_datetime_needs_a_zone(core):
    aware = datetime(2013, 1, 31, 13, 0, 0, 999, tzinfo=timezone(timedelta(hours=1)))
    assert fact("t", at=aware) == fact("t", at=NOON)
    assert core.Engine().run([with_payload(factType="t", data={}, at=aware)])[0].at == NOON
    with pytest.raises(EmissionError, match="needs a time zone"):
        fact("t", at=datetime(2013, 1, 31))


@pytest.mark.parametrize("odd", ODD)
def test_another_at_is_refused_at_an_entrance_and_kept_on_a_stored_log(core, odd):
    emission = with_payload(factType="t", data={}, at=odd)
    with pytest.raises(EmissionError, match=r"payload\.at: a time is"):
        core.Engine().run([emission])
    assert "$.payload.at: a time is" in load(core, lines_of([emission]), LineFormat())[1].faults[0].cause
    log = core.Engine(history=log_of(core, emission)).log
    assert (log[0].at, log[0].payload, log.columns("at")["at"].tolist()) == (None, emission["payload"], [NO_TIME])


def test_only_a_fact_has_a_time_though_it_shares_the_bytes_of_a_readiness(core):
    readiness, data = ready("g", {"a": 1}), {"triggeredBy": ["g"], "understanding": {"a": 1}}
    timed = {**readiness, "payload": {**readiness["payload"], "at": 5}}
    text = log_of(core, readiness, fact("out", data, at=7), timed).to_jsonl()
    log = reread(core, text)
    assert ([each.at for each in log], log[1].data, log.to_jsonl()) == ([None, 7, None], data, text)


@pytest.mark.parametrize(
    ("value", "time_format", "at"),
    [
        ("2013-01-31T12:00:00Z", None, NOON),
        ("2013-01-31t12:00:00.1239z", None, NOON + 123),
        ("2013-01-31 12:00", None, NOON),
        ("2013-01-31 12:00:00,5 UTC", None, NOON + 500),
        ("2013-01-31T17:30:00+05:30", None, NOON),
        ("2013-01-31 07:00:00 -0500", None, NOON),
        ("2013-01-31 13:00:00+01", None, NOON),
        ("2013-01-31T11:59:60Z", None, NOON),
        ("20130131T120000Z", None, NOON),
        ("2013-01-31", None, NOON - 12 * 3_600_000),
        ("0001-01-01T00:00:00Z", None, MIN_TIME),
        ("9999-12-31T23:59:59.9999Z", None, MAX_TIME),
        (1359633600.123, "s", NOON + 123),
        ("1359633600.1239999999999999999999999999", "s", NOON + 123),
        (-0.0005, "s", -1),
        ("1.3596336e9", "s", NOON),
        (NOON, "ms", NOON),
        (NOON * 1000 + 999, "us", NOON),
        (str(NOON * 10**6 + 999_999), "ns", NOON),
        (5, "ns", 0),
        ("2013-01-31T12:00:00Z", "ms", NOON),
        ("31/1/2013 12:00:00.25", "%d/%m/%Y %H:%M:%S.%f", NOON + 250),
        ("Jan 31 2013 1:00 PM +0100", "%b %d %Y %I:%M %p %z", NOON),
        (2013013112, "%Y%m%d%H", NOON),
    ],
)
def test_times_as_files_write_them(core, value, time_format, at):
    facts, causes = records(core, [{"k": 1, "ts": value}], time_format)
    assert (causes, facts[0]["payload"]["at"], facts.latest_time) == ([], at, at)
    assert parse_time(format_time(at)) == at


@pytest.mark.parametrize(
    ("value", "time_format", "cause"),
    [
        *[
            (bad, None, "--time-format")
            for bad in (1359633600, "20130131", "31/01/2013", "2013-02-29", "", "0000-01-01")
        ],
        *[(f"2013-01-31T{bad}", None, "RFC 3339") for bad in ("24:00", "12", "12:00:61", "12:00+24", "12:00 EST")],
        ("0001-01-01T00:00+01", None, "years 1 and 9999"),
        (NOON, "s", "years 1 and 9999 in 's'"),
        ("NaN", "s", "format 's'"),
        ("2013-02-13", "%Y-%d-%m", "format '%Y-%d-%m'"),
        (None, None, "found null"),
    ],
)
def test_what_is_no_time_is_never_guessed(core, value, time_format, cause):
    facts, (found,) = records(core, [{"k": 1, "ts": value}], time_format)
    assert (len(facts), found.startswith("the time field 'ts': "), cause in found) == (0, True, True)


@pytest.mark.parametrize("time_format", ["seconds", "%d/%m", "%Y %Z", "%Y %I:%M", "%Y %Y", "%Y %Q"])
def test_a_format_that_would_make_something_up_is_refused(time_format):
    with pytest.raises(UsageError):
        with_fields(LineFormat(), "t", "k", "ts", time_format)


def test_every_day_of_a_century_and_its_neighbours(core):
    days = [datetime(1896, 1, 1, tzinfo=UTC) + timedelta(days=day, seconds=day) for day in range(0, 76_000, 29)]
    facts, _ = records(core, [{"k": 1, "ts": day.isoformat()} for day in days])
    assert [each["payload"]["at"] for each in facts] == [int(day.timestamp()) * 1000 for day in days]


def test_a_time_may_be_required(core):
    text = lines_of([fact("t", at=1), fact("t")])
    (fault,) = load(core, text, LineFormat(needs_time=True))[1].faults
    assert (fault.line, "needs a time" in fault.cause) == (1, True)
    assert "no member 'ts'" in records(core, [{"k": 1}])[1][0]


def test_a_record_may_go_under_a_field_and_have_a_key_of_several_members(core):
    rows = [{"shop": "north", "order": 17}, {"shop": 'a"\\\né' * 300, "order": ""}, {"shop": "north", "order": 1.5}]
    rows += [{"shop": "", "order": -1, "deep": nested(depth)} for depth in (125, 126)]
    line_format = with_fields(LineFormat(fact_type="t", data_field="row"), None, ["shop", "order"])
    loader, report = load(core, lines_of(rows), line_format, lenient=True)
    keys = [spell([row["shop"], str(row["order"])]).decode() for row in rows]
    assert loader.facts() == [fact("t", {"row": rows[index]}, keys[index]) for index in (0, 1, 3)]
    assert keys[0] == '["north","17"]'
    assert [fault.line for fault in report.faults] == [2, 4]


@pytest.mark.parametrize("spread", [1, 5, 10**4, 10**13])
def test_time_order_is_stable(core, spread):
    random = Random(spread)
    given = [fact("t", {"n": n}, str(n % 7), at=random.randrange(-spread, spread)) for n in range(2500)]
    facts = facts_of(core, *given)
    for cut in (slice(None), slice(None, None, -3), slice(0)):
        assert facts[cut].in_time_order() == sorted(given[cut], key=lambda each: each["payload"]["at"])
    assert facts.latest_time == max(each["payload"]["at"] for each in given)
    assert [each.at for each in core.Engine().run(facts.in_time_order())] == sorted(e["payload"]["at"] for e in given)


def test_a_fact_with_no_time_stays_behind_those_of_its_key(core):
    given = [("a", 9), ("a", 3), ("b", 5), ("a", None), ("c", None), ("b", None), ("b", MIN_TIME)]
    facts = facts_of(core, *(fact("t", {"n": n}, key, at=at) for n, (key, at) in enumerate(given)))
    assert [each["payload"]["data"]["n"] for each in facts.in_time_order()] == [4, 6, 1, 2, 5, 0, 3]
    assert facts[3:6].latest_time is None
