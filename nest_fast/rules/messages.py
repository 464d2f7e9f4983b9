"""How messages name a place in a document, and a name that was probably meant."""

from __future__ import annotations

from collections.abc import Iterable

Path = tuple[str | int, ...]


def spell_path(path: Iterable[str | int]) -> str:
    """For example `knots[1].wind.collect`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{_name(step)}" for step in path).removeprefix(".")


def closest(written: str, known: Iterable[str]) -> str | None:
    """The known name that was probably meant, if any is close."""
    from difflib import get_close_matches

    by_folded = {name.casefold(): name for name in known if name != written}
    close = get_close_matches(written[:200].casefold(), by_folded, n=1, cutoff=0.65)
    return by_folded[close[0]] if close else None


def suggestion(written: str, known: Iterable[str]) -> str:
    """A clause to end a message with, or nothing when no known name is close."""
    meant = closest(written, known)
    return "" if meant is None else f"; did you mean {meant!r}?"


def excerpt(text: str, width: int = 200) -> str:
    """`text` on one line, without its middle if it is long."""
    flat = " ".join(text.split())
    return flat if len(flat) <= width else f"{flat[: width * 2 // 3]} ... {flat[-width // 3 :]}"


def _name(step: str) -> str:
    return step if step.isprintable() and 0 < len(step) <= 200 else excerpt(repr(step))
