"""`run` and its record of sources: what a resume found, and which of the facts given are still to be fed."""

from __future__ import annotations

import argparse
from itertools import chain
from typing import TYPE_CHECKING

from ..rules.wording import counted
from ..runtime.single_key import keys_served, refuse_second_key
from ..store.deliveries import Deliveries
from ..store.fingerprints import fingerprints_of
from ..store.journal import Journal
from ..store.receipts import Receipts, Values
from ..store.sources import Admitted, KnownSources, sources_in
from .notices import say_passed_over, say_previous, say_unfinished_sources
from .outputs import files_of_store, is_file
from .terminal import say

if TYPE_CHECKING:
    from ..errors import Defect
    from ..protocol import Log, LogView
    from ..runtime.feeding import FeedProgress
    from ..runtime.machine import Machine
    from ..store.opening import Recovery
    from .inputs import Given

LISTED_INTENTIONS = 10


class Intake:
    """Feeds a machine what is new among the facts given. Any refusal comes before any effect.

    It holds the record's lock until it is closed, which is after the machine.
    """

    def __init__(self, args: argparse.Namespace, store: str | None, given: Given) -> None:
        self._receipts: Receipts | None = None
        self._args = args
        self._store = store
        self._given = given
        self._fingerprints = fingerprints_of(args.core, given.facts)
        self._values = Values(given.values, fingerprints_of(args.core, given.logged_values)) if given.values else None
        self._journal = Journal(None)
        if not args.resume:  # now, so that a refusal leaves no log
            self._open_record()
            self._admitted = self._admit(self._values)

    def feed(self, machine: Machine, progress: FeedProgress | None, until: int | None) -> list[Defect]:
        values = self._values
        if recovery := machine.recovery:
            _say_recovery(recovery, machine.engine.log)
            if machine.pipeline and machine.pipeline.has_unfold:
                refuse_second_key(machine.pipeline, chain(keys_served(machine.engine), self._given.keys()))
            self._open_record()
        receipts = Receipts(self._journal, machine, self._deliveries.round)
        if recovery:
            if self._given.facts and self._args.skip is None and not receipts.is_recorded:
                receipts.require_from(0, "which of the facts given it has been fed, unless --skip says so")
            self._known.add_unrecorded(receipts.unrecorded)
            # Where nothing is recorded, values alone on a log that was left whole are the next turn of a conversation.
            cut_short = recovery.unanswered or recovery.recomputed or recovery.set_aside
            self._admitted = self._admit(values if receipts.unrecorded and (self._given.facts or cut_short) else None)
            values = values and values._replace(inherited=self._known.values_inherited)
        pieces = [piece for source in self._admitted for piece in source.pieces]
        receipts.compare(pieces, self._fingerprints, values)

        if values and receipts.lacking(values) < len(values.emissions):
            say("passed over the values, which were fed by this command before it was cut short")
        say_passed_over([(each.name, each.facts, sum(map(receipts.lacking, each.pieces))) for each in self._admitted])
        absent = self._known.pieces() - receipts.whole - {piece.id for piece in pieces}
        say_unfinished_sources(self._known.names(absent))
        self._receipts = receipts
        return receipts.feed(self._given.facts, self._args.unanswered, progress, until, self._args.retry_failed)

    def new_results(self, log: Log, path: str) -> LogView:
        """With way made for them in `path`."""
        results = log[self._receipts.since if self._receipts else log.stop :].select(fact_type=self._args.results)
        say_previous(self._deliveries.make_way(path, for_any=bool(results)) if is_file(path) else None)
        return results

    def finish(self) -> None:
        """Note that the command came to its end: its results are delivered, and its values will be new again."""
        assert self._receipts is not None
        self._receipts.forget_values()
        self._deliveries.finish()
        # If the note is lost, results are given twice, which loses none; but a new value would be passed over.
        self._journal.write(durably=self._values is not None)

    def close(self) -> None:
        self._journal.close()

    def _open_record(self) -> None:
        if self._store:
            files, sync = files_of_store(self._args, self._store), not self._args.no_sync
            self._journal = Journal(files.sources, like=files.anchor, fresh=not self._args.resume, sync=sync)
        self._known = KnownSources(self._journal)
        self._deliveries = Deliveries(self._journal, self._args.results)

    def _admit(self, values: Values | None) -> list[Admitted]:
        sources = sources_in(self._fingerprints, self._given.counts)
        timed = self._args.resume and self._given.facts.latest_time is not None
        return self._known.admit(sources, self._args.skip, values=values.fingerprints if values else None, timed=timed)


def _say_recovery(recovery: Recovery, log: Log) -> None:
    say(f"resumed with {counted(log.stop, 'tuple')}")
    if recovery.upgraded:
        say("  upgraded to the changed pipeline")
    if recovery.set_aside:
        say(f"  an unfinished end was set aside in {recovery.set_aside}")
    if recovery.recomputed:
        say(f"  {counted(recovery.recomputed, 'derived tuple')} had been cut off, and committed again")
    for intention in recovery.unanswered[:LISTED_INTENTIONS]:
        uid = intention.payload["data"].get("uid")
        say(f"  unanswered: {intention.fact_type} {uid!r} on key {intention.key!r}, at offset {intention.offset}")
    if len(recovery.unanswered) > LISTED_INTENTIONS:
        say(f"  and {len(recovery.unanswered) - LISTED_INTENTIONS:,} more unanswered")
