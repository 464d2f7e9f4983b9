"""A long run writes as it goes. Here a few hundred facts count as long."""

import json
import os
from pathlib import Path
from random import Random

import pytest

from nest_fast.cli import run, streaming
from nest_fast.io import blocks, following, writing
from nest_fast.readings import pairing
from nest_fast.runtime import feeding
from tests.commands import FIRST_DAY, FLIGHTS, fact, jsonl

RUN = ("run", FLIGHTS, "--facts", FIRST_DAY)
RESULTS = ("--results", "flight.completed")


@pytest.fixture
def as_long(monkeypatch):
    """Returns the lengths at which the log was followed."""

    def begin():
        for module in (run, feeding):
            monkeypatch.setattr(module, "FEED_SLICE", 200)
        monkeypatch.setattr(following, "PART_BYTES", 2000)
        lengths, follow = [], following.Follower.follow
        monkeypatch.setattr(
            following.Follower, "follow", lambda self, log: (lengths.append(log.stop), follow(self, log))
        )
        return lengths

    return begin


@pytest.mark.parametrize("options", [(), RESULTS, (*RESULTS, "--results-out", "r.jsonl", "--overwrite")])
def test_output_that_is_written_early_is_the_same(cli, as_long, options):
    def outcome():
        return cli(*RUN, *options), {path.name: path.read_bytes() for path in Path().iterdir()}

    expected, lengths = outcome(), as_long()
    assert outcome() == expected
    assert len(lengths) > 10


@pytest.mark.parametrize("mishap", ["no room", "a failed write", "ctrl-c"])
def test_a_mishap_leaves_earlier_results_as_they_were(cli, as_long, monkeypatch, mishap):
    def write(descriptor, lines):
        if os.fstat(descriptor).st_size > 50_000:
            raise KeyboardInterrupt if mishap == "ctrl-c" else OSError(5, "Input/output error")
        writing.write_all(descriptor, lines)

    as_long()
    Path("r.jsonl").write_text("old")
    monkeypatch.setattr(following, *(("room_in", lambda _: 100) if mishap == "no room" else ("write_all", write)))
    ended = cli(*RUN, *RESULTS, "--results-out", "r.jsonl", "--overwrite")
    said = {"no room": "not enough disk space", "a failed write": "Input/output error", "ctrl-c": "interrupted"}
    assert ended.status and said[mishap] in ended.err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"r.jsonl": "old"}


@pytest.fixture
def in_pieces(monkeypatch):
    """Returns what each attempt to stream came to: the start of the last piece's log, or None."""

    def begin():
        monkeypatch.setattr(blocks, "BLOCK_BYTES", blocks.FIRST_BLOCK_BYTES)
        monkeypatch.setattr(pairing, "PAIRED_TUPLES", 1)
        for name, value in ("PIECE_BYTES", 1), ("STREAMED_BYTES", 1), ("LOG_BYTES", 1), ("LOG_PER_STATE", 0):
            monkeypatch.setattr(streaming, name, value)
        starts, stream = [], streaming.stream

        def noted(*arguments):
            machine = stream(*arguments)
            starts.append(machine and machine.log.start)
            return machine

        monkeypatch.setattr(streaming, "stream", noted)
        return starts

    return begin


SUM = {"as": "sum", "match": "n", "field": "n", "reduce": "sum"}
SUMS = {
    "pipeline": "sums",
    "inputs": [{"id": "n", "writes": "n"}, {"id": "end", "writes": "end"}],
    "knots": [{"id": "sum", "strategy": "deterministic", "wind": {"collect": [SUM]}, "condition": "sum > 9"}],
    "descriptors": [{"id": "tell", "on": "sum", "action": "emit", "writes": "much"}],
    "closes": ["end"],
}
LAST_LINES = {
    "nothing": b"",
    "a bad line": b"{]\n",
    "a fault": jsonl([fact("n", {"n": "text"}, "new")]),
    "a time": b'{"kind": "domain.fact", "key": "new", "payload": {"factType": "n", "data": {"n": 10}, "at": 5}}\n',
}


@pytest.mark.parametrize("last", LAST_LINES)
def test_results_in_pieces_are_those_of_a_whole_run(cli, in_pieces, last):
    """Keys wait, close and come again across pieces."""
    random = Random(1)
    types = random.choices(["n", "end", "other"], [20, 2, 1], k=1500)
    facts = [fact(each, {"n": random.randrange(9)}, f"k{random.randrange(150)}") for each in types]
    Path("facts").write_bytes(jsonl(facts) + LAST_LINES[last])
    Path("sums.yaml").write_text(json.dumps(SUMS))

    def outcome():
        Path("r.jsonl").write_text("old")
        options = ("--skip-undeclared", "--results", "much", "--results-out", "r.jsonl", "--overwrite")
        ended = cli("run", "sums.yaml", "--facts", "facts", *options)
        return ended, {path.name: path.read_bytes() for path in Path().iterdir()}

    (ended, files), starts = outcome(), in_pieces()
    assert outcome() == (ended, files)
    assert (files["r.jsonl"] == b"old") == (last == "a bad line")
    assert starts[0] > 1500 if last == "nothing" else starts == ([] if last == "a bad line" else [None])
