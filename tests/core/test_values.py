"""Rulings 1 to 3: what a payload may hold, and how it is spelled."""

import collections
import dataclasses
import datetime
import decimal
import enum
import pickle
import types
import uuid

import numpy as np
import pytest

from nest_fast.errors import EmissionError
from nest_fast.rules.envelope import fact
from nest_fast.rules.values import spell
from tests.core.builders import bind, emit, fed, gate, ready, reread, rule, semantic

SPELLINGS = [
    (3.0, "3.0"),
    (-0.0, "-0.0"),
    (0.1, "0.1"),
    (1e15, "1000000000000000.0"),
    (1e16, "1e+16"),
    (1.5e300, "1.5e+300"),
    (1e-5, "0.00001"),
    (1.234e-5, "0.00001234"),
    (1e-6, "1e-6"),
    (5e-324, "5e-324"),
    (0.3 + 0.3 + 0.3 + 0.1, "0.9999999999999999"),
    (1.7976931348623157e308, "1.7976931348623157e+308"),
    (2**64 - 1, "18446744073709551615"),
    (-(2**63), "-9223372036854775808"),
    ('"\\/', r'"\"\\/"'),
    ("\b\f\n\r\t", r'"\b\f\n\r\t"'),
    ("\x00\x1f\x7f", '"\\u0000\\u001f\x7f"'),
    ("é\u2028😀", '"é\u2028😀"'),
    ({"b": [], "a": {}, "": [None, True, False]}, '{"b":[],"a":{},"":[null,true,false]}'),
]


class Colour(enum.StrEnum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 3


class Disguised(str):
    def __str__(self):
        return "something else"


class Shape(enum.Enum):
    ROUND = (1, "a")


@dataclasses.dataclass(slots=True)
class Line:
    item: str
    price: object


def cyclic_line():
    line = Line("pen", None)
    line.price = line
    return line


def reordered():
    members = collections.OrderedDict(a=1, b=2)
    members.move_to_end("a")
    return members


def cyclic():
    value = []
    value.append({"again": value})
    return value


def committed(core, value):
    return core.Engine().run([fact("t", {"v": value})])[0]


@pytest.mark.parametrize(("value", "spelling"), SPELLINGS)
def test_each_value_has_one_spelling_that_reads_back(core, value, spelling):
    line = f'{{"kind":"domain.fact","key":null,"payload":{{"factType":"t","data":{{"v":{spelling}}}}},"offset":0}}'
    written = committed(core, value)
    assert written.to_json() == line.encode()
    assert spell(value) == spelling.encode()
    assert written.wire_size == len(line.encode()) + 1
    assert repr(reread(core, line.encode())[0].data.to_dict()["v"]) == repr(value)


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        ((1, (2,)), "[1,[2]]"),
        (types.MappingProxyType({"a": 1}), '{"a":1}'),
        (reordered(), '{"b":2,"a":1}'),
        (collections.namedtuple("Point", "x y")(1, 2), "[1,2]"),
        ({Colour.RED: Colour.RED}, '{"red":"red"}'),
        (Level.HIGH, "3"),
        (Disguised("text"), '"text"'),
        (Shape.ROUND, '[1,"a"]'),
        (datetime.date(2013, 1, 1), '"2013-01-01"'),
        (datetime.datetime(2013, 1, 1, 5, 15, 0, 120), '"2013-01-01T05:15:00.000120"'),
        (datetime.datetime(2013, 1, 1, tzinfo=datetime.UTC), '"2013-01-01T00:00:00+00:00"'),
        (uuid.UUID(int=1), '"00000000-0000-0000-0000-000000000001"'),
        (decimal.Decimal(5), "5"),
        ([Line("pen", decimal.Decimal("1.50"))] * 2, '[{"item":"pen","price":1.5},{"item":"pen","price":1.5}]'),
        (np.uint64(2**64 - 1), "18446744073709551615"),
        (np.float32(0.5), "0.5"),
        (np.longdouble(2), "2.0"),
        (np.True_, "true"),
        (np.array(7), "7"),
        (np.arange(4).reshape(2, 2).T, "[[0,2],[1,3]]"),
    ],
)
def test_what_is_json_in_all_but_type_is_taken(core, value, spelling):
    assert committed(core, value).data.to_json() == f'{{"v":{spelling}}}'.encode()


def test_handles_are_values_too(core):
    data = committed(core, [1, {"a": 2}]).data
    assert committed(core, [data, data["v"]]).data.to_json() == b'{"v":[{"v":[1,{"a":2}]},[1,{"a":2}]]}'


