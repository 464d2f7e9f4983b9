"""When to try a discharge again (ruling 35). The waiting is the caller's, since it may or may not have a loop."""

from __future__ import annotations

from random import SystemRandom
from typing import TYPE_CHECKING

from .protocol import ON_RETRY

if TYPE_CHECKING:
    from ..protocol import WaveTuple

LONGEST_BACKOFF_SECONDS = 20.0
MOST_JITTER = 1.5

_random = SystemRandom()  # draws nothing from a generator that the user has seeded, and differs in forked workers


class Backoff:
    """The failed attempts of one discharge. Each pause is twice the last, and jitter parts those who failed at once."""

    def __init__(self, intention: WaveTuple, retries: int, first_seconds: float) -> None:
        self.failures = 0
        self._intention = intention
        self._retries = retries
        self._seconds = first_seconds

    def pause_after(self, error: Exception) -> float | None:
        """The seconds to wait before the next attempt, or None if that was the last."""
        self.failures += 1
        if self.failures > self._retries:
            return None
        if report := ON_RETRY.get(None):
            report(self._intention, error)
        seconds, self._seconds = self._seconds, min(2 * self._seconds, LONGEST_BACKOFF_SECONDS)
        return seconds * _random.uniform(1, MOST_JITTER)
