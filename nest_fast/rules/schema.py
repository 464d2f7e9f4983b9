"""The closed subset of JSON Schema that a service's result is held to (Volume 09 §7; ruling 34)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import Any

from ..errors import Defect
from .messages import Path, excerpt, spell_path, suggestion
from .values import is_number, spell

TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
MAX_REFERENCED = 500  # distinct parts of a schema that its references name
MAX_ALTERNATIVES = 10_000  # schemas that one value is held to, with references written out
VIOLATIONS_NAMED = 5
_REFERENCES_EXPLAINED = 200
_DEPTH_EXPLAINED = 3  # references within references

_SCHEMA = ("items", "additionalProperties", "propertyNames")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_ON_SAME_VALUE = ("anyOf", "oneOf", "allOf")
_SCHEMA_LISTS = (*_ON_SAME_VALUE, "prefixItems")
_TEXT_ANNOTATIONS = ("title", "description", "format", "$schema", "$comment", "contentMediaType", "contentEncoding")
_ANNOTATIONS = (
    *_TEXT_ANNOTATIONS,
    *("default", "examples", "deprecated", "readOnly", "writeOnly", "discriminator", "contentSchema"),
)
_SIZES = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
KEYWORDS = (
    *("type", "required", "enum", "const", "pattern", "multipleOf", "uniqueItems", "$ref"),
    *(*_SCHEMA, *_SCHEMAS_BY_NAME, *_SCHEMA_LISTS, *_ANNOTATIONS, *_SIZES, *_BOUNDS),
)

Schema = dict[str, Any]


def schema_faults(schema: object) -> list[tuple[Path, str]]:
    """Every place where a plain value leaves the subset, and why."""
    if not isinstance(schema, dict):
        return [((), "a schema must be a mapping")]
    parts = dict(_parts(schema, ()))
    faults = [(path, "a schema must be a mapping") for path, part in parts.items() if type(part) not in (dict, bool)]
    mappings = {path: part for path, part in parts.items() if isinstance(part, dict)}
    for path, part in mappings.items():
        faults += (((*path, name), why) for name, value in part.items() if (why := _keyword_fault(name, value)))
    return faults or _reference_faults(mappings)


def followed(root: Schema, schema: Schema | bool) -> Schema:
    """A part of a valid schema with what its reference says, and without the choice of null."""
    merged: Schema = {}
    while isinstance(schema, dict):
        merged = schema | merged
        choices = [each for name in _ON_SAME_VALUE for each in schema.get(name, ()) if each != {"type": "null"}]
        schema = _target(root, schema["$ref"]) if "$ref" in schema else len(choices) == 1 and choices[0]
    return merged


def violations(spelled_schema: bytes, result: object) -> list[str]:
    """The first few ways in which a plain value breaks a schema, given in its wire spelling."""
    checker = _checker(spelled_schema)
    try:
        return checker.violations(result)
    except ValueError:  # the library takes no subclass of float, as a long decimal is
        import json

        return checker.violations(json.loads(spell(result)))


def _parts(schema: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Whatever stands where a schema should, from `schema` down."""
    yield path, schema
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        if keyword in _SCHEMA:
            yield from _parts(value, (*path, keyword))
        elif isinstance(value, dict if keyword in _SCHEMAS_BY_NAME else list if keyword in _SCHEMA_LISTS else ()):
            for step, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield from _parts(part, (*path, keyword, step))


def _keyword_fault(keyword: str, value: Any) -> str | None:
    valid, expected = True, ""
    if keyword == "type":
        valid = value in TYPES or (_is_names(value) and bool(value) and set(value) <= set(TYPES))
        expected = f"one of {', '.join(TYPES)}, or a list of them"
    elif keyword == "required":
        valid, expected = _is_names(value), "a list of distinct names"
    elif keyword in _SCHEMAS_BY_NAME:
        valid, expected = isinstance(value, dict), "a mapping of names to schemas"
        if valid and keyword == "patternProperties":
            valid, expected = all(map(_is_pattern, value)), "a mapping of regular expressions to schemas"
    elif keyword in (*_SCHEMA_LISTS, "enum"):
        valid, expected = isinstance(value, list) and bool(value), "a non-empty list"
    elif keyword in (*_TEXT_ANNOTATIONS, "$ref"):
        valid, expected = isinstance(value, str), "a string"
    elif keyword in _SIZES:
        valid, expected = is_number(value) and value >= 0 and value % 1 == 0, "an integer, 0 or more"
    elif keyword in _BOUNDS:
        valid, expected = is_number(value), "a number"
    elif keyword == "multipleOf":
        valid, expected = is_number(value) and value > 0, "a number above 0"
    elif keyword == "uniqueItems":
        valid, expected = isinstance(value, bool), "true or false"
    elif keyword == "pattern":
        valid, expected = isinstance(value, str) and _is_pattern(value), "a regular expression"
    elif keyword not in KEYWORDS:
        return f"unsupported JSON Schema keyword at this stage{suggestion(keyword, KEYWORDS)}"
    return None if valid else f"must be {expected}"


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value) and len(set(value)) == len(value)


