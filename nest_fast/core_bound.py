"""The public functions that need a core, written once for both namespaces."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, ClassVar

from .limits import DEFAULT_LOOP_LIMIT
from .readings import DIGEST_KEYS, GROWTH_KEYS, SUMMARY_ENTRIES

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping
    from concurrent.futures import Executor
    from datetime import datetime
    from types import EllipsisType
    from typing import Literal

    from .authoring.pipeline import Pipeline
    from .batch.job import Controllers
    from .batch.report import BatchProgress, BatchReport
    from .batch.results import ResultsOut
    from .io.blocks import Source
    from .io.reading import Sources
    from .io.rejects import Rejects
    from .protocol import Core, Integrator, Log, Strategy, StrPath
    from .readings.digest import Digest
    from .readings.growth import Growth
    from .readings.opening import Logs, Named
    from .readings.summary import Summary
    from .readings.verify import Finding
    from .runtime.leftovers import Unanswered
    from .runtime.upgrading import Upgrade
    from .store.archive import Archived


class CoreBound:
    """Each namespace has a subclass. Class methods keep their signatures, and pickle by name."""

    namespace: ClassVar[str]
    core: ClassVar[Core]

    @classmethod
    def load_pipeline(
        cls,
        source: StrPath | Mapping[str, Any],
        *,
        strategies: Mapping[str, Strategy] | None = None,
        folder: StrPath | None = None,
    ) -> Pipeline:
        """Compile a YAML file, a package folder or a mapping. A `PipelineError` lists every fault.

        `strategies` adds knot strategies written in Python. A mapping's schema files are found in `folder`.
        """
        from .authoring.pipeline import load_pipeline

        return load_pipeline(cls.core, source, strategies=strategies, folder=folder)

    @classmethod
    def read_log(cls, path: Source, *, scratch: str | None = None) -> Log:
        """Read a JSON Lines log, plain or compressed, or a folder of segments, and check every line.

        A last line that was cut short is left out and kept as `log.torn_tail`; any other damage is a
        `LogFormatError`. What outgrows memory goes to an unnamed file in the folder `scratch`.
        """
        from .io.reading import read_log

        return read_log(cls.core, path, scratch=scratch)

    @classmethod
    def archive(cls, path: StrPath, to: StrPath) -> Archived:
        """Move the full segments that a checkpoint covers to the folder `to`. A machine may be writing the log."""
        from .store.archive import archive

        return archive(cls.core, path, to)

    @classmethod
    def verify(cls, log: Named, *, limit: int | None = None) -> list[Finding]:
        """Every rule that some logs break, up to `limit`. Given a path, it also reports lines that do not read."""
        from .readings.verify import verify

        return verify(cls._logs(log), limit=limit)

    @classmethod
    def summarize(
        cls, log: Named, *, key: str | EllipsisType | None = ..., limit: int | None = SUMMARY_ENTRIES
    ) -> Summary:
        """Count, group and list what some logs leave open, on every key or on one. `limit=None` lists it all."""
        from .readings.summary import summarize

        return summarize(cls._logs(log), key=key, limit=limit)

    @classmethod
    def digest(cls, log: Named, *, key: str | EllipsisType | None = ..., limit: int | None = DIGEST_KEYS) -> Digest:
        """Totals over some logs, or over one key, and what happened on up to `limit` keys."""
        from .readings.digest import digest

        return digest(cls._logs(log), key=key, limit=limit)

    @classmethod
    def growth(cls, log: Named, *, limit: int | None = GROWTH_KEYS, project_days: float | None = None) -> Growth:
        """Where the bytes of some logs come from, with their `limit` heaviest keys, and where they are heading."""
        from .readings.growth import growth

        return growth(cls._logs(log), limit=limit, project_days=project_days)

    @classmethod
    def _logs(cls, named: Named) -> Logs:
        from .readings.opening import Logs

        return Logs(named, cls.core)

    @classmethod
    def run_batch(
        cls,
        pipeline: Pipeline,
        facts: Sources | Mapping[str, Sources],
        out: StrPath,
        *,
        shards: int | None = None,
        per_key: bool = False,
        executor: Executor | None = None,
        workers: int | None = None,
        controllers: Controllers = (),
        integrator: Integrator | None = None,
        resume: bool = False,
        upgrade: Upgrade = False,
        skip: int | None = None,
        rejects: Rejects | None = None,
        results: str | Collection[str] = (),
        results_out: ResultsOut | None = None,
        results_new: bool = False,
        sync: bool = True,
        segments: bool = False,
        segment_bytes: int | None = None,
        unanswered: Unanswered | None = None,
        retry_failed: bool = False,
        until: int | datetime | Literal["end"] | None = None,
        loop_limit: int = DEFAULT_LOOP_LIMIT,
        progress: BatchProgress | None = None,
        **fields: Any,
    ) -> BatchReport:
        """Split facts by key over independent machines, each with its own log in the folder `out`.

        The work goes to `executor`, or else to `workers` local processes. `controllers` is a list that
        pickles, or a function that makes one. If a shard fails, the others finish, and then a `BatchError`
        names it. Calling again finishes only what is missing, and `resume` adds new sources to the folder.
        `upgrade` takes every log to a changed pipeline, or none if it is refused for any.
        `facts` and the `fields` that describe them are as for `Pipeline.read_facts`. Afterwards, deadlines pass up
        to `until`, where "end" is the latest time in `facts`.
        """
        from .authoring.pipeline import Pipeline
        from .batch.coordinator import run_batch
        from .batch.job import Job
        from .rules.times import milliseconds
        from .store.sinks import check_segment_bytes

        check_segment_bytes(segment_bytes)
        if not isinstance(pipeline, Pipeline):
            raise TypeError(f"expected what load_pipeline returns, not {type(pipeline).__name__}")
        job = Job(
            machine=sys.modules[cls.namespace].Machine,
            pipeline=pipeline,
            rejects=rejects is not None,
            per_key=per_key or pipeline.has_unfold,
            controllers=controllers if callable(controllers) else tuple(controllers),
            integrator=integrator,
            loop_limit=loop_limit,
            sync=sync,
            segments=segments or segment_bytes is not None,
            segment_bytes=segment_bytes,
            results=sorted({results} if isinstance(results, str) else set(results)),
            results_new=results_new,
            upgrade=upgrade,
            unanswered=unanswered,
            retry_failed=retry_failed,
            until="end" if until == "end" else None if until is None else milliseconds(until),
        )
        sources = pipeline.formatted(facts, **fields)
        return run_batch(
            job,
            sources,
            out,
            shards=shards,
            resume=resume,
            skip=skip,
            rejects=rejects,
            results_out=results_out,
            executor=executor,
            workers=workers,
            progress=progress,
        )
