"""A view as an Arrow table."""

import importlib
import json
import sys

import duckdb
import pandas
import polars
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nest_fast.io import arrow
from nest_fast.rules.envelope import fact
from tests.conftest import CORES
from tests.core.builders import emit, fed, gate, rule


def view_of(core, *data):
    return core.Engine().run([fact("a", each, "k") for each in data])


def column_of(core, *values):
    column = view_of(core, *({"x": value} for value in values)).to_arrow()["x"]
    column.validate(full=True)
    return column.type, column.to_pylist()


def test_a_publication_loses_its_wrapper_and_its_leaves_get_dotted_names(core):
    units = gate("both", "plan", rule("notes", reduce="append", field="text")), emit("tell", "both", "done")
    facts = fact("notes", {"text": 'é"\n\0'}, "007"), fact("plan", {"carrier": "UA", "leg": {"miles": 14}}, "007")
    results = fed(core, *units, *facts).log.select(fact_type="done")
    row = {"key": "007", "offset": 5, "notes": ['é"\n\0'], "plan.carrier": "UA", "plan.leg.miles": 14}
    assert results.to_arrow().to_pylist() == [row]
    assert results.to_arrow().column_names == list(row)


@pytest.mark.parametrize(
    ("data", "leaves"),
    [
        ({"bindId": "b", "uid": "b#1", "result": {"price": 2}}, {"price": 2}),
        ({"bindId": "b", "uid": "b#1", "result": {"price": 2}, "emittedBy": "c#1"}, {"price": 2}),
        ({"knotId": "k", "understanding": {"total": 1}, "lacks": ["paid"]}, {"total": 1}),
        ({"triggeredBy": ["k"], "understanding": 5}, {"understanding": 5}),
        ({"bindId": "b", "uid": "b#1", "reason": "no"}, {"bindId": "b", "uid": "b#1", "reason": "no"}),
        ({"result": {"price": 2}}, {"result.price": 2}),
        ({"key": 1, "offset": 2, "a.b": 3, "a": {"b": 4}}, {"data.key": 1, "data.offset": 2, "a.b": 3, "data.a.b": 4}),
        ({}, {}),
    ],
)
def test_the_columns_of_a_fact(core, data, leaves):
    assert view_of(core, data).to_arrow().to_pylist() == [{"key": "k", "offset": 0, **leaves}]


@pytest.mark.parametrize(
    ("values", "arrow_type"),
    [
        ([True, None, False], pa.bool_()),
        ([-(2**63), None, 2**63 - 1], pa.int64()),
        ([0, 2**64 - 1], pa.uint64()),
        ([1, -2.5, 1e-7, 0.1 + 0.2, 2**53], pa.float64()),
        (["", None, "a\\b\x1f" * 9], pa.string()),
        ([None], pa.null()),
        ([[1], [], None, [None, 2]], pa.list_(pa.int64())),
        ([[{"a": [1.5]}, None, {"a": None}]], pa.list_(pa.struct({"a": pa.list_(pa.float64())}))),
    ],
)
def test_values_of_one_sort_keep_it(core, values, arrow_type):
    assert column_of(core, *values) == (arrow_type, values)


@pytest.mark.parametrize(
    "values", [[1, "1"], [True, 1], [0.5, 2**53 + 1], [-1, 2**63], [{"a": 1}, 2], [[1], {"a": 1}], [{}, {}]]
)
def test_values_that_no_column_holds_exactly_become_json_text(core, values):
    assert column_of(core, *values, None) == (pa.string(), [*(json.dumps(v, separators=",:") for v in values), None])


def test_an_object_with_ever_new_names_is_one_column(core):
    values = [{f"user{n}": n} for n in range(1001)]
    assert list(map(json.loads, column_of(core, *values)[1])) == values


def test_a_table_that_would_be_too_wide_is_refused(nest, core):
    view = view_of(core, {f"a{n}": {f"b{m}": 1 for m in range(101)} for n in range(100)})
    with pytest.raises(nest.UsageError, match="more than 10,000 columns"):
        view.to_arrow()


def test_several_fact_types_are_told_apart(core):
    log = fed(core, gate("idle", "c"), fact("a", {"x": 1}), fact("b", {"y": 2}, "k")).log
    assert log.to_arrow().to_pydict() == {
        "key": [None, None, "k"],
        "offset": [0, 1, 2],
        "fact_type": [None, "a", "b"],
        "x": [None, 1, None],
        "y": [None, None, 2],
    }


def test_an_empty_view_has_keys_and_offsets(core):
    assert view_of(core).to_arrow() == pa.schema({"key": pa.string(), "offset": pa.int64()}).empty_table()


@pytest.mark.parametrize(
    ("early", "late", "last_row"),
    [(1, 2.5, {"x": 2.5}), (1, "a", {"x": '"a"'}), (None, 1, {"x": 1}), ({}, {"y": 1}, {"x.y": 1})],
)
def test_a_late_value_changes_the_whole_column(core, monkeypatch, early, late, last_row):
    monkeypatch.setattr(arrow, "PART_BYTES", 500)
    view = view_of(core, *[{"x": early}] * 100, {"x": late})
    assert view.to_arrow().to_pylist()[-1] == {"key": "k", "offset": 100, **last_row}
    assert view.to_arrow() == pa.table(view)


def test_each_library_loads_a_view_in_one_line(core, monkeypatch):
    monkeypatch.setattr(arrow, "PART_BYTES", 2000)
    view = view_of(core, *({"plan": {"n": n}} for n in range(300)))
    rows = [("k", n, n) for n in range(300)]
    assert polars.DataFrame(view).rows() == rows
    assert list(pandas.DataFrame.from_arrow(view).itertuples(index=False)) == rows
    assert duckdb.sql('select key, "offset", "plan.n" from view').fetchall() == rows


def test_without_the_extra_the_error_says_what_to_install(nest, core, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(nest.UsageError, match=r"pip install 'nest-fast\[tables\]'"):
        view_of(core, {}).to_arrow()


NAMES = st.sampled_from(["a", "b", "a.b", "key", 'long "name" é', ""])
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.decimals(-1000, 1000, places=4).map(float),
    st.text(),
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=6)


@settings(max_examples=100)
@given(st.lists(st.dictionaries(NAMES, VALUES, max_size=3), max_size=4), st.sampled_from([100, 1 << 20]))
def test_both_cores_make_the_same_table(data, part_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrow, "PART_BYTES", part_bytes)
        compiled, reference = (view_of(importlib.import_module(core), *data) for core in CORES.values())
        table = compiled.to_arrow()
        table.validate(full=True)
        assert table == reference.to_arrow() == pa.table(compiled)
