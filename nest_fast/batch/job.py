"""What every task of a batch is told. It is pickled, so a worker may be on another host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..protocol import Integrator
    from ..runtime.leftovers import Unanswered
    from ..runtime.machine import Machine
    from ..runtime.upgrading import Upgrade

Controllers = Sequence["Controller"] | Callable[[], Sequence["Controller"]]


class Job(NamedTuple):
    machine: type[Machine]
    pipeline: Pipeline
    rejects: bool  # a bad line is handed back, and stops nothing
    per_key: bool
    controllers: Controllers
    integrator: Integrator | None
    loop_limit: int
    sync: bool
    segments: bool
    segment_bytes: int | None
    results: list[str]  # fact types to write beside the logs
    results_new: bool  # only those that no earlier batch has delivered
    upgrade: Upgrade
    unanswered: Unanswered | None
    retry_failed: bool
    until: int | Literal["end"] | None

    def new_controllers(self) -> Sequence[Controller]:
        return self.controllers() if callable(self.controllers) else self.controllers
