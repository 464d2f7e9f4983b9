"""How much of each piece of a source one log holds, and feeding it the rest (ruling 25).

The record notes where each feed begins on the log, and where it ends. If the end is missing, or the log
no longer reaches it, the log's own facts say how far it got. They are matched by content, since keys
overtake one another and times reorder them, so that they are no prefix of any file.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import Defect, UsageError
from ..io.own_inputs import own_inputs
from ..rules.upgrades import UPGRADE
from ..runtime.steps import feed_in_order
from .fingerprints import Fingerprints, Mask, fingerprints_of, without
from .journal import Entry, Journal
from .sources import Piece

if TYPE_CHECKING:
    from ..protocol import Facts, LogView
    from ..runtime.feeding import FeedProgress
    from ..runtime.leftovers import Unanswered
    from ..runtime.machine import Machine

# A feed keeps its fingerprints until it ends, so that a crash can be accounted for without its sources.
# A lone piece this large does not, since it can share no fact with another.
UNKEPT_FACTS = 1 << 16
_KINDS = ("begin", "lacks", "end", "gap", "forget")


class Values(NamedTuple):
    """Single facts, settled together. They are an event, known only until their command comes to its end."""

    emissions: list[dict[str, Any]]
    fingerprints: Fingerprints
    inherited: bool = False

    @property
    def id(self) -> str:
        return f"values {zlib.crc32(self.fingerprints):08x}{self.fingerprints[0]:016x}"


class _Span(NamedTuple):
    """Offsets whose facts are still to be matched with the pieces that were being fed."""

    start: int
    stop: int
    pieces: tuple[str, ...] | None  # None if they may hold facts from anywhere


class _Standing(NamedTuple):
    """Of a piece that is not known to be whole."""

    lacks: Entry | None = None  # has its mask attached; None if it lacks every fact
    spans: tuple[_Span, ...] = ()


class Receipts:
    """Made on a machine that has just been opened. Nothing is written until `feed`."""

    def __init__(self, journal: Journal, machine: Machine, round_: int) -> None:
        self.whole: set[str] = set()  # pieces that the log holds
        self.strays = 0  # facts that `compare` found on the log and could not account for
        self._journal = journal
        self._machine = machine
        self._log = machine.log
        self._steps: list[Entry] = []
        self._standings: dict[str, _Standing] = {}
        self._gaps: list[_Span] = []  # where facts were fed with no record
        self._masks: dict[str, Mask | None] = {}  # of the pieces in hand that lack any facts; None for all
        self._given: dict[str, Fingerprints] = {}
        self._values: Values | None = None
        self._pieces: list[Piece] = []
        self.is_recorded = any(entry.members["is"] in _KINDS for entry in journal.entries)
        self.unrecorded = self._catch_up()
        self.since = self._start_of_round(round_)

    def compare(self, pieces: Sequence[Piece], fingerprints: Fingerprints, values: Values | None = None) -> None:
        """Work out which of these facts the log lacks."""
        self._values, self._pieces = values, [piece for piece in pieces if piece.stop > piece.start]
        self._given = {values.id: values.fingerprints} if values else {}
        self._given |= {piece.id: fingerprints[piece.start : piece.stop] for piece in self._pieces}
        inherited = {piece.id for piece in pieces if piece.inherited} | (
            {values.id} if values and values.inherited else set()
        )
        spans: dict[_Span, list[str]] = {}
        for each in self._given:
            if each not in self.whole:
                standing = self._standings.get(each) or _Standing(None, tuple(self._gaps) if each in inherited else ())
                self._masks[each] = self._mask_of(standing)
                for span in standing.spans:
                    spans.setdefault(span, []).append(each)
        for span, sharing in spans.items():
            sharing = list(filter(set(sharing).__contains__, span.pieces or sharing))
            self.require_from(span.start, "which of the facts given it has been fed")
            held = self._fingerprints(self._inputs(span.start, span.stop))
            masks, strays = without(held, [(self._given[each], self._masks[each]) for each in sharing])
            self._masks.update(zip(sharing, masks, strict=True))
            self.strays += strays if len(sharing) == len(span.pieces or sharing) else 0
        for each in {each for sharing in spans.values() for each in sharing}:
            self._add_mask(each, self._masks[each] or b"")

    def lacking(self, piece: Piece | Values) -> int:
        """How many of its facts `feed` will feed."""
        mask = self._masks.get(piece.id, b"")
        return len(self._given[piece.id]) if mask is None else mask.count(1)

    def feed(
        self,
        facts: Facts,
        unanswered: Unanswered | None,
        progress: FeedProgress | None = None,
        until: int | None = None,
        retry: bool = False,
    ) -> list[Defect]:
        """As `feed_in_order`, for what `compare` found lacking, and with the record written first."""
        values = self._values.emissions if self._values and self._values.id in self._masks else []
        if self._values and (mask := self._masks.get(self._values.id)) is not None:
            values = [value for value, lacks in zip(values, mask, strict=True) if lacks]
        if unanswered is not None or until is not None or retry or not self._machine.settled:
            self._journal.write()
        try:
            faults = feed_in_order(
                self._machine, values, self._lacking_facts(facts), unanswered, progress, self._begin, until, retry
            )
        except Defect:
            if (begin := self._open_feed()) and not self._store_failed():
                self._account_for(begin, [self._given[each] for each in self._masks], self._log.stop)
                self._journal.write(durably=False)
            raise
        if self._masks:
            self._end(self._log.stop, whole=list(self._masks))
        self._journal.write(durably=False)  # the log says as much
        return faults

    def require_from(self, offset: int, question: str) -> None:
        """To go by what an archiving has left would feed facts twice, or lose results."""
        if offset < self._log.start:
            raise UsageError(
                f"the log's tuples before offset {self._log.start:,} have been archived, and only they can tell "
                f"{question}. Move the archive's *.jsonl.zst back into the log's folder, and give the command again"
            )

    def forget_values(self) -> None:
        if self._values:
            self._add("forget", piece=self._values.id)

    def _lacking_facts(self, facts: Facts) -> Facts:
        pieces = [piece for piece in self._pieces if piece.id in self._masks]
        if sum(map(self.lacking, pieces)) == len(facts):
            return facts
        wanted = bytearray(len(facts))
        for piece in pieces:
            mask = self._masks[piece.id]
            wanted[piece.start : piece.stop] = b"\1" * (piece.stop - piece.start) if mask is None else mask
        return self._machine.core.chosen(facts, wanted)

    def _begin(self) -> None:
        if self._masks:
            given = [self._given[each] for each in self._masks]
            lacking = sum(
                len(self._given[each]) if mask is None else mask.count(1) for each, mask in self._masks.items()
            )
            self._add(
                "begin", start=self._log.stop, pieces=list(self._masks), sizes=list(map(len, given)), facts=lacking
            )
            self._journal.write(postscript=given if given[1:] or len(given[0]) < UNKEPT_FACTS else ())

    def _end(self, stop: int, whole: Sequence[str] = (), unsure: Sequence[str] = ()) -> None:
        self._add("end", stop=stop, check=self._check(stop), whole=whole, unsure=unsure)

    def _account_for(self, begin: Entry, given: Sequence[Fingerprints] | None, stop: int) -> None:
        """End a feed that was cut short, at `stop` or where something else began to feed the log."""
        self.require_from(begin.members["start"], "how far a command got before it was cut short")
        pieces, inputs = begin.members["pieces"], self._inputs(begin.members["start"], stop)
        if not inputs:
            return self._end(stop)
        if given is None:
            beyond = inputs[begin.members["facts"] :]
            if len(inputs) == begin.members["facts"]:
                return self._end(stop, whole=pieces)
            return self._end(beyond[0].offset if beyond else stop, unsure=pieces)
        before = [self._mask_of(self._standings[each]) for each in pieces]
        masks, strays = without(self._fingerprints(inputs), list(zip(given, before, strict=True)))
        if strays:
            return self._account_for(begin, given, inputs[-strays].offset)
        for each, mask in zip(pieces, masks, strict=True):
            if 1 in mask:
                self._add_mask(each, mask)
        self._end(stop, whole=[each for each, mask in zip(pieces, masks, strict=True) if 1 not in mask])

    def _catch_up(self) -> Fingerprints:
        """Bring the record level with the log, and return the fingerprints of what it gained with no record."""
        steps: list[Entry] = []
        for entry in self._journal.entries:
            if entry.members["is"] == "back":
                del steps[entry.members["to"] :]
            elif entry.members["is"] in _KINDS:
                steps.append(entry)
        kept = self._steps_on_the_log(steps)
        for entry in steps[:kept]:
            self._take_in(entry)
        if kept < len(steps):
            self._add("back", to=kept)
        if begin := self._open_feed():
            if kept < len(steps):
                self._end(self._log.stop, unsure=begin.members["pieces"])
            else:
                self._account_for(begin, self._kept_fingerprints(begin), self._log.stop)
        covered = next((step.members["stop"] for step in reversed(self._steps) if "stop" in step.members), 0)
        unrecorded = self._fingerprints(self._inputs(covered, self._log.stop))
        if covered < self._log.stop:
            self._add(
                "gap", start=covered, stop=self._log.stop, check=self._check(self._log.stop), facts=len(unrecorded)
            )
        return unrecorded

    def _steps_on_the_log(self, steps: Sequence[Entry]) -> int:
        """How many still hold. A log may have been cut, or put back from a copy, since they were written."""
        kept = len(steps)
        for at in reversed(range(len(steps))):
            members = steps[at].members
            if members["is"] == "begin" and members["start"] > self._log.stop:
                kept = at
            elif "stop" in members:
                if members["stop"] <= self._log.stop and self._check(members["stop"]) in (members["check"], None):
                    break
                kept = at
        while 0 < kept < len(steps) and steps[kept - 1].members["is"] == "lacks":  # it was judged by what is gone
            kept -= 1
        return kept

    def _start_of_round(self, round_: int) -> int:
        """The offset from which results have not been delivered."""
        recovery = self._machine.recovery
        found = self._log.stop - recovery.recomputed if recovery else 0
        noted = next((each.members for each in reversed(self._journal.entries) if each.members["is"] == "round"), None)
        if noted and noted["number"] == round_ and noted["start"] <= found:
            return int(noted["start"])
        self._add("round", number=round_, start=found)
        return found

    def _add(self, kind: str, attached: bytes = b"", **members: Any) -> None:
        entry = self._journal.add(kind, attached, **members)
        if kind in _KINDS:
            self._take_in(entry)

    def _add_mask(self, piece: str, mask: Mask) -> None:
        self._add("lacks", zlib.compress(mask, 1), piece=piece)

    def _take_in(self, entry: Entry) -> None:
        members = entry.members
        match members["is"]:
            case "lacks":
                self._standings[members["piece"]] = _Standing(entry)
            case "begin":
                for piece in members["pieces"]:
                    self._standings.setdefault(piece, _Standing())
            case "end":
                begin = self._open_feed()
                assert begin is not None
                span = _Span(begin.members["start"], members["stop"], tuple(members["unsure"]))
                for piece in members["unsure"]:
                    self._standings[piece] = self._standings[piece]._replace(spans=(span,))
                for piece in members["whole"]:
                    self.whole.add(piece)
                    del self._standings[piece]
            case "gap" if members["facts"]:
                self._gaps.append(_Span(members["start"], members["stop"], None))
            case "forget":
                self.whole.discard(members["piece"])
        self._steps.append(entry)

    def _open_feed(self) -> Entry | None:
        last = next((step for step in reversed(self._steps) if step.members["is"] != "lacks"), None)
        return last if last and last.members["is"] == "begin" else None

    def _kept_fingerprints(self, begin: Entry) -> list[Fingerprints] | None:
        if self._journal.postscript is None:
            return None
        rest, parts = self._journal.attachment(self._journal.postscript).cast("Q"), []
        for size in begin.members["sizes"]:
            parts.append(rest[:size])
            rest = rest[size:]
        return parts

    def _mask_of(self, standing: _Standing) -> Mask | None:
        return standing.lacks and zlib.decompress(self._journal.attachment(standing.lacks))

    def _check(self, stop: int) -> int | None:
        """Ties a step to its own log, unless that part of the log has been moved away."""
        return zlib.crc32(self._log[stop - 1].to_json()) if stop > self._log.start else None

    def _inputs(self, start: int, stop: int) -> LogView:
        pipeline = self._machine.pipeline
        assert pipeline is not None
        declared = self._machine.engine.declarations()
        registrations = [each.payload for each in declared if each.offset < start or UPGRADE not in each.payload]
        return own_inputs(self._machine.core, self._log[start:stop], pipeline.input_types, registrations)

    def _fingerprints(self, view: LogView) -> Fingerprints:
        return fingerprints_of(self._machine.core, view)

    def _store_failed(self) -> bool:
        return bool(self._machine.store and self._machine.store.failure)
