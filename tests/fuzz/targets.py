"""What must hold for any bytes at all. Each target compares the compiled core with the reference and with orjson."""

import json
import math
import struct
from collections import OrderedDict
from decimal import Decimal
from enum import IntEnum
from io import BytesIO
from itertools import zip_longest

import orjson

from nest_fast import _core as compiled
from nest_fast.core_types import LineFormat
from nest_fast.limits import MAX_DEPTH
from nest_fast.reference import core as reference
from nest_fast.rules.conditions import parse_condition
from nest_fast.rules.envelope import fact
from nest_fast.rules.numbers import read_decimal
from nest_fast.rules.values import spell
from tests.core.builders import STAMPED, emit, fed, gate, load, nested, reread, rule, semantic
from tests.core.test_differential import opened, outcome, readings
from tests.fuzz.checkpoints import checkpoint
from tests.fuzz.indexes import index
from tests.fuzz.tables import arrow, cells

EMISSIONS = LineFormat()
RECORDS = LineFormat(type_field=("t",), key_fields=(("k",),))
FACT_FORMATS = [
    EMISSIONS,
    EMISSIONS._replace(declared=frozenset("a")),
    EMISSIONS._replace(declared=frozenset("a"), skip_undeclared=True),
    RECORDS,
    RECORDS._replace(key_fields=()),
    LineFormat(declared=frozenset("a"), skip_undeclared=True, type_field=("t", "t"), key_fields=(("x", ""),)),
    EMISSIONS._replace(needs_time=True),
    RECORDS._replace(key_fields=(("k",), ("t",)), time_field=("x",), time_format="s", data_field="x"),
]
# Units that take a fact's data apart, test it and quote it.
UNITS = [
    gate("field", rule("a", reduce="append", field="x"), reset="never"),
    gate("one", rule("a", where=[{"field": "x", "equals": 1}])),
    gate("other", rule("a", where=[{"field": "x", "not_equals": "é"}])),
    semantic("text", rule("a", reduce="append", field="x"), rule("b"), threshold=0),
    emit("publish", "field", "out"),
]
SLOTS = [
    *(rule(slot, "a", field=field) for slot, field in [("a", "x"), ("b", "y"), ("a.b", "n")]),
    *(rule(reducer, "a", reducer, field="n") for reducer in ("sum", "count", "append")),
    rule("empty", "other", "count"),
]
SLOT_VALUES = [
    None,
    0,
    1.0,
    -1,
    2**53 + 1,
    2.0**53,
    2**64 - 1,
    "",
    '"',
    "\n",
    "é",
    True,
    [1],
    {"c": 1, "d": {"e": "a"}},
]
PROGRAMMES = {core: core.Programme(UNITS) for core in (compiled, reference)}


def agree(observe):
    for ours, theirs in zip_longest(observe(compiled), observe(reference)):
        assert ours == theirs, (ours, theirs)


def check_spelling(rows):
    """Each line is spelled as the rules say, and orjson reads from it what the handles give."""
    lines = rows.to_jsonl().split(b"\n")[:-1]
    assert lines == [spell(json.loads(line, parse_float=read_decimal)) for line in lines]
    assert repr([orjson.loads(line) for line in lines]) == repr([each.to_dict() for each in rows])


def derived(core, seeds):
    engine = core.Engine(PROGRAMMES[core])
    return outcome(engine.run, seeds), engine.log[len(UNITS) :].to_jsonl()


def logs(data):
    """A log from a stranger, as it is read, surveyed and resumed."""

    def observe(core):
        yield load(core, data)[1]
        loader, report = load(core, data, STAMPED, lenient=True)
        log = loader.log()
        yield report
        yield from readings(log)
        check_spelling(log)
        yield outcome(lambda: core.Engine(history=log, loop_limit=200)), log.to_jsonl()

    agree(observe)


def facts(data):
    """Emissions or plain records, as the first byte chooses."""
    choice = int.from_bytes(data[:1])

    def observe(core):
        loader, report = load(core, data[1:], FACT_FORMATS[choice % len(FACT_FORMATS)], lenient=choice < 128)
        taken = loader.facts()
        yield report, taken.to_jsonl(), taken.wire_size, [opened(each) for each in taken]
        check_spelling(taken)
        yield derived(core, taken)

    agree(observe)


def as_member(text):
    return b'{"kind":"domain.fact","key":null,"payload":{"factType":"a","data":{"x":' + text + b"}}}"


def scanner(data):
    """One JSON value, in an envelope that mutation cannot spoil."""
    line = as_member(data.replace(b"\n", b" "))
    loader, report = load(compiled, line, EMISSIONS)
    assert report == load(reference, line, EMISSIONS)[1]
    if report.faults:
        return
    taken = loader.facts()
    check_spelling(taken)
    assert taken.to_jsonl() == load(reference, line, EMISSIONS)[0].facts().to_jsonl()
    try:
        theirs = orjson.loads(line)
    except orjson.JSONDecodeError:
        # orjson also refuses a value that a repeat of its name replaces (ruling 3).
        assert line.count(b":") > taken.to_jsonl().count(b":") - line.lower().count(b"\\u003a")
    else:
        assert taken[0] == theirs


