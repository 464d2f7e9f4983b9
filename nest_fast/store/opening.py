"""The one way to open a stored log, new or to be carried on. docs/embedding.md states our rules for resuming."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple, Self

from ..errors import Defect, LogExistsError, UsageError
from ..io.files import is_device
from ..io.locks import close_locked, open_locked
from .files import Files
from .identity import find_identity, new_identity
from .sidecar import Sidecar
from .store import Store

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Core, Engine, Log, StrPath, WaveTuple


class Recovery(NamedTuple):
    """What a resume found."""

    set_aside: str | None  # the file that keeps a torn line or a cut batch, if there was one
    recomputed: int  # tuples that the crash had cut off, and that are now committed
    unanswered: list[WaveTuple]  # the intentions whose effects may or may not have happened
    identity_kept: bool  # whether idempotency keys are what they were before
    unstarted: list[int]  # offsets of the intentions that a clean stop left before any call, for the next settle
    faults: list[Defect]  # of keys that failed as the log was carried on


class Opening:
    """Holds the history that is whole in a log, and its lock. No file's content changes until `finish`."""

    def __init__(self, core: Core, path: StrPath, pipeline: Pipeline | None, *, resume: bool, wait: float) -> None:
        """`wait` is how many seconds another machine may take to let go of the log. True is for ever."""
        if not isinstance(wait, (int, float)) or not wait >= 0:
            raise ValueError(f"wait must be a number of seconds, or True to wait for ever, not {wait!r}")
        self._wait = float("inf") if wait is True else wait
        self.files = Files.of(path)
        self.history: Log | None = None
        self._pipeline = pipeline
        self._descriptor = -1
        self._untouched = True
        self._found = resume and os.path.exists(self.files.log)
        self._length = self._size = 0  # of the history, in tuples and in bytes
        if self._found or (resume and wait):  # a rival may be making the file just now
            try:
                self._read_history(core)
            except BaseException as error:
                self.__exit__(None, error, None)
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._descriptor >= 0:
            close_locked(self._descriptor)
        if isinstance(error, Defect) and self._found and self._untouched:
            error.add_note(f"{self.files.log} was not resumed, and is as it was")

    def _read_history(self, core: Core) -> None:
        from ..io.blocks import is_gzip
        from ..io.reading import read_log
        from .records import check_records
        from .tail import start_of_last_lines, whole_length

        files, pipeline = self.files, self._pipeline
        if self._found and (is_device(files.log) or is_gzip(files.log)):
            raise UsageError(f"{files.log} cannot be resumed: only a plain, uncompressed file can be appended to")
        self._descriptor = open_locked(files.log, os.O_RDWR | (0 if self._found else os.O_CREAT), wait=self._wait)
        self._found = self._found or os.fstat(self._descriptor).st_size > 0
        files.part_sidecars()
        self._earlier = files.read_sidecar()
        log = read_log(core, files.log, scratch=files.folder)
        size = os.fstat(self._descriptor).st_size - len(log.torn_tail)
        length = whole_length(files, log)
        if length and pipeline is not None:
            check_records(pipeline, log, self._earlier.get("pipelineRecords"), files.log)
        if length < max(1, len(pipeline.records) if pipeline else 0):  # the records too are a batch
            return
        if length < len(log):
            size = start_of_last_lines(self._descriptor, size, len(log) - length)
            del log
            log = read_log(core, files.log, scratch=files.folder, length=size)
        self.history, self._length, self._size = log, length, size

    def finish(self, engine: Engine, *, sync: bool) -> tuple[Store, Recovery | None]:
        """Now that `engine` holds the records or has replayed the history, make the file agree with it."""
        self._untouched = False
        files, length, log = self.files, self._length, engine.log
        earlier = self._earlier if length else {}
        identity, kept = find_identity(self._descriptor, earlier, length) if length else (new_identity(), True)
        set_aside = self._cut_back() if self._descriptor >= 0 else self._create()
        sidecar = Sidecar(files, identity, self._pipeline, earlier)
        descriptor, self._descriptor = self._descriptor, -1
        store = Store(descriptor, files, engine, sidecar, sync=sync, tuples=length)
        store.begin(len(self._pipeline.records) if self._pipeline and not length else 0)
        if not self._found:
            return store, None
        left = [offset for offset in engine.unanswered() if offset < length]
        noted = earlier.get("unstarted") if kept and earlier.get("tuples") == length else None
        unstarted = {offset for offset in noted if type(offset) is int} & {*left} if type(noted) is list else set()
        unanswered = [log[offset] for offset in left if offset not in unstarted]
        return store, Recovery(set_aside, len(log) - length if length else 0, unanswered, kept, sorted(unstarted), [])

    def _create(self) -> str | None:
        if is_device(self.files.log):
            self._descriptor = os.open(self.files.log, os.O_WRONLY)
        else:
            self._descriptor = open_locked(self.files.log, os.O_WRONLY | os.O_CREAT, wait=self._wait)
            if os.fstat(self._descriptor).st_size:
                raise LogExistsError(self.files.log, "resume it, or choose another path")
            self.files.part_sidecars()
        return None

    def _cut_back(self) -> str | None:
        from .tail import cut_back

        try:
            return cut_back(self._descriptor, self.files, self._size)
        except OSError as error:
            raise Defect(f"cannot resume {self.files.log}: {error.strerror or error}") from error
