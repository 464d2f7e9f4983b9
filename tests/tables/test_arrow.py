"""Arrow tables and Parquet files as facts."""

import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import numpy
import pandas
import polars
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from nest_fast.io import tables
from tests.tables.cells import spelled_cells

ID = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")
NOT_UTF8 = pa.array([b"ok", b"caf\xe9"]).view(pa.string())
STRINGS = ["", "007", " a ", 'é"\\\n\0😀', "x" * 17, "long " * 9 + "é"]
SPELLED_STRINGS = ['""', '"007"', '" a "', r'"é\"\\\n\u0000😀"', f'"{"x" * 17}"', f'"{"long " * 9}é"']


def table_of(column):
    return pa.table({"e": ["placed"] * len(column), "k": ["k"] * len(column), "x": column})


def decimals(arrow_type, *texts):
    return pa.array(map(Decimal, texts), arrow_type)


NATIVE = [
    (pa.array([True, False, None]), ["true", "false", None]),
    (pa.nulls(1), [None]),
    *[
        (pa.array(ends := [int(numpy.iinfo(name).min), int(numpy.iinfo(name).max)], name), list(map(str, ends)))
        for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
    ],
    (pa.array([3.0, -0.0, 0.1 + 0.2, 1e16, 1e-6]), ["3.0", "-0.0", "0.30000000000000004", "1e+16", "1e-6"]),
    (pa.array([0.1, 19.99, 3e38, 123456792.0], pa.float32()), ["0.1", "19.99", "3e+38", "123456790.0"]),
    *[(pa.array(STRINGS, each), SPELLED_STRINGS) for each in (pa.string(), pa.large_string(), pa.string_view())],
    (pa.DictionaryArray.from_arrays(pa.array([1, None, 0, 2], "uint8"), ["a", "b", None]), ['"b"', None, '"a"', None]),
    (decimals(pa.decimal32(9, 2), "12.50", "-0.01", "0", "7"), ["12.5", "-0.01", "0.0", "7.0"]),
    (decimals(pa.decimal64(18, 0), "-12"), ["-12"]),
    (decimals(pa.decimal128(38, 9), "1700000000.123456789"), ["1700000000.123456789"]),
    (
        decimals(pa.decimal128(38, 18), "-10000000000000000002.000000000000000003"),
        ["-10000000000000000002.000000000000000003"],
    ),
    (decimals(pa.decimal256(40, 0), "18446744073709551615"), ["18446744073709551615"]),
    (pa.array([date(1, 1, 1), date(2024, 2, 29), date.max]), ['"0001-01-01"', '"2024-02-29"', '"9999-12-31"']),
    (pa.array([date(1969, 12, 31)], pa.date64()), ['"1969-12-31"']),
    (pa.array([0, -1], pa.timestamp("s")), ['"1970-01-01T00:00:00Z"', '"1969-12-31T23:59:59Z"']),
    (pa.array([1_700_000_000_500], pa.timestamp("ms", "Asia/Tokyo")), ['"2023-11-14T22:13:20.5Z"']),
    (pa.array([-1], pa.timestamp("ns", "UTC")), ['"1969-12-31T23:59:59.999999999Z"']),
    (pa.array([time(9, 5), time(23, 59, 59, 10)]), ['"09:05:00"', '"23:59:59.00001"']),
    (pa.array([3601], pa.time32("s")), ['"01:00:01"']),
    (pa.array([timedelta(days=1), timedelta(seconds=-1.5)]), ['"PT86400S"', '"-PT1.5S"']),
    (pa.array([ID.bytes], pa.uuid()), [f'"{ID}"']),
    (pa.array(['{"a": 1}'], pa.json_()), [r'"{\"a\": 1}"']),
    *[
        (pa.array([[1, None], [], None], each(pa.int8())), ["[1,null]", "[]", None])
        for each in (pa.list_, pa.large_list)
    ],
    (pa.array([["a", "b"], None, ["c", None]], pa.list_(pa.string(), 2)), ['["a","b"]', None, '["c",null]']),
    (
        pa.array([{"a": None, 'b"': [{"c": 1.5}]}, None, {"a": 1}]),
        [r'{"a":null,"b\"":[{"c":1.5}]}', None, r'{"a":1,"b\"":null}'],
    ),
    (pa.array([[("a", 1), ("b", None)], []], pa.map_(pa.string(), pa.int8())), ['{"a":1,"b":null}', "{}"]),
]
RARE = [
    (pa.array(numpy.array([0.1], "float16")), ["0.1"]),
    (decimals(pa.decimal256(60, 1), "9" * 59 + ".5"), ["9" * 59 + ".5"]),
    (decimals(pa.decimal128(5, -2), "1200"), ["1200"]),
    (pa.array([[(1, "a")]], pa.map_(pa.int8(), pa.string())), ['{"1":"a"}']),
    (pa.array([[("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int8())), ['{"a":2}']),
    (pa.array([[1, 2], None], pa.list_view(pa.int8())), ["[1,2]", None]),
    (pa.RunEndEncodedArray.from_arrays([2, 3], ["a", None]), ['"a"', '"a"', None]),
    (pa.UnionArray.from_sparse(pa.array([0, 1], "int8"), [pa.array([1, 2]), pa.array(["a", "b"])]), ["1", '"b"']),
    (pa.array([(1, 2, 500_000_000)], pa.month_day_nano_interval()), ['"P1M2DT0.5S"']),
    (pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1, 0], "int8")), ["true", "false"]),
    (pa.array([None], pa.binary()), [None]),
]


def by_type(cases):
    return pytest.mark.parametrize(("column", "spelled"), cases, ids=[str(column.type) for column, _ in cases])


@by_type(NATIVE + RARE)
def test_each_type_gives_its_json_whole_and_sliced(read, column, spelled):
    assert spelled_cells(read(table_of(column))) == spelled
    for start in range(len(column)):
        assert spelled_cells(read(table_of(column[start:]))) == spelled[start:]


@by_type(NATIVE)
@pytest.mark.parametrize("core_name", ["compiled"])
def test_ordinary_types_make_no_python_object_for_a_row(read, monkeypatch, column, spelled):
    monkeypatch.delattr("nest_fast.rules.cells.row_line")
    assert spelled_cells(read(table_of(column))) == spelled


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array([1.0, float("nan")]), "column 'x': NaN is not a number that JSON can hold"),
        (pa.array([1.0, float("-inf")], pa.float32()), "column 'x': infinity is not a number"),
        (pa.array([{"a": []}, {"a": [1.0, float("nan")]}]), r"column 'x'\.a\[1\]: NaN"),
        (NOT_UTF8, "column 'x': not UTF-8 text: byte 4 is 0xe9"),
        (NOT_UTF8.dictionary_encode(), "column 'x': not UTF-8 text"),
        (pa.array([None, b"\0"]), "column 'x': a value of type binary is not JSON"),
        (pa.array([0, 2**62], pa.timestamp("s")), "column 'x': a date outside the years 1 to 9999"),
        (pa.array([0, -(2**32) * 86400], pa.timestamp("s")), "column 'x': a date outside the years 1 to 9999"),
        (pa.array([0, -(2**32) * 86400_000], pa.date64()), "column 'x': a date outside the years 1 to 9999"),
        (pa.array([0, -(2**31)], pa.date32()), "column 'x': a date outside the years 1 to 9999"),
        (decimals(pa.decimal128(38, 0), "1", "18446744073709551616"), r".*\.x: an integer beyond 64 bits"),
        (pa.array(pandas.PeriodIndex([None, "2024-01"], freq="M").array), "column 'x': a value of type pandas.period"),
    ],
)
def test_a_cell_that_is_not_json_is_named_by_row_and_column(nest, read, column, message):
    with pytest.raises(nest.LogFormatError, match=f"row 2: {message}"):
        read(table_of(column))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.table([["placed"], ["k"], [1], [2]], ["e", "k", "x", "x"]), "two columns are named 'x'"),
        (table_of(pa.StructArray.from_arrays([[1], [2]], ["a", "a"])), "two columns are named 'x.a'"),
        (pa.table({"E": ["placed"], "k": ["k"]}), "no column 'e'.*its columns are 'E', 'k'"),
        (pa.chunked_array([[1]]), "cannot be read as a table"),
        (pandas.DataFrame({"e": "placed", "k": "k", "x": [1, "a"]}), "cannot be read as a table.*column x"),
    ],
)
def test_a_table_that_cannot_be_read_at_all(nest, read, table, message):
    with pytest.raises(nest.LogFormatError, match=message):
        read(table)


