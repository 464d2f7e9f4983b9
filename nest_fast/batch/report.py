"""What became of a batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

from ..core_types import RuleCounts
from ..errors import Defect
from ..readings.summary import Summary, combine
from ..rules.defects import raised
from ..rules.wording import counted, key_label

BatchProgress = Callable[[str, int, int], None]  # a stage, its tasks that are done, and all of them

NAMED_FAILURES = 20


class ShardReport(NamedTuple):
    """One shard: one machine, or in a per-key batch a machine for each of its keys."""

    logs: dict[str, tuple[int, int]]  # by the name of each finished log: its size, and where its results start
    summary: Summary
    fact_types: dict[str, int]
    failed: dict[str, str]  # why, by the name of the log
    # What one task did, as opposed to how the shard stands:
    resumed: list[str]  # logs that were found half done
    faults: dict[str | None, str]  # why, by key
    fed: dict[str, int]  # facts, by the piece of a source
    rule_counts: RuleCounts
    sync_seconds: float = 0
    next_deadline: int | None = None  # which is part of how the shard stands
    results: int = 0  # in its results file; likewise

    @classmethod
    def empty(cls) -> ShardReport:
        return cls({}, combine([]), {}, {}, [], {}, {}, Counter())

    def standing(self) -> ShardReport:
        return self.empty()._replace(
            logs=self.logs,
            summary=self.summary,
            fact_types=self.fact_types,
            next_deadline=self.next_deadline,
            results=self.results,
        )

    def to_json(self) -> dict[str, Any]:
        pairs = {"faults": [*self.faults.items()], "rule_counts": [*self.rule_counts.items()]}
        return self._asdict() | {"summary": self.summary._asdict()} | pairs

    @classmethod
    def from_json(cls, members: dict[str, Any]) -> ShardReport:
        report = cls(**members)
        counts = Counter({tuple(name): count for name, count in members["rule_counts"]})
        return report._replace(
            summary=Summary(**members["summary"]), faults=dict(members["faults"]), rule_counts=counts
        )


class SourceReport(NamedTuple):
    name: str
    facts: int
    fed: int  # by this call; the rest were passed over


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
    faults: dict[str | None, str]  # why, by key; their shards went on
    rule_counts: RuleCounts  # of what this call wound
    sync_seconds: float  # of the shard that waited longest for the disk
    sources: list[SourceReport]
    unfinished_sources: list[str]  # that an earlier call was feeding when it stopped, and this one was not given
    previous: str | None = None  # where the last results were moved, since none were new
    latest_time: int | None = None  # in the input, if the pipeline has deadlines; `summary.overdue` is counted at it
    results: int = 0  # that the shards' results files hold


class BatchError(Defect):
    """Some shards or keys failed. The others are finished, and `report` covers them."""

    def __init__(self, report: BatchReport) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        failed, faults = self.report.failed, self.report.faults
        again = "running the batch again finishes only what is missing"
        lines = _listed(f"{counted(len(failed), 'machine')} failed; {again}", list(failed.items()))
        keys = [(f"key {key_label(key)}", cause) for key, cause in faults.items()]
        return "\n".join(lines + _listed(f"{counted(len(keys), 'key')} met a fault, and the other keys went on", keys))


def _listed(title: str, reasons: list[tuple[str, str]]) -> list[str]:
    lines = [f"  {name}: {reason}" for name, reason in reasons[:NAMED_FAILURES]]
    if len(reasons) > NAMED_FAILURES:
        lines.append(f"  and {len(reasons) - NAMED_FAILURES:,} more")
    return [title, *lines] if lines else []


def reason_of(error: BaseException) -> str:
    if isinstance(error, CancelledError):  # which has no message
        return "its task was cancelled; a cluster does that when it shuts down or is lost"
    return str(error) if isinstance(error, Defect) else raised(error)
