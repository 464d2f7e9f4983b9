"""The first task of a batch: check one part of the input, and deal its facts out to the shards."""

from __future__ import annotations

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..io.blocks import FileSpan
from ..io.reading import read_pieces
from ..io.rejects import Reject
from ..store.fingerprints import SIZE
from .inputs import Cutting
from .job import Job

if TYPE_CHECKING:
    from ..protocol import Facts

PIECE_BYTES = 16 << 20  # of lines, held by a worker at one time


class Portion(NamedTuple):
    """Some facts of one shard, as lines in the spool."""

    lines: FileSpan
    facts: int


class SourceStretch(NamedTuple):
    """Consecutive facts of one source."""

    source: int
    facts: int
    portions: dict[int, Portion]  # of each shard that got any


class Split(NamedTuple):
    stretches: list[SourceStretch]
    skipped: dict[str, int]
    rejects: list[Reject]
    checksum: int  # of its fingerprints
    latest_time: int | None  # if the pipeline has deadlines


def fingerprints_path(spool: Path, part: int) -> Path:
    return spool / f"fingerprints-{part}"


def split_part(
    job: Job, cuttings: Sequence[Cutting], part: int, shards: int, spool: Path, cuts: Sequence[int] = ()
) -> Split:
    """A stretch ends with each source, and after so many of the part's facts as each of `cuts` says.

    What is written does not depend on `cuts`.
    """
    core, dealer = job.machine.core, _Dealer(spool, part, shards)
    stretches: list[SourceStretch] = []
    skipped: Counter[str] = Counter()
    rejects: list[Reject] = []
    reject = rejects.append if job.rejects else None
    done = checksum = 0
    latest_times = []
    for cutting in cuttings:
        stretches.append(SourceStretch(cutting.source, 0, {}))
        for piece in read_pieces(core, [cutting.lines], cutting.line_format, PIECE_BYTES, rejects=reject):
            skipped.update(piece.skipped)
            if job.pipeline.has_deadlines and (latest := piece.latest_time) is not None:
                latest_times.append(latest)
            fingerprints = core.fingerprints(piece)
            _write_at(fingerprints_path(spool, part), SIZE * done, fingerprints)
            checksum = zlib.crc32(fingerprints, checksum)
            for facts in _cut(piece, [cut - done for cut in cuts]):
                if done in cuts:
                    stretches.append(SourceStretch(cutting.source, 0, {}))
                stretches[-1] = dealer.extended(stretches[-1], facts)
                done += len(facts)
    return Split(stretches, dict(skipped), rejects, checksum, max(latest_times, default=None))


class _Dealer:
    """Writes the facts of one part into a file for each shard."""

    def __init__(self, spool: Path, part: int, shards: int) -> None:
        self._paths = [f"{spool}/shard-{shard}.part-{part}" for shard in range(shards)]
        self._sizes = [0] * shards
        self._buffer = bytearray()

    def extended(self, stretch: SourceStretch, facts: Facts) -> SourceStretch:
        for shard, dealt in enumerate(facts.partition(len(self._paths))):
            if dealt:
                path, start, size = self._paths[shard], self._sizes[shard], dealt.spell_into(self._buffer)
                with memoryview(self._buffer)[:size] as lines:
                    _write_at(path, start, lines)
                self._sizes[shard] = stop = start + size
                earlier = stretch.portions.get(shard) or Portion(FileSpan(path, start, start), 0)
                stretch.portions[shard] = Portion(earlier.lines._replace(stop=stop), earlier.facts + len(dealt))
        return stretch._replace(facts=stretch.facts + len(facts))


def _cut(facts: Facts, cuts: Sequence[int]) -> Iterator[Facts]:
    starts = [0, *(cut for cut in cuts if 0 < cut < len(facts))]
    return (facts[start:stop] for start, stop in zip(starts, [*starts[1:], len(facts)], strict=True))


def _write_at(path: Path | str, position: int, data: bytearray | memoryview) -> None:
    """Neither appends nor truncates, so a cluster may run a task twice, even at once, and do no harm."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.seek(position)
        file.write(data)
