"""The libraries of the extra `tables`, which are imported when a table first needs them."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..errors import UsageError


def library(name: str, purpose: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        message = f"{purpose} needs {error.name or name}; install it with `pip install 'nest-fast[tables]'`"
        raise UsageError(message) from None
