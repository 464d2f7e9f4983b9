"""The second task of a batch: run one shard's facts, on one machine or on one for each key.

A cluster may run it again at any time: after it has ended, while it runs, or after the batch has returned.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..core_types import LineFormat
from ..errors import Defect, NestError
from ..io.own_inputs import own_inputs
from ..io.reading import read_facts, read_log
from ..io.segments import stored_bytes
from ..io.writing import write_lines
from ..readings.summary import combine, summarize_live
from ..runtime.forecast import Cohort, cohorts_of
from ..store.files import Files
from ..store.fingerprints import fingerprints_of
from ..store.journal import Journal
from ..store.names import log_name
from ..store.receipts import Receipts
from ..store.sources import Piece
from .folder import BatchFolder, Note, shard_name
from .job import Job
from .report import ShardReport, reason_of
from .split import Portion

if TYPE_CHECKING:
    from ..protocol import Facts
    from ..runtime.machine import Machine


class Order(NamedTuple):
    """What one call of a batch asks of one shard."""

    shard: int
    spool: Path  # which lasts as long as the call, and so stands for it
    round: int  # of results
    pieces: list[tuple[Piece, list[Portion]]]  # of the sources, each with the shard's portions of it
    may_lack_records: bool  # the folder is from before logs had a record of sources
    until: int | None  # the time up to which deadlines pass
    latest_time: int | None  # in the whole input


class _History(NamedTuple):
    facts: Facts
    pieces: list[Piece]


def run_shard(job: Job, folder: BatchFolder, order: Order) -> ShardReport:
    """Finish the shard's logs from wherever they stand. A machine that fails spoils no other."""
    with folder.turn(order.shard):
        note = folder.note(order.shard)
        if note.call == order.spool.name and note.report:
            return note.report
        if not order.spool.exists():
            raise Defect("the batch that asked for this shard has ended")
        histories = _histories(job, order, note.names)
        if job.per_key and set(histories) != set(note.names):  # so that no log is forgotten after a crash
            folder.write_note(order.shard, note._replace(names=list(histories), report=None))
        finished = folder.finished_sizes(order.shard)
        sizes = {name: stored_bytes(path) for name in histories if (path := folder.path / name).exists()}
        report = _run_all(job, folder, order, histories, adopts=order.may_lack_records and not note.pieces)
        report.resumed.extend(name for name, size in sizes.items() if finished.get(name) != size)
        pieces = note.pieces if report.failed else sorted({*note.pieces, *(piece.id for piece, _ in order.pieces)})
        since = order.round if job.results_new else None
        pipeline = job.pipeline.fingerprint if job.upgrade else note.upgraded_to
        note = Note(list(histories), pieces, order.spool.name, report, job.results, since, pipeline)
        folder.write_note(order.shard, note)
        return report


def fingerprints_fed(job: Job, paths: Sequence[Path]) -> bytes:
    """Of all that these logs were fed."""
    core, pipeline = job.machine.core, job.pipeline
    registrations = [record["payload"] for record in pipeline.records]
    logs = (read_log(core, path) for path in paths)
    return b"".join(core.fingerprints(own_inputs(core, log[:], pipeline.input_types, registrations)) for log in logs)


def cohorts_in(job: Job, paths: Sequence[Path]) -> list[Cohort]:
    return cohorts_of(job.machine.core, map(str, paths), job.pipeline)


def _histories(job: Job, order: Order, known: Sequence[str]) -> dict[str, _History]:
    """For the name of each log, the facts that it is given. The split has checked them all."""
    core = job.machine.core
    facts = read_facts(core, [portion.lines for _, portions in order.pieces for portion in portions], LineFormat())
    counts = [sum(portion.facts for portion in portions) for _, portions in order.pieces]
    if len(facts) != sum(counts):  # a shared folder that is slow to show another host's writes
        raise Defect(f"the split wrote {sum(counts):,} facts for this shard, but the worker found {len(facts):,}")
    pieces = _placed([(piece, count) for (piece, _), count in zip(order.pieces, counts, strict=True)])
    if not job.per_key:
        return {shard_name(order.shard): _History(facts, pieces)}
    counted: defaultdict[str | None, list[tuple[Piece, int]]] = defaultdict(list)
    for piece in pieces:
        for key, history in facts[piece.start : piece.stop].by_key().items():
            counted[key].append((piece, len(history)))
    given = {log_name(key): _History(history, _placed(counted[key])) for key, history in facts.by_key().items()}
    return {name: _History(facts[:0], []) for name in known} | given


