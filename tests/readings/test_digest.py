import pytest

from nest_fast.readings.digest import digest
from nest_fast.readings.origins import ENDS
from nest_fast.rules.envelope import fact
from tests.readings.logs import cell, command, emit, journal, knot, operator, published, response, run, shop, written

pytestmark = pytest.mark.usefixtures("any_slicing")


def test_each_key_has_its_outcome(core):
    log = shop(core)
    trace = digest(log)
    assert trace.outcomes == {"ship": {"failed": 1, "pending": 1, "published": 1}, "idle": {}}
    assert trace.readiness == {"order": 6, "payment": 3}
    outcomes = {key: lane.binds[0].outcomes for key, lane in trace.lanes.items() if lane.binds}
    assert {key: [(o.kind, o.detail, log[o.offset].fact_type) for o in found] for key, found in outcomes.items()} == {
        "shipped": [("published", "ship.done", "ship.done")],
        "failed": [("failed", "no stock", "service.failed")],
        "pending": [("pending", "", "service.request")],
        "unpaid": [],
    }
    [shipped] = trace.lanes["shipped"].binds
    assert (shipped.absorbed, [socket.knot.readiness for socket in shipped.sockets]) == (2, [3, 1])
    assert trace.lanes["shipped"].offsets == [t.offset for t in log.select(key="shipped")]


def test_an_open_rendezvous_shows_its_empty_socket(core):
    [bind] = digest(shop(core)).lanes["unpaid"].binds
    assert bind.is_open
    assert [(socket.name, socket.empty) for socket in bind.sockets] == [("activation", False), ("payment", True)]


def test_a_knot_beneath_no_bind_is_free_and_has_its_tacts(core):
    [mood] = digest(shop(core)).lanes["spent"].free_knots
    assert [(tact.uid, tact.grade) for tact in mood.tacts] == [("mood#1", 0.1), ("mood#2", 0.2)]
    assert (mood.open.state, mood.open.reason) == ("stalled", "budget")


def test_a_uid_that_recurs_keeps_each_of_its_tacts_and_their_reasoning(core):
    reasoning = fact("inference.reasoning", {"knotId": "c", "uid": "c#1", "reasoning": "because"})
    said = fact("said", {"text": "a"})
    log = run(core, cell("c", "said"), said, response("c", 1, None, 1), said, reasoning, response("c", 1, None, 0.95))
    [wound] = digest(log).lanes[None].free_knots
    assert [(tact.grade, tact.reasoning) for tact in wound.tacts] == [(1, None), (0.95, 7)]
    assert (wound.readiness, wound.grade, wound.understanding) == (2, 0.95, "state")


def test_a_long_series_keeps_its_ends(core):
    tacts = [(fact("said", {"text": "a"}), response("c", n, None, 0)) for n in range(1, 31)]
    log = run(core, cell("c", "said", budget=50), *(emission for tact in tacts for emission in tact))
    [wound] = digest(log).lanes[None].free_knots
    assert wound.intentions == 30
    assert [tact.uid for tact in wound.tacts] == [f"c#{n}" for n in range(1, 31) if n <= ENDS or n > 30 - ENDS]


def test_a_rejection_has_its_reason(core):
    log = run(core, knot("a", "x"), operator("b", "a", gates=[{"scope": "activation", "min_grade": 1}]), fact("x"))
    [outcome] = digest(log).lanes[None].binds[0].outcomes
    assert (outcome.kind, outcome.detail) == ("rejected", "gate 'activation': grade undefined below 1")


def test_twin_descriptors_each_get_their_publications(core):
    log = run(core, knot("a", "x"), emit("one", "a", "y"), emit("two", "a", "y"), fact("x"), fact("x"))
    assert digest(log).outcomes == {"one": {"published": 2}, "two": {"published": 2}}


def test_keys_with_something_open_come_first_and_totals_stay_whole(core):
    log = shop(core)
    trace = digest(log, limit=2)
    assert (trace.keys, list(trace.lanes), trace.outcomes) == (6, ["failed", "pending"], digest(log).outcomes)
    assert digest(log, limit=0).lanes == {}
    assert digest(log, key="half").lanes == {"half": digest(log).lanes["half"]}


