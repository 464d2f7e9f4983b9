"""`--resume --retry-failed`, for a log and for a batch."""

from pathlib import Path

import pytest

from tests.cli.daily import own_keys, save
from tests.commands import calls


@pytest.mark.parametrize("files", [(), ("day",), ("day", "next")])
def test_what_failed_or_was_left_unanswered_is_tried_once_more(daily, nest, files):
    save("day", own_keys(*range(6)))
    save("next", own_keys(6))
    for job in (1, 2):
        Path(f"trap-{job}").write_text("refuse")
    daily.stopped_at(5, "day")
    daily("day")
    assert calls(Path()) == [0, 1, 2, 3, 4, 5] and nest.summarize(daily.out).unfinished
    for _ in range(2):
        daily(*files, options=["--retry-failed"])
        assert calls(Path()) == [0, 1, 1, 2, 2, 3, 4, 5, 5, *[6] * ("next" in files)]
    assert not nest.summarize(daily.out).unfinished and not nest.verify(daily.out)
    daily("day", "next")
    assert daily.fed() == list(range(7))
    for reading in ("summary", "trace", "growth"):
        assert daily.cli(reading, daily.out).status == 0


def test_it_needs_a_resume_and_no_other_decision(daily):
    save("day", own_keys(0))
    assert "goes with --resume" in daily("day", options=["--retry-failed"], status=2)
    daily("day")
    assert "cannot go with" in daily(options=["--retry-failed", "--unanswered", "keep"], status=2)
