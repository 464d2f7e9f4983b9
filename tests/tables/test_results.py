"""A file of results is what its name says."""

import gzip
import json
import os
import sys
from datetime import UTC, datetime

import duckdb
import polars
import pytest
from pyarrow import parquet

from nest_fast.io import arrow, results
from nest_fast.io.zstd import zstd
from nest_fast.rules.envelope import fact

NAMES = ["r.jsonl", "r.json", "r.csv", "r.tsv", "r.parquet", "r.jsonl.gz", "r.json.zst", "r.csv.zst", "R.CSV.GZ"]
UNPACK = {".gz": gzip.decompress, ".zst": zstd.decompress}


@pytest.fixture
def view(core, monkeypatch):
    monkeypatch.setattr(arrow, "PART_BYTES", 500)
    monkeypatch.setattr(results, "PART_BYTES", 500)
    monkeypatch.setattr(results, "ROW_GROUP_BYTES", 500)
    late = {"n": 0.5, "tags": ["a", "b"], "note": 'x,\t"y"\nz'}
    return core.Engine().run([*(fact("a", {"n": n}, f"{n:03}") for n in range(50)), fact("a", late, "last")])


def unpacked(path):
    return UNPACK.get(path.suffix.lower(), bytes)(path.read_bytes())


@pytest.mark.parametrize("name", ["r.jsonl", "r.ndjson", "r", "r.log", "r.jsonl.gz", "r.jsonl.zst"])
def test_lines(view, tmp_path, name):
    results.write_results([view[:20], view[20:]], tmp_path / name)
    assert unpacked(tmp_path / name) == view.to_jsonl()


@pytest.mark.parametrize("name", ["r.json", "r.json.gz"])
@pytest.mark.parametrize("count", [0, 1, 51])
def test_a_json_array(view, tmp_path, name, count):
    view[:count].write(tmp_path / name)
    assert json.loads(unpacked(tmp_path / name)) == [each.to_dict() for each in view[:count]]


def test_parquet_of_several_views_is_one_table(view, tmp_path):
    results.write_results([view[:20], view[:0], view[20:]], tmp_path / "r.parquet")
    assert parquet.read_table(tmp_path / "r.parquet").to_pylist() == view.to_arrow().to_pylist()
    assert parquet.ParquetFile(tmp_path / "r.parquet").num_row_groups > 1
    assert os.listdir(tmp_path) == ["r.parquet"]


@pytest.mark.parametrize(
    ("name", "separator"), [("r.csv", ","), ("r.tsv", "\t"), ("r.csv.zst", ","), ("R.CSV.GZ", ",")]
)
def test_csv_has_lists_as_json_text(view, tmp_path, name, separator):
    view.write(tmp_path / name)
    frame = polars.read_csv(unpacked(tmp_path / name), separator=separator)
    assert frame.columns == ["key", "offset", "n", "tags", "note"]
    assert frame.rows()[7::43] == [("007", 7, 7, None, None), ("last", 50, 0.5, '["a","b"]', 'x,\t"y"\nz')]


@pytest.mark.parametrize("name", NAMES)
def test_no_results_make_a_file_that_loads(view, tmp_path, name):
    view[:0].write(tmp_path / name.lower())
    assert duckdb.execute("select count(*) from query_table(?)", [str(tmp_path / name.lower())]).fetchall() == [(0,)]


@pytest.mark.parametrize("name", ["r.xlsx", "r.feather", "r.parquet.gz", "r.jsonl.bz2", "r.xml.gz", "r.csv.gz.zst"])
def test_a_name_that_promises_something_else_is_refused(nest, view, tmp_path, name):
    with pytest.raises(nest.UsageError, match=r"cannot be written; name it \.parquet"):
        view.write(tmp_path / name)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_an_old_file_stays_unless_a_whole_new_one_may_replace_it(nest, view, tmp_path, monkeypatch, name):
    path = tmp_path / name
    path.write_bytes(b"old")
    with pytest.raises(nest.LogExistsError):
        view.write(path)

    def fail(_):
        raise OSError("the disk failed")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="the disk failed"):
        patch.setattr(os, "fdatasync", fail)
        view.write(path, overwrite=True)
    assert (os.listdir(tmp_path), path.read_bytes()) == ([name], b"old")
    view.write(path, overwrite=True)
    assert b"last" in unpacked(path)


def test_only_tables_need_the_extra(nest, view, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    view.write(tmp_path / "r.json.zst")
    with pytest.raises(nest.UsageError, match=r"writing Parquet needs pyarrow.*nest-fast\[tables\]"):
        results.check_name("r.parquet")


def test_records(view, tmp_path):
    columns = {"key": "text", "since": "integer", "at": "time", "holds": "json"}
    records = [{"key": "007", "since": 3, "at": 1000, "holds": view[0].data}, {"key": None, "since": 4}]
    results.write_records(iter(records), columns, tmp_path / "open.parquet")
    results.write_records(iter(records), columns, tmp_path / "open.jsonl")
    assert polars.read_parquet(tmp_path / "open.parquet").rows() == [
        ("007", 3, datetime.fromtimestamp(1, UTC), '{"n":0}'),
        (None, 4, None, None),
    ]
    assert (tmp_path / "open.jsonl").read_text().splitlines() == [
        '{"key":"007","since":3,"at":1000,"holds":{"n":0}}',
        '{"key":null,"since":4,"at":null,"holds":null}',
    ]
