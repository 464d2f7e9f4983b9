"""When a machine takes checkpoints and rolls over, and the thread that writes them.

Only the engine's thread calls this. A checkpoint is taken in memory, waits until its lines are written, and is then
made durable after them, behind the engine's back. One that cannot be written is simply left to the next.
"""

from __future__ import annotations

import os
import time
import warnings
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import Defect, NestError, UsageError
from ..io.files import remove, sync_file
from ..io.threads import start_helper
from ..rules.checkpoints import BadCheckpoint
from ..rules.defects import raised
from .files import CHECKPOINT, KEY_RUNS

if TYPE_CHECKING:
    from threading import Thread

    from ..core_types import Run
    from ..protocol import Engine, KeyTable
    from .checkpoint import Checkpoint
    from .files import Files
    from .key_runs import KeyRun
    from .restoring import Assembly

# All in bytes of the log's lines.
LEAST_BYTES = 256 << 10  # a smaller log is replayed sooner than a checkpoint is written
EVERY_BYTES = 4 << 20  # between two checkpoints
BULK_BYTES = 4 << 20  # a call that adds so many ends with one
ROLL_BYTES = 32 << 20  # that the engine holds before it rolls over; or ROLL_RATIO times its open state
ROLL_RATIO = 4
PAUSE_FACTOR = 20  # the engine works for so many times as long as it paused, before it pauses again


class _Taken(NamedTuple):
    offset: int
    state: bytes
    processors: list[Any]


class Checkpoints:
    """`position` counts the bytes of the log that have been handed to the disk, from any fixed point."""

    def __init__(self, assembly: Assembly, files: Files, found: Checkpoint | None) -> None:
        """`found` is the one that the engine is to start from."""
        self.offset = found.offset if found else 0  # of the last that was written
        self.tend_at = self.roll_at = 0  # the positions before which those calls have nothing to do
        self.is_sealed = True  # the log has only grown since that one
        self._assembly, self._files = assembly, files
        self._secret = found.secret if found else int.from_bytes(os.urandom(8))
        self._filed: list[KeyRun] = found.runs if found else []  # the table as of `offset`
        self._unfiled: list[KeyRun] = []  # what has come to rest since, the newest first
        self._taken: _Taken | None = None  # and not yet being written
        self._writing: _Writing | None = None
        self._failure: BaseException | None = None  # of the last attempt
        self._due_at, self._not_before = 0, 0.0
        self._state_bytes = len(found.state) if found else 0  # of the last that was taken
        self._is_off = not assembly.can_save

    def begin(self, engine: Engine, files: Files, identity: str, start: int, segment_bytes: int | None) -> None:
        """`start` is the position where the engine's own log starts."""
        self._engine, self._files, self._identity, self._start = engine, files, identity, start
        self._every = min(EVERY_BYTES, segment_bytes or EVERY_BYTES)  # so that full segments can be archived
        self.tend_at = self._due_at = start + self._every
        self.roll_at = start + ROLL_BYTES

    def table(self) -> KeyTable:
        """Of all that was at rest at the last checkpoint."""
        own = weakref.proxy(self)  # or an engine that is dropped would wait for the garbage collector
        return self._assembly.core.KeyTable(self._secret, self._runs(), lambda: own._repair())

    def tend(self, position: int, written: int) -> None:
        """Take one if it is due, and start writing one whose lines are among the first `written`."""
        if self._writing is not None and not self._writing.is_running:
            self._collect()
        is_idle = self._writing is None and self._taken is None
        if is_idle and position >= self._due_at and time.monotonic() >= self._not_before:
            self.take(position)
        self.hurry(written)
        self.tend_at = self._due_at if self._taken is None else 0

    def take(self, position: int) -> bool:
        """Returns whether the machine can be checkpointed just now."""
        from .key_runs import KeyRun

        engine, began = self._engine, time.thread_time()
        self._due_at = position + self._every
        if self._is_off or not (engine.quiescent and engine.can_checkpoint and engine.log.stop):
            return False
        self._is_off = True  # unless this ends well: the table would lack what was lost on the way
        try:
            processors, (state, entries) = self._assembly.save_processors(), engine.checkpoint()
        except Exception as error:
            warnings.warn(f"{self._files.log} gets no more checkpoints: {raised(error)}", RuntimeWarning, stacklevel=1)
            return False
        self._unfiled[:0] = [KeyRun(entries)] if entries else []
        self._state_bytes = len(state)
        self._taken, self._is_off, self.tend_at = _Taken(engine.log.stop, state, processors), False, 0
        self._not_before = time.monotonic() + PAUSE_FACTOR * (time.thread_time() - began)
        return True

    def hurry(self, written: int) -> Thread | None:
        """Start on the one that has been taken, if that may be. Returns the thread that is writing, if one is."""
        if self._writing is not None and not self._writing.is_running:
            self._collect()
        if self._writing is None and self._taken is not None and self._taken.offset <= written:
            writing = self._next_writing(self._taken)
            writing.thread = start_helper(writing.run, "checkpoint", daemon=True)
        return self._writing.thread if self._writing else None

    def roll(self, position: int) -> bool:
        """Let go of all but the open state. Every line must be written. Returns whether `engine.log` is a new one."""
        if self._engine.pending or not self._engine.quiescent:
            return False
        self.roll_at = position + ROLL_BYTES
        if not self.take(position):
            return False
        assert self._taken is not None
        state = self._taken.state
        try:
            self._engine.roll(state, self.table())
        except BadCheckpoint as error:
            self._is_off, self._taken = True, None
            warnings.warn(f"{self._files.log} gets no more checkpoints: {error}", RuntimeWarning, stacklevel=1)
            return False
        self.roll_at = position + max(ROLL_BYTES, ROLL_RATIO * len(state))
        return True

    def write_now(self, position: int) -> None:
        """Every line must be written."""
        self.wait()
        if not self.take(position):
            raise not_saved()
        self._write_taken()
        if (error := self._failure) is not None:
            cause = error.strerror if isinstance(error, OSError) else raised(error)
            raise Defect(f"cannot write the checkpoint of {self._files.log}: {cause}") from error

    def end_bulk_call(self, position: int, size: int) -> None:
        """A call has added so many bytes, and outrun the thread. It waits for no writing that is larger than itself."""
        from .key_runs import to_merge

        is_merging = self._writing is not None and self._writing.is_running and to_merge(self._all_runs())[1] > size
        if is_merging or ROLL_RATIO * self._state_bytes > size:
            return
        self.wait()
        if self.take(position) and to_merge(self._all_runs())[1] <= size:
            self._write_taken()

    def close(self, position: int, has_full_segments: bool) -> None:
        """Every line must be written."""
        self.wait()
        is_worth_one = self.offset or self._taken or has_full_segments or position - self._start >= LEAST_BYTES
        if is_worth_one and (self.offset < self._engine.log.stop or not self.is_sealed):
            with suppress(NestError):
                self.write_now(position)

    def abandon(self) -> None:
        """Let the thread end, before the log's lock goes."""
        if self._writing is not None and self._writing.thread is not None:
            self._writing.thread.join()

    def wait(self) -> None:
        self.abandon()
        if self._writing is not None:
            self._collect()

    def _write_taken(self) -> None:
        for _ in range(2):  # the first attempt may find the table damaged
            if (taken := self._taken) is not None:
                self._next_writing(taken).run()
                self._collect()

    def _next_writing(self, taken: _Taken) -> _Writing:
        from .checkpoint import Checkpoint

        unsealed = Checkpoint(taken.state, taken.processors, self._identity, b"", self._secret, self._all_runs())
        self._taken, self._writing = None, _Writing(self._assembly, self._files, taken, unsealed, len(self._unfiled))
        return self._writing

    def _collect(self) -> None:
        writing, self._writing = self._writing, None
        assert writing is not None
        self._failure = writing.failure
        if writing.runs is not None:
            del self._unfiled[len(self._unfiled) - writing.unfiled :]
            self._filed, self.offset, self.is_sealed = writing.runs, writing.taken.offset, True
        elif isinstance(writing.failure, BadCheckpoint):
            try:
                self._rebuild()
                self._taken = self._taken or writing.taken
            except (NestError, OSError) as error:
                self._is_off, self._taken, self._failure = True, None, error
                warnings.warn(str(error), RuntimeWarning, stacklevel=1)

    def _all_runs(self) -> list[KeyRun]:
        return [*self._unfiled, *self._filed]

    def _runs(self) -> list[Run]:
        from .key_runs import cores_runs, indexed

        self._unfiled[:] = [indexed(self._assembly.core, self._secret, run) for run in self._unfiled]
        return cores_runs(self._all_runs())

    def _repair(self) -> list[Run]:
        self.wait()
        self._rebuild()
        return self._runs()

    def _rebuild(self) -> None:
        from .stored import StoredLog

        stored = StoredLog(self._assembly.core, self._files.log)
        self._filed, self.is_sealed = self._assembly.rebuilt_runs(stored, self.offset, self._secret), False


