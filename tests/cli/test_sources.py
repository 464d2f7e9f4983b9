"""Ruling 25: what was fed is recorded, so that any command may be given again. `run` and `batch` alike."""

import gzip
import io
import json
import random
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

from nest_fast.store import fingerprints, receipts
from tests.cli.daily import jobs, own_keys, save
from tests.commands import calls, fact, jsonl


@pytest.fixture
def core_name(request):
    """The record is written once, so one test on the reference core is enough."""
    return getattr(request, "param", "compiled")


def test_days_one_two_three_and_then_two_again(daily):
    for day in (1, 2, 3):
        save(f"day{day}", jobs(*range(10 * day, 10 * day + 10)))
        assert "passed over" not in daily(f"day{day}")
    assert "day2: passed over its 10 facts" in daily("day2")
    assert daily.fed() == list(range(10, 40))


def test_a_late_file_that_sorts_first(daily):
    for name, first in {"a": 0, "b": 10, "c": 20}.items():
        save(name, jobs(*range(first, first + 10)))
    daily("b", "c")
    daily("a", "b", "c")
    daily("c", "a", "b", "a")
    assert daily.fed() == list(range(30))


def test_two_growing_files_of_which_the_first_is_empty_at_first(daily):
    for first, second in [(0, 4), (3, 4), (5, 9), (5, 9), (9, 10)]:
        save("a", jobs(*range(first)))
        save("b", jobs(*range(100, 100 + second)))
        said = daily("a", "b")
    assert "a: passed over 5 facts already fed, and went on with 4" in said
    save("yesterday", jobs(*range(5)))
    daily("yesterday")
    assert daily.fed() == [*range(9), *range(100, 110)]


def test_a_source_is_known_however_it_is_saved(daily, monkeypatch):
    save("a", jobs(*range(8)))
    daily("a")
    reordered = [fact("job.asked", {"note": "x", "job": float(job)}, f"k{job % 5}") for job in range(8)]
    text = "\r\n\r\n".join(json.dumps(each, sort_keys=True, separators=(" , ", " : ")) for each in reordered)
    Path("b.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    daily("b.gz")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(jsonl(jobs(*range(9))))))
    assert "standard input: passed over 8 facts" in daily("-")
    assert daily.fed() == list(range(9))


def test_another_days_file_of_the_same_name_is_new_even_where_it_repeats_a_fact(daily):
    save("today", jobs(1, 2, 3))
    daily("today")
    save("today", jobs(4, 2, 3, 1))
    daily("today")
    assert daily.fed() == [1, 1, 2, 2, 3, 3, 4]


def test_sources_that_come_joined_are_still_known(daily):
    save("a", jobs(1, 2))
    save("b", jobs(3, 4))
    save("all", jobs(1, 2, 3, 4, 5))
    daily("a", "b")
    daily("all")
    assert daily.fed() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("given", "shared", "reason"),
    [
        ([0, 1, 2, 50, 51], 3, "first 3 facts of grown, but then differs"),
        ([0, 1, 2, 3, 4, 5, 6, 50], 7, "first 7 facts of grown, but then differs"),
        ([0, 1, 2], 3, "ends before"),
        ([7, 8, 9, 50], 3, "last 3 facts of grown"),
        ([9], 1, "last 1 fact of grown"),
    ],
)
@pytest.mark.parametrize("same", [True, False])
def test_an_overlap_is_refused_until_skip_decides_it_once(daily, given, shared, reason, same):
    save("first", jobs(*range(5)))
    save("grown", jobs(*range(10)))
    save("odd", jobs(*given))
    daily("first")
    daily("grown")
    said = daily("odd", status=1)
    assert reason in said and f"--skip {shared};" in said and daily.fed() == list(range(10))
    skip = shared if same else 0
    for options in (["--skip", skip], ["--skip", skip], []):
        daily("odd", options=options)
        assert daily.fed() == sorted([*range(10), *given[skip:]])


def test_the_advised_skip_counts_the_sources_before_it(daily):
    save("a", jobs(*range(10)))
    save("b", jobs(8, 9, 10))
    save("late", jobs(20, 21))
    daily("a")
    assert "--skip 12," in daily("a", "b", status=1)
    assert "--skip 12," in daily("a", "b", options=["--skip", 2], status=1)
    assert "a command of its own, with --skip 2" in daily("late", "b", status=1)
    daily("a", "b", options=["--skip", 12])
    daily("late", "a", "b", options=["--skip", 12])
    assert daily.fed() == [*range(11), 20, 21]


def test_skip_0_feeds_a_known_source_once_more(daily):
    save("a", jobs(1, 2))
    daily("a")
    for _ in range(2):
        daily("a", options=["--skip", 0])
    assert daily.fed() == [1, 1, 2, 2]
    assert "more than the 2 facts" in daily("a", options=["--skip", 3], status=1)


