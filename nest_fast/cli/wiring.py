"""The controllers and the integrator that --functions, --controller, --integrator and --stub ask for."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import UsageError
from ..rules.defects import raised
from .terminal import place_in_users_code

if TYPE_CHECKING:
    from types import ModuleType

    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..protocol import Integrator


class Wiring(NamedTuple):
    """Call it for fresh controllers. It holds only names, so a worker reads its own code and credentials."""

    instructions: tuple[str, ...]
    functions: str | None
    record: str | None
    stub: bool
    folder: str  # where the command was given
    integrator: str | None = None  # MODULE:FUNCTION

    @classmethod
    def of(cls, args: argparse.Namespace, pipeline: Pipeline) -> Wiring:
        instructions = tuple(pipeline.instructions)
        return cls(instructions, args.functions, args.controller, args.stub, os.getcwd(), args.integrator)

    @property
    def runs_users_code(self) -> bool:
        return bool(self.functions or self.record or self.integrator)

    @property
    def chosen_integrator(self) -> Integrator | None:
        if self.integrator:
            return self._integrate
        if not self.stub:
            return None
        from .. import demo_integrator

        return demo_integrator

    def checked(self, pipeline: Pipeline) -> list[Controller]:
        """Fresh controllers, unless they or the integrator leave part of the pipeline with nothing to run it."""
        if self.integrator:
            _load_function(self.integrator, self.folder)
        elif not self.stub and (knots := pipeline.default_integrator_knots):
            raise UsageError(
                f"{', '.join(map(repr, knots))} can become ready only through an integrator. Give one with "
                "--integrator MODULE:FUNCTION, or choose the demonstration, which grades Russian keywords, with --stub"
            )
        controllers = self()
        _refuse_unanswerable(pipeline, controllers)
        return controllers

    def _integrate(self, texts: list[str]) -> Mapping[str, Any]:
        return _load_function(self.integrator, self.folder)(texts)

    def __call__(self) -> list[Controller]:
        controllers = _Controllers(self)
        hosted: Mapping[str, Callable[..., Any]] = {}
        if self.functions:
            from ..controllers.function_host import FunctionHost

            hosted = _functions_of(_load_module("--functions", self.functions, self.folder), self.instructions)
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


class _Controllers(list["Controller"]):
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring

    def widened(self, instructions: tuple[str, ...]) -> list[Controller]:
        """Fresh ones that also answer these, which only the open work of an earlier pipeline names."""
        return self._wiring._replace(instructions=self._wiring.instructions + instructions)()


def _refuse_unanswerable(pipeline: Pipeline, controllers: list[Controller]) -> None:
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
def _load_function(name: str, folder: str) -> Integrator:
    module, _, member = name.rpartition(":")
    function: Integrator | None = getattr(_load_module("--integrator", module, folder), member, None)
    if not callable(function):
        raise UsageError(f"--integrator {name}: {module} has no function {member!r}")
    return function


def _load_module(option: str, name: str, folder: str) -> ModuleType:
    """Import as `python FILE` or `python -m NAME` would, with the same folder first on the path."""
    path = os.path.normpath(os.path.join(folder, name))
    is_file = name.endswith(".py") or os.sep in name
    if is_file and not os.path.isfile(path):
        raise UsageError(f"{option} {name}: no such file")
    if (first := os.path.dirname(path) if is_file else folder) not in sys.path[:1]:
        sys.path.insert(0, first)
    try:
        return _load_file(path) if is_file else import_module(name)
    except (Exception, SystemExit) as error:
        place = place_in_users_code(error)
        raise UsageError(f"{option} {name} cannot be imported: {raised(error)}{place}") from error


@cache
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
