"""A batch from end to end: split the input once, see what is new in it, and run the shards that lack any."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future, as_completed, wait
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import Defect, LogFormatError, NestError, UsageError
from ..io.rejects import Rejects, taking
from ..readings.summary import combine
from ..runtime.forecast import Forecast, merged
from ..runtime.leftovers import check_policy
from ..runtime.steps import check_results
from ..store.deliveries import Deliveries
from ..store.fingerprints import SIZE, joined
from ..store.journal import Journal
from ..store.sources import Admitted, KnownSources, Piece, Source, sources_in
from .folder import ELSEWHERE, UNRECORDED_FORMAT, BatchFolder, Note, shard_name
from .inputs import MAX_SHARDS, cut, default_shards, gather
from .job import Job
from .report import BatchError, BatchProgress, BatchReport, ShardReport, SourceReport, reason_of
from .results import ResultsOut, gather_results
from .shard import Order, cohorts_in, fingerprints_fed, run_shard
from .split import Portion, Split, fingerprints_path, split_part

if TYPE_CHECKING:
    from ..io.reading import Formatted
    from ..protocol import StrPath

Result = TypeVar("Result")

SLIGHT_BYTES = 4 << 20  # of input, which is done before a worker would have started
LOGS_IN_A_TASK = 256  # of single keys, when they are only read


def run_batch(
    job: Job,
    sources: Sequence[Formatted],
    out: StrPath,
    *,
    shards: int | None,
    resume: bool,
    skip: int | None,
    rejects: Rejects | None,
    results_out: ResultsOut | None,
    executor: Executor | None,
    workers: int | None,
    progress: BatchProgress | None,
) -> BatchReport:
    _check(job, shards, skip, executor, workers)
    folder = BatchFolder(Path(out).absolute())
    with folder.claimed() as spool:
        manifest = folder.manifest()
        job = job._replace(results=job.results or manifest.get("results", []))  # results never fall behind their logs
        if (job.results_new or results_out) and not job.results:
            raise UsageError("--results-out and --results-new need --results TYPE")
        is_recorded = manifest.get("format", UNRECORDED_FORMAT) != UNRECORDED_FORMAT
        with Journal(str(folder.sources), fresh=not is_recorded, sync=job.sync) as journal:
            known, deliveries = KnownSources(journal), Deliveries(journal, job.results)
            if executor is None and workers is None and _is_slight(job, sources, shards or manifest.get("shards")):
                executor = _InPlace()
            with _executor(executor, workers) as executor:
                call = _Call(job, folder, spool, executor, progress or (lambda stage, done, total: None))
                call.split(sources, manifest, shards, rejects)
                call.admit(known, journal, manifest, resume, skip)
                report = call.run(known, deliveries.round, out)
            if not report.failed:
                if results_out is not None:
                    report = report._replace(previous=gather_results(job, call.logs, results_out, deliveries))
                folder.clear_leftovers()  # now, so that the note of delivery is the last thing done
                deliveries.finish()
                journal.write(durably=False)
    if report.failed or report.faults:
        raise BatchError(report)
    return report


class _Call:
    """One call's three stages, in order."""

    def __init__(self, job: Job, folder: BatchFolder, spool: Path, executor: Executor, progress: BatchProgress) -> None:
        self._job = job
        self._folder = folder
        self._spool = spool
        self._executor = executor
        self._progress = progress

    def split(
        self, sources: Sequence[Formatted], manifest: dict[str, Any], shards: int | None, rejects: Rejects | None
    ) -> None:
        job = self._job
        with taking(rejects) as reject:
            self._inputs = gather(job.machine.core, sources, self._spool, reject)
            if shards is None or job.per_key:
                shards = int(manifest.get("shards") or default_shards(self._inputs, job.per_key))
            self._shards = shards
            self._ties = {"pipeline": job.pipeline.fingerprint, "per_key": job.per_key, "shards": shards}
            is_upgrade = job.upgrade and manifest
            self._folder.check({**manifest, "pipeline": self._ties["pipeline"]} if is_upgrade else manifest, self._ties)
            if job.upgrade is True and manifest.get("pipeline") != self._ties["pipeline"]:
                self._judge_upgrade()
            self._parts = cut(self._inputs)
            self._splits = self._split_parts(dict.fromkeys(range(len(self._parts)), ()))
            times = (split.latest_time for split in self._splits if split.latest_time is not None)
            self._latest_time = max(times, default=None)
            self._until = self._latest_time if job.until == "end" else job.until
            if reject:
                for each in (each for split in self._splits for each in split.rejects):
                    reject(each._replace(file=self._named(each.file)))

    def admit(
        self, known: KnownSources, journal: Journal, manifest: dict[str, Any], resume: bool, skip: int | None
    ) -> None:
        """Judge the sources, and record them durably before any log changes."""
        job, path = self._job, self._folder.path
        is_old = manifest.get("format") == UNRECORDED_FORMAT
        if len(known) < manifest.get("sources", 0):
            raise UsageError(f"{self._folder.sources} is missing or damaged, so what was fed is not known; {ELSEWHERE}")
        if is_old:
            fed = self._each(fingerprints_fed, [(job, logs) for logs in self._log_groups()], "reading")
            known.add_unrecorded(joined(fed, sum(map(len, fed)) // SIZE))
        sources = self._sources()
        self._admitted = known.admit(sources, skip)
        is_other = any(source.is_new for source in self._admitted)
        if is_old:  # where a log may not yet have been fed anything
            is_other = sum(source.facts for source in self._admitted) != manifest.get("facts") or (
                is_other and any(fed)
            )
        if manifest and is_other and not resume:
            raise UsageError(
                f"{path} holds a batch with another input; add --resume to add this one to it, or {ELSEWHERE}"
            )
        journal.write()
        self._may_lack_records = is_old or manifest.get("began_unrecorded", False)
        notes = {"pipeline_id": job.pipeline.id, "sources": len(known), "results": job.results}
        self._folder.write_manifest(self._ties | notes | ({"began_unrecorded": True} if self._may_lack_records else {}))

    def run(self, known: KnownSources, round_: int, out: StrPath) -> BatchReport:
        notes = {shard: self._folder.note(shard) for shard in range(self._shards)}
        pieces = [piece for source in self._admitted for piece in source.pieces]
        done = {
            shard: note.report.standing()
            for shard, note in notes.items()
            if note.report and self._is_done(shard, note, round_)
        }
        whole = {shard: set(note.pieces) if shard in done else set() for shard, note in notes.items()}
        portions = self._portions([piece for piece in pieces if any(piece.id not in each for each in whole.values())])
        orders = []
        for shard in notes:
            if lacking := [piece for piece in pieces if piece.id not in whole[shard]]:
                done.pop(shard, None)
            if shard not in done:
                self._set_results_aside(shard, notes[shard], round_)
                given = [(piece, portions[piece.id].get(shard, [])) for piece in lacking]
                orders.append(
                    Order(shard, self._spool, round_, given, self._may_lack_records, self._until, self._latest_time)
                )
        reports = [report for _, report in sorted((done | self._run_shards(orders)).items())]

        self.logs = {self._folder.path / name: since for each in reports for name, (_, since) in each.logs.items()}
        fed = _total(report.fed for report in reports)
        held = set.intersection(*({*note.pieces, *(piece.id for piece in pieces)} for note in notes.values()))
        return BatchReport(
            logs=[str(Path(out, name)) for report in reports for name in report.logs],
            summary=combine(report.summary for report in reports if report.logs),
            fact_types=_total(report.fact_types for report in reports),
            facts=sum(source.facts for source in self._admitted),
            skipped=_total([each.skipped for each in self._inputs] + [each.skipped for each in self._splits]),
            shards=self._shards,
            per_key=self._job.per_key,
            already_done=sum(len(report.logs) for report in done.values()),
            resumed=[name for report in reports for name in report.resumed],
            failed={name: reason for report in reports for name, reason in report.failed.items()},
            faults={key: cause for each in reports for key, cause in each.faults.items()},
            sync_seconds=max((report.sync_seconds for report in reports), default=0),
            rule_counts=sum((report.rule_counts for report in reports), Counter()),
            sources=[_source_report(source, fed) for source in self._admitted],
            unfinished_sources=known.names(known.pieces() - held),
            latest_time=self._latest_time,
            results=sum(report.results for report in reports),
        )

    def _log_groups(self) -> list[list[Path]]:
        logs, step = sorted(self._folder.path.glob("*.jsonl")), LOGS_IN_A_TASK if self._job.per_key else 1
        return [logs[at : at + step] for at in range(0, len(logs), step)]

    def _judge_upgrade(self) -> None:
        """For all the logs before any changes, so that a refusal leaves none upgraded."""
        job = self._job
        found = self._each(cohorts_in, [(job, logs) for logs in self._log_groups()], "reading")
        cohorts = merged(cohort for cohorts in found for cohort in cohorts)
        Forecast(job.pipeline, cohorts, job.new_controllers()).check(str(self._folder.path))

    def _sources(self) -> list[Source]:
        counts = [0] * len(self._inputs)
        for split in self._splits:
            for stretch in split.stretches:
                counts[stretch.source] += stretch.facts
        parts = (fingerprints_path(self._spool, part).read_bytes() for part in range(len(self._splits)))
        fingerprints = joined(parts, sum(counts))
        if len(fingerprints) != sum(counts):
            raise Defect(f"the split read {sum(counts):,} facts, but the folder shows {len(fingerprints):,}")
        return sources_in(fingerprints, [(each.name, count) for each, count in zip(self._inputs, counts, strict=True)])

    def _is_done(self, shard: int, note: Note, round_: int) -> bool:
        """A shard with unanswered intentions is opened again, unless they are all to be kept.

        So is one with a deadline to pass or to count as overdue, and one that may have something to retry.
        """
        job, report = self._job, note.report
        if report is None or report.failed or not self._folder.is_as_noted(report):
            return False
        if job.upgrade and note.upgraded_to != self._ties["pipeline"]:
            return False
        if job.segments and not all((self._folder.path / name).is_dir() for name in report.logs):
            return False
        if job.unanswered != "keep" and report.summary.unanswered:
            return False
        if job.retry_failed and (report.summary.unanswered or report.summary.failures):
            return False
        times = [time for time in (self._until, self._latest_time) if time is not None]
        due = report.next_deadline is not None and any(report.next_deadline <= time for time in times)
        if due or (times and report.summary.overdue):
            return False
        asked = job.results, round_ if job.results_new else None
        return not (job.results and report.logs) or (
            asked == (note.results, note.round) and self._folder.results(shard).exists()
        )

    def _set_results_aside(self, shard: int, note: Note, round_: int) -> None:
        """They would pass for this call's if the shard failed. Those of one round alone are not made again."""
        results = self._folder.results(shard)
        if results.exists() and results.stat().st_size and note.round not in (None, round_):
            previous = results.parent.with_suffix(".previous")
            previous.mkdir(exist_ok=True)
            results.replace(previous / results.name)
        results.unlink(missing_ok=True)

    def _portions(self, pieces: Sequence[Piece]) -> dict[str, dict[int, list[Portion]]]:
        """Of each piece, for each shard. A part in which one begins or ends is split again, with a cut there."""
        sizes = [sum(stretch.facts for stretch in split.stretches) for split in self._splits]
        part_starts = list(accumulate(sizes, initial=0))
        edges = set(accumulate((each.facts for split in self._splits for each in split.stretches), initial=0))
        cuts = defaultdict[int, list[int]](list)
        for edge in sorted({edge for piece in pieces for edge in (piece.start, piece.stop)} - edges):
            part = bisect_left(part_starts, edge) - 1
            cuts[part].append(edge - part_starts[part])
        for part, split in zip(cuts, self._split_parts(cuts), strict=True):
            if split.checksum != self._splits[part].checksum:
                raise Defect(f"{self._inputs[split.stretches[0].source].name} changed while it was being read")
            self._splits[part] = split

        stretches = [stretch for split in self._splits for stretch in split.stretches]
        starts = list(accumulate((stretch.facts for stretch in stretches), initial=0))
        portions: dict[str, dict[int, list[Portion]]] = {piece.id: {} for piece in pieces}
        for piece in pieces:
            for stretch in stretches[bisect_left(starts, piece.start) : bisect_left(starts, piece.stop)]:
                for shard, portion in stretch.portions.items():
                    portions[piece.id].setdefault(shard, []).append(portion)
        return portions

    def _split_parts(self, cuts: Mapping[int, Sequence[int]]) -> list[Split]:
        tasks = [(self._job, self._parts[part], part, self._shards, self._spool, cuts[part]) for part in cuts]
        try:
            return self._each(split_part, tasks, "splitting")
        except LogFormatError as error:
            raise LogFormatError(self._named(error.file), error.line, error.cause, error.unit) from None

    def _named(self, place: str) -> str:
        """As the user knows it. A worker says a path, or for a stored log some words and then a path."""
        return next(
            (place.removesuffix(each.path) + each.name for each in self._inputs if place.endswith(each.path)), place
        )

    def _each(self, task: Callable[..., Result], arguments: Sequence[tuple[Any, ...]], stage: str) -> list[Result]:
        futures = [self._executor.submit(task, *each) for each in arguments]
        results: list[Result] = []
        try:
            for future in futures:  # in order, so that the first bad line is the one reported
                results.append(future.result())
                self._progress(stage, len(results), len(futures))
        except (NestError, OSError, ImportError):
            wait([future for future in futures if not future.cancel()])  # they write into the spool
            raise
        except Exception as error:  # the executor's own, such as a lost cluster or a job that does not pickle
            raise Defect(f"a worker failed at {stage} the input: {reason_of(error)}") from error
        finally:
            for future in futures:
                future.cancel()
        return results

    def _run_shards(self, orders: Sequence[Order]) -> dict[int, ShardReport]:
        futures = {}
        reports: dict[int, ShardReport] = {}
        try:
            for order in orders:
                futures[self._executor.submit(run_shard, self._job, self._folder, order)] = order.shard
            for future in as_completed(futures):
                shard = futures[future]
                try:
                    reports[shard] = future.result()
                except Exception as error:
                    name = f"the keys of shard {shard}" if self._job.per_key else shard_name(shard)
                    reports[shard] = ShardReport.empty()._replace(failed={name: reason_of(error)})
                self._progress("running shards", len(reports), len(futures))
        finally:
            for future in futures:
                future.cancel()
        return reports


def _check(job: Job, shards: int | None, skip: int | None, executor: Executor | None, workers: int | None) -> None:
    if shards is not None and not (isinstance(shards, int) and 1 <= shards <= MAX_SHARDS):
        raise UsageError(f"shards must be a whole number from 1 to {MAX_SHARDS:,}, not {shards!r}")
    if skip is not None and not (isinstance(skip, int) and skip >= 0):
        raise UsageError(f"skip must be a whole number, not {skip!r}")
    if workers is not None and not (isinstance(workers, int) and workers >= 1):
        raise UsageError(f"workers must be a whole number from 1, not {workers!r}")
    if workers is not None and executor is not None:
        raise UsageError("give `workers` or `executor`, not both")
    if executor is not None and not isinstance(executor, Executor):
        raise UsageError("`executor` must be a concurrent.futures.Executor; a Dask client has `get_executor()`")
    if job.upgrade not in (False, True, "force"):
        raise UsageError(f'upgrade must be True or "force", not {job.upgrade!r}')
    check_policy(job.unanswered)
    check_results(job.pipeline, job.results)


def _is_slight(job: Job, sources: Sequence[Formatted], shards: int | None) -> bool:
    """Whether it is one small shard, and runs no code that could take the caller's process down."""
    if shards not in (None, 1) or job.per_key or job.controllers or job.integrator or job.pipeline.strategies:
        return False
    paths = [each.source for each in sources if isinstance(each.source, str | os.PathLike) and each.source != "-"]
    are_files = len(paths) == len(sources) and all(map(os.path.isfile, paths))
    return are_files and sum(map(os.path.getsize, paths)) <= SLIGHT_BYTES


class _InPlace(Executor):
    def submit(self, task: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future = Future[Result]()
        try:
            future.set_result(task(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def _executor(given: Executor | None, workers: int | None) -> AbstractContextManager[Executor]:
    if given is not None:
        return nullcontext(given)
    from .workers import LocalWorkers

    return LocalWorkers(workers)


def _source_report(source: Admitted, fed: Mapping[str, int]) -> SourceReport:
    """A task that was run again counts only what was left for it, so a new piece is not counted by the shards."""
    last = source.pieces[-1] if source.is_new else None
    counts = (piece.stop - piece.start if piece is last else fed.get(piece.id, 0) for piece in source.pieces)
    return SourceReport(source.name, source.facts, sum(counts))


def _total(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for count in counts:
        total.update(count)
    return dict(total)
