"""Day after day: sources by input, rejects, new results, and folders that version 0.1 left."""

import gzip
import io
import json
import multiprocessing
import random
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from nest_fast.cli import notices
from nest_fast.cli.main import main
from tests.cli.daily import own_keys, save
from tests.commands import FIRST_DAY, FLIGHTS, JOBS, ROOT, fact, logs, records

RELEASED = ROOT / "tests" / "released" / "f3d6685"
NEW = ("--results", "job.done", "--results-new")


def new_results(daily, *files, status=0):
    said = daily(*files, options=[*NEW, "--results-out", "new.jsonl"] if daily.command == "run" else NEW, status=status)
    lines = Path("new.jsonl").read_bytes() if daily.command == "run" else b"".join(logs(daily.out / "results").values())
    assert status or f"gave {len(records(lines))} new result" in said
    return sorted(int(each["key"].removeprefix("own")) for each in records(lines))


def test_new_results_are_given_once_and_a_stop_loses_none(daily):
    for day in range(4):
        save(f"day{day}", own_keys(*range(10 * day, 10 * day + 10)))
    daily("day0")
    assert new_results(daily, "day0", "day1") == list(range(10, 20))
    assert new_results(daily, "day1") == []
    previous = [Path("new.jsonl.previous")] if daily.command == "run" else Path("runs/results.previous").iterdir()
    assert sum(len(records(each)) for each in previous) == 10

    Path("trap-25").write_text("raise")
    new_results(daily, "day2", status=1)
    assert new_results(daily, "day3", "day2") == [job for job in range(20, 40) if job != 25]
    daily(options=["--unanswered", "discharge", *NEW, *["--results-out", "new.jsonl"] * (daily.command == "run")])
    assert new_results(daily) == []


def test_results_that_a_stopped_run_owes_outlast_a_run_that_asks_for_none(run):
    save("a", own_keys(1, 2, 3))
    Path("trap-3").write_text("raise")
    new_results(run, "a", status=1)
    run("a")
    assert new_results(run) == [1, 2]


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_rejects_can_go_to_standard_output(daily, name):
    Path("bad").write_text("{]\n")
    arguments = ("jobs.yaml", "--functions", "jobs.py", "--facts", "bad", "--out", daily.out)
    ended = daily.cli(daily.command, *arguments, "--rejects", name)
    assert (ended.status, [(each["line"], each["text"]) for each in records(ended.out)]) == (0, [(1, "{]")])
    assert not Path("-").exists()


def test_sources_by_input_with_keys_of_two_fields_times_and_rejects(cli):
    rows = {
        "arrived": [
            {"line": "UA", "number": 17, "when": "02.01.2013 09:00"},
            {"line": "UA", "when": "02.01.2013 09:00"},
        ],
        "departed": [{"line": "UA", "number": 17, "when": "02.01.2013 07:00"}],
        "scheduled": [{"line": "UA", "number": 17, "when": "01.01.2013 00:00"}],
    }
    for name, content in rows.items():
        save(name, content)
    options = [f"--source={name}={name}" for name in rows]
    options += [
        "--key-field",
        "line",
        "--key-field",
        "number",
        "--time-field",
        "when",
        "--time-format",
        "%d.%m.%Y %H:%M",
    ]
    for command, out, log in [("run", "run.jsonl", "run.jsonl"), ("batch", "runs", "runs/shard-0000.jsonl")]:
        refused = cli(command, FLIGHTS, *options, "--out", out)
        assert refused.status == 1 and "arrived, line 2" in refused.err and not Path(out).exists()
        ended = cli(command, FLIGHTS, *options, "--out", out, "--rejects", f"{command}.bad")
        assert ended.status == 0 and "rejected 1 bad line" in ended.err
        assert [(each["file"], each["line"]) for each in records(Path(f"{command}.bad"))] == [("arrived", 2)]
        facts = [each for each in records(Path(log)) if each["kind"] == "domain.fact"]
        assert [each["payload"]["factType"][7:] for each in facts] == ["scheduled", "departed", "arrived", "completed"]
        assert {each["key"] for each in facts} == {'["UA","17"]'} and facts[0]["payload"]["at"] == 1356998400000


