"""From what a user named to the logs that a reading takes. Every reading and every command comes through here."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterable, Iterator
from typing import TYPE_CHECKING, TypeAlias, cast

from ..errors import UsageError
from ..io.files import read_members
from ..io.reading import read_log
from ..io.segments import is_segment_folder
from ..rules.indexing import checked_key
from ..rules.wording import counted, key_label
from ..store.excerpts import excerpt_of_key, with_earlier_records
from ..store.stored import StoredLog, stored_at
from ..store.whole import WholeLog

if TYPE_CHECKING:
    from types import EllipsisType

    from ..core_types import LineFault
    from ..protocol import Core, Log, StrPath

Named: TypeAlias = "Log | StrPath | Iterable[Log | StrPath] | Logs"

LOG_SUFFIXES = (".jsonl", ".jsonl.gz", ".jsonl.zst")


class Logs:
    """Independent logs, each with offsets of its own. Their files are read in turn, and not kept."""

    def __init__(self, named: Named, core: Core | None = None, notify: Callable[[str], object] = len) -> None:
        """`core` reads the files, and `notify` is told of whatever is left out of them."""
        self._core, self._notify = core, notify
        self._key: str | EllipsisType | None = ...
        self._starts: dict[str, int] = {}
        self._held: tuple[str, Log] | None = None
        self._noted: set[str] = set()
        self._folders: set[str] = set()
        lone = isinstance(named, str | os.PathLike) or hasattr(named, "select") or not isinstance(named, Iterable)
        found: dict[object, tuple[str, Log | None]] = {}  # by identity, so that a log named twice counts once
        for number, each in enumerate([named] if lone else cast("Iterable[object]", named), 1):
            if hasattr(each, "survey"):
                found.setdefault(id(each), (f"log {number}", cast("Log", each)))
            elif isinstance(each, str | os.PathLike) and core is not None:
                for path in self._paths(os.fspath(each)):
                    found.setdefault(os.path.realpath(path), (path, None))
            else:
                raise TypeError(
                    f"a reading takes a whole log (such as machine.log), a path, or a list of them, "
                    f"not a {type(each).__name__}"
                )
        if not found:
            raise UsageError("a reading needs at least one log, and the list is empty")
        self._given = dict(found.values())
        self.names = list(self._given)

    @classmethod
    def of(cls, named: Named, key: str | EllipsisType | None = ...) -> Logs:
        """For a reading of one key, a log that is on disk is opened as just what that needs."""
        logs = named if isinstance(named, Logs) else cls(named)
        if key != logs._key:
            logs._key, logs._held = key if key is ... else checked_key(key), None
        return logs

    def __iter__(self) -> Iterator[tuple[str | None, Log]]:
        """Each log, after its label."""
        return ((self.label(name), self.open(name)) for name in self.names)

    def label(self, name: str) -> str | None:
        """What a report calls a log: nothing, if it is the only one."""
        return name if len(self.names) > 1 else None

    def open(self, name: str | None, faults: list[LineFault] | None = None) -> Log:
        """A log by its name or its label. Given `faults`, each bad line is added to it and passed over."""
        name = self.names[0] if name is None else name
        given = self._given[name]
        if isinstance(given, WholeLog) and (in_memory := given.in_memory()) is not None:
            given = in_memory
        if given is not None and not isinstance(given, WholeLog):
            self._starts[name] = given.start
            return given
        if self._held is None or self._held[0] != name:
            self._held = None
            self._held = name, self._read(name, given, faults)
            self.note_torn_tail(name, self._held[1].torn_tail)
        return self._held[1]

    def start_of(self, name: str | None) -> int:
        """Of a log that has been opened, the offset before which it was archived."""
        return self._starts.get(self.names[0] if name is None else name, 0)

    def stored(self, name: str) -> StoredLog | None:
        """A named log, if it can be read anywhere."""
        stored = stored_at(cast("Core", self._core), name)
        if stored is not None:
            self._note_start(name, stored.start)
        return stored

    def _read(self, name: str, whole: WholeLog | None, faults: list[LineFault] | None) -> Log:
        stored, later = (self.stored(name), None) if whole is None else whole.parts()
        if stored is not None and whole is not None:
            self._note_start(name, stored.start)
        if stored is not None and self._key is not ...:
            return excerpt_of_key(stored, self._key, later)
        if stored is not None and stored.start and faults is None:
            return with_earlier_records(stored, later)
        return read_log(cast("Core", self._core), name, faults=faults) if whole is None else whole.loaded()

    def _note_start(self, name: str, start: int) -> None:
        if start != self._starts.get(name, 0):
            self._starts[name] = start
            self._notify(f"{name}: only the tuples from offset {start:,} on are read; earlier ones were archived")

    def would_change(self, path: str) -> bool:
        """Whether a file written at `path` would replace one of these logs, or join them in a folder."""
        if path.endswith(LOG_SUFFIXES) and os.path.dirname(os.path.realpath(path)) in self._folders:
            return True
        return os.path.exists(path) and any(os.path.exists(n) and os.path.samefile(n, path) for n in self.names)

    def note_torn_tail(self, name: str, tail: bytes) -> None:
        if tail and name not in self._noted:
            self._noted.add(name)
            size = counted(len(tail), "byte")
            self._notify(f"{name}: left out an incomplete last line of {size}, cut by a crash or still being written")

    def _paths(self, path: str) -> list[str]:
        """A file or a folder of segments is a log. Another folder stands for the logs in it, such as a batch's."""
        if path == "-" or not os.path.isdir(path):
            return [path]
        self._folders.add(os.path.realpath(path))
        if is_segment_folder(path):
            return [path]
        names = sorted(name for name in os.listdir(path) if name.endswith(LOG_SUFFIXES) and not name.startswith("."))
        if not names:
            raise UsageError(f"{path} is a folder with no log in it (no file named *.jsonl)")
        if (shards := _shards(path)) > len(names):
            self._notify(f"{path}: the batch is not done, so only {len(names):,} of its {shards:,} shards are read")
        return [os.path.join(path, name) for name in names]


def distinct_key(key: str | None, label: str | None, taken: Container[str | None]) -> str | None:
    """A key that is in two logs has two histories, so the later goes by the name of its log too."""
    return f"{key_label(key)} in {label}" if key in taken else key


def _shards(folder: str) -> int:
    """How many logs the folder's manifest promises, if it has one that does."""
    try:
        manifest = read_members(os.path.join(folder, "manifest.json"))
        return 0 if manifest["per_key"] else int(manifest["shards"])
    except (OSError, ValueError, LookupError, TypeError):
        return 0
