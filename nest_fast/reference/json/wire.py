"""Spelling values out (Volume 03 §6)."""

from typing import Any

from ...rules.values import spell
from .values import opened


def spelled(value: Any) -> bytes:
    return spell(value, opened)
