"""What a session asks of a submission before the engine sees it. Its callers are not trusted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..errors import EmissionError
from ..limits import MAX_DEPTH
from ..rules.values import ArrayHandle, member_path

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline

# Each stage of a pipeline nests a value deeper, and a derived tuple past the limit stops the machine for every key.
MAX_INPUT_DEPTH = MAX_DEPTH // 2

_SCALARS = frozenset((str, int, float, bool, type(None)))
_CONTAINERS = (dict, list, tuple, Mapping, ArrayHandle)


def checked_facts(pipeline: Pipeline, values: Mapping[str, Any], key: str | None) -> list[dict[str, Any]]:
    if type(key) is not str or not key.isascii():
        check_key(key)
    facts = pipeline.facts(values, key)
    for value in values.values():
        is_flat = _SCALARS.issuperset(map(type, value.values())) if type(value) is dict else type(value) in _SCALARS
        if not is_flat:
            _check_depth(facts)
            break
    return facts


def check_key(key: object) -> None:
    if key is None:
        return
    if not isinstance(key, str):
        raise EmissionError(0, "$.key", f"expected a string or None, found {type(key).__name__}")
    try:
        key.encode()
    except UnicodeEncodeError:
        raise EmissionError(0, "$.key", "the key holds a lone surrogate, which UTF-8 cannot spell") from None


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
