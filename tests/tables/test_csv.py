"""CSV files as people save them."""

import csv
import gzip
import io
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nest_fast.io.zstd import zstd
from tests.tables.cells import spelled_cells

CLEAN = 'e,k,name,n\nplaced,007,"Smith, Zoë",1.5\npaid,7,,-2\n'
RECORDS = [{"e": "placed", "k": "007", "name": "Smith, Zoë", "n": 1.5}, {"e": "paid", "k": "7", "n": -2}]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def csv_of(cells, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("e", "k", "x"), *(("placed", "k", cell) for cell in cells)])
    return text.getvalue()


def data_of(facts):
    return [each["payload"]["data"] for each in facts]


SAME = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n   \n,,,\n"),
    "semicolons": "e;k;name;n\nplaced;007;Smith, Zoë;1.5\npaid;7;;-2\n",
    "decimal commas": "e;k;name;n\nplaced;007;Smith, Zoë;1,5\npaid;7;;-2\n",
    "tabs": "e\tk\tname\tn\nplaced\t007\tSmith, Zoë\t1.5\npaid\t7\t\t-2\n",
    "bars": "e|k|name|n\nplaced|007|Smith, Zoë|1.5\npaid|7||-2\n",
    "all quoted": '"e","k","name","n"\n"placed","007","Smith, Zoë","1.5"\n"paid","7","","-2"\n',
    "spaces": 'e, k, name, n \nplaced, 007, "Smith, Zoë", 1.5 \npaid, 7, , -2\n',
    "a title": "Weekly orders; March\n\n" + CLEAN,
    "a title from a spreadsheet": "Weekly orders,,,\r\n,,,\r\n" + CLEAN.replace("\n", "\r\n"),
    "a line for Excel": "sep=,\n" + CLEAN,
    "a separator at each end": CLEAN.replace("\n", ",\n"),
    "two files joined": CLEAN.replace("paid", "\ufeffe,k,name,n\npaid"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "a JSON array": "\ufeff " + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
    "a JSON array in zstd": zstd.compress(json.dumps(RECORDS).encode()),
    "JSON Lines in two zstd frames": b"".join(zstd.compress(json.dumps(each).encode() + b"\n") for each in RECORDS),
}


@pytest.mark.parametrize("content", SAME.values(), ids=list(SAME))
def test_the_same_rows_give_the_same_facts(read, saved, content):
    path = saved(content, "*[any] name's")
    for source in path, io.BytesIO(path.read_bytes()):
        facts = read(source)
        assert data_of(facts) == RECORDS
        assert [each["key"] for each in facts] == ["007", "7"]


ORDINARY = {
    "0": "0",
    "-0": "0",
    "-17": "-17",
    "18446744073709551615": "18446744073709551615",
    "12.50": "12.5",
    "3.0": "3.0",
    "1700000000.123456789": "1700000000.123456789",
    "1.5E+03": "1500.0",
    "1e-07": "1e-7",
    "true": "true",
    "FALSE": "false",
    "": None,
    "  ": None,
    "2024-03-01 10:00": '"2024-03-01T10:00:00Z"',
    "2024-03-01T10:00:00.500000+0000": '"2024-03-01T10:00:00.5Z"',
    "2024-03-01 10:00:00.000-05": '"2024-03-01T10:00:00-05:00"',
}
TEXTS = [
    *("007", "+4420", "18446744073709551616", "12e45", "1.2.3", "192.168.100.200", "555 123 456", "0x1F", "NA", "null"),
    *("2024-03-01", "01/03/2024", "01.03.2024", "2024-03-01T10:00:00.50+00:00", "12,50 €", "#1", 'a "b"\r\nc', "a;b|c"),
]
ORDINARY |= {text: json.dumps(text, ensure_ascii=False) for text in TEXTS}
RARE = {".5": "0.5", "\u22120.25": "-0.25", "1,234.5": "1234.5", "1.234,5": "1234.5", "1\xa0234,5": "1234.5"}
RARE |= {"1e999": '"1e999"', "1e-999": '"1e-999"', "1,2,3": '"1,2,3"', "00.5": '"00.5"'}


