"""Bytes by day, and projections from a log's first month."""

import json
import random

import pytest

import nest_fast
from nest_fast.rules.envelope import fact
from tests.readings.logs import command, emit, knot, run, written

DAY = 86_400_000
NEW_YEAR = 15_706 * DAY  # 2013
JOURNAL = knot("journal", "noted", reduce="append", reset="never"), emit("out", "journal", "journal.updated")
JOIN = knot("whole", "left", "right"), emit("out", "whole", "joined")


def flights(day, draw):
    """New keys every day, fewer at weekends."""
    keys = [f"{day}/{n}" for n in range(draw.randrange(25, 32) // (2 if day % 7 > 4 else 1))]
    return [(name, key) for key in keys for name in ("left", "right")]


HISTORIES = {
    "a join": (JOIN, flights),
    "the same keys every day": (JOURNAL, lambda day, draw: [("noted", f"k{n}") for n in range(5)]),
    "some of the keys every day": (JOURNAL, lambda day, draw: [("noted", f"k{draw.randrange(60)}") for _ in range(40)]),
    "keys that last ten days": (
        JOURNAL,
        lambda day, draw: [("noted", f"k{n}") for n in range(max(day - 9, 0), day + 1)],
    ),
    "a new key every day, for ever": (JOURNAL, lambda day, draw: [("noted", f"k{n}") for n in range(day + 1)]),
}


def log_of(history, days, *extra):
    (records, facts_of), draw, machine = HISTORIES[history], random.Random(3), nest_fast.Machine()
    machine.run(records)
    machine.feed(
        fact(name, {"text": "a" * draw.randrange(40, 80)}, key, at=NEW_YEAR + day * DAY + draw.randrange(DAY))
        for day in range(days)
        for name, key in facts_of(day, draw)
    )
    machine.feed(extra)
    return machine.log


@pytest.mark.parametrize("history", HISTORIES)
def test_a_projection_from_the_first_month_is_near_the_year(history):
    ahead = nest_fast.growth(log_of(history, 31), project_days=365).projection
    year = nest_fast.growth(log_of(history, 365))
    assert ahead.wire_bytes == pytest.approx(year.wire_bytes, rel=0.15)
    assert ahead.by_knot == pytest.approx({name: share.bytes for name, share in year.by_knot.items()}, rel=0.15)
    assert ahead.first_day == "2013-01-01"


def test_a_wrong_date_does_not_stretch_the_calendar():
    strays = [fact("left", {}, "stray", at=at) for at in (0, NEW_YEAR * 3)]
    clean, dirty = (nest_fast.growth(log_of("a join", 31, *extra), project_days=365) for extra in ([], strays))
    assert dirty.projection.wire_bytes == pytest.approx(clean.projection.wire_bytes, rel=0.001)


def test_days_that_the_log_covers_are_measured():
    measured = nest_fast.growth(log_of("a join", 20), project_days=7)
    assert measured.projection.wire_bytes == sum(share.bytes for share in list(measured.by_day.values())[:7])


@pytest.mark.usefixtures("any_slicing")
def test_a_derived_tuple_is_on_the_day_of_its_fact(nest, core):
    untimed = [fact("early")] * 9
    facts = [fact(name, {}, "k", at=NEW_YEAR + at) for name, at in (("left", -1), ("right", 0), ("left", 2 * DAY))]
    log = run(core, *JOIN, *untimed, *facts, *untimed)
    parts = {"2012-12-31": log[:12], "2013-01-01": log[12:15], "2013-01-03": log[15:]}
    assert nest.growth(log).by_day == {day: (len(part), part.wire_size) for day, part in parts.items()}
    assert nest.growth([log, run(core, *facts)]).by_day["2013-01-01"].tuples == 4


def test_the_command(core_name, tmp_path, capsys):
    path = written(tmp_path, log_of("the same keys every day", 10))
    options = "--project", "365d", "--plot", tmp_path / "growth.svg"
    report = json.loads(command(capsys, core_name, "growth", path, "--json", *options)[1])
    assert (len(report["by_day"]), report["projection"]["days"]) == (10, 365)
    assert report["projection"]["wire_bytes"] > 36.5 * 10 * report["wire_bytes"]
    assert report["curve"]["by_knot"]["journal"][-1] == report["by_knot"]["journal"]["bytes"]
    assert "projected to 365 days from 2013-01-01" in command(capsys, core_name, "growth", path, *options)[1]


@pytest.mark.parametrize(("at", "cause"), [(None, "needs times"), (NEW_YEAR, "covers 4 days, and this covers 1")])
def test_a_log_too_short_to_project_says_why(core, core_name, tmp_path, capsys, at, cause):
    path = written(tmp_path, run(core, fact("x", {}, "k", at=at)))
    status, _, err = command(capsys, core_name, "growth", path, "--project", "365d")
    assert (status, cause in err) == (1, True)
