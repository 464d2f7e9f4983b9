import gzip
import io
import json
import shutil
import threading
from collections import defaultdict
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest

from nest_fast.batch import inputs, shard, split
from nest_fast.cli.wiring import Wiring
from tests.commands import EXAMPLES, FIRST_DAY, FLIGHTS, JOBS, calls, fact, jsonl, logs, records, start, write_jobs


@pytest.fixture
def batch(nest):
    """`run_batch` on threads, which start faster than processes."""
    with ThreadPoolExecutor(2) as threads:
        yield partial(nest.run_batch, executor=threads)


@pytest.fixture
def flights(nest):
    return nest.load_pipeline(FLIGHTS)


@pytest.fixture
def events(tmp_path):
    """Every event of a sixth of the first day's flights."""
    path = tmp_path / "events"
    path.write_bytes(jsonl(each for each in records(FIRST_DAY) if each["key"][-1] in "28"))
    return path


@pytest.fixture
def jobs(nest, tmp_path):
    """The arguments of a batch of 24 service calls in four shards."""
    write_jobs(tmp_path, 24)
    wiring = Wiring(("work",), "jobs.py", None, False, str(tmp_path))
    return {"pipeline": nest.load_pipeline(JOBS), "facts": tmp_path / "jobs.jsonl", "shards": 4, "controllers": wiring}


def histories(tuples):
    by_key = defaultdict(list)
    for each in tuples:
        if each["key"] is not None:
            by_key[each["key"]].append((each["kind"], each["payload"]))
    return by_key


def documented_shard(key, shards):
    value = 0xCBF29CE484222325
    for byte in json.dumps(key, ensure_ascii=False).encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return (value ^ value >> 32) % shards


def test_each_key_gets_its_history_in_the_documented_shard(nest, batch, flights, tmp_path):
    report = batch(flights, FIRST_DAY, tmp_path, shards=8, results="flight.completed")
    machine = nest.Machine(flights)
    machine.feed(flights.read_facts(FIRST_DAY))

    assert report.logs == sorted(map(str, tmp_path.glob("*.jsonl"))) and len(report.logs) == 8
    sharded = {}
    for number, path in enumerate(report.logs):
        log = nest.read_log(path)
        assert not nest.verify(log)
        assert json.loads((tmp_path / f"shard-{number:04}.meta.json").read_text())["tuples"] == len(log)
        keys = histories(records(log.to_jsonl()))
        assert {documented_shard(key, 8) for key in keys} == {number}
        assert (
            logs(tmp_path / "results")[f"shard-{number:04}.jsonl"]
            == log.select(fact_type="flight.completed").to_jsonl()
        )
        sharded |= keys
    assert sharded == histories(records(machine.log.to_jsonl()))
    assert (report.facts, report.fact_types["flight.completed"], report.summary.waiting) == (2511, 831, 11)
    assert report.summary.tuples == 4175 + 7 * 2


def test_logs_depend_on_neither_workers_nor_pieces_nor_how_the_input_came(
    nest, batch, flights, events, tmp_path, monkeypatch
):
    lines = events.read_bytes().splitlines(keepends=True)
    (tmp_path / "head.gz").write_bytes(gzip.compress(b"".join(lines[:200])))
    nest.run_batch(flights, events, tmp_path / "processes", shards=3, workers=2)
    monkeypatch.setattr(inputs, "MIN_PART_BYTES", 9000)
    monkeypatch.setattr(split, "PIECE_BYTES", 1)
    batch(flights, events, tmp_path / "parts", shards=3)
    batch(flights, [tmp_path / "head.gz", io.BytesIO(b"".join(lines[200:]))], tmp_path / "mixed", shards=3)
    assert logs(tmp_path / "processes") == logs(tmp_path / "parts") == logs(tmp_path / "mixed")
    assert len(logs(tmp_path / "parts")) == 3


@pytest.mark.parametrize(
    ("size", "shards"), [(0, 1), (64 << 20, 1), ((64 << 20) + 1, 2), (5 << 30, 128), (1 << 50, 8192)]
)
def test_the_default_number_of_shards_follows_from_size(size, shards):
    assert inputs.default_shards([inputs.InputFile("", "", size, None, True, {})], per_key=False) == shards


