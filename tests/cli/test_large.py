"""A long run writes as it goes. Here a few hundred facts count as long."""

import os
from pathlib import Path

import pytest

from nest_fast.cli import run
from nest_fast.io import following, writing
from nest_fast.runtime import feeding
from tests.commands import FIRST_DAY, FLIGHTS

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
