"""The event loop of `settle` and `feed`, for callers who have none."""

from __future__ import annotations

import asyncio
import contextvars
import weakref
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..controllers.protocol import Controller


class PrivateLoop:
    """It lasts as long as its machine, as a controller's connections do."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._finalizer = weakref.finalize(self, self._runner.get_loop().close)

    def run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        run = partial(self._runner.run, coroutine, context=contextvars.copy_context())
        self._where_no_loop_runs(run)

    def close(self, controllers: Iterable[Controller]) -> None:
        try:
            self.run(close_controllers(controllers))
        finally:
            self._where_no_loop_runs(self._runner.close)
            self._finalizer.detach()

    def _where_no_loop_runs(self, work: Callable[[], None]) -> None:
        """A thread runs one loop at a time, so a caller inside one (a notebook, say) waits for another thread."""
        if not inside_a_loop():
            return work()
        loop = self._runner.get_loop()
        with ThreadPoolExecutor(1, "nest-fast loop") as thread:
            done = thread.submit(work)
            try:
                done.result()
            except BaseException:
                if not done.done():  # Ctrl-C
                    loop.call_soon_threadsafe(_cancel_all)
                raise


async def close_controllers(controllers: Iterable[Controller]) -> None:
    """Let controllers give up what they hold on the running loop."""
    for controller in controllers:
        if aclose := getattr(controller, "aclose", None):
            await aclose()


def _cancel_all() -> None:
    for task in asyncio.all_tasks():
        task.cancel()


def inside_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