def test_a_table_needs_to_be_told_its_type_and_key(nest, pipeline):
    with pytest.raises(nest.UsageError, match="--type-field and --key-field"):
        pipeline.read_facts(table_of(pa.array([1])))


def test_the_same_rows_give_the_same_facts_from_every_library(read, tmp_path):
    when = datetime(2024, 3, 1, 10, 0, 0, 250000, UTC)
    table = pa.table({"e": ["placed", "paid"], "k": ["007", "7"], "when": [when, None], "x": [None, 2.5]})
    parquet.write_table(table, tmp_path / "t.parquet")
    polars.DataFrame(table).write_csv(tmp_path / "polars.csv")
    table.to_pandas().to_csv(tmp_path / "pandas.csv", index=False)
    frame = table.to_pandas().set_axis([5, 2])  # as after a filter; its NaN is its null
    expected = [
        {"e": "placed", "k": "007", "when": "2024-03-01T10:00:00.25Z"},
        {"e": "paid", "k": "7", "x": 2.5},
    ]
    streams = table, table.to_reader(1), polars.DataFrame(table), frame, duckdb.from_arrow(table)
    for source in *streams, *tmp_path.iterdir():
        assert [(each["key"], each["payload"]["data"]) for each in read(source)] == [(r["k"], r) for r in expected]