@pytest.mark.parametrize(
    ("value", "path", "cause"),
    [
        ([0, float("nan")], "[1]", "NaN"),
        ({"a b": float("-inf")}, "['a b']", "infinity"),
        (np.array([[1.0, np.nan]]), "[0][1]", "NaN"),
        (2**64, "", "integer beyond 64 bits"),
        (-(2**63) - 1, "", "integer beyond 64 bits"),
        ([10**5000], "[0]", "integer beyond 64 bits"),
        (["a\ud800"], "[0]", "lone surrogate"),
        ({"\udc00": 1}, r"['\udc00']", "lone surrogate"),
        (b"raw", "", "bytes"),
        ({1}, "", "set"),
        (range(2), "", "range"),
        (datetime.timedelta(1), "", "timedelta"),
        (decimal.Decimal("sNaN"), "", "NaN"),
        (decimal.Decimal("1e400"), "", "infinity"),
        (decimal.Decimal(2**64), "", "integer beyond 64 bits"),
        (decimal.Decimal("9" * 5000), "", "integer beyond 64 bits"),
        (Line("pen", {1}), ".price", "set"),
        (Line, "", "type"),
        (cyclic_line(), ".price", "cycle"),
        (np.timedelta64(1, "s"), "", "timedelta64"),
        (np.array([1j]), "", "complex"),
        ({"a": {1: 2}}, ".a", "name must be a string"),
        (cyclic(), "[0].again", "cycle"),
    ],
)
def test_anything_else_is_refused_with_its_path_and_commits_nothing(core, value, path, cause):
    engine = core.Engine()
    with pytest.raises(EmissionError, match=cause) as caught:
        engine.run([fact("fine"), fact("t", {"v": value})])
    assert (caught.value.index, caught.value.path) == (1, f"$.payload.data.v{path}")
    assert len(engine.log) == 0
    assert engine.run([fact("next", key="k")])[0].offset == 0


def test_a_pydantic_model_is_taken_in_its_json_form(core):
    pydantic = pytest.importorskip("pydantic")

    class Order(pydantic.BaseModel):
        day: datetime.date
        tags: set[str]
        note: object = None
        total_cents: int = pydantic.Field(0, alias="totalCents")

    order = Order(day="2013-01-01", tags={"a"})
    assert core.Engine().run([fact("t", order)])[0].data.to_json() == order.model_dump_json(by_alias=True).encode()
    with pytest.raises(EmissionError, match=r"data\.v: a value of type Order cannot be written as JSON"):
        committed(core, Order(day="2013-01-01", tags=[], note=object()))


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("1700000000.123456789", "1700000000.123456789"),
        ("-17000000001234567890e-10", "-1700000000.123456789"),
        ("0.10000000000000001", "0.10000000000000001"),
        ("0.1000000000000000000000000000000000000", "0.1"),
        ("9007199254740993.0", "9007199254740993.0"),
        ("12345678901234567.89", "12345678901234567.89"),
        ("12345678901234567.0", "1.2345678901234567e+16"),
        ("0.0000001234567890123456789", "1.234567890123456789e-7"),
        ("0.0000123456789012345678900", "0.00001234567890123456789"),
        ("1.7976931348623157001E308", "1.7976931348623157001e+308"),
        ("-1e-400", "-1e-400"),
        pytest.param("3." + "14" * 3000, "3." + "14" * 3000, id="thousands of digits"),
    ],
)
def test_a_decimal_keeps_its_digits_and_reads_as_its_nearest_float(core, given, kept):
    line = '{"kind":"domain.fact","key":null,"payload":{"factType":"t","data":{"v":%s}},"offset":0}'
    read, wire = reread(core, (line % given).encode())[0], f'{{"v":{kept}}}'.encode()
    assert read.to_json() == committed(core, decimal.Decimal(given)).to_json() == (line % kept).encode()
    for value in (read.data["v"], read.data.to_dict()["v"], read.to_dict()["payload"]["data"]["v"]):
        assert (type(value), repr(value)) == (float, repr(float(given)))
    assert read.data == {"v": float(given)}
    for copy in (read.data, pickle.loads(pickle.dumps(read.data)), pickle.loads(pickle.dumps(read)).data):
        # The subclass sends the emission the slow way.
        for fact_type in ("copy", Disguised("copy")):
            assert core.Engine().run([fact(fact_type, copy)])[0].data.to_json() == wire

    units = [gate("g", rule("t", where=[{"field": "v", "equals": float(given)}])), emit("e", "g", "out")]
    log = fed(core, *units, fact("t", read.data)).log
    assert log[-1].data["understanding"]["t"].to_json() == wire
    assert core.Engine(history=reread(core, log.to_jsonl())).log.to_jsonl() == log.to_jsonl()


@pytest.mark.parametrize("grade", ["0.69999999999999996", "0." + "3" * 200, "1e-400", "12345678901234567.89"])
def test_a_long_decimal_in_a_record_or_a_grade_counts_as_its_float(agree, grade):
    number = decimal.Decimal(grade)
    gates = [{"scope": "g", "min_grade": decimal.Decimal("99999999999999999.1")}]
    units = [semantic("s", threshold=decimal.Decimal("0.10000000000000001")), bind("op", None, ["g"], gates=gates)]

    def observe(core):
        log = fed(core, *units, fact("say", {"text": number}), ready("g", {"grade": number})).log
        assert log[-1].fact_type == "bind.rejected"
        yield log.to_jsonl(), log.survey()

    agree(observe)
