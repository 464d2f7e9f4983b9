"""Hypothesis strategies. Names come from small sets, so that facts, knots and binds do meet."""

import json
import operator

from hypothesis import strategies as st

from nest_fast.limits import MAX_DEPTH, MAX_INTEGER, MIN_INTEGER
from nest_fast.rules.envelope import fact
from nest_fast.rules.numbers import read_decimal
from nest_fast.rules.upgrades import UPGRADE, Conclusion
from nest_fast.rules.values import is_number, spell
from tests.core import builders

KEYS = st.sampled_from([None, "k", "k", "k", "", 'é"\n'])
_KNOT_IDS = ["g", "h", 'ж"']
KNOTS = st.sampled_from(_KNOT_IDS)
_BIND_IDS = ["d", "e", "op\\"]
BINDS = st.sampled_from(_BIND_IDS)
INPUTS = ["a", "b", "é\t"]
PROTOCOL = [
    "inference.request",
    "inference.response",
    "inference.failed",
    "service.request",
    "service.failed",
    "bind.rejected",
]
FIELDS = st.sampled_from(
    [
        "x",
        "x",
        "x",
        "x.grade",
        "y",
        "",
        "é\n",
        "grade",
        "understanding",
        "triggeredBy",
        "state",
        "scope",
        "uid",
        "deltas",
    ]
)
GRADES = st.sampled_from([0, 0.0, 0.1, 0.3, 0.5, 1, 1.0])
SMALL_VALUES = st.sampled_from(
    [
        None,
        True,
        False,
        0,
        1,
        1.0,
        -0.0,
        2**53 + 1,
        2.0**53,
        "1",
        "",
        "g#1",
        "ХОЧУ",
        'деньги\n"',
        "срок",
        [],
        [1],
        {"grade": 1},
        {"x": "1", "grade": 0.1},
        read_decimal("0.10000000000000001"),
        MAX_INTEGER,
    ]
)

_SCALARS = st.none() | st.booleans() | st.text(max_size=12) | SMALL_VALUES
_NUMBERS = st.integers(MIN_INTEGER, MAX_INTEGER) | st.floats(allow_nan=False, allow_infinity=False)
_UNFIT = st.floats() | st.integers(-(2**70), 2**70) | st.sampled_from(["\ud800", b"", {1: 2}, (1, [2]), {"a\udfff": 0}])


def _trees(leaves):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=4),
        max_leaves=10,
    )


JSON_VALUES = _trees(_SCALARS | _NUMBERS)
ANY_VALUES = _trees(_SCALARS | _NUMBERS | _UNFIT)


def _weighted(*choices):
    """One of (weight, strategy), since `one_of` ignores repeats."""
    return st.sampled_from([strategy for weight, strategy in choices for _ in range(weight)]).flatmap(lambda each: each)


_DATA = st.dictionaries(FIELDS, SMALL_VALUES, max_size=3)
_TYPES = st.sampled_from(INPUTS * 8 + ["out"] * 4 + PROTOCOL)
_RESETS = st.sampled_from(["on_ready", "never"])
# With a path and without; and paths into what knots and binds publish.
_PATHS = ["x.grade", "x.x", "understanding.p", "understanding.state", "scope.p.q"]
_PLACES = st.builds(lambda name: {"field": name}, FIELDS) | st.sampled_from(
    [{"field": "x.grade"}, *[{"field": "x"}] * 6, *({"field": name, "path": name.split(".")} for name in _PATHS)]
)
_BOUNDS = SMALL_VALUES.filter(lambda value: isinstance(value, str) or is_number(value))
_OPERANDS = {"equals": SMALL_VALUES, "not_equals": SMALL_VALUES}
_NEW_OPERANDS = {
    **dict.fromkeys(["in", "not_in"], st.lists(SMALL_VALUES, max_size=14)),
    **dict.fromkeys(["gt", "gte", "lt", "lte"], _BOUNDS),
    "exists": st.booleans(),
}
_CLAUSES = st.builds(
    operator.or_,
    _PLACES,
    _weighted(
        *((4, st.fixed_dictionaries({name: operand})) for name, operand in _OPERANDS.items()),
        *((1, st.fixed_dictionaries({name: operand})) for name, operand in _NEW_OPERANDS.items()),
    ),
)
_WHERE = _weighted((3, st.just([])), (1, st.lists(_CLAUSES, min_size=1, max_size=2)))
_REPORTS = st.sampled_from(["every", "every", "edge"])


