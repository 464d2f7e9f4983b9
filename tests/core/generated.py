"""Hypothesis strategies. Names come from small sets, so that facts, knots and binds do meet."""

import json

from hypothesis import strategies as st

from nest_fast.limits import MAX_INTEGER, MIN_INTEGER
from nest_fast.rules.envelope import fact
from tests.core import builders

KEYS = st.sampled_from([None, "k", "k", "k", "", 'é"\n'])
_KNOT_IDS = ["g", "h", 'ж"']
KNOTS = st.sampled_from(_KNOT_IDS)
BINDS = st.sampled_from(["d", "e", "op\\"])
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
    ["x", "x", "y", "", "é\n", "grade", "understanding", "triggeredBy", "state", "scope", "uid", "deltas"]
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
_CLAUSES = st.builds(
    lambda field, operator, value: {"field": field, operator: value},
    FIELDS,
    st.sampled_from(["equals", "not_equals"]),
    SMALL_VALUES,
)
_WHERE = _weighted((3, st.just([])), (1, st.lists(_CLAUSES, min_size=1, max_size=2)))
_RULES = st.fixed_dictionaries(
    {
        "as": st.sampled_from("pqr"),
        "match_type": _TYPES,
        "reduce": st.sampled_from(["append", "latest"]),
        "where": _WHERE,
    },
    optional={"field": FIELDS},
)


@st.composite
def _gates(draw):
    rules = draw(st.lists(_RULES, min_size=1, max_size=3, unique_by=lambda rule: rule["as"]))
    checks = st.tuples(st.sampled_from([rule["as"] for rule in rules]), st.sampled_from(["!=", "!=", "!=", "=="]))
    condition = " && ".join(
        f"{slot} {operator} null" for slot, operator in draw(st.lists(checks, min_size=1, max_size=2))
    )
    return builders.gate(draw(KNOTS), *rules, condition=condition, reset=draw(_RESETS))


@st.composite
def _semantic_knots(draw):
    options = st.fixed_dictionaries(
        {
            "threshold": GRADES,
            "reset": _RESETS,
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
EMISSIONS = _weighted((120, FACTS), (20, _FORGERIES), (6, KNOT_RECORDS), (6, DESCRIPTOR_RECORDS), (1, _INVALID_RECORDS))


@st.composite
def programmes(draw):
    """A knot for every id that a descriptor may name, then some descriptors."""
    knots = [draw(KNOT_RECORDS) for _ in _KNOT_IDS]
    named = [{**knot, "payload": {**knot["payload"], "id": name}} for knot, name in zip(knots, _KNOT_IDS, strict=True)]
    return named + draw(st.lists(DESCRIPTOR_RECORDS, min_size=3, max_size=6))


_ANSWERS = st.sampled_from(["good", "good", "good", "failed", "stale", "twice", "sown", "elsewhere", "none"])
STEPS = st.lists(
    _weighted(
        (3, st.tuples(st.just("run"), st.lists(EMISSIONS, min_size=1, max_size=3))),
        (2, st.tuples(st.just("feed"), st.lists(EMISSIONS, min_size=1, max_size=4))),
        (4, st.tuples(st.just("answer"), st.integers(0, 3), _ANSWERS, GRADES)),
    ),
    min_size=10,
    max_size=25,
)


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
