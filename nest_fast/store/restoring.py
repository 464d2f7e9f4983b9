"""An engine from a checkpoint and the rest of its log; and a new table of keys, when the one on disk is damaged."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import Defect
from ..rules.checkpoints import BadCheckpoint, can_save, unsound
from ..rules.values import plain_value

if TYPE_CHECKING:
    from ..protocol import Core, Engine, KeyTable, Log
    from .checkpoint import Checkpoint
    from .key_runs import KeyRun
    from .stored import StoredLog

CHECKED_AT_ONCE_BYTES = 256 << 10  # a larger table is checked a bucket at a time, as it is used


class Assembly(NamedTuple):
    """What it takes to make a machine's engine."""

    core: Core
    engine: Callable[[str | None, Log | None, bytes | None, KeyTable | None], Engine]  # the core's last arguments
    processors: Sequence[Any]

    @property
    def can_save(self) -> bool:
        return all(map(can_save, self.processors))

    def save_processors(self) -> list[Any]:
        return [[type(each).__qualname__, plain_value(each.save())] for each in self.processors]

    def restored(self, checkpoint: Checkpoint, tail: Log, table: KeyTable) -> Engine:
        """Raises BadCheckpoint, with the processors as they were."""
        from .key_runs import check_run

        if not self.can_save:
            raise unsound()
        # Processors have one life, so a machine with any cannot replay beside itself to mend the table.
        if self.processors or sum(len(run.data) for run in checkpoint.runs) <= CHECKED_AT_ONCE_BYTES:
            for run in checkpoint.runs:
                check_run(self.core, checkpoint.secret, run)
        fresh = self.save_processors()
        if [each[:1] if type(each) is list else None for each in checkpoint.processors] != [each[:1] for each in fresh]:
            raise unsound()
        try:
            self._restore_processors(checkpoint.processors)
            return self.engine(None, tail, checkpoint.state, table)
        except BadCheckpoint:
            self._restore_processors(fresh)
            raise

    def rebuilt_runs(self, stored: StoredLog, offset: int, secret: int) -> list[KeyRun]:
        """The table as it was at an offset, from a replay of the log up to there."""
        from .checkpoint import stand_in
        from .key_runs import KeyRun, cores_runs, indexed

        base = stand_in(stored) if stored.start else None
        if self.processors:
            raise Defect(f"the table of keys of {stored.name} is damaged: resume the log, which makes a new one")
        if stored.start and (base is None or base.secret != secret or base.offset > offset):
            raise no_stand_in(stored)
        history, older = stored.load_all_of(base.offset if base else 0, offset), base.runs if base else []
        try:
            engine = self.engine(
                None, history, base.state if base else None, self.core.KeyTable(secret, cores_runs(older))
            )
        except BadCheckpoint as error:
            raise no_stand_in(stored) from error
        return [indexed(self.core, secret, KeyRun(engine.checkpoint()[1])), *older]

    def _restore_processors(self, saved: Sequence[Any]) -> None:
        try:
            for processor, (_, state) in zip(self.processors, saved, strict=True):
                processor.restore(state)
        except Exception as error:
            raise unsound() from error


def no_stand_in(stored: StoredLog) -> Defect:
    return Defect(
        f"{stored.name} cannot go on without its tuples before offset {stored.start:,}. What stands in for them, in "
        "the files `stand-in*`, is missing, damaged, of a later version, or from a machine with other strategies or "
        "processors. Move the archive's *.jsonl.zst back into the folder, and resume"
    )
