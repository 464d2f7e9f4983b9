"""Faults, closed keys, binds that fire again, and deadlines, as the readings show them."""

from nest_fast.rules.envelope import fact
from tests.commands import ROOT, records
from tests.readings.logs import command, emit, fulfilment, knot, run, written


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


def test_closed_keys_deadlines_and_late_facts_are_counted(nest, core, tmp_path):
    path = written(tmp_path, fulfilment(core))
    summary = nest.summarize(path)
    assert summary == nest.summarize(fulfilment(core))
    assert summary.headline() == (
        "28 tuples, waiting for facts: 1 failure, 2 waiting clews, 2 pending deadlines, 1 overdue deadline, "
        "1 passed deadline, 3 closed keys, 1 answer after closing, 3 late facts"
    )
    assert {group.cause: [example.key for example in group.examples] for group in summary.groups} == {
        "paid came after closing": ["retried", "expired"],
        "ship.done came after closing": ["raced"],
        "due expired as unpaid": ["expired"],
        "due does not meet its condition": ["short"],
        "due lacks received": ["fresh"],
        "service.failed of ship": ["retried"],
    }
    assert (nest.verify(path), summary.truncated, nest.summarize(path, limit=1).truncated) == ([], False, True)
    assert nest.growth(path).input.tuples == len(nest.read_log(path).select(fact_type=["placed", "paid", "cancelled"]))


def test_the_trace_of_each_ending(core, core_name, tmp_path, capsys):
    out = command(capsys, core_name, "trace", written(tmp_path, fulfilment(core)))[1]
    for words in (
        "due ready ×3 expired ×1",
        "ship fired ×2, last published → ship.done @11 from inputs @3 @4 @8",
        "closed by cancelled @22",
        "ship published → ship.done @23 after closing from inputs @18 @19",
        "since @27 expires 1970-01-01T00:36:00Z",
        'expired → unpaid @15 lacking ["received"] from input @13',
        "late ×2 paid since @16",
    ):
        assert words in out
    assert "nest.closes" not in out


def test_the_open_work_has_its_sums_and_deadlines(core, core_name, tmp_path, capsys):
    command(capsys, core_name, "summary", written(tmp_path, fulfilment(core)), "--open-out", tmp_path / "open.jsonl")
    short, fresh = records(tmp_path / "open.jsonl")
    assert (short["holds"], fresh["deadline"] - fresh["since_time"]) == ({"total": 5, "received": 2}, 15 * 60_000)