def test_nested_and_decimal_parquet_columns_and_a_key_within_one(read, tmp_path):
    price = pa.array([Decimal("0.10"), Decimal("123456789012345678.99")])
    order = pa.StructArray.from_arrays([pa.array([17, 18]), price, pa.array([["a"], []])], ["id", "price", "tags"])
    parquet.write_table(table_of(order), tmp_path / "t.parquet", row_group_size=1)
    facts = read(tmp_path / "t.parquet", key_field="x.id")
    assert [each["key"] for each in facts] == ["17", "18"]
    assert spelled_cells(facts) == [
        '{"id":17,"price":0.1,"tags":["a"]}',
        '{"id":18,"price":123456789012345678.99,"tags":[]}',
    ]


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: data[:4] + bytes(40) + data[44:]])
def test_a_damaged_parquet_file_is_refused(nest, read, tmp_path, damage):
    parquet.write_table(table_of(pa.array([1])), path := tmp_path / "t.parquet")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(nest.LogFormatError, match=r"t\.parquet.*cannot be read as a table"):
        read(path)


def test_rows_keep_their_order_and_numbers_across_batches_and_threads(nest, read, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_ROWS", 7)
    numbers = [float(n) for n in range(500)]
    assert spelled_cells(read(table_of(pa.array(numbers)))) == list(map(str, numbers))
    numbers[300] = numbers[320] = float("nan")
    with pytest.raises(nest.LogFormatError, match="row 301: "):
        read(table_of(pa.array(numbers)))


def test_a_stream_that_fails_midway_gives_no_facts(nest, read):
    def batches():
        yield from table_of(pa.array([1])).to_batches()
        raise OSError("the source went away")

    stream = pa.RecordBatchReader.from_batches(table_of(pa.array([1])).schema, batches())
    with pytest.raises(nest.LogFormatError, match="the source went away"):
        read(stream)


INTEGERS = st.integers(-(2**63), 2**63 - 1)
LEAVES = [
    (pa.int64(), INTEGERS),
    (pa.float32(), st.floats(width=32)),
    (pa.float64(), st.floats()),
    (pa.string(), st.text()),
    (pa.string_view(), st.text(max_size=40)),
    (pa.decimal128(38, 7), st.integers(1 - 10**38, 10**38 - 1).map(lambda units: Decimal(f"{units}e-7"))),
    (pa.date32(), st.integers(-800_000, 3_000_000)),
    (pa.timestamp("ns"), INTEGERS),
    (pa.timestamp("ms"), st.integers(-(2**48), 2**48)),
    (pa.duration("us"), INTEGERS),
    (pa.time64("ns"), st.integers(0, 86400 * 10**9 - 1)),
]


def nested(inner):
    def listed(typed):
        return pa.list_(typed[0]), st.lists(st.none() | typed[1], max_size=3)

    def paired(one, other):
        values = st.fixed_dictionaries({"a": st.none() | one[1], "é": st.none() | other[1]})
        return pa.struct({"a": one[0], "é": other[0]}), values

    return inner.map(listed) | st.builds(paired, inner, inner)


@st.composite
def columns(draw):
    if draw(st.integers(0, 5)) == 0:
        pieces = st.sampled_from([b"a" * 15, b"\xc3", b"\xa9", b"\xe2\x82", b"\xed\xa0\x80", b"\xf0\x9f\x98", b"\x80"])
        return pa.array(draw(st.lists(st.lists(pieces, max_size=4).map(b"".join))), pa.binary()).view(pa.string())
    arrow_type, values = draw(st.recursive(st.sampled_from(LEAVES), nested, max_leaves=3))
    return pa.array(draw(st.lists(st.none() | values, min_size=2, max_size=10)), arrow_type)[draw(st.integers(0, 1)) :]


@settings(max_examples=200)
@given(columns())
def test_both_cores_read_any_column_alike(read_by_both, column):
    compiled, reference = read_by_both(table_of(column))
    assert compiled == reference