def test_an_empty_input_gives_logs_of_the_records(batch, flights, tmp_path):
    assert batch(flights, io.BytesIO(), tmp_path, shards=2).summary.tuples == 4


def test_the_first_bad_line_stops_everything(nest, batch, flights, events, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "MIN_PART_BYTES", 9000)
    lines = events.read_bytes().splitlines(keepends=True)
    lines[199] = lines[-1] = jsonl([fact("flight.diverted", {}, "k")])
    events.write_bytes(b"".join(lines))
    for source, name in [(events, str(events)), (io.BytesIO(events.read_bytes()), "the stream")]:
        with pytest.raises(nest.LogFormatError) as error:
            batch(flights, source, tmp_path / "runs" / "today", shards=2)
        assert (error.value.file, error.value.line) == (name, 200)
        assert not (tmp_path / "runs").exists()
    assert batch(flights, events, tmp_path / "runs", skip_undeclared=True).skipped == {"flight.diverted": 2}


def test_running_again_finishes_only_what_is_missing(batch, flights, events, tmp_path):
    runs = tmp_path / "runs"
    first = batch(flights, events, runs, shards=4)
    whole = logs(runs)
    (runs / "shard-0001.jsonl").unlink()
    (runs / "shard-0002.jsonl").write_bytes(whole["shard-0002.jsonl"][:20_000])
    untouched = (runs / "shard-0000.meta.json").read_bytes()

    again = batch(flights, shutil.copy(events, tmp_path / "moved"), runs, shards=4)
    assert (again.already_done, again.resumed) == (2, ["shard-0002.jsonl"])
    assert (logs(runs), again.summary, again.fact_types) == (whole, first.summary, first.fact_types)
    assert (runs / "shard-0000.meta.json").read_bytes() == untouched

    batch(flights, events, runs, shards=4, results=["flight.completed"])
    assert b"".join(logs(runs / "results").values()).count(b"\n") == first.fact_types["flight.completed"]
    assert logs(runs) == whole


def test_a_folder_is_tied_to_its_input_pipeline_and_layout(nest, batch, flights, events, tmp_path):
    runs = tmp_path / "runs"
    batch(flights, events, runs, shards=2)
    whole = logs(runs)
    (tmp_path / "other.yaml").write_text(FLIGHTS.read_text().replace("flight.publish", "flight.announce"))
    same = {"pipeline": flights, "facts": events, "out": runs, "shards": 2}
    for change, message in [
        ({"facts": io.BytesIO(events.read_bytes().replace(b"2013-01-01", b"2013-01-02"))}, "another input"),
        ({"facts": io.BytesIO(events.read_bytes().replace(b"JFK", b"jfk", 1))}, "then differs"),
        ({"pipeline": nest.load_pipeline(tmp_path / "other.yaml")}, "another pipeline"),
        ({"shards": 3}, "shard count of 2"),
        ({"per_key": True}, "not a log for each key"),
        ({"shards": 0}, "from 1 to"),
        ({"workers": 0, "executor": None}, "workers must be"),
    ]:
        with pytest.raises(nest.UsageError, match=message):
            batch(**same | change)
    (runs / "manifest.json").unlink()
    with pytest.raises(nest.UsageError, match="no batch's manifest"):
        batch(**same)
    assert logs(runs) == whole


def test_a_log_of_another_shard_is_not_carried_on(nest, batch, flights, events, tmp_path):
    batch(flights, events, tmp_path, shards=2)
    shutil.copy(tmp_path / "shard-0000.jsonl", tmp_path / "shard-0001.jsonl")
    with pytest.raises(nest.BatchError, match="not this shard's"):
        batch(flights, events, tmp_path, shards=2)


def test_a_second_batch_cannot_enter_a_folder(nest, batch, flights, events, tmp_path):
    def intrude(*_):
        with pytest.raises(nest.UsageError, match="another batch is running"):
            batch(flights, events, tmp_path)

    assert batch(flights, events, tmp_path, progress=intrude).logs


