"""Small pipelines and controllers for the tests of the machine, its store and its sessions."""

import asyncio
import functools
import os
import runpy

from nest_fast.controllers.publication import publish
from nest_fast.rules.envelope import fact
from tests.commands import EXAMPLES, JOBS

HYBRID = EXAMPLES / "hybrid"
REQUEST = {"request": "Хочу сайт"}


def knot(name, fact_type, **wind):
    collect = [{"as": "value", "match": fact_type, "field": "value", "reduce": wind.pop("reduce", "latest")}]
    return {"id": name, "strategy": "deterministic", "wind": {"collect": collect, **wind}, "condition": "value != null"}


def echo_document(**wind):
    """Each `said` gives a readiness and a `heard`: three tuples."""
    return {
        "pipeline": "echo",
        "inputs": [{"id": "say", "writes": "said", "field": "value"}],
        "knots": [knot("ear", "said", **wind)],
        "descriptors": [{"id": "mouth", "on": "ear", "action": "emit", "writes": "heard"}],
    }


def echo(nest, **wind):
    return nest.load_pipeline(echo_document(**wind))


def said(value=1, key="k"):
    return fact("said", {"value": value}, key)


def jobs(nest):
    """Each key's first job gives a readiness, a request for "work", and `job.done`."""
    return nest.load_pipeline(JOBS)


def job(number):
    return fact("job.asked", {"job": number}, f"k{number}")


def number_of(scope):
    return scope["asked"]["job"]


def host(nest, function=lambda scope: {}):
    return [nest.FunctionHost({"work": function})]


def done(log):
    return [each.key for each in log.select(fact_type="job.done")]


def hybrid(nest):
    """The example with an unfold, and controllers for it."""
    functions = runpy.run_path(str(HYBRID / "functions.py"))["FUNCTIONS"]
    return nest.load_pipeline(HYBRID), [nest.InferenceStub(), nest.FunctionHost(functions)]


class Custom:
    """A controller made of one function."""

    def __init__(self, discharge=lambda intention: publish(intention, {}), claims=("service.request",), **members):
        vars(self).update(discharge=discharge, claims=claims, **members)


class Gates:
    """A hosted function whose calls each wait to be let through."""

    def __init__(self):
        self.waiting = {}
        self.calls = []

    async def __call__(self, scope):
        self.calls.append(number_of(scope))
        gate = self.waiting[number_of(scope)] = asyncio.get_running_loop().create_future()
        return await gate


def in_a_loop(test):
    """Run a coroutine as a test, which may neither hang nor leave a task behind."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        async def watched():
            async with asyncio.timeout(120):
                await test(*arguments, **fixtures)
            assert asyncio.all_tasks() == {asyncio.current_task()}

        asyncio.run(watched())

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


def is_file(descriptor, path):
    return path.exists() and os.path.samestat(os.fstat(descriptor), path.stat())
