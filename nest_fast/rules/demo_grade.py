"""The specification's demonstration grade (refimpl 05 §6; ruling 10)."""

from __future__ import annotations

# By the number of topics. The golden log holds the rounding of exactly these sums.
_GRADES: tuple[int | float, ...] = (0, 0.3, 0.3 + 0.3, 0.3 + 0.3 + 0.3)


def topics_in(text: str) -> int:
    """One bit a topic. No keyword holds a space, so a joined text has just the topics of its parts."""
    if text.isascii():
        return 0
    text = text.lower()
    wish = "хочу" in text or "нужно" in text
    money = "бюджет" in text or "деньги" in text
    deadline = "срок" in text or "завтра" in text
    return wish | money << 1 | deadline << 2


def grade_of(topics: int, text_count: int) -> int | float:
    grade = _GRADES[topics.bit_count()]
    return grade + 0.1 if text_count > 1 else grade


def demo_integrator(texts: list[str]) -> dict[str, object]:
    """The specification's demonstration: it joins the texts, and grades them by six Russian keywords."""
    state = " ".join(texts)
    return {"state": state, "grade": grade_of(topics_in(state), len(texts))}