@st.composite
def _rules(draw, reducers=("append", "latest")):
    rule = builders.rule(
        draw(st.sampled_from("pqr")), draw(_TYPES), draw(st.sampled_from(reducers)), where=draw(_WHERE)
    )
    if rule["reduce"] in ("sum", "min", "max") or draw(st.booleans()):
        rule |= draw(_PLACES)
    if draw(st.sampled_from([False] * 3 + [True])):
        rule["match_types"] = [rule["match_type"], *draw(st.lists(_TYPES, max_size=2))]
    if draw(st.sampled_from([False] * 5 + [True])):
        rule["distinct"] = draw(_PLACES)["field"]
    return rule


_RULES = _rules()
_REDUCING_RULES = _rules(("append", "latest") * 3 + ("first", "count", "sum", "min", "max"))


def _conditions(slots):
    names = st.builds(operator.add, st.sampled_from(slots), st.sampled_from(["", "", "", ".x", ".grade", ".x.grade"]))
    literals = _BOUNDS.map(lambda value: spell(value).decode()) | st.sampled_from(["true", "null"])
    tests = _weighted(
        (4, st.builds("{} != null".format, st.sampled_from(slots))),
        (3, st.builds("{}{}{}".format, names, st.sampled_from(["==", "!=", "<", "<=", ">", ">="]), literals | names)),
        (1, st.sampled_from(["true", "false"])),
    )
    shapes = ["{0}", "{0}", "{0} && {1}", "{0} || {1}", "!({0} && {1}) && {2}", "{0} && ({1} || !{2})"]
    return st.builds(str.format, st.sampled_from(shapes), tests, tests, tests)


@st.composite
def _gates(draw):
    rules = draw(st.lists(_REDUCING_RULES, min_size=1, max_size=3, unique_by=lambda rule: rule["as"]))
    condition = draw(_conditions([rule["as"] for rule in rules]))
    return builders.gate(draw(KNOTS), *rules, condition=condition, reset=draw(_RESETS), report=draw(_REPORTS))


@st.composite
def _expiring_gates(draw):
    gate = draw(_gates())
    config, writes = gate["payload"]["config"], draw(st.sampled_from(["out", "out", *INPUTS]))
    config["wind"]["expire"] = {"after_ms": draw(st.sampled_from([1, 2, 3, 5, 20])), "writes": writes}
    return gate


@st.composite
def _semantic_knots(draw):
    options = st.fixed_dictionaries(
        {
            "threshold": GRADES,
            "reset": _RESETS,
            "report": _REPORTS,
            "evaluate": st.sampled_from([True] * 7 + [False]),
            "integrate": st.sampled_from(["through_world", "local"]),
        },
        optional={"budget": st.sampled_from([1, 2, 3, 0]), "lane": st.sampled_from(["", "é\n"])},
    )
    return builders.semantic(draw(KNOTS), *draw(st.lists(_RULES, min_size=1, max_size=3)), **draw(options))