class _Writing:
    """Of one checkpoint, on any thread."""

    def __init__(self, assembly: Assembly, files: Files, taken: _Taken, unsealed: Checkpoint, unfiled: int) -> None:
        self.taken = taken
        self.unfiled = unfiled  # how many of its runs are new
        self.thread: Thread | None = None
        self.runs: list[KeyRun] | None = None  # once it is on disk
        self.failure: BaseException | None = None
        self._core, self._files, self._unsealed = assembly.core, files, unsealed

    @property
    def is_running(self) -> bool:
        return self.thread is not None and self.thread.is_alive()

    def run(self) -> None:
        from .checkpoint import write_checkpoint
        from .key_runs import file_runs

        files, unsealed = self._files, self._unsealed
        try:
            seal = self._seal_durably()
            runs = file_runs(self._core, files, unsealed.secret, unsealed.runs)
            write_checkpoint(files, CHECKPOINT, unsealed._replace(seal=seal, runs=runs))
            self.runs = runs
            for name in {*KEY_RUNS} - {run.name for run in runs}:
                remove(files.beside(name))
        except (OSError, NestError, MemoryError) as error:
            self.failure = error.with_traceback(None)

    def _seal_durably(self) -> bytes:
        from .stored import StoredLog

        stored, offset = StoredLog(self._core, self._files.log), self.taken.offset
        if (seal := stored.seal(offset)) is None:
            raise UsageError(f"{stored.name} no longer has the tuple at offset {offset - 1}")
        last = stored.segment(max(start for start in stored.starts if start < offset))
        with suppress(FileNotFoundError), open(last.path, "rb") as file:  # one that has been compressed is durable
            sync_file(file.fileno())
        return seal


def not_saved() -> UsageError:
    return UsageError(
        "this machine cannot be checkpointed: each processor, and each clew of a strategy in Python, "
        "needs the methods `save()` and `restore(state)`"
    )
