"""Tables in and out."""

from functools import partial

import pytest

from .harness import MOST_DICTS, over
from .workloads import FLIGHTS

duckdb = pytest.importorskip("duckdb")
polars = pytest.importorskip("polars")
pytest.importorskip("pyarrow")

FIELDS = {"type_field": "event", "key_field": "key"}


def flattened(bench, workload):
    """The input; its facts as one wide frame; and the members of each fact type."""
    events = bench.input(workload, MOST_DICTS)
    facts = polars.read_ndjson(events.path, infer_schema_length=20_000).unnest("payload")
    frame = facts.select(polars.col("factType").alias("event"), "key", polars.col("data").struct.unnest()).rechunk()
    rows = {fact_type: frame.filter(event=fact_type).drop("event", "key") for fact_type in workload.slots}
    return events, frame, {fact_type: [c.name for c in rows[fact_type] if c.count()] for fact_type in rows}


def settled(events, table):
    machine = events.machine()
    machine.feed(events.pipeline().read_facts(table, **FIELDS))
    return machine.log


def results_of(log, workload):
    return log.select(fact_type=workload.writes)


def same_rows(ours, theirs):
    """In the columns that the peer has, and in any order."""
    return ours.select(theirs.columns).sort("key").equals(theirs.sort("key"))


@over([FLIGHTS], target=True)
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_to_parquet_results(bench, workload, kind):
    """DuckDB has the faster of two queries. It writes neither offsets nor the type and key that each row repeats."""
    events, frame, members = flattened(bench, workload)
    source, out = bench.folder / f"events.{kind}", bench.out.with_suffix(".parquet")
    getattr(frame, f"write_{kind}")(source)
    ours, _ = bench.time("nest_fast", lambda: results_of(settled(events, source), workload).write(out))
    written = polars.read_parquet(out)

    slots = workload.slots
    columns = [(fact_type, name, f'"{slots[fact_type]}.{name}"') for fact_type in slots for name in members[fact_type]]
    picks = ", ".join(f"any_value({name}) filter (event = '{kind}') as {label}" for kind, name, label in columns)
    parts = [f"(from events where event = '{fact_type}') {slot}" for fact_type, slot in slots.items()]
    queries = {
        "DuckDB, grouping": f"select key, {picks} from '{source}' group by key having count(*) = {len(slots)}",
        "DuckDB, joining": f"""with events as (from '{source}')
            select key, {", ".join(f"{slots[kind]}.{name} as {label}" for kind, name, label in columns)}
            from {parts[0]} {" ".join(f"join {part} using (key)" for part in parts[1:])}""",
    }
    theirs = []
    with duckdb.connect() as database:
        for who, query in queries.items():
            theirs.append(bench.time(who, partial(database.execute, f"copy ({query}) to '{out}'"))[0])
            assert same_rows(written, polars.read_parquet(out))
    bench.speed(f"{workload.name}: {kind} to Parquet results", ours, min(theirs, key=lambda t: t.value), at_least=0.7)


@over([FLIGHTS], target=True)
def test_a_table_to_a_settled_log(bench, workload):
    events, frame, _ = flattened(bench, workload)
    ours, log = bench.time("nest_fast", partial(settled, events, frame))
    reading, _ = bench.time("nest_fast, read_facts alone", partial(events.pipeline().read_facts, frame, **FIELDS))
    theirs, _ = bench.time("Polars, writing JSONL", partial(frame.write_ndjson, bench.out))
    assert log.count_types() == events.log().count_types()
    bench.speed(f"{workload.name}: an Arrow table to a settled log", ours, theirs, at_least=2)
    bench.speed(f"{workload.name}: an Arrow table to facts", reading, theirs)


@over([FLIGHTS], target=True)
def test_results_to_a_table(bench, workload):
    results, path = results_of(bench.input(workload, MOST_DICTS).log(), workload), bench.folder / "results.jsonl"
    results.write(path)
    ours, table = bench.time("nest_fast", results.to_arrow)
    with duckdb.connect() as database:
        query = f"select key, unnest(payload.data.understanding) from read_json('{path}')"
        theirs, nested = bench.time("DuckDB", lambda: database.sql(query).to_arrow_table())
    assert same_rows(polars.DataFrame(table), polars.DataFrame(nested.flatten()))
    bench.speed(f"{workload.name}: results to an Arrow table", ours, theirs, at_least=3)
