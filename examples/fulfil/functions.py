"""The service of the fulfil pipeline."""

from typing import Any

from nest_fast import Intention


def ship(scope: dict[str, Any], intention: Intention) -> dict[str, Any]:
    return {"parcel": f"parcel-{intention.key}", "paid_cents": scope["activation"]["received"] or 0}


FUNCTIONS = {"ship": ship}
