"""Synchronous controllers: who answers what, in which order, and what is refused."""

import asyncio

import pytest

from nest_fast.controllers.publication import failure, publish, reasoning, respond
from nest_fast.rules.envelope import fact
from nest_fast.runtime.routing import unanswerable
from tests.controllers.figures import go, winding
from tests.runtime.figures import Custom, done, host, hybrid, job, jobs, number_of


def test_answers_come_in_the_order_of_their_claims_with_no_event_loop(nest, monkeypatch):
    monkeypatch.setattr(asyncio, "new_event_loop", None)
    machine = nest.Machine(jobs(nest), controllers=host(nest))
    new = machine.settle([job(3), job(1), job(2)])
    assert done(new) == ["k3", "k1", "k2"]
    assert len(new) == 12


def test_run_leaves_claims_to_the_next_settle(nest):
    machine = nest.Machine(jobs(nest), controllers=host(nest))
    machine.run([job(1)])
    assert machine.quiescent and not machine.settled
    assert [each.fact_type for each in machine.settle()] == ["job.done"]
    assert machine.settled


def test_feed_answers_each_fact_before_the_next(nest):
    fed, settled = (nest.Machine(jobs(nest), controllers=host(nest)) for _ in range(2))
    fed.feed(map(job, range(5)))
    for number in range(5):
        settled.settle([job(number)])
    assert fed.log.to_jsonl() == settled.log.to_jsonl()


def test_a_feed_that_a_defect_ends_says_how_far_it_got(nest):
    machine = nest.Machine(controllers=[Custom(lambda _: 1 / 0, ["note"])])
    with pytest.raises(nest.Defect) as raised:
        machine.feed([fact("other"), fact("note"), fact("other")])
    assert (len(machine.log), raised.value.__notes__) == (2, ["2 of 3 facts were fed: each key's first, and no more"])


def test_an_ordinary_fact_may_have_several_takers_even_if_one_fails(nest):
    seen = []
    controllers = [Custom(lambda _: 1 / 0, ["note"]), Custom(lambda each: seen.append(each.offset) or [], ["note"])]
    machine = nest.Machine(controllers=controllers)
    with pytest.raises(nest.Defect):
        machine.settle([fact("other"), fact("note")])
    machine.settle()
    assert seen == [1]


def test_two_controllers_split_the_instructions(nest):
    controllers = [nest.FunctionHost({"rest": lambda scope: 1 / 0}), *host(nest)]
    assert done(nest.Machine(jobs(nest), controllers=controllers).settle([job(1)])) == ["k1"]


def test_an_instruction_that_nobody_hosts_stays_unanswered(nest):
    machine = nest.Machine(jobs(nest), controllers=[nest.FunctionHost({"rest": dict})])
    machine.settle([job(1), fact("service.request", {"instruction": []})])
    assert machine.settled
    assert "k1" in [each.key for each in machine.unanswered]


def test_two_controllers_for_one_intention_are_refused(nest, tmp_path):
    stub = nest.InferenceStub()
    for controllers in ([stub, stub], host(nest) * 2, [Custom(), *host(nest)], [*host(nest), Custom()], [Custom()] * 2):
        with pytest.raises(nest.Defect, match="would both answer"):
            nest.Machine(controllers=controllers, store=tmp_path / "run.jsonl")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("controller", [object(), Custom(claims="note"), Custom(claims=len), Custom(claims=[1])])
def test_what_is_no_controller_is_refused(nest, controller):
    with pytest.raises(nest.Defect, match="needs `claims`"):
        nest.Machine(controllers=[controller])


def test_unanswerable_lists_what_is_missing(nest):
    pipeline, controllers = hybrid(nest)
    assert unanswerable(pipeline, controllers) == []
    assert unanswerable(pipeline, [Custom()]) == ["inference.request"]
    assert unanswerable(jobs(nest), controllers) == ["the instruction 'work'"]


