"""Fills `nest_fast` and `nest_fast.reference` with the names in `__init__.pyi`, each when it is first used."""

from __future__ import annotations

import os
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from .protocol import Core

VERSION = "0.2.0"
NAMESPACES = {"compiled": "nest_fast", "reference": "nest_fast.reference"}


def furnish(namespace: dict[str, Any], engine: str) -> None:
    namespace["__getattr__"] = partial(_resolve, namespace, engine)
    namespace["__dir__"] = lambda: [*_homes(), "__version__"]
    namespace["__version__"] = VERSION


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


@cache
def _homes() -> dict[str, str]:
    """For each public name, the module that has it, or "CoreBound"."""
    with open(os.path.join(os.path.dirname(__file__), "__init__.pyi"), encoding="utf-8") as stub:
        lines = [line.split() for line in stub]
    imported = {words[5]: words[1] for words in lines if words[2::2] == ["import", "as"]}
    return imported | {words[0]: "CoreBound" for words in lines if words[1:2] == ["="]}


def _resolve(namespace: dict[str, Any], engine: str, name: str) -> Any:
    def find(name: str) -> Any:
        return namespace.get(name) or _resolve(namespace, engine, name)

    def bound(base: type, **members: object) -> type:
        """It claims the namespace as its module, so it pickles by name."""
        members |= {"__module__": namespace["__name__"], "__doc__": base.__doc__, "__slots__": ()}
        return type(name, (base,), members)

    value: Any
    if name == "__all__":
        value = sorted(_homes())
    elif name == "_CoreBound":
        value = bound(
            import_module("nest_fast.core_bound").CoreBound, core=load_core(engine), namespace=namespace["__name__"]
        )
    elif (home := _homes().get(name)) is None:
        raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
    elif home == "CoreBound":
        value = getattr(find("_CoreBound"), name)
    elif home in ("._core", ".protocol"):  # signatures speak of the protocol, and at run time that is a core
        value = getattr(load_core(engine), name)
    else:
        value = getattr(import_module(home, "nest_fast"), name)
        if name == "Machine":
            value = bound(value, core=load_core(engine))
        elif name.endswith("Session"):
            value = bound(value, machine_class=find("Machine"))
    return namespace.setdefault(name, value)  # two threads must end up with one class
