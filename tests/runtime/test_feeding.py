"""What `feed` promises each key: its order (ruling 23), and that another key's fault is not its own (ruling 22)."""

import asyncio
import io
import json
import pickle
import random
import runpy

import pytest

from nest_fast.authoring import demo
from nest_fast.rules.envelope import fact
from nest_fast.runtime.steps import feed_in_order
from tests.commands import EXAMPLES, JOBS, jsonl
from tests.runtime.figures import Custom, done, echo, host, job, jobs, number_of, said

TOO_DEEP_TO_DERIVE = json.loads("[" * 126 + "]" * 126)


def dawdling(function):
    chance = random.Random(1)

    async def later(scope, **told):
        for _ in range(chance.randrange(6)):
            await asyncio.sleep(0)
        return function(scope, **told)

    return later


@pytest.mark.parametrize("max_in_flight", [1, 3, None])
def test_an_async_function_ships_what_a_plain_one_does(nest, max_in_flight):
    functions = runpy.run_path(str(EXAMPLES / "orders" / "functions.py"))["FUNCTIONS"]
    pipeline = nest.load_pipeline(EXAMPLES / "orders")
    steps = ({"order": {"sku": "cup", "quantity": 1}}, {"payment": 450}, {"payment": 1})
    facts = [each for number in range(300) for step in steps for each in pipeline.facts(step, f"o{number}")]
    controllers = [nest.FunctionHost({**functions, "price": dawdling(functions["price"])})]
    with nest.Machine(pipeline, controllers=controllers, max_in_flight=max_in_flight) as machine:
        assert machine.feed(facts).count_types()["order.shipped"] == 300


def test_the_answers_of_one_key_come_in_the_order_of_their_claims(nest):
    def history(wrap):
        def named(name):
            return lambda claimed: [
                fact({"a": "b", "b": "c"}[claimed.fact_type], {"of": claimed.data["of"] + name}, claimed.key)
            ]

        controllers = [Custom(wrap(named("x")), ["a", "b"]), Custom(named("y"), ["a"])]
        with nest.Machine(controllers=controllers) as machine:
            machine.feed(fact("a", {"of": str(number)}, f"k{number % 3}") for number in range(30))
        return [[each.data["of"] for each in machine.log.select(key=f"k{key}")] for key in range(3)]

    assert history(dawdling) == history(lambda function: function)


@pytest.mark.parametrize("way", ["resume", "advance", "command"])
def test_the_answers_to_what_a_crash_left_come_in_that_order_too(nest, tmp_path, way):
    async def work(scope, intention):
        for _ in range(20 * (intention.bind_id == "work")):
            await asyncio.sleep(0)
        return {}

    pipeline = nest.load_pipeline(
        JOBS | {"descriptors": [*JOBS["descriptors"], JOBS["descriptors"][0] | {"id": "too"}]}
    )
    with nest.Machine(pipeline, store=tmp_path / "log") as machine:
        machine.run([job(1)])
    options = {"controllers": host(nest, work), "unanswered": "discharge"}
    if way == "resume":
        machine = nest.Machine.resume(tmp_path / "log", pipeline, **options)
    else:
        machine = nest.Machine(pipeline, store=tmp_path / "log", resume=True, **options)
        machine.advance(0) if way == "advance" else feed_in_order(machine, [], pipeline.read_facts([]))
    machine.close()
    assert [each.data["bindId"] for each in machine.log.select(fact_type="job.done")] == ["work", "too"]


def test_what_was_read_from_a_source_goes_in_time_order_and_a_list_as_it_is(nest):
    rows = jsonl({"type": "said", "key": "k", "value": day, "day": f"2026-01-0{day}"} for day in (3, 1, 2))
    facts = echo(nest).read_facts(io.BytesIO(rows), type_field="type", key_field="key", time_field="day")
    for given, days in [(facts, [1, 2, 3]), (list(facts), [3, 1, 2])]:
        assert [each.data["value"] for each in nest.Machine(echo(nest)).feed(given).select(fact_type="said")] == days


