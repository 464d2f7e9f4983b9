"""Trying a failed call again (ruling 36): whether it may have had its effect all the same, and what is then kept."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

RETRY = "nest.retry"  # the fact that has the owners of its key's failed intentions project new ones
IN_DOUBT = "inDoubt"
REPEATS = "repeats"  # in a request that keeps the idempotency key of an earlier one: that one's data, time and offset

# These reasons say so themselves, in every stored log, and go without the member.
REASONS_IN_DOUBT = (
    "abandoned with its outcome unknown",
    "no answer within ",
    "the result must be a JSON object, not ",
    "the result violates the declared schema: ",
    "cannot unfold",
)


def may_have_worked(failed: Mapping[str, Any]) -> bool:
    """Whether the `data` of a `service.failed` tells of anything but a service's own refusal."""
    reason = failed.get("reason")
    return failed.get(IN_DOUBT) is True or (isinstance(reason, str) and reason.startswith(REASONS_IN_DOUBT))
