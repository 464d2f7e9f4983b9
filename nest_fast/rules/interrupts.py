"""Ctrl-C, held back while the registers disagree with the log.

Compiled code looks for signals between tuples. Python would raise anywhere: in the reference, or in a user's strategy.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # the same calls, less enums that cost ten times as much
from collections.abc import Callable
from threading import get_ident, main_thread
from typing import TypeVar

Result = TypeVar("Result")


class Change:
    """Whether an engine is part-way through a change that cannot be undone."""

    def __init__(self) -> None:
        self.under_way = False
        self.interrupted = False

    def begin(self) -> None:
        self.under_way = True

    def end(self) -> None:
        self.under_way = False
        if self.interrupted:
            self.interrupted = False
            raise KeyboardInterrupt

    def holding_back_interrupts(self, call: Callable[..., Result], *arguments: object) -> Result:
        """An application's own handler is left alone."""
        if get_ident() != main_thread().ident or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            return call(*arguments)
        try:
            signal.signal(signal.SIGINT, self._interrupt)
            return call(*arguments)
        finally:
            self._restore_handler()

    def _interrupt(self, *_: object) -> None:
        if not self.under_way or self.interrupted:  # a second one is for a strategy that never returns
            self._restore_handler()  # since this may be cutting short the `finally` above
            raise KeyboardInterrupt
        self.interrupted = True

    def _restore_handler(self) -> None:
        if signal.getsignal(signal.SIGINT) == self._interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)
