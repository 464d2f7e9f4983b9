"""The results of every shard, gathered in one file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..io.results import write_results
from ..store.deliveries import Deliveries
from ..store.stored import StoredLog
from .job import Job

if TYPE_CHECKING:
    from ..protocol import LogView

ResultsOut = str | os.PathLike[str] | Callable[[Iterable["LogView"]], object]  # a file, or a function that takes them


class _Results:
    """A view for each log, read afresh each time, so that only one log is in memory."""

    def __init__(self, job: Job, logs: Mapping[Path, int]) -> None:
        self._job = job
        self._logs = logs

    def __iter__(self) -> Iterator[LogView]:
        for path, since in self._logs.items():
            yield StoredLog(self._job.machine.core, path).load_from(since).select(fact_type=self._job.results)


def gather_results(job: Job, logs: Mapping[Path, int], out: ResultsOut, deliveries: Deliveries) -> str | None:
    """`logs` says where the results of each start. Returns where earlier results were moved, if they were."""
    results, previous = _Results(job, logs), None
    if callable(out):
        out(results)
        return None
    if job.results_new:
        previous = deliveries.make_way(os.fspath(out), for_any=any(results))
    write_results(results, out)
    return previous
