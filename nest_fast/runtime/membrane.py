"""Where the wave meets the world: claimed tuples go out to their controllers, and answers come back."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from ..controllers.protocol import LOG_IDENTITY
from ..errors import Defect, EmissionError, UsageError
from ..rules.answers import INTENTIONS, miscorrelation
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
Unanswered = Literal["keep", "discharge", "fail"]


class Membrane:
    """Hands claimed tuples to their controllers in log order, each at most once. It never waits: a scheduler does."""

    __slots__ = ("_identity", "arrived", "backlog", "engine", "in_flight", "repeats", "routing", "store", "unstarted")

    def __init__(self, routing: Routing, engine: Engine, store: Store | None) -> None:
        self.routing = routing
        self.engine = engine
        self.store = store
        self.backlog: deque[Discharge] = deque()  # swept, but not yet started
        self.in_flight: dict[object, Discharge] = {}  # in a scheduler's hands, by its own handle for each
        self.arrived: deque[tuple[Discharge, Any]] = deque()  # answered, but not yet committed
        self.repeats: set[int] = set()  # offsets that a resume discharges again by itself (ruling 35)
        self.unstarted: set[int] = set()  # offsets that an earlier machine left before it had called anything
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

    def never_started(self) -> list[int]:
        """The offsets of the backlog's intentions for which no controller has ever been called."""
        fresh = (each for claim, each, _ in self.backlog if claim is not None or each.offset in self.unstarted)
        return sorted(each.offset for each in fresh if each.fact_type in INTENTIONS)

    def take_up(self, offsets: Iterable[int]) -> None:
        """Queue intentions that were never started, as far as they have a controller."""
        intentions = [each for each in map(self.engine.log.__getitem__, offsets) if self.routing.takers(each)]
        self.unstarted = {each.offset for each in intentions}
        self.requeue(intentions)

    def repeat_what_is_safe(self) -> None:
        safe = [each for each in self.abandoned(None) if self._is_repeatable(each)]
        self.repeats.update(each.offset for each in safe)
        self.requeue(safe)

    def withdraw_repeats(self) -> None:
        self.backlog = deque(each for each in self.backlog if each[1].offset not in self.repeats)
        self.repeats.clear()

    def _is_repeatable(self, intention: WaveTuple) -> bool:
        tests = (getattr(taker, "is_repeatable", None) for taker in self.routing.takers(intention))
        return any(test and test(intention) for test in tests)

    def abandoned(self, chosen: Iterable[WaveTuple] | None) -> list[WaveTuple]:
        """The unanswered intentions, or those chosen of them, that nothing would take up by itself."""
        log = self.engine.log
        offsets = unanswered = set(self.engine.unanswered())
        if chosen is not None and (answered := (offsets := {each.offset for each in chosen}) - unanswered):
            raise UsageError(f"offset {min(answered)} holds no unanswered intention")
        self.sweep()
        under_way = (*self.backlog, *self.in_flight.values(), *(each for each, _ in self.arrived))
        return [log[offset] for offset in sorted(offsets - {discharge[1].offset for discharge in under_way})]

    def requeue(self, intentions: list[WaveTuple]) -> None:
        """Put intentions among the claims that wait, in log order."""
        for intention in intentions:
            if not self.routing.takers(intention):
                raise Defect(f"no controller answers the {intention.fact_type} at offset {intention.offset}")
        again = [(None, each, self.routing.takers(each)[0]) for each in intentions]
        self.backlog = deque(sorted([*again, *self.backlog], key=lambda discharge: discharge[1].offset))


def is_pure(discharge: Discharge) -> bool:
    test = getattr(discharge[2], "is_pure", None)
    return bool(test and test(discharge[1]))


def check_policy(unanswered: str | None) -> None:
    if unanswered is not None and unanswered not in get_args(Unanswered):
        raise ValueError(f"unanswered must be one of {', '.join(map(repr, get_args(Unanswered)))}, not {unanswered!r}")


def failed(discharge: Discharge, error: BaseException) -> Defect:
    cause = str(error) if isinstance(error, Defect) else f"{type(error).__name__}: {error}"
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
