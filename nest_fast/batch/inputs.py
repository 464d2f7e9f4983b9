"""A batch's input as files that any worker can open, cut into parts that split side by side."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..core_types import LineFormat
from ..io.blocks import Blocks, FileSpan, Source, is_packed, spans
from ..io.formats import PARQUET_MAGIC, is_plain_lines, is_table
from ..io.reading import Formatted, read_pieces
from ..io.rejects import Rejects
from ..io.segments import is_segment_folder
from ..io.writing import write_lines

if TYPE_CHECKING:
    from ..protocol import Core

MAX_SHARDS = 10_000
SHARD_BYTES = 64 << 20  # of input for each shard, by default
MIN_KEY_GROUPS = 16  # a small per-key batch may still be slow, if its controllers are
PACKED_RATIO = 10  # assumed; a compressed file does not reliably state the size of its content

MIN_PART_BYTES = 16 << 20
MOST_PARTS = 64  # roughly; each part writes a file for each shard


class InputFile(NamedTuple):
    path: str  # absolute
    name: str  # as the user knows it
    size: int  # of its lines, estimated if it is compressed
    line_format: LineFormat
    is_plain_lines: bool  # and so can be cut
    skipped: dict[str, int]  # undeclared types that are left out of the file already


class Cutting(NamedTuple):
    """A source, or some of its lines."""

    source: int
    lines: FileSpan | str
    line_format: LineFormat


def gather(core: Core, sources: Sequence[Formatted], spool: Path, reject: Rejects | None) -> list[InputFile]:
    """Name each source's file. What is no file (a pipe, a dataframe, a folder of segments) goes into `spool`."""
    inputs = []
    for number, (source, line_format) in enumerate(sources):
        skipped = Counter[str]()
        if is_table(source) or is_segment_folder(source):
            path = str(spool / f"input-{number}.jsonl")
            name = f"the {type(source).__name__}" if is_table(source) else str(source)
            with open(path, "wb") as copy:
                for piece in read_pieces(core, [source], line_format, MIN_PART_BYTES, rejects=reject):
                    skipped.update(piece.skipped)
                    write_lines(piece, copy.fileno())
            line_format = LineFormat()
        else:
            path, name = _file_of(source, spool / f"input-{number}")
        plain = is_plain_lines(path, line_format)
        with open(path, "rb") as file:
            packed = is_packed(path) or file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC
        size = os.path.getsize(path) * (PACKED_RATIO if packed else 1)
        inputs.append(InputFile(path, name, size, line_format, plain, dict(skipped)))
    return inputs


def _file_of(source: Source, spare: Path) -> tuple[str, str]:
    """A path and a name. The path keeps the name's ending, which may be what tells its content."""
    with Blocks(source) as blocks:
        real = os.path.realpath(source) if isinstance(source, str | os.PathLike) and source != "-" else ""
        suffix = "".join(Path(blocks.name).suffixes[-2:])
        if os.path.isfile(real) and real.endswith(suffix):
            return real, blocks.name
        with open(path := f"{spare}{suffix}", "wb") as copy:
            shutil.copyfileobj(blocks.file, copy)
        return path, blocks.name


def default_shards(inputs: Sequence[InputFile], per_key: bool) -> int:
    """The least power of two that leaves each shard at most `SHARD_BYTES`."""
    size = sum(each.size for each in inputs)
    shards = MIN_KEY_GROUPS if per_key else 1
    while shards * SHARD_BYTES < size and 2 * shards <= MAX_SHARDS:
        shards *= 2
    return shards


def cut(inputs: Sequence[InputFile]) -> list[list[Cutting]]:
    """Consecutive parts of like size: a large file is cut at line ends, and small files go together."""
    part_bytes = max(MIN_PART_BYTES, sum(each.size for each in inputs) // MOST_PARTS)
    parts: list[list[Cutting]] = []
    room = 0
    for number, each in enumerate(inputs):
        whole: list[FileSpan | str] = [each.path]
        for piece in spans(each.path, part_bytes) if each.is_plain_lines else whole:
            if room <= 0:
                parts.append([])
                room = part_bytes
            parts[-1].append(Cutting(number, piece, each.line_format))
            room -= piece.stop - piece.start if isinstance(piece, FileSpan) else each.size
    return parts
