"""The folder of a batch: the manifest that ties it to one pipeline and layout, and the notes of its shards."""

from __future__ import annotations

import errno
import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UsageError
from ..io.files import read_members, replacing, write_all
from ..io.locks import close_locked, open_locked
from ..io.segments import stored_bytes
from .report import ShardReport

FORMAT = "nest-fast batch 2"
UNRECORDED_FORMAT = "nest-fast batch 1"  # tied to one input, and with no record of sources
ELSEWHERE = "choose another folder, or remove this one"


def shard_name(shard: int) -> str:
    return f"shard-{shard:04}.jsonl"


class Note(NamedTuple):
    """How a shard's task last ended. The logs have their own records, so a note only saves work."""

    names: list[str]  # of its logs
    pieces: list[str]  # of sources, that they hold whole
    call: str | None = None  # the name of that batch's spool
    report: ShardReport | None = None
    results: list[str] | None = None  # the types in its results file
    round: int | None = None  # if that has the results of only one round
    upgraded_to: str | None = None  # the fingerprint of a pipeline


class BatchFolder(NamedTuple):
    path: Path  # absolute, and the same on every worker

    @property
    def sources(self) -> Path:
        return self.path / "manifest.sources"

    @property
    def _manifest(self) -> Path:
        return self.path / "manifest.json"

    @property
    def _private(self) -> Path:
        return self.path / ".batch"

    @contextmanager
    def claimed(self) -> Iterator[Path]:
        """Keep other batches out, and give a spool that lasts as long. A refused batch leaves nothing."""
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, "is a file, and a batch needs a folder", str(self.path))
        new = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self._private.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(self._latch("lock", 0))
            except UsageError:
                raise UsageError(f"another batch is running in {self.path}") from None
            try:
                self.clear_leftovers()
                # Its name is new, so that a task left over from an earlier call cannot write into it.
                spool = self._private / f"spool-{os.urandom(8).hex()}"
                spool.mkdir()
                yield spool
            finally:
                self.clear_leftovers()
                if os.listdir(self._private) == ["lock"] and not self._manifest.exists():
                    with suppress(OSError):
                        shutil.rmtree(self._private)
                        for folder in new:
                            folder.rmdir()

    def turn(self, shard: int) -> AbstractContextManager[None]:
        """Wait until no other task is running the shard."""
        return self._latch(f"lock-{shard:04}", math.inf)

    def manifest(self) -> dict[str, Any]:
        """Its members; none if the folder holds no batch yet. One that holds anything else is refused."""
        if not self._manifest.exists():
            for stray in (*self.path.glob("*.jsonl"), *self.path.glob("results/shard-*.jsonl")):
                raise UsageError(f"{self.path} holds {stray.name} but no batch's manifest; {ELSEWHERE}")
            return {}
        held = read_members(self._manifest)
        if held.get("format") not in (FORMAT, UNRECORDED_FORMAT):
            raise UsageError(f"{self._manifest} is not the manifest of a batch of this version; {ELSEWHERE}")
        return held

    def check(self, held: dict[str, Any], ties: dict[str, Any]) -> None:
        """Refuse a manifest that differs in any of `ties`."""
        differences = {
            "pipeline": f"another pipeline, or another version of it ({held.get('pipeline_id')!r})",
            "per_key": "a log for each key" if held.get("per_key") else "shards, not a log for each key",
            "shards": f"a shard count of {held.get('shards')}, not {ties['shards']}",
        }
        for name, value in ties.items():
            if held and held.get(name) != value:
                advice = "add --resume --upgrade (upgrade=True) to go on under this one, " * (name == "pipeline")
                raise UsageError(f"{self.path} holds a batch with {differences[name]}; {advice}{ELSEWHERE}")

    def write_manifest(self, members: dict[str, Any]) -> None:
        members = {"format": FORMAT, **members}
        if members != read_members(self._manifest):
            with self._replacing(self._manifest) as descriptor:
                write_all(descriptor, json.dumps(members, indent=2).encode() + b"\n")

    def results(self, shard: int) -> Path:
        return self.path / "results" / shard_name(shard)

    def new_results(self, shard: int) -> AbstractContextManager[int]:
        self.results(shard).parent.mkdir(exist_ok=True)
        return self._replacing(self.results(shard))

    def note(self, shard: int) -> Note:
        members = read_members(self._note(shard))
        note = Note(list(members.get("names", members.get("logs", ()))), members.get("pieces", []))
        with suppress(KeyError, TypeError):  # a report that another version wrote is made again
            return Note(**members)._replace(report=ShardReport.from_json(members["report"]))
        return note

    def finished_sizes(self, shard: int) -> dict[str, int]:
        """Of the logs that its last task finished, by name. Version 0.1 noted these too."""
        members = read_members(self._note(shard))
        if report := members.get("report"):
            return {name: size for name, (size, _) in report["logs"].items()}
        return dict(members.get("logs", {}))

    def write_note(self, shard: int, note: Note) -> None:
        members = note._asdict() | {"report": note.report and note.report.to_json()}
        with self._replacing(self._note(shard)) as descriptor:
            write_all(descriptor, json.dumps(members).encode())

    def is_as_noted(self, report: ShardReport) -> bool:
        try:
            return all(stored_bytes(self.path / name) == size for name, (size, _) in report.logs.items())
        except FileNotFoundError:
            return False

    def clear_leftovers(self) -> None:
        for spool in self._private.glob("spool-*"):
            shutil.rmtree(spool, ignore_errors=True)
        for draft in self._private.glob("draft-*"):
            draft.unlink(missing_ok=True)

    def _note(self, shard: int) -> Path:
        return self._private / f"done-{shard:04}.json"

    @contextmanager
    def _latch(self, name: str, wait: float) -> Iterator[None]:
        descriptor = open_locked(str(self._private / name), os.O_WRONLY | os.O_CREAT, wait=wait)
        try:
            yield
        finally:
            close_locked(descriptor)

    def _replacing(self, path: Path) -> AbstractContextManager[int]:
        return replacing(str(path), draft=str(self._private / f"draft-{os.urandom(8).hex()}"))
