"""Faults, closed keys, binds that fire again, and deadlines, as the readings show them."""

from nest_fast.rules.envelope import fact
from tests.commands import ROOT
from tests.readings.logs import command, emit, knot, run, written


def test_a_fault_leaves_its_key_unfinished_and_is_shown_with_its_cause(nest, core, core_name, tmp_path, capsys):
    total = knot("total", "paid", reduce="sum")
    total["payload"]["config"]["wind"]["collect"][0]["field"] = "cents"
    facts = [fact("paid", {"cents": cents}, key) for key, cents in (("good", 5), ("bad", "5"), ("bad", "6"))]
    path = written(tmp_path, run(core, total, emit("out", "total", "summed"), *facts))
    summary = nest.summarize(path)
    assert summary.headline() == "9 tuples, unfinished: 1 key with a fault, 2 failures"
    assert {(group.cause, group.examples[0].key) for group in summary.groups} == {
        ("total failed, and dropped nothing", "bad"),
        ("nest.failed of total", "bad"),
    }
    assert (nest.verify(path), nest.growth(path).input.tuples, summary.truncated) == ([], 3, False)
    trace = nest.digest(path)
    assert {key: lane.flags for key, lane in trace.lanes.items()} == {"bad": ["failed"], "good": []}
    assert f"total fault @6 {summary.failed[0].reason}" in command(capsys, core_name, "trace", path)[1]


def test_a_log_that_a_fault_stopped_in_the_first_release_is_not_finished(nest):
    [path] = (ROOT / "tests").rglob("stopped/run.jsonl")
    assert nest.summarize(path).failed_keys == 1
    assert [fault.key for fault in nest.digest(path).lanes["deep"].faults] == ["deep"]
