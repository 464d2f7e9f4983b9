"""What JSON the cells of a table stand for, and what to say of one that stands for none.

A cell is read by itself, never by its neighbours. So a row gives the same fact however the table goes on.
"""

from __future__ import annotations

import re
from datetime import date
from enum import IntEnum
from math import isfinite
from typing import TYPE_CHECKING, Any, NamedTuple

from ..limits import MAX_INTEGER, MAX_TUPLE_BYTES, MIN_INTEGER
from .lines import BadLine
from .values import TOO_LARGE, Refusal, member_path, quote, spell

if TYPE_CHECKING:
    import pyarrow as pa


class Reading(IntEnum):
    """How the cells of a column are read. All but the first are for CSV, which has only text."""

    BY_TYPE = 0
    VERBATIM = 1
    TEXT = 2  # less the spaces around it
    BY_LOOK = 3  # likewise, but a number, a boolean or a timestamp is taken for one


class TableLayout(NamedTuple):
    """How the rows of one table become records."""

    names: tuple[str, ...]
    readings: tuple[Reading, ...]
    header: tuple[str, ...] = ()  # of a CSV, as it is written: a name may be empty
    decimal: str | None = None  # the decimal mark, if the user has said which it is
    semicolons: bool = False  # they separate the cells, as is usual where the decimal mark is a comma


UNITS_IN_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH = date(1970, 1, 1).toordinal()
_BOOLEANS = {text: word for word in ("true", "false") for text in (word, word.title(), word.upper())}
_NOT_FINITE = ("NaN", "nan", "inf", "-inf", "Infinity", "-Infinity")
_ACCOUNTED = re.compile(r"\((?:[0-9]+[.,]){1,4}[0-9]+\)|(?:[0-9]+[.,]){1,4}[0-9]+-")
_KEEP_AS_TEXT = "or keep the column as text with --text-field (text_fields=)"
_WHOLE = "(?:0|[1-9][0-9]*)"
_LEADING_GROUP = "[1-9][0-9]{0,2}"
# Only one digit may stand before an exponent's mark, so that an id such as 12e45 is no number.
_NUMBERS = {
    ".": re.compile(
        rf"-?(?:(?:{_WHOLE}|{_LEADING_GROUP}(?:,[0-9]{{3}})+)(?:\.[0-9]+)?|\.[0-9]+"
        r"|[0-9](?:\.[0-9]+)?[eE][-+]?[0-9]+)"
    ),
    # Four groups with no fraction may be an IP address, and groups with spaces a telephone number.
    ",": re.compile(
        rf"-?(?:{_WHOLE}(?:,[0-9]+)?|{_LEADING_GROUP}(?:(?:\.[0-9]{{3}}){{1,2}}|(?:[. \xa0\u202f][0-9]{{3}})+,[0-9]+)"
        r"|[0-9](?:,[0-9]+)?[eE][-+]?[0-9]+)"
    ),
}
_TIMESTAMP = re.compile(
    r"(\d{4}-\d\d-\d\d)([T ])(\d\d:\d\d)(?:(:\d\d)(\.\d+)?)?(?:(Z)|([-+]\d\d)(?:(:?)(\d\d))?)?", re.ASCII
)


def row_line(batch: pa.RecordBatch, row: int, layout: TableLayout, *, strict: bool = True) -> bytes | None:
    """A row as a line of JSON, less its null cells; None for a row of CSV that is blank, or the header.

    A cell that stands for no JSON makes it a `BadLine`, or unless `strict` is left out.
    """
    cells = [column[row] for column in batch.columns]
    if layout.header and layout.header == tuple(heading(cell.as_py() or "") for cell in cells):
        return None
    members = []
    for name, reading, cell in zip(layout.names, layout.readings, cells, strict=True):
        try:
            value = _typed(cell) if reading is Reading.BY_TYPE else _written(cell.as_py() or "", reading, layout)
        except Refusal as refusal:
            if strict:
                raise BadLine(f"column {quote(name)}{refusal.path}: {refusal.cause}") from None
            continue
        if value != "null":
            members.append(f"{_string(name)}:{value}")
    return f"{{{','.join(members)}}}".encode() if members or not layout.header else None


