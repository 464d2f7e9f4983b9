"""A digest put into words, as a tree that the terminal and the page both draw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from ..rules.times import format_time
from ..rules.wording import counted, key_label, printable, shorten
from .digest import Digest
from .lanes import BindDigest, KeyDigest, KnotDigest, Socket
from .origins import ENDS, Origins
from .outcomes import FiringEnd, Tact
from .summary import Mention, describe_state
from .topology import RegisteredUnits

MOST_CHILDREN = 40
PREVIEW_WIDTH = 80


class Word(NamedTuple):
    style: str  # "key", "bind", "knot", "fact", "good", "open", "bad", "note" or "offset"
    text: str  # printable; for "offset", digits


class Branch(NamedTuple):
    words: list[Word]
    children: Sequence[Branch] = ()


_STYLES = {  # of outcomes and open states
    **dict.fromkeys(["published", "unfolded", "closed"], "good"),
    **dict.fromkeys(["pending", "waiting", "open_rendezvous", "expired", "late", "late_answer"], "open"),
    **dict.fromkeys(["rejected", "failed", "stalled"], "bad"),
}


def overview(digest: Digest) -> list[Branch]:
    """Every bind with its outcomes over all the keys, and the knots beneath it."""
    topology = digest.topology

    def knot(name: str | None, knot_id: str) -> Branch:
        count = digest.readiness.get(knot_id, 0)
        words = [*_socket_name(name), _word("knot", knot_id), _readiness(count)]
        if expired := digest.expired.get(knot_id):
            words.append(Word("open", f"expired ×{expired:,}"))
        if knot_id in topology.knots and topology.knots[knot_id].is_removed:
            words.append(Word("note", "removed"))
        return Branch([*words, *_sown(topology, knot_id)])

    branches = []
    for bind in topology.binds.values():
        outcomes = [_word(_STYLES[kind], f"{kind} ×{count:,}") for kind, count in digest.outcomes[bind.id].items()]
        words = [_word("bind", bind.id), *(outcomes or [_word("note", "never fired")])]
        if bind.writes is not None:
            words.append(_word("fact", f"→ {bind.writes}"))
        if bind.until < inf or bind.earlier:
            words += (
                _offsets("removed at", int(bind.until)) if bind.until < inf else _offsets("changed at", bind.offset)
            )
        branches.append(Branch(words, _bounded([knot(*socket) for socket in bind.sockets], "knot")))
    bound = {knot_id for bind in topology.binds.values() for _, knot_id in bind.sockets}
    branches += [knot(None, knot_id) for knot_id in topology.knots if knot_id not in bound]
    return _bounded(branches, "bind or knot", "binds and knots")


def lane_outlines(digest: Digest) -> Iterator[tuple[KeyDigest, Branch]]:
    topology = digest.topology
    for key in digest.lanes:
        lane = digest.lanes.brief(key, MOST_CHILDREN)
        branches = [_bind(bind, topology, lane.closed_by) for bind in lane.binds]
        branches += [_knot(None, knot, topology) for knot in lane.free_knots]
        if lane.left_out:
            branches.append(_more(lane.left_out, "bind or knot", "binds and knots"))
        branches = [*_endings(lane), *branches]
        size = counted(lane.tuples, "tuple") + (f" in {lane.log}" if lane.log else "")
        flags = (Word(_STYLES[flag], flag.replace("_", " ")) for flag in lane.flags)
        yield lane, Branch([_word("key", key_label(lane.key)), _word("note", size), *flags], branches)


def omission(digest: Digest) -> str | None:
    """What a trace must say when it does not show every key."""
    left_out = digest.keys - len(digest.lanes)
    if not left_out:
        return None
    return (
        f"{left_out:,} of {digest.keys:,} keys are left out; some of each kind are shown, the open ones first. "
        "Ask for one with --key, or for more with --limit."
    )


def _endings(lane: KeyDigest) -> Iterator[Branch]:
    for fault in lane.faults:
        unit = [] if fault.unit is None else [_word("knot", fault.unit)]
        yield Branch([*unit, Word("bad", "fault"), *_offsets(None, fault.offset), _word("note", fault.reason or "")])
    if closing := lane.closed_by:
        words = [
            Word("good", "closed"),
            Word("note", "by"),
            _word("fact", closing.fact_type),
            *_offsets(None, closing.offset),
        ]
        late = [
            Branch([Word("open", _times("late", each.times)), _word("fact", each.unit), *_offsets("since", each.since)])
            for each in lane.late
        ]
        yield Branch(words, _bounded(late, "fact type"))


def _bind(bind: BindDigest, topology: RegisteredUnits, closed_by: Mention | None) -> Branch:
    words = [_word("bind", bind.id)]
    if bind.open_since is not None:
        empty = counted(sum(socket.empty for socket in bind.sockets), "empty socket")
        words += [_word("open", f"open rendezvous, {empty}"), *_offsets("since", bind.open_since)]
    if bind.outcomes:
        last, is_operator = bind.outcomes[-1], bind.outcomes[-1].request is not None or len(bind.outcomes) > 1
        if is_operator and bind.fired > 1:  # whose firings may have ended in different ways
            words.append(Word("note", f"fired ×{bind.fired:,}, last"))
        words += _outcome(last, 1 if is_operator else bind.fired)
        if closed_by and last.request is not None and last.kind != "pending" and last.offset > closed_by.offset:
            words.append(Word("open", "after closing"))
        words += _inputs(bind.inputs)
    if bind.absorbed:
        words.append(_word("note", _times("absorbed", bind.absorbed)))
    registered = topology.binds.get(bind.id)
    if registered and registered.sown_by:
        words.append(_word("note", f"sown by {registered.sown_by}"))
    requests = [_request(outcome, len(bind.outcomes) > 1) for outcome in bind.outcomes if outcome.request is not None]
    if requests and bind.fired > len(bind.outcomes):
        requests.insert(len(requests) // 2, _more(bind.fired - len(bind.outcomes), "request"))
    return Branch(words, [*requests, *_bounded([_socket(socket, topology) for socket in bind.sockets], "socket")])


def _outcome(outcome: FiringEnd, times: int = 1) -> list[Word]:
    words = [_word(_STYLES[outcome.kind], _times(outcome.kind, times))]
    if outcome.kind in ("published", "expired"):
        words.append(_word("fact", f"→ {outcome.detail}"))
    elif outcome.kind == "unfolded":
        words.append(_word("knot", f"→ {', '.join(outcome.sown)}"))
    elif outcome.detail:
        words.append(_word("note", outcome.detail))
    return [*words, *_offsets(None, outcome.offset)]


def _inputs(inputs: Origins | None) -> list[Word]:
    if inputs is None:
        return [Word("note", "(too many tuples to trace its inputs)")]
    first, last = inputs.offsets[:ENDS], inputs.offsets[ENDS:]
    caption = "from inputs" if len(first) > 1 else "from input"
    return _offsets(caption, *first) + _offsets("…" if inputs.more else None, *last)


def _request(outcome: FiringEnd, with_outcome: bool) -> Branch:
    words = [_word("note", f"asks {outcome.uid or ''}"), *_offsets(None, outcome.request)]
    if outcome.instruction:
        words.append(_word("note", f"“{shorten(outcome.instruction, PREVIEW_WIDTH)}”"))
    words += [*_offsets("reasoning", outcome.reasoning), *_offsets("heads", *outcome.heads[:MOST_CHILDREN])]
    if with_outcome:
        words += _outcome(outcome)
    return Branch(words if outcome.result is None else [*words, _word("note", shorten(outcome.result, PREVIEW_WIDTH))])


def _socket(socket: Socket, topology: RegisteredUnits) -> Branch:
    branch = _knot(socket.name, socket.knot, topology)
    if not socket.empty:
        return branch
    return branch._replace(words=[_word("open", f"○ {socket.name}: empty"), *branch.words[1:]])


def _knot(name: str | None, knot: KnotDigest, topology: RegisteredUnits) -> Branch:
    words = [*_socket_name(name), _word("knot", knot.id)]
    if knot.readiness or not knot.open:
        words += [_readiness(knot.readiness), *_offsets(None, knot.last_ready)]
    if knot.grade is not None:
        words.append(_grade(knot.grade))
    if knot.open:
        style = _STYLES[knot.open.state]
        words += [_word(style, f"{knot.open.state}: {describe_state(knot.open)}"), *_offsets("since", knot.open.since)]
        if knot.open.deadline is not None:
            words.append(Word("note", f"expires {format_time(knot.open.deadline)}"))
    words += _sown(topology, knot.id)
    if knot.understanding is not None:
        words.append(_word("note", shorten(knot.understanding, PREVIEW_WIDTH)))
    tacts = list(map(_tact, knot.tacts))
    if knot.intentions > len(tacts):
        tacts.insert(len(tacts) // 2, _more(knot.intentions - len(tacts), "tact"))
    if expiry := knot.last_expiry:
        lacked = [] if expiry.result == "[]" else [_word("note", f"lacking {expiry.result}")]
        tacts.append(Branch([*_outcome(expiry, knot.expired), *lacked, *_inputs(knot.expiry_inputs)]))
    return Branch(words, tacts)


def _tact(tact: Tact) -> Branch:
    words = [_word("note", f"winds {tact.uid or ''}"), *_offsets(None, tact.request)]
    if tact.answer is None:
        words.append(_word("open", "unanswered"))
    elif tact.failure is not None:
        words += [_word("bad", "failed"), _word("note", tact.failure)]
    else:
        words += [_word("good", "answered"), *([] if tact.grade is None else [_grade(tact.grade)])]
    return Branch([*words, *_offsets(None, tact.answer), *_offsets("reasoning", tact.reasoning)])


def _word(style: str, text: str) -> Word:
    return Word(style, printable(shorten(text, 300)))


def _times(word: str, count: int) -> str:
    return word if count == 1 else f"{word} ×{count:,}"


def _readiness(count: int) -> Word:
    return Word("good", _times("ready", count)) if count else Word("note", "never ready")


def _grade(grade: int | float) -> Word:
    return Word("note", f"grade {grade:.3g}")


def _socket_name(name: str | None) -> list[Word]:
    return [] if name is None else [_word("note", f"● {name}:")]


def _sown(topology: RegisteredUnits, knot_id: str) -> list[Word]:
    knot = topology.knots.get(knot_id)
    return [_word("note", f"sown by {knot.sown_by}")] if knot and knot.sown_by else []


def _offsets(caption: str | None, *offsets: int | None) -> list[Word]:
    words = [Word("offset", str(offset)) for offset in offsets if offset is not None]
    return [Word("note", caption), *words] if caption and words else words


def _more(count: int, noun: str, plural: str | None = None) -> Branch:
    return Branch([Word("note", f"… {counted(count, noun, plural)} left out")])


def _bounded(branches: list[Branch], noun: str, plural: str | None = None) -> list[Branch]:
    if len(branches) <= MOST_CHILDREN:
        return branches
    return [*branches[:MOST_CHILDREN], _more(len(branches) - MOST_CHILDREN, noun, plural)]