@pytest.mark.parametrize("cut", [False, True])
def test_a_folder_of_version_0_1_is_added_to(cli, cut):
    shutil.copytree(RELEASED / "batch", "runs")
    whole = logs(Path("runs"))
    if cut:
        Path("runs/shard-0001.jsonl").write_bytes(b"".join(whole["shard-0001.jsonl"].splitlines(keepends=True)[:8]))
    orders = RELEASED / "orders"
    command = ("batch", orders, "--functions", orders / "functions.py", "--out", "runs", "--workers", 1)
    first = records(orders / "events.jsonl")[0]
    save("more", [first | {"key": "later"}, first | {"key": "latest"}])
    assert "add --resume" in cli(*command, "--facts", "more").err
    assert cli(*command, "--facts", "more", "--resume").status == 0
    for _ in range(2):
        ended = cli(*command, "--facts", orders / "events.jsonl", "more", "--resume")
        assert ended.status == 0 and "6  order.placed" in ended.err and "2  payment.received" in ended.err
    assert len(records(b"".join(logs(Path("runs/results")).values()))) == 2
    assert cut or all(logs(Path("runs"))[name].startswith(lines) for name, lines in whole.items())


def test_the_command_that_made_a_folder_of_version_0_1_changes_no_log(cli):
    shutil.copytree(RELEASED / "batch", "runs")
    orders = RELEASED / "orders"
    command = ("batch", orders, "--functions", orders / "functions.py", "--facts", orders / "events.jsonl")
    ended = cli(*command, "--out", "runs", "--shards", 2, "--results", "order.shipped", "--workers", 1)
    assert ended.status == 0 and "passed over its 6 facts" in ended.err
    for folder in (".", "results"):
        assert logs(Path("runs", folder)) == logs(RELEASED / "batch" / folder)


