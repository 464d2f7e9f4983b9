"""Facts as rows of fingerprints, eight bytes each, and the sums that the record of sources does with them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..io.reading import default_scratch
from ..io.threads import spread

if TYPE_CHECKING:
    from ..protocol import Core, Rows

SIZE = 8  # bytes of a fingerprint
PRIVATE_FACTS = 4 << 20  # the fingerprints of more facts are kept in a scratch file, and sorted in parts
SLICE_FACTS = 1 << 15  # for one thread at a time, and few enough to stay in the cache

Fingerprints = memoryview  # of format "Q", so that it is indexed and cut by the fact
Mask = bytes  # a byte for each fact: 1 if it is still to be fed, or else 0


def fingerprints_of(core: Core, rows: Rows[Any]) -> Fingerprints:
    groups = (_cut(group, SLICE_FACTS) for group in _cut(rows, PRIVATE_FACTS))
    return joined((part for slices in groups for part in spread(core.fingerprints, slices, "fingerprints")), len(rows))


def joined(parts: Iterable[bytes | bytearray | memoryview], count: int) -> Fingerprints:
    if count <= PRIVATE_FACTS:
        return memoryview(b"".join(parts)).cast("Q")
    import mmap
    import tempfile

    with tempfile.TemporaryFile(dir=default_scratch()) as file:
        file.writelines(parts)
        file.flush()
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)).cast("Q")


def holds(fingerprints: Fingerprints, wanted: int) -> bool:
    return re.search(re.escape(wanted.to_bytes(SIZE, "little")), fingerprints) is not None


def without(held: Fingerprints, parts: Sequence[tuple[Fingerprints, Mask | None]]) -> tuple[list[Mask], int]:
    """Clear from the masks one fact for each of those `held`, and count those that were not found.

    Equal facts have one key and one time, so they are fed in the order given: the first are the ones held.
    """
    import numpy

    sizes = [len(part) for part, _ in parts]
    given, theirs = numpy.asarray(joined((part for part, _ in parts), sum(sizes))), numpy.asarray(held)
    masks = (b"\1" * len(part) if mask is None else mask for part, mask in parts)
    lacking = numpy.frombuffer(bytearray().join(masks), bool)
    lacked = int(lacking.sum())
    groups = 1 + max(len(given), len(theirs)) // PRIVATE_FACTS
    our_groups, their_groups = (each.view(numpy.uint16)[::4] % groups for each in (given, theirs))
    for group in range(groups):
        places = numpy.flatnonzero(lacking & (our_groups == group))
        places = places[numpy.argsort(given[places], kind="stable")]
        ours, found = given[places], numpy.sort(theirs[their_groups == group])
        earlier_equals = numpy.arange(len(ours)) - ours.searchsorted(ours)
        lacking[places] = earlier_equals >= found.searchsorted(ours, "right") - found.searchsorted(ours)
    strays = len(theirs) - (lacked - int(lacking.sum()))
    return [part.tobytes() for part in numpy.split(lacking, numpy.cumsum(sizes))[:-1]], strays


def marks_of(fingerprints: Fingerprints) -> bytearray:
    """Two bytes of each: too few to know a fact by, and enough to say how far two rows run alike."""
    marks = bytearray(2 * len(fingerprints))
    for start in range(0, len(fingerprints), SLICE_FACTS):
        part = fingerprints[start : start + SLICE_FACTS].tobytes()
        stop = 2 * (start + SLICE_FACTS)
        marks[2 * start : stop : 2], marks[2 * start + 1 : stop : 2] = part[::SIZE], part[1::SIZE]
    return marks


def shared_start(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (ours, theirs) in pairs if ours != theirs), min(len(first), len(second)))


def overlaps(earlier: Sequence[int], later: Sequence[int]) -> Iterable[int]:
    """Each length at which `earlier` ends as `later` begins, longest first (Knuth, Morris and Pratt)."""
    borders = [0, 0]  # by length: of the longest shorter start of `later` that ends there too

    def extended(length: int, item: int) -> int:
        while length and (length == len(later) or later[length] != item):
            length = borders[length]
        return length + (later[length] == item)

    for item in later[1:]:
        borders.append(extended(borders[-1], item))
    length = 0
    for item in earlier[-len(later) :]:
        length = extended(length, item)
    while length:
        yield length
        length = borders[length]


def _cut(rows: Rows[Any], length: int) -> list[Rows[Any]]:
    return [rows[start : start + length] for start in range(0, len(rows), length)]
