"""Adding a day costs what the day does, however long the history is."""

import os
from pathlib import Path

import pytest

from tests.cli.daily import own_keys, save
from tests.commands import fact, records


def spoil_the_history(log):
    """In a place that a checkpoint's seal does not sample, so that only a reader of those lines would notice."""
    path = min(log.glob("*.jsonl*")) if log.is_dir() else log
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(status.st_size // 16)
        file.write(b"\n!" * 8)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("layout", [[], ["--segment-bytes", 200_000]], ids=["file", "segments"])
def test_adding_a_day_reads_none_of_the_history(cli, daily, layout):
    options = [*layout, "--results", "job.done", "--results-out", "new.jsonl"]
    year = [fact("job.asked", {"job": number, "note": "x" * 20_000}, f"own{number}") for number in range(300)]
    save("year.jsonl", year)
    save("day.jsonl", own_keys(300, 301, 7))
    daily("year.jsonl", options=options)
    for log in daily.logs() or sorted(daily.out.glob("shard-????")):
        spoil_the_history(log)
        assert cli("verify", log).status == 1
    assert "1 absorbed" in daily("day.jsonl", options=[*options, "--results-new"])
    assert sorted(each["key"] for each in records(Path("new.jsonl"))) == ["own300", "own301"]
