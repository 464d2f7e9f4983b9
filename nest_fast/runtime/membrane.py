"""Where the wave meets the world: which controller takes a tuple, and how its answer comes back."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ..controllers.protocol import LOG_IDENTITY
from ..errors import Defect, EmissionError
from ..rules.answers import INTENTIONS, miscorrelation
from ..rules.envelope import emissions_of

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..protocol import Claim, Engine, WaveTuple
    from ..store.store import Store
    from .waves import PrivateLoop

# One tuple for one controller. An intention that is discharged again has no claim.
Discharge: TypeAlias = "tuple[Claim | None, WaveTuple, Controller]"
Launch: TypeAlias = "tuple[Discharge, Awaitable[Any]]"


class Routes:
    """The claims of an assembly's controllers, of which only one may answer any intention."""

    __slots__ = ("_by_instruction", "by_type", "controllers", "needs_log_identity")

    def __init__(self, controllers: Iterable[Controller]) -> None:
        self.controllers = tuple(controllers)
        self.needs_log_identity = any(getattr(each, "needs_log_identity", True) for each in self.controllers)
        self.by_type: dict[str, list[Controller]] = {}  # an empty list: look at the instruction
        self._by_instruction: dict[str, list[Controller]] = {}
        for controller in self.controllers:
            for fact_type in _claims_of(controller):
                self._add(controller, fact_type)

    def _add(self, controller: Controller, fact_type: str) -> None:
        takers = self.by_type.setdefault(fact_type, [])
        instructions = getattr(controller, "instructions", None) if fact_type == "service.request" else None
        if takers and fact_type in INTENTIONS:
            raise _overlap(takers[0], controller, fact_type)
        if instructions is None:
            if fact_type == "service.request" and self._by_instruction:
                instruction, (rival,) = next(iter(self._by_instruction.items()))
                raise _overlap(rival, controller, f"the instruction {instruction!r}")
            takers.append(controller)
            return
        for instruction in dict.fromkeys(instructions):
            if instruction in self._by_instruction:
                raise _overlap(self._by_instruction[instruction][0], controller, f"the instruction {instruction!r}")
            self._by_instruction[instruction] = [controller]

    def takers(self, claimed: Any) -> Sequence[Controller]:
        try:
            return self.by_type[claimed.fact_type] or self._by_instruction[claimed.data["instruction"]]
        except (KeyError, TypeError):
            return ()

    def answers(self, instruction: str) -> bool:
        return bool(self.by_type.get("service.request")) or instruction in self._by_instruction


def unanswerable(pipeline: Pipeline, controllers: Iterable[Controller]) -> list[str]:
    """The intentions that the pipeline can project and none of the controllers would answer, in words."""
    routes = Routes(controllers)
    missing = [f"the instruction {each!r}" for each in pipeline.instructions if not routes.answers(each)]
    if pipeline.winds_through_world and "inference.request" not in routes.by_type:
        missing.append("inference.request")
    return missing