_SCOPE_NAMES = st.sampled_from(["activation", "p", 'q"'])
_OPERATORS = st.fixed_dictionaries(
    {
        "on": st.sampled_from([*_KNOT_IDS, None]),
        "fires": st.sampled_from([None, "every", "until_success", "until_success"]),
        "demands": st.lists(st.fixed_dictionaries({"as": _SCOPE_NAMES, "knot": KNOTS}), max_size=2),
        "service": st.fixed_dictionaries(
            {"instruction": st.just("do"), "emit": st.just({"writes": "out"})}, optional={"schema": _DATA}
        ),
    },
    optional={
        "on_as": _SCOPE_NAMES,
        "gates": st.lists(st.fixed_dictionaries({"scope": _SCOPE_NAMES, "min_grade": GRADES}), max_size=2),
    },
)
_PYTHON_CONFIGS = st.fixed_dictionaries({"match": _TYPES}, optional={"writes": _TYPES})
KNOT_RECORDS = _weighted(
    (4, _gates()), (6, _semantic_knots()), (1, st.builds(builders.knot, KNOTS, st.just("pairs"), _PYTHON_CONFIGS))
)
DESCRIPTOR_RECORDS = st.builds(builders.emit, BINDS, KNOTS, st.sampled_from(["out", "out", *INPUTS])) | st.builds(
    builders.descriptor, BINDS, operator=_OPERATORS
)
_CLOSES = st.builds(builders.closes, st.sampled_from(["out", "out", INPUTS[2]]))
_INVALID_RECORDS = st.builds(builders.knot, KNOTS, st.just("deterministic"), _DATA) | st.builds(
    builders.descriptor, BINDS, operator=_DATA
)
_PICKY_RULES = st.builds(
    builders.rule, st.sampled_from("pq"), st.sampled_from(INPUTS[:2]), where=st.lists(_CLAUSES, max_size=2)
)
PICKY_KNOTS = st.builds(
    lambda number, rules: builders.semantic(str(number), *rules, threshold=0),
    st.integers(0, 15),
    st.lists(_PICKY_RULES, min_size=1, max_size=3),
)
FACTS = st.builds(fact, st.sampled_from(INPUTS), _DATA, KEYS)
_DEEP_FACTS = st.builds(
    lambda fact_type, less, key: fact(fact_type, {"x": builders.nested(MAX_DEPTH - less)}, key),
    st.sampled_from(INPUTS),
    st.integers(2, 6),
    KEYS,
)
_RETRIES = st.builds(fact, st.just("nest.retry"), st.just({}), KEYS)
_WINDING_UIDS = st.builds("{}#{}".format, KNOTS, st.integers(1, 2))
_SERVICE_UIDS = st.builds("{}#1".format, BINDS)
_STAMPS = {"knotId": KNOTS, "bindId": BINDS, "uid": _WINDING_UIDS | _SERVICE_UIDS, "emittedBy": _SERVICE_UIDS}
_FORGERIES = st.one_of(
    st.builds(builders.ready, KNOTS, SMALL_VALUES | _DATA, KEYS),
    st.builds(builders.response, _WINDING_UIDS, GRADES, KEYS),
    st.builds(
        fact,
        st.sampled_from([*PROTOCOL, "inference.reasoning", "service.reasoning", "out"]),
        st.fixed_dictionaries({}, optional={**_STAMPS, "result": SMALL_VALUES, "grade": SMALL_VALUES}),
        KEYS,
    ),
)
EMISSIONS = _weighted(
    (120, FACTS),
    (4, _DEEP_FACTS),
    (20, _FORGERIES),
    (16, _RETRIES),
    (6, KNOT_RECORDS),
    (6, DESCRIPTOR_RECORDS),
    (1, _CLOSES),
    (1, _INVALID_RECORDS),
)


@st.composite
def programmes(draw, knot_records=KNOT_RECORDS):
    """A knot for every id that a descriptor may name, then some descriptors."""
    knots = [draw(knot_records) for _ in _KNOT_IDS]
    named = [{**knot, "payload": {**knot["payload"], "id": name}} for knot, name in zip(knots, _KNOT_IDS, strict=True)]
    return named + draw(st.lists(DESCRIPTOR_RECORDS, min_size=3, max_size=6)) + draw(st.lists(_CLOSES, max_size=1))


_ANSWERS = st.sampled_from(
    ["good", "good", "good", "failed", "failed", "doubt", "stale", "twice", "sown", "elsewhere", "none"]
)


_UNITS = [
    *(("sys.knot.defined", each) for each in _KNOT_IDS),
    *(("sys.descriptor.defined", each) for each in _BIND_IDS),
]


@st.composite
def _upgrades(draw, knot_records):
    records = draw(st.lists(_weighted((4, knot_records), (6, DESCRIPTOR_RECORDS), (1, _CLOSES)), max_size=4))
    removed = draw(st.lists(st.sampled_from([*_UNITS, ("sys.descriptor.defined", "nest.closes")]), max_size=1))
    order = draw(st.permutations(_UNITS))[: draw(st.integers(4, 6))]
    conclusion = {"kind": "sys.descriptor.defined", "key": None, "payload": Conclusion(order, removed).payload("p")}
    return [*({**each, "payload": {**each["payload"], UPGRADE: True}} for each in records), conclusion]


def _steps(emissions, knot_records=KNOT_RECORDS):
    step = _weighted(
        (1, st.tuples(st.just("run"), _upgrades(knot_records))),
        (3, st.tuples(st.just("run"), st.lists(emissions, min_size=1, max_size=3))),
        (2, st.tuples(st.just("feed"), st.lists(emissions, min_size=1, max_size=4))),
        (4, st.tuples(st.just("answer"), st.integers(0, 3), _ANSWERS, GRADES)),
    )
    return st.lists(step, min_size=10, max_size=25)


