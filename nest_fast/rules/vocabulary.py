"""The protocol's fact types (Volume 04), and how to take a member from a payload that anyone may have written."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..protocol import WaveTuple

INFERENCE_REQUEST = "inference.request"
INFERENCE_RESPONSE = "inference.response"
INFERENCE_REASONING = "inference.reasoning"
INFERENCE_FAILED = "inference.failed"
SERVICE_REQUEST = "service.request"
SERVICE_REASONING = "service.reasoning"
SERVICE_FAILED = "service.failed"
BIND_REJECTED = "bind.rejected"
KEY_FAILED = "nest.failed"
CLOCK = "nest.clock"  # records a deadline as it passes

INTENTION_TYPES = (INFERENCE_REQUEST, SERVICE_REQUEST)
PROTOCOL_PREFIXES = ("inference.", "service.", "bind.", "nest.")
RESERVED_NAMESPACES = ("sys.", *PROTOCOL_PREFIXES)


def member(value: Any, *path: str) -> Any:
    """What lies at `path` inside nested objects, or None."""
    for name in path:
        try:  # of JSON values, only an object has `get`, and asking is far cheaper than `isinstance` of a handle
            value = value.get(name)
        except AttributeError:
            return None
    return value


def text_member(value: Any, *path: str) -> str | None:
    found = member(value, *path)
    return found if isinstance(found, str) else None


def number_member(value: Any, *path: str) -> int | float | None:
    found = member(value, *path)
    return found if isinstance(found, int | float) and not isinstance(found, bool) else None


def stamp_of(tuple_: WaveTuple) -> str | None:
    """The uid of the intention whose answer sowed this registration or fact."""
    return text_member(tuple_.payload if tuple_.data is None else tuple_.data, "emittedBy")
