"""One assembly of engine, membrane and store (Volume 08)."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..errors import NestError, UsageError
from ..limits import DEFAULT_LOOP_LIMIT
from ..rules.defects import already_running

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..protocol import (
        Core,
        Emission,
        Engine,
        Integrator,
        Log,
        LogView,
        ProcessorLike,
        Strategy,
        StrPath,
        WaveTuple,
    )
    from ..store.opening import Recovery
    from ..store.store import Store
    from .membrane import Launch, Membrane, Unanswered
    from .private_loop import PrivateLoop

Progress = Callable[[int, int], object]  # (facts done, facts in all)

FEED_SLICE = 16_384  # facts between two reports of progress, and two handovers to the store
FEED_IN_FLIGHT = 256  # the bound of `feed` when none is given
_UNSTORED = nullcontext()


class Machine:
    """A log, the topology registered on it, and the controllers that answer its intentions.

    `store` is a new file that keeps the log; `sync=False` leaves syncing it to the system. With `resume`,
    a log that is there is carried on: `recovery` says what was found, and `unanswered` what becomes of it.
    If another machine has the log, `wait` is how many seconds to wait for it; True is for ever.
    `max_in_flight` bounds asynchronous discharges: by default `feed` has 256 at once, and `settle` all.
    """

    core: ClassVar[Core]

    __slots__ = (
        "__weakref__",
        "_barred",
        "_loop",
        "engine",
        "max_in_flight",
        "membrane",
        "pipeline",
        "recovery",
        "store",
    )

    def __init__(
        self,
        pipeline: Pipeline | None = None,
        *,
        controllers: Iterable[Controller] = (),
        store: StrPath | None = None,
        processors: Sequence[ProcessorLike] = (),
        strategies: Mapping[str, Strategy] | None = None,
        integrator: Integrator | None = None,
        loop_limit: int = DEFAULT_LOOP_LIMIT,
        sync: bool = True,
        max_in_flight: int | None = None,
        resume: bool = False,
        wait: float = 0,
        unanswered: Unanswered = "keep",
    ) -> None:
        if max_in_flight is not None and max_in_flight < 1:
            raise ValueError(f"max_in_flight must be at least 1, not {max_in_flight}")
        if type(loop_limit) is not int or loop_limit < 0:
            raise ValueError(f"loop_limit must be an integer, 0 or more, not {loop_limit!r}")
        programme = routing = None
        if pipeline is not None:
            try:
                programme = pipeline.programme(self.core)
            except AttributeError:
                raise TypeError(f"expected what load_pipeline returns, not {type(pipeline).__name__}") from None
            if pipeline.strategies:
                strategies = {**pipeline.strategies, **(strategies or {})}
        if controllers:
            from . import membrane

            routing = membrane.Routing(controllers)
        claims = routing.by_type if routing else ()
        self.store: Store | None = None
        self.recovery: Recovery | None = None
        self.engine: Engine
        if store is None:
            if resume:
                raise ValueError("resume needs the store that is to be carried on")
            self.engine = self.core.Engine(programme, processors, strategies, integrator, claims, loop_limit)
        else:
            from ..store.opening import Opening

            with Opening(self.core, store, pipeline, resume=resume, wait=wait) as opening:
                scratch, history = opening.files.scratch, opening.history
                self.engine = self.core.Engine(
                    programme, processors, strategies, integrator, claims, loop_limit, scratch, history
                )
                self.store, self.recovery = opening.finish(self.engine, sync=sync)
        self.pipeline = pipeline
        self.max_in_flight = max_in_flight
        # None, so that a machine with no controller pays for none.
        self.membrane = membrane.Membrane(routing, self.engine, self.store) if routing else None
        self._loop: PrivateLoop | None = None
        # The latch: why no call may enter now. The interpreter neither switches threads nor delivers
        # Ctrl-C between testing it, setting it and entering `try`, whereas it can after acquiring a lock.
        self._barred: Callable[[], NestError] | None = None
        if unanswered != "keep":
            with self._closed_on_error():
                self.decide(unanswered)

    @classmethod
    def resume(cls, path: StrPath, pipeline: Pipeline | None = None, **options: Any) -> Self:
        """Carry on a stored log, which must exist, and settle what `unanswered="discharge"` starts again.

        `options` are those of a new machine. No other controller is called for what is on the log.
        """
        os.stat(path)
        machine = cls(pipeline, store=path, resume=True, **options)
        if options.get("unanswered") == "discharge":
            with machine._closed_on_error():
                machine.settle()
        return machine

    @property
    def log(self) -> Log:
        return self.engine.log

    @property
    def controllers(self) -> tuple[Controller, ...]:
        return self.membrane.routing.controllers if self.membrane else ()

    @property
    def quiescent(self) -> bool:
        """Every committed tuple has been propagated."""
        return self.engine.quiescent

    @property
    def settled(self) -> bool:
        """Quiescent, with no discharge in flight or still to be started."""
        idle = self.membrane is None or self.membrane.idle
        return idle and self.engine.quiescent and self._barred is not already_running

    @property
    def unanswered(self) -> list[WaveTuple]:
        """The intentions on the log that have no terminal answer."""
        log = self.log
        return [log[offset] for offset in self.engine.unanswered()]

    def run(self, seeds: Iterable[Emission] = ()) -> LogView:
        """Commit all the seeds or none, and propagate them. Claims wait for the next settle."""
        if self._barred is not None:
            raise self._barred()
        self._barred = already_running
        try:
            if self.store is None:
                return self.engine.run(seeds)
            with self.store:
                return self.engine.run(seeds)
        finally:
            self._barred = None

    def settle(self, seeds: Iterable[Emission] = ()) -> LogView:
        """Run, then discharge every claim and run its answer, until nothing is in flight."""
        if self._barred is not None:
            raise self._barred()
        self._barred = already_running
        try:
            if self.store is None:
                new = self.engine.run(seeds)
                return new if self.membrane is None else self._discharge(self.membrane, new)
            with self.store:
                new = self.engine.run(seeds)
                return new if self.membrane is None else self._discharge(self.membrane, new)
        finally:
            self._barred = None

    async def asettle(self, seeds: Iterable[Emission] = ()) -> LogView:
        """As `settle`, with asynchronous discharges on the caller's event loop."""
        if self._barred is not None:
            raise self._barred()
        self._barred = already_running
        try:
            with self._stored():
                new = self.engine.run(seeds)
                if self.membrane is None:
                    return new
                start = self.log.stop - len(new)
                if launch := self.membrane.settle():
                    from .settling import Settling

                    await Settling(self.membrane, self.max_in_flight or sys.maxsize).settle(launch)
                return self.log[start:]
        finally:
            self._barred = None

    def feed(self, facts: Iterable[Emission], progress: Progress | None = None) -> LogView:
        """Check all the facts, then commit the log that settling each in turn would give.

        Only asynchronous answers overlap later facts.
        """
        if self._barred is not None:
            raise self._barred()
        self._barred = already_running
        try:
            with self._stored():
                return self._feed(facts, progress)
        finally:
            self._barred = None

    def discharge_again(self, intentions: Iterable[WaveTuple] | None = None) -> None:
        """Let the next settle discharge these unanswered intentions, or all. Their effects may happen twice."""
        membrane = self._unbarred_membrane()
        membrane.requeue(membrane.abandoned(intentions))

    def fail_unanswered(
        self, intentions: Iterable[WaveTuple] | None = None, reason: str = "abandoned with its outcome unknown"
    ) -> LogView:
        """Commit a failure fact for each of these unanswered intentions, or for all."""
        from ..controllers.publication import failure

        abandoned = self._unbarred_membrane().abandoned(intentions)
        return self.run([fact for intention in abandoned for fact in failure(intention, reason)])

    def decide(self, unanswered: Unanswered) -> None:
        """Apply one policy to every unanswered intention."""
        from .membrane import check_policy

        check_policy(unanswered)
        if unanswered == "fail":
            self.fail_unanswered()
        elif unanswered == "discharge":
            self.discharge_again()

    def lend(self, refusal: Callable[[], NestError]) -> Membrane:
        """Let a session's scheduler drive the membrane. Every call is refused with `refusal` until `take_back`."""
        membrane = self._unbarred_membrane()
        self._barred = refusal
        return membrane

    def take_back(self) -> None:
        self._barred = None

    def close(self) -> None:
        """Finish the store and release its lock. The log stays readable."""
        if self._barred is _closed:
            return
        if self._barred is not None:
            raise self._barred()
        self._barred = _closed
        try:
            if self.store is not None:
                self.store.close(settled=self.settled)
        finally:
            if self._loop is not None:
                self._loop.close(self.controllers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and self.store is not None:
            self.store.note_ending(error)
        self.close()

    def __repr__(self) -> str:
        pipeline = f" of {self.pipeline.id!r}" if self.pipeline else ""
        return f"<{'closed ' if self._barred is _closed else ''}Machine{pipeline}, {len(self.log):,} tuples>"

    def _unbarred_membrane(self) -> Membrane:
        from .membrane import Membrane, Routing

        if self._barred is not None:
            raise self._barred()
        return self.membrane or Membrane(Routing(()), self.engine, self.store)

    @contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _stored(self) -> AbstractContextManager[None]:
        return self.store or _UNSTORED

    def _discharge(self, membrane: Membrane, new: LogView) -> LogView:
        if not (self.engine.pending or membrane.backlog or membrane.arrived):
            return new
        log = self.engine.log
        start = log.stop - len(new)
        if launch := membrane.settle():
            self._settle_privately(membrane, self.max_in_flight or sys.maxsize, launch, None)
        return log[start:]

    def _feed(self, facts: Iterable[Emission], progress: Progress | None) -> LogView:
        engine, membrane, store = self.engine, self.membrane, self.store
        start = self.log.stop
        feed = engine.stage(facts)
        total = feed.remaining

        def advance() -> bool:
            if not feed.remaining:
                return False
            engine.advance(feed, FEED_SLICE)
            if store is not None:
                store.write_behind()
            if progress is not None:
                progress(total - feed.remaining, total)
            return True

        if not total:
            engine.run(())
        more = True
        try:
            while more:
                more = advance()
                if membrane is not None and (launch := membrane.settle()):
                    self._settle_privately(membrane, self.max_in_flight or FEED_IN_FLIGHT, launch, advance)
        except BaseException as error:
            if feed.remaining:
                error.add_note(f"the first {total - feed.remaining:,} of {total:,} facts were fed, and no more")
            raise
        return self.log[start:]

    def _settle_privately(
        self, membrane: Membrane, bound: int, launch: Launch, advance: Callable[[], bool] | None
    ) -> None:
        from .private_loop import PrivateLoop
        from .settling import Settling

        self._loop = self._loop or PrivateLoop()
        self._loop.run(Settling(membrane, bound).settle(launch, advance))


def _closed() -> UsageError:
    return UsageError("the machine is closed; its log can still be read")
