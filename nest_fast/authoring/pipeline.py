"""A compiled pipeline, and the way to get one."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..core_types import LineFormat
from ..errors import Diagnostic, EmissionError, PipelineError, UsageError
from ..rules.envelope import fact
from ..rules.lines import with_cells, with_fields
from ..rules.messages import suggestion
from ..rules.values import ArrayHandle, Refusal, plain_value, spell
from .collecting import without_paths
from .compiler import Compiled, compile_document
from .document import Document
from .package import Package, stays_inside
from .yaml_reader import read_document

if TYPE_CHECKING:
    from datetime import datetime

    from ..io.blocks import Source
    from ..io.reading import Formatted, Sources
    from ..io.rejects import Rejects
    from ..protocol import Core, Facts, Programme, Strategy, StrPath

PACKAGE_DOCUMENT = "pipeline.yaml"


def load_pipeline(
    core: Core,
    source: StrPath | Mapping[str, Any],
    *,
    strategies: Mapping[str, Strategy] | None = None,
    folder: StrPath | None = None,
) -> Pipeline:
    """Compile a YAML file, a package folder or a dict, or raise `PipelineError` with every fault.

    `strategies` adds knot strategies written in Python. `folder` is where schema references
    resolve; a file's own folder is the default, and a dict has none.
    """
    strategies = dict(strategies or {})
    package_folder = None if folder is None else os.fspath(folder)
    if isinstance(source, Mapping):
        document = _from_mapping(source)
    else:
        file = _document_file(os.fspath(source))
        document = read_document(file)
        package_folder = package_folder or os.path.dirname(file)
    return Pipeline(core, compile_document(document, Package(package_folder), strategies), document.file, strategies)


def _document_file(path: str) -> str:
    if not os.path.isdir(path):
        return path
    file = os.path.join(path, PACKAGE_DOCUMENT)
    if not stays_inside(path, PACKAGE_DOCUMENT):
        raise PipelineError([Diagnostic("", "this is a link that leaves the pipeline package", file)])
    return file


def _from_mapping(source: Mapping[str, Any]) -> Document:
    try:
        return Document(value=plain_value(source))
    except Refusal as refusal:
        raise PipelineError([Diagnostic(refusal.path.removeprefix("$").removeprefix("."), refusal.cause)]) from None


class Pipeline:
    """The records that a machine starts with, and the inputs through which facts may enter."""

    def __init__(self, core: Core, compiled: Compiled, source: str | None, strategies: dict[str, Strategy]) -> None:
        self._core = core
        self._compiled = compiled
        self._programmes: dict[object, Programme] = {}
        self._inputs_by_id = {declared.id: declared for declared in compiled.inputs}
        self.id = compiled.id
        self.title = compiled.title
        self.source = source  # the YAML file; None for a dict
        self.strategies = strategies
        self.inputs = compiled.inputs
        self.input_types = frozenset(declared.writes for declared in compiled.inputs)
        self.warnings = list(compiled.warnings)
        self.instructions = compiled.instructions  # all that it can project, closing binds' too
        self.has_unfold = compiled.has_unfold
        self.winds_through_world = compiled.winds_through_world
        self.default_integrator_knots = compiled.default_integrator_knots  # never ready but by a local grade
        self.fact_types = compiled.fact_types  # all that can come to be on its log, the protocols' too
        self.has_deadlines = compiled.has_deadlines
        self.closes = compiled.closes

    @property
    def records(self) -> list[dict[str, Any]]:
        """The compiled emissions: knots, then descriptors. Changing this copy changes no machine."""
        return [{**record, "payload": plain_value(record["payload"])} for record in self._compiled.records]

    @property
    def fingerprint(self) -> str:
        """A digest of the records and the inputs, which comments and layout do not change."""
        import json
        from hashlib import sha256

        # Batch folders store this, so the later members of an input count only where they are declared.
        inputs = [list(each if each.lists or each.key or each.time else each[:3]) for each in self.inputs]
        records = json.loads(spell(without_paths(self._compiled.records)))  # and a long decimal as its float
        return sha256(spell([records, inputs])).hexdigest()

    def programme(self, core: Core) -> Programme:
        """The records as the tables of `core`, made once and shared by every machine."""
        programme = self._programmes.get(core)
        if programme is None:
            programme = self._programmes[core] = core.Programme(self._compiled.records)
        return programme

    def facts(
        self, values: Mapping[str, Any], key: str | None = None, *, at: int | datetime | None = None
    ) -> list[dict[str, Any]]:
        """One fact on `key` for each value of a declared input, with the time `at`.

        A list, tuple or `Array` gives one for each item, unless its input says `lists: whole`.
        """
        if type(values) is not dict and not isinstance(values, Mapping):
            raise EmissionError(0, "$", f"expected a mapping of input ids to values, found {type(values).__name__}")
        facts: list[dict[str, Any]] = []
        for name, given in values.items():
            declared = self._inputs_by_id.get(name)
            if declared is None:
                raise EmissionError(len(facts), "$", self._undeclared(name))
            splits = isinstance(given, (list, tuple, ArrayHandle)) and declared.lists != "whole"
            for value in given if splits else (given,):
                facts.append(fact(declared.writes, {declared.field: value}, key, at=at))
        return facts

    def _undeclared(self, name: object) -> str:
        known = ", ".join(self._inputs_by_id) or "none"
        hint = suggestion(str(name), self._inputs_by_id)
        return f"{name!r} is not an input of pipeline {self.id!r} (it declares {known}){hint}"

    def line_format(
        self,
        type_field: str | None = None,
        key_field: str | Sequence[str] | None = None,
        skip_undeclared: bool = False,
        time_field: str | None = None,
        time_format: str | None = None,
    ) -> LineFormat:
        """Lines that hold declared inputs only. A field may be a dotted path."""
        emissions = LineFormat(
            declared=self.input_types, skip_undeclared=skip_undeclared, needs_time=self.has_deadlines
        )
        return with_fields(emissions, type_field, key_field, time_field, time_format)

    def source_format(
        self,
        input_id: str,
        key_field: str | Sequence[str] | None = None,
        time_field: str | None = None,
        time_format: str | None = None,
    ) -> LineFormat:
        """Plain records that are all facts of one input. The fields stand in for those that it does not declare."""
        declared = self._inputs_by_id.get(input_id)
        if declared is None:
            raise UsageError(self._undeclared(input_id))
        data_field, time_field = declared.field if declared.declares_field else None, declared.time or time_field
        rows = LineFormat(fact_type=declared.writes, data_field=data_field, needs_time=self.has_deadlines)
        return with_fields(rows, None, declared.key or key_field, time_field, time_field and time_format)

    def read_facts(
        self,
        sources: Source | Iterable[Source] | Mapping[str, Source | Iterable[Source]],
        *,
        type_field: str | None = None,
        key_field: str | Sequence[str] | None = None,
        time_field: str | None = None,
        time_format: str | None = None,
        skip_undeclared: bool = False,
        rejects: Rejects | None = None,
        decimal: str | None = None,
        text_fields: str | Sequence[str] = (),
    ) -> Facts:
        """Read files or tables of declared inputs: emissions, or plain records whose type and key fields are named.

        Given a mapping of input ids to sources, each record is a fact of that input.
        `decimal` and `text_fields` say how to read the cells of CSV.
        """
        from ..io.reading import read_facts

        given = self.formatted(
            sources,
            type_field=type_field,
            key_field=key_field,
            time_field=time_field,
            time_format=time_format,
            skip_undeclared=skip_undeclared,
            decimal=decimal,
            text_fields=text_fields,
        )
        return read_facts(self._core, given, LineFormat(), rejects=rejects)

    def formatted(
        self,
        sources: Sources | Mapping[str, Sources],
        *,
        type_field: str | None = None,
        key_field: str | Sequence[str] | None = None,
        time_field: str | None = None,
        time_format: str | None = None,
        skip_undeclared: bool = False,
        decimal: str | None = None,
        text_fields: str | Sequence[str] = (),
    ) -> list[Formatted]:
        """Each source of `read_facts`, with the format in which it is read."""
        from ..io.reading import formatted

        if not isinstance(sources, Mapping):
            line_format = self.line_format(type_field, key_field, skip_undeclared, time_field, time_format)
            return formatted(sources, with_cells(line_format, decimal, text_fields))
        if type_field is not None:
            raise UsageError("sources that are given by input have that input's type, so they take no type_field")
        formats = {name: self.source_format(name, key_field, time_field, time_format) for name in sources}
        formats = {name: with_cells(each, decimal, text_fields) for name, each in formats.items()}
        return [each for name in sources for each in formatted(sources[name], formats[name])]

    def __reduce__(self) -> tuple[Any, ...]:
        core: Any = self._core
        return _restore, (core.__name__, self._compiled, self.source, self.strategies)

    def __repr__(self) -> str:
        return f"<Pipeline {self.id!r}: {len(self._compiled.records)} records, inputs {list(self._inputs_by_id)}>"


def _restore(core_name: str, compiled: Compiled, source: str | None, strategies: dict[str, Strategy]) -> Pipeline:
    return Pipeline(import_module(core_name), compiled, source, strategies)
