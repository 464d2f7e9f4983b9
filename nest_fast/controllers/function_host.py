"""A controller that answers service requests with Python functions."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import ServiceError, UsageError
from .protocol import LOG_IDENTITY, SERVICE_REQUEST
from .publication import failure, publish

if TYPE_CHECKING:
    from ..protocol import Emission, WaveTuple


class Intention(NamedTuple):
    """What a hosted function is told of its request, if it has a parameter named `intention`."""

    key: str | None
    uid: str
    bind_id: str
    log_identity: str
    request: WaveTuple

    @property
    def idempotency_key(self) -> str:
        """32 hex digits that no other intention of any log has, and that a resume does not change."""
        from hashlib import sha256

        # The whole line, since a log that is restored from a backup mints its later uids again for other work.
        return sha256(self.log_identity.encode() + self.request.to_json()).hexdigest()[:32]


class FunctionHost:
    """Calls the function that a request's `instruction` names, with a copy of the request's scope.

    A function may be plain or async. It returns a JSON object, or raises `ServiceError` for an
    expected failure. Any other exception is a defect.
    """

    id = "function-host"
    claims = (SERVICE_REQUEST,)

    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        if not isinstance(functions, Mapping):
            raise TypeError(f"FunctionHost takes a mapping of instructions to functions, not {functions!r}")
        self._hosted = {instruction: _host(instruction, function) for instruction, function in functions.items()}
        self.instructions = frozenset(self._hosted)
        self.needs_log_identity = any(wants_intention for _, wants_intention, _ in self._hosted.values())

    def is_async(self, intention: WaveTuple) -> bool:
        request: Any = intention.data
        return self._hosted[request["instruction"]][2]

    def discharge(self, intention: WaveTuple) -> list[Emission] | Awaitable[list[Emission]]:
        request: Any = intention.data
        function, wants_intention, is_async = self._hosted[request["instruction"]]
        scope = request["scope"].to_dict()
        if wants_intention:
            function = _told(function, intention)
        if is_async:
            return _answer_later(intention, function, scope)
        try:
            result = function(scope)
        except ServiceError as error:
            return _failed(intention, error)
        if type(result) is not dict and isinstance(result, Awaitable):
            return _answer_later(intention, _itself, result)
        return publish(intention, result)

    def __repr__(self) -> str:
        return f"FunctionHost({sorted(self.instructions)})"


def _host(instruction: object, function: object) -> tuple[Callable[..., Any], bool, bool]:
    """The function, whether it wants its intention, and whether it is async."""
    from inspect import iscoroutinefunction, signature

    if not isinstance(instruction, str):
        raise TypeError(f"an instruction is a string, not {instruction!r}")
    if not callable(function):
        raise TypeError(f"the function for {instruction!r} is not callable: it is a {type(function).__name__}")
    try:
        parameters = signature(function)
    except ValueError:  # some built-in functions have no signature
        return function, False, False
    wants_intention = "intention" in list(parameters.parameters)[1:]
    try:
        parameters.bind({}, **({"intention": None} if wants_intention else {}))
    except TypeError as error:
        raise TypeError(
            f"the function for {instruction!r} must take (scope) or (scope, intention), but: {error}"
        ) from None
    return function, wants_intention, iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)


def _told(function: Callable[..., Any], intention: WaveTuple) -> Callable[..., Any]:
    identify = LOG_IDENTITY.get(None)
    if identify is None:
        raise UsageError("a function that takes its intention can be discharged only by a machine")
    request: Any = intention.data
    told = Intention(intention.key, request["uid"], request["bindId"], identify(), intention)
    return lambda scope: function(scope, intention=told)


def _itself(awaitable: object) -> object:
    return awaitable


async def _answer_later(intention: WaveTuple, start: Callable[[Any], Any], argument: object) -> list[Emission]:
    """Nothing is called until this is awaited, so a discharge that is dropped has had no effect."""
    try:
        result = await start(argument)
    except ServiceError as error:
        return _failed(intention, error)
    return publish(intention, result)


def _failed(intention: WaveTuple, error: ServiceError) -> list[Emission]:
    return failure(intention, str(error) or type(error).__name__)
