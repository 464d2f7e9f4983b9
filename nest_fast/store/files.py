"""The files of one stored log."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from ..io.files import is_device, read_members, remove, replacing
from ..io.locks import locked
from ..io.segments import (
    CONVERTING,
    MARKER,
    finish_conversion,
    is_segment_folder,
    remove_segment,
    segment_starts,
)
from .identity import stamped_identity

if TYPE_CHECKING:
    from ..protocol import StrPath

MOST_SIDECAR_BYTES = 1 << 20  # a larger file is no sidecar of ours

CHECKPOINT, STAND_IN = "checkpoint", "stand-in"
KEY_RUNS = tuple(f"keys-{number}" for number in range(20))  # each is four times the one after it, or more

# What goes with a log when it is converted or overwritten, besides its sidecar.
COMPANIONS = ("batches", "sources", "index", "records", CHECKPOINT, f"{CHECKPOINT}.tmp", *KEY_RUNS)


class Files(NamedTuple):
    """Absolute paths, so that a change of working folder does no harm."""

    log: str  # a file, or a folder of segments
    real: str  # the same with no link in it, so that a resume finds what is beside it by whatever link it is given
    segmented: bool = False

    @classmethod
    def of(cls, path: StrPath, *, segments: bool = False) -> Files:
        """`segments` decides only for a log that is still to be made."""
        files = cls(os.path.abspath(path), os.path.realpath(path))
        finish_conversion(files.real)
        is_new_folder = segments and (os.path.isdir(files.real) or not os.path.exists(files.real))
        return files._replace(segmented=is_new_folder or is_segment_folder(files.real))

    def beside(self, name: str) -> str:
        return os.path.join(self.log, name) if self.segmented else f"{self.real}.{name}"

    @property
    def anchor(self) -> str:
        """The file that carries the writer's lock and a copy of the identity, and whose access the others get."""
        return self.beside(MARKER) if self.segmented else self.log

    @property
    def folder(self) -> str:
        return self.log if self.segmented else os.path.dirname(self.log)

    @property
    def scratch(self) -> str | None:
        """Where the log in memory may spill."""
        return None if is_device(self.log) else self.folder

    @property
    def name(self) -> str:
        return os.path.basename(self.log).removesuffix(".jsonl")

    @property
    def sources(self) -> str:
        return self.beside("sources")

    @property
    def batches(self) -> str:
        return self.beside("batches")

    @property
    def conversion_draft(self) -> str:
        return self.real + CONVERTING

    @property
    def sidecar(self) -> str:
        """Every name that ends in `.meta.json` is that of some `.jsonl` file's sidecar."""
        if self.segmented:
            return self.beside("meta.json")
        return os.path.join(self.folder, f"{self.name}{'.' if self.log.endswith('.jsonl') else '-'}meta.json")

    @property
    def sidecar_draft(self) -> str:
        """Always the same, so that the next writer clears what a crash left."""
        return f"{self.sidecar.removesuffix('.json')}.tmp"

    def read_sidecar(self) -> dict[str, Any]:
        """Its members; none if it is missing or damaged."""
        with suppress(OSError):
            return read_members(self.sidecar, MOST_SIDECAR_BYTES)
        return {}

    def part_sidecars(self) -> None:
        """Version 0.1 called the sidecars of both `x` and `x.jsonl` `x.meta.json`. If that is of `x`, rename it."""
        if self.segmented:
            return
        bare = Files.of(os.path.join(self.folder, self.name))
        usual = Files.of(f"{bare.log}.jsonl")
        if not _holds_data(bare.log) or os.path.lexists(bare.sidecar) or not os.path.isfile(usual.sidecar):
            return
        described, stamped = usual.read_sidecar().get("logId"), stamped_identity(bare.log)
        if _holds_data(usual.log):
            is_of_bare = stamped is not None and stamped == described != stamped_identity(usual.log)
        else:
            is_of_bare = described is not None and stamped in (None, described)
        if is_of_bare:
            with suppress(FileNotFoundError):  # the other log's writer was quicker
                os.replace(usual.sidecar, bare.sidecar)


def remove_log(path: StrPath) -> None:
    """Remove a log that no machine is writing, with the files that describe it.

    An empty file, or an empty folder of segments, takes its place, to hand its mode on to the next log.
    """
    files = Files.of(path)
    with locked(files.anchor, os.O_CREAT):
        files.part_sidecars()
        for start in reversed(segment_starts(files.log)) if files.segmented else ():
            remove_segment(files.log, start)
        for each in (files.sidecar, files.sidecar_draft, *map(files.beside, COMPANIONS)):
            remove(each)
        for name in os.listdir(files.log) if files.segmented else ():
            if name.startswith(STAND_IN):
                remove(files.beside(name))
        with replacing(files.anchor):
            pass


def _holds_data(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0
