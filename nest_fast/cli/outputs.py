"""Where `run` puts its log and its results, and the checks that no output lands on an input or on another."""

from __future__ import annotations

import argparse
import errno
import os
import re
import stat
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING

from ..errors import LogExistsError, UsageError
from ..io.files import is_device
from ..io.following import Follower
from ..io.results import PLAIN_LINES, check_name, write_results
from ..io.segments import stored_bytes
from ..io.writing import write_lines
from ..store.files import COMPANIONS, Files, remove_log
from .terminal import say, undiverted

if TYPE_CHECKING:
    from ..protocol import Log, LogView

MOST_LINKS = 40  # as Linux follows
_STREAMS = {1: "standard output", 2: "standard error"}


class Outputs:
    """Made before any work is done, so that a file in the way is refused at once."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._types: list[str] = args.results
        self._overwrite: bool = args.overwrite
        self._log: str | None = args.out or (None if args.results else "-")
        self._results: str | None = (args.results_out or "-") if args.results else None
        self._follower: Follower | None = None
        self.store = self._log if self._log and is_file(self._log) else None
        if (args.results_out or args.results_new) and not args.results:
            args.parser.error("--results-out and --results-new need --results TYPE")
        if args.resume and not self.store:
            args.parser.error("--resume carries on the log file that --out names")
        outputs = {"the log": self._log, "the results": self._results, "the rejects": args.rejects}
        if (args.segments or args.segment_bytes) and not self.store:
            args.parser.error("--segments needs --out, to name their folder")
        if self.store and files_of_store(args, self.store).segmented:
            _check_segment_folder(args, self.store, [self._results, args.rejects])
            del outputs["the log"]
        elif self.store:
            files = Files.of(self.store)
            outputs |= {"its sidecar": files.sidecar, **{f"its {name}": files.beside(name) for name in COMPANIONS}}
        check_outputs(args, outputs)
        if self.store and check_name(self.store) != PLAIN_LINES:
            raise UsageError(f"{self.store}: a log is JSON Lines, not compressed; --results-out takes other forms")
        if args.resume:
            if not os.path.exists(args.out):  # a misspelt name must not start a second log
                raise UsageError(f"{args.out}: there is no such log to resume; leave out --resume to start it")
        elif not args.overwrite:  # a resume replaces results, which follow from the log
            refuse_to_replace(self.store, "add --resume to carry it on or --overwrite to replace it")
            refuse_to_replace(self._results, "add --overwrite to replace it")

    def clear(self) -> None:
        """Make way for a new log, now that the input is known to be good."""
        if self.store and self._overwrite:
            remove_log(self.store)

    @property
    def lone_results(self) -> str | None:
        """The file of results, if it is the only output and holds plain lines."""
        path = None if self._log else self._results
        return path if path and is_file(path) and check_name(path) == PLAIN_LINES else None

    def follower(self) -> Follower | None:
        """What writes the only output while the log grows, if that is plain lines in a regular file."""
        paths = [path for path in (self._log, self._results) if path]
        if self.store or paths[1:]:
            return None
        if (descriptor := descriptor_of(paths[0])) is not None:
            if _place(undiverted(descriptor)) is not None:
                self._follower = Follower(undiverted(descriptor), self._types)
        elif self.lone_results:
            self._follower = Follower(paths[0], self._types)
        return self._follower

    def write(self, log: Log, new_results: Callable[[Log, str], LogView] | None) -> int | None:
        """Write the log, unless its store has, and the results; or those that `new_results` gives, and count them."""
        if self._follower:
            self._follower.finish(log)
            return None
        if self._log and not self.store:
            write_views([log], self._log)
        if not (path := self._results):
            return None
        results = new_results(log, path) if new_results else log.select(fact_type=self._types)
        write_views([results], path)
        if log.start and not new_results:
            say(f"the results are only those from offset {log.start:,} on; earlier ones were archived")
        return len(results) if new_results else None


def files_of_store(args: argparse.Namespace, store: str) -> Files:
    """As they will be, once a file has been converted."""
    files = Files.of(store)
    return files._replace(segmented=True) if args.segments or args.segment_bytes else files


def write_views(views: Iterable[LogView], path: str) -> None:
    descriptor = descriptor_of(path)
    if descriptor is None:
        return write_results(views, path)
    sys.stdout.flush()
    for view in views:
        write_lines(view, descriptor)


def is_file(path: str) -> bool:
    return descriptor_of(path) is None and not is_device(path)


def refuse_to_replace(path: str | None, remedy: str) -> None:
    if path and is_file(path) and os.path.exists(path) and stored_bytes(path):
        raise LogExistsError(path, remedy)


def check_outputs(
    args: argparse.Namespace, outputs: Mapping[str, str | None], folder_to_come: str | None = None
) -> None:
    """Files are told apart as the system does, so no link, redirection or other spelling hides a clash."""
    if args.results_out and descriptor_of(args.results_out) is None:
        check_name(args.results_out)
    inputs = {_place(0 if path == "-" else path) for path in _inputs_of(args)} - {None}
    taken: dict[Hashable, str] = {}
    for role, path in outputs.items():
        if path is None:
            continue
        descriptor = descriptor_of(path)
        if descriptor is None and not is_device(path):
            _check_folder(path, folder_to_come)
        place = _place(path if descriptor is None else descriptor)
        if place in inputs:
            name = _STREAMS.get(descriptor or 0, path)
            raise UsageError(f"{name} is an input of this run, so it cannot be an output too")
        for each in {place, descriptor} - {None}:
            if taken.setdefault(each, role) != role:
                args.parser.error(f"{role} would go to the same place as {taken[each]}")
        for number, stream in _STREAMS.items():
            if place is not None and descriptor is None and place == _place(number):
                raise UsageError(f"{path} is where {stream} goes, so it cannot hold {role} too")


def _check_segment_folder(args: argparse.Namespace, store: str, outputs: Iterable[str | None]) -> None:
    folder = os.path.realpath(store)
    if not os.path.isdir(folder):
        _check_folder(store, None)
    for path in filter(None, (*outputs, *_inputs_of(args))):
        if path != "-" and os.path.commonpath([folder, os.path.realpath(path)]) == folder:
            raise UsageError(f"{store} is to hold the log's segments, so {path} cannot be an input or an output")


def _inputs_of(args: argparse.Namespace) -> Iterable[str]:
    document = os.path.join(args.pipeline, "pipeline.yaml")
    modules = [name for name in (args.functions, args.integrator and args.integrator.rpartition(":")[0]) if name]
    code = [*modules, *(f"{name.replace('.', os.sep)}.py" for name in modules)]
    files = [args.pipeline, document, args.controller, *code, *(source.path for source in args.sources)]
    return [path for path in files if path == "-" or (path and os.path.exists(path))]


def descriptor_of(path: str) -> int | None:
    """The open descriptor that a name such as /dev/stderr stands for. It is written to, never replaced."""
    if path == "-":
        return 1
    for _ in range(MOST_LINKS):
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        if found := re.fullmatch(rf"(?:/dev|/proc/{os.getpid()}(?:/task/\d+)?)/fd/(\d+)", path):
            return int(found[1])
        if not os.path.islink(path):
            break
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return None


def _place(file: str | int) -> Hashable:
    """What identifies a regular file, whether or not it exists yet; None for a pipe or a device."""
    try:
        status = os.stat(file)
    except FileNotFoundError:
        return os.path.realpath(str(file))
    except OSError as error:
        if error.errno == errno.EBADF:
            raise UsageError(f"descriptor {file} is not open") from None
        raise
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _check_folder(path: str, to_come: str | None) -> None:
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "is a folder, not a file", path)
    folder = os.path.dirname(os.path.abspath(path))
    if not os.path.isdir(folder) and not (to_come and folder == os.path.abspath(to_come)):
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist", path)