@pytest.mark.parametrize("core_name", ["compiled"])
def test_twelve_files_each_given_twice_with_random_kills_give_each_result_once(daily):
    lines, rng = FIRST_DAY.read_bytes().splitlines(keepends=True), random.Random(1)
    command = [daily.command, str(FLIGHTS), "--out", str(daily.out)]
    command += ["--results", "flight.completed", "--results-new", *["--shards", "3"] * (daily.command == "batch")]
    one_run = daily.cli("run", FLIGHTS, "--facts", FIRST_DAY, "--results", "flight.completed").out
    delivered, seconds = [], 0.05
    for number in range(24):
        month, results = Path(f"month-{number // 2}"), Path(f"new-{number}.jsonl")
        month.write_bytes(b"".join(lines[number // 2 * 210 :][:210]))
        for patience in [seconds * rng.random(), 60]:
            arguments = [
                *command,
                "--facts",
                str(month),
                "--results-out",
                str(results),
                *["--resume"] * daily.out.exists(),
            ]
            process = multiprocessing.get_context("fork").Process(target=lambda given=arguments: sys.exit(main(given)))
            began = time.monotonic()
            process.start()
            process.join(patience)
            process.kill()
            process.join()
            if process.exitcode != -signal.SIGKILL:
                seconds = time.monotonic() - began
                break
        assert process.exitcode == 0
        previous = results.with_suffix(".jsonl.previous")  # if the kill came as the command was leaving
        delivered += records(previous if previous.exists() else results)
    found, expected = (
        sorted(json.dumps([each["key"], each["payload"]]) for each in tuples)
        for tuples in (delivered, records(one_run))
    )
    assert found == expected and len(found) == 831


def test_a_stored_log_is_run_again_on_its_own_inputs(cli, nest):
    old = cli("run", FLIGHTS, "--facts", FIRST_DAY).out
    Path("old.jsonl.gz").write_bytes(gzip.compress(old))
    Path("v2.yaml").write_text(FLIGHTS.read_text().replace("writes: flight.completed", "writes: flight.done"))
    assert cli("run", "v2.yaml", "--facts", "old.jsonl.gz").out == cli("run", "v2.yaml", "--facts", FIRST_DAY).out
    pipeline = nest.load_pipeline(FLIGHTS)
    assert pipeline.read_facts(io.BytesIO(old)).to_jsonl() == pipeline.read_facts(FIRST_DAY).to_jsonl()
    Path("old.jsonl").write_bytes(old)
    with ThreadPoolExecutor(1) as executor:
        assert nest.run_batch(pipeline, "old.jsonl", "runs", executor=executor).facts == 2511


def test_what_a_log_published_is_no_input_even_where_it_looks_like_one(run, nest):
    echo = {"id": "echo", "on": "asked", "action": "emit", "writes": "job.done"}
    inputs = [*JOBS["inputs"], {"id": "done", "writes": "job.done"}]
    Path("jobs.yaml").write_text(json.dumps({**JOBS, "inputs": inputs, "descriptors": [*JOBS["descriptors"], echo]}))
    published = [
        fact("job.done", {"triggeredBy": ["asked"], "understanding": {"job": 1, "note": "x"}}, "own1"),
        fact("job.done", {"triggeredBy": ["asked"], "understanding": {"job": 1}}, "own1"),
        fact("job.done", {"bindId": "work", "uid": "work#1", "result": {"job": 1}}, "own1"),
    ]
    history = [*own_keys(1, 2), *published, *own_keys(3)]
    save("a", history)
    run.stopped_at(2, "a")
    run("a")
    assert records(nest.load_pipeline("jobs.yaml").read_facts("run.jsonl").to_jsonl()) == history


@pytest.mark.parametrize("command", ["run", "batch"])
def test_a_table_goes_in_and_parquet_comes_out(cli, command):
    import pyarrow.parquet

    rows = "".join(
        f"flight.{step};{key};1,5;2\n" for key in ("007", "7") for step in ("scheduled", "departed", "arrived")
    )
    Path("day.csv").write_text("event;flight;delay;gate\n" + rows)
    options = [
        "--facts",
        "day.csv",
        "--type-field",
        "event",
        "--key-field",
        "flight",
        "--decimal",
        ",",
        "--text-field",
        "gate",
    ]
    options += [
        "--out",
        "out",
        "--results",
        "flight.completed",
        *["--shards", 2, "--workers", 1] * (command == "batch"),
    ]
    assert "cannot be written" in cli(command, FLIGHTS, *options, "--results-out", "done.xlsx").err
    assert not Path("out").exists()
    assert cli(command, FLIGHTS, *options, "--results-out", "done.parquet").status == 0
    table = pyarrow.parquet.read_table("done.parquet").sort_by("key").to_pydict()
    assert (table["key"], table["arrival.delay"], table["plan.gate"]) == (["007", "7"], [1.5, 1.5], ["2", "2"])


def test_a_fault_on_one_key_costs_no_other_its_results(daily):
    deep = {"job": json.loads("[" * 126 + "]" * 126)}
    save("a", [*own_keys(1, 2), fact("job.asked", deep, "poisoned"), *own_keys(3, 4, 5)])
    said = daily("a", options=[*NEW, "--results-out", "new.jsonl"], status=1)
    assert "poisoned" in said and len(records(Path("new.jsonl"))) == 5
    save("b", own_keys(6))
    assert new_results(daily, "a", "b") == [6]


def test_a_run_that_mostly_waits_for_the_disk_says_so(cli, run, monkeypatch):
    monkeypatch.setattr(notices, "SLOW_SECONDS", 0)
    monkeypatch.setattr("nest_fast.store.sinks.sync_file", lambda _: time.sleep(0.02))
    save("a", own_keys(*range(20)))
    command = ("run", "jobs.yaml", "--functions", "jobs.py", "--facts", "a", "--overwrite", "--out", "run.jsonl")
    assert "--no-sync" in cli(*command).err and "--no-sync" not in cli(*command, "--no-sync").err
