"""Where the fuzzer starts: a few inputs for each target, and the tokens that it splices in."""

from random import Random

from nest_fast.reference import core as reference
from nest_fast.rules.envelope import fact
from tests.core.builders import bind, emit, fed, gate, lines_of, ready, response, rule, say, semantic, world
from tests.fuzz.checkpoints import SOUND
from tests.fuzz.tables import ARROW_TYPES, DIALECTS
from tests.fuzz.targets import FACT_FORMATS, TIME_FORMATS, WORDS

VALUES = [
    rb'{"a": [1, -0, 2.50, 1e-7, 1E+21, 0.30000000000000004, 18446744073709551615], "b": {"": null}, "a": true}',
    r'"plain text of more than sixteen bytes, \"quoted\", \u00e9\n\/ \ud83d\ude00 é € 😀 \u0000"'.encode(),
    b"[" * 125 + b"{}" + b"]" * 125,
    b"{%s}" % b",".join(b'"%d":0' % name for name in range(60)),
    b"[%s]" % b",".join([b"1e15"] * 60),  # several times longer once it is spelled
]
TIMES = [b"2012-02-29T23:59:59.1234-05:30", b"2013-01-31 12:00 UTC", b"20130131T120000,5Z", b"2000-02-29"]
TIMES += [b"1359633600.125", b"1359633600123456789", b"31/1/2013 9:05:00.25", b"20130131120000", b"1-2 2013%"]
CELLS = '007\n-1,234.50\n1.234,5e3\n\u22125\n(12)\nTRUE\nNaN\n2024-03-01 10:00:07.50+05:30\n a"é \n1e21'
CONDITIONS = [
    b"a != null && (sum >= a || count == 0) || !(b == a)",
    rb'!(a < "\u000b" || -1.5e3 <= a.b) && a.d.e == "a" || false',
    b"a.c > 18446744073709551615 || append == true || empty > b",
]
NAMES = [*WORDS, "uid", "bindId", "emittedBy", "where", "equals", "not_equals", "budget", "lane", "reset", "never"]
NAMES += ["service.failed", "inference.failed", "inference.reasoning", "bind.rejected", "append", "schema"]
TOKENS = b"&& || == != <= >=".split()
TOKENS += [f'"{name}"'.encode() for name in NAMES] + (
    rb"true false null -0 0.0 e+ e-324 e308 9223372036854775808 100000000000000000000 \u \ud800 \udc00 \\ [] {}".split()
)


def small_logs():
    request = {"bindId": "op", "uid": "op#1"}
    runs = [
        [fact("a", {"x": [1.5, "é"]}, "k", at=5), {**fact("a"), "payload": {"factType": "a", "data": {}, "more": 1}}],
        [
            gate("g", rule("a", field="x", where=[{"field": "x", "equals": 1}])),
            emit("e", "g", "b"),
            fact("a", {"x": 1}),
        ],
        [gate("g", "a"), bind("op", "g"), fact("a", key="k"), fact("service.failed", request, "k")],
        [semantic("s", threshold=0), bind("op", None, ["s"], gates=[{"scope": "s", "min_grade": 1}]), say("hi")],
        [world("w", budget=2), say("hi", "k"), say("more", "k"), response("w#1", 0.25, "k")],
    ]
    # A publication that repeats the readiness before it is compared rather than scanned.
    runs += [
        [ready("g", value), fact("b", {"triggeredBy": ["g"], "understanding": value})] for value in (1, {"a": ["é"]})
    ]
    return [fed(reference, *emissions).log.to_jsonl() for emissions in runs]


def seeds():
    """By target."""
    random = Random(0)
    emissions = lines_of([fact("a", {"x": 1}, "k"), fact("b", {"x": "é"}, at=5), response("w#1", 1)])
    records = lines_of([{"t": "a", "k": 12, "x": [1]}, {"t": {"t": "a"}, "k": "k", "x": {"": "k"}}])
    return {
        "logs": small_logs(),
        "facts": [bytes([at]) + (records if each.type_field else emissions) for at, each in enumerate(FACT_FORMATS)],
        "scanner": VALUES,
        "floats": [random.randbytes(400) for _ in range(10)],
        "times": [bytes([at]) + time for at in range(len(TIME_FORMATS)) for time in TIMES],
        "conditions": CONDITIONS,
        "index": [random.randbytes(60) + b"\n" + random.randbytes(40) for _ in range(10)],
        "checkpoint": [SOUND],
        "cells": [bytes([at]) + CELLS.encode() for at in range(len(DIALECTS))],
        "arrow": [bytes([at, at]) + random.randbytes(32) + b"\n1".ljust(64, b"\0") for at in range(len(ARROW_TYPES))],
        "encoder": [random.randbytes(100) for _ in range(100)],
    }
