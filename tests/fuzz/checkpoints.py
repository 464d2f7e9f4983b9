"""The fuzz target for checkpoints, which it reaches behind the checksums that guard them on disk."""

import json
from contextlib import suppress

from nest_fast import _core as compiled
from nest_fast.reference.checkpoint.codec import Restorer
from nest_fast.rules.checkpoints import LOOSE, BadCheckpoint
from nest_fast.rules.envelope import fact
from tests.core.builders import STAMPED, bind, closes, emit, fed, gate, response, rule, semantic, world

SEPARATOR = b"\xff\xfe\xfd"
SLOTS = [rule(reducer, "a", reducer, field="n") for reducer in ("latest", "append", "sum", "count", "min")]
UNITS = [
    gate("g", *SLOTS, rule("b"), expire={"after_ms": 50, "writes": "overdue"}),
    gate("h", "a"),
    semantic("s", threshold=1),
    world("w", budget=3),
    bind("once", "h"),
    bind("both", "h", ["g"]),
    emit("e", "g", "out"),
    closes("shut"),
]


def facts_at(time, **types_by_key):
    data = {"n": 2, "text": "hi"}
    return [fact(each, data, key, at=time) for key, types in types_by_key.items() for each in types.split()]


def saved():
    """The checkpoint's registrations, which stay as they are; the rest of it, with the table; and its offset."""
    engine = fed(compiled, *UNITS, *facts_at(1, k="a a say say", j="a b a", closed="shut late", failed="a"))
    request = engine.log.select(fact_type="service.request")[-1]
    engine.run([request.reply("service.failed", {"reason": "down"})])
    state, entries = engine.checkpoint()
    restorer = Restorer(state)
    restorer.number()
    lines = bytes(restorer.blob())
    cut = state.index(lines) + len(lines)
    return state[:cut], state[cut:] + SEPARATOR + entries, engine.log.stop


HEAD, SOUND, OFFSET = saved()
LATER = facts_at(10, k="a b say", j="a", closed="a", failed="b")
LATER += [response("w#1", 0.25, "k"), *facts_at(500, j="say shut", k="a", failed="a b", new="a")]


def resume(data):
    rest, _, entries = data.partition(SEPARATOR)
    history = compiled.Loader(STAMPED, None, False, OFFSET).log()
    engine = compiled.Engine(history=history, checkpoint=HEAD + rest, table=compiled.KeyTable(1, [(entries, LOOSE, 0)]))
    engine.survey(), engine.counters(), engine.holdings(), engine.failed_keys(), engine.next_deadline()
    for each in LATER:
        engine.run([each])
    state, changed = engine.checkpoint()
    table = compiled.KeyTable(1, [(changed, LOOSE, 0), (entries, LOOSE, 0)])
    table.buckets(1, 0, 0, 2, 0, True)
    lines = engine.log.to_jsonl().splitlines()
    assert [json.loads(line)["offset"] for line in lines] == list(range(OFFSET, engine.log.stop))
    engine.roll(state, table)
    engine.survey()


def checkpoint(data):
    """Open state and a table of keys. They are refused as damaged, or the engine goes on and writes sound lines."""
    with suppress(*([] if data == SOUND else [BadCheckpoint])):
        resume(data)
