"""Whether a log was started by a pipeline as it is now, and if not, the first difference in words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..authoring.collecting import without_paths
from ..errors import Defect
from ..readings.wording import shorten
from ..rules.values import spell

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Log, WaveTuple


def check_records(pipeline: Pipeline, log: Log, count_at_start: object, path: str) -> None:
    """Refuse a log that does not open with the pipeline's records.

    The log cannot show where they end and a caller's own registrations begin. Only the sidecar's
    count can excuse a further registration, and only it can tell an added record from a crash.
    """
    records = pipeline.records
    difference = None
    for record, tuple_ in zip(records, log, strict=False):
        if difference := _record_difference(record, tuple_):
            break
    else:
        if len(log) < len(records) and count_at_start == len(log):
            difference = f"the log lacks {_title(records[len(log)])}"
        elif len(log) > len(records) != count_at_start and log[len(records)].kind.endswith(".defined"):
            difference = f"the pipeline lacks {_title(log[len(records)].to_dict())}, at offset {len(records)}"
    if difference:
        raise Defect(
            f"{path} was not started by pipeline {pipeline.id!r} as it is now: {difference}. "
            "Resume it with the pipeline as it was, or start a new log"
        )


def _record_difference(record: Mapping[str, Any], tuple_: WaveTuple) -> str | None:
    ours, theirs = _title(record), _title(tuple_.to_dict())
    if ours != theirs:
        return f"offset {tuple_.offset} holds {theirs}, where the pipeline has {ours}"
    # A log of version 0.1 has no paths, and goes on under its own records, where a dot is part of a name.
    difference = _difference(without_paths(record["payload"]), without_paths(tuple_.payload.to_dict()), "payload")
    return difference and f"{ours}, at offset {tuple_.offset}, differs: {difference}"


def _title(emission: Mapping[str, Any]) -> str:
    noun = {"sys.knot.defined": "knot", "sys.descriptor.defined": "descriptor"}.get(emission["kind"])
    return f"{noun} {emission['payload']['id']!r}" if noun else f"a {emission['kind']}"


def _difference(ours: Any, theirs: Any, path: str) -> str | None:
    """The first place where two values differ, with `...` for a missing member."""
    parts: Iterable[tuple[Any, Any, str]]
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        parts = ((ours.get(name, ...), theirs.get(name, ...), f"{path}.{name}") for name in {**ours, **theirs})
    elif isinstance(ours, list | tuple) and isinstance(theirs, list) and len(ours) == len(theirs):
        parts = ((item, theirs[at], f"{path}[{at}]") for at, item in enumerate(ours))
    elif ours == theirs and isinstance(ours, bool) == isinstance(theirs, bool):
        return None
    else:
        return f"{path} is {_shown(theirs)} in the log and {_shown(ours)} in the pipeline"
    return next(filter(None, (_difference(*part) for part in parts)), None)


def _shown(value: Any) -> str:
    return "absent" if value is ... else shorten(spell(value).decode())
