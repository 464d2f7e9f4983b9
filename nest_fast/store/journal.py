"""The file that keeps a record of sources: entries, each a JSON object with some bytes attached.

It is only appended to. Each write ends with an entry that says so, and is synced before anything is done on its
word. So what follows the last such entry was never acted on, and is dropped.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from struct import Struct
from typing import Any, NamedTuple, Self
from zlib import crc32

from ..errors import UsageError
from ..io.files import sync_file, sync_folder
from ..io.locks import close_locked, open_locked

FORMAT = b"nest-fast sources 1\n"
HEAD = Struct("<IIQ")  # the bytes of the JSON, its checksum, and the bytes attached

Attachment = bytes | bytearray | memoryview


class Entry(NamedTuple):
    members: dict[str, Any]  # "is" says what kind of entry
    attached_at: int  # in the file
    attached_bytes: int


class Journal:
    """The file is made by the first `write`, with the permissions of the file `like`, and locked while it is open.

    With no `path`, the journal lasts only as long as this object. A `fresh` one replaces what is there.
    """

    def __init__(self, path: str | None, *, like: str | None = None, fresh: bool = False, sync: bool = True) -> None:
        self.entries: list[Entry] = []
        self.postscript: Entry | None = None  # of the last write that the file had when it was opened
        self._path = path
        self._like = like
        self._sync = sync
        self._descriptor = -1
        self._written = 0  # bytes of the file that are whole
        self._size = 0  # with those of `_unwritten`
        self._unwritten: dict[int, Attachment] = {}  # by position
        if path is not None and not fresh and os.path.exists(path):
            try:
                self._open(path)
                self._read()
            except BaseException:
                self.close()
                raise
        if not self._size:
            self._stage(FORMAT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """What was added since the last `write` is forgotten."""
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            close_locked(descriptor)

    def add(self, kind: str, attached: Attachment = b"", **members: Any) -> Entry:
        members = {"is": kind, **members}
        self._stage(_framed(members, len(attached)))
        self.entries.append(Entry(members, self._stage(attached), len(attached)))
        return self.entries[-1]

    def write(self, *, durably: bool = True, postscript: Sequence[memoryview] = ()) -> None:
        """All that was added, or after a crash none of it. The bytes of a `postscript` last until the next write."""
        if self._path is None or not self._unwritten:
            return
        if self._descriptor < 0:
            self._open(self._path)
        parts = [*self._unwritten.values(), _WRITTEN]
        if postscript:
            parts += [_framed({"is": "postscript"}, sum(part.nbytes for part in postscript)), *postscript]
        os.ftruncate(self._descriptor, self._written)
        os.lseek(self._descriptor, self._written, os.SEEK_SET)
        with open(self._descriptor, "wb", closefd=False) as file:
            file.writelines(parts)
        if self._sync and (durably or not self._written):
            sync_file(self._descriptor)
            if not self._written:
                sync_folder(self._path)
        self._written = self._size = self._size + len(_WRITTEN)
        self._unwritten.clear()

    def attachment(self, entry: Entry) -> memoryview:
        if not entry.attached_bytes or (entry.attached_at >= self._written and entry is not self.postscript):
            return memoryview(self._unwritten[entry.attached_at] if entry.attached_bytes else b"")
        import mmap

        stop = entry.attached_at + entry.attached_bytes
        return memoryview(mmap.mmap(self._descriptor, stop, access=mmap.ACCESS_READ))[entry.attached_at :]

    def _open(self, path: str) -> None:
        self._descriptor = open_locked(path, os.O_RDWR | os.O_CREAT, like=self._like)

    def _stage(self, data: Attachment) -> int:
        start = self._size
        if data:
            self._unwritten[start] = data
            self._size += len(data)
        return start

    def _read(self) -> None:
        with open(self._descriptor, "rb", closefd=False) as file:
            size, first = os.fstat(self._descriptor).st_size, file.readline(100)
            if first != FORMAT:
                if FORMAT.startswith(first.rstrip(b"\0")):  # a crash as it was made
                    return
                raise UsageError(
                    f"{self._path} is not a record of sources that this version can read: it begins {first[:24]!r}"
                )
            end, texts, places, whole = len(FORMAT), list[bytes](), [], 0
            while end + HEAD.size <= size:
                file.seek(end)
                length, checksum, attached = HEAD.unpack(head := file.read(HEAD.size))
                end += HEAD.size + length + attached
                if not length or end > size or crc32(text := file.read(length)) != checksum:
                    break
                if head + text == _WRITTEN:
                    whole, self._written = len(texts), end
                else:
                    texts.append(text)
                    places.append((end - attached, attached))
        members = json.loads(b"[%b]" % b",".join(texts))
        entries = [Entry(each, *place) for each, place in zip(members, places, strict=True)]
        self.entries, self._size = entries[:whole], self._written
        self.postscript = next((entry for entry in entries[whole:] if entry.members["is"] == "postscript"), None)


class _Unlocked(Journal):
    def _open(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)


def peek(path: str) -> Journal:
    """A closed journal with the entries that are whole just now, although a command may be writing it."""
    with _Unlocked(path) as journal:
        return journal


def _framed(members: dict[str, Any], attached_bytes: int) -> bytes:
    text = json.dumps(members, separators=(",", ":")).encode()
    return HEAD.pack(len(text), crc32(text), attached_bytes) + text


_WRITTEN = _framed({"is": "written"}, 0)
