"""The one way to open a stored log, new or to be carried on. docs/resuming.md states our rules for resuming."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ..errors import Defect, LogExistsError, UsageError
from ..io.files import is_device, sync_folder
from ..io.locks import close_locked, open_locked
from ..io.segments import (
    ARCHIVE_MARKER,
    MARKER,
    is_segment_folder,
    open_marker,
    stored_bytes,
)
from ..rules.checkpoints import BadCheckpoint
from .checkpoints import Checkpoints
from .files import CHECKPOINT, Files
from .identity import find_identity, new_identity, stamped_identity
from .restoring import no_stand_in
from .sidecar import Sidecar
from .sinks import SEGMENT_BYTES, FileSink, SegmentSink, check_segment_bytes
from .store import Store

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Engine, Log, StrPath, WaveTuple
    from .checkpoint import Checkpoint
    from .restoring import Assembly
    from .stored import StoredLog


class Recovery(NamedTuple):
    """What a resume found."""

    set_aside: str | None  # the file that keeps a torn line or a cut batch, if there was one
    recomputed: int  # tuples that the crash had cut off, and that are now committed
    unanswered: list[WaveTuple]  # the intentions whose effects may or may not have happened
    identity_kept: bool  # whether idempotency keys are what they were before
    unstarted: list[int]  # offsets of the intentions that a clean stop left before any call, for the next settle
    faults: list[Defect]  # of keys that failed as the log was carried on
    upgraded: bool  # whether this resume committed a changed pipeline


class Opening:
    """Holds the history that is whole in a log, and its lock. No file's content changes until `finish`."""

    def __init__(
        self,
        assembly: Assembly,
        path: StrPath,
        pipeline: Pipeline | None,
        resume: bool,
        wait: float,
        segments: bool = False,
        segment_bytes: int | None = None,
    ) -> None:
        """`wait` is how many seconds another machine may take to let go of the log. True is for ever."""
        if not isinstance(wait, (int, float)) or not wait >= 0:
            raise ValueError(f"wait must be a number of seconds, or True to wait for ever, not {wait!r}")
        self._wait = float("inf") if wait is True else wait
        check_segment_bytes(segment_bytes)
        self._segments, self._segment_bytes = segments or segment_bytes is not None, segment_bytes
        self.files = Files.of(path, segments=self._segments)
        if self._segments and is_device(self.files.log):
            raise UsageError(f"{self.files.log} is a device or a pipe, and segments need a folder")
        self._stored: StoredLog | None = None
        self.history: Log | None = None
        self.count_at_start: object = None  # of the records of the log's first pipeline, as far as that is known
        self.upgrade: list[dict[str, Any]] = []  # the records that `finish` is to commit
        self._pipeline = pipeline
        self._assembly = assembly
        self._descriptor = -1
        self._untouched = True
        self._needs_checkpoint = False  # even if the log does not grow
        self._found = resume and os.path.exists(self.files.log)
        self._length = 0  # the offset where the history stops
        if self._found or (resume and wait):  # a rival may be making the file just now
            try:
                self._find_history()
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

    def _find_history(self) -> None:
        from ..io.blocks import is_packed
        from .stored import StoredLog

        files = self.files
        if self._found and not files.segmented and (is_device(files.log) or is_packed(files.log)):
            raise UsageError(f"{files.log} cannot be resumed: only a plain, uncompressed file can be appended to")
        self._found = self._lock(os.O_RDWR | (0 if self._found else os.O_CREAT)) or self._found
        files.part_sidecars()
        self._earlier = files.read_sidecar()
        self._stored = StoredLog(self._assembly.core, files.log)
        self.count_at_start = self._earlier.get("pipelineRecords")

    def engine(self, scratch: str | None) -> Engine:
        """A new one; or one that has replayed the history, from a checkpoint if there is one to believe."""
        if (stored := self._stored) is not None:
            for checkpoint in self._checkpoints_of(stored):
                self._checkpoints = Checkpoints(self._assembly, self.files, checkpoint)
                with suppress(BadCheckpoint):
                    tail = self._read_history(stored, checkpoint)
                    return self._assembly.restored(checkpoint, tail, self._checkpoints.table())
            if stored.start:
                raise no_stand_in(stored)
            self._read_history(stored, None)
        self._checkpoints = Checkpoints(self._assembly, self.files, None)
        return self._assembly.engine(scratch or self.files.scratch, self.history, None, None)

    def _checkpoints_of(self, stored: StoredLog) -> Iterator[Checkpoint]:
        if not stored.start and not os.path.exists(self.files.beside(CHECKPOINT)):
            return
        from .checkpoint import newest_checkpoint, stand_in

        if newest := newest_checkpoint(stored, self._earlier.get("logId") or stamped_identity(self._descriptor)):
            yield newest
        if stored.start and (oldest := stand_in(stored)):
            self._needs_checkpoint = True
            yield oldest

    def _read_history(self, stored: StoredLog, checkpoint: Checkpoint | None) -> Log:
        from .records import is_cut_opening
        from .tail import load_surviving, whole_length

        start, pipeline = checkpoint.offset if checkpoint else 0, self._pipeline
        log = load_surviving(stored, self._earlier, start)
        length = whole_length(self.files, log, partial(checkpoint.kept_tuples, stored.core) if checkpoint else list)
        if length < log.stop:
            del log
            log = stored.load(start, length, scratch=self.files.folder)
        is_whole = length and not (pipeline and is_cut_opening(pipeline, log, length, self.count_at_start))
        self.history, self._length = (log, length) if is_whole else (None, 0)
        return log

    def finish(self, engine: Engine, *, sync: bool) -> tuple[Store, Recovery | None]:
        """Now that `engine` holds the records or has replayed the history, make the file agree with it."""
        self._refuse_lost_units(engine)
        self._untouched = False
        length, log = self._length, engine.log
        earlier = {**self._earlier, "pipelineRecords": self.count_at_start} if length else {}
        identity, kept = find_identity(self._descriptor, earlier, length) if length else (new_identity(), True)
        if self._descriptor < 0:
            self._create()
        set_aside = self._mend()
        files, size = self.files, earlier.get("segmentBytes")
        size = self._segment_bytes or (size if type(size) is int and size > 0 else None)
        sidecar = Sidecar(files, identity, self._pipeline, earlier, size)
        descriptor, self._descriptor = self._descriptor, -1
        sink = SegmentSink(descriptor, files, size or SEGMENT_BYTES) if files.segmented else FileSink(descriptor, files)
        self._checkpoints.is_sealed = not (set_aside or self._needs_checkpoint)
        store = Store(sink, files, engine, sidecar, self._checkpoints, sync=sync, tuples=length)
        store.begin(len(self._pipeline.records) if self._pipeline and not length else 0, size)
        if not self._found:
            return store, None
        left = [offset for offset in engine.unanswered() if offset < length]
        noted = earlier.get("unstarted") if kept and earlier.get("tuples") == length else None
        unstarted = {offset for offset in noted if type(offset) is int} & {*left} if type(noted) is list else set()
        unanswered = [log[offset] for offset in left if offset not in unstarted]
        recomputed = log.stop - length if length else 0
        if self.upgrade:
            with store:
                engine.run(self.upgrade)
        return store, Recovery(set_aside, recomputed, unanswered, kept, sorted(unstarted), [], bool(self.upgrade))

    def _refuse_lost_units(self, engine: Engine) -> None:
        """A registration that did not stop the log's own machine fails now only for want of the same strategy."""
        if self.history is None or not self._earlier or "registration" in str(self._earlier.get("defect")):
            return
        for fault in engine.faults:
            if fault.failure and fault.failure["dropped"] == "registration":
                cause = f"at offset {fault.offset}, {fault.failure['reason']}"
                raise Defect(f"{cause}. Pass the strategies= that the log was made with") from fault.__cause__

    def _lock(self, flags: int) -> bool:
        """Become the one writer, and say whether the log holds anything."""
        files = self.files
        if files.segmented:
            _make_folder(files.log)
            self._descriptor = open_marker(files.log, wait=self._wait)
            return stored_bytes(files.log) > 0
        self._descriptor = open_locked(files.log, flags, wait=self._wait)
        return os.fstat(self._descriptor).st_size > 0

    def _create(self) -> None:
        if is_device(self.files.log):
            self._descriptor = os.open(self.files.log, os.O_WRONLY)
        elif self._lock(os.O_WRONLY | os.O_CREAT):
            raise LogExistsError(self.files.log, "resume it, or choose another path")
        else:
            self.files.part_sidecars()

    def _mend(self) -> str | None:
        """Cut the log back to its history, and convert it if that was asked for."""
        set_aside = None
        try:
            if self._stored is not None:
                from .tail import cut_back

                set_aside = cut_back(self._stored, self._length)
            if not self.files.segmented and (self._segments or os.path.isdir(self.files.conversion_draft)):
                from .conversion import convert, drop_unfinished

                drop_unfinished(self.files)
                if self._segments:
                    file = self._descriptor
                    self.files, self._descriptor = convert(self.files)
                    close_locked(file)
        except OSError as error:
            raise Defect(f"cannot resume {self.files.log}: {error.strerror or error}") from error
        return set_aside


def _make_folder(path: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(path)
        sync_folder(path)
    names = [name for name in os.listdir(path) if not name.startswith(".") and name != "lost+found"]
    if ARCHIVE_MARKER in names and MARKER not in names:
        raise UsageError(f"{path} is an archive: it can be read, or put back, but not carried on")
    if names and not is_segment_folder(path):
        raise UsageError(f"{path} holds other files, and a log in segments needs a folder of its own")
