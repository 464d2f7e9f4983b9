"""`--until` and `--at`, in `run` and `batch`."""

from pathlib import Path

import pytest

from tests.commands import EXAMPLES, records

FULFIL = EXAMPLES / "fulfil"
FIELDS = ("--type-field", "event", "--key-field", "id")
EVENTS = ("--facts", FULFIL / "events.jsonl", *FIELDS, "--time-field", "time")


@pytest.fixture
def fulfil(daily):
    def command(*options, status=0):
        layout = ["--shards", 3] if daily.command == "batch" else []
        stored = ("--no-sync", "--out", daily.out, *layout, *["--resume"] * daily.out.exists())
        ended = daily.cli(daily.command, FULFIL, "--functions", FULFIL / "functions.py", *stored, *options)
        assert ended.status == status, ended.err
        return ended.err

    def keys(fact_type):
        tuples = (each for log in daily.logs() for each in records(log))
        return sorted(each["key"] for each in tuples if each["payload"].get("factType") == fact_type)

    command.keys, command.out = keys, daily.out
    return command


def test_without_until_it_says_what_is_overdue_and_a_later_command_passes_it(fulfil):
    for _ in range(2):
        assert "1 deadline overdue at 2026-03-02T09:30:00Z" in fulfil(*EVENTS)
        assert (fulfil.keys("order.shipped"), fulfil.keys("order.unpaid")) == (["A-1"], ["A-2"])
    for _ in range(2):
        assert "overdue" not in fulfil(*EVENTS, "--until", "end")
        assert fulfil.keys("order.unpaid") == ["A-2", "A-3"]
    fulfil("--until", "2026-03-02T09:34:59Z")
    assert fulfil.keys("order.unpaid") == ["A-2", "A-3"]
    fulfil(
        "--until", "2026-03-02 10:35+01:00", "--results", "order.unpaid", "--results-new", "--results-out", "new.jsonl"
    )
    assert [each["key"] for each in records(Path("new.jsonl"))] == ["A-4"]
    assert len(fulfil.keys("order.placed")) == 4


def test_until_may_be_written_as_the_sources_write_times(fulfil):
    Path("e.jsonl").write_text('{"event": "order.placed", "id": "k", "t": 100, "order": {"total": 5}}\n')
    fulfil("--facts", "e.jsonl", *FIELDS, "--time-field", "t", "--time-format", "s", "--until", "1000")
    assert fulfil.keys("order.unpaid") == ["k"]


def test_what_has_no_time_is_refused_before_a_log_is_made(fulfil):
    assert "--until takes a time such as" in fulfil(*EVENTS, "--until", "noon", status=2)
    assert "each fact needs a time" in fulfil("--facts", FULFIL / "events.jsonl", *FIELDS, status=1)
    assert fulfil.keys("order.placed") == [] if fulfil.out.is_dir() else not fulfil.out.exists()


def test_single_facts_need_at(cli):
    order = ("run", FULFIL, "--functions", FULFIL / "functions.py", "--input-json", 'order={"total": 5}')
    assert "add --at TIME" in cli(*order).err
    assert "--at is the time of" in cli(*order, "--at", "2026-01-01", *EVENTS).err
    last = records(cli(*order, "--at", "1970-01-01", "--until", "1970-01-02").out)[-1]["payload"]
    assert (last["factType"], last["at"]) == ("order.unpaid", 900_000)
