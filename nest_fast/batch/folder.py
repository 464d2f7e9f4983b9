"""The folder of a batch: the manifest that ties it to one input, and the notes of finished shards."""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UsageError
from ..io.files import lock, replacing, write_all
from ..readings.summary import Summary
from .report import ShardReport

FORMAT = "nest-fast batch 1"
ELSEWHERE = "choose another folder, or remove this one"


def shard_name(shard: int) -> str:
    return f"shard-{shard:04}.jsonl"


class BatchFolder(NamedTuple):
    path: Path  # absolute, and the same on every worker

    @property
    def manifest(self) -> Path:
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
        with open(self._private / "lock", "ab") as latch:
            try:
                lock(latch.fileno(), str(self.path))
            except UsageError:
                raise UsageError(f"another batch is running in {self.path}") from None
            try:
                self._clear_leftovers()
                # Its name is new, so that a task left over from an earlier call cannot write into it.
                spool = self._private / f"spool-{os.urandom(8).hex()}"
                spool.mkdir()
                yield spool
            finally:
                self._clear_leftovers()
                if os.listdir(self._private) == ["lock"] and not self.manifest.exists():
                    with suppress(OSError):
                        shutil.rmtree(self._private)
                        for folder in new:
                            folder.rmdir()

    def check(self, ties: dict[str, Any]) -> None:
        """Refuse a folder that holds anything but this batch, as far as `ties` describe it."""
        if not self.manifest.exists():
            for stray in (*self.path.glob("*.jsonl"), *self.path.glob("results/shard-*.jsonl")):
                raise UsageError(f"{self.path} holds {stray.name} but no batch's manifest; {ELSEWHERE}")
            return
        held = _read(self.manifest)
        if held.get("format") != FORMAT:
            raise UsageError(f"{self.manifest} is not the manifest of a batch of this version; {ELSEWHERE}")
        other_input = f"another input ({held.get('facts')} facts from {held.get('files')})"
        differences = {
            "pipeline": f"another pipeline, or another version of it ({held.get('pipeline_id')!r})",
            "per_key": "a log for each key" if held.get("per_key") else "shards, not a log for each key",
            "shards": other_input
            if held.get("per_key")
            else f"a shard count of {held.get('shards')}, not {ties['shards']}, or another input",
            "input": other_input,
        }
        for name, value in ties.items():
            if held.get(name) != value:
                raise UsageError(f"{self.path} holds a batch with {differences[name]}; {ELSEWHERE}")

    def tie(self, ties: dict[str, Any], notes: dict[str, Any]) -> None:
        """Check the manifest, and write it durably before any log exists. `notes` may change from call to call."""
        self.check(ties)
        manifest = {"format": FORMAT, **ties, **notes}
        if manifest != _read(self.manifest):
            with self._replacing(self.manifest) as descriptor:
                write_all(descriptor, json.dumps(manifest, indent=2).encode() + b"\n")

    def result_types(self) -> list[str]:
        """Those that were last asked for."""
        return list(_read(self.manifest).get("results", ()))

    def reopen(self, shard: int) -> None:
        """Drop what describes the shard's logs, since they are about to change."""
        self._note(shard).unlink(missing_ok=True)
        self._results(shard).unlink(missing_ok=True)

    def new_results(self, shard: int) -> AbstractContextManager[int]:
        self._results(shard).parent.mkdir(exist_ok=True)
        return self._replacing(self._results(shard))

    def mark_done(self, shard: int, report: ShardReport, results: list[str]) -> None:
        note = {
            "logs": report.logs,
            "summary": report.summary._asdict(),
            "fact_types": report.fact_types,
            "results": results,
        }
        with self._replacing(self._note(shard)) as descriptor:
            write_all(descriptor, json.dumps(note).encode())

    def done(self, shard: int, results: list[str]) -> ShardReport | None:
        """What the shard's note says, if its files are still as it says. Without one, a shard is resumed."""
        note = _read(self._note(shard))
        try:
            if any((self.path / name).stat().st_size != size for name, size in note["logs"].items()):
                return None
            if results and not (results == note["results"] and self._results(shard).exists()):
                return None
            return ShardReport(note["logs"], Summary(**note["summary"]), note["fact_types"], [], {})
        except (KeyError, TypeError, FileNotFoundError):
            return None

    def _note(self, shard: int) -> Path:
        return self._private / f"done-{shard:04}.json"

    def _results(self, shard: int) -> Path:
        return self.path / "results" / shard_name(shard)

    def _replacing(self, path: Path) -> AbstractContextManager[int]:
        return replacing(str(path), draft=str(self._private / f"draft-{os.urandom(8).hex()}"))

    def _clear_leftovers(self) -> None:
        for spool in self._private.glob("spool-*"):
            shutil.rmtree(spool, ignore_errors=True)
        for draft in self._private.glob("draft-*"):
            draft.unlink(missing_ok=True)


def _read(path: Path) -> dict[str, Any]:
    try:
        members = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return members if isinstance(members, dict) else {}
