"""How reports and messages put numbers and other people's text in front of a person."""

from __future__ import annotations

PREVIEW_CHARACTERS = 200


def printable(text: str) -> str:
    """`text` with whatever a terminal would obey or hide (controls, direction marks, line breaks) escaped."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def shorten(text: str, width: int = PREVIEW_CHARACTERS) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def key_label(key: str | None) -> str:
    return "(no key)" if key is None else key or '""'


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size_label(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5 or unit == "TB":
            break
        size /= 1000
    return f"{size:.1f} {unit}" if unit != "B" and size < 99.95 else f"{size:,.0f} {unit}"
