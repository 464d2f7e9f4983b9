"""The closed subset of JSON Schema that a service's result is held to (Volume 09 §7)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from ..errors import Defect
from .messages import Path, excerpt, spell_path, suggestion
from .values import is_number

TYPES = ("object", "array", "string", "number", "integer", "boolean")
KEYWORDS = (
    *("type", "properties", "required", "items", "enum", "description"),
    *("minItems", "maxItems", "minimum", "maximum"),
)
VIOLATIONS_NAMED = 5


def schema_faults(schema: object, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Every place where a plain value leaves the subset, and why."""
    if not isinstance(schema, dict):
        yield path, "a schema must be a mapping"
        return
    for keyword, value in schema.items():
        if keyword == "items":
            yield from schema_faults(value, (*path, keyword))
        elif keyword == "properties" and isinstance(value, dict):
            for name, member in value.items():
                yield from schema_faults(member, (*path, keyword, name))
        elif fault := _keyword_fault(keyword, value):
            yield (*path, keyword), fault


def _keyword_fault(keyword: str, value: Any) -> str | None:
    match keyword:
        case "type":
            valid, expected = value in TYPES, f"one of {', '.join(TYPES)}"
        case "properties":
            valid, expected = isinstance(value, dict), "a mapping of names to schemas"
        case "required":
            valid = isinstance(value, list) and all(isinstance(name, str) for name in value)
            valid, expected = valid and len(set(value)) == len(value), "a list of distinct names"
        case "enum":
            # The comparison is strict, so a list or an object here would equal nothing.
            valid = isinstance(value, list) and not any(isinstance(option, dict | list) for option in value)
            valid, expected = valid and bool(value), "a non-empty list of strings, numbers, booleans or null"
        case "description":
            valid, expected = isinstance(value, str), "a string"
        case "minItems" | "maxItems":
            valid, expected = is_number(value) and value >= 0 and value % 1 == 0, "an integer, 0 or more"
        case "minimum" | "maximum":
            valid, expected = is_number(value), "a number"
        case _:
            return f"unsupported JSON Schema keyword at this stage{suggestion(keyword, KEYWORDS)}"
    return None if valid else f"must be {expected}"


def violations(spelled_schema: bytes, result: object) -> list[str]:
    """The first few ways in which a plain value breaks a schema, given in its wire spelling."""
    validator = _validator(spelled_schema)
    if validator.is_valid(result):
        return []
    return [
        f"{spell_path(['result', *error.instance_path])}: {excerpt(error.message)}"
        for error in islice(validator.iter_errors(result), VIOLATIONS_NAMED)
    ]


@lru_cache(maxsize=256)
def _validator(spelled_schema: bytes) -> Any:
    import json

    from jsonschema_rs import Draft202012Validator

    schema = json.loads(spelled_schema)
    # A record may come from anywhere, and the library would follow a `$ref` to a file or a host.
    for path, fault in schema_faults(schema):
        raise Defect(f"{spell_path(['schema', *path])}: {fault}")
    return Draft202012Validator(schema)
