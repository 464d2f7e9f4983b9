"""The page's markup. Whatever comes from the log passes through `escape`, and none of it reaches the script."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING

from ...rules.envelope import DESCRIPTOR_DEFINED, KNOT_DEFINED, KNOT_READY
from ...rules.vocabulary import text_member
from ...rules.wording import counted, key_label, printable, shorten, size_label
from ..digest import Digest
from ..lanes import KeyDigest
from ..opening import Logs, Named
from ..outline import Branch, Word, lane_outlines, omission, overview
from .picture import topology_picture

if TYPE_CHECKING:
    from ...protocol import LogView, WaveTuple

TUPLE_CHARACTERS = 4_000  # of one payload
PAGE_CHARACTERS = 3_000_000  # of all payloads together
SPELLED_BYTES = 256 << 10
MOST_REGISTRATIONS = 200
UNFOLDED_LANES = 3
EAGER_LANES = 20  # the browser builds the others when they are unfolded

_VERDICT_STYLES = {"finished": "good", "unfinished": "bad"}
_TILES = (
    ("failed_keys", "keys with faults", "bad"),
    ("unanswered", "unanswered", "bad"),
    ("stalled", "stalled", "bad"),
    ("open_rendezvous", "open rendezvous", "bad"),
    ("failures", "failed", "bad"),
    ("waiting", "waiting", "open"),
    ("absorbed", "absorbed", "note"),
    ("overdue", "overdue", "open"),
    ("expired", "expired", "open"),
    ("closed", "closed", "plain"),
    ("late_answers", "answered after closing", "open"),
    ("late", "late facts", "note"),
)
_USUAL_TILES = ("unanswered", "stalled", "open_rendezvous", "failures", "waiting")  # which show even at zero


def render_page(log: Named, digest: Digest, title: str) -> str:
    """The digest of `log` as a page that loads nothing else."""
    template, style, script = (_asset(name) for name in ("page.html", "page.css", "page.js"))
    logs, tuples = log if isinstance(log, Logs) else Logs(log), _Tuples()
    first = logs.open(None)
    offsets = sorted(each.offset for kind in (KNOT_DEFINED, DESCRIPTOR_DEFINED) for each in first.select(kind=kind))
    registrations = tuples.listing(first.take(offsets[:MOST_REGISTRATIONS]), len(offsets), "registration", "r")
    del first
    lanes = [
        _lane(lane, outline, tuples.listing(logs.open(lane.log).take(lane.offsets), lane.tuples, "tuple", rank), rank)
        for rank, (lane, outline) in enumerate(lane_outlines(digest))
    ]
    left_out = omission(digest)
    return Template(template).substitute(
        title=_text(title),
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        state_style=_VERDICT_STYLES.get(digest.summary.verdict, "open"),
        state=digest.summary.verdict,
        tiles="".join(_tiles(digest)),
        picture=topology_picture(digest),
        overview=_tree(overview(digest), {}),
        registrations=registrations,
        omission=f'<p id="omission">{escape(left_out)}</p>' if left_out else "",
        lanes="\n".join(lanes),
    )


class _Tuples:
    """Tuples that unfold to their payloads, while the page has room for them."""

    def __init__(self) -> None:
        self._room = PAGE_CHARACTERS

    def listing(self, shown: LogView, total: int, noun: str, place: object) -> str:
        rows = "\n".join(self._row(each, place) for each in shown)
        heading = counted(total, noun) + (f", of which {total - len(shown):,} left out" * (total > len(shown)))
        return f'<details class="tuples"><summary>{heading}</summary>\n{rows}</details>'

    def _row(self, tuple_: WaveTuple, place: object) -> str:
        unit = text_member(tuple_.payload, "knotId" if tuple_.kind == KNOT_READY else "id")
        words = (
            [Word("fact", tuple_.fact_type)]
            if tuple_.fact_type is not None
            else [Word("note", tuple_.kind), Word("bind" if "descriptor" in tuple_.kind else "knot", unit or "")]
        )
        anchor = f' id="t{place}-{tuple_.offset}"'
        return (
            f'<details class="tuple"{anchor}><summary><span class="at">{tuple_.offset}</span> {_words(words, {})}'
            f'<span class="size">{size_label(tuple_.wire_size)}</span></summary>{self._body(tuple_)}</details>'
        )

    def _body(self, tuple_: WaveTuple) -> str:
        advice = f"nest-fast show LOG --from {tuple_.offset} --to {tuple_.offset} prints it"
        if tuple_.wire_size > SPELLED_BYTES or self._room <= 0:
            return f'<p class="note">Left out to keep this page small; {advice}.</p>'
        text = json.dumps(tuple_.payload.to_dict(), indent=2, ensure_ascii=False)
        shown = "\n".join(map(printable, shorten(text, TUPLE_CHARACTERS).split("\n")))
        self._room -= len(shown)
        cut = f'<p class="note">Cut short; {advice} whole.</p>' if len(text) > TUPLE_CHARACTERS else ""
        return f"<pre>{escape(shown, quote=False)}</pre>{cut}"


def _lane(lane: KeyDigest, outline: Branch, listing: str, rank: int) -> str:
    body = _tree(outline.children, {str(offset): f' href="#t{rank}-{offset}"' for offset in lane.offsets}) + listing
    if rank >= EAGER_LANES:
        body = f"<template>{body}</template>"
    return (
        f'<details class="lane" data-key="{escape(printable(key_label(lane.key)))}"{" open" * (rank < UNFOLDED_LANES)}>'
        f"<summary>{_words(outline.words, {})}</summary>{body}</details>"
    )


def _tree(branches: Sequence[Branch], links: Mapping[str, str]) -> str:
    items = (f"<li><p>{_words(branch.words, links)}</p>{_tree(branch.children, links)}</li>" for branch in branches)
    return f'<ul class="tree">{"".join(items)}</ul>' if branches else ""


def _words(words: Sequence[Word], links: Mapping[str, str]) -> str:
    def markup(word: Word) -> str:
        if word.style != "offset":
            return f'<span class="{word.style}">{_text(word.text)}</span>'
        return f'<a class="offset"{links.get(word.text, "")}>@{word.text}</a>'

    return " ".join(map(markup, words))


def _tiles(digest: Digest) -> Iterator[str]:
    counters = [
        (digest.summary.tuples, "tuples", "plain"),
        (digest.keys, "key" if digest.keys == 1 else "keys", "plain"),
    ]
    for name, caption, style in _TILES:
        if (count := getattr(digest.summary, name)) or name in _USUAL_TILES:
            counters.append((count, caption, style))
    for count, caption, style in counters:
        yield f'<div class="tile is-{style if count else "zero"}"><b>{count:,}</b>{caption}</div>'


def _text(text: str) -> str:
    return escape(printable(shorten(text, 2000)))


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return b64encode(sha256(source.encode()).digest()).decode()
