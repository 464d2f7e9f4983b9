"""`summary --open-out`."""

import json

import pytest

from nest_fast.rules.envelope import fact
from tests.commands import records
from tests.readings.logs import command, knot, operator, run, shop, written


def test_each_open_path_is_a_row_with_what_it_holds(core, core_name, tmp_path, capsys):
    path, out = written(tmp_path, shop(core)), tmp_path / "open.jsonl"
    plain = command(capsys, core_name, "summary", path)[1]
    for _ in range(2):  # tomorrow's replaces today's
        assert command(capsys, core_name, "summary", path, "--open-out", out)[:2] == (0, plain)
    order, payment = {"ordered": {}}, {"paid": {}}
    assert [[row[name] for name in ("state", "key", "unit", "lacks", "reason", "holds")] for row in records(out)] == [
        ["uncollected", "failed", "ship", [], "no stock", None],
        ["unanswered", "pending", "ship", [], None, {"activation": order, "payment": payment}],
        ["open_rendezvous", "unpaid", "ship", ["payment"], None, {"activation": order}],
        ["waiting", "half", "pair", ["right"], "condition", {"left": {}}],
        ["stalled", "spent", "mood", [], "budget", {"state": "state", "grade": 0.2}],
    ]
    assert all(shop(core)[row["since"]].key == row["key"] and row["log"] == str(path) for row in records(out))


def test_a_table_of_several_logs_has_the_time_of_each_key(core, core_name, tmp_path, capsys):
    parquet = pytest.importorskip("pyarrow.parquet")
    units = knot("notes", "note", "end", reduce="append"), knot("a", "a"), operator("both", "a", "notes")
    notes = [fact("note", {"n": n}, "k", at=at) for n, at in ((1, 2000), (2, 3000))]
    late = fact("a", {}, "k", at=1000)  # a key's time never goes back
    written(tmp_path, run(core, *units, *notes, fact("x", {}, "other", at=9000), late), "a.jsonl")
    written(tmp_path, run(core, *units, fact("note", {}, "untimed")), "b.jsonl")
    assert command(capsys, core_name, "summary", tmp_path, "--open-out", tmp_path / "open.parquet")[0] == 0
    rows = parquet.read_table(tmp_path / "open.parquet").to_pylist()
    assert [(row["unit"], row["since_time"] and row["since_time"].timestamp(), row["log"][-7:]) for row in rows] == [
        ("notes", 2, "a.jsonl"),
        ("both", 3, "a.jsonl"),
        ("notes", None, "b.jsonl"),
    ]
    assert json.loads(rows[0]["holds"]) == {"note": [{"n": 1}, {"n": 2}]}


@pytest.mark.parametrize("name", ["logs/run.jsonl", "logs/open.jsonl", "other.jsonl"])
def test_it_never_replaces_a_log_nor_passes_for_one(core, core_name, tmp_path, capsys, name):
    (tmp_path / "logs").mkdir()
    paths = [written(tmp_path, shop(core), each) for each in ("logs/run.jsonl", "other.jsonl")]
    with pytest.raises(SystemExit, match="2"):
        command(capsys, core_name, "summary", tmp_path / "logs", "--open-out", tmp_path / name)
    assert [path.read_bytes() for path in tmp_path.rglob("*.jsonl")] == [shop(core).to_jsonl()] * len(paths)