def test_every_kind_of_key_is_shown_however_many_come_first(core):
    records = knot("pair", "x", "y"), knot("a", "ask"), operator("ask", "a")
    facts = [fact("ask", {}, f"asking{n}") for n in range(40)] + [fact("x", {}, f"x{n}") for n in range(40)]
    facts += [fact("y", {}, "rare"), fact("x", {}, "x0"), fact("y", {}, "x0"), fact("other", {}, "last")]
    trace = digest(run(core, *records, *facts), limit=8)
    assert list(trace.lanes) == ["asking0", "asking1", "asking2", "asking3", "x1", "rare", "x0", "last"]
    assert [lane.flags for lane in trace.lanes.values()] == [["pending"]] * 4 + [["waiting"]] * 2 + [[]] * 2
    assert trace.keys == 82


def inputs_of(log, key=None):
    return {bind.id: [log[at].data["n"] for at in bind.inputs.offsets] for bind in digest(log).lanes[key].binds}


def numbered(*types):
    return [fact(name, {"n": number}) for number, name in enumerate(types)]


def test_a_result_names_the_inputs_behind_it_through_every_stage(core):
    picky = knot("order", "ordered")
    picky["payload"]["config"]["wind"]["collect"][0]["where"] = [{"field": "n", "not_equals": 0}]
    records = picky, operator("price", "order"), knot("due", "price.done", "paid"), emit("ship", "due", "shipped")
    log = run(core, *records, *numbered("ordered", "ordered", "noise", "paid", "ordered"), published("price", 1, None))
    assert inputs_of(log) == {"price": [1], "ship": [1, 3]}


def test_the_inputs_are_those_of_the_episode_even_in_one_batch(core):
    engine = core.Engine()
    records = knot("pair", "x", "y"), emit("each", "pair", "out"), operator("first", "pair")
    engine.run([*records, *numbered("x", "y", "y", "x", "x")])
    assert inputs_of(engine.log) == {"each": [2, 3], "first": [0, 1]}


def test_the_inputs_of_a_knot_that_winds_through_the_world(core):
    said = [fact("said", {"text": "a", "n": n}) for n in range(3)]
    answers = response("c", 1, None, 1), response("c", 1, None, 0), response("c", 2, None, 1)
    log = run(
        core, cell("c", "said"), emit("out", "c", "o"), *(e for pair in zip(said, answers, strict=True) for e in pair)
    )
    assert inputs_of(log) == {"out": [1, 2]}


def test_many_inputs_keep_their_ends_and_too_many_are_not_guessed(core, monkeypatch):
    log = journal(core, 30)
    offsets = [each.offset for each in log.select(fact_type="noted")]
    assert digest(log).lanes["k"].binds[0].inputs == ((*offsets[:ENDS], *offsets[-ENDS:]), True)
    monkeypatch.setattr("nest_fast.readings.lanes.RETRACED_TUPLES", 100)
    assert digest(log).lanes["k"].binds[0].inputs is None


def test_a_long_chain_is_whole_in_the_digest_and_brief_in_the_terminal(core, core_name, tmp_path, capsys):
    links = [(knot(f"k{n}", f"t{n}"), emit(f"e{n}", f"k{n}", f"t{n + 1}")) for n in range(45)]
    log = run(core, *(record for link in links for record in link), fact("t0", {"n": 7}))
    assert inputs_of(log) == {f"e{n}": [7] for n in range(45)}
    out = command(capsys, core_name, "trace", written(tmp_path, log))[1]
    assert "e44 published → t45 @180 from input @90" in out
    assert "5 binds and knots left out" in out


def test_the_tree(core, core_name, tmp_path, capsys):
    path = written(tmp_path, shop(core))
    assert command(capsys, core_name, "trace", path, "--key", "unpaid")[1].splitlines() == [
        "2 tuples, unfinished: 1 open rendezvous",
        "",
        "unpaid 2 tuples open rendezvous",
        "└── ship open rendezvous, 1 empty socket since @28",
        '    ├── ● activation: order ready @28 {"ordered":{}}',
        "    └── ○ payment: empty payment never ready",
    ]
    assert "4 of 6 keys are left out" in command(capsys, core_name, "trace", path, "--limit", 2)[1]


def test_repeated_readiness_is_folded(core, core_name, tmp_path, capsys):
    out = command(capsys, core_name, "trace", written(tmp_path, journal(core, 40)))[1]
    assert "publish published ×40" in out
    assert "journal ready ×40" in out
    assert len(out.splitlines()) < 10
