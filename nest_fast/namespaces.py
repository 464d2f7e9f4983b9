"""The public names of `nest_fast` and `nest_fast.reference`, each imported when it is first used."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from types import ModuleType

    from .protocol import Core

VERSION = "0.1.0"
NAMESPACES = {"compiled": "nest_fast", "reference": "nest_fast.reference"}

_OF_CORE = ("Array", "Facts", "Log", "LogView", "Record", "WaveTuple")
_OF_FUNCTIONS = ("load_pipeline", "read_log", "run_batch", "verify")
_MODULES = {
    "authoring.compiler": ("Input",),
    "authoring.pipeline": ("Pipeline",),
    "batch.report": ("BatchError", "BatchReport"),
    "rules.envelope": ("fact",),
    "errors": (
        "Defect",
        "Diagnostic",
        "EmissionError",
        "LogFormatError",
        "NestError",
        "PipelineError",
        "ServiceError",
        "UsageError",
    ),
    "io.writing": ("LogExistsError",),
    "controllers.chat": ("ChatController",),
    "controllers.function_host": ("FunctionHost", "Intention"),
    "controllers.protocol": ("Controller",),
    "controllers.record": ("load_controller",),
    "controllers.stub": ("InferenceStub",),
    "readings.digest": ("Digest", "digest"),
    "readings.growth": ("Growth", "growth"),
    "readings.summary": ("Summary", "summarize"),
    "readings.verify": ("Finding",),
    "runtime.machine": ("Machine",),
    "session.outcome": ("Outcome",),
    "session.session": ("Session", "SubmitTimeout"),
}
_SHARED = {name: module for module, names in _MODULES.items() for name in names}


def resolve(engine: str, name: str) -> Any:
    """Find a public name for one engine, and keep it in that engine's namespace."""
    namespace = sys.modules[NAMESPACES[engine]]
    if name in _OF_CORE:
        value = getattr(load_core(engine), name)
    elif name in _OF_FUNCTIONS:
        value = getattr(namespace._Functions, name)
    elif name == "_Functions":
        value = _subclass(namespace, name, _shared("core_bound", "Functions"), engine=engine, core=load_core(engine))
    elif name == "Machine":
        value = _subclass(namespace, name, _shared(_SHARED[name], name), core=load_core(engine))
    elif name == "Session":
        value = _subclass(namespace, name, _shared(_SHARED[name], name), machine_class=namespace.Machine)
    elif name in _SHARED:
        value = _shared(_SHARED[name], name)
    else:
        raise AttributeError(f"module {namespace.__name__!r} has no attribute {name!r}")
    return vars(namespace).setdefault(name, value)  # two threads must end up with one class


def load_core(engine: str) -> Core:
    """The core of the engine named "compiled" or "reference". One never stands in for the other."""
    module = "nest_fast._core" if engine == "compiled" else "nest_fast.reference.core"
    try:
        return cast("Core", import_module(module))
    except ModuleNotFoundError as error:
        if error.name != "nest_fast._core":
            raise
        raise ImportError(
            f"the compiled core of nest_fast is not built for this Python in {os.path.dirname(__file__)}. "
            "Build it with `make build` or `pip install -e .` in the checkout. If you installed a wheel, "
            "run from another folder: a checkout's nest_fast/ shadows it. The slow pure-Python twin needs "
            "no build: `from nest_fast import reference`, or `--engine reference`",
            name=module,
        ) from None


def _shared(module: str, name: str) -> Any:
    return getattr(import_module(f"nest_fast.{module}"), name)


def _subclass(namespace: ModuleType, name: str, base: type, **bound: object) -> type:
    """`base` bound to one core. It claims the namespace as its module, so it pickles by name."""
    return type(name, (base,), {"__module__": namespace.__name__, "__doc__": base.__doc__, "__slots__": (), **bound})