def floats(data):
    """Decimals at and next to the shortest spelling of a double, none of which may change its value."""
    texts = []
    for bits, digits, step in struct.iter_unpack("<QBb", data[: len(data) // 10 * 10]):
        number = math.ldexp(1 + (bits & (1 << 52) - 1) / (1 << 52), (bits >> 52) % 80 - 22)
        text = f"{number:.{max(1, 15 + digits % 4 - len(str(int(number)).lstrip('0')) + digits // 64)}f}"
        texts += [text, f"-{text[:-1]}{(int(text[-1]) + step) % 10}", repr(number), f"{text}e{step // 4}"]
    taken = load(compiled, as_member(f"[{','.join(texts)}]".encode()), EMISSIONS)[0].facts()
    kept = taken[0]["payload"]["data"]["x"]
    assert json.loads(kept.to_json(), parse_float=Decimal) == [Decimal(text) for text in texts]
    assert kept.to_json() == spell([read_decimal(text) for text in texts])
    assert kept == [float(text) for text in texts]
    assert fed(compiled, fact("a", {"x": kept.to_list()})).log[0].data["x"].to_json() == spell(kept.to_list())


TIME_FORMATS = [None, None, "s", "ms", "us", "ns", "%d/%m/%Y %H:%M:%S.%f", "%Y%m%d%H%M%S", "%m-%d %Y%%"]


def times(data):
    """One time, as text and as a bare number, in the format that the first byte chooses."""
    time_format = TIME_FORMATS[int.from_bytes(data[:1]) % len(TIME_FORMATS)]
    line_format = LineFormat(fact_type="a", time_field=("x",), time_format=time_format)
    text = b'{"x":"%s"}\n{"x":%s}' % (data[1:], data[1:])

    def observe(core):
        loader, report = load(core, text, line_format, lenient=True)
        yield report, loader.facts().to_jsonl(), loader.facts().in_time_order().to_jsonl()

    agree(observe)


class Text(str):
    pass


class Level(IntEnum):
    HIGH = 1 << 63


WORDS = ["kind", "key", "payload", "offset", "factType", "data", "domain.fact", "sys.knot.ready", "knotId"]
WORDS += ["understanding", "inference.response", "state", "grade", "a", "x", "", "at"]
CONSTANTS = [None, True, False, 0, 1, 1.0, -0.0, Level.HIGH, b"", {1: 1}, nested(MAX_DEPTH - 3), nested(MAX_DEPTH - 2)]


class Values:
    """Python values read from bytes. A handle among them is one of `core`, or plain if there is none."""

    def __init__(self, data, core=None):
        self.read = BytesIO(data).read
        self.core = core

    def byte(self):
        return int.from_bytes(self.read(1))

    def text(self):
        size = self.byte()
        if size >= 192:
            return WORDS[size % len(WORDS)]
        return self.read(size % 96).decode(*(("utf-8", "surrogateescape") if size < 96 else ("latin-1",)))

    def members(self, depth):
        return {self.text(): self.value(depth + 1) for _ in range(self.byte() % 6)}

    def value(self, depth=0):
        match self.byte() % (13 if depth < 8 else 7):
            case 0:
                return CONSTANTS[self.byte() % len(CONSTANTS)]
            case 1 | 2:
                return self.text()
            case 3:
                return Text(self.text())
            case 4:
                return int.from_bytes(self.read(self.byte() % 10), signed=True)
            case 5:
                return struct.unpack("d", self.read(8).ljust(8))[0]
            case 6:
                return float(f"{int.from_bytes(self.read(self.byte() % 9), signed=True)}e{self.byte() % 48 - 24}")
            case 7:
                return [self.value(depth + 1) for _ in range(self.byte() % 6)]
            case 8:
                return (self.value(depth + 1),) * (self.byte() % 3)
            case 9 | 10:
                return self.members(depth)
            case 11:
                return OrderedDict(self.members(depth))
            case _:
                return self.handle(self.members(depth))

    def handle(self, data):
        if self.core is None or outcome(fed, self.core, fact("held", data)):
            return data
        return fed(self.core, fact("held", data)).log[0].data

    def emission(self):
        match self.byte() % 4:
            case 0 | 1:
                return fact("a", {"x": self.value()})
            case 2:
                return fact(self.text(), self.members(0), self.text())
            case _:
                emission = fact("a")
                (emission if self.byte() % 2 else emission["payload"]).update(self.members(0))
                return emission


def encoder(data):
    """Python values, right and wrong, as they are committed, derived from, and read back."""
    agree(lambda core: derived(core, [Values(data, core).emission()]))
    engine = compiled.Engine()
    if outcome(engine.run, [Values(data, compiled).emission()]) is None:
        assert engine.log.to_jsonl() == spell({**Values(data).emission(), "offset": 0}) + b"\n"
        check_spelling(engine.log)
        assert reread(compiled, engine.log.to_jsonl()).to_jsonl() == engine.log.to_jsonl()


def conditions(data):
    """A condition is refused in words; or else both cores judge the same clews by it, and say what they lack."""
    text = data.decode(errors="replace")
    if parse_condition(text, [each["as"] for each in SLOTS])[1]:
        return

    def observe(core):
        engine = fed(core, gate("g", *SLOTS, condition=text, reset="never"))
        for at, value in enumerate(SLOT_VALUES):
            engine.run([fact("a", {"x": value, "y": SLOT_VALUES[at - 1], "n": at - 2}, str(at % 3))])
            yield engine.survey()
        yield engine.log.to_jsonl()

    agree(observe)


TARGETS = {
    target.__name__: target
    for target in (logs, facts, scanner, floats, times, conditions, encoder, index, checkpoint, cells, arrow)
}