class Membrane:
    """Hands claimed tuples to their controllers in log order, each at most once."""

    __slots__ = ("_engine", "_identity", "_log", "arrived", "backlog", "in_flight", "private_loop", "routes", "store")

    def __init__(self, routes: Routes, engine: Engine) -> None:
        self.routes = routes
        self.store: Store | None = None
        self.private_loop: PrivateLoop | None = None
        self.backlog: deque[Discharge] = deque()  # swept, but not yet started
        self.in_flight = 0  # of a session, which holds the machine between its discharges
        self.arrived: deque[tuple[Discharge, Any]] = deque()  # answered, but not yet committed
        self._engine = engine
        self._log = engine.log
        self._identity = ""

    def identity(self) -> str:
        """What tells this log from every other."""
        if not self._identity:
            from ..store.identity import new_identity

            self._identity = self.store.identity if self.store else new_identity()
        return self._identity

    def take(self) -> Discharge | None:
        if self.backlog:
            return self.backlog.popleft()
        while (claim := self._engine.next_claim()) is not None:
            tuple_ = claim.tuple
            if takers := self.routes.takers(tuple_):
                if len(takers) > 1:
                    self.backlog.extend((claim, tuple_, controller) for controller in takers[1:])
                return claim, tuple_, takers[0]
        return None

    def settle(self) -> Launch | None:
        """Discharge and commit until nothing is left, or a controller returns an awaitable."""
        token = LOG_IDENTITY.set(self.identity) if self.routes.needs_log_identity else None
        try:
            while self.arrived:
                self.commit(*self.arrived.popleft())
            while (self._engine.pending or self.backlog) and (discharge := self.take()) is not None:
                _, tuple_, controller = discharge
                if self.store is not None and tuple_.offset >= self.store.acknowledged:
                    self.backlog.appendleft(discharge)  # where it stays if the flush is interrupted
                    self.store.flush()
                    continue
                try:
                    answer = controller.discharge(tuple_)
                except Exception as error:
                    raise failed(discharge, error) from error
                if type(answer) is not list and isinstance(answer, Awaitable):
                    return discharge, answer
                self.commit(discharge, answer)
            return None
        finally:
            if token is not None:
                LOG_IDENTITY.reset(token)

    def commit(self, discharge: Discharge, answer: Any) -> None:
        """Check an answer, and make it the seeds of a run."""
        claim, tuple_, _ = discharge
        length = -1
        try:
            if type(answer) is not list:
                answer = _listed(discharge, answer)
            if cause := claim.miscorrelation(answer) if claim else miscorrelation(tuple_, answer):
                raise Defect(f"{_label(discharge)} gave a wrong answer: {cause}")
            length = len(self._log)
            if claim is None:
                self._engine.run(answer)
            else:
                self._engine.answer(claim, answer)
        except EmissionError as error:
            raise Defect(f"{_label(discharge)} gave an invalid answer: {error}") from error
        except KeyboardInterrupt:
            if type(answer) is list and length in (-1, len(self._log)):
                self.arrived.appendleft((discharge, answer))
            raise

    def sweep(self) -> set[int]:
        """Move every claim into the backlog, and return the offsets that are still to be answered here."""
        self.backlog = deque(iter(self.take, None))
        return {discharge[1].offset for discharge in (*self.backlog, *(each for each, _ in self.arrived))}

    def close(self) -> None:
        if self.private_loop is not None:
            self.private_loop.close(self.routes.controllers)


def failed(discharge: Discharge, error: BaseException) -> Defect:
    cause = str(error) if isinstance(error, Defect) else f"{type(error).__name__}: {error}"
    return Defect(f"{_label(discharge)} failed: {cause}")


def _listed(discharge: Discharge, answer: Any) -> list[Any]:
    emissions = emissions_of(answer)
    try:
        return list(emissions)
    except Exception as error:  # a generator does its work only now
        raise failed(discharge, error) from error


def _label(discharge: Discharge) -> str:
    _, tuple_, controller = discharge
    uid = tuple_.payload["data"].get("uid") if tuple_.fact_type in INTENTIONS else None
    what = tuple_.fact_type if uid is None else f"{tuple_.fact_type} {uid!r}"
    return f"{_name(controller)}, discharging {what} at offset {tuple_.offset},"


def _name(controller: object) -> str:
    return f"controller {getattr(controller, 'id', None) or type(controller).__name__!r}"


def _claims_of(controller: Controller) -> Iterable[str]:
    claims = getattr(controller, "claims", None)
    if isinstance(claims, Iterable) and not isinstance(claims, str) and hasattr(controller, "discharge"):
        fact_types = dict.fromkeys(claims)
        if all(isinstance(fact_type, str) for fact_type in fact_types):
            return fact_types
    raise Defect(f"{_name(controller)} needs `claims`, a collection of fact types, and a method `discharge`")


def _overlap(first: Controller, second: Controller, what: str) -> Defect:
    return Defect(f"{_name(first)} and {_name(second)} would both answer {what}; an intention has one controller")
