"""How a run stands: its counters, and what is still open.

Every `nest-fast run` ends here, so NumPy is imported only where facts have to be grouped.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core_types import Correlation, OpenGroup, OpenState, Survey
from ..rules.vocabulary import CLOCK, INTENTION_TYPES, SERVICE_REQUEST
from ..rules.wording import counted, key_label, printable, shorten
from . import SUMMARY_ENTRIES
from .opening import Logs, Named
from .pairing import both

if TYPE_CHECKING:
    from types import EllipsisType

    from ..protocol import Engine, Log, LogView, WaveTuple
    from .scanning import Array

EXAMPLES = 5  # of each group

# The counters but `tuples`, and their wording. What makes a run unfinished comes first.
_NOUNS: dict[str, tuple[str, str | None]] = {
    "failed_keys": ("key with a fault", "keys with faults"),
    "unanswered": ("unanswered intention", None),
    "stalled": ("stalled clew", None),
    "open_rendezvous": ("open rendezvous", "open rendezvous"),
    "failures": ("failure", None),
    "uncollected": ("service failure that no knot collects", "service failures that no knot collects"),
    "waiting": ("waiting clew", None),
    "deadlines": ("pending deadline", None),
    "overdue": ("overdue deadline", None),
    "absorbed": ("absorbed readiness tuple", None),
    "expired": ("passed deadline", None),
    "closed": ("closed key", None),
    "late_answers": ("answer after closing", "answers after closing"),
    "late": ("late fact", None),
}
COUNTERS = ("tuples", *_NOUNS)

_LISTED = ("unanswered", "failures", "stalled", "open_rendezvous", "waiting", "absorbed", "late", "late_answers")
_COUNTER_OF = {"failed": "failed_keys", "late_answer": "late_answers"}  # where it is not named as the state is
_NO_INTENTIONS = Correlation((), (), [], [])
_CLEW_REASONS = {
    "condition": "does not meet its condition",
    "grade": "is below its threshold grade",
    "in_flight": "awaits an answer",
    "failed": "had its intention fail",
    "budget": "spent its budget below its threshold",
}


class Mention(NamedTuple):
    """An unanswered intention, or a failure."""

    offset: int
    key: str | None
    fact_type: str
    unit: str | None  # the knot or bind that it names
    uid: str | None
    reason: str | None


class Example(NamedTuple):
    key: str | None
    offset: int
    detail: str
    log: str | None  # its name, where several are read


class Group(NamedTuple):
    """All that a counter counts for one cause, however many there are."""

    counter: str
    cause: str  # such as "order.payable lacks paid_cents", or "service.failed of price"
    total: int
    entries: int  # less than `total` where one key has several, as of late facts
    examples: list[Example]  # the first few


class Summary(NamedTuple):
    """The counters and the groups are always whole. The lists stop at the `limit` given to `summarize`."""

    tuples: int
    failures: int  # facts whose type ends in `.failed`
    unanswered: int  # intentions with no terminal answer
    stalled: int  # clews whose intention failed, or whose budget is spent below the threshold
    open_rendezvous: int  # keys on which a bind has gathered part of its scope
    waiting: int  # clews that hold facts and are not ready
    absorbed: int  # readiness tuples met by a bind that had already fired on their key
    uncollected: int  # `service.failed` facts that no knot accepted
    dormant: list[str]  # operator binds that nothing has woken
    open: list[OpenState]
    unanswered_intentions: list[Mention]
    failed: list[Mention]
    failed_keys: int = 0  # keys with a `nest.failed` fact
    expired: int = 0  # moments at which clews of a key expired
    deadlines: int = 0  # that are pending
    overdue: int = 0  # of those, the ones no later than the latest time on their log
    closed: int = 0  # keys
    late: int = 0  # facts that came after their key was closed
    late_answers: int = 0  # answers that did
    groups: Sequence[Group] = ()  # the largest first
    logs: Mapping[str, Summary] | None = None  # the summary of each, where several are read
    start: int = 0  # the first offset that was read, where earlier tuples have been archived

    @property
    def unfinished(self) -> bool:
        """Whether a path is open. Waiting clews, dormant binds and absorbed readiness do not count."""
        return bool(self.failed_keys or self.unanswered or self.stalled or self.uncollected or self.open_rendezvous)

    @property
    def verdict(self) -> str:
        """A log whose clews still wait is not `unfinished`, but nobody would call it finished either."""
        return "unfinished" if self.unfinished else "waiting for facts" if self.waiting else "finished"

    @property
    def truncated(self) -> bool:
        """Whether a list holds less than its counter counts."""
        if self.logs:
            return any(part.truncated for part in self.logs.values())
        listed = Counter(unanswered=len(self.unanswered_intentions), failures=len(self.failed))
        for entry in self.open:
            listed[_COUNTER_OF.get(entry.state, entry.state)] += entry.times
        return any(listed[counter] < getattr(self, counter) for counter in _LISTED)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `nest-fast summary --json` prints them."""
        parts = [({"log": name}, part) for name, part in self.logs.items()] if self.logs else [({}, self)]
        lists = {
            name: [entry._asdict() | place for place, part in parts for entry in getattr(part, name)]
            for name in ("open", "unanswered_intentions", "failed")
        }
        for entry in lists["open"]:
            entry["lacks"] = list(entry["lacks"])
        return {
            **{name: getattr(self, name) for name in (*COUNTERS, "unfinished", "verdict", "truncated")},
            **({"start": self.start} if self.start else {}),
            **({"starts": starts} if (starts := {n: s.start for n, s in (self.logs or {}).items() if s.start}) else {}),
            "dormant": list(self.dormant),
            "groups": [group._asdict() | {"examples": [e._asdict() for e in group.examples]} for group in self.groups],
            **lists,
        }

    def headline(self) -> str:
        """One line: the tuples, the verdict, and each counter that is not zero."""
        parts = ", ".join(self._titles().values())
        logs = f" in {len(self.logs):,} logs" if self.logs else ""
        if self.start or any(part.start for part in (self.logs or {}).values()):
            logs += f" from offset {self.start:,}" if self.start else " since they were archived"
        return f"{counted(self.tuples, 'tuple')}{logs}, {self.verdict}{': ' if parts else ''}{parts}"

    def lines(self, most_groups: int | None = 5) -> Iterator[str]:
        """What is open, safe for a terminal: the largest groups of each counter, with their examples."""
        for counter, title in self._titles().items():
            yield title
            groups = [group for group in self.groups if group.counter == counter]
            for group in groups[:most_groups]:
                yield printable(f"  {group.cause}: {group.total:,}")
                for key, _, detail, log in group.examples:
                    yield printable(f"    {key_label(key)}  {detail}" + (f"  ({log})" if log else ""))
                yield from _more("    ", group.entries - len(group.examples))
            if rest := groups[len(groups[:most_groups]) :]:
                yield f"  … and {sum(group.total for group in rest):,} more, in {counted(len(rest), 'smaller group')}"
        yield from (printable(f"  {bind}") for bind in self.dormant[:most_groups])
        yield from _more("  ", len(self.dormant) - len(self.dormant[:most_groups]))

    def _titles(self) -> dict[str, str]:
        titles = {name: counted(count, *noun) for name, noun in _NOUNS.items() if (count := getattr(self, name))}
        if self.dormant:
            titles["dormant"] = counted(len(self.dormant), "bind never woken", "binds never woken")
        return titles

    def __str__(self) -> str:
        return "\n".join([self.headline(), *self.lines()])

    def __repr__(self) -> str:
        counters = ", ".join(f"{name}={getattr(self, name)}" for name in (*COUNTERS, "unfinished"))
        return f"Summary({counters})"


