"""`run --results` on a large file, a piece at a time, so that memory holds only open work and keys.

The results go to a draft, and no code of the user's runs. So nothing shows until the last line has been checked, and
whatever calls for the whole input at once can still be done instead.
"""

from __future__ import annotations

import argparse
import os
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from ..core_types import LineFormat, Run
from ..errors import Defect
from ..io.following import Follower
from ..io.reading import default_scratch, read_pieces
from ..limits import PRIVATE_BYTES
from ..readings.pairing import both
from ..rules.checkpoints import LOOSE
from .notices import say_skipped
from .options import formatted_sources
from .progress import Progress

if TYPE_CHECKING:
    from ..authoring.pipeline import Pipeline
    from ..protocol import Core, Engine, Facts
    from ..runtime.machine import Machine

PIECE_BYTES = 32 << 20  # of lines
STREAMED_BYTES = PRIVATE_BYTES  # a smaller file is quicker read whole, since each piece numbers its keys anew
LOG_BYTES = 48 << 20  # the log is dropped once it is this large,
LOG_PER_STATE = 8  # and this many times the state that is kept, which bounds the copying
BUCKET_BYTES = 128  # of the entries of keys at rest


class _NeedsWhole(Exception):
    """Facts with times are fed in time order, which no piece can settle."""


def suits(args: argparse.Namespace, pipeline: Pipeline) -> bool:
    asks_more = args.inputs or args.skip or args.rejects or args.until or args.time_field or args.results_new
    calls_out = args.functions or args.controller or args.integrator or args.stub
    if asks_more or calls_out or pipeline.has_deadlines or pipeline.has_unfold or len(args.sources) != 1:
        return False
    path = args.sources[0].path
    return path != "-" and os.path.isfile(path) and os.path.getsize(path) >= STREAMED_BYTES


def stream(args: argparse.Namespace, pipeline: Pipeline, path: str) -> Machine | None:
    """The settled machine, whose log lacks its start. None if nothing was done, and the input must be run whole."""
    machine: Machine = args.nest.Machine(pipeline, loop_limit=args.loop_limit, scratch=default_scratch())
    pieces = read_pieces(args.core, formatted_sources(args, pipeline), LineFormat(), PIECE_BYTES, shared=True)
    keeper, skipped = _Keeper(args.core, machine.engine), Counter[str]()

    def feed(facts: Facts) -> None:
        follower.catch_up(machine.log)
        keeper.drop_log()
        machine.feed(facts, lambda *_: follower.follow(machine.log))

    try:
        with Follower(path, args.results) as follower, Progress() as progress, progress.waiting("facts"):
            facts = next(pieces, None)
            while facts is not None:
                if facts.latest_time is not None:
                    raise _NeedsWhole
                skipped.update(facts.skipped)
                _, facts = both(facts, partial(feed, facts), partial(next, pieces, None))
            follower.finish(machine.log)
    except _NeedsWhole:
        return None
    except Defect as defect:
        if defect.faults:  # a whole run counts them together, and finds a later bad line first
            return None
        raise
    say_skipped(skipped)
    return machine


class _Keeper:
    """Lets an engine go on without its log."""

    def __init__(self, core: Core, engine: Engine) -> None:
        self._core, self._engine = core, engine
        self._secret = int.from_bytes(os.urandom(8))
        self._resting: list[Run] = []  # none, or one with every key at rest
        self._resting_bytes = self._kept_bytes = 0

    def drop_log(self) -> None:
        if self._engine.log.nbytes < max(LOG_BYTES, LOG_PER_STATE * self._kept_bytes):
            return
        state, rested = self._engine.checkpoint()
        if rested:
            runs: list[Run] = [(rested, LOOSE, 0), *self._resting]
            bits = ((len(rested) + self._resting_bytes) // BUCKET_BYTES).bit_length()
            directory, entries, _ = self._core.KeyTable(self._secret, runs).buckets(bits, 0, 0, 1 << bits, 0, True)
            self._resting = [(directory + entries, bits, 0)]
            self._resting_bytes = len(entries)
        self._engine.roll(state, self._core.KeyTable(self._secret, self._resting) if self._resting else None)
        self._kept_bytes = len(state) + self._resting_bytes
