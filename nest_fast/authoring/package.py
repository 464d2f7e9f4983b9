"""Resolving `service.schema` inside a pipeline's package (Volume 09 §8)."""

from __future__ import annotations

import os
from typing import Any

from ..errors import Diagnostic, PipelineError
from ..limits import MAX_DEPTH
from ..rules.messages import Path, spell_path
from ..rules.numbers import read_decimal
from ..rules.schema import schema_faults
from ..rules.values import Refusal, plain_value
from .document import Node
from .limits import MAX_EMBEDDED_BYTES, MAX_FILE_BYTES, MAX_NESTING
from .yaml_reader import parse_yaml, read_text


class Package:
    """The folder that a pipeline's references are relative to and cannot leave, if it has one."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._room = MAX_EMBEDDED_BYTES

    def schema(self, node: Node) -> dict[str, Any] | None:
        """The schema that `node` holds or refers to; None after a report."""
        if isinstance(node.value, dict):
            faults = schema_faults(node.value)
            node.document.errors += (node.document.diagnostic(node.path + at, why, at_key=True) for at, why in faults)
            return None if faults else node.value
        reference = node.expect(isinstance(node.value, str) and bool(node.value), "a file reference or a mapping")
        file = reference and self._locate(node, reference)
        if not file:
            return None
        try:
            return _load(file)
        except OSError as error:
            node.error(f"cannot read the schema {reference!r}: {error.strerror}")
        except PipelineError as error:
            prefix = spell_path(node.path)
            node.document.errors += (at._replace(path=f"{prefix}.{at.path}".rstrip(".")) for at in error.diagnostics)
        return None

    def _locate(self, node: Node, reference: str) -> str | None:
        if self._folder is None:
            node.error("a pipeline given as a dict has no package: write the schema inline, or pass folder=")
        elif not stays_inside(self._folder, reference):
            node.error(f"schema reference {reference!r} must stay inside the pipeline package")
        elif not os.path.isfile(file := os.path.join(self._folder, reference)):
            node.error(f"schema reference {reference!r} names no file in the pipeline package")
        elif (size := min(os.path.getsize(file), MAX_FILE_BYTES)) > self._room:  # a larger file has its own report
            node.error(f"with this one, the pipeline's schemas pass the limit of {MAX_EMBEDDED_BYTES >> 20} MiB")
        else:
            self._room -= size
            return file
        return None


def stays_inside(folder: str, reference: str) -> bool:
    """Both as written and with every symbolic link followed."""
    if "\0" in reference or os.path.isabs(reference) or os.path.normpath(reference).split(os.sep)[0] == os.pardir:
        return False
    root = os.path.realpath(folder)
    return os.path.commonpath([root, os.path.realpath(os.path.join(root, reference))]) == root


def _load(file: str) -> dict[str, Any]:
    import json

    text = read_text(file)
    try:
        schema: dict[str, Any] = plain_value(json.loads(text, parse_float=read_decimal), "$", MAX_DEPTH - MAX_NESTING)
    except json.JSONDecodeError as error:
        raise PipelineError([Diagnostic("", f"not valid JSON: {error.msg}", file, error.lineno, error.colno)]) from None
    except (Refusal, RecursionError, ValueError) as error:
        # The YAML reader refuses the same values, and knows where they stand.
        found = parse_yaml(_as_yaml(text), file).errors
        raise PipelineError(found or [Diagnostic("", f"not valid JSON: {error}", file)]) from None
    if faults := schema_faults(schema):
        raise PipelineError(_placed(faults, text, file))
    return schema


def _placed(faults: list[tuple[Path, str]], text: str, file: str) -> list[Diagnostic]:
    """The JSON parser keeps no positions, but JSON is YAML too."""
    try:
        document = parse_yaml(_as_yaml(text), file)
    except PipelineError:
        return [Diagnostic(spell_path(at), why, file) for at, why in faults]
    return [document.diagnostic(at, why, at_key=True) for at, why in faults]


def _as_yaml(json_text: str) -> str:
    return json_text.replace("\t", " ")
