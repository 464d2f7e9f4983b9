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
    assert (summary.truncated, summarize(log, limit=30).truncated) == (True, False)
    assert len(summarize(log, limit=None).open) == 30


@pytest.mark.usefixtures("any_slicing")
def test_groups_are_whole_so_the_largest_is_found_however_late_it_begins(core):
    records = knot("pair", "x", "y"), knot("a", "a"), knot("b", "b"), operator("early", "a"), operator("late", "b")
    kinds = {"x": 5, "a": 5, "paying.failed": 5, "y": 9, "b": 9, "packing.failed": 9}
    facts = (fact(name, {}, f"{name}{n}") for name, count in kinds.items() for n in range(count))
    summary = summarize(run(core, *records, *facts), limit=3, examples=1)
    assert {(group.counter, group.cause, group.total, group.examples[0].key) for group in summary.groups[:3]} == {
        ("waiting", "pair lacks x", 9, "y0"),
        ("unanswered", "service.request of late", 9, "b0"),
        ("failures", "packing.failed", 9, "packing.failed0"),
    }
    assert [group.total for group in summary.groups[3:]] == [5, 5, 5]
    assert list(summary.lines(1))[-5:] == [
        "14 waiting clews",
        "  pair lacks x: 9",
        "    y0  since offset 30",
        "    … and 8 more",
        "  … and 5 more, in 1 smaller group",
    ]


def test_json_says_when_its_lists_are_cut(core, core_name, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("nest_fast.cli.summary.SUMMARY_ENTRIES", 2)
    path = written(tmp_path, run(core, knot("pair", "x", "y"), *(fact("x", {}, f"k{n}") for n in range(3))))
    _, out, err = command(capsys, core_name, "summary", path, "--json")
    report = json.loads(out)
    assert (report["truncated"], len(report["open"]), report["groups"][0]["total"], "--all" in err) == (
        True,
        2,
        3,
        True,
    )
    assert json.loads(command(capsys, core_name, "summary", path, "--json", "--all")[1])["truncated"] is False


def test_only_a_log_with_nothing_waiting_is_called_finished(core):
    half = knot("pair", "x", "y"), fact("x")
    logs = run(core, *half, fact("y")), run(core, *half), shop(core)
    assert [summarize(log).verdict for log in logs] == ["finished", "waiting for facts", "unfinished"]


@pytest.mark.parametrize(
    ("key", "expected"),
    [("pending", {"unanswered": 1}), ("half", {"waiting": 1}), ("spent", {"stalled": 1}), ("nobody", {})],
)
def test_one_key(core, key, expected):
    assert counters(summarize(shop(core), key=key)) == expected


def test_the_live_registers_agree_with_a_replay(core):
    engine = core.Engine()
    engine.run([knot("a", "x"), knot("pair", "x", "y"), operator("ask", "a"), fact("x", {}, "k")])
    assert summarize_live(engine, limit=None) == summarize(engine.log)._replace(groups=())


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
        "9 tuples, waiting for facts: 8 waiting clews",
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
