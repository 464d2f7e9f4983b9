"""Where the wave meets the world: claimed tuples go out to their controllers, and answers come back."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any, TypeAlias

from ..controllers.protocol import LOG_IDENTITY
from ..errors import Defect, EmissionError
from ..rules.answers import INTENTIONS, miscorrelation
from ..rules.defects import raised
from ..rules.envelope import emissions_of
from .routing import Routing as Routing
from .routing import name_of

if TYPE_CHECKING:
    from ..controllers.protocol import Controller
    from ..protocol import Claim, Engine, WaveTuple
    from ..store.store import Store

# One tuple for one controller. An intention that is discharged again has no claim.
Discharge: TypeAlias = "tuple[Claim | None, WaveTuple, Controller]"
Launch: TypeAlias = "tuple[Discharge, Awaitable[Any]]"  # one whose controller has returned an awaitable


class Membrane:
    """Hands claimed tuples to their controllers in log order, each at most once. It never waits: a scheduler does."""

    __slots__ = ("_identity", "arrived", "backlog", "engine", "in_flight", "repeats", "routing", "store")

    def __init__(self, routing: Routing, engine: Engine, store: Store | None) -> None:
        self.routing = routing
        self.engine = engine
        self.store = store
        self.backlog: deque[Discharge] = deque()  # swept, but not yet started
        self.in_flight: dict[object, Discharge] = {}  # in a scheduler's hands, by its own handle for each
        self.arrived: deque[tuple[Discharge, Any]] = deque()  # answered, but not yet committed
        self.repeats: set[int] = set()  # offsets that a resume discharges again by itself (ruling 35)
        self._identity = ""

    @property
    def idle(self) -> bool:
        return not (self.engine.pending or self.backlog or self.arrived or self.in_flight)

    def identity(self) -> str:
        """What tells this log from every other."""
        if not self._identity:
            from ..store.identity import new_identity

            self._identity = self.store.identity if self.store else new_identity()
        return self._identity

    def take(self) -> Discharge | None:
        while self.backlog:
            discharge = self.backlog.popleft()
            if discharge[0] is None or not discharge[0].dropped:
                return discharge
        while (claim := self.engine.next_claim()) is not None:
            tuple_ = claim.tuple
            if takers := self.routing.takers(tuple_):
                if len(takers) > 1:
                    self.backlog.extend((claim, tuple_, controller) for controller in takers[1:])
                return claim, tuple_, takers[0]
        return None

    def awaits_sync(self, discharge: Discharge) -> bool:
        """No effect may happen that a crash could leave without its intention on the log."""
        return self.store is not None and discharge[1].offset >= self.store.acknowledged and not is_pure(discharge)

    def settle(self) -> Launch | None:
        """Discharge and commit until nothing is left, or a controller returns an awaitable."""
        token = LOG_IDENTITY.set(self.identity) if self.routing.needs_log_identity else None
        try:
            while self.arrived:
                self.commit(*self.arrived.popleft())
            while (self.engine.pending or self.backlog) and (discharge := self.take()) is not None:
                if self.store is not None and self.awaits_sync(discharge):
                    self.backlog.appendleft(discharge)  # where it stays if the flush is interrupted
                    self.store.flush()
                    continue
                try:
                    try:
                        answer = discharge[2].discharge(discharge[1])
                    except Exception as error:
                        raise failed(discharge, error) from error
                    if type(answer) is not list and isinstance(answer, Awaitable):
                        return discharge, answer
                    self.commit(discharge, answer)
                except Defect as defect:
                    if not self.contains(discharge, defect):
                        raise
            return None
        finally:
            if token is not None:
                LOG_IDENTITY.reset(token)

    def commit(self, discharge: Discharge, answer: Any, at: int | None = None) -> None:
        """Check an answer, and make it the seeds of a run. With deadlines, `at` defaults to its intention's time."""
        claim, tuple_, _ = discharge
        length = -1
        try:
            if type(answer) is not list:
                answer = _listed(discharge, answer)
            if cause := claim.miscorrelation(answer) if claim else miscorrelation(tuple_, answer):
                raise Defect(f"{_label(discharge)} gave a wrong answer: {cause}")
            length = self.engine.log.stop
            if claim is None:
                self.engine.run(answer, tuple_.at if at is None and self.engine.has_deadlines else at)
            else:
                self.engine.answer(claim, answer, at)
        except EmissionError as error:
            raise Defect(f"{_label(discharge)} gave an invalid answer: {error}") from error
        except KeyboardInterrupt:
            if type(answer) is list and length in (-1, self.engine.log.stop):
                self.arrived.appendleft((discharge, answer))
            raise

    def contains(self, discharge: Discharge, error: BaseException) -> bool:
        """Make a defect in an unasked repeat a fault of its key, or it would end every resume at the same place."""
        if not (isinstance(error, Defect) and discharge[1].offset in self.repeats):
            return False
        error.key, error.offset = discharge[1].key, discharge[1].offset
        self.engine.faults.append(error)
        return True

    def sweep(self) -> None:
        """Move every claim into the backlog."""
        self.backlog = deque(iter(self.take, None))


def is_pure(discharge: Discharge) -> bool:
    test = getattr(discharge[2], "is_pure", None)
    return bool(test and test(discharge[1]))


def failed(discharge: Discharge, error: BaseException) -> Defect:
    cause = str(error) if isinstance(error, Defect) else raised(error)
    defect = Defect(f"{_label(discharge)} failed: {cause}")
    defect.__cause__ = error
    return defect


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
    return f"{name_of(controller)}, discharging {what} at offset {tuple_.offset},"
