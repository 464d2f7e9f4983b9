import asyncio
import contextvars
import functools
import pickle
import subprocess
import sys
import threading

import pytest

from nest_fast import ServiceError
from nest_fast.controllers.hosted import hosted
from nest_fast.controllers.protocol import GIVEN_UP, ON_RETRY
from nest_fast.controllers.publication import failure
from nest_fast.controllers.retries import Backoff
from nest_fast.rules.failures import may_have_worked
from tests.commands import ENVIRONMENT, ROOT, calls, start, write_jobs
from tests.controllers.figures import answers, go, reason, service


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("nest_fast.controllers.attempts.FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture(params=["plain", "on a thread", "async", "returning an awaitable"])
def host(request, nest):
    """Hosts a plain `function(scope, intention)` in each of the ways that it could have been written."""

    def make(function, **policy):
        async def later(scope, intention):
            return function(scope, intention)

        forms = {"async": later, "returning an awaitable": lambda scope, intention: later(scope, intention)}
        policy |= {"timeout": 60} if request.param == "on a thread" else {}
        return nest.FunctionHost({"work": hosted(forms.get(request.param, function), **policy)})

    return make


def failing(*errors):
    """Raises each in turn, then answers. It spoils its scope each time."""

    def work(scope, intention):
        work.calls.append((scope.pop("in"), intention.uid, intention.idempotency_key))
        if len(work.calls) <= len(errors):
            raise errors[len(work.calls) - 1]
        return {"ok": True}

    work.calls = []
    return work


def intention_of(nest):
    return nest.Machine().run([*service(), go()])[-1]


def test_a_retry_has_the_same_key_and_a_fresh_scope_and_is_reported(nest, host):
    errors, reports = (ConnectionResetError(), TimeoutError()), []
    work, context = failing(*errors), contextvars.copy_context()
    context.run(ON_RETRY.set, lambda intention, error: reports.append((intention.key, error)))
    (published,) = context.run(answers, nest, host(work, retries=2), service())
    assert published.data.to_json() == b'{"bindId":"bind","uid":"bind#1","result":{"ok":true}}'
    assert work.calls == [work.calls[0]] * 3
    assert reports == [("k", error) for error in errors]


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (OSError("down"), "OSError: down"),
        (KeyError(), "KeyError"),
        (
            OSError("at 'https://me:pw@pay.example/a?key=k&b=c'"),
            "OSError: at 'https://[hidden]@pay.example/a?[hidden]'",
        ),
    ],
)
def test_the_last_failure_is_a_fact_and_is_in_doubt(nest, host, error, said):
    work = failing(*[error] * 5)
    (failed,) = answers(nest, host(work, retries=2), service())
    assert failed.data == {"bindId": "bind", "uid": "bind#1", "reason": f"{said} (3 attempts)", "inDoubt": True}
    assert (len(work.calls), may_have_worked(failed.data)) == (3, True)


def test_a_service_error_is_not_retried_and_is_not_in_doubt(nest, host):
    work = failing(OSError(), ServiceError("declined"))
    (failed,) = answers(nest, host(work, retries=5), service())
    assert failed.data == {"bindId": "bind", "uid": "bind#1", "reason": "declined"}
    assert (len(work.calls), may_have_worked(failed.data)) == (2, False)


def test_with_no_retries_an_exception_is_still_a_defect(nest, host):
    with pytest.raises(nest.Defect, match="TimeoutError: its own"):
        answers(nest, host(failing(TimeoutError("its own")), pure=True), service())


@pytest.mark.parametrize(
    ("result", "figure"), [(None, {}), ({}, {"schema": {"required": ["a"]}})], ids=["no object", "schema"]
)
def test_a_refused_result_is_not_retried_and_its_words_say_that_the_call_was_made(nest, host, result, figure):
    calls = []
    (failed,) = answers(nest, host(lambda scope, intention: calls.append(1) or result, retries=2), service(**figure))
    assert (calls, list(failed.data), may_have_worked(failed.data)) == ([1], ["bindId", "uid", "reason"], True)


@pytest.mark.parametrize(
    ("said", "marked"),
    [("abandoned with its outcome unknown", False), ("no answer within 5 seconds", False), ("given up", True)],
)
def test_a_failure_in_doubt_is_marked_only_where_its_reason_does_not_tell(nest, said, marked):
    (failed,) = failure(intention_of(nest), said, in_doubt=True)
    data = failed["payload"]["data"]
    assert ("inDoubt" in data, may_have_worked(data)) == (marked, True)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("retries", "said"), [(0, ""), (1, " (2 attempts)")])
