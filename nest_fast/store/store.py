"""Keeps the file of a log level with the log in memory."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn, cast

from ..errors import Defect, EmissionError
from ..io.files import remove, room_in
from ..io.writing import PART_BYTES, LineWriter, no_room, spell_out
from ..rules import defects
from .batches import note_batches
from .checkpoints import BULK_BYTES, Checkpoints
from .files import Files
from .identity import stamp_identity
from .sidecar import Sidecar
from .sinks import FileSink

if TYPE_CHECKING:
    from ..protocol import Core, Engine, Log

UNCHECKED_BYTES = 16 << 20  # the most that is written between two looks at the disk's free space
BEHIND_TUPLES = 4096  # fewer are not worth handing to another thread


class Store:
    """The one writer of a log's file. One thread at a time may use it, while the engine runs on another.

    As a context manager it brackets a call of the machine: it refuses the call once the disk has
    failed, and flushes what the call committed, however that ended.
    """

    def __init__(
        self,
        sink: FileSink,
        files: Files,
        engine: Engine,
        sidecar: Sidecar,
        checkpoints: Checkpoints,
        *,
        sync: bool,
        tuples: int = 0,
    ) -> None:
        """Take over a sink that holds exactly the first `tuples` of the log."""
        self._sink = sink
        self.identity = sidecar.identity
        self.acknowledged = tuples  # written, and synced unless that is left to the system
        self.failure: Defect | None = None
        self.sync_seconds = 0.0  # spent waiting for the disk to acknowledge
        self._ending: str | None = None  # in words: an exception would keep its frames, and so the lock, alive
        self.files = files
        self.checkpoints = checkpoints  # which the engine's thread may use at any time
        self._engine = engine
        self._log = engine.log
        self._sidecar = sidecar
        self._regular = sink.is_regular
        self._sync = sync and self._regular
        self._batches: list[tuple[int, int]] = []
        self._written = tuples
        self._written_bytes = self._acknowledged_bytes = self._call_began_at = 0  # positions in the sink
        self._astray = True  # the file's position may not be `_written_bytes`
        self._allowance = 0 if self._regular else 1 << 62  # bytes to write before looking at the disk again
        self._behind: LineWriter | None = None
        self._handed_over = 0  # the log's length when `_behind` was last given work
        self._handed_bytes = 0
        self._said_stopped = False
        engine.batches = self._batches

    def begin(self, records: int, segment_bytes: int | None) -> None:
        """Make the log's name and identity durable, then write what it lacks, which starts with `records`."""
        try:
            if self._regular:
                stamp_identity(self._sink.anchor, self.identity)
                remove(self.files.batches)  # its notes may speak of offsets that will now hold other tuples
                self._sidecar.write(self._engine, self._written, "running", None, sync=self._sync)
            self._written_bytes = self._acknowledged_bytes = self._sink.begin()
            start = self._written_bytes - self._log[: self._written].wire_size
            self.checkpoints.begin(self._engine, self.files, self.identity, start, segment_bytes)
            if records > 1:
                self._batches.append((0, records))
            self.flush()
        except BaseException as error:
            self._release()
            if isinstance(error, OSError):
                raise self._unwritable(error) from error
            raise

    def __enter__(self) -> None:
        if self.failure:
            raise defects.stopped(self.failure)
        self._call_began_at = self._written_bytes

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, EmissionError):  # a refused call is no part of the run
            self.note_ending(error)
        if self.failure:
            return
        self.flush()
        if error is None:
            if (size := self._written_bytes - self._call_began_at) >= BULK_BYTES and self._regular:
                self.checkpoints.end_bulk_call(self.position, size)
            self.tend()
        elif self._engine.stopped and not self._said_stopped:
            self._said_stopped = True
            with suppress(OSError):  # the defect on its way to the caller matters more
                self._describe("defect", defects.in_words(self._engine.stopped))

    def note_ending(self, error: BaseException | None) -> None:
        """Remember for the sidecar what ended the last call, if anything did."""
        self._ending = None if error is None else defects.in_words(error)

    def whole_log(self, core: Core) -> Log:
        from .stored import StoredLog
        from .whole import WholeLog

        return cast("Log", WholeLog(partial(StoredLog, core, self.files.log), partial(getattr, self._engine, "log")))

    @property
    def position(self) -> int:
        """Grows with each byte that is written, or on its way."""
        return self._written_bytes + self._handed_bytes

    def tend(self) -> None:
        """On the engine's thread, between two runs: see to the checkpoints."""
        if self._written_bytes + self._handed_bytes >= self.checkpoints.tend_at and self._regular:
            self.checkpoints.tend(self.position, self._written + (self._behind.tuples if self._behind else 0))

    def roll(self) -> bool:
        """Likewise, but with no feed under way: let the engine forget its history, if that has grown large.

        Returns whether it did, so that `engine.log` is a new one.
        """
        if self._written_bytes < self.checkpoints.roll_at or not self._regular or self.failure:
            return False
        self._write_out(self._log.stop)
        try:
            return self.checkpoints.roll(self.position)
        finally:
            self._log = self._engine.log

    def checkpoint(self) -> None:
        """Write one now."""
        self.flush()
        self.checkpoints.write_now(self.position)

    def flush(self, stop: int | None = None) -> None:
        """Acknowledge the log up to `stop`, which no batch may straddle; or all of it."""
        if self.failure:
            raise defects.stopped(self.failure)
        if stop is None:
            stop = self._log.stop
        if stop <= self.acknowledged:
            return
        self._write_out(stop)
        if self._sync:
            try:
                began = time.monotonic()
                self._sink.sync()
                self.sync_seconds += time.monotonic() - began
            except OSError as error:
                # The system may now show lines that the disk never got, and a second sync would not say so.
                self._written, self._written_bytes = self.acknowledged, self._acknowledged_bytes
                self._fail(error)
        self.acknowledged, self._acknowledged_bytes = self._written, self._written_bytes

    def write_behind(self) -> None:
        """Start writing what is committed, without waiting for it."""
        self.tend()
        stop = self._log.stop
        if stop - max(self._written, self._handed_over) < BEHIND_TUPLES:
            return
        if self._batches or not self._regular:
            return self.flush()
        try:
            if self._behind is None:
                self._check_in_place()
                self._seek()
                self._behind, self._handed_over = LineWriter(self._sink.write), self._written
            self._hand_over(self._behind, stop)
        except (OSError, Defect) as error:
            self._fail(error)
        except BaseException:
            self._collect()
            raise

    def close(self, *, settled: bool, unstarted: list[int]) -> None:
        try:
            if not self.failure:
                self.flush()
                self._sidecar.unstarted = unstarted
                if self._regular and not self._sync:
                    self._sink.sync()  # the side file may go only once no batch can be cut
                defect = defects.in_words(self._engine.stopped) if self._engine.stopped else self._ending
                self._describe("defect" if defect else "settled" if settled else "running", defect)
                if self._in_place():
                    remove(self.files.batches)
                    self.checkpoints.close(self.position, self._sink.has_full_segments)
                    self._sink.finish()
        except OSError as error:
            raise self._unwritable(error) from error
        finally:
            self._collect()
            self.checkpoints.abandon()
            self._release()

    def _in_place(self) -> bool:
        return self._sink.in_place(self._written_bytes)

    def _check_in_place(self) -> None:
        """Lines written to a removed or rotated file would be acknowledged, and no resume would find them."""
        if self._regular and not self._in_place():
            raise OSError("it was moved, removed or cut while it was open")

    def _write_out(self, stop: int) -> None:
        try:
            self._check_in_place()
            if self._behind is not None:
                self._catch_up(self._behind, stop)
            if stop > self._written:
                self._write(stop)
        except (OSError, Defect) as error:
            self._fail(error)

    def _write(self, stop: int) -> None:
        view = self._log[self._written : stop]
        size = view.wire_size
        self._reserve(size, stop)
        if self._batches:
            self._note_batches()
        self._seek()
        spell_out(view, self._sink.write, is_regular=self._regular)
        self._written, self._written_bytes, self._astray = stop, self._written_bytes + size, False

    def _seek(self) -> None:
        """After an interrupted write, go back and write the same bytes over it."""
        if self._astray:
            self._sink.seek(self._written_bytes)
        self._astray = True

    def _note_batches(self) -> None:
        # The engine may be adding one. A batch that is not yet in the log is left for the next flush.
        length = self._log.stop
        batches = [batch for batch in self._batches[:] if batch[1] <= length]
        if batches and self._regular:
            note_batches(self.files, self._log, batches, sync=self._sync)
        del self._batches[: len(batches)]

    def _hand_over(self, writer: LineWriter, stop: int) -> None:
        parts = self._log[self._handed_over : stop].split(PART_BYTES)
        size = sum(part.wire_size for part in parts)
        self._reserve(size, stop)
        writer.put(parts)
        self._handed_over, self._handed_bytes = stop, self._handed_bytes + size

    def _catch_up(self, writer: LineWriter, stop: int) -> None:
        try:
            if not self._batches:
                self._hand_over(writer, stop)
            writer.finish()
        finally:
            self._collect()

    def _collect(self) -> None:
        """Stop writing behind, and count what got written."""
        if (writer := self._behind) is not None:
            writer.abandon()
            self._written += writer.tuples
            self._written_bytes += writer.size
            self._behind, self._handed_over, self._handed_bytes = None, 0, 0

    def _reserve(self, size: int, stop: int) -> None:
        """Make sure that the disk can take `size` more bytes, which bring the file to `stop` tuples."""
        self._allowance -= size
        if self._allowance < 0:
            queued = self._handed_bytes - self._behind.size if self._behind else 0
            spare = room_in(self.files.folder) - queued - size
            if spare < 0:
                self._collect()
                raise no_room(self._log[self._written : stop], self.files.log, room_in(self.files.folder))
            self._allowance = min(spare, UNCHECKED_BYTES)

    def _fail(self, error: OSError | Defect) -> NoReturn:
        """Stop for good, and leave a log that ends with a whole line."""
        self.failure = error if isinstance(error, Defect) else self._unwritable(error)
        self._collect()
        with suppress(OSError):
            self._sink.cut(self._written_bytes)
        with suppress(OSError):
            self._describe("defect", str(self.failure))
        if error is self.failure:
            raise error
        raise self.failure from error

    def _unwritable(self, error: OSError) -> Defect:
        return Defect(
            f"cannot store {self.files.log}: {error.strerror or error}. "
            f"Its first {self.acknowledged:,} tuples were acknowledged, and nothing more is committed"
        )

    def _describe(self, status: str, defect: str | None) -> None:
        if self._in_place():
            self._sidecar.write(self._engine, self._written, status, defect, sync=self._sync)

    def _release(self) -> None:
        self._sink.release()

    __del__ = _release  # a machine that is dropped unclosed gives up its lock, as a dead process would
