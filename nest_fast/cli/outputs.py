"""Where `run` puts its log and its results."""

from __future__ import annotations

import argparse
import errno
import os
import sys
from typing import TYPE_CHECKING

from ..errors import LogExistsError, UsageError
from ..io.files import is_device
from ..io.writing import write_lines, write_log
from ..store.files import Files, remove_log

if TYPE_CHECKING:
    from ..protocol import LogView

STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")


class Outputs:
    """Made before any work is done, so that a file in the way is refused at once."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._types: list[str] = args.results
        self._overwrite: bool = args.overwrite
        self._log: str | None = args.out or (None if args.results else "-")
        self._results: str | None = (args.results_out or "-") if args.results else None
        self.store = self._log if _is_file(self._log) else None
        if args.resume and not self.store:
            args.parser.error("--resume carries on the log file that --out names")
        if args.resume:
            os.stat(args.out)  # a misspelt name must not start a second log
        if args.results_out and not args.results:
            args.parser.error("--results-out needs --results TYPE")
        sidecar = Files.of(self.store).sidecar if self.store else None
        if self._results and any(path and _same_place(path, self._results) for path in (self._log, sidecar)):
            args.parser.error("the results would go to the same place as the log or its sidecar")
        self._replace_results = args.overwrite or args.resume  # results follow from the log, which has grown
        inputs = [args.pipeline, *args.facts, args.functions, args.controller]
        for path in (self._log, sidecar, self._results):
            if path and _is_file(path):
                _check_place(path, [each for each in inputs if each and each != "-"])
        if self.store and not (args.resume or args.overwrite) and _holds_data(self.store):
            raise LogExistsError(self.store, "add --resume to carry it on or --overwrite to replace it")
        if self._results and _is_file(self._results) and not self._replace_results and _holds_data(self._results):
            raise LogExistsError(self._results, "add --overwrite to replace it")

    def clear(self) -> None:
        """Make way for a new log, now that the input is known to be good."""
        if self.store and self._overwrite:
            remove_log(self.store)

    def write_log(self, log: LogView) -> None:
        """Write the log, unless its store has."""
        if self._log and not self.store:
            write_view(log, self._log)

    def write_results(self, log: LogView) -> None:
        if self._results:
            write_view(log.select(fact_type=self._types), self._results)


def write_view(view: LogView, path: str) -> None:
    if path not in STANDARD_OUTPUT:
        return write_log(view, path, overwrite=True)
    sys.stdout.flush()
    write_lines(view, sys.stdout.fileno())


def _is_file(path: str | None) -> bool:
    return path is not None and path not in STANDARD_OUTPUT and not is_device(path)


def _holds_data(path: str) -> bool:
    return os.path.exists(path) and os.path.getsize(path) > 0


def _same_place(first: str, second: str) -> bool:
    if first in STANDARD_OUTPUT or second in STANDARD_OUTPUT:
        return first in STANDARD_OUTPUT and second in STANDARD_OUTPUT
    return os.path.realpath(first) == os.path.realpath(second)


def _check_place(path: str, inputs: list[str]) -> None:
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "is a folder, not a file", path)
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist", path)
    if path.endswith(".gz"):
        raise UsageError(f"{path}: output is not compressed; write a .jsonl file, or pipe standard output to gzip")
    if any(_same_place(path, each) for each in inputs):
        raise UsageError(f"{path} is an input of this run, so it cannot be an output too")
