"""The default executor: local processes, of which one may die and take no other with it."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import loky

from ..errors import Defect
from ..io.threads import THREADS_VARIABLE, usable_threads

Result = TypeVar("Result")

ORPHAN_POLL_SECONDS = 0.1


class LocalWorkers(ThreadPoolExecutor):
    """Each thread drives a process of its own, since a shared pool kills all its workers when one dies.

    The processes are loky's, which need no `__main__` guard and take closures.
    """

    def __init__(self, workers: int | None = None) -> None:
        workers = loky.cpu_count() if workers is None else workers
        super().__init__(workers)
        self._setting = (os.getpid(), max(2, usable_threads() // workers))  # two, so that one can wait for the disk
        self._pools: dict[int, loky.ProcessPoolExecutor] = {}
        self._starting = threading.Lock()
        self._abandoned = False

    def submit(self, task: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        return super().submit(self._in_process, task, args, kwargs)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """After an error or Ctrl-C, stop at once: a shard that is cut off resumes."""
        self.shutdown(wait=error_type is None, cancel_futures=True)
        with self._starting:
            self._abandoned = True
            for pool in list(self._pools.values()):
                pool.shutdown(kill_workers=error_type is not None)

    def _in_process(self, task: Callable[..., Result], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Result:
        thread = threading.get_ident()
        with self._starting:
            if self._abandoned:
                raise Defect("the batch was stopped")
            if thread not in self._pools:
                self._pools[thread] = loky.ProcessPoolExecutor(1, initializer=_follow, initargs=self._setting)
            future: Future[Result] = self._pools[thread].submit(task, *args, **kwargs)
        try:
            return future.result()
        except BrokenExecutor as error:
            self._pools.pop(thread).shutdown()
            if isinstance(error, loky.process_executor.TerminatedWorkerError):
                raise Defect("its worker process died, perhaps for lack of memory") from error
            raise


def _follow(parent: int, threads: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it: an orphan would keep its log locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(ORPHAN_POLL_SECONDS)
        os._exit(1)

    os.environ.setdefault(THREADS_VARIABLE, str(threads))
    os.dup2(2, 1)  # what a hosted function prints is no output of the batch
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