def changed(emissions, key=..., **data):
    (emission,) = emissions
    payload = emission["payload"]
    return [fact(payload["factType"], {**payload["data"], **data}, emission["key"] if key is ... else key)]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda asked: changed(publish(asked, {}), key="other"), "key 'other'"),
        (lambda asked: changed(publish(asked, {}), uid="work#9"), "uid 'work#9'"),
        (lambda asked: changed(publish(asked, {}), bindId="other"), "bindId 'other'"),
        (lambda asked: changed(failure(asked, "no"), uid=None), "uid None"),
        (lambda asked: [fact("job.done", {"result": {}}, asked.key)], "uid None"),
        (lambda asked: [fact("head", {"emittedBy": "work#9"}, asked.key)], "emittedBy 'work#9'"),
        (lambda asked: publish(asked, {}) + changed(reasoning(asked, "why"), key=None), "key None"),
        (lambda asked: publish(asked, {}) + failure(asked, "no"), "two terminal"),
        (lambda asked: [fact("inference.failed", asked.data, asked.key)], "does not answer"),
        (lambda asked: publish(asked, {"n": float("nan")}), r"result\.n"),
        (lambda asked: publish(asked, {})[0], "list"),
        (lambda asked: None, "invalid answer"),
        (lambda asked: [7], "invalid answer"),
        (lambda asked: (1 / 0 for _ in "x"), "ZeroDivisionError"),
    ],
)
def test_a_wrong_answer_is_a_defect_and_is_not_committed(nest, answer, cause):
    machine = nest.Machine(jobs(nest), controllers=[Custom(answer, id="odd")])
    with pytest.raises(nest.Defect, match=f"'odd'.*'work#1'.*{cause}"):
        machine.settle([job(1)])
    assert machine.log[-1].fact_type == "service.request"
    assert len(machine.settle([fact("note")])) == 1


def test_a_winding_answer_is_checked_too(nest):
    wrong = Custom(lambda asked: changed(respond(asked, "s", 1), uid="knot#2"), ["inference.request"])
    with pytest.raises(nest.Defect, match="uid 'knot#2'"):
        nest.Machine(controllers=[wrong]).settle([*winding(), go()])


def test_an_answer_may_carry_reasoning_and_other_facts_or_come_later(nest):
    def talkative(asked):
        return (*publish(asked, {}), *reasoning(asked, "why"), fact("audit", {"uid": 7}, asked.key))

    assert len(nest.Machine(jobs(nest), controllers=[Custom(talkative)]).settle([job(1)])) == 6
    machine = nest.Machine(jobs(nest), controllers=[Custom(lambda asked: [])])
    machine.settle([job(1)])
    machine.settle(publish(*machine.unanswered, {}))
    assert machine.unanswered == []


@pytest.mark.parametrize("error", [ValueError("a bug"), KeyboardInterrupt()])
def test_after_a_defect_or_ctrl_c_the_other_claims_are_discharged_once(nest, error):
    calls = []

    def work(scope):
        calls.append(number_of(scope))
        if calls[-1] == 2:
            raise error
        return {}

    machine = nest.Machine(jobs(nest), controllers=host(nest, work))
    with pytest.raises((nest.Defect, KeyboardInterrupt)) as raised:
        machine.settle(map(job, (1, 2, 3)))
    assert error in (raised.value, raised.value.__cause__)
    assert not machine.settled
    machine.settle()
    assert (calls, done(machine.log)) == ([1, 2, 3], ["k1", "k3"])
    assert [each.key for each in machine.unanswered] == ["k2"]
    assert not nest.verify(machine.log)


def test_ctrl_c_between_an_answer_and_its_commit_loses_nothing(nest, monkeypatch):
    calls = []

    class Interrupting(dict):
        def __getitem__(self, name):
            monkeypatch.delattr(Interrupting, "__getitem__")
            raise KeyboardInterrupt

    def discharge(asked):
        calls.append(asked)
        return [Interrupting(publish(asked, {})[0])]

    machine = nest.Machine(jobs(nest), controllers=[Custom(discharge)])
    with pytest.raises(KeyboardInterrupt):
        machine.settle([job(1)])
    assert (done(machine.settle()), len(calls)) == (["k1"], 1)


def test_a_loop_through_a_controller_is_stopped(nest):
    machine = nest.Machine(controllers=[Custom(lambda _: [fact("ping")], ["ping"])], loop_limit=50)
    with pytest.raises(nest.Defect, match="runaway"):
        machine.settle([fact("ping")])
