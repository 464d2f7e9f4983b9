"""What tells one log from every other. Two logs may have the same lines, so it is kept beside them, twice."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

ATTRIBUTE = "user.nest.log_id"


def new_identity() -> str:
    return os.urandom(16).hex()


def stamp_identity(descriptor: int, identity: str) -> None:
    """Keep a copy on the log's own file, where the system has extended attributes."""
    with suppress(OSError, AttributeError):
        os.setxattr(descriptor, ATTRIBUTE, identity.encode())


def stamped_identity(file: int | str) -> str | None:
    try:
        return os.getxattr(file, ATTRIBUTE).decode()
    except (OSError, AttributeError, UnicodeDecodeError):
        return None


def find_identity(descriptor: int, sidecar: dict[str, Any], tuples: int) -> tuple[str, bool]:
    """The identity to carry on with, and whether it is known to be the one that the log had."""
    stamped, described = stamped_identity(descriptor), sidecar.get("logId")
    if not described or not isinstance(described, str):
        return stamped or new_identity(), bool(stamped)
    if not stamped or stamped == described:
        return described, True
    # One of them is another log's: `cp` over a file leaves its attribute, and `mv` over one leaves its sidecar.
    if sidecar.get("tuples") == tuples:
        return described, True
    return new_identity(), False
