"""The envelope rules (Volume 03 §1, §2; ruling 4): what an engine takes as an emission."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..core_types import KINDS
from ..errors import EmissionError
from ..limits import MAX_TUPLE_BYTES
from .times import milliseconds, time_in
from .values import (
    TOO_LARGE,
    WIDEST_SPELLING,
    Refusal,
    describe,
    is_number,
    json_form,
    measured_copy,
    member_path,
    plain_value,
    quote,
    spell,
)

if TYPE_CHECKING:
    from datetime import datetime

KNOT_DEFINED, DESCRIPTOR_DEFINED, KNOT_READY, FACT = KINDS
REGISTRATIONS = (KNOT_DEFINED, DESCRIPTOR_DEFINED)
_FIELDS = ("kind", "key", "payload")


def fact(
    fact_type: str, data: object = None, key: str | None = None, *, at: int | datetime | None = None
) -> dict[str, Any]:
    """The emission of one fact. It is checked and copied when a machine takes it.

    `data` is a mapping, a dataclass or a pydantic model. `at` is its time: milliseconds since 1970 UTC, or a datetime.
    """
    payload = {"factType": fact_type, "data": {} if data is None else data}
    if at is not None:
        try:
            payload["at"] = at if type(at) is int else milliseconds(at)
        except ValueError as error:
            raise EmissionError(0, "$.payload.at", str(error)) from None
    return {"kind": FACT, "key": key, "payload": payload}


def emissions_of(batch: Any) -> Iterator[Any]:
    """The items of a batch, refusing what is iterable only by accident."""
    if isinstance(batch, Mapping):
        raise EmissionError(0, "$", "expected a list of emissions, found a single mapping; pass it in a list")
    if isinstance(batch, (str, bytes, bytearray)) or not (isinstance(batch, Iterable) or hasattr(batch, "__getitem__")):
        raise EmissionError(0, "$", f"expected a list of emissions, found {describe(batch)}; pass a list")
    emissions: Iterator[Any] = iter(batch)
    return emissions


def checked_emission(emission: object, index: int) -> dict[str, Any]:
    """A plain copy of the emission at `index` of its batch, fit to be committed."""
    try:
        checked = checked_envelope(emission, is_new=True)
        check_protocol(checked)
    except Refusal as refusal:
        raise EmissionError(index, refusal.path, refusal.cause) from None
    return checked


def checked_envelope(emission: object, *, is_new: bool = False) -> dict[str, Any]:
    """The checks without which a tuple could not even be held in a log. If it `is_new`, a fact's `at` is its time."""
    if not isinstance(emission, Mapping):
        raise Refusal("$", f"expected a mapping of kind, key and payload, found {describe(emission)}")
    _check_fields(emission)
    kind = emission["kind"]
    if not isinstance(kind, str) or kind not in KINDS:
        found = quote(str.__str__(kind)) if isinstance(kind, str) else describe(kind)
        raise Refusal("$.kind", f"unknown kind: expected one of {', '.join(KINDS)}, found {found}")
    kind = KINDS[KINDS.index(kind)]
    key = emission["key"]
    if key is not None and not isinstance(key, str):
        raise Refusal("$.key", f"expected a string or null, found {describe(key)}")
    key, key_size = measured_copy(key, "$.key", 0)
    payload = emission["payload"]
    if is_new and kind == FACT and isinstance(payload, Mapping) and "at" in payload and time_in(payload) is None:
        try:
            payload = {**json_form(payload), "at": milliseconds(payload["at"])}
        except ValueError as error:
            raise Refusal("$.payload.at", str(error)) from None
    payload, payload_size = measured_copy(payload, "$.payload", 0)
    payload = _checked_payload(kind, payload)
    # A time does not count, so that any fact can be given one.
    most = MAX_TUPLE_BYTES + (len(f',"at":{payload["at"]}') if kind == FACT and time_in(payload) is not None else 0)
    may_be_too_large = (key_size + payload_size) * WIDEST_SPELLING > MAX_TUPLE_BYTES
    if may_be_too_large and len(spell(key)) + len(spell(payload)) > most:
        raise Refusal("$.payload", TOO_LARGE)
    return {"kind": kind, "key": key, "payload": payload}


def check_protocol(emission: Mapping[str, Any]) -> None:
    """The checks that a log read from a file may fail and still be read, for `verify` to report."""
    kind, payload = emission["kind"], emission["payload"]
    if kind in REGISTRATIONS and emission["key"] is not None:
        raise Refusal("$.key", "a registration is machine-wide, so its key must be null")
    if kind == FACT and payload["factType"] == "inference.response":
        data = payload["data"]
        _need(data, "$.payload.data", "state", str)
        grade = _need(data, "$.payload.data", "grade")
        if not is_number(grade) or not 0 <= grade <= 1:
            found = grade if is_number(grade) else describe(grade)
            raise Refusal("$.payload.data.grade", f"expected a number from 0 to 1, found {found}")


def checked_integration(result: object) -> tuple[str, int | float]:
    """The state and the grade that an integrator returned, the grade clamped to [0, 1]."""
    if not isinstance(result, Mapping):
        raise TypeError(f"an integrator returns a mapping of state and grade, found {describe(result)}")
    for name in ("state", "grade"):
        if name not in result:
            raise ValueError(f"the integrator's result has no {name!r}")
    state, grade = plain_value(result["state"], "$.state"), plain_value(result["grade"], "$.grade")
    if type(state) is not str:
        raise TypeError(f"the integrator's state must be a string, found {describe(state)}")
    if not is_number(grade):
        raise TypeError(f"the integrator's grade must be a number, found {describe(grade)}")
    return state, 0 if grade <= 0 else 1 if grade >= 1 else grade


def _check_fields(emission: Mapping[Any, Any]) -> None:
    if "offset" in emission:
        raise Refusal("$.offset", "an emission has no offset: the engine assigns it")
    for name in emission:
        if name not in _FIELDS:
            path = "$" + (member_path(str.__str__(name)) if isinstance(name, str) else "")
            raise Refusal(path, "unknown envelope field: an emission has only kind, key and payload")
    for name in _FIELDS:
        if name not in emission:
            raise Refusal(f"$.{name}", "missing: an emission has a kind, a key (which may be null) and a payload")


def _checked_payload(kind: str, payload: Any) -> dict[str, Any]:
    """The payload, with the members of a fact or a readiness in the order they are written."""
    if type(payload) is not dict:
        raise Refusal("$.payload", f"expected an object, found {describe(payload)}")
    path = "$.payload"
    if kind == FACT:
        return {"factType": _need(payload, path, "factType", str), "data": _need(payload, path, "data", dict)} | payload
    if kind == KNOT_READY:
        knot_id = _need(payload, path, "knotId", str)
        return {"knotId": knot_id, "understanding": _need(payload, path, "understanding")} | payload
    _need(payload, path, "id", str)
    if kind == KNOT_DEFINED:
        _need(payload, path, "strategy", str)
        _need(payload, path, "config")
    elif "operator" not in payload:
        for name in ("subscribesTo", "actionConfig"):
            if name not in payload:
                raise Refusal(
                    f"{path}.{name}", "missing: a descriptor has an operator, or subscribesTo and actionConfig"
                )
    return payload


def _need(members: Mapping[str, Any], path: str, name: str, expected: type | None = None) -> Any:
    if name not in members:
        raise Refusal(f"{path}.{name}", "a required member is missing")
    value = members[name]
    if expected is not None and type(value) is not expected:
        raise Refusal(f"{path}.{name}", f"expected {describe(expected())}, found {describe(value)}")
    return value
