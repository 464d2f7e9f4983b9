"""Carrying on a stored log. The specification leaves this open; docs/embedding.md states our rules."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, Self

from ..errors import Defect, UsageError
from ..io.blocks import is_gzip
from ..io.reading import read_log
from ..io.writing import is_device
from ..store.files import Files
from ..store.identity import find_identity, new_identity
from ..store.records import check_records
from ..store.sidecar import Sidecar, read_sidecar
from ..store.store import Store
from ..store.tail import cut_back, start_of_last_lines, whole_length

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Core, Engine, Log, StrPath, WaveTuple
    from .machine import Machine
    from .membrane import Membrane

POLICIES = ("keep", "discharge", "fail")


class Recovery(NamedTuple):
    """What a resume found."""

    set_aside: str | None  # the file that keeps a torn line or a cut batch, if there was one
    recomputed: int  # tuples that the crash had cut off, and that are now committed
    unanswered: list[WaveTuple]  # the intentions whose effects may or may not have happened
    identity_kept: bool  # whether idempotency keys are what they were before


class Salvage:
    """A locked log and the history that is whole in it. Its files stay untouched until `repair`."""

    def __init__(self, core: Core, path: StrPath, pipeline: Pipeline | None) -> None:
        self._files = Files.of(path)
        self._pipeline = pipeline
        self._untouched = True
        if is_device(self._files.log) or is_gzip(self._files.log):
            raise UsageError(f"{self._files.log} cannot be resumed: only a plain, uncompressed file can be appended to")
        self._descriptor = self._files.open_locked(os.O_RDWR)
        try:
            self._earlier = read_sidecar(self._files)
            self.history, self._size = self._whole_history(core)
        except BaseException:
            os.close(self._descriptor)
            raise
        self._length = len(self.history) if self.history else 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        os.close(self._descriptor)
        if isinstance(error, Defect) and self._untouched:
            error.add_note(f"{self._files.log} was not resumed, and is as it was")

    def _whole_history(self, core: Core) -> tuple[Log | None, int]:
        """The tuples to carry on from, and their bytes in the file."""
        log = read_log(core, self._files.log, scratch=self._files.folder)
        size = os.fstat(self._descriptor).st_size - len(log.torn_tail)
        length = whole_length(self._files, log)
        if length and self._pipeline is not None:
            check_records(self._pipeline, log, self._earlier.get("pipelineRecords"), self._files.log)
            if length < len(self._pipeline.records):  # they too are a batch
                length = 0
        if not length:
            return None, 0
        if length < len(log):
            size = start_of_last_lines(self._descriptor, size, len(log) - length)
            del log
            log = read_log(core, self._files.log, scratch=self._files.folder, length=size)
        return log, size

    def repair(self, engine: Engine, *, sync: bool) -> tuple[Store, Recovery]:
        """Now that `engine` has replayed the history, make the file agree with it."""
        self._untouched = False
        length, log = self._length, engine.log
        earlier = self._earlier if length else {}
        identity, kept = find_identity(self._descriptor, earlier, length) if length else (new_identity(), True)
        try:
            set_aside = cut_back(self._descriptor, self._files, self._size)
        except OSError as error:
            raise Defect(f"cannot resume {self._files.log}: {error.strerror or error}") from error
        sidecar = Sidecar(self._files, identity, self._pipeline, earlier)
        store = Store(os.dup(self._descriptor), self._files, engine, sidecar, sync=sync, tuples=length)
        store.begin(len(self._pipeline.records) if self._pipeline and not length else 0)
        unanswered = [log[offset] for offset in log.correlate(faults=False, pairs=False).unanswered if offset < length]
        recomputed = len(log) - length if length else 0
        return store, Recovery(set_aside, recomputed, unanswered, kept)


def check_policy(unanswered: str) -> None:
    if unanswered not in POLICIES:
        raise ValueError(f"unanswered must be one of {', '.join(map(repr, POLICIES))}, not {unanswered!r}")


def apply_policy(machine: Machine, unanswered: str) -> None:
    if unanswered == "fail":
        machine.fail_unanswered()
    elif unanswered == "discharge":
        machine.discharge_again()


def abandoned(machine: Machine, chosen: Iterable[WaveTuple] | None) -> list[WaveTuple]:
    """The unanswered intentions, or those chosen of them, that no later settle would take up by itself."""
    unanswered = {intention.offset: intention for intention in machine.unanswered}
    offsets = list(unanswered) if chosen is None else sorted({intention.offset for intention in chosen})
    for offset in offsets:
        if offset not in unanswered:
            raise UsageError(f"offset {offset} holds no unanswered intention")
    queued = machine.membrane.sweep() if machine.membrane else set()
    return [unanswered[offset] for offset in offsets if offset not in queued]


def requeue(membrane: Membrane | None, intentions: list[WaveTuple]) -> None:
    """Put intentions ahead of the claims that wait, which are younger."""
    discharges = []
    for intention in intentions:
        takers = membrane.routes.takers(intention) if membrane else ()
        if not takers:
            raise Defect(f"no controller answers the {intention.fact_type} at offset {intention.offset}")
        discharges.append((None, intention, takers[0]))
    if membrane:
        membrane.backlog.extendleft(reversed(discharges))