def _placed(pieces: Sequence[tuple[Piece, int]]) -> list[Piece]:
    stops = accumulate(count for _, count in pieces)
    return [piece._replace(start=stop - count, stop=stop) for (piece, count), stop in zip(pieces, stops, strict=True)]


def _run_all(job: Job, folder: BatchFolder, order: Order, histories: dict[str, _History], adopts: bool) -> ShardReport:
    report = ShardReport.empty()
    summaries, fact_types, sync_seconds = [], Counter[str](), 0.0
    deadlines, given = [], 0
    results = None  # opened by the first machine to finish: an empty file would pass for a failed shard's results
    with ExitStack() as stack:
        for name, history in histories.items():
            path = folder.path / name
            try:
                machine, since = _run(job, path, history, order, adopts, report)
            except (NestError, OSError, SystemExit) as error:  # a hosted function may call sys.exit
                report.failed[name] = reason_of(error)
                continue
            report.logs[name] = (stored_bytes(path), since)
            summaries.append(summarize_live(machine.engine))
            if (deadline := machine.engine.next_deadline()) is not None:
                deadlines.append(deadline)
                if order.latest_time is not None:  # and not the latest on this log, which depends on the shards
                    summaries[-1] = summaries[-1]._replace(overdue=machine.engine.count_deadlines(order.latest_time))
            report.rule_counts.update(machine.engine.rule_counts())
            sync_seconds += machine.store.sync_seconds if machine.store else 0
            fact_types.update(machine.engine.counters().types)
            if job.results:
                results = results or stack.enter_context(folder.new_results(order.shard))
                write_lines(view := machine.log[since:].select(fact_type=job.results), results)
                given += len(view)
    return report._replace(
        summary=combine(summaries),
        fact_types=dict(fact_types),
        sync_seconds=sync_seconds,
        next_deadline=min(deadlines, default=None),
        results=given,
    )


def _run(
    job: Job, path: Path, history: _History, order: Order, adopts: bool, report: ShardReport
) -> tuple[Machine, int]:
    """The closed machine, and the offset where its results start."""
    machine = job.machine(
        job.pipeline,
        store=path,
        resume=True,
        upgrade=job.upgrade,
        controllers=job.new_controllers(),
        integrator=job.integrator,
        loop_limit=job.loop_limit,
        sync=job.sync,
        segments=job.segments,
        segment_bytes=job.segment_bytes,
    )
    files = Files.of(path)
    with machine, Journal(files.sources, like=files.anchor, fresh=not machine.recovery, sync=job.sync) as journal:
        receipts = Receipts(journal, machine, order.round)
        if job.results_new:
            receipts.require_from(receipts.since, "the results that are still to be given")
        lost = bool(receipts.unrecorded) and not receipts.is_recorded and not adopts
        pieces = [piece._replace(inherited=True) for piece in history.pieces] if lost else history.pieces
        receipts.compare(pieces, fingerprints_of(machine.core, history.facts))
        if (receipts.strays and not adopts) or (lost and not pieces):
            raise Defect(
                "the log holds facts that are not this shard's, of the sources given. "
                "Give every source again; or move the log away, to run the shard afresh"
            )
        for piece in pieces:
            report.fed[piece.id] = report.fed.get(piece.id, 0) + receipts.lacking(piece)
        faults = receipts.feed(history.facts, job.unanswered, until=order.until, retry=job.retry_failed)
        report.faults.update({fault.key: str(fault) for fault in faults})
    return machine, receipts.since if job.results_new else 0
