"""A fact's time (ruling 32): whole milliseconds since 1970 UTC, and the ways to write one."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..limits import MAX_TIME, MIN_TIME
from .values import describe, is_number, quote, spell

if TYPE_CHECKING:
    from datetime import datetime

TIME_UNITS = {"s": 3, "ms": 0, "us": -3, "ns": -6}  # each as a power of ten of milliseconds
_FRACTION_AND_ZONE = r"(?:[.,](\d+))?)?(?: ?(?:[Zz]|UTC|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?))?"
_ISO_FORMS = (
    rf"(\d\d\d\d)-(\d\d)-(\d\d)(?:[Tt ](\d\d):(\d\d)(?::([0-5]\d|60){_FRACTION_AND_ZONE})?",
    rf"(\d\d\d\d)(\d\d)(\d\d)[Tt](\d\d)(\d\d)(?:([0-5]\d|60){_FRACTION_AND_ZONE}",
)
_NUMBER = r"[-+]?\d{1,30}(?:\.\d+)?(?:[eE][-+]?\d{1,2})?"
_YEARS = "between the years 1 and 9999"


def time_in(payload: Mapping[str, Any]) -> int | None:
    """The time of a fact's payload. On a log from elsewhere, an `at` of another sort is just an unknown member."""
    at = payload.get("at")
    return at if type(at) is int and MIN_TIME <= at <= MAX_TIME else None


def milliseconds(when: object) -> int:
    """Whole milliseconds as they are, or an aware `datetime` less its microseconds. Else a `ValueError`."""
    if type(when) is not int:
        from datetime import datetime
        from numbers import Integral

        if isinstance(when, datetime) and when == when:  # pandas' NaT is not
            if when.utcoffset() is None:
                raise ValueError("a datetime needs a time zone, such as tzinfo=datetime.UTC")
            when = _since_1970(when)
        if not isinstance(when, Integral) or isinstance(when, bool):
            found = when if isinstance(when, float) else describe(when)
            raise ValueError(f"a time is whole milliseconds since 1970 UTC, or an aware datetime; found {found}")
        when = int(when)
    if not MIN_TIME <= when <= MAX_TIME:
        raise ValueError(f"a time is milliseconds since 1970 UTC, and this one is not {_YEARS}")
    return when


def format_time(at: int) -> str:
    """In RFC 3339, with milliseconds only if it has any."""
    from datetime import datetime, timedelta

    moment = datetime(1970, 1, 1) + timedelta(milliseconds=at)
    return moment.isoformat(timespec="milliseconds" if at % 1000 else "seconds") + "Z"


def parse_time(value: object, time_format: str | None = None) -> int:
    """The time in a text or a JSON number, to the millisecond at or before it. Else a `ValueError`.

    It is RFC 3339 or a common ISO form, unless `time_format` is a unit or a `strptime` format. No zone means UTC.
    """
    if type(value) is not str and not is_number(value):
        raise ValueError(f"expected a time, found {describe(value)}")
    text = value if type(value) is str else spell(value).decode()
    at = None if time_format is None else _formatted_time(text, time_format)
    # One run may have a table's own timestamps beside formatted text. No format without a T can mean those otherwise.
    if at is None and (time_format is None or ("T" in text and "T" not in time_format.upper())):
        at = _iso_time(text)
    if at is None and time_format is None:
        raise ValueError(
            f"{quote(text)} is not a time in RFC 3339 form, such as 2013-01-31T17:05:00Z; say how to read it with "
            "--time-format: s, ms, us or ns for a number, or a strptime format such as '%d/%m/%Y %H:%M'"
        )
    if at is None:
        raise ValueError(f"{quote(text)} is not a time in the format {time_format!r}, which --time-format gives")
    if not MIN_TIME <= at <= MAX_TIME:
        raise ValueError(f"{quote(text)} is not a time {_YEARS}" + (f" in {time_format!r}" if time_format else ""))
    return at


def check_time_format(time_format: str) -> None:
    """Raise `ValueError` for one that reads nothing, or from which `strptime` would make something up."""
    if time_format in TIME_UNITS:
        return
    from datetime import UTC, datetime

    directives = set(re.findall("%(.)", time_format))
    if directives.isdisjoint("YyGcx"):
        raise ValueError(f"a time format is s, ms, us, ns or a strptime format with a year, not {time_format!r}")
    if "Z" in directives:
        raise ValueError("strptime ignores the zone that %Z names; use %z for an offset, or write UTC as it stands")
    if "I" in directives and "p" not in directives:
        raise ValueError("%I is an hour from 1 to 12, and needs %p; use %H for one from 0 to 23")
    try:
        datetime.strptime(datetime(2013, 1, 31, tzinfo=UTC).strftime(time_format), time_format)
    except (ValueError, re.error) as error:
        raise ValueError(f"{time_format!r} is not a strptime format: {error}") from None


def _formatted_time(text: str, time_format: str) -> int | None:
    if time_format in TIME_UNITS:
        from decimal import Decimal
        from math import floor

        if not re.fullmatch(_NUMBER, text, re.ASCII):
            return None
        sign, digits, exponent = Decimal(text).as_tuple()  # moving the point rounds nothing, as multiplying might
        return floor(Decimal((sign, digits, int(exponent) + TIME_UNITS[time_format])))
    from datetime import datetime

    try:
        return _since_1970(datetime.strptime(text, time_format))
    except ValueError:
        return None


def _iso_time(text: str) -> int | None:
    from datetime import datetime

    found = re.fullmatch(_ISO_FORMS[0], text, re.ASCII) or re.fullmatch(_ISO_FORMS[1], text, re.ASCII)
    if found is None:
        return None
    year, month, day, hour, minute, second, fraction, sign, zone_hours, zone_minutes = found.groups("0")
    try:
        at = _since_1970(datetime(int(year), int(month), int(day), int(hour), int(minute)))
    except ValueError:
        return None
    ahead = (60 * int(zone_hours) + int(zone_minutes)) * (-1 if sign == "-" else 1)
    # A leap second is the first of the next minute, as in POSIX.
    return at + 1000 * int(second) + int(fraction[:3].ljust(3, "0")) - 60_000 * ahead


def _since_1970(moment: datetime) -> int:
    from datetime import UTC, datetime, timedelta

    return (moment - datetime(1970, 1, 1, tzinfo=moment.tzinfo and UTC)) // timedelta(milliseconds=1)
