"""What became of a batch."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import NamedTuple

from ..errors import Defect
from ..readings.summary import Summary
from ..readings.wording import counted

Progress = Callable[[str, int, int], None]  # a stage, its tasks that are done, and all of them

NAMED_FAILURES = 20


class ShardReport(NamedTuple):
    """One shard: one machine, or in a per-key batch a machine for each of its keys."""

    logs: dict[str, int]  # the name and size of each finished log
    summary: Summary
    fact_types: dict[str, int]
    resumed: list[str]  # logs that were found half done
    failed: dict[str, str]  # why, by the name of the log


class BatchReport(NamedTuple):
    """The counters cover every finished log, whether this call wrote it or an earlier one."""

    logs: list[str]  # paths of the finished logs
    summary: Summary
    fact_types: dict[str, int]  # facts on the logs, by type
    facts: int  # taken from the input
    skipped: dict[str, int]  # lines of undeclared types, by type
    shards: int
    per_key: bool
    already_done: int  # logs of shards that an earlier call finished
    resumed: list[str]  # names of the logs that were found half done
    failed: dict[str, str]  # why, by the name of the log or shard


class BatchError(Defect):
    """Some shards failed. The others are finished, and `report` covers them."""

    def __init__(self, report: BatchReport) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        failed = self.report.failed
        lines = [f"{counted(len(failed), 'machine')} failed; running the batch again finishes only what is missing"]
        lines += [f"  {name}: {reason}" for name, reason in list(failed.items())[:NAMED_FAILURES]]
        if len(failed) > NAMED_FAILURES:
            lines.append(f"  and {len(failed) - NAMED_FAILURES:,} more")
        return "\n".join(lines)


def reason_of(error: BaseException) -> str:
    if isinstance(error, CancelledError):  # which has no message
        return "its task was cancelled; a cluster does that when it shuts down or is lost"
    return str(error) if isinstance(error, Defect) else f"{type(error).__name__}: {error}"
