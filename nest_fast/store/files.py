"""The files of one stored log, and how the log itself is opened."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

from ..io.files import is_device, lock, remove

if TYPE_CHECKING:
    from ..protocol import StrPath


class Files(NamedTuple):
    """Absolute paths, so that a change of working folder does no harm."""

    log: str
    batches: str  # beside the file itself, so that a resume finds it by whatever link it is given

    @classmethod
    def of(cls, path: StrPath) -> Files:
        return cls(os.path.abspath(path), f"{os.path.realpath(path)}.batches")

    @property
    def folder(self) -> str:
        return os.path.dirname(self.log)

    @property
    def scratch(self) -> str | None:
        """Where the log in memory may spill."""
        return None if is_device(self.log) else self.folder

    @property
    def name(self) -> str:
        return os.path.basename(self.log).removesuffix(".jsonl")

    @property
    def sidecar(self) -> str:
        return os.path.join(self.folder, f"{self.name}.meta.json")

    @property
    def sidecar_draft(self) -> str:
        """Always the same, so that the next writer clears what a crash left."""
        return os.path.join(self.folder, f"{self.name}.meta.tmp")

    def open_locked(self, flags: int) -> int:
        """A descriptor of the log, as its one writer."""
        while True:
            descriptor = os.open(self.log, flags, 0o666)
            try:
                lock(descriptor, self.log)
                # The holder before us may have replaced the file between our open and our lock.
                if os.path.samestat(os.fstat(descriptor), os.stat(self.log)):
                    return descriptor
            except BaseException:
                os.close(descriptor)
                raise
            os.close(descriptor)


def remove_log(path: StrPath) -> None:
    """Remove a log that no machine is writing, with its sidecar and side file."""
    files = Files.of(path)
    descriptor = files.open_locked(os.O_RDONLY | os.O_CREAT)
    try:
        for each in (files.sidecar, files.sidecar_draft, files.batches, files.log):
            remove(each)
    finally:
        os.close(descriptor)
