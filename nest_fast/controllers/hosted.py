"""`hosted`: what a function declares about how it may be called (ruling 35)."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from inspect import iscoroutinefunction
from threading import TIMEOUT_MAX
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])


class Policy(NamedTuple):
    retries: int = 0
    timeout: float | None = None  # of one attempt, in seconds
    pure: bool = False


@overload
def hosted(function: Function, *, retries: int = 0, timeout: float | None = None, pure: bool = False) -> Function: ...
@overload
def hosted(*, retries: int = 0, timeout: float | None = None, pure: bool = False) -> Callable[[Function], Function]: ...
def hosted(function: Any = ..., *, retries: int = 0, timeout: float | None = None, pure: bool = False) -> Any:
    """Tell a `FunctionHost` how to call `function`. A direct call is still one plain call.

    It is tried up to `retries` more times after an exception other than `ServiceError`, or after `timeout`
    seconds. A `pure` function has no effects. Either of `retries` and `pure` declares it safe to repeat.
    """
    if type(retries) is not int or retries < 0:
        raise ValueError(f"retries must be a whole number, 0 or more, not {retries!r}")
    if timeout is not None and (type(timeout) not in (int, float) or not 0 < timeout < TIMEOUT_MAX):
        raise ValueError(f"timeout must be a positive number of seconds or None, not {timeout!r}")
    if type(pure) is not bool:
        raise ValueError(f"pure must be True or False, not {pure!r}")
    policy = Policy(retries, timeout, pure)
    return partial(Hosted, policy=policy) if function is ... else Hosted(function, policy)


class Hosted:
    """A function with its policy. The function itself is left alone, since it may be hosted twice."""

    def __init__(self, function: Callable[..., Any], policy: Policy) -> None:
        if not callable(function):
            raise TypeError(f"hosted takes a function, and its options by name, not {function!r}")
        update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self.nest_policy = policy

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None or type(self.__wrapped__) is not FunctionType else MethodType(self, instance)

    def __getstate__(self) -> dict[str, Any]:
        """A function pickles by its name. Where a decorator gave that name to us, point it one step further."""
        function, module = self.__wrapped__, sys.modules.get(self.__module__)
        if type(function) is FunctionType and getattr(module, function.__name__, None) is self:
            function.__qualname__ = f"{function.__name__}.__wrapped__"
        return vars(self)

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self.nest_policy._asdict().items())
        return f"hosted({self.__wrapped__!r}, {options})"


def policy_of(function: object) -> Policy:
    """Also through `functools.partial`, a bound method, and a further decorator that uses `functools.wraps`."""
    policy = getattr(function, "nest_policy", None)
    if isinstance(policy, Policy):
        return policy
    return policy_of(function.func) if isinstance(function, partial) else Policy()


def is_async(function: object) -> bool:
    match function:
        case Hosted(__wrapped__=inner) | partial(func=inner) | MethodType(__func__=inner):
            return is_async(inner)
    return iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)