def test_the_advised_skip_a_second_stop_and_the_same_command_again(daily):
    save("a", own_keys(*range(10)))
    save("b", own_keys(*range(6, 30)))
    daily("a")
    assert "--skip 4;" in daily("b", status=1)
    daily.stopped_at(15, "b", options=["--skip", 4])
    daily("b", options=["--skip", 4])
    assert daily.fed() == calls(Path()) == list(range(30))


def test_the_same_command_finishes_a_later_day_and_counts_what_was_fed(run):
    save("day1", own_keys(*range(10)))
    save("day2", own_keys(*range(10, 20)))
    run("day1")
    run.stopped_at(13, "day2")
    assert "day2: passed over 4 facts already fed, and went on with 6" in run("day2")
    assert run.fed() == calls(Path()) == list(range(20))


def test_a_stopped_command_comes_back_in_part_or_after_another(daily):
    for name, first in {"a": 0, "b": 10, "c": 20, "d": 30}.items():
        save(name, own_keys(*range(first, first + 10)))
    daily.stopped_at(12, "a", "b", "c")
    assert "stopped while it was feeding c" in daily("d")
    daily("c")
    assert set(daily.fed()) >= set(range(20, 40))
    assert "stopped" not in daily("c", "b", "a")
    assert daily.fed() == calls(Path()) == list(range(40))


def test_equal_facts_of_two_sources_are_told_apart_after_a_kill(run, monkeypatch):
    save("a", [*jobs(1, 7, 7), *own_keys(2), *jobs(7, 3)])
    save("b", jobs(4, 7, 7, 7, 5))
    with monkeypatch.context() as patch:
        patch.setattr(receipts.Receipts, "_account_for", lambda *_: None)  # as if it had no time to
        run.stopped_at(2, "a", "b")
    run("b")
    assert run.fed() == [1, 2, 4, 5, *[7] * 5]
    run("a")
    assert run.fed() == [1, 2, 3, 4, 5, *[7] * 6]