@pytest.mark.parametrize(
    ("mishap", "reason"), [("raise", "a bug"), ("exit", "SystemExit"), ("die", "worker process died")]
)
def test_a_failed_shard_spoils_no_other_and_repeats_no_effect(nest, jobs, tmp_path, mishap, reason):
    run = partial(nest.run_batch, **jobs, out=tmp_path / "runs", workers=2)
    (tmp_path / "trap-9").write_text(mishap)
    failed = f"shard-{documented_shard('k9', 4):04}.jsonl"
    with pytest.raises(nest.BatchError, match=f"{failed}: .*{reason}") as error:
        run(results="job.done")
    assert logs(tmp_path / "runs" / "results").keys() == logs(tmp_path / "runs").keys() - {failed}
    assert (len(error.value.report.logs), error.value.report.summary.unanswered) == (3, 0)

    report = run()
    assert (report.already_done, report.resumed, report.summary.unanswered) == (3, [failed], 1)
    assert calls(tmp_path) == list(range(24))

    report = run(unanswered="discharge")
    assert (report.already_done, report.fact_types["job.done"]) == (3, 24)
    assert calls(tmp_path) == sorted([*range(24), 9])
    assert b"".join(logs(tmp_path / "runs" / "results").values()).count(b"\n") == 24  # asked for once, kept whole
    assert not list((tmp_path / "runs").rglob("draft-*"))


def test_a_shard_that_the_executor_cancels_is_named(nest, flights, events, tmp_path):
    class Closing(ThreadPoolExecutor):
        def submit(self, task, *arguments):
            return super().submit(cancelled if task is shard.run_shard else task, *arguments)

    def cancelled(*_):
        raise CancelledError

    with Closing() as executor, pytest.raises(nest.BatchError, match=r"shard-0000\.jsonl: its task was cancelled"):
        nest.run_batch(flights, events, tmp_path / "runs", executor=executor)


def test_arguments_that_cannot_work_are_named(nest, flights, events, tmp_path):
    with pytest.raises(TypeError, match="load_pipeline"):
        nest.run_batch(FLIGHTS, events, tmp_path / "runs")
    with pytest.raises(NotADirectoryError, match="needs a folder"):
        nest.run_batch(flights, events, events)
    with pytest.raises(nest.Defect, match="pickle"):
        nest.run_batch(flights, events, tmp_path / "runs", integrator=threading.Lock())


def test_per_key_gives_any_key_its_own_machine_and_isolates_a_failure(nest, batch, jobs, tmp_path):
    keys = ["../up", "a/b", "A/B", "", None, "é" * 500, *(f"k{number}" for number in range(30))]
    jobs["facts"].write_bytes(jsonl(fact("job.asked", {"job": job}, key) for job, key in enumerate(keys)))
    (tmp_path / "trap-9").write_text("raise")
    with pytest.raises(nest.BatchError) as error:
        batch(**jobs, out=tmp_path / "runs", per_key=True)
    assert (len(error.value.report.failed), len(error.value.report.logs)) == (1, 35)

    report = batch(**jobs, out=tmp_path / "runs", per_key=True)
    assert {nest.read_log(path)[2].key for path in report.logs} == set(keys)
    assert (len(logs(tmp_path / "runs")), calls(tmp_path)) == (36, list(range(36)))


def test_the_command_gives_an_unfold_a_machine_for_each_key(core_name, tmp_path):
    hybrid = EXAMPLES / "hybrid"
    requests = [fact("request.received", {"text": "Хочу разработать сайт"}, key) for key in "abc"]
    (tmp_path / "requests").write_bytes(jsonl(requests))
    with open(tmp_path / "requests") as stdin:
        options = ("--stub", "--functions", hybrid / "functions.py", "--shards", 2, "--engine", core_name)
        process = start("batch", hybrid, "--facts", "-", "--out", "runs", *options, cwd=tmp_path, stdin=stdin)
    out, err = process.communicate()
    assert (process.returncode, out) == (0, b""), err
    assert b"each key gets its own machine" in err and b"3  brief.ready" in err
    assert len(logs(tmp_path / "runs")) == 3


