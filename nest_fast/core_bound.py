"""The public functions that need a core, written once for both namespaces."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any, ClassVar

from .limits import DEFAULT_LOOP_LIMIT

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping
    from concurrent.futures import Executor

    from .authoring.pipeline import Pipeline
    from .batch.job import Controllers
    from .batch.report import BatchReport, Progress
    from .io.blocks import Source
    from .protocol import Core, Integrator, Log, Strategy, StrPath
    from .readings.verify import Finding
    from .runtime.membrane import Unanswered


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
        """Read a JSON Lines log, plain or gzipped, and check every line.

        A last line that was cut short is left out and kept as `log.torn_tail`; any other damage is a
        `LogFormatError`. What outgrows memory goes to an unnamed file in the folder `scratch`.
        """
        from .io.reading import read_log

        return read_log(cls.core, path, scratch=scratch)

    @classmethod
    def verify(cls, log: Log | StrPath, *, limit: int | None = None) -> list[Finding]:
        """Every rule that a log breaks, up to `limit`. Given a path, it also reports lines that do not read."""
        from .readings.verify import verify, verify_file

        if isinstance(log, str | os.PathLike):
            return verify_file(cls.core, log, limit=limit)
        return verify(log, limit=limit)

    @classmethod
    def run_batch(
        cls,
        pipeline: Pipeline,
        facts: Source | Iterable[Source],
        out: StrPath,
        *,
        shards: int | None = None,
        per_key: bool = False,
        executor: Executor | None = None,
        workers: int | None = None,
        controllers: Controllers = (),
        integrator: Integrator | None = None,
        type_field: str | None = None,
        key_field: str | None = None,
        skip_undeclared: bool = False,
        results: str | Collection[str] = (),
        unanswered: Unanswered = "keep",
        loop_limit: int = DEFAULT_LOOP_LIMIT,
        progress: Progress | None = None,
    ) -> BatchReport:
        """Split facts by key over independent machines, each with its own log in the folder `out`.

        The work goes to `executor`, or else to `workers` local processes. `controllers` is a list that
        pickles, or a function that makes one. If a shard fails, the others finish, and then a `BatchError`
        names it. Calling again finishes only what is missing.
        """
        from .authoring.pipeline import Pipeline
        from .batch.coordinator import run_batch
        from .batch.job import Job

        if not isinstance(pipeline, Pipeline):
            raise TypeError(f"expected what load_pipeline returns, not {type(pipeline).__name__}")
        job = Job(
            machine=sys.modules[cls.namespace].Machine,
            pipeline=pipeline,
            line_format=pipeline.line_format(type_field, key_field, skip_undeclared),
            per_key=per_key or pipeline.has_unfold,
            controllers=controllers if callable(controllers) else tuple(controllers),
            integrator=integrator,
            loop_limit=loop_limit,
            results=sorted({results} if isinstance(results, str) else set(results)),
            unanswered=unanswered,
        )
        return run_batch(job, facts, out, shards=shards, executor=executor, workers=workers, progress=progress)
