"""One assembly of engine, membrane and store (Volume 08)."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..errors import Defect, EmissionError, NestError, UsageError
from ..limits import DEFAULT_LOOP_LIMIT
from ..rules.defects import already_running, no_integrator
from ..rules.demo_grade import demo_integrator
from ..rules.indexing import checked_key
from ..rules.times import milliseconds
from . import leftovers
from .faults import reported
from .feeding import Feeding, FeedProgress
from .status import Status

if TYPE_CHECKING:
    from datetime import datetime
    from types import EllipsisType

    from ..authoring.pipeline import Pipeline
    from ..controllers.protocol import Controller
    from ..protocol import (
        Core,
        Emission,
        Engine,
        Feed,
        Integrator,
        Log,
        LogView,
        ProcessorLike,
        Strategy,
        StrPath,
        WaveTuple,
    )
    from ..store.archive import Archived
    from ..store.opening import Recovery
    from ..store.store import Store
    from .leftovers import Unanswered
    from .membrane import Launch, Membrane
    from .private_loop import PrivateLoop
    from .upgrading import Upgrade

FEED_IN_FLIGHT = 256  # the bound of `feed` when none is given
_UNSTORED = nullcontext()


class Machine:
    """A log, the topology registered on it, and the controllers that answer its intentions.

    `store` is a new file that keeps the log; `sync=False` leaves syncing it to the system. With `resume`,
    a log that is there is carried on: `recovery` says what was found, and `unanswered` what becomes of it.
    `upgrade` commits a changed pipeline to that log; "force" does so even if open work is stranded or may be repeated.
    `segments` makes the store a folder of files with `segment_bytes` of lines each; a resume converts one file.
    If another machine has the log, `wait` is how many seconds to wait for it; True is for ever.
    `max_in_flight` bounds each instruction's asynchronous discharges: by default 256 in `feed`, and none in `settle`.
    `scratch` is a folder for the part of the log that outgrows private memory; a store has one of its own.
    """

    core: ClassVar[Core]

    __slots__ = (
        "__weakref__",
        "_barred",
        "_faults",
        "_log",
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
        segments: bool = False,
        segment_bytes: int | None = None,
        max_in_flight: int | None = None,
        resume: bool = False,
        upgrade: Upgrade = False,
        wait: float = 0,
        unanswered: Unanswered | None = None,
        scratch: str | None = None,
    ) -> None:
        if max_in_flight is not None and max_in_flight < 1:
            raise ValueError(f"max_in_flight must be at least 1, not {max_in_flight}")
        if type(loop_limit) is not int or loop_limit < 0:
            raise ValueError(f"loop_limit must be an integer, 0 or more, not {loop_limit!r}")
        if upgrade and (upgrade not in (True, "force") or pipeline is None):
            raise ValueError(f'upgrade must be True or "force", and needs the new pipeline; found {upgrade!r}')
        programme = routing = None
        if pipeline is not None:
            try:
                programme = pipeline.programme(self.core)
            except AttributeError:
                raise TypeError(f"expected what load_pipeline returns, not {type(pipeline).__name__}") from None
            if pipeline.strategies:
                strategies = {**pipeline.strategies, **(strategies or {})}
            if pipeline.default_integrator_knots and integrator is None:
                raise no_integrator(pipeline.id, pipeline.default_integrator_knots)
        if integrator is demo_integrator:
            integrator = None  # the cores have it built in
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
            if segments or segment_bytes is not None:
                raise ValueError("segments need a store: the path of their folder")
            self.engine = self.core.Engine(programme, processors, strategies, integrator, claims, loop_limit, scratch)
        else:
            from ..store.opening import Opening
            from ..store.restoring import Assembly

            build = partial(self.core.Engine, programme, processors, strategies, integrator, claims, loop_limit)
            assembly = Assembly(self.core, build, processors)
            with Opening(assembly, store, pipeline, resume, wait, segments, segment_bytes) as opening:
                self.engine = opening.engine(scratch)
                if opening.history is not None and pipeline is not None:
                    from .upgrading import review

                    given = controllers if isinstance(controllers, list) else routing.controllers if routing else ()
                    wider = review(opening, self.engine, pipeline, upgrade, given, unanswered == "fail")
                    routing = routing if wider is given else membrane.Routing(wider)
                self.store, self.recovery = opening.finish(self.engine, sync=sync)
        self.pipeline = pipeline
        self._log: Log | None = None
        self.max_in_flight = max_in_flight
        # None, so that a machine with no controller pays for none.
        self.membrane = membrane.Membrane(routing, self.engine, self.store) if routing else None
        self._loop: PrivateLoop | None = None
        # The latch: why no call may enter now. The interpreter neither switches threads nor delivers
        # Ctrl-C between testing it, setting it and entering `try`, whereas it can after acquiring a lock.
        self._barred: Callable[[], NestError] | None = None
        self._faults = self.engine.faults
        if self.recovery is not None or unanswered is not None:
            with self._closed_on_error():
                self._recover(unanswered)

    @classmethod
    def resume(cls, path: StrPath, pipeline: Pipeline | None = None, **options: Any) -> Self:
        """Carry on a stored log, which must exist, and settle the intentions that are to be discharged again.

        `options` are those of a new machine. Inside a running event loop, repeats that `unanswered` did not ask
        for are left to the next settle or `Session`, since they may need that loop.
        """
        from ..io.segments import finish_conversion

        finish_conversion(os.fspath(path))
        os.stat(path)
        machine = cls(pipeline, store=path, resume=True, **options)
        asked = options.get("unanswered") == "discharge"
        if asked or (machine.membrane and machine.membrane.repeats and not _inside_a_loop()):
            with machine._closed_on_error():
                try:
                    machine.feed(())  # which takes each key's answers in order
                except Defect as defect:
                    if not defect.faults or machine.recovery is None or not machine.settled:
                        raise
                    machine.recovery.faults.extend(defect.faults)
        return machine

    @property
    def log(self) -> Log:
        """All of it. With a store, the engine may hold only its end, and the rest is read on demand."""
        if self._log is None and self.store is not None:
            self._log = self.store.whole_log(self.core)
        return self.engine.log if self._log is None else self._log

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
        log = self.engine.log
        return [log[offset] for offset in self.engine.unanswered()]

    def status(self, key: str | None) -> Status:
        """What is open on a key, from the live registers. An unknown key has nothing open, and stays unknown."""
        return Status(key, self.engine.state_of(checked_key(key)), self.engine.log)

    def run(self, seeds: Iterable[Emission] = ()) -> LogView:
        """Commit all the seeds or none, and propagate them. Claims wait for the next settle."""
        return self._call(self.engine.run, seeds)

    def settle(self, seeds: Iterable[Emission] = ()) -> LogView:
        """Run, then discharge every claim and run its answer, until nothing is in flight."""
        if self._barred is not None or self.store is not None:
            return self._call(self._settle, seeds)
        self._barred = already_running  # `_call`, less the store: one more frame is a tenth of a small call
        try:
            new = self.engine.run(seeds) if self.membrane is None else self._settle(seeds)
        except BaseException as error:
            self._end_badly(error)
            raise
        finally:
            self._barred = None
        if self._faults:
            raise reported(self._faults)
        return new

    async def asettle(self, seeds: Iterable[Emission] = ()) -> LogView:
        """As `settle`, with asynchronous discharges on the caller's event loop."""
        if self._barred is not None:
            raise self._barred()
        self._barred = already_running
        try:
            with self.store or _UNSTORED:
                if self.store is not None:
                    self.store.roll()
                start = self.engine.log.stop
                for _ in self._runs(seeds):
                    if self.membrane is not None and (launch := self.membrane.settle()):
                        from .settling import Settling

                        await Settling(self.membrane, self.max_in_flight or sys.maxsize).settle(launch)
                if self._faults:
                    raise reported(self._faults)
                return self.engine.log[start:]
        except BaseException as error:
            self._end_badly(error)
            raise
        finally:
            self._barred = None

    def feed(self, facts: Iterable[Emission], progress: FeedProgress | None = None) -> LogView:
        """Check all the facts, then give each key the history that settling each fact in turn would.

        A fact waits while its key has a discharge in flight, and other keys go ahead of it.
        What `read_facts` gave goes in time order, as on the command line.
        """

        def stage() -> Feed:
            in_time_order = getattr(facts, "in_time_order", None)
            return self.engine.stage(in_time_order() if in_time_order else facts)

        done = "facts were fed: each key's first, and no more"
        return self._call(lambda _: self._feed(stage, progress, done), ())

    def advance(self, when: int | datetime) -> LogView:
        """Pass every deadline up to and including a time, each key's in order, and settle each expiry.

        `when` is milliseconds since 1970 UTC, or an aware datetime. A key with nothing due is left as it is.
        """
        until, done = milliseconds(when), "keys with a deadline due were brought up to that time"
        return self._call(lambda _: self._feed(lambda: self._stage_time(until), None, done), (), rolls=False)

    def retry(self, key: str | EllipsisType | None = ...) -> LogView:
        """On one key or on all, discharge the unanswered intentions again, ask anew what failed, and settle.

        A call that may have worked keeps its idempotency key. With nothing to try, nothing is committed.
        """
        membrane = self._unbarred_membrane()

        def work(_: object) -> LogView:
            start = self.engine.log.stop
            self.engine.run(())  # what an interrupted call left may change what there is to try
            self.engine.run(leftovers.prepare_retry(membrane, key if key is ... else checked_key(key)))
            self._feed(lambda: self.engine.stage(()), None, "")  # which keeps each key's answers in order
            return self.engine.log[start:]

        return self._call(work, ())

    def discharge_again(self, intentions: Iterable[WaveTuple] | None = None) -> None:
        """Let the next settle discharge these unanswered intentions, or all. Their effects may happen twice."""
        membrane = self._unbarred_membrane()
        leftovers.requeue(membrane, leftovers.abandoned(membrane, intentions))

    def fail_unanswered(
        self, intentions: Iterable[WaveTuple] | None = None, reason: str = "abandoned with its outcome unknown"
    ) -> LogView:
        """Commit a failure fact for each of these unanswered intentions, or for all."""
        from ..controllers.publication import failure

        abandoned = leftovers.abandoned(self._unbarred_membrane(), intentions)
        return self.run([fact for intention in abandoned for fact in failure(intention, reason, in_doubt=True)])

    def decide(self, unanswered: Unanswered | None) -> None:
        """Apply one policy to every unanswered intention, in place of the repeats that a resume has queued."""
        leftovers.check_policy(unanswered)
        if unanswered is not None:
            leftovers.withdraw_repeats(self._unbarred_membrane())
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

    def archive(self, to: StrPath) -> Archived:
        """Take a checkpoint, and move the full segments that it covers to the folder `to`."""
        from ..store.archive import archive, segmented

        store = segmented(self.store)
        if self._barred is not _closed:
            self._call(lambda _: store.checkpoint(), (), rolls=False)  # type: ignore[arg-type, return-value]
        return archive(self.core, store.files.log, to)

    def close(self) -> None:
        """Finish the store and release its lock. The log stays readable."""
        if self._barred is _closed:
            return
        if self._barred is not None:
            raise self._barred()
        self._barred = _closed
        try:
            if self.store is not None:
                earlier = set(self.recovery.unstarted if self.recovery else ())
                unstarted = leftovers.never_started(self.membrane, earlier) if self.membrane else []
                self.store.close(settled=self.settled, unstarted=unstarted)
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
        return f"<{'closed ' if self._barred is _closed else ''}Machine{pipeline}, {self.engine.log.stop:,} tuples>"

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

    def _recover(self, unanswered: Unanswered | None) -> None:
        recovery, membrane = self.recovery, self.membrane
        if recovery is not None:
            recovery.faults[:], self._faults[:] = self._faults[:], []
            if membrane is not None:
                leftovers.take_up(membrane, recovery.unstarted, repeat=recovery.identity_kept)
        try:
            self.decide(unanswered)
        except Defect as defect:
            if not defect.faults or recovery is None:
                raise
            recovery.faults.extend(defect.faults)

    def _call(
        self, work: Callable[[Iterable[Emission]], LogView], emissions: Iterable[Emission], rolls: bool = True
    ) -> LogView:
        if self._barred is not None:
            raise self._barred()
        self._barred = already_running
        try:
            with self.store or _UNSTORED:
                if rolls and self.store is not None:  # now and not after the call, whose tuples may yet be read
                    self.store.roll()
                new = work(emissions)
                if self._faults:
                    raise reported(self._faults)
                return new
        except BaseException as error:
            self._end_badly(error)
            raise
        finally:
            self._barred = None

    def _end_badly(self, error: BaseException) -> None:
        if self._faults:
            reported(self._faults, error)
        if self.membrane is not None and not self.engine.stopped and not isinstance(error, EmissionError):
            self.membrane.sweep()  # so that a close can record what was never started

    def _settle(self, seeds: Iterable[Emission]) -> LogView:
        engine, membrane = self.engine, self.membrane
        if membrane is not None and engine.has_deadlines:
            start = self.engine.log.stop
            for _ in self._runs(seeds):
                self._discharge(membrane)
            return self.engine.log[start:]
        new = engine.run(seeds)
        if membrane is None or not (engine.pending or membrane.backlog or membrane.arrived):
            return new
        log = engine.log
        start = log.stop - len(new)
        self._discharge(membrane)
        return log[start:]

    def _discharge(self, membrane: Membrane) -> None:
        if launch := membrane.settle():
            self._settle_privately(membrane, self.max_in_flight or sys.maxsize, launch, None)

    def _runs(self, seeds: Iterable[Emission]) -> Iterator[None]:
        """Run the seeds, pausing wherever the caller is to settle: with deadlines, before and after each expiry."""
        if not self.engine.has_deadlines:
            self.engine.run(seeds)
            yield
            return
        staged = self.engine.stage_run(seeds)
        yield  # what an earlier call left may be part of one
        while staged.remaining:
            self.engine.run_part(staged)
            yield

    def _stage_time(self, until: int) -> Feed:
        if self.membrane is not None and (launch := self.membrane.settle()):  # an earlier call's may set deadlines
            nothing = Feeding(self.engine, self.engine.stage(()), None, None)  # for each key's answers in order
            self._settle_privately(self.membrane, self.max_in_flight or FEED_IN_FLIGHT, launch, nothing)
        return self.engine.stage_time(until)

    def _feed(self, stage: Callable[[], Feed], progress: FeedProgress | None, done: str) -> LogView:
        membrane, start = self.membrane, self.engine.log.stop
        feeding = Feeding(self.engine, stage(), self.store, progress)
        pending = self.engine.has_deadlines and self.engine.pending  # which may be part of an expiry
        try:
            # What an interrupted call or a resume left comes first, as it would have in an unbroken run.
            more = bool(membrane and (membrane.backlog or membrane.arrived or pending)) or feeding.advance()
            while True:
                if membrane is not None and (launch := membrane.settle()):
                    self._settle_privately(membrane, self.max_in_flight or FEED_IN_FLIGHT, launch, feeding)
                if not more:
                    break
                more = feeding.advance()
            if self._faults:
                raise reported(self._faults)
        except BaseException as error:
            feeding.note_shortfall(error, done)
            raise
        return self.engine.log[start:]

    def _settle_privately(self, membrane: Membrane, bound: int, launch: Launch, feeding: Feeding | None) -> None:
        from .private_loop import PrivateLoop
        from .settling import Settling

        self._loop = self._loop or PrivateLoop()
        self._loop.run(Settling(membrane, bound, feeding).settle(launch))


def _inside_a_loop() -> bool:
    from .private_loop import inside_a_loop

    return inside_a_loop()


def _closed() -> UsageError:
    return UsageError("the machine is closed; its log can still be read")