@pytest.mark.parametrize("separator", ",;\t")
def test_a_cell_is_read_by_its_own_look(read, saved, separator):
    cells = ORDINARY | RARE
    assert spelled_cells(read(saved(csv_of(cells, separator)))) == list(cells.values())


@pytest.mark.parametrize("core_name", ["compiled"])
def test_ordinary_cells_make_no_python_object_for_a_row(read, saved, monkeypatch):
    slow_rows = []
    monkeypatch.setattr("nest_fast.rules.cells.row_line", lambda batch, row, layout: slow_rows.append(row))
    cells = ORDINARY | {"12,5": "12.5", "0,125": "0.125"}
    assert spelled_cells(read(saved(csv_of(cells, ";")))) == list(cells.values())
    assert slow_rows == [0]  # the header


@pytest.mark.parametrize(
    ("cell", "separator", "with_point", "with_comma"),
    [
        ("1,234", ",", "1234", "1.234"),
        ("1,234", ";", "1234", "1.234"),
        ("1.400", ";", "1.4", "1400"),
        ("1,5", ",", '"1,5"', "1.5"),
        ("1,234,567", "\t", "1234567", '"1,234,567"'),
    ],
)
def test_a_doubtful_number_is_not_guessed(nest, read, saved, cell, separator, with_point, with_comma):
    path = saved(csv_of(["1", cell], separator))
    with pytest.raises(
        nest.LogFormatError, match=f"3: column 'x': '{cell}' can be read in more than one way.*--decimal"
    ):
        read(path)
    assert spelled_cells(read(path, decimal=".")) == ["1", with_point]
    assert spelled_cells(read(path, decimal=",")) == ["1", with_comma]
    assert spelled_cells(read(path, text_fields=["x"])) == ['"1"', f'"{cell}"']


def test_keys_stay_text_as_typed(read, saved):
    keys = ["7", "007", "7.0", "1e3", "true", "NaN", "1,5", "2024-03-01 10:00"]
    facts = read(saved("e;k\n" + "".join(f"placed;{key}\n" for key in keys)))
    assert [(each["key"], each["payload"]["data"]["k"]) for each in facts] == [(key, key) for key in keys]


def test_a_text_field_keeps_its_spaces(read, saved):
    assert spelled_cells(read(saved(csv_of([" a ", " ", ""])), text_fields="x")) == ['" a "', '" "', None]


def test_a_column_without_a_name_gets_one(read, saved):
    assert data_of(read(saved(",e,k\n0,placed,a\n"))) == [{"column0": 0, "e": "placed", "k": "a"}]


@pytest.mark.parametrize("content", ["", "\n", "e,k\n", "[]", " [\n]\n"])
def test_a_file_without_rows_gives_no_facts(read, saved, content):
    assert len(read(saved(content, "t"))) == 0


