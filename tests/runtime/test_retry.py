"""`retry` and `status` on a machine."""

import copy
import json

import pytest

from tests.commands import EXAMPLES, JOBS
from tests.runtime.figures import done, host, job, jobs, number_of


class Provider:
    """Notes each call's idempotency key, and raises what it has been told to."""

    def __init__(self, *mishaps):
        self.mishaps, self.keys = list(mishaps), []

    def __call__(self, scope, intention):
        self.keys.append(intention.idempotency_key)
        if self.mishaps:
            raise self.mishaps.pop(0)
        return {}

    def pattern(self):
        return [self.keys.index(key) for key in self.keys]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("nest_fast.controllers.attempts.FIRST_PAUSE_SECONDS", 0)


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("way", ["retry", "until_success"])
def test_a_new_attempt_keeps_the_key_of_a_call_that_may_have_worked_across_resumes(nest, tmp_path, way, timed):
    document = copy.deepcopy(JOBS)
    document["descriptors"][0]["fires"] = "until_success"
    if timed:
        document["knots"][0]["wind"]["expire"] = {"after": "1h", "writes": "late"}
    pipeline, key, lost = nest.load_pipeline(document), 'k,"payload":{', [ConnectionResetError()] * 2
    provider = Provider(*lost, *lost, nest.ServiceError("no"), *lost)
    options = {"controllers": host(nest, nest.hosted(provider, retries=1)), "store": tmp_path / "run.jsonl"}
    for attempt in range(5):
        with nest.Machine(pipeline, resume=True, **options) as machine:
            if attempt and way == "retry":
                machine.retry(key)
            else:
                machine.settle(pipeline.facts({"job": attempt}, key, at=attempt - 2 if timed else None))
    assert provider.pattern() == [0, 0, 0, 0, 0, 5, 5, 5]
    assert (done(machine.log), nest.verify(machine.log), nest.summarize(machine.log).unfinished) == ([key], [], False)


def test_an_unanswered_intention_is_discharged_again_as_itself_and_that_is_on_the_log(nest):
    provider = Provider(ValueError("a bug"))
    machine = nest.Machine(jobs(nest), controllers=host(nest, provider))
    with pytest.raises(nest.Defect):
        machine.settle([job(1)])
    assert machine.status("k1").unanswered == machine.unanswered != []
    assert [each.fact_type for each in machine.retry("k1")] == ["nest.retry", "job.done"]
    assert provider.pattern() == [0, 0]
    assert not machine.retry("k1") and not machine.retry("unknown") and not machine.retry()


@pytest.mark.parametrize("asynchronous", [False, True])
def test_with_no_key_every_key_is_tried_once(nest, asynchronous):
    calls = []

    def work(scope):
        calls.append(number_of(scope))
        if number_of(scope) == 3 or (number_of(scope) and calls.count(number_of(scope)) == 1):
            raise nest.ServiceError("not now")
        return {}

    async def later(scope):
        return work(scope)

    with nest.Machine(jobs(nest), controllers=host(nest, later if asynchronous else work)) as machine:
        machine.feed([job(number) for number in range(4)])
        assert done(machine.retry()) == ["k1", "k2"]
    assert calls == [0, 1, 2, 3, 1, 2, 3]
    assert [(each.unit, each.reason) for each in machine.status("k3").failed] == [("work", "not now")]
    assert nest.summarize(machine.log).uncollected == 1


def test_a_status_is_of_one_moment_and_is_plain_json(nest):
    pipeline = nest.load_pipeline(EXAMPLES / "fulfil")
    machine = nest.Machine(pipeline, controllers=[nest.FunctionHost({"ship": lambda scope: {}})])
    machine.settle(pipeline.facts({"order": {"total": 5}}, "k", at=1000))
    status = machine.status("k")
    machine.advance(10**9)
    assert ([each.unit for each in status.waiting], status.deadline, status.closed) == (["paid"], 901_000, False)
    assert json.loads(json.dumps(status.to_dict())) == status.to_dict()
    assert (machine.status("k").closed, machine.status("k").deadline, machine.status("k").waiting) == (True, None, [])
    assert status != machine.status("k") == machine.status("k")
    assert repr(machine.status("other")) == "<Status of key 'other': nothing open>"
    for call in (machine.status, machine.retry):
        with pytest.raises(TypeError, match="write '7'"):
            call(7)
