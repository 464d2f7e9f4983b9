"""What an upgrade would do to stored logs, told without a lock and without calling any of the user's code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ..errors import Defect, UsageError
from ..io.reading import read_log
from ..rules.checkpoints import BadCheckpoint
from ..rules.envelope import REGISTRATIONS
from ..rules.upgrades import UPGRADE, Declaration, Holding
from ..rules.values import spell
from ..rules.wording import counted
from ..store.checkpoint import newest_checkpoint, stand_in
from ..store.files import Files
from ..store.key_runs import check_run, cores_runs
from ..store.records import Changes, title
from ..store.risks import Asked, Outlook, asked_in
from ..store.stored import StoredLog, stored_at
from ..store.tail import whole_length
from .upgrading import refusal, unanswered_needs, widened

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..protocol import Core, Engine, Log


class Cohort(NamedTuple):
    """Logs that have had the same pipelines, and all that they hold."""

    declarations: list[Declaration]
    holdings: list[Holding]
    asked: list[Asked]


def cohorts_of(core: Core, paths: Iterable[str], pipeline: Pipeline) -> list[Cohort]:
    """Of the logs that the pipeline would change."""
    return merged(cohort for path in paths if (cohort := _cohort_of(core, path, pipeline)))


def _cohort_of(core: Core, path: str, pipeline: Pipeline) -> Cohort | None:
    sidecar, stored = Files.of(path).read_sidecar(), stored_at(core, path)
    if stored is not None and (engine := _restored(stored, sidecar.get("logId"))):
        changes = Changes(pipeline, engine.declarations(), sidecar.get("pipelineRecords"))
        asked = (engine.log[offset] for offset in engine.unanswered())
        return Cohort(changes.history, engine.holdings(), asked_in(asked)) if changes else None
    if stored is not None and stored.start:
        raise UsageError(
            f"what is open on {path} cannot be told beforehand: its start is archived, and no checkpoint of it can be "
            "carried on without the machine's own code. A resume with upgrade=True still refuses every risk"
        )
    log = read_log(core, path)
    changes = Changes(pipeline, _declarations_in(log), sidecar.get("pipelineRecords"))
    if not changes or not log:
        return None
    asked = (log[offset] for offset in log.correlate(faults=False, pairs=False).unanswered)
    return Cohort(changes.history, log.holdings(), asked_in(asked))


def _restored(stored: StoredLog, identity: str | None) -> Engine | None:
    """An engine that stores nothing, if a checkpoint and the rest of the log give one with no code of the user's."""
    core = stored.core
    for checkpoint in filter(None, (newest_checkpoint(stored, identity), stand_in(stored) if stored.start else None)):
        with suppress(BadCheckpoint, Defect):
            tail = stored.load(checkpoint.offset)
            if (length := whole_length(stored.files, tail, partial(checkpoint.kept_tuples, core))) < tail.stop:
                tail = stored.load(checkpoint.offset, length)
            for run in checkpoint.runs:
                check_run(core, checkpoint.secret, run)
            table = core.KeyTable(checkpoint.secret, cores_runs(checkpoint.runs))
            return core.Engine(history=tail, checkpoint=checkpoint.state, table=table)
    return None


def _declarations_in(log: Log) -> list[Declaration]:
    """As an engine would give them. An upgrade that has no conclusion was cut short, or is still being written."""
    found: list[Declaration] = []
    for each in log.select(kind=REGISTRATIONS):
        if each.offset == len(found) or UPGRADE in each.payload:
            found.append(Declaration(each.offset, each.kind, each.payload.to_dict()))
    while found and UPGRADE in found[-1].payload and found[-1].payload["id"] != UPGRADE:
        found.pop()
    return found


def merged(cohorts: Iterable[Cohort]) -> list[Cohort]:
    found: dict[bytes, tuple[list[Declaration], dict[bytes, Holding], dict[bytes, Asked]]] = {}
    for cohort in cohorts:
        history = spell([[each.kind, each.payload] for each in cohort.declarations])
        _, holdings, asked = found.setdefault(history, (cohort.declarations, {}, {}))
        asked.update((spell(list(each)), each) for each in cohort.asked)
        for new in cohort.holdings:
            if old := holdings.get(definition := spell([new.kind, new.payload, new.standing])):
                counts = old.open + new.open, old.kept + new.kept, old.fired + new.fired
                new = Holding(*new[:3], *counts, old.lacks | new.lacks)
            holdings[definition] = new
    return [Cohort(first, [*holdings.values()], [*asked.values()]) for first, holdings, asked in found.values()]


class Forecast:
    """With `controllers`, it is also a risk that open work needs an answer which they do not give."""

    def __init__(
        self, pipeline: Pipeline, cohorts: list[Cohort], controllers: Iterable[Controller] | None = None
    ) -> None:
        self._pipeline = pipeline
        self.notes: list[str] = []
        self.risks: list[str] = []
        self.has_deadlines = False  # some open work may yet expire
        for declarations, holdings, asked in cohorts:
            changes = Changes(pipeline, declarations, None)
            outlook = Outlook(changes, holdings, asked)
            needs = outlook.needs()
            self.notes += (*_changes_in_words(changes), *outlook.notes())
            self.notes += (f"keep the function for {each!r}, which open work needs" for each in needs.instructions)
            self.notes += ["keep a controller for inference.request, which open work needs"] * needs.winds_through_world
            self.risks += outlook.risks()
            if controllers is not None:
                self.risks += unanswered_needs(pipeline, needs, widened(controllers, needs))
            self.has_deadlines |= outlook.has_deadlines()
        self.notes, self.risks = list(dict.fromkeys(self.notes)), list(dict.fromkeys(self.risks))

    def check(self, place: str) -> None:
        if self.risks:
            raise refusal(f"{place} cannot be upgraded to pipeline {self._pipeline.id!r}", self.risks)


def _changes_in_words(changes: Changes) -> Iterator[str]:
    yield from (f"{title(unit)} is new, and sees only later facts" for unit in changes.added)
    yield from (f"{title(unit)} changes: {difference}" for unit, difference in changes.changed.items())
    yield from (f"{title(unit)} is removed" for unit in changes.removed)
    kept = [unit for unit in changes.wanted if unit in changes.in_force]
    if kept != [unit for unit in changes.in_force if unit in changes.wanted]:
        yield "the order of units changes"
    if same := len(kept) - len(changes.changed):
        yield f"{counted(same, 'unit')} unchanged"
