"""Ruling 15, for every shell: a pipeline with an unfold serves one key on one machine."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..errors import UsageError

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Engine


def refuse_second_key(pipeline: Pipeline, keys: Iterable[str | None]) -> None:
    if not pipeline.has_unfold:
        return
    seen: list[str | None] = []
    for key in keys:
        if key not in seen:
            seen.append(key)
        if len(seen) > 1:
            raise UsageError(
                f"key {key!r} is refused: pipeline {pipeline.id!r} has an unfold, whose sown knots are "
                f"machine-wide, so a second key would wipe the cells of {seen[0]!r}. Give each key its own "
                "machine, with `Session.per_key` or `nest-fast batch --per-key`"
            )


def keys_served(engine: Engine) -> list[str | None]:
    """The key of a log that has only one, which may be the null key; or none if it has no fact."""
    counters = engine.counters()
    return [counters.only_key] if counters.types else []
