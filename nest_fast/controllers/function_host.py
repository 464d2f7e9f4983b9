"""A controller that answers service requests with Python functions."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from inspect import signature
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import ServiceError, UsageError
from ..rules.defects import in_words
from ..rules.failures import REPEATS
from ..rules.vocabulary import SERVICE_REQUEST
from .hosted import Policy, is_async, policy_of
from .protocol import LOG_IDENTITY
from .publication import InDoubt, failure, publish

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
        """32 hex digits that no other work of any log has. A resume keeps them, as does a retry of a call in doubt."""
        from hashlib import sha256

        # The whole line, since a log that is restored from a backup mints its later uids again for other work.
        return sha256(self.log_identity.encode() + _first_line(self.request)).hexdigest()[:32]


def _first_line(request: Any) -> bytes:
    """The line of the request that this one repeats, rebuilt from what it says of that; or else its own."""
    line: bytes = request.to_json()
    if (first := request.data.get(REPEATS)) is None:
        return line
    time = b',"at":%d' % first["at"] if "at" in first else b""
    head = line[: line.index(b',"payload":{')]  # a key's own quotes are escaped
    payload = b'{"factType":"service.request","data":%b%b}' % (first["data"].to_json(), time)
    return b'%b,"payload":%b,"offset":%d}' % (head, payload, first["offset"])


class _Service:
    __slots__ = ("function", "is_async", "is_guarded", "policy", "wants_intention")

    def __init__(self, instruction: object, function: object) -> None:
        if not isinstance(instruction, str):
            raise TypeError(f"an instruction is a string, not {instruction!r}")
        if not callable(function):
            raise TypeError(f"the function for {instruction!r} is not callable: it is a {type(function).__name__}")
        self.function: Callable[..., Any] = function
        self.wants_intention = _wants_intention(instruction, function)
        self.is_async = is_async(function)
        self.policy = policy_of(function)
        self.is_guarded = bool(self.policy.retries or self.policy.timeout)


class FunctionHost:
    """Calls the function that a request's `instruction` names, with a copy of the request's scope.

    A function may be plain or async. It returns a JSON object, or raises `ServiceError` for an
    expected failure. Any other exception is a defect, unless `hosted` has given the function retries.
    """

    id = "function-host"
    claims = (SERVICE_REQUEST,)

    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        if not isinstance(functions, Mapping):
            raise TypeError(f"FunctionHost takes a mapping of instructions to functions, not {functions!r}")
        self._services = {instruction: _Service(instruction, function) for instruction, function in functions.items()}
        self.instructions = frozenset(self._services)
        self.needs_log_identity = any(service.wants_intention for service in self._services.values())

    def is_async(self, intention: WaveTuple) -> bool:
        return self._service_of(intention).is_async

    def is_pure(self, intention: WaveTuple) -> bool:
        return self._service_of(intention).policy.pure

    def is_repeatable(self, intention: WaveTuple) -> bool:
        policy = self._service_of(intention).policy
        return policy.pure or policy.retries > 0

    def discharge(self, intention: WaveTuple) -> list[Emission] | Awaitable[list[Emission]]:
        request: Any = intention.data
        service, scope = self._services[request["instruction"]], request["scope"]
        function = service.function
        if service.wants_intention:
            function = partial(function, intention=_told(intention))
        if service.is_guarded:
            return _attempt(intention, partial(_call_on_a_copy, function, scope), service.is_async, service.policy)
        if service.is_async:
            return _answer_later(intention, function, scope.to_dict())
        try:
            result = function(scope.to_dict())
        except ServiceError as error:
            return _failed(intention, error)
        if type(result) is not dict and isinstance(result, Awaitable):
            return _answer_later(intention, _itself, result)
        return publish(intention, result)

    def _service_of(self, intention: WaveTuple) -> _Service:
        request: Any = intention.data
        return self._services[request["instruction"]]

    def __repr__(self) -> str:
        return f"FunctionHost({sorted(self.instructions)})"


def _wants_intention(instruction: str, function: Callable[..., Any]) -> bool:
    try:
        parameters = signature(function)
    except ValueError:  # some built-in functions have no signature
        return False
    wants_intention = "intention" in list(parameters.parameters)[1:]
    try:
        parameters.bind({}, **({"intention": None} if wants_intention else {}))
    except TypeError as error:
        raise TypeError(
            f"the function for {instruction!r} must take (scope) or (scope, intention), but: {error}"
        ) from None
    return wants_intention


def _told(intention: WaveTuple) -> Intention:
    identify = LOG_IDENTITY.get(None)
    if identify is None:
        raise UsageError("a function that takes its intention can be discharged only by a machine")
    request: Any = intention.data
    return Intention(intention.key, request["uid"], request["bindId"], identify(), intention)


def _attempt(
    intention: WaveTuple, call: Callable[[], Any], is_async: bool, policy: Policy
) -> list[Emission] | Awaitable[list[Emission]]:
    from .attempts import Attempts

    attempts = Attempts(intention, call, policy)
    try:
        result = None if is_async else attempts.run()
    except ServiceError as error:
        return _failed(intention, error)
    if is_async or isinstance(result, Awaitable):
        return _answer_later(intention, attempts.run_async, result)
    return publish(intention, result)


def _call_on_a_copy(function: Callable[..., Any], scope: Any) -> Any:
    return function(scope.to_dict())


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
    return failure(intention, in_words(error), in_doubt=isinstance(error, InDoubt))
