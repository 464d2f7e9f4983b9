"""A log as NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ...core_types import COLUMN_TYPES, KINDS, NO_TIME, Columns
from ...rules.envelope import DESCRIPTOR_DEFINED, FACT, KNOT_DEFINED, KNOT_READY
from ..json.values import member, opened, text_member
from .tape import Row, Tape


def columns(tape: Tape, offsets: Sequence[int], names: Sequence[str]) -> Columns:
    import numpy

    for name in names:
        if name not in COLUMN_TYPES:
            raise ValueError(f"unknown column {name!r}")
    table = Columns()
    for name in names or COLUMN_TYPES:
        if name == "offset":
            values = list(offsets)
        elif name == "at":
            values = [NO_TIME if (at := tape.row(offset).at) is None else at for offset in offsets]
        elif name == "wire_bytes":
            values = [tape.row(offset).line_size(offset) for offset in offsets]
        else:
            texts = [_TEXT_OF[name](tape.row(offset)) for offset in offsets]
            codes = _codes(
                KINDS if name == "kind" else (row.key for _, row in tape.items()) if name == "key" else texts
            )
            values = [-1 if text is None else codes[text] for text in texts]
            table.labels[name] = list(codes)
        table[name] = numpy.array(values, dtype=COLUMN_TYPES[name])
    return table


def _codes(texts: Iterable[str | None]) -> dict[str, int]:
    distinct = dict.fromkeys(text for text in texts if text is not None)
    return {text: code for code, text in enumerate(distinct)}


def _winding_knot(row: Row) -> str | None:
    """That of a protocol fact, or of what an expired clew publishes."""
    names_knot = (row.fact_type or "").startswith(("inference.", "nest.")) or member(
        row.data, "understanding", ...
    ) is not ...
    return text_member(row.data, "knotId") if names_knot else None


def _knot(row: Row) -> str | None:
    if row.kind != FACT:
        name = {KNOT_DEFINED: "id", KNOT_READY: "knotId"}.get(row.kind)
        return None if name is None else text_member(row.payload, name)
    if (knot := _winding_knot(row)) is not None:
        return knot
    triggers = member(row.data, "triggeredBy")
    first = opened(triggers[0]) if type(triggers) is list and triggers else None
    return first if type(first) is str else None


def _bind(row: Row) -> str | None:
    if row.kind == FACT:
        return text_member(row.data, "bindId")
    return text_member(row.payload, "id") if row.kind == DESCRIPTOR_DEFINED else None


def _uid(row: Row) -> str | None:
    if row.kind != FACT:
        return None if row.kind == KNOT_READY else text_member(row.payload, "emittedBy")
    correlated = _winding_knot(row) is not None or _bind(row) is not None
    uid = text_member(row.data, "uid") if correlated else None
    return text_member(row.data, "emittedBy") if uid is None else uid


_TEXT_OF: dict[str, Callable[[Row], str | None]] = {
    "kind": lambda row: row.kind,
    "key": lambda row: row.key,
    "fact_type": lambda row: row.fact_type,
    "knot": _knot,
    "bind": _bind,
    "uid": _uid,
}
