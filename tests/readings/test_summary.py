import json
import pickle

import pytest

from nest_fast.readings.summary import COUNTERS, combine, summarize, summarize_live
from nest_fast.rules.envelope import fact
from tests.readings.logs import command, failed, knot, operator, run, shop, written


def counters(summary):
    return {name: getattr(summary, name) for name in COUNTERS if name != "tuples" and getattr(summary, name)}


def test_each_open_path_is_counted_and_listed(core):
    log = shop(core)
    summary = summarize(log)
    assert summary.tuples == len(log)
    assert counters(summary) == {
        **dict.fromkeys(["failures", "unanswered", "stalled", "open_rendezvous", "waiting", "uncollected"], 1),
        "absorbed": 2,
    }
    assert summary.unfinished is True
    assert summary.dormant == ["idle"]
    assert [(entry.state, entry.unit, entry.key, entry.lacks) for entry in summary.open] == [
        ("absorbed", "ship", "shipped", ()),
        ("open_rendezvous", "ship", "unpaid", ("payment",)),
        ("waiting", "pair", "half", ("right",)),
        ("stalled", "mood", "spent", ()),
    ]
    assert [(mention.key, mention.uid) for mention in summary.unanswered_intentions] == [("pending", "ship#3")]
    assert [(mention.key, mention.reason) for mention in summary.failed] == [("failed", "no stock")]
    assert pickle.loads(pickle.dumps(summary)) == summary


def test_waiting_dormant_and_collected_failures_leave_a_log_finished(core):
    records = knot("a", "x"), knot("pair", "x", "y"), knot("guard", "service.failed")
    log = run(core, *records, operator("ask", "a"), operator("idle", "pair"), fact("x"), failed("ask", 1, None))
    summary = summarize(log)
    assert counters(summary) == {"failures": 1, "waiting": 1}
    assert summary.unfinished is False


def test_a_limit_cuts_the_lists_and_never_the_counters(core):
    log = run(core, knot("pair", "x", "y"), *(fact("x", {}, f"k{n}") for n in range(30)))
    summary = summarize(log, limit=4)
    assert (summary.waiting, [entry.key for entry in summary.open]) == (30, ["k0", "k1", "k2", "k3"])
    assert "among the first 4" in str(summary)
    assert len(summarize(log, limit=None).open) == 30


@pytest.mark.parametrize(
    ("key", "expected"),
    [("pending", {"unanswered": 1}), ("half", {"waiting": 1}), ("spent", {"stalled": 1}), ("nobody", {})],
)
def test_one_key(core, key, expected):
    assert counters(summarize(shop(core), key=key)) == expected


def test_the_live_registers_agree_with_a_replay(core):
    engine = core.Engine()
    engine.run([knot("a", "x"), knot("pair", "x", "y"), operator("ask", "a"), fact("x", {}, "k")])
    assert summarize_live(engine, limit=None) == summarize(engine.log)


def test_shards_add_up(core):
    summary = summarize(shop(core))
    total = combine([summary, summary._replace(dormant=[])])
    assert (total.tuples, total.absorbed, total.dormant, total.unfinished) == (2 * summary.tuples, 4, [], True)


def test_part_of_a_log_is_refused(core):
    with pytest.raises(TypeError, match="takes a whole log"):
        summarize(shop(core)[2:])


def test_the_command_names_keys_and_what_they_lack(core, core_name, tmp_path, capsys):
    path = written(tmp_path, run(core, knot("pair", "x", "y"), *(fact("x", {}, f"k{n}") for n in range(8))))
    status, out, _ = command(capsys, core_name, "summary", path)
    assert status == 0
    assert out.splitlines()[:4] == [
        "9 tuples, finished: 8 waiting clews",
        "8 waiting clews",
        "  pair lacks y: 8",
        "    k0  since offset 1",
    ]
    assert "k7" not in out
    assert "--all" in out
    assert "k7" in command(capsys, core_name, "summary", path, "--all")[1]
    report = json.loads(command(capsys, core_name, "summary", path, "--json")[1])
    assert (report["waiting"], report["unfinished"], report["open"][7]["lacks"]) == (8, False, ["y"])


def test_the_command_reports_a_torn_tail_and_an_unknown_key(core, core_name, tmp_path, capsys):
    path = written(tmp_path, shop(core).to_jsonl().decode() + '{"kind":')
    status, _, err = command(capsys, core_name, "summary", path, "--key", "nobody")
    assert status == 0
    assert "incomplete last line of 8 bytes" in err
    assert "no tuple has the key 'nobody'" in err
