"""What a session asks of a submission before the engine sees it. Its callers are not trusted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from ..errors import EmissionError, UsageError
from ..limits import MAX_DEPTH
from ..rules.envelope import FACT
from ..rules.values import ArrayHandle, member_path

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline

# Each stage nests a value deeper, and a tuple past the limit would cost its key what the key had gathered.
MAX_INPUT_DEPTH = MAX_DEPTH // 2

_SCALARS = frozenset({str, int, float, bool, type(None)})
_CONTAINERS = (dict, list, tuple, Mapping, ArrayHandle)


class _MissingKey(UsageError, TypeError):
    """A missing argument is a TypeError in Python."""


class Inputs:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._declared = {each.id: (each.writes, each.field) for each in pipeline.inputs}

    def facts(self, values: Mapping[str, Any], key: str | EllipsisType | None) -> list[Any]:
        if type(values) is dict and len(values) == 1 and type(key) is str and key.isascii():
            (name,) = values  # what nearly every submission is, in half the time
            if name in self._declared and _is_flat(value := values[name]):
                writes, field = self._declared[name]
                return [{"kind": FACT, "key": key, "payload": {"factType": writes, "data": {field: value}}}]
        if key is ...:
            raise _MissingKey(
                "submit needs key=, which says whose facts these are, such as an order's id. "
                "Write key=None only if all submissions belong together"
            )
        check_key(key)
        facts = self._pipeline.facts(values, key)
        for name, value in values.items():
            if isinstance(value, (list, tuple, ArrayHandle)):
                _check_list_is_declared(self._pipeline, name)
        if not all(map(_is_flat, values.values())):
            _check_depth(facts)
        return facts


def _is_flat(value: Any) -> bool:
    return _SCALARS.issuperset(map(type, value.values())) if type(value) is dict else type(value) in _SCALARS


def _check_depth(facts: list[dict[str, Any]]) -> None:
    for index, fact in enumerate(facts):
        for field, value in fact["payload"]["data"].items():
            if _is_too_deep(value):
                cause = f"a submitted value nests at most {MAX_INPUT_DEPTH} levels, and holds no cycle"
                raise EmissionError(index, f"$.payload.data{member_path(field)}", cause)


def _is_too_deep(value: object) -> bool:
    """A level at a time, so that a container met many times on one level is opened once."""
    level = [value]
    for _ in range(MAX_INPUT_DEPTH + 1):
        containers = {id(each): each for each in level if isinstance(each, _CONTAINERS)}
        if not containers:
            return False
        level = [item for each in containers.values() for item in _items(each) if type(item) not in _SCALARS]
    return True


def _items(container: Any) -> Iterable[object]:
    items: Iterable[object] = container.values() if hasattr(container, "values") else container
    return items


def _check_list_is_declared(pipeline: Pipeline, name: str) -> None:
    if not next(each for each in pipeline.inputs if each.id == name).lists:
        raise EmissionError(
            0,
            f"${member_path(name)}",
            "a list could be one fact or several. On this input of the pipeline, "
            "write `lists: whole` for one fact that holds the list, or `lists: each` for a fact for each item",
        )


def check_key(key: object) -> None:
    if key is None:
        return
    if not isinstance(key, str):
        raise EmissionError(0, "$.key", f"expected a string or None, found {type(key).__name__}")
    try:
        key.encode()
    except UnicodeEncodeError:
        raise EmissionError(0, "$.key", "the key holds a lone surrogate, which UTF-8 cannot spell") from None
