"""The folder of a per-key session: a log for each key, and a mark for each log that may hold work to take up.

The marks are empty files in `.open`, named as their logs. They spare a restart from reading every log.
Those in `.waiting` are of the keys that had work open when their machine closed, and serve only to count them.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..io.files import remove, sync_folder
from ..store.files import Files
from ..store.names import log_name
from ..store.stored import StoredLog

if TYPE_CHECKING:
    from ..protocol import Core, StrPath


class KeyFolder:
    def __init__(self, path: StrPath) -> None:
        self._path = os.path.abspath(path)
        self._marks = os.path.join(self._path, ".open")
        self._waiting = os.path.join(self._path, ".waiting")
        if not os.path.isdir(self._marks):
            self._mark_by_sidecars()

    def log_of(self, key: str | None) -> str:
        return os.path.join(self._path, log_name(key))

    def marked(self) -> set[str]:
        """The paths of the logs that are marked."""
        return {os.path.join(self._path, name) for name in os.listdir(self._marks)}

    def mark(self, log: str) -> None:
        if not os.path.exists(mark := self._mark_of(log)):
            open(mark, "ab").close()
            sync_folder(mark)

    def unmark(self, log: str) -> None:
        remove(self._mark_of(log))

    def count_waiting(self) -> int:
        return len(os.listdir(self._waiting)) if os.path.isdir(self._waiting) else 0

    def is_waiting(self, log: str) -> bool:
        return os.path.exists(os.path.join(self._waiting, os.path.basename(log)))

    def note_waiting(self, log: str, is_waiting: bool) -> None:
        mark = os.path.join(self._waiting, os.path.basename(log))
        if is_waiting:
            os.makedirs(self._waiting, exist_ok=True)
            open(mark, "ab").close()
        else:
            remove(mark)

    def keys_in(self, core: Core, log: str) -> list[str | None]:
        """The key whose log this is; or none, if it has no fact yet."""
        stored = StoredLog(core, log) if os.path.exists(log) else None
        pages = stored.pages(stored.start, stored.stop) if stored else ()
        facts = (fact for page in pages for fact in page.select(kind="domain.fact"))
        return next(([fact.key] for fact in facts if self.log_of(fact.key) == log), [])

    def deadline_in(self, log: str) -> tuple[str | None, int] | None:
        """The key and its next deadline, if the log was closed with no other work."""
        sidecar = Files.of(log).read_sidecar()
        key, at = sidecar.get("key"), sidecar.get("nextDeadline")
        if sidecar.get("status") != "settled" or sidecar.get("unanswered") or type(at) is not int:
            return None
        return (key, at) if isinstance(key, str | None) and self.log_of(key) == log else None

    def _mark_of(self, log: str) -> str:
        return os.path.join(self._marks, os.path.basename(log))

    def _mark_by_sidecars(self) -> None:
        """For a new folder, one that a batch wrote, or one whose marks were left behind."""
        draft = f"{self._marks}-{os.urandom(8).hex()}"
        os.makedirs(draft)
        for name in os.listdir(self._path):
            if name.endswith(".jsonl"):
                sidecar = Files.of(os.path.join(self._path, name)).read_sidecar()
                if sidecar.get("status") != "settled" or sidecar.get("unanswered") or sidecar.get("deadlines"):
                    open(os.path.join(draft, name), "ab").close()
        sync_folder(os.path.join(draft, "."))
        try:
            os.rename(draft, self._marks)
        except OSError:
            if not os.path.isdir(self._marks):  # else another process was first
                raise
        sync_folder(self._marks)
        sync_folder(self._path)