@pytest.mark.parametrize("is_read", [False, True])
def test_a_defect_gives_the_facts_that_were_not_fed(nest, is_read):
    def work(scope):
        return {"share": 1 / (number_of(scope) - 5)}

    facts = [fact("job.asked", {"job": number, "n": n}, f"k{number}") for number in range(40) for n in range(3)]
    given = jobs(nest).read_facts(io.BytesIO(jsonl(facts))) if is_read else iter(facts)
    with nest.Machine(jobs(nest), controllers=host(nest, dawdling(work)), max_in_flight=4) as machine:
        with pytest.raises(nest.Defect, match="ZeroDivisionError") as raised:
            machine.feed(given)
        assert pickle.loads(pickle.dumps(raised.value)).unfed == list(raised.value.unfed) != []
        machine.feed(raised.value.unfed)
    fed = sorted(machine.log.select(fact_type="job.asked"), key=lambda each: each.data["job"])
    assert [each.data for each in fed] == [each["payload"]["data"] for each in facts]


def test_other_keys_go_ahead_of_one_that_waits(nest):
    async def work(scope):
        while number_of(scope) == 0 and len(done(machine.log)) < 50:
            await asyncio.sleep(0)
        return {}

    with nest.Machine(jobs(nest), controllers=host(nest, work)) as machine:
        new = machine.feed([job(0), job(0), *map(job, range(1, 51))])
    assert [each.fact_type for each in new[-3:]] == ["job.done", "job.asked", None]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("entrance", ["run", "settle", "feed"])
def test_a_call_finishes_its_other_work_and_then_names_the_keys_that_failed(nest, tmp_path, entrance, stored):
    machine = nest.Machine(echo(nest), store=tmp_path / "run.jsonl" if stored else None)
    with pytest.raises(nest.Defect, match="2 faults") as raised:
        getattr(machine, entrance)([said(TOO_DEEP_TO_DERIVE, "a"), said(TOO_DEEP_TO_DERIVE, "b"), said(1, "c")])
    assert [fault.key for fault in raised.value.faults] == ["a", "b"]
    assert [each.key for each in machine.log.select(fact_type="heard")] == ["c"]
    assert machine.settle([said(1, "a")])[-1].fact_type == "heard"


def test_a_feed_gives_up_at_the_hundredth_fault(nest):
    machine = nest.Machine(echo(nest))
    with pytest.raises(nest.Defect, match="100 faults") as raised:
        machine.feed(said(TOO_DEEP_TO_DERIVE, f"k{number}") for number in range(150))
    assert raised.value.__notes__ == ["100 of 150 facts were fed: each key's first, and no more"]


def test_what_a_defect_kept_from_starting_is_not_in_doubt_after_a_resume(nest, tmp_path):
    calls = []
    controllers = host(nest, lambda scope: calls.append(number_of(scope)) or {"share": 1 / number_of(scope)})
    with pytest.raises(nest.Defect), nest.Machine(jobs(nest), controllers=controllers, store=tmp_path / "a") as machine:
        machine.settle(map(job, range(3)))
    for _ in range(2):
        with nest.Machine.resume(tmp_path / "a", controllers=controllers) as machine:
            assert [each.key for each in machine.recovery.unanswered] == ["k0"]
    for _ in range(2):
        with nest.Machine.resume(tmp_path / "a", controllers=controllers) as machine:
            machine.settle()
    assert (calls, done(machine.log)) == ([0, 1, 2], ["k1", "k2"])


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize(("policy", "expected"), [(None, ["k1"]), ("keep", [])])
def test_a_resume_repeats_what_is_declared_safe_and_survives_its_defects(
    nest, tmp_path, policy, expected, asynchronous
):
    def work(scope):
        return {"share": 1 / number_of(scope)}

    with nest.Machine(jobs(nest), store=tmp_path / "run.jsonl") as machine:
        machine.settle([job(0), job(1)])
    controllers = host(nest, nest.hosted(dawdling(work) if asynchronous else work, pure=True))
    with nest.Machine.resume(tmp_path / "run.jsonl", controllers=controllers, unanswered=policy) as machine:
        assert (done(machine.log), [fault.key for fault in machine.recovery.faults]) == (
            expected,
            ["k0"] * len(expected),
        )


def test_a_pipeline_that_needs_the_demonstration_is_refused_unless_it_is_chosen(nest):
    pipeline = nest.load_pipeline(demo.PIPELINE)
    with pytest.raises(nest.UsageError, match=r"integrator=nest\.demo_integrator"):
        nest.Machine(pipeline)
    built_in, called = (
        nest.Machine(pipeline, integrator=integrator).feed(pipeline.facts({"message": demo.MESSAGES}, "k"))
        for integrator in (nest.demo_integrator, lambda texts: nest.demo_integrator(texts))
    )
    assert built_in.to_jsonl() == called.to_jsonl() and built_in.select(kind="sys.knot.ready")
