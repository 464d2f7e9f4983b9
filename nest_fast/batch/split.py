"""The first task of a batch: check one part of the input, and deal its facts out to the shards."""

from __future__ import annotations

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

from ..io.blocks import Span
from ..io.reading import read_pieces
from .job import PIECE_BYTES, Job


class Split(NamedTuple):
    digest: bytes  # of the facts in their wire spelling
    facts: dict[int, int]  # how many went to each shard that got any
    skipped: dict[str, int]


def share_path(spool: Path, shard: int, part: int) -> Path:
    """Where the facts that one part holds for one shard are kept."""
    return spool / f"shard-{shard}.part-{part}"


def split_part(
    job: Job, sources: Sequence[Span | str], part: int, shards: int, wanted: Container[int], spool: Path
) -> Split:
    """Every fact is checked and counted, but only the `wanted` shards' are written."""
    facts: Counter[int] = Counter()
    skipped: Counter[str] = Counter()
    written: Counter[int] = Counter()
    digests = defaultdict[int, "hashlib._Hash"](hashlib.sha256)
    buffer = bytearray()
    for piece in read_pieces(job.machine.core, sources, job.line_format, PIECE_BYTES):
        skipped.update(piece.skipped)
        for shard, share in enumerate(piece.partition(shards)):
            if not share:
                continue
            facts[shard] += len(share)
            length = share.spell_into(buffer)
            with memoryview(buffer)[:length] as lines:
                digests[shard].update(lines)
                if shard in wanted:
                    _write_at(share_path(spool, shard, part), written[shard], lines)
                    written[shard] += length
    digest = hashlib.sha256(b"".join(digests[shard].digest() for shard in sorted(digests))).digest()
    return Split(digest, dict(facts), dict(skipped))


def _write_at(path: Path, position: int, lines: memoryview) -> None:
    """Neither appends nor truncates, so a cluster may run a task twice, even at once, and do no harm."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.seek(position)
        file.write(lines)
