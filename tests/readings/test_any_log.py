"""What holds of every reading, on logs of every origin."""

import json

import pytest

import nest_fast
from nest_fast import reference
from nest_fast.readings.digest import digest
from nest_fast.readings.page.render import render_page
from nest_fast.rules.envelope import fact
from nest_fast.rules.wording import size_label
from tests.conformance.test_cases import CASES, each_case, settled_log
from tests.readings.logs import SPECIFIED_EXAMPLE, cell, command, hostile, knot, response, shop, written

COMMANDS = ["verify", "summary", "show", "trace", "growth"]


def readings(nest, log):
    trace = nest.digest(log)
    return nest.summarize(log), nest.verify(log), nest.growth(log), trace, render_page(log, trace, "log")


@each_case
def test_a_live_log_reads_as_its_file_does_on_either_core(tmp_path, case):
    live = settled_log(nest_fast, case)
    expected = readings(nest_fast, live)
    path = written(tmp_path, live)
    assert readings(nest_fast, nest_fast.read_log(path)) == expected
    assert readings(reference, reference.read_log(path)) == expected
    assert readings(reference, settled_log(reference, case)) == expected


@each_case
def test_the_counters_of_another_implementations_log(nest, tmp_path, case):
    path = written(tmp_path, "\n".join(map(json.dumps, case["log"])))
    summary = nest.summarize(nest.read_log(path))
    assert {name: getattr(summary, name) for name in case["summary"]} == case["summary"]
    # A knot registered again restarts its uids, which is the one breach that a machine can commit.
    assert {finding.rule for finding in nest.verify(path)} <= {"uid_reused"}


def test_an_unfold_shows_what_it_sowed(nest):
    [case] = [case for case in CASES if case["name"] == "unfold-plan"]
    trace = nest.digest(settled_log(nest, case))
    harvest, planner = trace.lanes["k"].binds
    [unfold] = planner.outcomes
    assert (unfold.kind, unfold.sown, unfold.heads) == ("unfolded", ("cell.q1", "cell.q2", "harvest"), (8, 9))
    assert [socket.knot.id for socket in harvest.sockets] == ["cell.q1", "cell.q2"]
    assert trace.topology.binds["harvest"].sown_by == "planner#1"
    assert trace.outcomes == {"planner": {"unfolded": 1}, "harvest": {"published": 1}}


def test_the_specified_example_reads_verifies_and_is_written_back(nest, tmp_path):
    log = nest.read_log(written(tmp_path, SPECIFIED_EXAMPLE))
    assert nest.verify(log) == []
    summary = nest.summarize(log)
    assert (summary.tuples, summary.waiting, summary.unfinished) == (5, 0, False)
    assert nest.digest(log).outcomes == {"action.notify.business.analyst": {"published": 1}}
    log.write(tmp_path / "copy.jsonl")
    assert (tmp_path / "copy.jsonl").read_bytes() == SPECIFIED_EXAMPLE.encode()


def test_field_order_and_extra_members_change_nothing_but_sizes(nest, core, tmp_path):
    def foreign(tuple_):
        payload = dict(reversed(tuple_["payload"].items())) | {"vendor": {"knotId": "decoy", "uid": 7}}
        return json.dumps(
            {"offset": tuple_["offset"], "payload": payload, "key": tuple_["key"], "kind": tuple_["kind"]}
        )

    ours = shop(core)
    theirs = nest.read_log(written(tmp_path, "\r\n".join(foreign(tuple_.to_dict()) for tuple_ in ours)))
    assert nest.summarize(theirs) == nest.summarize(ours)
    assert nest.verify(theirs) == []
    assert nest.digest(theirs) == nest.digest(ours)
    assert nest.growth(theirs).input.tuples == nest.growth(ours).input.tuples


def ready(knot_id, understanding, key="k"):
    return {"kind": "sys.knot.ready", "key": key, "payload": {"knotId": knot_id, "understanding": understanding}}


