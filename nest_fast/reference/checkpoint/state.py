"""A checkpoint: the open state of an engine between two runs.

The topology is not saved, but registered again from its records. So units save only their counters and their cells.
"""

from __future__ import annotations

from ...core_types import NO_TIME, LineFormat
from ...limits import MAX_TIME
from ...rules.answers import INTENTIONS
from ...rules.envelope import REGISTRATIONS
from ..engine.census import Census
from ..engine.guard import seed_cause
from ..engine.topology import Topology
from ..engine.world import WorldClew
from ..ingest.loader import Loader
from ..log.log import Log, LogView
from ..log.tape import Tape
from .codec import Restorer, Saver, require
from .keys import all_definitions
from .resting import RestingKeys
from .table import KeyTable


def save_state(topology: Topology, census: Census, resting: RestingKeys) -> tuple[bytes, bytes]:
    """The checkpoint, and the entries that the table of keys lacks."""
    saver, rested = Saver(), Saver()
    saver.number(topology.tape.length)
    saver.blob(LogView(topology.tape, _still_needed(topology, census)).to_jsonl())
    for number in (len(topology.void), *topology.void):
        saver.number(number)
    census.save(saver)
    for unit in all_definitions(topology):
        unit.save(saver)
    for watch in topology.routes.missed:
        saver.number(watch in topology.routes.seen)
    saver.time(None if topology.deadlines.latest == NO_TIME else topology.deadlines.latest)
    resting.save(census.intentions, saver, rested)
    return bytes(saver.saved), bytes(rested.saved)


def restore_state(topology: Topology, census: Census, resting: RestingKeys, state: bytes, length: int) -> None:
    """Into a topology with no unit, which is to go on from the offset `length`."""
    tape, turn, restorer = topology.tape, topology.turn, Restorer(state, length)
    require(restorer.number() == length)
    resting.length = length
    _keep_tuples(tape, restorer.blob(), length)
    topology.void = [restorer.offset() for _ in range(restorer.number())]
    for offset, row in tape.kept.items():
        turn.focus(offset, row, seed_cause())
        if row.kind in REGISTRATIONS and offset in topology.void:
            topology.note_registration()
        elif row.kind in REGISTRATIONS:
            topology.register()
            require(not turn.faults)
    census.restore(restorer)
    for unit in all_definitions(topology):
        unit.restore(restorer)
        resting.units[unit.offset] = unit
    topology.routes.seen = {watch for watch in topology.routes.missed if restorer.flag()}
    if (latest := restorer.time(MAX_TIME)) is not None:
        topology.deadlines.latest = latest
    resting.restore_open(restorer)
    require(not restorer.has_more)


def stand_on(excerpt: Log, checkpoint: bytes, table: KeyTable | None, offset: int) -> None:
    """Let the surveys of an excerpt start from a checkpoint, and not from its own first tuple."""

    def restore(observer: Topology) -> int:
        assert observer.census is not None
        resting = RestingKeys(observer)
        restore_state(observer, observer.census, resting, checkpoint, offset)
        resting.table, observer.census.length = table, offset
        for _, row in observer.tape.items():
            resting.meet(row.key)
        return offset

    if excerpt._tape.has_gaps:
        excerpt._tape.stand_in = restore


def tape_after(topology: Topology, census: Census) -> Tape:
    """An empty one that goes on from the topology's."""
    tape = Tape(topology.tape.length)
    tape.kept = {offset: topology.tape.row(offset) for offset in _still_needed(topology, census)}
    return tape


def forget_waves(topology: Topology) -> None:
    """A checkpoint has no accounts, so after any replay the deltas that wait join the wave that sends them."""
    for cells in topology.turn.cells.by_key.values():
        for cell in cells.values():
            if isinstance(cell, WorldClew):
                cell.queue_cause = None


def _still_needed(topology: Topology, census: Census) -> list[int]:
    return sorted([*topology.registrations, *census.intentions.offsets()])


def _keep_tuples(tape: Tape, lines: bytes, length: int) -> None:
    """Those from before the tape's start that are still needed."""
    loader = Loader(LineFormat(stamped=True), gaps=True)
    parser = loader.parser()
    parser.parse(lines)
    require(not parser.commit().faults)
    tape.kept = dict(loader.log()._tape.items())
    for offset, row in tape.kept.items():
        require(offset < length and (row.fact_type in INTENTIONS or row.kind in REGISTRATIONS))