def test_each_attempt_has_its_timeout(nest, is_async, retries, said):
    released = threading.Event()

    async def hang(scope):
        await asyncio.Event().wait()

    work = hosted(hang if is_async else lambda scope: released.wait(), retries=retries, timeout=0.01)
    try:
        (failed,) = answers(nest, nest.FunctionHost({"work": work}), service())
    finally:
        released.set()
    assert (reason([failed]), failed.data["inDoubt"]) == (f"timeout after 0.01 seconds{said}", True)


def test_a_plain_function_needs_no_loop_and_a_hung_one_holds_up_no_exit():
    script = """
import sys, threading, nest_fast as nest
from tests.controllers.figures import answers, service
hang = nest.hosted(lambda scope: threading.Event().wait(), retries=1, timeout=0.01)
print(answers(nest, nest.FunctionHost({"work": hang}), service())[0].fact_type, "asyncio" in sys.modules)
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=ENVIRONMENT, capture_output=True, timeout=60)
    assert ended.stdout == b"service.failed False\n", ended.stderr


def test_a_discharge_that_was_given_up_starts_no_further_attempt(nest):
    calls, context = [], contextvars.copy_context()
    context.run(GIVEN_UP.set, threading.Event())

    def work(scope):
        calls.append(GIVEN_UP.get().set())
        raise OSError

    with pytest.raises(OSError):
        context.run(nest.FunctionHost({"work": hosted(work, retries=5)}).discharge, intention_of(nest))
    assert len(calls) == 1


def test_a_cancelled_discharge_starts_no_further_attempt(nest):
    calls = []

    async def work(scope):
        calls.append(asyncio.current_task().cancel())
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            raise OSError("closed") from None

    with pytest.raises(OSError):
        asyncio.run(nest.FunctionHost({"work": hosted(work, retries=5)}).discharge(intention_of(nest)))
    assert len(calls) == 1


def test_pauses_double_up_to_a_limit_with_jitter():
    backoff = Backoff(None, 2000, 4)
    *pauses, last = (backoff.pause_after(OSError()) for _ in range(2001))
    assert all(least <= pause <= 1.5 * least for pause, least in zip(pauses, [4, 8, 16] + [20] * 1997, strict=True))
    assert (len(set(pauses)) > 1000, last) == (True, None)


@hosted(retries=1)
def decorated(scope):
    return {"ok": True}


async def bare(scope):
    return {"ok": True}


class Shop:
    @hosted(retries=1)
    async def work(self, scope):
        return {"ok": True}


@pytest.mark.parametrize(
    ("function", "is_async", "is_repeatable", "is_pure"),
    [
        (bare, True, False, False),
        (hosted(bare, timeout=5), True, False, False),
        (hosted(bare, pure=True), True, True, True),
        (decorated, False, True, False),
        (functools.partial(decorated), False, True, False),
        (functools.wraps(decorated)(lambda scope: decorated(scope)), False, True, False),
        (Shop().work, True, True, False),
    ],
)
def test_the_host_tells_what_a_function_declared(nest, function, is_async, is_repeatable, is_pure):
    host, asked = nest.FunctionHost({"work": function}), intention_of(nest)
    assert (host.is_async(asked), host.is_repeatable(asked), host.is_pure(asked)) == (is_async, is_repeatable, is_pure)
    assert answers(nest, host, service())[0].data["result"] == {"ok": True}


@pytest.mark.parametrize("function", [decorated, hosted(bare, retries=1), Shop().work])
def test_a_hosted_function_pickles_with_its_policy(nest, function):
    host = pickle.loads(pickle.dumps(nest.FunctionHost({"work": function})))
    assert host.is_repeatable(intention_of(nest))
    assert answers(nest, host, service())[0].data["result"] == {"ok": True}


@pytest.mark.parametrize(
    "options", [{"retries": -1}, {"retries": True}, {"timeout": 0}, {"timeout": float("nan")}, {"pure": "yes"}]
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        hosted(**options)


def test_an_option_needs_its_name():
    with pytest.raises(TypeError, match="options by name"):
        hosted(5)


def test_a_batch_retries_an_imported_function_that_the_module_hosts(core_name, tmp_path):
    write_jobs(tmp_path, 2)
    (tmp_path / "trap-1").write_text("raise")
    (tmp_path / "served.py").write_text("import jobs, nest_fast\nwork = nest_fast.hosted(jobs.work, retries=1)")
    arguments = ("--facts", "jobs.jsonl", "--functions", "served.py", "--out", "runs", "--engine", core_name)
    with start("batch", "jobs.yaml", *arguments, cwd=tmp_path) as batch:
        _, said = batch.communicate()
    assert (batch.returncode, calls(tmp_path)) == (0, [0, 1, 1]), said
