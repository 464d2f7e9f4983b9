"""`<name>.meta.json` (Volume 03 §6.3)."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from ..io.files import replacing, write_all
from .files import Files

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Engine

MOST_UNSTARTED = 40_000  # to keep the file small; any others count as unanswered


class Sidecar:
    """Describes one log. `earlier` is what was said of it before a resume."""

    def __init__(
        self, files: Files, identity: str, pipeline: Pipeline | None, earlier: dict[str, Any], segment_bytes: int | None
    ) -> None:
        self.identity = identity
        self.unstarted: list[int] = []  # offsets of intentions for which no controller was called
        self._files = files
        self._fixed = {
            "id": files.name,
            "logId": identity,
            "pipelineRef": earlier.get("pipelineRef"),
            "pipelineId": earlier.get("pipelineId"),
            "pipelineRecords": earlier.get("pipelineRecords"),
            "startedAt": earlier.get("startedAt") or _now(),
        }
        if segment_bytes is not None:
            self._fixed["segmentBytes"] = segment_bytes
        if pipeline is not None:
            source = None if pipeline.source is None else str(pipeline.source)
            self._fixed.update(pipelineRef=source, pipelineId=pipeline.id)
            if earlier.get("pipelineRecords") is None:  # it counts those of the first pipeline
                self._fixed["pipelineRecords"] = len(pipeline.records)

    def write(self, engine: Engine, tuples: int, status: str, defect: str | None, *, sync: bool) -> None:
        """Replace the file atomically. The counters describe the first `tuples` of the log."""
        import json

        counters = engine.counters(tuples)
        members = {**self._fixed, "key": counters.only_key, "status": status}
        if status != "running":
            members["finishedAt"] = _now()
        if defect is not None:
            members["defect"] = defect
        members.update(tuples=tuples, failures=counters.failures, unanswered=counters.unanswered)
        if status == "settled" and (deadlines := engine.count_deadlines()):
            members.update(deadlines=deadlines, nextDeadline=engine.next_deadline())
        if self.unstarted:
            members["unstarted"] = self.unstarted[:MOST_UNSTARTED]
        files = self._files
        with replacing(files.sidecar, like=files.anchor, draft=files.sidecar_draft, sync=sync) as descriptor:
            write_all(descriptor, json.dumps(members, indent=2).encode() + b"\n")


def _now() -> str:
    seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{milliseconds:03}Z"
