"""A file of lines as blocks of whole lines: compression, the byte-order mark and the limit on a line."""

from __future__ import annotations

import os
import stat
import sys
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO, Any, NamedTuple, Protocol, Self

from ..limits import MAX_LINE_BYTES

FIRST_BLOCK_BYTES = 16 << 10  # blocks double from here, so a small file never pays for a large buffer
BLOCK_BYTES = 1 << 20
GZIP_MAGIC = b"\x1f\x8b"
MAGIC_BYTES = 4
HEAD_BYTES = 4096
_PACKINGS = {GZIP_MAGIC: "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}  # the last is pzstd's
WIDE_OPENINGS = (BOM_UTF16_LE, BOM_UTF16_BE, BOM_UTF32_BE, b"{\0", b"\0{")


class FileSpan(NamedTuple):
    """The lines in the bytes `start:stop` of an uncompressed file. Both are at the start of a line."""

    path: str
    start: int
    stop: int


class Extent:
    """As a `FileSpan`, of lines that are open already and may be stored in any way. It is read once."""

    def __init__(self, name: str, read_into: Callable[[memoryview, int], int], start: int, stop: int) -> None:
        """`read_into` fills a view from a position."""
        self.name, self.start, self.stop = name, start, stop
        self._read_into, self._position = read_into, start

    def readinto(self, view: memoryview) -> int:
        count = self._read_into(view[: self.stop - self._position], self._position)
        self._position += count
        return count

    def before(self) -> Extent:
        return Extent(self.name, self._read_into, 0, self.start)


class ArrowStream(Protocol):
    """A table in memory, such as a dataframe."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source = str | os.PathLike[str] | IO[bytes] | FileSpan | Extent | ArrowStream  # "-" is standard input


class Unreadable(Exception):
    """The next line cannot be had at all; the message is the cause."""


class Blocks:
    """The lines of one source, in order. As a context manager, it closes what it opened."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.file, self.name = _open(source)
        self._owned = isinstance(source, str | os.PathLike | FileSpan) and source != "-"
        self.packing = ""  # "gzip" or "zstd", once it has begun
        self.is_as_stored = False  # `file` is a regular one that was opened here, and holds just what is read
        self._stream = self.file
        self._left = sys.maxsize  # bytes that may still be read
        self._carry = b""  # read already, and the start of the next block
        self._block_bytes = FIRST_BLOCK_BYTES
        self._begun = False
        self._damage: tuple[type[Exception], ...] = ()
        self.size = _regular_size(self.file)  # None for a pipe, whose reads may wait for ever
        self.is_midway = isinstance(source, FileSpan | Extent) and source.start > 0
        if isinstance(source, FileSpan):
            self.file.seek(source.start)
        if isinstance(source, FileSpan | Extent):
            self._left = self.size = source.stop - source.start
            self._begun = self.is_midway

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._owned:
            self.file.close()

    def take(self, spare: bytearray) -> memoryview:
        """The next lines, in `spare` unless it is too small. The block is empty at the end.

        Every block ends with a newline, except that a last line with none comes as a block of its own.
        """
        with self._reading():
            return self._take(spare)

    def head(self) -> bytes:
        """The first bytes, unpacked and without a byte-order mark. They are still to be taken."""
        with self._reading():
            self._carry += self._read(min(HEAD_BYTES, FIRST_BLOCK_BYTES) - len(self._carry))
            return self._carry

    def chunks(self) -> Iterator[bytes | memoryview]:
        """All the bytes, in place of lines. Each chunk is good until the next is taken."""
        with self._reading():
            yield self._carry
            view = memoryview(bytearray(BLOCK_BYTES))
            while size := self._fill(view):
                yield view[:size]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            if not self._begun:
                self._begin()
            yield
        except self._damage as error:
            raise Unreadable(f"the {self.packing} data is damaged or cut short ({error})") from None

    @cached_property
    def lines_before(self) -> int:
        """How many lines of the file precede this source. It reads them, so ask only for an error."""
        source, lines = self._source, 0
        if isinstance(source, FileSpan | Extent) and source.start:
            earlier = FileSpan(source.path, 0, source.start) if isinstance(source, FileSpan) else source.before()
            with Blocks(earlier) as blocks, suppress(Unreadable):
                for chunk in blocks.chunks():
                    lines += bytes(chunk).count(b"\n")
        return lines

    def _begin(self) -> None:
        self._begun = True
        head = self._read(MAGIC_BYTES)
        self.packing = packing_of(head)
        if self.packing:
            self._stream, self._damage = _unpacked(self.packing, _Rewound(head, self.file))
            self._left = sys.maxsize
            head = self._read(MAGIC_BYTES)
        if head.startswith(WIDE_OPENINGS):
            raise Unreadable(
                "the file is UTF-16 or UTF-32: save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8`"
            )
        self._carry = head.removeprefix(BOM_UTF8)
        self.is_as_stored = self._owned and self.size is not None and not self.packing and self._carry == head

    def _read(self, size: int) -> bytes:
        head = bytearray(max(size, 0))
        return bytes(head[: self._fill(memoryview(head))])

    def _take(self, buffer: bytearray) -> memoryview:
        held: bytes | memoryview = self._carry
        size = self._block_bytes
        self._block_bytes = min(2 * size, BLOCK_BYTES)
        while True:
            # A block holds at most one byte more than the limit, so no longer line can hide in one.
            size = min(max(size, 2 * len(held)), MAX_LINE_BYTES + 1)
            if len(buffer) < size:
                buffer = bytearray(size)  # not resized: a parser may still hold a view of the old one
            view = memoryview(buffer)
            view[: len(held)] = held
            end = len(held) + self._fill(view[len(held) : size])
            cut = buffer.rfind(b"\n", 0, end) + 1
            if cut or end < size:
                self._carry = bytes(view[cut or end : end])
                return view[: cut or end]
            if end > MAX_LINE_BYTES:
                raise Unreadable(
                    f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB; "
                    "JSON Lines has one object a line, each ended by a newline"
                )
            held = view[:end]

    def _fill(self, view: memoryview) -> int:
        """Read until `view` is full or the source ends."""
        view, filled = view[: self._left], 0
        while filled < len(view):
            count = self._stream.readinto(view[filled:])
            if count is None:
                raise Unreadable("the stream is non-blocking and has no data yet; give a blocking one")
            if not count:
                self._left = filled  # a terminal would wait for a second end of file
                break
            filled += count
        self._left -= filled
        return filled


class _Rewound:
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = head, rest

    def read(self, size: int) -> bytes:
        taken, self._head = self._head[:size], self._head[size:]
        return taken + self._rest.read(size - len(taken))


def packing_of(head: bytes) -> str:
    return next((packing for magic, packing in _PACKINGS.items() if head.startswith(magic)), "")


def _unpacked(packing: str, packed: Any) -> tuple[Any, tuple[type[Exception], ...]]:
    """A stream of what was packed, and the errors that mean damage."""
    if packing == "zstd":
        from .zstd import zstd

        return zstd.ZstdFile(packed), (EOFError, zstd.ZstdError)
    import gzip
    import zlib

    return gzip.GzipFile(fileobj=packed, mode="rb"), (EOFError, zlib.error, gzip.BadGzipFile)


def is_packed(path: str) -> bool:
    with open(path, "rb") as file:
        return bool(packing_of(file.read(MAGIC_BYTES)))


def spans(path: str, span_bytes: int) -> list[FileSpan]:
    """Cut an uncompressed file at line ends, into parts of about `span_bytes`."""
    with open(path, "rb") as file:
        size, cuts = os.fstat(file.fileno()).st_size, [0]
        while cuts[-1] + span_bytes < size:
            file.seek(cuts[-1] + span_bytes)
            if not file.readline(MAX_LINE_BYTES + 1).endswith(b"\n") or file.tell() == size:
                break
            cuts.append(file.tell())
    return [FileSpan(path, start, stop) for start, stop in zip(cuts, [*cuts[1:], size], strict=True)]


def _open(source: Source) -> tuple[Any, str]:
    if source == "-":
        return sys.stdin.buffer, "standard input"
    if isinstance(source, str | os.PathLike | FileSpan):
        path = source.path if isinstance(source, FileSpan) else os.fspath(source)
        return open(path, "rb", buffering=0), path
    if not hasattr(source, "readinto"):
        raise TypeError(f"expected a path or a file opened in binary mode, got {type(source).__name__}")
    name = getattr(source, "name", None)
    return source, name if isinstance(name, str) and name else "the stream"


def _regular_size(file: IO[bytes]) -> int | None:
    try:
        status = os.fstat(file.fileno())
    except (OSError, AttributeError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
