"""YAML 1.2 to JSON values with their positions.

The values are built from ruamel.yaml's events, because its loaders stop at the first duplicate key,
resolve dates and YAML 1.1 numbers, and set no bound on what aliases stand for.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from ..errors import Diagnostic, PipelineError
from ..rules.messages import Path, spell_path
from ..rules.numbers import read_decimal
from ..rules.values import Refusal, plain_value
from .document import Document, Position
from .limits import MAX_ALIASED_CHARACTERS, MAX_ALIASED_VALUES, MAX_FILE_BYTES, MAX_NESTING

_TAG_PREFIX = "tag:yaml.org,2002:"
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = (  # the core schema, YAML 1.2.2 §10.3.2
    r"(?P<decimal>[-+]?[0-9]+)|(?P<prefixed>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
)
_TAG_TYPES = {"null": type(None), "bool": bool, "int": int, "float": float}


def read_document(file: str) -> Document:
    try:
        return parse_yaml(read_text(file), file)
    except OSError as error:
        raise PipelineError([Diagnostic("", f"cannot read the file: {error.strerror}", file)]) from None


def read_text(file: str) -> str:
    """The text of a YAML or schema file. A file that cannot be opened is an `OSError`."""
    with open(file, "rb") as stream:
        raw = stream.read(MAX_FILE_BYTES + 1)
    if len(raw) > MAX_FILE_BYTES:
        raise PipelineError([Diagnostic("", f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB", file)])
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode()
        message = f"the file is not UTF-8 text ({error.reason}); save it as UTF-8"
        raise PipelineError([Diagnostic("", message, file, *_position_after(before))]) from None


def parse_yaml(text: str, file: str) -> Document:
    """Raises `PipelineError` if there is no reading on. Lesser faults are left in `errors`."""
    builder = _Builder(Document(file), YAML(typ="base", pure=True).parse(text))
    try:
        builder.build()
    except MarkedYAMLError as error:
        # Not `str(error)`: it quotes the line, which might hold a secret.
        cause = ", ".join(filter(None, (error.context, error.problem)))
        builder.stop((), f"not valid YAML: {cause}", _position(error.problem_mark or error.context_mark))
    except ReaderError as error:
        cause = f"not valid YAML: it has the control character U+{error.character:04X}"
        builder.stop((), cause, _position_after(text[: error.position]))
    return builder.document


class _Built(NamedTuple):
    """A value, and its measures with aliases written out."""

    value: Any
    values: int = 1
    characters: int = 0
    height: int = 0


class _Builder:
    def __init__(self, document: Document, stream: Iterator[Any]) -> None:
        self.document = document
        self._stream = stream
        self._reached: Position = (1, 1)
        self._anchors: dict[str, _Built] = {}
        self._aliased_values = self._aliased_characters = 0

    def build(self) -> None:
        self._next()  # the start of the stream
        if isinstance(self._next(), events.StreamEndEvent):
            self.stop((), "the file is empty", (1, 1))
        root = self._next()
        self.document.positions[()] = self._reached
        self.document.value = self._node(root, ()).value
        self._next()  # the end of the document
        if not isinstance(self._next(), events.StreamEndEvent):
            self.stop((), "a second YAML document begins here, and a file holds only one", self._reached)

    def stop(self, path: Path, message: str, position: Position) -> NoReturn:
        self._report(path, message, position)
        raise PipelineError(self.document.errors) from None

    def _report(self, path: Path, message: str, position: Position) -> None:
        self.document.errors.append(Diagnostic(spell_path(path), message, self.document.file, *position))

    def _next(self) -> Any:
        try:
            event = next(self._stream)
        except (AssertionError, OverflowError, ValueError) as error:  # an unknown version; an escape past Unicode
            self.stop((), f"not valid YAML after this point: {error}", self._reached)
        self._reached = _position(event.start_mark)
        return event

    def _node(self, event: Any, path: Path) -> _Built:
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, path)
        self._anchors.pop(event.anchor, None)  # so that nothing can contain itself
        if isinstance(event, events.ScalarEvent):
            if event.value or event.style:  # a value left blank is marked where the next key begins
                self.document.scalar_positions[path] = self._reached
            built = _Built(self._scalar(event, path), characters=len(event.value))
        else:
            self._check_nesting(path, 1)
            is_mapping = isinstance(event, events.MappingStartEvent)
            if event.tag not in (None, "!", _TAG_PREFIX + ("map" if is_mapping else "seq")):
                self._refuse_tag(event.tag, path)
            built = self._mapping(path) if is_mapping else self._list(path)
        if event.anchor is not None:
            self._anchors[event.anchor] = built
        return built

    def _alias(self, anchor: str, path: Path) -> _Built:
        built = self._anchors.get(anchor)
        if built is None:
            self.stop(path, f"alias {anchor!r} names no anchor that is complete before it", self._reached)
        self._aliased_values += built.values
        self._aliased_characters += built.characters
        if self._aliased_values > MAX_ALIASED_VALUES or self._aliased_characters > MAX_ALIASED_CHARACTERS:
            limit = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS:,} characters"
            self.stop(path, f"aliases repeat more than the limit of {limit}", self._reached)
        self._check_nesting(path, built.height)
        return built

    def _check_nesting(self, path: Path, height: int) -> None:
        if len(path) + height > MAX_NESTING:
            self.stop(path[:4], f"nested deeper than the limit of {MAX_NESTING} levels", self._reached)

    def _list(self, path: Path) -> _Built:
        parts: list[_Built] = []
        while not isinstance(event := self._next(), events.SequenceEndEvent):
            item_path = (*path, len(parts))
            self.document.positions[item_path] = self._reached
            parts.append(self._node(event, item_path))
        return _gathered([part.value for part in parts], parts)

    def _mapping(self, path: Path) -> _Built:
        members: dict[str, Any] = {}
        parts: list[_Built] = []
        written: dict[str, Position] = {}
        while not isinstance(event := self._next(), events.MappingEndEvent):
            position = self._reached
            if not isinstance(event, events.ScalarEvent):
                self.stop(path, "a key must be text; quote a value that begins with '{' or '['", position)
            name = self._checked(event.value, path)
            if event.anchor is not None:
                self._anchors[event.anchor] = _Built(name, characters=len(name))
            member_path = (*path, name)
            if name in written:
                self._report(member_path, f"duplicate key, first written on line {written[name][0]}", position)
            written[name] = self.document.positions[member_path] = position
            part = self._node(self._next(), member_path)
            parts.append(part._replace(characters=part.characters + len(name)))
            if name == "<<" and not event.style:
                self._merge(members, part.value, member_path, position)
            else:
                members[name] = part.value
        return _gathered(members, parts)

    def _merge(self, members: dict[str, Any], merged: object, path: Path, position: Position) -> None:
        for source in merged if isinstance(merged, list) else [merged]:
            if isinstance(source, dict):
                members.update({name: value for name, value in source.items() if name not in members})
            else:
                self._report(path, "only mappings can be merged", position)

    def _scalar(self, event: Any, path: Path) -> Any:
        text, tag = event.value, event.tag
        if tag in ("!", _TAG_PREFIX + "str") or (tag is None and event.style):
            return self._checked(text, path)
        try:
            value = _resolve(text)
        except ValueError:  # more digits than Python converts
            self._report(path, "the integer does not fit in 64 bits; quote it", self._reached)
            return 0
        value = self._checked(value, path)
        if tag == _TAG_PREFIX + "float" and type(value) is int:
            return float(value)
        sort = float if isinstance(value, float) else type(value)
        if tag is not None and _TAG_TYPES.get(tag.removeprefix(_TAG_PREFIX)) is not sort:
            self._refuse_tag(tag, path)
        return value

    def _checked(self, value: object, path: Path) -> Any:
        if isinstance(value, str):
            if value.isascii():
                return value
            # JSON's spelling of an astral character, two escaped surrogates, is valid YAML.
            value = value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        try:
            return plain_value(value)
        except Refusal as refusal:
            self._report(path, refusal.cause, self._reached)
            return "?" if isinstance(value, str) else 1  # a stand-in that draws no second report

    def _refuse_tag(self, tag: str, path: Path) -> None:
        self._report(path, f"the tag {tag.replace(_TAG_PREFIX, '!!')!r} does not give a JSON value here", self._reached)


def _resolve(text: str) -> object:
    """The value of a scalar written without quotes."""
    if text in _WORDS:
        return _WORDS[text]
    number = text[0] in "+-.0123456789" and re.fullmatch(_NUMBER, text)
    if not number:
        return text
    if number["decimal"] or number["prefixed"]:
        return int(text, 10 if number["decimal"] else 0)
    return read_decimal(text.removeprefix("+")) if number["float"] else float(text.replace(".", ""))


def _gathered(value: object, parts: list[_Built]) -> _Built:
    return _Built(
        value,
        1 + sum(part.values for part in parts),
        sum(part.characters for part in parts),
        1 + max((part.height for part in parts), default=0),
    )


def _position(mark: Any) -> Position:
    return mark.line + 1, mark.column + 1


def _position_after(text: str) -> Position:
    return text.count("\n") + 1, len(text) - text.rfind("\n")