def test_heartbeats_are_separate_events(run):
    count = 4000
    beats = jobs(7) * count
    save("a", [*jobs(1), *beats])
    run("a")
    save("b", [*jobs(2), *beats])
    run("b")
    save("b", [*jobs(2), *beats, *beats])
    run("b")
    save("c", [*beats[: count // 2], *jobs(3), *beats])
    assert f"--skip {count // 2};" in run("c", status=1)
    assert Counter(run.fed()) == {1: 1, 2: 1, 7: 3 * count}


def test_a_file_of_heartbeats_grows_by_heartbeats(daily):
    for count in (1, 2, 4, 4, 5):
        save("a", jobs(7) * count)
        daily("a")
    assert daily.fed() == [7] * 5


def test_a_grown_file_after_a_manual_value(run):
    save("a", jobs(1, 2))
    run("a")
    for _ in range(2):
        run(options=["--input-json", "job=9"])
    save("a", jobs(1, 2, 3))
    run("a", options=["--input-json", "job=9"])
    assert run.fed() == [1, 2, 3, 9, 9, 9]


def test_values_are_passed_over_only_by_the_command_that_finishes_their_run(run):
    save("a", own_keys(1, 2, 3))
    values = ["--input-json", "job=9"]
    run.stopped_at(2, "a", options=values)
    run(options=["--input-json", "job=8"])
    assert "passed over the values" in run("a", options=values)
    assert run.fed() == [1, 2, 3, 8, 9]
    run("a", options=values)
    assert run.fed() == [1, 2, 3, 8, 9, 9]


@pytest.mark.parametrize("kept", [0, 0.2, 0.5, 0.9])
def test_the_log_and_not_the_record_says_how_far_feeding_got(daily, kept):
    for day in range(3):
        save(f"day{day}", jobs(*range(10 * day, 10 * day + 10)))
        daily(f"day{day}")
    log = daily.logs()[0]
    log.write_bytes(log.read_bytes()[: int(log.stat().st_size * kept)])
    daily("day2")
    daily("day1", "day0", "day2")
    assert daily.fed() == list(range(30))


def test_a_log_with_no_record(run):
    save("a", jobs(*range(10)))
    save("b", jobs(*range(10, 20)))
    save("c", jobs(*range(20, 30)))
    run("a", "b")
    Path("run.jsonl.sources").unlink()
    run("c")
    assert "--skip 10;" in run("b", status=1)
    save("b", jobs(*range(10, 20), 40))
    run("b", "a", "c")
    run("a")
    assert run.fed() == [*range(30), 40]


def test_what_python_fed_between_two_commands_is_not_fed_again(run, nest):
    save("a", jobs(*range(10)))
    save("b", jobs(*range(10, 20)))
    run("a")
    pipeline = nest.load_pipeline("jobs.yaml")
    with nest.Machine.resume("run.jsonl", pipeline) as machine:
        machine.feed(pipeline.read_facts("b")[:4])
    run("a", "b")
    assert run.fed() == list(range(20))


def test_a_record_that_is_cut_anywhere_feeds_nothing_twice(run):
    save("a", jobs(1, 2, 3))
    save("b", jobs(4, 5))
    run("a")
    run("b")
    record, log = Path("run.jsonl.sources").read_bytes(), Path("run.jsonl").read_bytes()
    for size in range(0, len(record), 37):
        Path("run.jsonl.sources").write_bytes(record[:size])
        run("a", "b")
        assert Path("run.jsonl").read_bytes() == log, size
    Path("run.jsonl.sources").write_bytes(record.replace(b"sources 1", b"sources 2"))
    assert "not a record of sources that this version can read" in run("a", status=1)


def test_a_new_log_does_not_inherit_the_record_of_an_old_one(run):
    save("a", jobs(1, 2, 3))
    save("b", jobs(3, 4))
    run("a")
    Path("run.jsonl").unlink()
    run("b")
    assert run.fed() == [3, 4]


def test_a_finished_source_is_known_without_the_logs_history(run, monkeypatch):
    save("a", jobs(*range(10)))
    save("b", jobs(*range(10, 20)))
    run("a")
    read = []
    monkeypatch.setattr(receipts, "own_inputs", lambda core, view, *_: read.append(len(view)) or view)
    run("a", "b")
    assert not any(read) and run.fed() == list(range(20))


def test_the_record_is_as_private_as_its_log(run):
    save("a", jobs(1))
    Path("run.jsonl").touch(0o600)
    run("a")
    assert Path("run.jsonl.sources").stat().st_mode & 0o777 == 0o600


def test_a_source_given_twice_is_fed_once_with_no_stored_log_too(run):
    save("a", jobs(1, 2))
    command = ("run", "jobs.yaml", "--functions", "jobs.py", "--facts", "a")
    assert run.cli(*command, shutil.copy("a", "copy")).out == run.cli(*command).out


@pytest.mark.parametrize(("seed", "core_name"), enumerate(["compiled"] * 3 + ["reference"]), indirect=["core_name"])
def test_random_stops_with_times_and_async_functions_give_each_key_its_facts_once(daily, monkeypatch, seed):
    """Keys overtake one another and times reorder the files, so the log holds no prefix of any."""
    rng = random.Random(seed)
    Path("jobs.py").write_text(
        "import asyncio, os\n"
        "async def work(scope):\n"
        "    await asyncio.sleep(0.001 * (scope['asked']['job'] % 3))\n"
        "    if os.path.exists(trap := f\"trap-{scope['asked']['job']}\"):\n"
        "        os.unlink(trap)\n"
        "        raise ValueError\n"
        "    return {}\n"
    )
    files, expected = {}, Counter()
    for number in range(4):
        facts = [*jobs(1000 + number), *(each for _ in range(25) for each in own_keys(rng.randrange(30)))]
        for each in facts:
            each["payload"]["at"] = rng.randrange(3)
        save(f"f{number}", files.setdefault(f"f{number}", facts))
        expected.update(json.dumps(each) for each in facts)
    if seed % 2:  # as for large sources, and as if killed
        monkeypatch.setattr(receipts, "UNKEPT_FACTS", 0)
        monkeypatch.setattr(fingerprints, "PRIVATE_FACTS", 20)
    for job in rng.sample(range(30), 5):
        Path(f"trap-{job}").touch()
    arguments = (daily.command, "jobs.yaml", "--functions", "jobs.py", "--no-sync", "--out", daily.out)
    for names in [*(rng.sample(sorted(files), rng.randint(1, 4)) for _ in range(5)), *[sorted(files)] * 6]:
        ended = daily.cli(*arguments, "--facts", *names, *(["--resume"] if daily.out.exists() else []))
    assert ended.status == 0, ended.err
    assert (
        Counter(json.dumps({name: each[name] for name in ("kind", "key", "payload")}) for each in daily.facts())
        == expected
    )


def test_a_runs_new_facts_are_fed_in_time_order(daily):
    def timed(*times):
        return [
            fact("job.asked", {"job": at}, "k") | {"payload": {"factType": "job.asked", "data": {"job": at}, "at": at}}
            for at in times
        ]

    save("a", timed(5, 1))
    save("b", timed(4, 2))
    daily("a", "b")
    save("a", timed(5, 1, 9, 3))
    daily("a", "b")
    assert [each["payload"]["at"] for each in daily.facts()] == [1, 2, 4, 5, 3, 9]
