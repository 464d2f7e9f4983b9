"""A reading of one key, which goes by the index, says what a reading of the whole log says of that key."""

import json
from random import Random

import pytest

from nest_fast.readings.stream import LogStream
from nest_fast.rules.envelope import fact
from nest_fast.store.stored import StoredLog
from tests.readings.logs import command, fulfilment, shop, written
from tests.runtime.figures import REQUEST, echo, hybrid, said


@pytest.fixture(autouse=True)
def small(monkeypatch):
    for name, value in {"BLOCK_TUPLES": 2, "UNINDEXED_TUPLES": 3, "RUN_TUPLES": 16}.items():
        monkeypatch.setattr(f"nest_fast.store.index.{name}", value)


def unfolded(nest):
    pipeline, controllers = hybrid(nest)
    machine = nest.Machine(pipeline, controllers=controllers)
    machine.settle([fact("other", {}, "j"), *pipeline.facts(REQUEST, key="k")])
    return machine.log


def overdue(nest):
    """Whether a deadline is overdue depends on the latest time of any key."""
    document = {"expire": {"after": "1s", "writes": "late"}}
    machine, random = nest.Machine(echo(nest, **document)), Random(0)
    machine.feed(fact("said", {}, f"k{number}", at=random.randrange(3000)) for number in range(30))
    assert 0 < nest.summarize(machine.log).overdue < 30
    return machine.log


def test_summaries_traces_and_lines(nest, core, core_name, tmp_path, capsys):
    for number, log in enumerate([shop(core), fulfilment(core), unfolded(nest), overdue(nest)]):
        path = written(tmp_path, log, f"{number}.jsonl")
        for key in [*dict.fromkeys(each.key for each in log), "absent"][-12:]:
            assert nest.summarize(path, key=key) == nest.summarize(log, key=key)
            ours, theirs = nest.digest(path, key=key), nest.digest(log, key=key)
            assert ours._replace(lanes=dict(ours.lanes)) == theirs._replace(lanes=dict(theirs.lanes))
            option = ["--null-key"] if key is None else ["--key", key]
            shown = command(capsys, core_name, "show", path, *option, "--from", 3)[1]
            assert shown == log[3:].select(key=key).to_jsonl().decode()
        assert (tmp_path / f"{number}.jsonl.index").exists()
        assert command(capsys, core_name, "trace", path, "--key", log[-1].key, "--html", tmp_path / "t.html")[0] == 0


def test_following_crosses_segments(nest, core, tmp_path):
    with nest.Machine(echo(nest), store=tmp_path / "log", segment_bytes=500) as machine:
        stream = LogStream(
            core, StoredLog(core, tmp_path / "log"), lambda view: view.select(key="k"), slice(0, None), "k"
        )
        offsets = (json.loads(line)["offset"] for block in stream.follow() for line in block)
        for _ in range(3):
            new = machine.feed([said(1, key) for key in "kjkjjk"]).select(key="k")
            assert [next(offsets) for _ in new] == [each.offset for each in new]
