"""The sources that a log or a batch has been given, known by their content (ruling 25).

This half of the record says which facts of a source are new. Those form a *piece*, so a source that has
grown is the pieces that it was, and one more. `receipts.py` says how much of each piece a log holds.
"""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Sequence
from hashlib import sha256
from itertools import accumulate
from typing import NamedTuple, cast

from ..errors import UsageError
from ..rules.wording import counted
from .fingerprints import Fingerprints, holds, joined, marks_of, overlaps, shared_start, without
from .journal import Entry, Journal

DIGEST_DIGITS = 32
TAIL_FACTS = 4  # by which a source is looked up, since many may end with the same heartbeat


class Source(NamedTuple):
    name: str
    fingerprints: Fingerprints


def sources_in(fingerprints: Fingerprints, counts: Sequence[tuple[str, int]]) -> list[Source]:
    """From the name of each, and how many of the facts are its."""
    places = zip(counts, accumulate(count for _, count in counts), strict=True)
    return [Source(name, fingerprints[stop - count : stop]) for (name, count), stop in places]


class Piece(NamedTuple):
    """Consecutive facts that came together, and are fed once."""

    id: str
    start: int  # among the facts in hand
    stop: int
    inherited: bool = False  # the log may have been fed some of them with no record

    def moved(self, by: int) -> Piece:
        return self._replace(start=self.start + by, stop=self.stop + by)


class Admitted(NamedTuple):
    """What the record makes of one source. Facts outside its pieces are passed over."""

    name: str
    facts: int
    pieces: list[Piece]  # placed among all the facts given; none that an earlier one of them has
    is_new: bool  # in whole or in part


class _Doubt(NamedTuple):
    shared: int  # how many of the source's first facts may have been fed
    reason: str


class _Known(NamedTuple):
    name: str
    facts: int
    first: int  # the fingerprint of its first fact
    tail: list[int]  # of its last few
    digest: str  # of all its fingerprints
    pieces: list[Piece]  # but for those of its bases
    bases: list[int]  # the known sources that it begins with, one after another, by number
    skip: int | None  # the `--skip` that it was given with


class _Verdict(NamedTuple):
    bases: list[int]
    doubt: _Doubt | None


