"""How a run stands: its counters, and what is still open.

Every `nest-fast run` ends here, so this module imports neither NumPy nor rich.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core_types import Correlation, OpenState, Survey
from .pairing import both
from .vocabulary import INTENTION_TYPES, SERVICE_REQUEST, owner_of, require_whole_log, text_member
from .wording import counted, key_label, printable, shorten

if TYPE_CHECKING:
    from types import EllipsisType

    from ..protocol import Engine, Log, LogView, WaveTuple

DEFAULT_LIMIT = 10_000  # entries listed for each counter
COUNTERS = ("tuples", "failures", "unanswered", "stalled", "open_rendezvous", "waiting", "absorbed", "uncollected")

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


class Summary(NamedTuple):
    """The counters are always whole. The lists stop at the `limit` given to `summarize`."""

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

    @property
    def unfinished(self) -> bool:
        """Whether a path is open. Waiting clews, dormant binds and absorbed readiness do not count."""
        return bool(self.unanswered or self.stalled or self.uncollected or self.open_rendezvous)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `nest-fast summary --json` prints them."""
        return {
            **{name: getattr(self, name) for name in COUNTERS},
            "unfinished": self.unfinished,
            "dormant": list(self.dormant),
            "open": [{**entry._asdict(), "lacks": list(entry.lacks)} for entry in self.open],
            "unanswered_intentions": [mention._asdict() for mention in self.unanswered_intentions],
            "failed": [mention._asdict() for mention in self.failed],
        }

    def headline(self) -> str:
        """One line: the tuples, whether the run is unfinished, and each counter that is not zero."""
        parts = ", ".join(title for count, title, _ in _sections(self) if count)
        state = "unfinished" if self.unfinished else "finished"
        return f"{counted(self.tuples, 'tuple')}, {state}{': ' if parts else ''}{parts}"

    def lines(self, examples: int | None = 5) -> Iterator[str]:
        """What is open, safe for a terminal: `examples` groups of that many keys each, or everything listed."""
        for count, title, entries in _sections(self):
            if count:
                yield title
                yield from map(printable, _grouped(count, entries, examples))

    def __str__(self) -> str:
        return "\n".join([self.headline(), *self.lines()])

    def __repr__(self) -> str:
        counters = ", ".join(f"{name}={getattr(self, name)}" for name in (*COUNTERS, "unfinished"))
        return f"Summary({counters})"


class Tally(NamedTuple):
    """What a summary takes from the tuples themselves, with no replay."""

    lane: LogView  # the whole log, or one key's tuples
    types: dict[str, int]  # its facts
    unanswered: Sequence[int]  # its intentions, by offset
    correlation: Correlation  # of the whole log; with its pairs only if they were asked for

    def facts(self, *fact_types: str) -> LogView:
        """The lane's facts of these types, with no search if it has none."""
        return self.lane[:0] if self.types.keys().isdisjoint(fact_types) else self.lane.select(fact_type=fact_types)


def summarize(log: Log, *, key: str | EllipsisType | None = ..., limit: int | None = DEFAULT_LIMIT) -> Summary:
    """Count and list what a log leaves open, on every key or on one. `limit=None` lists it all."""
    require_whole_log(log, "summarize")
    return summary_and_tally(log, key, limit)[0]


def summary_and_tally(
    log: Log, key: str | EllipsisType | None, limit: int | None, *, pairs: bool = False
) -> tuple[Summary, Tally]:
    survey, tally = both(log, lambda: log.survey(key=key, limit=limit), lambda: _tally(log, key, pairs))
    return _summary(log, survey, tally, limit), tally


def summarize_live(engine: Engine, *, key: str | EllipsisType | None = ..., limit: int | None = 0) -> Summary:
    """As `summarize`, from the engine's registers and with no replay. By default it only counts."""
    return _summary(engine.log, engine.survey(key=key, limit=limit), _tally(engine.log, key), limit)


def combine(summaries: Iterable[Summary]) -> Summary:
    """The counters of several logs of one pipeline. Nothing is listed, since an offset belongs to one log."""
    totals = dict.fromkeys(COUNTERS, 0)
    dormant: list[str] | None = None
    for summary in summaries:
        for name in COUNTERS:
            totals[name] += getattr(summary, name)
        dormant = [bind for bind in summary.dormant if dormant is None or bind in dormant]
    return Summary(**totals, dormant=dormant or [], open=[], unanswered_intentions=[], failed=[])


def describe_state(entry: OpenState) -> str:
    """What holds a clew or a rendezvous up, in words that follow the id of its knot or bind."""
    if entry.state == "absorbed":
        return "had already fired"
    if entry.lacks:
        return f"lacks {', '.join(entry.lacks)}"
    return _CLEW_REASONS.get(entry.reason, "is open")