@pytest.mark.parametrize("core_name", ["compiled"])
def test_a_column_whose_type_changes_after_a_million_rows_changes_no_earlier_fact(read, saved):
    before = "e,k,x\n" + "placed,k,12\n" * 1_000_001
    early, grown = read(saved(before)), read(saved(before + "placed,k,1.5\nplaced,k,'a;b|c|d|e'\nplaced,k,012\n"))
    assert grown[:-3].to_jsonl() == early.to_jsonl()
    assert spelled_cells(grown[-4:]) == ["12", "1.5", "\"'a;b|c|d|e'\"", '"012"']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('Title\ne,k,x\nplaced,a,"two\nlines"\n\nplaced,b,NaN\n', "6: column 'x': NaN is not a number"),
        ("e,k,x\nplaced,a,-inf\n", "2: column 'x': -inf is not a number"),
        ("e,k,x\nplaced,a,(0.25)\n", "2: column 'x': .* may be a negative number"),
        ("e;k;x\nplaced;a;1.000,25-\n", "2: column 'x': .* may be a negative number"),
        ("e,k,x\nplaced,,1\n", "2: .*'k'"),
        ("e,k,x\nplaced,a,1\nTotal,,1\n", "3: fact type 'Total' is not a declared input"),
        ("e,k,x\nplaced,a,1\nplaced,b", "3: .*fewer cells than the header's 3"),
        ("e,k,x\nplaced,a,1\nplaced,b,1,5\n", "3: .*more cells than the header's 3"),
        ('e,k,x\nplaced,a,"open\nplaced,b,1\nplaced,c,"2"\n', "2: a quote"),
        ('e,k,x\nplaced,a,1\nplaced,b,"cut', "3: a quote"),
        (b"e,k,x\nplaced,a,Zo\xeb\n", "2: not UTF-8"),
        (b"e,k,gr\xf6\xdfe\nplaced,a,1\n", "1: not UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        ("e,k,x\nplaced,a,1\r\nplaced,b,2\n", "line ends"),
        ("e,k,x,x\nplaced,a,1,2\n", "two columns are named 'x'"),
        ("E,K,x\nplaced,a,1\n", "no column 'e'.*'E', 'K', 'x'"),
        (zstd.compress(CLEAN.encode())[:-5], "zstd data is damaged or cut short"),
        (gzip.compress(CLEAN.encode())[:-5], "gzip data is damaged or cut short"),
        (b"PK\x03\x04", "spreadsheet"),
    ],
)
def test_what_cannot_be_read_is_named(nest, read, saved, content, message):
    with pytest.raises(nest.LogFormatError, match=message):
        read(saved(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"e":"placed","k":"a"},\n{"e":"placed"}]', "row 2: .*'k'"),
        ('[{"e":"placed","k":"a"},null]', "row 2: expected a JSON object, found null"),
        ('[{"e":"placed","k":"a","x":NaN}]', "row 1: .*NaN"),
        ('[{"e":"placed","k":"a"},{"e":"pl', "cannot be read as a JSON array"),
        ('[{"e":"placed","k":"a"},', "cannot be read as a JSON array"),
        ('[{"e":"placed","k":"a"}', "cannot be read as a JSON array"),
        ('[{"e":"placed","k":"a"}]\n[{"e":"placed","k":"b"}]', "cannot be read as a JSON array"),
    ],
)
def test_what_is_wrong_with_a_json_array_is_named(nest, read, saved, content, message):
    with pytest.raises(nest.LogFormatError, match=message):
        read(saved(content, "t.json"))


def test_a_json_array_keeps_its_numbers(read, saved):
    facts = read(saved('[{"e":"placed","k":7,"x":[1700000000.123456789, 18446744073709551615, 3.0]}]', "t.json"))
    assert spelled_cells(facts) == ["[1700000000.123456789,18446744073709551615,3.0]"]


def test_without_the_extra_the_error_says_what_to_install(nest, read, saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(nest.UsageError, match=r"t\.csv needs duckdb.*pip install 'nest-fast\[tables\]'"):
        read(saved(CLEAN))


PIECES = [
    "0",
    "1",
    "12",
    "234",
    "9" * 19,
    ".",
    ",",
    "-",
    "+",
    "e",
    "E",
    " ",
    "\xa0",
    "\u2212",
    "inf",
    "True",
    "é",
    "(",
    ")",
]
TIMES = st.from_regex(r"2024-03-01[T ]10:00(:0[07]?)?(\.[05]{0,3})?( ?Z|[-+]0[05](:?[03]0)?)?", fullmatch=True)
CELLS = TIMES | st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@settings(max_examples=12)
@given(st.lists(CELLS, min_size=100, max_size=100), st.sampled_from(",;"), st.sampled_from([None, ".", ","]))
def test_both_cores_read_any_cell_alike(read_by_both, tmp_path, cells, separator, decimal):
    (tmp_path / "t.csv").write_text(csv_of(cells, separator), newline="")
    compiled, reference = read_by_both(tmp_path / "t.csv", decimal=decimal)
    assert compiled == reference
