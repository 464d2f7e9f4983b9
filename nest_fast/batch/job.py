"""What every task of a batch is told. It is pickled, so a worker may be on another host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..core_types import LineFormat
    from ..protocol import Integrator
    from ..runtime.machine import Machine
    from ..runtime.membrane import Unanswered

PIECE_BYTES = 16 << 20  # of lines, held by a worker at one time

Controllers = Sequence["Controller"] | Callable[[], Sequence["Controller"]]


class Job(NamedTuple):
    machine: type[Machine]
    pipeline: Pipeline
    line_format: LineFormat
    per_key: bool
    controllers: Controllers
    integrator: Integrator | None
    loop_limit: int
    results: list[str]  # fact types to write beside the logs
    unanswered: Unanswered