class _Tally(NamedTuple):
    """What a summary takes from the tuples themselves, with no replay."""

    tuples: LogView  # all, or those of one key
    types: dict[str, int]  # their facts
    unanswered: Sequence[int]  # their intentions, by offset
    correlation: Correlation  # of the whole log; with its pairs only if they were asked for


class Standing:
    """All that is open in one log, or on one key of it, before any of it is put into words."""

    def __init__(self, log: Log, label: str | None, tally: _Tally, survey: Survey, groups: Sequence[OpenGroup]) -> None:
        self.log, self.label, self.survey, self.groups = log, label, survey, groups
        self.tuples, self.types, self.unanswered, self.correlation = tally
        self.failure_types = [name for name in self.types if name.endswith(".failed")]

    def facts(self, *fact_types: str) -> LogView:
        """With no search if there are none."""
        return self.tuples[:0] if self.types.keys().isdisjoint(fact_types) else self.tuples.select(fact_type=fact_types)

    @cached_property
    def fact_groups(self) -> list[tuple[str, str, Array]]:
        """The unanswered intentions and the failures, by type and unit: the counter, the cause and the offsets."""
        views = {"unanswered": self.log.take(self.unanswered), "failures": self.facts(*self.failure_types)}
        if not any(views.values()):
            return []
        from .folding import offsets_by

        return [
            (counter, f"{fact_type} of {knot or bind}" if knot or bind else str(fact_type), offsets)
            for counter, facts in views.items()
            for (fact_type, knot, bind), offsets in offsets_by(facts, "fact_type", "knot", "bind").items()
        ]

    @cached_property
    def expiries(self) -> list[tuple[str, str, Array]]:
        """What expired clews published: the knot, the fact type and the offsets."""
        if CLOCK not in self.types:
            return []
        from .folding import offsets_by
        from .topology import read_topology

        routes = read_topology(self.log).expiries
        found = offsets_by(self.facts(*(fact_type for _, fact_type in routes)), "knot", "fact_type")
        return [(str(knot), str(name), offsets) for (knot, name), offsets in found.items() if (knot, name) in routes]


