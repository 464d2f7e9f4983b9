"""A batch from end to end: split the input once, tie the folder to it, and run the shards that are missing."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, as_completed, wait
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import Defect, LogFormatError, NestError, UsageError
from ..readings.summary import combine
from ..runtime.membrane import check_policy
from .folder import BatchFolder, shard_name
from .inputs import MAX_SHARDS, InputFile, cut, default_shards, gather
from .job import Job
from .report import BatchError, BatchReport, Progress, ShardReport, reason_of
from .shard import run_shard
from .split import Split, share_path, split_part

if TYPE_CHECKING:
    from ..io.blocks import Source
    from ..protocol import StrPath


def run_batch(
    job: Job,
    sources: Source | Iterable[Source],
    out: StrPath,
    *,
    shards: int | None,
    executor: Executor | None,
    workers: int | None,
    progress: Progress | None,
) -> BatchReport:
    _check(job, shards, executor, workers)
    progress = progress or (lambda stage, done, total: None)
    folder = BatchFolder(Path(out).absolute())
    with folder.claimed() as spool, _executor(executor, workers) as executor:
        inputs = gather(sources, spool)
        if shards is None or job.per_key:
            shards = default_shards(inputs, job.per_key)
        plan = {"pipeline": job.pipeline.fingerprint, "per_key": job.per_key, "shards": shards}
        folder.check(plan)
        job = job._replace(results=job.results or folder.result_types())  # results never fall behind their logs
        done = _finished_shards(job, folder, shards)
        missing = frozenset(range(shards)).difference(done)
        splits = _split(job, inputs, shards, missing, spool, executor, progress)

        facts = sum(sum(split.facts.values()) for split in splits)
        digest = hashlib.sha256(b"".join(split.digest for split in splits)).hexdigest()
        notes = {"pipeline_id": job.pipeline.id, "files": [each.name for each in inputs], "facts": facts}
        folder.tie({**plan, "input": digest}, {**notes, "results": job.results})
        ran = _run_shards(job, folder, sorted(missing), splits, spool, executor, progress)

    reports = [report for _, report in sorted((done | ran).items())]
    batch = BatchReport(
        logs=[str(Path(out, name)) for report in reports for name in report.logs],
        summary=combine(report.summary for report in reports if report.logs),
        fact_types=_total(report.fact_types for report in reports),
        facts=facts,
        skipped=_total(split.skipped for split in splits),
        shards=shards,
        per_key=job.per_key,
        already_done=sum(len(report.logs) for report in done.values()),
        resumed=[name for report in reports for name in report.resumed],
        failed={name: reason for report in reports for name, reason in report.failed.items()},
    )
    if batch.failed:
        raise BatchError(batch)
    return batch


def _check(job: Job, shards: int | None, executor: Executor | None, workers: int | None) -> None:
    if shards is not None and not (isinstance(shards, int) and 1 <= shards <= MAX_SHARDS):
        raise UsageError(f"shards must be a whole number from 1 to {MAX_SHARDS:,}, not {shards!r}")
    if workers is not None and not (isinstance(workers, int) and workers >= 1):
        raise UsageError(f"workers must be a whole number from 1, not {workers!r}")
    if workers is not None and executor is not None:
        raise UsageError("give `workers` or `executor`, not both")
    if executor is not None and not isinstance(executor, Executor):
        raise UsageError("`executor` must be a concurrent.futures.Executor; a Dask client has `get_executor()`")
    check_policy(job.unanswered)


def _executor(given: Executor | None, workers: int | None) -> AbstractContextManager[Executor]:
    if given is not None:
        return nullcontext(given)
    from .workers import LocalWorkers

    return LocalWorkers(workers)


def _finished_shards(job: Job, folder: BatchFolder, shards: int) -> dict[int, ShardReport]:
    """A shard with unanswered intentions is opened again when the caller says what to do with them."""
    return {
        shard: report
        for shard in range(shards)
        if (report := folder.done(shard, job.results)) and (job.unanswered == "keep" or not report.summary.unanswered)
    }


def _split(
    job: Job,
    inputs: Sequence[InputFile],
    shards: int,
    wanted: frozenset[int],
    spool: Path,
    executor: Executor,
    progress: Progress,
) -> list[Split]:
    futures = [
        executor.submit(split_part, job, sources, part, shards, wanted, spool)
        for part, sources in enumerate(cut(inputs))
    ]
    splits: list[Split] = []
    try:
        for future in futures:  # in order, so that the first bad line is the one reported
            splits.append(future.result())
            progress("splitting", len(splits), len(futures))
    except LogFormatError as error:
        wait([future for future in futures if not future.cancel()])  # they write into the spool
        names = {each.path: each.name for each in inputs}
        raise LogFormatError(names[error.file], error.line, error.cause) from None
    except (NestError, OSError):
        raise
    except Exception as error:  # the executor's own, such as a lost cluster or a job that does not pickle
        raise Defect(f"a worker could not split the input: {reason_of(error)}") from error
    finally:
        for future in futures:
            future.cancel()
    return splits


def _run_shards(
    job: Job,
    folder: BatchFolder,
    shards: Sequence[int],
    splits: Sequence[Split],
    spool: Path,
    executor: Executor,
    progress: Progress,
) -> dict[int, ShardReport]:
    futures = {}
    reports: dict[int, ShardReport] = {}
    try:
        for shard in shards:
            counts = {part: split.facts[shard] for part, split in enumerate(splits) if shard in split.facts}
            if counts or not job.per_key:
                shares = [share_path(spool, shard, part) for part in counts]
                futures[executor.submit(run_shard, job, folder, shard, shares, sum(counts.values()))] = shard
        for future in as_completed(futures):
            shard = futures[future]
            try:
                reports[shard] = future.result()
            except Exception as error:
                name = f"the keys of shard {shard}" if job.per_key else shard_name(shard)
                reports[shard] = ShardReport({}, combine([]), {}, [], {name: reason_of(error)})
            progress("running shards", len(reports), len(futures))
    finally:
        for future in futures:
            future.cancel()
    return reports


def _total(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for count in counts:
        total.update(count)
    return dict(total)