class KnownSources:
    """Its changes are added to the journal, and whoever acts on them writes that first."""

    def __init__(self, journal: Journal) -> None:
        self.values_inherited = False  # the values given to `admit` were fed with no record
        self._journal = journal
        self._known: list[_Known] = []
        self._marks: list[Entry | bytearray] = []  # of each known source, less those of its bases
        self._by_first: defaultdict[int, list[int]] = defaultdict(list)
        self._by_tail: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)  # and by each shorter end of it
        self._by_digest: defaultdict[str, list[int]] = defaultdict(list)
        self._ends: defaultdict[int, dict[int, set[int]]] = defaultdict(dict)  # first fact -> length -> last facts
        self._lasts: set[int] = set()
        self._most_facts = 0  # of any known source
        self._unrecorded: list[Entry] = []  # with the fingerprints of facts that were fed from no known source
        for entry in journal.entries:
            self._take_in(entry)

    def __len__(self) -> int:
        return len(self._known)

    def names(self, pieces: Collection[str]) -> list[str]:
        """Of the sources that brought these pieces, unless a later `--skip` has overruled them."""
        latest = {known.digest: known for known in self._known}.values()
        return [known.name for known in latest if any(piece.id in pieces for piece in known.pieces)]

    def pieces(self) -> set[str]:
        return {piece.id for known in self._known for piece in known.pieces}

    def add_unrecorded(self, fingerprints: Fingerprints) -> None:
        if fingerprints:
            self._take_in(self._journal.add("unrecorded", fingerprints.cast("B")))

    def admit(
        self,
        sources: Sequence[Source],
        skip: int | None = None,
        *,
        values: Fingerprints | None = None,
        timed: bool = False,
    ) -> list[Admitted]:
        """Judge each source by the record and those before it, and record them; or refuse them all.

        `values` are single facts that came before the sources, and `timed` says that these are fed in time order.
        """
        if skip and skip > (total := sum(len(source.fingerprints) for source in sources)):
            raise UsageError(f"--skip {skip} is more than the {total:,} facts given")
        before = len(self._known)
        verdicts, numbers = [], []
        for source in sources:
            verdicts.append(self._judge(source.fingerprints))
            numbers.append(self._note(source, verdicts[-1].bases))
        repeated = any(self._known[base].skip == skip for each in verdicts for base in each.bases if base < before)
        if repeated and skip:  # it has been obeyed, and the files may have come back in another order
            skip = None
        inherited = self._account_for_unrecorded(sources, verdicts, values, timed=timed, may_settle=skip is None)
        _refuse_doubts(sources, verdicts, skip, [number is None or number < before for number in numbers])

        starts = list(accumulate((len(source.fingerprints) for source in sources), initial=0))
        if inherited or skip is not None:
            overrules = skip is not None and not repeated and not any(verdict.doubt for verdict in verdicts)
            self._forget_from(before)
            for at, (source, verdict) in enumerate(zip(sources, verdicts, strict=True)):
                passed = min(len(source.fingerprints), max(0, (skip or 0) - starts[at]))
                bases = self._judge(source.fingerprints).bases
                if verdict.doubt or (overrules and bases and bases[0] < before):
                    while self._length(bases) > passed:
                        bases.pop()
                numbers[at] = self._note(source, bases, passed, skip, inherited and not bases)
        for known, marks in zip(self._known[before:], self._marks[before:], strict=True):
            self._journal.add("source", cast("bytearray", marks), **known._asdict())

        admitted, seen = [], set[str]()
        for source, number, start in zip(sources, numbers, starts, strict=False):
            pieces = [piece.moved(start) for piece in self._pieces_of(number) if piece.id not in seen]
            seen.update(piece.id for piece in pieces)
            is_new = any(int(piece.id) >= before and not piece.inherited for piece in pieces)
            admitted.append(Admitted(source.name, len(source.fingerprints), pieces, is_new))
        return admitted

    def _judge(self, given: Fingerprints) -> _Verdict:
        bases: list[int] = []
        taken: set[int] = set()  # a file of heartbeats does not grow by what it was
        length = 0
        while length < len(given) and (base := self._longest_start(given[length:], taken)) is not None:
            bases.append(base)
            length += self._known[base].facts
            taken.update(number for number, _ in self._lineage(base))
        if length == len(given):
            return _Verdict(bases, None)
        alike = self._by_first.get(given[0], [])
        if bases:  # it has grown, unless what it was has grown otherwise
            alike = [number for number in alike if self._known[number].bases[: len(bases)] == bases]
        if alike:
            latest = self._latest_version(alike[-1])
            shared = shared_start(self._marks_of(latest), _as_marks(marks_of(given)))
            then = "ends before that one did" if shared == len(given) else "then differs"
            reason = f"begins with the first {counted(shared, 'fact')} of {self._known[latest].name}, but {then}"
            return _Verdict(bases, _Doubt(shared, reason))
        return _Verdict(bases, None if bases else self._overlap(given))

    def _longest_start(self, given: Fingerprints, taken: set[int]) -> int | None:
        """The longest known source that `given` begins with, and of equal ones the latest."""
        longest, digest, hashed = None, sha256(), 0
        for facts, lasts in sorted(self._ends.get(given[0], {}).items()):
            if facts <= len(given) and given[facts - 1] in lasts:
                digest.update(given[hashed:facts])
                hashed = facts
                for number in self._by_digest.get(digest.hexdigest()[:DIGEST_DIGITS], ()):
                    if not taken or taken.isdisjoint(each for each, _ in self._lineage(number)):
                        longest = number
        return longest

    def _overlap(self, given: Fingerprints) -> _Doubt | None:
        """If `given` begins with the last facts of a known source."""
        given = given[: self._most_facts]
        lasts = self._lasts.intersection(given)
        ends = (at + 1 for at, each in enumerate(given if lasts else ()) if each in lasts)
        reach = {tuple(given[max(0, end - TAIL_FACTS) : end]): end for end in ends}
        marks = marks_of(given) if reach else b""
        # For each known source whose last facts are there, the most that it can share.
        candidates = {number: reach[tail] for tail in sorted(reach, key=len) for number in self._by_tail.get(tail, ())}
        for number in sorted(candidates, reverse=True):
            known = self._known[number]
            most = min(candidates[number], known.facts)
            theirs = self._marks_of(number, most)[-most:]
            if marks[: 2 * TAIL_FACTS] not in theirs.tobytes():
                most = min(most, TAIL_FACTS)
            for shared in overlaps(theirs, _as_marks(marks)[:most]):
                if given[shared - 1] == known.tail[-1]:
                    return _Doubt(shared, f"begins with the last {counted(shared, 'fact')} of {known.name}")
        return None

    def _account_for_unrecorded(
        self,
        sources: Sequence[Source],
        verdicts: list[_Verdict],
        values: Fingerprints | None,
        *,
        timed: bool,
        may_settle: bool,
    ) -> bool:
        """Whether the unknown sources hold all that was fed with no record. If not, doubt those that hold some."""
        unknown = {at: given for at, (_, given) in enumerate(sources) if given and not verdicts[at].bases}
        if not self._unrecorded or not (unknown or values):
            return False
        parts = [self._journal.attachment(entry).cast("Q") for entry in self._unrecorded]
        fed = parts[0] if len(parts) == 1 else joined(parts, sum(map(len, parts)))
        suspects = [at for at, given in unknown.items() if holds(fed, given[0])]
        if may_settle and (suspects or timed or (values and holds(fed, values[0]))):
            for lead in ([], [values]) if values else ([],):
                given = [(each, None) for each in (*lead, *unknown.values())]
                if any(holds(each, fed[0]) for each, _ in given) and not without(fed, given)[1]:
                    self._take_in(self._journal.add("accounted"))
                    self.values_inherited = bool(lead)
                    return True
        for at in suspects:
            (lacking,), _ = without(fed, [(unknown[at], None)])
            shared = (lacking + b"\1").index(1)
            reason = f"begins with {counted(shared, 'fact')} that came before there was a record of sources"
            verdicts[at] = _Verdict([], _Doubt(shared, reason))
        return False

    def _note(
        self, source: Source, bases: list[int], passed: int = 0, skip: int | None = None, inherited: bool = False
    ) -> int | None:
        """The number of the source, which becomes known now unless it is known already or empty."""
        given, length, number = source.fingerprints, self._length(bases), len(self._known)
        if not given or (len(bases) == 1 and length == len(given)):
            return bases[0] if bases else None
        start = max(length, passed)
        pieces = [Piece(str(number), start, len(given), inherited)] if start < len(given) else []
        skip = self._known[bases[0]].skip if bases and skip is None else skip
        digest = sha256(given).hexdigest()[:DIGEST_DIGITS]
        known = _Known(source.name, len(given), given[0], list(given[-TAIL_FACTS:]), digest, pieces, bases, skip)
        self._learn(known, marks_of(given[length:]))
        return number

    def _take_in(self, entry: Entry) -> None:
        members = entry.members
        match members["is"]:
            case "source":
                known = _Known(*(members[name] for name in _Known._fields))
                self._learn(known._replace(pieces=[Piece(*each) for each in known.pieces]), entry)
            case "unrecorded":
                self._unrecorded.append(entry)
            case "accounted":
                self._unrecorded.clear()

    def _learn(self, known: _Known, marks: Entry | bytearray) -> None:
        self._by_first[known.first].append(len(self._known))
        for start in range(len(known.tail)):
            self._by_tail[tuple(known.tail[start:])].append(len(self._known))
        self._by_digest[known.digest].append(len(self._known))
        self._ends[known.first].setdefault(known.facts, set()).add(known.tail[-1])
        self._lasts.add(known.tail[-1])
        self._most_facts = max(self._most_facts, known.facts)
        self._known.append(known)
        self._marks.append(marks)

    def _forget_from(self, number: int) -> None:
        for known in self._known[number:]:
            self._by_first[known.first].pop()
            self._by_digest[known.digest].pop()
            for start in range(len(known.tail)):
                self._by_tail[tuple(known.tail[start:])].pop()
        del self._known[number:], self._marks[number:]

    def _length(self, bases: list[int]) -> int:
        return sum(self._known[base].facts for base in bases)

    def _lineage(self, number: int) -> list[tuple[int, int]]:
        """A source and all that it is made of, each with where it starts, in the order of their own facts."""
        found, unseen = [], [(number, 0)]
        while unseen:
            found.append(unseen.pop())
            number, start = found[-1]
            for base in self._known[number].bases:
                unseen.append((base, start))
                start += self._known[base].facts
        return found[::-1]

    def _latest_version(self, number: int) -> int:
        alike = self._by_first[self._known[number].first]
        for later in alike[bisect(alike, number) :]:
            if self._known[later].bases[:1] == [number]:
                number = later
        return number

    def _pieces_of(self, number: int | None) -> list[Piece]:
        lineage = [] if number is None else self._lineage(number)
        return [piece.moved(start) for each, start in lineage for piece in self._known[each].pieces]

    def _marks_of(self, number: int, last: int | None = None) -> memoryview:
        """Of all its facts, or at least of its `last`."""
        parts, count = list[bytearray | memoryview](), 0
        for each, _ in reversed(self._lineage(number)):
            if last is None or count < last:
                marks = self._marks[each]
                parts.append(marks if isinstance(marks, bytearray) else self._journal.attachment(marks))
                count += len(parts[-1]) // 2
        return _as_marks(b"".join(reversed(parts)))


def _as_marks(marks: bytes | bytearray) -> memoryview:
    return memoryview(marks).cast("H")


def _refuse_doubts(sources: Sequence[Source], verdicts: list[_Verdict], skip: int | None, known: list[bool]) -> None:
    """Equal facts can be separate events, so only the user can say. A `skip` that stops short says nothing."""
    doubts = [(at, verdict.doubt) for at, verdict in enumerate(verdicts) if verdict.doubt]
    if not doubts:
        return
    at, doubt = doubts[0]
    start = sum(len(source.fingerprints) for source in sources[:at])
    if skip is not None and not 0 < skip < start:
        return
    if len(doubts) == 1 and all(known[:at]):
        same = f"add --skip {start + doubt.shared}" + (", which counts the sources before it too" if start else "")
    else:
        same = f"give it in a command of its own, with --skip {doubt.shared}"
    others = f" {counted(len(doubts) - 1, 'later source')} likewise." if doubts[1:] else ""
    raise UsageError(
        f"{sources[at].name} {doubt.reason}, so nothing was fed.{others} "
        f"If they are the same events, {same}; if they are new ones, add --skip 0"
    )