def summarize(
    log: Named,
    *,
    key: str | EllipsisType | None = ...,
    limit: int | None = SUMMARY_ENTRIES,
    examples: int | None = EXAMPLES,
) -> Summary:
    """Count, group and list what some logs leave open, on every key or on one. `limit` is for each log's lists."""
    logs = Logs.of(log, key)
    standings = (standing_of(each, label, key, limit) for label, each in logs)
    return merge({s.label: summary_of(s, limit, examples, logs.start_of(s.label)) for s in standings}, examples)


def standing_of(
    log: Log,
    label: str | None,
    key: str | EllipsisType | None,
    limit: int | None,
    *,
    pairs: bool = False,
    holdings: bool = False,
) -> Standing:
    found, tally = both(
        log, lambda: log.inspect(key=key, limit=limit, holdings=holdings), lambda: _tally(log, key, pairs)
    )
    return Standing(log, label, tally, *found)


def summarize_live(engine: Engine, *, limit: int | None = 0) -> Summary:
    """As `summarize`, from the engine's registers, with no replay and no groups. By default it only counts."""
    counters = engine.counters()
    tally = _Tally(engine.log[:], counters.types, engine.unanswered(), _NO_INTENTIONS)
    standing = Standing(engine.log, None, tally, engine.survey(limit=limit), ())
    return _listed(standing, limit)._replace(tuples=counters.tuples)


def summary_of(standing: Standing, limit: int | None, examples: int | None, start: int) -> Summary:
    """What the log has before `start` is only there to make sense of the rest, and is not counted."""
    groups = [*_state_groups(standing, examples), *_fact_groups(standing, examples)]
    tuples = len(standing.tuples) - bisect_left(standing.tuples, start, key=attrgetter("offset"))
    return _listed(standing, limit)._replace(groups=_merged_groups(groups, examples), tuples=tuples, start=start)


def combine(summaries: Iterable[Summary]) -> Summary:
    """The counters of several logs of one pipeline. Nothing is listed, since an offset belongs to one log."""
    totals = dict.fromkeys(COUNTERS, 0)
    dormant: list[str] | None = None
    for summary in summaries:
        for name in COUNTERS:
            totals[name] += getattr(summary, name)
        dormant = [bind for bind in summary.dormant if dormant is None or bind in dormant]
    return Summary(**totals, dormant=dormant or [], open=[], unanswered_intentions=[], failed=[])  # type: ignore[arg-type]


def merge(summaries: Mapping[str | None, Summary], examples: int | None) -> Summary:
    """As `combine`, with the lists and the groups, given the label of each log."""
    if None in summaries:
        return summaries[None]
    parts = summaries.values()
    return combine(parts)._replace(
        open=[entry for part in parts for entry in part.open],
        unanswered_intentions=[mention for part in parts for mention in part.unanswered_intentions],
        failed=[mention for part in parts for mention in part.failed],
        groups=_merged_groups((group for part in parts for group in part.groups), examples),
        logs={str(label): part for label, part in summaries.items()},
    )


def describe_state(entry: OpenState | OpenGroup) -> str:
    """What holds a clew or a rendezvous up, in words that follow the id of its knot or bind."""
    if entry.state == "absorbed":
        return "had already fired"
    if entry.state in ("late", "late_answer"):
        return "came after closing"
    if entry.state == "failed":
        return f"failed, and dropped {'nothing' if entry.reason == 'nothing' else f'the {entry.reason}'}"
    if entry.lacks:
        return f"lacks {', '.join(entry.lacks)}"
    return _CLEW_REASONS.get(entry.reason, "is open")