def registration(kind, **payload):
    return {"kind": f"sys.{kind}.defined", "key": None, "payload": payload}


ODD_LOGS = {
    "empty": [],
    "facts only": [fact("x"), fact("", {}, "")],
    "registered midway": [fact("x", {}, "k"), knot("a", "x"), fact("x", {}, "k"), ready("a", {"x": {}})],
    "ready with an intention in flight": [
        *(cell("c", "said"), fact("said", {"text": "a"}, "k")),
        *(fact("inference.request", {"knotId": "c", "uid": "c#1"}, "k"), ready("c", {"state": "s", "grade": 1})),
        response("c", 1, "k", 1),
    ],
    "unregistered knots and odd understandings": [ready("a", value) for value in (None, 1, "s", [1], {"grade": "x"})],
    "custom and invalid records": [
        registration("knot", id="a", strategy="custom", config=None),
        registration("knot", id="b", strategy="deterministic", config=[]),
        registration("descriptor", id="c", operator=7),
        registration("descriptor", id="d", subscribesTo=1, actionConfig=2),
        *(ready("a", {}), fact("bind.rejected", {"bindId": "c"}, "k")),
    ],
    "bare protocol facts": [
        fact(f"{family}.{name}", data, "k")
        for family in ("inference", "service")
        for name in ("request", "reasoning", "response", "failed")
        for data in ({}, {"knotId": 1, "bindId": [], "uid": None}, {"knotId": "a", "bindId": "a"})
    ],
}


@pytest.mark.parametrize("emissions", ODD_LOGS.values(), ids=ODD_LOGS)
def test_every_reading_takes_it(nest, core_name, tmp_path, capsys, emissions):
    path = written(tmp_path, emissions)
    summary, findings, measured, trace, _ = readings(nest, nest.read_log(path))
    assert summary.tuples == measured.tuples == trace.summary.tuples == len(emissions)
    statuses = [command(capsys, core_name, name, path)[0] for name in COMMANDS]
    assert statuses == [1 if findings else 0, 0, 0, 0, 0]


@pytest.mark.parametrize("name", ["summary", "trace", "growth"])
def test_markup_and_controls_stay_text_in_the_terminal(core, core_name, tmp_path, capsys, name):
    out = command(capsys, core_name, name, written(tmp_path, hostile(core)))[1]
    assert "[bold red]x[/] $\\frac{$" in out
    assert all(line.isprintable() for line in out.split("\n"))


@pytest.mark.parametrize("content", [hostile, lambda core: ""], ids=["markup", "empty"])
def test_any_log_can_be_plotted(core, core_name, tmp_path, capsys, content):
    path = tmp_path / "growth.svg"
    assert command(capsys, core_name, "growth", written(tmp_path, content(core)), "--plot", path)[0] == 0
    assert "<svg" in path.read_text()
    assert "<img" not in path.read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_missing_or_damaged_file_is_a_message(core_name, tmp_path, capsys, name):
    status, _, err = command(capsys, core_name, name, tmp_path / "absent.jsonl")
    assert (status, err) == (1, f"nest-fast: {tmp_path / 'absent.jsonl'}: No such file or directory\n")
    status, out, err = command(capsys, core_name, name, written(tmp_path, "a,b\n1,2\n"))
    assert status == 1
    assert "line 1" in out + err


@pytest.mark.parametrize(
    ("size", "label"), [(0, "0 B"), (999, "999 B"), (1000, "1.0 kB"), (999_600, "1.0 MB"), (5e15, "5,000 TB")]
)
def test_sizes(size, label):
    assert size_label(size) == label


def test_a_reading_needs_no_second_thread(core, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    log = shop(core)
    expected = digest(log)
    monkeypatch.setattr("nest_fast.readings.pairing.PAIRED_TUPLES", 1)
    monkeypatch.setattr("threading.Thread.start", refuse)
    assert digest(log) == expected
