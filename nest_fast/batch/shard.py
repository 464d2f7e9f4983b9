"""The second task of a batch: run one shard's facts, on one machine or on one for each key."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ..core_types import LineFormat
from ..errors import Defect, NestError
from ..io.reading import read_facts, read_pieces
from ..io.writing import write_lines
from ..readings.summary import combine, summarize_live
from ..store.names import log_name
from .folder import BatchFolder, shard_name
from .history import fed_facts, same_facts
from .job import PIECE_BYTES, Job
from .report import ShardReport, reason_of

if TYPE_CHECKING:
    from ..protocol import Facts
    from ..runtime.machine import Machine


def run_shard(job: Job, folder: BatchFolder, shard: int, shares: Sequence[Path], expected: int) -> ShardReport:
    """Finish the shard's logs from wherever they stand. A machine that fails spoils no other."""
    logs, summaries, resumed, failed = {}, [], [], {}
    fact_types: Counter[str] = Counter()
    results = None  # opened by the first machine to finish: an empty file would pass for a failed shard's results
    folder.reopen(shard)
    with ExitStack() as stack:
        for name, pieces in _histories(job, shard, shares, expected):
            path = folder.path / name
            if path.exists():
                resumed.append(name)
            try:
                machine = _run(job, path, pieces)
            except (NestError, OSError, SystemExit) as error:  # a hosted function may call sys.exit
                failed[name] = reason_of(error)
                continue
            logs[name] = os.path.getsize(path)
            summaries.append(summarize_live(machine.engine))
            fact_types.update(machine.log.count_types())
            if job.results:
                results = results or stack.enter_context(folder.new_results(shard))
                write_lines(machine.log.select(fact_type=job.results), results)
    report = ShardReport(logs, combine(summaries), dict(fact_types), resumed, failed)
    if not failed:
        folder.mark_done(shard, report, job.results)
    return report


def _histories(job: Job, shard: int, shares: Sequence[Path], expected: int) -> Iterator[tuple[str, Iterable[Facts]]]:
    """The name of each log, and its facts in pieces. The split has checked them all."""
    core = job.machine.core
    if job.per_key:
        (facts,) = _counted([read_facts(core, shares, LineFormat())], expected)
        for key, history in facts.by_key().items():
            yield log_name(key), [history]
    else:
        pieces = read_pieces(core, shares, LineFormat(), PIECE_BYTES)
        yield shard_name(shard), _counted(pieces, expected)


def _counted(pieces: Iterable[Facts], expected: int) -> Iterator[Facts]:
    """A shared folder that is slow to show another host's writes must not shorten a shard in silence."""
    found = 0
    for piece in pieces:
        found += len(piece)
        yield piece
    if found != expected:
        raise Defect(f"the split wrote {expected:,} facts for this shard, but the worker found {found:,}")


def _run(job: Job, path: Path, pieces: Iterable[Facts]) -> Machine:
    controllers = job.controllers() if callable(job.controllers) else job.controllers
    machine = job.machine(
        job.pipeline,
        store=path,
        resume=True,
        unanswered=job.unanswered,
        controllers=controllers,
        integrator=job.integrator,
        loop_limit=job.loop_limit,
    )
    with machine:
        fed = fed_facts(machine.log, job.pipeline)
        machine.settle([])
        passed = 0
        for piece in pieces:
            held = fed[passed : passed + len(piece)]
            if not same_facts(held, piece[: len(held)]):
                raise Defect("the log holds facts that are not this shard's; move it away to run the shard afresh")
            passed += len(held)
            machine.feed(piece[len(held) :])
        if passed < len(fed):
            raise Defect("the log holds more facts than this shard has; move it away to run the shard afresh")
    return machine
