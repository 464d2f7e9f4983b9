"""The one spelling of a number that is no integer (rulings 2 and 26).

It is a matter of digits alone, and never of which float is nearest. So nothing is rounded, not even the seventeenth
digit that C prints for a float: no reader can tell that one from the last digit of a time in 100 ns steps.
"""

from math import isfinite

PLAIN_EXPONENTS = range(-5, 16)  # from 0.00001 to just under 1e+16
_MOST_EXPONENT_DIGITS = 18


class LongDecimal(float):
    """A decimal whose digits its nearest float would change. It is that float, but for its spelling."""

    __slots__ = ("spelling",)
    spelling: str

    def __new__(cls, spelling: str) -> "LongDecimal":
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return LongDecimal, (self.spelling,)


# Stands for a number whose exponent is too far below zero to keep. It is infinite so that every check refuses it.
TOO_SMALL = LongDecimal("inf")


def read_decimal(text: str) -> float:
    """A JSON number with a point or an exponent, losing no digit. Give it to `json.loads` as `parse_float`."""
    number = float(text)
    if repr(number) == text or not isfinite(number):
        return number
    spelling = _spelling(text)
    return TOO_SMALL if spelling is None else number if spelling == spell_float(number) else LongDecimal(spelling)


def spell_float(number: float) -> str:
    """The fewest digits that read back as the same finite number; or all those of a `LongDecimal`."""
    if type(number) is LongDecimal:
        return number.spelling
    shortest = float.__repr__(number)
    return (_spelling(shortest) or "") if "e" in shortest else shortest


def _spelling(text: str) -> str | None:
    """Without needless zeros, and with an exponent only in place of many. None if that is beyond all reason."""
    sign = "-" if text.startswith("-") else ""
    mantissa, _, power = text.removeprefix("-").lower().partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits, power_digits = (whole + fraction).lstrip("0"), power.lstrip("+-0")
    if not digits:
        return sign + "0.0"
    if len(power_digits) > _MOST_EXPONENT_DIGITS:
        return None
    exponent = len(digits) - len(fraction) - 1 + int(power_digits or 0) * (-1 if power.startswith("-") else 1)
    digits = digits.rstrip("0")
    if exponent not in PLAIN_EXPONENTS and not 0 < exponent < len(digits) - 1:
        return f"{sign}{digits[0]}{'.' if digits[1:] else ''}{digits[1:]}e{exponent:+}"
    if exponent < 0:
        return f"{sign}0.{'0' * (-exponent - 1)}{digits}"
    return f"{sign}{digits[: exponent + 1].ljust(exponent + 1, '0')}.{digits[exponent + 1 :] or '0'}"
