"""`<name>.meta.json` (Volume 03 §6.3)."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

from ..io.writing import sync_file, write_all
from .files import Files, remove

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Log, LogView

MOST_BYTES = 1 << 20  # a larger file is no sidecar of ours


def read_sidecar(files: Files) -> dict[str, Any]:
    """Its members; none if it is missing or damaged."""
    import json

    try:
        with open(files.sidecar, "rb") as file:
            members = json.loads(file.read(MOST_BYTES))
    except (OSError, ValueError, RecursionError):
        return {}
    return members if isinstance(members, dict) else {}


class Sidecar:
    """Describes one log. `earlier` is what was said of it before a resume."""

    def __init__(self, files: Files, identity: str, pipeline: Pipeline | None, earlier: dict[str, Any]) -> None:
        self.identity = identity
        self._files = files
        self._fixed = {
            "id": files.name,
            "logId": identity,
            "pipelineRef": earlier.get("pipelineRef"),
            "pipelineId": earlier.get("pipelineId"),
            "pipelineRecords": earlier.get("pipelineRecords"),
            "startedAt": earlier.get("startedAt") or _now(),
        }
        if pipeline is not None:
            source = None if pipeline.source is None else str(pipeline.source)
            self._fixed.update(pipelineRef=source, pipelineId=pipeline.id, pipelineRecords=len(pipeline.records))

    def write(self, log: Log, tuples: int, status: str, defect: str | None, *, sync: bool) -> None:
        """Replace the file atomically. The counters describe the first `tuples` of the log."""
        import json

        members = {**self._fixed, "key": _only_key(log[:tuples]), "status": status}
        if status != "running":
            members["finishedAt"] = _now()
        if defect is not None:
            members["defect"] = defect
        members.update(_counters(log, tuples))
        draft = self._files.sidecar_draft
        remove(draft)
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            write_all(descriptor, json.dumps(members, indent=2).encode() + b"\n")
            if sync:
                sync_file(descriptor)
            os.replace(draft, self._files.sidecar)
        except BaseException:
            remove(draft)
            raise
        finally:
            os.close(descriptor)


def _counters(log: Log, tuples: int) -> dict[str, int]:
    types = log[:tuples].count_types()
    unanswered = 0
    if "service.request" in types or "inference.request" in types:
        joined = log.correlate(faults=False, pairs=tuples < len(log))
        if tuples == len(log):
            unanswered = len(joined.unanswered)
        else:  # the disk failed, and an answer that never reached it is none
            pairs = zip(joined.intentions, joined.terminals, strict=True)
            unanswered = sum(intention < tuples and not 0 <= answer < tuples for intention, answer in pairs)
    failures = sum(count for fact_type, count in types.items() if fact_type.endswith(".failed"))
    return {"tuples": tuples, "failures": failures, "unanswered": unanswered}


def _only_key(view: LogView, sample: int = 64) -> str | None:
    """The key of a log that has exactly one. A sample spares nearly every other log the scan."""
    keys = {view[at].key for at in range(len(view) - 1, -1, -max(1, len(view) // sample))} - {None}
    if len(keys) != 1:
        return None
    (key,) = keys
    return key if len(view.select(key=key)) + len(view.select(key=None)) == len(view) else None


def _now() -> str:
    seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{milliseconds:03}Z"