def _is_pattern(text: str) -> bool:
    try:
        _validator({"pattern": text})
    except ValueError:
        return False
    return True


def _pointer(reference: str) -> Path | None:
    """The path of the whole schema, or of one of its definitions. Nothing else may be named."""
    from urllib.parse import unquote

    match unquote(reference).split("/"):
        case ["#"]:
            return ()
        case ["#", "$defs" | "definitions" as section, name]:
            return section, name.replace("~1", "/").replace("~0", "~")
    return None


def _target(root: Any, reference: str) -> Any:
    for step in _pointer(reference) or ():
        root = root[step]
    return root


def _reference_faults(parts: dict[Path, Schema]) -> list[tuple[Path, str]]:
    from graphlib import CycleError, TopologicalSorter

    targets = {path: _pointer(part["$ref"]) for path, part in parts.items() if "$ref" in part}
    if lost := [path for path, target in targets.items() if target not in parts]:
        why = "unsupported reference: it must be '#', or '#/$defs/NAME' for a mapping in this schema"
        return [((*path, "$ref"), why) for path in lost]
    if len(set(targets.values())) > MAX_REFERENCED:
        return [((), f"its references name more than the limit of {MAX_REFERENCED} definitions")]
    on_same_value: dict[Any, list[Any]] = {path: [target] for path, target in targets.items()}
    for path, part in parts.items():
        for name in _ON_SAME_VALUE if targets else ():
            on_same_value.setdefault(path, []).extend((*path, name, at) for at in range(len(part.get(name, ()))))
    alternatives: dict[Path, int] = {}
    try:
        for path in TopologicalSorter(on_same_value).static_order():
            alternatives[path] = 1 + sum(alternatives[each] for each in on_same_value.get(path, ()))
            if alternatives[path] > MAX_ALTERNATIVES:
                return [(path, f"with its references written out, it has more than {MAX_ALTERNATIVES:,} alternatives")]
    except CycleError as error:
        circle = next(path for path in error.args[1] if path in targets)
        return [((*circle, "$ref"), "leads back to itself without entering a member or an item")]
    return []


def _rewritten(schema: Any, replace_reference: Callable[[str], Any]) -> Any:
    """Only what constrains a value, with something else in the place of each reference."""
    if not isinstance(schema, dict):
        return schema
    kept: Schema = {}
    for keyword, value in schema.items():
        if keyword in _SCHEMA:
            kept[keyword] = _rewritten(value, replace_reference)
        elif keyword in _SCHEMA_LISTS:
            kept[keyword] = [_rewritten(part, replace_reference) for part in value]
        elif keyword in ("properties", "patternProperties"):
            kept[keyword] = {name: _rewritten(part, replace_reference) for name, part in value.items()}
        elif keyword not in (*_ANNOTATIONS, *_SCHEMAS_BY_NAME, "$ref"):
            kept[keyword] = value
    if "$ref" in schema:
        replacement = replace_reference(schema["$ref"])
        return {"allOf": [kept, replacement]} if kept else replacement
    return kept


class _Checker:
    """The library sees only references that were made here, so it has none to follow to a file or a host."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._numbers: dict[Path | None, int] = {}
        self._referenced: list[Schema] = []
        root = _rewritten(schema, self._local)
        # The list grows as it is walked.
        self._definitions = {str(at): _rewritten(part, self._local) for at, part in enumerate(self._referenced)}
        self._judge = _validator({**root, "$defs": self._definitions})

    def violations(self, result: object) -> list[str]:
        if self._judge.is_valid(result):
            return []
        return [
            f"{spell_path(['result', *error.instance_path])}: "
            + ("it does not fit its definition" if error.schema_path[-1:] == ["else"] else excerpt(error.message))
            for error in islice(self._explainer.iter_errors(result), VIOLATIONS_NAMED)
        ]

    def _local(self, reference: str) -> Schema:
        number = self._numbers.setdefault(_pointer(reference), len(self._numbers))
        if number == len(self._referenced):
            self._referenced.append(_target(self._schema, reference))
        return {"$ref": f"#/$defs/{number}"}

    @cached_property
    def _explainer(self) -> Any:
        """The library judges recursive unions quickly, but lists their errors in exponential time.

        So errors come from a copy with a few references written out, in which the rest are only judged.
        """
        room = _REFERENCES_EXPLAINED

        def written_out(reference: str, depth: int = 0) -> Any:
            nonlocal room
            if not room or depth == _DEPTH_EXPLAINED:
                return {"if": self._local(reference), "else": False}
            room -= 1
            return _rewritten(_target(self._schema, reference), partial(written_out, depth=depth + 1))

        return _validator({**_rewritten(self._schema, written_out), "$defs": self._definitions})


def _validator(schema: Schema) -> Any:
    from jsonschema_rs import Draft202012Validator

    return Draft202012Validator(schema)


@lru_cache(maxsize=256)
def _checker(spelled_schema: bytes) -> _Checker:
    import json

    schema = json.loads(spelled_schema)
    for path, fault in schema_faults(schema):  # a record may come from anywhere
        raise Defect(f"{spell_path(['schema', *path])}: {fault}")
    return _Checker(schema)
