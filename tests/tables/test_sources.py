"""Tables with keys, times and rejects, alone and together."""

import json
import resource
import shutil
from datetime import UTC, date, datetime

import duckdb
import pandas
import polars
import pyarrow as pa
import pytest
from ruamel.yaml import YAML

import nest_fast
from nest_fast.io import tables
from nest_fast.io.reading import read_pieces
from tests.commands import EXAMPLES
from tests.native.confinement import MIB, apart, plain_glibc, set_limit, slow

FLIGHTS = EXAMPLES / "flights"
KEYS = {"scheduled": "flight", "departed": "flight_id", "arrived": "id"}
MARCH = datetime(2024, 3, 1, 10, tzinfo=UTC)


def completed(nest, pipeline, facts):
    machine = nest.Machine(pipeline)
    machine.feed(facts)
    return machine.log.select(fact_type="flight.completed")


def test_the_flights_give_the_same_results_in_every_form(nest, tmp_path):
    document = YAML(typ="safe").load(FLIGHTS / "pipeline.yaml")
    document["inputs"] = [{**each, "key": KEYS[each["id"]]} for each in document["inputs"]]
    pipeline = nest.load_pipeline(document)
    events = map(json.loads, (FLIGHTS / "events.jsonl").read_text().splitlines())
    events = [each for each in events if "/EWR/UA" in each["key"]]
    (tmp_path / "events.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))
    results = completed(nest, pipeline, pipeline.read_facts(tmp_path / "events.jsonl"))
    expected = polars.DataFrame(results).drop("offset").sort("key")
    assert len(expected) > 50

    rows = [{"event": each["payload"]["factType"], "flight": each["key"], **each["payload"]["data"]} for each in events]
    frame = polars.DataFrame(rows, infer_schema_length=None)
    frame.write_csv(tmp_path / "events.csv")
    frame.write_parquet(tmp_path / "events.parquet")
    sources = frame, tmp_path / "events.csv", tmp_path / "events.parquet"
    forms = [pipeline.read_facts(source, type_field="event", key_field="flight") for source in sources]
    assert forms[0].to_jsonl() == forms[1].to_jsonl() == forms[2].to_jsonl()

    parts = {name: frame.filter(event=f"flight.{name}").drop("event").rename({"flight": KEYS[name]}) for name in KEYS}
    parts["scheduled"].write_csv(tmp_path / "scheduled.csv")
    parts["departed"].write_parquet(tmp_path / "departed.parquet")
    parts |= {"scheduled": tmp_path / "scheduled.csv", "departed": tmp_path / "departed.parquet"}
    for facts in forms[0], pipeline.read_facts(parts):
        completed(nest, pipeline, facts).write(out := tmp_path / "results.parquet", overwrite=True)
        loaded = (
            polars.read_parquet(out),
            polars.DataFrame(pandas.read_parquet(out)),
            duckdb.read_parquet(str(out)).pl(),
        )
        for each in loaded:
            assert each.select(expected.columns).sort("key").rows() == expected.rows()


def test_an_input_takes_rows_under_its_field_with_its_keys_and_time(nest):
    declared = {"id": "order", "writes": "placed", "field": "order", "key": ["shop", "n"], "time": "when"}
    pipeline = nest.load_pipeline({"pipeline": "shop", "inputs": [declared], "knots": [], "descriptors": []})
    facts = pipeline.read_facts({"order": pa.table({"shop": ["north"], "n": [17], "when": [MARCH], "x": [None]})})
    data = {"order": {"shop": "north", "n": 17, "when": "2024-03-01T10:00:00Z"}}
    assert facts == [nest.fact("placed", data, '["north","17"]', at=MARCH)]


@pytest.mark.parametrize(
    ("cell", "time_format"),
    [
        ("2024-03-01 10:00:00", None),
        ("2024-03-01T11:00+0100", None),
        ("2024-03-01 10:00", "%Y-%m-%d %H:%M"),
        ("01/03/2024 10:00", "%d/%m/%Y %H:%M"),
        ("2024030110", "%Y%m%d%H"),
        ("1709287200", "s"),
        ("1709287200000", "ms"),
    ],
)
def test_a_time_in_csv(read, tmp_path, cell, time_format):
    (tmp_path / "t.csv").write_text(f"e,k,t\nplaced,a,{cell}\n")
    assert read(tmp_path / "t.csv", time_field="t", time_format=time_format).latest_time == MARCH.timestamp() * 1000


@pytest.mark.parametrize("cell", ["01/03/2024", "1709287200", "45352"])
def test_a_day_first_date_or_a_bare_number_is_not_guessed_at(nest, read, tmp_path, cell):
    (tmp_path / "t.csv").write_text(f"e,k,t\nplaced,a,{cell}\n")
    with pytest.raises(nest.LogFormatError, match=r"line 2: the time field 't'.*--time-format"):
        read(tmp_path / "t.csv", time_field="t")


@pytest.mark.parametrize("time_format", [None, "%d/%m/%Y", "s"])
@pytest.mark.parametrize(("cell", "hour"), [(MARCH, 10), (MARCH.replace(tzinfo=None), 10), (date(2024, 3, 1), 0)])
def test_a_typed_time_needs_no_format_and_comes_out_as_one(nest, pipeline, read, cell, hour, time_format):
    facts = read(pa.table({"e": ["placed"], "k": ["a"], "t": [cell]}), time_field="t", time_format=time_format)
    table = nest.Machine(pipeline).run(facts).to_arrow()
    assert table.column_names == ["key", "offset", "at", "e", "k", "t"]
    assert table["at"].to_pylist() == [MARCH.replace(hour=hour)]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_bad_lines_of_a_csv_go_to_rejects_with_their_place_and_text(read, tmp_path, newline):
    lines = [
        b"Title",
        b"e,k,x",
        b'placed,a,"1',
        b'2"',
        b"placed,b",
        b"",
        b"placed,,3",
        b"placed,c,\xe9",
        b"placed,d,NaN",
    ]
    (tmp_path / "t.csv").write_bytes(newline.join([*lines, b"", b"", b"placed,e,1,2", b"x", b"y", b"paid,f,4", b"z"]))
    rejects = []
    assert [each["key"] for each in read(tmp_path / "t.csv", rejects=rejects.append)] == ["a", "f"]
    assert sorted((each.line, each.text) for each in rejects) == [
        (5, "placed,b"),
        (7, "placed,,3"),
        (8, "placed,c,?"),
        (9, "placed,d,NaN"),
        (12, "placed,e,1,2"),
        (13, "x"),
        (14, "y"),
        (16, "z"),
    ]


def test_bad_rows_of_a_table_go_to_rejects(read, tmp_path):
    table = pa.table(
        {"e": ["placed", "placed", "other", "paid"], "k": ["a", None, "c", "d"], "x": [float("nan"), 1, 2, 3]}
    )
    facts = read(table, rejects=tmp_path / "bad.jsonl", skip_undeclared=True)
    assert ([each["key"] for each in facts], facts.skipped) == (["d"], {"other": 1})
    rejects = map(json.loads, (tmp_path / "bad.jsonl").read_text().splitlines())
    assert [(each["line"], each["text"]) for each in rejects] == [
        (1, '{"e":"placed","k":"a"}'),
        (2, '{"e":"placed","x":1.0}'),
    ]


def test_a_table_can_be_read_in_pieces(core, pipeline, read, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_ROWS", 10)
    table = pa.table({"e": ["placed"] * 100, "k": range(100)})
    pieces = list(read_pieces(core, table, pipeline.line_format("e", "k"), 500))
    assert len(pieces) > 3
    assert b"".join(piece.to_jsonl() for piece in pieces) == read(table).to_jsonl()


def run_and_resume_within_a_gigabyte(folder):
    set_limit(resource.RLIMIT_DATA, 1024 * MIB)
    pipeline = nest_fast.load_pipeline(FLIGHTS / "pipeline.yaml")
    with nest_fast.Machine(pipeline, store=f"{folder}/log.jsonl", resume=True) as machine:
        if not machine.log.select(kind="domain.fact"):
            facts = pipeline.read_facts(f"{folder}/t.csv", type_field="e", key_field="k", time_field="t")
            machine.feed(facts.in_time_order())
        machine.log.select(fact_type="flight.completed").write(f"{folder}/results.parquet", overwrite=True)


@slow
@plain_glibc
def test_five_gigabytes_out_of_time_order_run_and_resume_in_one(tmp_path):
    """Each flight has five legs, so only in time order does each result have the three rows of one leg."""
    flights, rows = 1_000_000, 15_000_000
    duckdb.execute(f"""copy (
        select ['flight.scheduled', 'flight.departed', 'flight.arrived'][n // {flights} % 3 + 1] as e,
            n % {flights} as k, make_timestamp(n * 1000) as t, n // {3 * flights} as leg,
            repeat(md5(n::varchar), 9) as note
        from (select range * 7654321 % {rows} as n from range({rows}))) to '{tmp_path}/t.csv'""")
    assert (tmp_path / "t.csv").stat().st_size > 5e9
    for _ in "run", "resume":
        apart(run_and_resume_within_a_gigabyte, str(tmp_path))
        query = f"""select count(*) from '{tmp_path}/results.parquet'
            where "plan.leg" = "departure.leg" and "plan.leg" = "arrival.leg" """
        assert duckdb.sql(query).fetchall() == [(rows // 3,)]
        (tmp_path / "results.parquet").unlink()
    shutil.rmtree(tmp_path)
