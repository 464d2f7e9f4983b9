"""What one line of a log or of a facts file may hold, and what to say when it does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NoReturn

from ..core_types import LineFormat
from ..errors import UsageError
from ..limits import MAX_DEPTH, MAX_INTEGER, MIN_INTEGER
from .envelope import FACT, check_protocol, checked_envelope, fact
from .numbers import read_decimal
from .times import check_time_format, parse_time
from .values import TOO_DEEP, Refusal, describe, plain_value, quote, quote_some, spell

_WHITE_SPACE = b" \t\r\n"
_MAX_OFFSET = (1 << 63) - 2  # so that the offset expected after it fits in 64 bits too
_JAVASCRIPT_DIGITS = 21  # it writes a longer number with an exponent
_ABSENT = object()
_DECODED_LEVELS = 2 * MAX_DEPTH  # up to here, a value that is too deep is refused with its path
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class BadLine(Exception):
    """A line that cannot be read. `offset` is the one that it states, if it states one."""

    def __init__(self, cause: str, offset: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.offset = offset


class Undeclared(Exception):
    """A fact of a type that is to be passed over."""

    def __init__(self, fact_type: str) -> None:
        super().__init__(fact_type)
        self.fact_type = fact_type


def with_fields(
    line_format: LineFormat,
    type_field: str | None = None,
    key_field: str | Sequence[str] | None = None,
    time_field: str | None = None,
    time_format: str | None = None,
) -> LineFormat:
    """`line_format`, with the members that a user names in plain records. A dot reaches into an object."""
    keys = [key_field] if isinstance(key_field, str) else list(key_field or ())
    if line_format.fact_type is not None and not keys:
        raise UsageError(
            f"the records of {line_format.fact_type!r} need a key: declare `key` on that input, or give --key-field"
        )
    if line_format.fact_type is None and (type_field is None) != (not keys):
        raise UsageError("plain records need both type_field and key_field (--type-field and --key-field)")
    if time_field is not None and not keys:
        raise UsageError("time_field (--time-field) is for plain records; an emission has its time in payload.at")
    if time_format is not None:
        if time_field is None:
            raise UsageError("time_format (--time-format) says how to read time_field (--time-field), so name that too")
        try:
            check_time_format(time_format)
        except ValueError as error:
            raise UsageError(str(error)) from None
    return line_format._replace(
        type_field=None if type_field is None else tuple(type_field.split(".")),
        key_fields=tuple(tuple(name.split(".")) for name in keys),
        time_field=None if time_field is None else tuple(time_field.split(".")),
        time_format=time_format,
    )


def with_cells(line_format: LineFormat, decimal: str | None, text_fields: str | Sequence[str]) -> LineFormat:
    """`line_format`, with what a user says of the cells of CSV."""
    if decimal not in (None, ".", ","):
        raise UsageError(f"decimal (--decimal) is the mark in a number, '.' or ',', not {decimal!r}")
    texts = (text_fields,) if isinstance(text_fields, str) else tuple(text_fields)
    return line_format._replace(decimal=decimal, text_fields=texts)


def parse_line(line: bytes, line_format: LineFormat) -> tuple[dict[str, Any], int | None] | None:
    """The checked emission on a line and the offset that it states; None for a blank line."""
    if not line.strip(_WHITE_SPACE):
        return None
    members = _decode(line, line_format.stamped)
    offset = _take_offset(members) if line_format.stamped else None
    try:
        if line_format.stamped:
            return checked_envelope(members), offset
        if not line_format.has_records:
            emission = _fact_of_emission(members, line_format)
        else:
            emission = _fact_of_record(members, line_format)
        check_protocol(emission)
        if line_format.needs_time and "at" not in emission["payload"]:
            raise BadLine(
                "this pipeline has deadlines, so each fact needs a time: "
                "give its payload an `at`, or name a plain record's time with --time-field or with `time` on its input"
            )
    except Refusal as refusal:
        raise BadLine(str(refusal), offset) from None
    return emission, None


def wrong_offset(stated: int, expected: int) -> str:
    return f"offset {stated} where {expected} was expected: offsets are dense from 0, and are never renumbered"


def _decode(line: bytes, stamped: bool) -> dict[str, Any]:
    try:
        text = line.decode().rstrip("\r\n")
    except UnicodeDecodeError as error:
        raise BadLine(
            f"not UTF-8 text: byte {error.start + 1} is 0x{line[error.start]:02x}; "
            "save it as UTF-8, or unpack it if it is compressed with anything but gzip or zstd"
        ) from None
    if is_too_deep_to_decode(line):
        raise BadLine(TOO_DEEP)
    try:
        value = _decoder(stamped)(text)
    except ValueError as error:
        raise BadLine(_not_json(text, error)) from None
    if type(value) is not dict:
        advice = "; write JSON Lines, one object a line, not one JSON array" if type(value) is list else ""
        raise BadLine(f"expected a JSON object, found {describe(value)}{advice}")
    return value


def is_too_deep_to_decode(line: bytes) -> bool:
    """Judged from the text, because how deep the decoder can go depends on how deep its caller already is."""
    if line.count(b"[") + line.count(b"{") <= _DECODED_LEVELS:
        return False
    unescaped = line.replace(b"\\\\", b"").replace(b'\\"', b"")
    depth, quoted = 0, False
    for mark in unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b"").decode():
        if mark == '"':
            quoted = not quoted
        elif not quoted and (depth := depth + (1 if mark in "[{" else -1)) > _DECODED_LEVELS:
            return True
    return False


@cache
def _decoder(stamped: bool) -> Callable[[str], Any]:
    import json

    parse_int = _logged_integer if stamped else _integer
    return json.JSONDecoder(parse_int=parse_int, parse_float=read_decimal, parse_constant=_no_constant).decode


def _integer(digits: str) -> int:
    # What is cut here is still out of range, and is refused later with its path.
    return int(digits[: _JAVASCRIPT_DIGITS + 2])


def _logged_integer(digits: str) -> int | float:
    """JavaScript writes a float below 1e21 as its shortest digits, padded with zeros (ruling 3)."""
    value = _integer(digits)
    if MIN_INTEGER <= value <= MAX_INTEGER or abs(value) >= 10**_JAVASCRIPT_DIGITS:
        return value
    shortest = repr(float(value)).partition("e")[0].replace(".", "")
    return float(value) if shortest == digits.rstrip("0") else value


def _no_constant(name: str) -> NoReturn:
    raise BadLine(f"not valid JSON: {name} is not a number that JSON can hold")


def _not_json(text: str, error: Any) -> str:
    cause = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.pos + 1}"
    bare = text.strip()
    if bare.startswith("\ufeff"):
        return f"{cause}; a byte-order mark belongs only at the start of a file"
    if bare.startswith("["):
        return f"{cause}; write JSON Lines, one object a line, not one JSON array"
    if bare == "{":
        return f"{cause}; write each object on one line, not indented over several"
    if error.msg == "Extra data" and text[error.pos] == "{":
        return f"{cause}; each object needs a line of its own, ended by a newline"
    if not bare.startswith("{") and any(separator in bare for separator in ",;\t"):
        return f"{cause}; if this is CSV, name the file .csv, and its columns with --type-field and --key-field"
    return cause


def _take_offset(members: dict[str, Any]) -> int:
    if "offset" not in members:
        raise BadLine("$.offset: missing: each line of a log has an offset; is this a file of facts, to be run first?")
    offset = members.pop("offset")
    if type(offset) is not int or not 0 <= offset <= _MAX_OFFSET:
        found = "one out of range" if type(offset) is int else offset if isinstance(offset, float) else describe(offset)
        raise BadLine(f"$.offset: expected a non-negative integer, found {found}")
    return offset


def _fact_of_emission(members: dict[str, Any], line_format: LineFormat) -> dict[str, Any]:
    if "payload" not in members or "kind" not in members:
        raise BadLine(
            "expected an emission with kind, key and payload; "
            "for plain records, name their type and key members with --type-field and --key-field"
        )
    if "offset" in members:
        raise BadLine(
            "$.offset: a fact to be fed has no offset; this looks like a persisted log, "
            "which `nest-fast show` reads and `nest-fast run --resume` carries on"
        )
    emission = checked_envelope(members, is_new=True)
    if emission["kind"] != FACT:
        raise BadLine(f"$.kind: only facts ({FACT}) can be fed, found {emission['kind']}")
    _check_declared(emission["payload"]["factType"], line_format)
    return emission


def _fact_of_record(record: dict[str, Any], line_format: LineFormat) -> dict[str, Any]:
    fact_type, at = line_format.fact_type or "", None
    if path := line_format.type_field:
        fact_type = _field(record, path, "--type-field")
        if type(fact_type) is not str:
            raise BadLine(f"the type field {quote('.'.join(path))} must be a string, found {describe(fact_type)}")
    # Before the key and the time, which a record of some other type may well lack.
    _check_declared(fact_type, line_format)
    texts = [_key_text(record, path, line_format) for path in line_format.key_fields]
    key = spell(plain_value(texts, "$.key")).decode() if len(texts) > 1 else texts[0] if texts else None
    if path := line_format.time_field:
        named_by = "--time-field" if line_format.type_field else "--time-field or the input's time"
        try:
            at = parse_time(_field(record, path, named_by), line_format.time_format)
        except ValueError as error:
            raise BadLine(f"the time field {quote('.'.join(path))}: {error}") from None
    data = record if line_format.data_field is None else {line_format.data_field: record}
    return checked_envelope(fact(fact_type, data, key, at=at))


def _key_text(record: dict[str, Any], path: tuple[str, ...], line_format: LineFormat) -> str:
    key = _field(record, path, "--key-field" if line_format.type_field else "--key-field or the input's key")
    if type(key) is not str and type(key) is not int:
        found = key if isinstance(key, float) else describe(key)
        raise BadLine(f"the key field {quote('.'.join(path))} must be a string or an integer, found {found}")
    return str(key)


def _field(record: dict[str, Any], path: tuple[str, ...], option: str) -> Any:
    value: Any = record
    for name in path:
        value = value.get(name, _ABSENT) if type(value) is dict else _ABSENT
    dotted = ".".join(path)  # flattened logs have it as one name
    if value is _ABSENT and (value := record.get(dotted, _ABSENT)) is _ABSENT:
        raise BadLine(f"the record has no member {quote(dotted)}, which {option} names")
    return value


def _check_declared(fact_type: str, line_format: LineFormat) -> None:
    declared = line_format.declared
    if declared is None or fact_type in declared:
        return
    if line_format.skip_undeclared:
        # The record is not checked, so its type may hold a lone surrogate.
        raise Undeclared(fact_type.encode(errors="backslashreplace").decode())
    raise BadLine(
        f"fact type {quote(fact_type)} is not a declared input (declared: {quote_some(sorted(declared)) or 'none'}); "
        "declare it, or pass over such lines with --skip-undeclared"
    )
