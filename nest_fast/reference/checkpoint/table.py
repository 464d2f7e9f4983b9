"""The table of keys at rest: runs that never change, of which the newest that has a key decides.

A run is a directory of buckets, and then their entries in order of hash. An entry is two blobs, a key and its state.
Each bucket has its own checksum, so that nobody need read a whole run before using it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from struct import Struct

from ...core_types import Run
from ...rules.checkpoints import LOOSE, MIXERS
from .codec import Restorer, Saver, require

# Where its entries end, counted from the end of the directory; and their checksum, salted with its number too.
BUCKET = Struct("<QQ")


def lasting_hash(data: bytes, seed: int) -> int:
    first, second = MIXERS
    state = seed ^ len(data)
    for at in range(0, len(data) or 1, 16):
        low, high = (int.from_bytes(data[start : start + 8], "little") for start in (at, at + 8))
        state = _fold_multiply(low ^ seed ^ first, high ^ state ^ second)
    return _fold_multiply(state ^ first, second)


def _fold_multiply(one: int, other: int) -> int:
    high, low = divmod(one * other, 1 << 64)
    return high ^ low


def _find_bucket(run: Run, number: int) -> bytes | None:
    """None if it is not whole."""
    data, bits, salt = run
    if bits == LOOSE:
        return bytes(data)
    directory = BUCKET.size << bits
    if len(data) < directory:
        return None
    start = BUCKET.unpack_from(data, (number - 1) * BUCKET.size)[0] if number else 0
    end, checksum = BUCKET.unpack_from(data, number * BUCKET.size)
    entries = bytes(data[directory + start : directory + end]) if start <= end <= len(data) - directory else None
    return entries if entries is not None and lasting_hash(entries, salt ^ number) == checksum else None


def _bucket_number(place: int, bits: int) -> int:
    return 0 if bits == LOOSE else place >> (32 - bits)


class KeyTable:
    """See `protocol.KeyTable`."""

    def __init__(self, secret: int, runs: Iterable[Run], repair: Callable[[], Iterable[Run]] | None = None) -> None:
        self._secret, self._repair = secret, repair
        self._take(runs)

    def buckets(
        self, bits: int, salt: int, first: int, stop: int, position: int, is_whole: bool
    ) -> tuple[bytes, bytes, int]:
        if not (0 <= bits <= 32 and first < stop <= 1 << bits):
            raise ValueError("a run has no such buckets")
        states = self._gather(first << (32 - bits), (stop << (32 - bits)) - 1)
        require(states is not None)
        kept = {key: state for key, state in (states or {}).items() if state or not is_whole}
        buckets = {number: Saver() for number in range(first, stop)}
        for key in sorted(kept, key=self._place_of):
            bucket = buckets[_bucket_number(self._place_of(key), bits)]
            bucket.blob(key)
            bucket.blob(kept[key])
        directory, body = bytearray(), bytearray()
        for number, bucket in buckets.items():
            body += bucket.saved
            directory += BUCKET.pack(position + len(body), lasting_hash(bytes(bucket.saved), salt ^ number))
        return bytes(directory), bytes(body), len(kept)

    def _take(self, runs: Iterable[Run]) -> None:
        self._runs = list(runs)
        require(all(LOOSE <= bits <= 32 for _, bits, _ in self._runs))

    def _states(self, lowest: int = 0, highest: int = (1 << 32) - 1) -> dict[bytes, bytes]:
        """As `_gather`, but a damaged table is mended, once."""
        while (states := self._gather(lowest, highest)) is None:
            require(self._repair)
            assert self._repair is not None
            self._take(self._repair())
            self._repair = None
        return states

    def _find(self, key: bytes) -> bytes:
        """The key's state, which is empty if it has none."""
        return self._states(self._place_of(key), self._place_of(key)).get(key, b"")

    def _gather(self, lowest: int, highest: int) -> dict[bytes, bytes] | None:
        """The states of the keys whose hashes begin with 32 bits in this range. None if a bucket is not whole."""
        states: dict[bytes, bytes] = {}
        for run in self._runs:
            for number in range(_bucket_number(lowest, run[1]), _bucket_number(highest, run[1]) + 1):
                if (bucket := _find_bucket(run, number)) is None:
                    return None
                entries = Restorer(bucket)
                while entries.has_more:
                    key, state = entries.blob(), entries.blob()
                    if lowest <= self._place_of(key) <= highest:
                        states.setdefault(key, state)
        return states

    def _place_of(self, key: bytes) -> int:
        return lasting_hash(key, self._secret) >> 32
