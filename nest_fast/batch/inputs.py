"""A batch's input as files that any worker can open, cut into parts that split side by side."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..io.blocks import Blocks, Source, Span, is_gzip, spans
from ..io.reading import each_source

MAX_SHARDS = 10_000
SHARD_BYTES = 64 << 20  # of input for each shard, by default
MIN_KEY_GROUPS = 16  # a small per-key batch may still be slow, if its controllers are
GZIP_RATIO = 10  # assumed; a gzip file does not reliably state the size of its content

# The manifest's digest is taken part by part, so a change to these two is a change of its format.
MIN_PART_BYTES = 16 << 20
MOST_PARTS = 64  # roughly; each part writes a file for each shard


class InputFile(NamedTuple):
    path: str  # absolute
    name: str  # as the user knows it
    size: int  # of its lines, estimated if it is gzipped


def gather(sources: Source | Iterable[Source], spool: Path) -> list[InputFile]:
    """Name each source's file. What can be read only once, as a pipe, is first copied into `spool`."""
    inputs = []
    for number, source in enumerate(each_source(sources)):
        with Blocks(source) as blocks:
            path = os.path.realpath(source) if isinstance(source, str | os.PathLike) and source != "-" else ""
            if not os.path.isfile(path):
                path = str(spool / f"input-{number}")
                with open(path, "wb") as copy:
                    shutil.copyfileobj(blocks.file, copy)
        inputs.append(InputFile(path, blocks.name, os.path.getsize(path) * (GZIP_RATIO if is_gzip(path) else 1)))
    return inputs


def default_shards(inputs: Sequence[InputFile], per_key: bool) -> int:
    """The least power of two that leaves each shard at most `SHARD_BYTES`."""
    size = sum(each.size for each in inputs)
    shards = MIN_KEY_GROUPS if per_key else 1
    while shards * SHARD_BYTES < size and 2 * shards <= MAX_SHARDS:
        shards *= 2
    return shards


def cut(inputs: Sequence[InputFile]) -> list[list[Span | str]]:
    """Consecutive parts of like size: a large file is cut at line ends, and small files go together."""
    part_bytes = max(MIN_PART_BYTES, sum(each.size for each in inputs) // MOST_PARTS)
    parts: list[list[Span | str]] = []
    room = 0
    for each in inputs:
        whole: list[Span | str] = [each.path]
        for piece in whole if is_gzip(each.path) else spans(each.path, part_bytes):
            if room <= 0:
                parts.append([])
                room = part_bytes
            parts[-1].append(piece)
            room -= piece.stop - piece.start if isinstance(piece, Span) else each.size
    return parts