@pytest.mark.parametrize("per_key", [False, True])
def test_every_task_may_run_twice_at_once_and_again_at_any_time(nest, jobs, tmp_path, per_key):
    submitted = []

    class Repeating(ThreadPoolExecutor):
        def submit(self, task, *arguments):
            for earlier in submitted[-3:]:
                super().submit(*earlier)
            submitted.append((task, *arguments))
            super().submit(task, *arguments)
            return super().submit(task, *arguments)

    def files():
        return {path: path.read_bytes() for path in runs.rglob("*") if path.is_file()}

    runs, delivered = tmp_path / "runs", []
    for count in (12, 24):
        write_jobs(tmp_path, count)
        with Repeating(4) as executor:
            options = {"results": "job.done", "results_new": True, "resume": True, "per_key": per_key, "sync": False}
            report = nest.run_batch(**jobs, out=runs, executor=executor, **options)
        before = files()
        for task, *arguments in submitted:
            with suppress(nest.Defect, FileNotFoundError):
                task(*arguments)
        assert files() == before and report.sources[0].fed == 12
        delivered += records(b"".join(logs(runs / "results").values()))
    assert sorted(each["payload"]["data"]["result"]["job"] for each in delivered) == calls(tmp_path) == [*range(24)]


def test_a_folder_takes_another_input_only_when_told_to_and_keeps_its_shards(nest, batch, flights, events, tmp_path):
    lines = events.read_bytes().splitlines(keepends=True)
    batch(flights, events, tmp_path / "whole", shards=3, results="flight.completed")
    batch(flights, io.BytesIO(b"".join(lines[:200])), tmp_path / "daily", shards=3, results="flight.completed")
    with pytest.raises(nest.UsageError, match="add --resume"):
        batch(flights, events, tmp_path / "daily")
    report = batch(flights, events, tmp_path / "daily", resume=True)
    assert report.sources == [(str(events), len(lines), len(lines) - 200)]
    for folder in (".", "results"):
        assert logs(tmp_path / "daily" / folder) == logs(tmp_path / "whole" / folder)


def test_a_lost_record_feeds_nothing_twice(nest, batch, flights, events, tmp_path):
    runs, more = tmp_path / "runs", jsonl(fact("flight.arrived", {}, f"k{key}") for key in range(9))
    batch(flights, events, runs, shards=2)
    whole = logs(runs)
    for name in ("shard-0000.jsonl.sources", ".batch/done-0000.json"):
        (runs / name).unlink()
    with pytest.raises(nest.BatchError, match="Give every source again"):
        batch(flights, io.BytesIO(more), runs, resume=True)
    assert logs(runs)["shard-0000.jsonl"] == whole["shard-0000.jsonl"]
    report = batch(flights, [events, io.BytesIO(more)], runs)
    assert sum(report.fact_types[name] for name in flights.input_types) == len(records(events)) + 9
    (runs / "manifest.sources").unlink()
    with pytest.raises(nest.UsageError, match="missing or damaged"):
        batch(flights, events, runs, resume=True)


def test_a_folder_of_segments_is_a_source(nest, batch, flights, events, tmp_path):
    with nest.Machine(flights, store=tmp_path / "old", segment_bytes=20_000) as machine:
        machine.feed(flights.read_facts(events))
    report = batch(flights, tmp_path / "old", tmp_path / "again", shards=2)
    batch(flights, events, tmp_path / "first", shards=2)
    assert logs(tmp_path / "again") == logs(tmp_path / "first")
    assert report.sources == [(str(tmp_path / "old"), report.facts, report.facts)] and report.facts


def test_dataframes_are_sources_by_input(batch, flights, tmp_path):
    import pyarrow

    table, rejects = pyarrow.table({"flight": ["a", None, "b"]}), []
    sources = dict.fromkeys(["scheduled", "departed", "arrived"], table)
    for fed in (6, 0):
        report = batch(flights, sources, tmp_path, shards=2, key_field="flight", rejects=rejects.append)
        assert (report.fact_types["flight.completed"], sum(source.fed for source in report.sources)) == (2, fed)
    assert [reject.line for reject in rejects] == [2] * 6