def mention_of(fact: WaveTuple) -> Mention:
    data, fact_type = fact.data, fact.fact_type or ""
    get = (fact.payload if data is None else data).get  # `text_member` would double the time of a list
    unit, uid = None if fact_type == SERVICE_REQUEST else get("knotId"), get("uid")
    unit, reason = unit if type(unit) is str else get("bindId"), None if fact_type in INTENTION_TYPES else get("reason")
    fields = (
        fact.offset,
        fact.key,
        fact_type,
        unit if type(unit) is str else None,
        uid if type(uid) is str else None,
        shorten(reason) if type(reason) is str else None,
    )
    return tuple.__new__(Mention, fields)  # its own constructor is Python code, and a list has thousands


def _tally(log: Log, key: str | EllipsisType | None, pairs: bool = False) -> _Tally:
    tuples = log[:] if key is ... else log.select(key=key)
    types = tuples.count_types()
    if types.keys().isdisjoint(INTENTION_TYPES):  # which spares a look into every fact
        return _Tally(tuples, types, [], _NO_INTENTIONS)
    correlation = log.correlate(faults=False, pairs=pairs)
    unanswered = correlation.unanswered
    if key is not ...:
        unanswered = [intention.offset for intention in log.take(unanswered).select(key=key)]
    return _Tally(tuples, types, unanswered, correlation)


def _listed(standing: Standing, limit: int | None) -> Summary:
    survey = standing.survey
    return Summary(
        tuples=len(standing.tuples),
        failures=sum(standing.types[name] for name in standing.failure_types),
        unanswered=len(standing.unanswered),
        stalled=survey.stalled,
        open_rendezvous=survey.open_rendezvous,
        waiting=survey.waiting,
        absorbed=survey.absorbed,
        uncollected=survey.uncollected,
        dormant=survey.dormant,
        open=survey.entries,
        unanswered_intentions=list(map(mention_of, standing.log.take(standing.unanswered[:limit]))),
        failed_keys=survey.failed,
        deadlines=survey.deadlines,
        overdue=survey.overdue,
        closed=survey.closed,
        late=survey.late,
        late_answers=survey.late_answers,
        expired=standing.types.get(CLOCK, 0),
        failed=[] if limit == 0 else list(map(mention_of, standing.facts(*standing.failure_types)[:limit])),
    )


def _state_groups(standing: Standing, examples: int | None) -> Iterator[Group]:
    for group in standing.groups:
        if group.state == "uncollected":  # which are among the failures
            continue
        first = zip(standing.log.take(group.since[:examples]), group.times, strict=False)
        shown = [
            Example(
                each.key, each.offset, f"×{times:,}  " * (times > 1) + f"since offset {each.offset}", standing.label
            )
            for each, times in first
        ]
        total = sum(group.times) if group.state in ("absorbed", "late", "late_answer") else len(group.since)
        yield Group(
            _COUNTER_OF.get(group.state, group.state),
            f"{group.unit} {describe_state(group)}",
            total,
            len(group.since),
            shown,
        )


def _fact_groups(standing: Standing, examples: int | None) -> Iterator[Group]:
    expiries = (("expired", f"{knot} expired as {name}", offsets) for knot, name, offsets in standing.expiries)
    for counter, cause, offsets in (*standing.fact_groups, *expiries):
        shown = [
            Example(key, offset, "  ".join(filter(None, (uid, f"at offset {offset}", reason))), standing.label)
            for offset, key, _, _, uid, reason in map(mention_of, standing.log.take(offsets[:examples]))
        ]
        yield Group(counter, cause, len(offsets), len(offsets), shown)


def _merged_groups(groups: Iterable[Group], examples: int | None) -> list[Group]:
    alike: dict[tuple[str, str], list[Group]] = {}
    for group in groups:
        alike.setdefault(group[:2], []).append(group)
    merged = (
        Group(
            *name,
            total=sum(part.total for part in parts),
            entries=sum(part.entries for part in parts),
            examples=[example for part in parts for example in part.examples][:examples],
        )
        for name, parts in alike.items()
    )
    return sorted(merged, key=lambda group: -group.total)


def _more(indent: str, count: int) -> list[str]:
    return [f"{indent}… and {count:,} more"] if count else []
