"""Which keys are open and which at rest. A checkpoint holds the first, and the table the rest until they are met."""

from __future__ import annotations

from collections import Counter

from ...core_types import Survey
from ...rules.checkpoints import SURVEYED, TOTALS, with_totals
from ..engine.cells import Key
from ..engine.setbacks import list_setbacks
from ..engine.survey import survey_of
from ..engine.topology import Topology
from ..engine.unit import Unit
from ..json.wire import spelled
from ..log.intentions import Intentions
from .codec import Restorer, Saver, key_in, require
from .keys import all_definitions, python_knots, restore_key, save_key
from .table import KeyTable

KeyShare = Counter[str]  # what a survey counts on one key at rest, or on many


class RestingKeys:
    def __init__(self, topology: Topology) -> None:
        self.table: KeyTable | None = None  # as of the tape's first offset
        self.units: dict[int, Unit] = {}  # by the offsets of their registrations
        self.length = topology.tape.base  # of the log at the last checkpoint
        self._topology = topology
        topology.with_those_away = self.with_those_away
        self._recalled: set[Key] = set()  # whatever the table has of these is in memory
        self._failure: BaseException | None = None  # that left a key half restored
        self._open_keys: list[Key] = []  # at the last checkpoint
        self._shares: dict[Key, KeyShare] = {}  # of the keys in memory that the table then had
        self._filed = KeyShare()  # of all keys that were then at rest
        self._away = KeyShare()  # of those that are not in memory

    def recall(self, key: Key) -> None:
        """Before anything is done with a key."""
        if self._failure:
            raise self._failure
        if self.table is None or key in self._recalled or not (state := self.table._find(spelled(key))):
            return
        try:
            restore_key(self._topology, self.units, key, Restorer(state, max(self._topology.tape.length, self.length)))
            require(self._may_rest(key))
        except BaseException as error:
            self._failure = error
            raise
        self._recalled.add(key)
        self._shares[key] = self._share_of(key)
        self._away -= self._shares[key]

    def meet(self, key: Key) -> None:
        """As `recall`, for a key that is about to change."""
        if self.table is not None and key not in self._recalled:
            self.recall(key)
            self._recalled.add(key)

    def recall_listed(self) -> None:
        """For a list of every entry of a survey."""
        if any(self._away[name] for name in SURVEYED if name != "closed"):
            self._recall_all(closed_too=True)

    def recall_holders(self) -> None:
        """For a count of what each definition holds."""
        if self._away["holders"]:
            self._recall_all(closed_too=False)

    def with_those_away(self, survey: Survey) -> Survey:
        return with_totals(survey, [self._away[name] for name in SURVEYED])

    def save(self, intentions: Intentions, opened: Saver, rested: Saver) -> None:
        """Save the totals and every open key; and apart from them each key that the table does not have as it is."""
        tape = self._topology.tape
        keys = dict.fromkeys([*self._open_keys, *(tape.row(offset).key for offset in range(self.length, tape.length))])
        self._open_keys = []
        for key in keys:
            state = save_key(self._topology, key)
            if not self._may_rest(key) or intentions.offsets(key):
                self._open_keys.append(key)
                opened.value(key)
                opened.blob(state)
                state = b""
            if state or key in self._shares:
                rested.value(key)
                rested.blob(state)
                self._filed -= self._shares.pop(key, KeyShare())
            if state:
                self._shares[key] = self._share_of(key)
                self._filed += self._shares[key]
        opened.number(0)
        for name in TOTALS:
            opened.number(self._filed[name])
        self.length = tape.length

    def restore_open(self, restorer: Restorer) -> None:
        while spelling := restorer.blob():
            self._open_keys.append(key_in(spelling))
            restore_key(self._topology, self.units, self._open_keys[-1], restorer.inner())
        self._recalled = set(self._open_keys)
        self._filed = KeyShare({name: restorer.number() for name in TOTALS})
        self._away = self._filed.copy()

    def forget(self, table: KeyTable | None) -> None:
        """Leave the keys at rest to a table that has them all, just after a checkpoint."""
        cells = self._topology.turn.cells
        self.table, self._recalled, self._shares, self._away = table, set(self._open_keys), {}, self._filed.copy()
        self.units = {unit.offset: unit for unit in all_definitions(self._topology)}
        cells.by_key = {key: held for key, held in cells.by_key.items() if key in self._recalled}
        cells.closed &= self._recalled
        for knot in python_knots(self._topology):
            knot.clews = {key: clew for key, clew in knot.clews.items() if key in self._recalled}

    def _recall_all(self, *, closed_too: bool) -> None:
        for key, state in self.table._states().items() if self.table else ():
            if closed_too or state.startswith(b"\0"):
                self.recall(key_in(key))

    def _may_rest(self, key: Key) -> bool:
        cells = self._topology.turn.cells
        is_over = all(setback.is_final for setback in list_setbacks(cells, key))
        return is_over and all(not cell.unit or cell.unit.may_rest(cell) for cell in cells.by_key.get(key, {}).values())

    def _share_of(self, key: Key) -> KeyShare:
        survey = survey_of(self._topology, key, 0)
        has_cells = any(cell.unit for cell in self._topology.turn.cells.by_key.get(key, {}).values())
        return KeyShare(
            {name: getattr(survey, name) for name in SURVEYED} | {"holders": int(has_cells > survey.closed)}
        )
