"""The controllers that --functions, --controller and --stub ask for."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import UsageError
from .terminal import place_in_users_code

if TYPE_CHECKING:
    from types import ModuleType

    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller


class Wiring(NamedTuple):
    """Call it for fresh controllers. It holds only names, so a worker reads its own code and credentials."""

    instructions: tuple[str, ...]
    functions: str | None
    record: str | None
    stub: bool
    folder: str  # where the command was given

    @classmethod
    def of(cls, args: argparse.Namespace, pipeline: Pipeline) -> Wiring:
        return cls(tuple(pipeline.instructions), args.functions, args.controller, args.stub, os.getcwd())

    def __call__(self) -> list[Controller]:
        controllers: list[Controller] = []
        hosted: Mapping[str, Callable[..., Any]] = {}
        if self.functions:
            from ..controllers.function_host import FunctionHost

            hosted = _functions_of(_load_module(self.functions, self.folder), self.instructions)
            try:
                controllers.append(FunctionHost(hosted))
            except TypeError as error:
                raise UsageError(f"--functions {self.functions}: {error}") from None
        if self.record:
            from ..controllers.record import load_controller

            chat = load_controller(os.path.join(self.folder, self.record))
            if hosted and chat.instructions is None:
                chat.instructions = [each for each in self.instructions if each not in hosted]
            controllers.append(chat)
        if self.stub:
            from ..controllers.stub import InferenceStub

            controllers.append(InferenceStub())
        return controllers


def refuse_unanswerable(pipeline: Pipeline, controllers: list[Controller]) -> None:
    if not (pipeline.instructions or pipeline.winds_through_world):
        return
    from ..runtime.routing import unanswerable

    if missing := unanswerable(pipeline, controllers):
        raise UsageError(
            f"pipeline {pipeline.id!r} can project intentions that no controller answers:\n"
            + "".join(f"  {each}\n" for each in missing)
            + "--functions MODULE answers instructions, --stub answers inference.request offline, "
            "and --controller RECORD answers both with a chat model"
        )


def _functions_of(module: ModuleType, instructions: tuple[str, ...]) -> Mapping[str, Callable[..., Any]]:
    """Its mapping `FUNCTIONS`, or else its own public functions that an instruction names.

    What a module merely imports is not offered, so a pipeline cannot reach it, unless it is `hosted`.
    """
    from ..controllers.hosted import Hosted

    members = vars(module)
    if "FUNCTIONS" in members:
        return members["FUNCTIONS"]  # type: ignore[no-any-return]
    exported = {*members.get("__all__", ()), *(name for name in instructions if isinstance(members.get(name), Hosted))}
    return {
        name: members[name]
        for name in instructions
        if callable(members.get(name))
        and (name in exported or (name[0] != "_" and getattr(members[name], "__module__", None) == module.__name__))
    }


@cache
def _load_module(name: str, folder: str) -> ModuleType:
    """Import as `python FILE` or `python -m NAME` would, with the same folder first on the path."""
    path = os.path.join(folder, name)
    is_file = name.endswith(".py") or os.sep in name
    if is_file and not os.path.isfile(path):
        raise UsageError(f"--functions {name}: no such file")
    sys.path.insert(0, os.path.dirname(path) if is_file else folder)
    try:
        return _load_file(path) if is_file else import_module(name)
    except (Exception, SystemExit) as error:
        place = place_in_users_code(error)
        raise UsageError(f"--functions {name} cannot be imported: {type(error).__name__}: {error}{place}") from error


def _load_file(path: str) -> ModuleType:
    from importlib.machinery import SourceFileLoader
    from types import ModuleType

    name = os.path.splitext(os.path.basename(path))[0]
    while name in sys.modules or name in sys.stdlib_module_names:  # never stand in for another module
        name += "_"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    SourceFileLoader(name, path).exec_module(module)
    return module