def heading(text: str) -> str:
    """A name in the header of a CSV. Joining files leaves byte-order marks in the middle."""
    return text.removeprefix("\ufeff").strip(" ")


def _string(text: str) -> str:
    return spell(text).decode()


def _written(text: str, reading: Reading, layout: TableLayout) -> str:
    """The JSON of a cell of CSV."""
    if reading is not Reading.VERBATIM:
        text = text.strip(" ")
    if not text:
        return "null"
    if reading is not Reading.BY_LOOK:
        return _string(text)
    if text in _NOT_FINITE:
        raise Refusal("", f"{text} is not a number that JSON can hold; leave the cell empty, {_KEEP_AS_TEXT}")
    if _ACCOUNTED.fullmatch(text):
        raise Refusal("", f"{quote(text)} may be a negative number; write it with a leading minus, {_KEEP_AS_TEXT}")
    return _BOOLEANS.get(text) or _number(text, layout) or _string(_rfc3339(text))


def _number(text: str, layout: TableLayout) -> str | None:
    if layout.decimal:
        return _number_with(layout.decimal, text)
    pointed, with_comma = _number_with(".", text), _number_with(",", text)
    if "," not in text:
        doubtful = layout.semicolons and pointed and with_comma and pointed != with_comma
        number = pointed
    else:
        number = pointed or with_comma
        alone = text.replace(",", "").lstrip("-\u2212").isdigit()  # no other mark shows what the comma is for
        doubtful = number and alone and bool(pointed or not layout.semicolons)
    if doubtful:
        raise Refusal(
            "",
            f"{quote(text)} can be read in more than one way; "
            f"say which mark is the decimal one with --decimal . or --decimal , (decimal=), {_KEEP_AS_TEXT}",
        )
    return number


def _number_with(mark: str, text: str) -> str | None:
    """One that JSON cannot hold exactly stays text, as does one with a leading zero."""
    text = text.replace("\u2212", "-", 1)
    if not _NUMBERS[mark].fullmatch(text):
        return None
    digits = re.sub(rf"[^0-9eE+{mark}-]", "", text).replace(mark, ".")
    if digits.lstrip("-").isdigit():
        return digits if len(digits) <= 21 and MIN_INTEGER <= int(digits) <= MAX_INTEGER else None
    if "e" in digits.lower() and not 1e-300 < abs(float(digits)) < 1e300 and float(digits.lower().split("e")[0]):
        return None
    return re.sub(r"^(-?)\.", r"\g<1>0.", digits) if isfinite(float(digits)) else None


def _rfc3339(text: str) -> str:
    """A timestamp in one of the common ISO forms is respelled, in its own zone. Any other text is left alone."""
    if not (found := _TIMESTAMP.fullmatch(text)):
        return text
    day, separator, minute, second, fraction, utc, hours, colon, minutes = found.groups("")
    if separator == "T" and second and (utc or colon):
        return text
    zone = f"{hours}:{minutes or '00'}" if (hours + minutes).strip("+-0") else "Z"
    return f"{day}T{minute}{second or ':00'}{fraction.rstrip('0').rstrip('.')}{zone}"


def _typed(cell: pa.Scalar) -> str:
    """The JSON of an Arrow value."""
    import pyarrow as pa
    from pyarrow import types

    if not cell.is_valid:
        return "null"
    if isinstance(cell, pa.DictionaryScalar | pa.RunEndEncodedScalar | pa.UnionScalar):
        return _typed(cell.value)
    if isinstance(cell, pa.ExtensionScalar):
        return _extended(cell)
    if isinstance(cell, pa.StringScalar):
        return _string(_text(cell))
    if isinstance(cell, pa.MapScalar):
        return _object([(_map_key(entry[0]), entry[1]) for entry in cell.values])
    if isinstance(cell, pa.StructScalar):
        return _object([(field.name, cell[index]) for index, field in enumerate(cell.type)])
    if isinstance(cell, pa.ListScalar):
        if 2 * len(cell) > MAX_TUPLE_BYTES:
            raise Refusal("", TOO_LARGE)
        return f"[{','.join(_part(f'[{index}]', item) for index, item in enumerate(cell.values))}]"
    if types.is_boolean(cell.type) or types.is_integer(cell.type):
        return str(cell.as_py()).lower()
    if types.is_floating(cell.type):
        return _float(cell.as_py(), cell.type.bit_width)
    if types.is_decimal(cell.type):
        return format(cell.as_py(), "f")
    if types.is_temporal(cell.type):
        return f'"{_temporal(cell)}"'
    raise Refusal("", f"a value of type {cell.type} is not JSON; cast the column to text, or leave it out")


