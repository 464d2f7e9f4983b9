"""Readings of a folder, and of several logs."""

import json

import pytest

from nest_fast.readings.summary import COUNTERS
from nest_fast.rules.envelope import fact
from tests.commands import FIRST_DAY, FLIGHTS
from tests.readings.logs import command, failed, journal, knot, run, shop, written


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    """The same facts in three shards, and in one log."""
    import nest_fast

    folder, pipeline = tmp_path_factory.mktemp("flights"), nest_fast.load_pipeline(FLIGHTS)
    for shards, name in ((3, "three"), (1, "one")):
        nest_fast.run_batch(pipeline, FIRST_DAY, folder / name, shards=shards, workers=1, results="flight.completed")
    return folder / "three", folder / "one" / "shard-0000.jsonl"


def test_a_batch_reads_as_one_run_of_its_facts_does(nest, flights):
    folder, single = flights
    ours, theirs = nest.summarize(folder), nest.summarize(single)
    assert ours.tuples == theirs.tuples + 2 * 2  # each shard has the registrations
    assert [getattr(ours, name) for name in COUNTERS[1:]] == [getattr(theirs, name) for name in COUNTERS[1:]]
    assert [group[:4] for group in ours.groups] == [group[:4] for group in theirs.groups] != []
    assert sorted(entry.key for entry in ours.open) == sorted(entry.key for entry in theirs.open)

    ours, theirs = nest.digest(folder, limit=30), nest.digest(single, limit=30)
    assert ours[2:6] == theirs[2:6]
    assert len(ours.lanes) == 30
    for key, lane in ours.lanes.items():
        assert lane.offsets == [each.offset for each in nest.read_log(lane.log).select(key=key)]

    ours, theirs = nest.growth(folder), nest.growth(single)
    assert ours.wire_bytes == sum(path.stat().st_size for path in folder.glob("*.jsonl"))
    assert (ours.keys, ours.input.tuples, ours.curve.tuples[-1]) == (theirs.keys, theirs.input.tuples, ours.tuples)
    assert nest.verify(folder) == []


def test_the_commands_take_a_folder(core_name, flights, tmp_path, capsys):
    folder, key = flights[0], "2013-01-01/EWR/UA1545"
    assert "in 3 logs, waiting for facts" in command(capsys, core_name, "summary", folder)[1]
    for entry in json.loads(command(capsys, core_name, "summary", folder, "--json")[1])["open"]:
        with open(entry["log"]) as file:
            assert json.loads(file.readlines()[entry["since"]])["key"] == entry["key"]
    assert len(command(capsys, core_name, "show", folder, "--key", key)[1].splitlines()) == 5
    assert f"{key} 5 tuples in {folder}" in command(capsys, core_name, "trace", folder, "--key", key)[1]
    for name, *options in (["verify"], ["growth"], ["trace", "--html", tmp_path / "page.html"]):
        assert command(capsys, core_name, name, folder, *options)[0] == 0


def test_a_key_in_two_logs_has_two_histories(nest, core):
    logs = [journal(core, 3), journal(core, 20)]
    assert {key: lane.tuples for key, lane in nest.digest(logs).lanes.items()} == {"k": 12, "k in log 2": 80}
    assert nest.growth(logs).by_key["k in log 2"].tuples == 80


def test_a_log_named_twice_counts_once(nest, core, tmp_path):
    path = written(tmp_path, shop(core))
    assert nest.summarize([tmp_path, path, tmp_path / "." / path.name]) == nest.summarize(path)


def test_a_finding_names_its_log(core_name, tmp_path, capsys):
    paths = written(tmp_path, [fact("x")], "a.jsonl"), written(tmp_path, [failed("ship", 1, "k")], "b.jsonl")
    status, out, _ = command(capsys, core_name, "verify", *paths)
    assert (status, out.startswith(f"{paths[1]}: offset 0: no_intention")) == (1, True)


def test_a_folder_that_is_empty_or_lacks_shards_says_so(core, core_name, tmp_path, capsys):
    status, _, err = command(capsys, core_name, "summary", tmp_path)
    assert (status, "no log in it" in err) == (1, True)
    (tmp_path / "manifest.json").write_text('{"per_key": false, "shards": 4}')
    written(tmp_path, run(core, knot("a", "x")), "shard-0000.jsonl")
    assert "only 1 of its 4 shards" in command(capsys, core_name, "summary", tmp_path)[2]


def test_only_one_log_can_be_followed(core_name, flights, capsys):
    with pytest.raises(SystemExit, match="2"):
        command(capsys, core_name, "show", flights[0], "--follow")