def _tally(log: Log, key: str | EllipsisType | None, pairs: bool = False) -> Tally:
    lane = log[:] if key is ... else log.select(key=key)
    types = lane.count_types()
    if types.keys().isdisjoint(INTENTION_TYPES):  # which spares a look into every fact
        return Tally(lane, types, [], Correlation((), (), [], []))
    correlation = log.correlate(faults=False, pairs=pairs)
    unanswered = correlation.unanswered
    if key is not ... and unanswered:
        on_key = {intention.offset for intention in lane.select(fact_type=INTENTION_TYPES)}
        unanswered = [offset for offset in unanswered if offset in on_key]
    return Tally(lane, types, unanswered, correlation)


def _summary(log: Log, survey: Survey, tally: Tally, limit: int | None) -> Summary:
    lane, types, unanswered, _ = tally
    failure_types = [name for name in types if name.endswith(".failed")]
    return Summary(
        tuples=len(lane),
        failures=sum(types[name] for name in failure_types),
        unanswered=len(unanswered),
        stalled=survey.stalled,
        open_rendezvous=survey.open_rendezvous,
        waiting=survey.waiting,
        absorbed=survey.absorbed,
        uncollected=survey.uncollected,
        dormant=survey.dormant,
        open=survey.entries,
        unanswered_intentions=[_mention(log[offset]) for offset in unanswered[:limit]],
        failed=list(map(_mention, tally.facts(*failure_types)[:limit])),
    )


def _mention(fact: WaveTuple) -> Mention:
    data, fact_type = fact.data, fact.fact_type or ""
    reason = None if fact_type in INTENTION_TYPES else text_member(data, "reason")
    unit = text_member(data, "bindId") if fact_type == SERVICE_REQUEST else owner_of(data)
    return Mention(fact.offset, fact.key, fact_type, unit, text_member(data, "uid"), reason and shorten(reason))


class _Entry(NamedTuple):
    group: str
    detail: str
    times: int = 1


def _sections(summary: Summary) -> list[tuple[int, str, Iterable[_Entry]]]:
    """Each counter, its wording and its entries. What makes a run unfinished comes first."""

    def states(state: str) -> Iterator[_Entry]:
        for entry in summary.open:
            if entry.state == state:
                folded = f" ×{entry.times:,}" if entry.times > 1 else ""
                detail = f"{key_label(entry.key)}{folded}  since offset {entry.since}"
                yield _Entry(f"{entry.unit} {describe_state(entry)}", detail, entry.times)

    def mentions(listed: Sequence[Mention]) -> Iterator[_Entry]:
        for mention in listed:
            group = mention.fact_type + (f" of {mention.unit}" if mention.unit else "")
            parts = (key_label(mention.key), mention.uid, f"at offset {mention.offset}", mention.reason)
            yield _Entry(group, "  ".join(filter(None, parts)))

    sections: list[tuple[int, str, str | None, Iterable[_Entry]]] = [
        (summary.unanswered, "unanswered intention", None, mentions(summary.unanswered_intentions)),
        (summary.stalled, "stalled clew", None, states("stalled")),
        (summary.open_rendezvous, "open rendezvous", "open rendezvous", states("open_rendezvous")),
        (summary.failures, "failure", None, mentions(summary.failed)),
        (summary.uncollected, "service failure that no knot collects", "service failures that no knot collects", ()),
        (summary.waiting, "waiting clew", None, states("waiting")),
        (summary.absorbed, "absorbed readiness tuple", None, states("absorbed")),
        (len(summary.dormant), "bind never woken", "binds never woken", (_Entry(bind, "") for bind in summary.dormant)),
    ]
    return [(count, counted(count, noun, plural), entries) for count, noun, plural, entries in sections]


def _grouped(count: int, entries: Iterable[_Entry], examples: int | None) -> Iterator[str]:
    groups: dict[str, list[_Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.group, []).append(entry)
    sizes = {group: sum(entry.times for entry in members) for group, members in groups.items()}
    listed = sum(sizes.values())
    if 0 < listed < count:
        yield f"  among the first {listed:,}:"
    shown = sorted(groups, key=lambda group: -sizes[group])[:examples]
    for group in shown:
        details = [entry.detail for entry in groups[group] if entry.detail]
        yield f"  {group}: {sizes[group]:,}" if details else f"  {group}"
        yield from (f"    {detail}" for detail in details[:examples])
        if examples is not None and len(details) > examples:
            yield f"    … and {len(details) - examples:,} more"
    if len(groups) > len(shown):
        yield f"  … and {listed - sum(sizes[group] for group in shown):,} more"
