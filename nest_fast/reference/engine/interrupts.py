"""Ctrl-C, held back while the registers disagree with the log.

The compiled core looks for signals between tuples. Python would raise anywhere, so here they must be made to wait.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


class Change:
    """Whether an engine is part-way through a change that cannot be undone."""

    def __init__(self) -> None:
        self.under_way = False
        self._interrupted = False

    def begin(self) -> None:
        self.under_way = True

    def end(self) -> None:
        self.under_way = False
        if self._interrupted:
            self._interrupted = False
            raise KeyboardInterrupt

    def holding_back_interrupts(self, call: Callable[[], Result]) -> Result:
        """An application's own handler is left alone."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            return call()
        try:
            signal.signal(signal.SIGINT, self._interrupt)
            return call()
        finally:
            self._restore_handler()

    def _interrupt(self, *_: object) -> None:
        if not self.under_way or self._interrupted:  # a second one is for a strategy that never returns
            self._restore_handler()  # since this may be cutting short the `finally` above
            raise KeyboardInterrupt
        self._interrupted = True

    def _restore_handler(self) -> None:
        if signal.getsignal(signal.SIGINT) == self._interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)