STEPS = _steps(EMISSIONS)
_HONEST = _weighted((20, FACTS), (4, _RETRIES), (1, _DEEP_FACTS))  # no seed speaks for a unit
HONEST_STEPS = _steps(_HONEST)
_TIMED_KNOTS = _weighted((2, _expiring_gates()), (1, KNOT_RECORDS))
TIMED_PROGRAMMES = programmes(_TIMED_KNOTS)


@st.composite
def _in_time(draw, steps):
    """Time mostly goes on by a little. Now and then a fact is late, far ahead or without one."""
    now, timed = draw(st.sampled_from([-20, 0, 1_700_000_000_000])), []

    def later():
        nonlocal now
        now += draw(st.sampled_from([0, 0, 0, 1, 1, 2, 3, 5, -4, 30]))
        return now

    def stamped(emission):
        if emission["kind"] != "domain.fact" or not draw(st.integers(0, 40)):
            return emission
        return {**emission, "payload": {**emission["payload"], "at": later()}}

    for action, *arguments in draw(steps):
        if action == "answer":
            timed.append((action, *arguments, draw(st.sampled_from([None, later()]))))
        else:
            timed.append((action, [*map(stamped, arguments[0])]))
        if extra := draw(st.sampled_from([None] * 8 + ["advance", "pass"])):
            timed.append((extra, later()))
    return timed


TIMED_STEPS = _in_time(_steps(_weighted((20, EMISSIONS), (1, _TIMED_KNOTS)), _TIMED_KNOTS))
HONEST_TIMED_STEPS = _in_time(_steps(_HONEST, _TIMED_KNOTS))


@st.composite
def envelopes(draw, values):
    """An emission of any kind, perhaps with a member that is unknown, missing or of the wrong type."""
    data = st.dictionaries(st.text(max_size=3), values, max_size=3)
    emission = draw(
        _weighted(
            (4, st.builds(fact, st.sampled_from(INPUTS) | st.text(max_size=3), data, KEYS | st.text(max_size=3))),
            (1, st.builds(builders.ready, KNOTS, values, KEYS)),
            (1, EMISSIONS),
        )
    )
    emission = {**emission, "payload": dict(draw(st.permutations(list(emission["payload"].items()))))}
    part = draw(st.sampled_from([None] * 4 + [emission, emission["payload"]]))
    if part is not None:
        name = draw(st.sampled_from([*part, "extra", "offset"]))
        if draw(st.booleans()):
            part[name] = draw(values)
        else:
            part.pop(name, None)
    return emission


def spell_oddly(value, random):
    """JSON text with any spacing, escapes, number forms and repeated members."""

    def padded(text):
        return random.choice(["", "", " ", "\t\r"]) + text + random.choice(["", "", "", " "])

    if isinstance(value, dict):
        members = list(value.items())
        if members and random.random() < 0.1:
            members.insert(0, (random.choice(members)[0], random.choice([None, "overridden", {"a": []}])))
        inner = ",".join(f"{spell_oddly(name, random)}:{spell_oddly(member, random)}" for name, member in members)
        return padded("{" + padded(inner) + "}")
    if isinstance(value, list):
        return padded("[" + padded(",".join(spell_oddly(item, random) for item in value)) + "]")
    if isinstance(value, str) and random.random() < 0.1:
        units = value.encode("utf-16-be").hex(" ", 2).split()
        return padded('"' + "".join("\\u" + random.choice([unit, unit.upper()]) for unit in units) + '"')
    if isinstance(value, float):
        return padded(random.choice(["{!r}", "{!r}", "{:.17e}", "{:.3E}", "{:.0f}", "{:.6f}", "{:.25g}"]).format(value))
    return padded(json.dumps(value, ensure_ascii=random.random() < 0.5).replace("/", random.choice(["/", "\\/"])))


def damage(line, random):
    """The line with a byte or two lost, replaced or added, or cut short."""
    at = random.randrange(len(line))
    stray = random.choice([b"", *(bytes([byte]) for byte in b'"\\,:{}[]0-.eu \x00\x0b\x80\xc3\xed\xff'), b"\\ud800"])
    return line[:at] + stray + line[at + random.choice([0, 1, 1, 2, len(line)]) :]