def _extended(cell: pa.ExtensionScalar) -> str:
    name = cell.type.extension_name
    if name == "arrow.uuid":
        return f'"{cell.as_py()}"'
    if name == "arrow.bool8":
        return str(cell.as_py()).lower()
    if name in ("arrow.json", "arrow.fixed_shape_tensor"):
        return _typed(cell.value)
    raise Refusal("", f"a value of type {name} is not JSON; cast the column to text, or leave it out")


def _text(cell: pa.StringScalar) -> str:
    encoded: bytes = cell.as_buffer().to_pybytes()
    try:
        return encoded.decode()
    except UnicodeDecodeError as error:
        raise Refusal("", f"not UTF-8 text: byte {error.start + 1} is 0x{encoded[error.start]:02x}") from None


def _map_key(cell: pa.Scalar) -> str:
    import json

    spelled = _typed(cell)
    return json.loads(spelled) if spelled.startswith('"') else spelled


def _object(members: list[tuple[str, Any]]) -> str:
    return f"{{{','.join(f'{_string(name)}:{_part(member_path(name), cell)}' for name, cell in members)}}}"


def _part(step: str, cell: pa.Scalar) -> str:
    try:
        return _typed(cell)
    except Refusal as refusal:
        raise Refusal(step + refusal.path, refusal.cause) from None


def _float(number: float, bits: int) -> str:
    """A narrow float has the fewest digits that tell it from its own neighbours, as in a CSV of the table."""
    if not isfinite(number):
        name = "NaN" if number != number else "infinity"
        raise Refusal("", f"{name} is not a number that JSON can hold; make such cells null")
    if bits < 64:
        import numpy

        number = float(str(numpy.dtype(f"float{bits}").type(number)))
    return repr(number)


def _temporal(cell: pa.Scalar) -> str:
    """RFC 3339, in UTC; a length of time is an ISO 8601 duration."""
    from pyarrow import types

    if types.is_date(cell.type):
        return _date(cell.value if types.is_date32(cell.type) else cell.value // 86_400_000)
    if types.is_interval(cell.type):
        months, days, nanoseconds = cell.as_py()
        return f"P{months}M{days}DT{'-' * (nanoseconds < 0)}{_seconds(abs(nanoseconds), 10**9)}S"
    count, per_second = cell.value, UNITS_IN_SECOND[cell.type.unit]
    if types.is_duration(cell.type):
        return f"{'-' * (count < 0)}PT{_seconds(abs(count), per_second)}S"
    minutes, rest = divmod(count, 60 * per_second)
    days, minutes = divmod(minutes, 24 * 60)
    clock = f"{minutes // 60:02}:{minutes % 60:02}:{'0' * (rest < 10 * per_second)}{_seconds(rest, per_second)}"
    if types.is_timestamp(cell.type):
        return f"{_date(days)}T{clock}Z"
    return f"{24 * days + minutes // 60:02}{clock[2:]}"


def _seconds(count: int, per_second: int) -> str:
    return f"{count // per_second}.{str(per_second + count % per_second)[1:]}".rstrip("0").rstrip(".")


def _date(days: int) -> str:
    if not 1 <= _EPOCH + days <= date.max.toordinal():
        raise Refusal("", "a date outside the years 1 to 9999 cannot be written; make such cells null")
    return date.fromordinal(_EPOCH + days).isoformat()
