import asyncio
import pickle
import time
from email.utils import formatdate

import pytest

from nest_fast import reference as nest
from nest_fast.controllers.protocol import ON_RETRY
from tests.controllers.chat_server import KEY, completion
from tests.controllers.figures import answers, go, reason, service


def sends(body, status=200, **headers):
    return lambda handler: handler.send(body, status, **headers)


ANSWERS = sends(completion("{}"))


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("nest_fast.controllers.chat.FIRST_PAUSE_SECONDS", 0.002)


def done(controller, keys):
    with nest.Machine(controllers=[controller]) as machine:
        return len(machine.settle([*service(), *(go(key=str(n)) for n in range(keys))]).select(fact_type="done"))


@pytest.mark.parametrize(
    "mishap",
    [
        *(sends({"error": "later"}, status) for status in (408, 409, 429, 500, 503)),
        sends({"error": {"code": 502, "message": "the provider is down"}}),
        sends(b"", 429, **{"Retry-After": "soon"}),
        sends(b"", 429, **{"Retry-After": "Mon, 01 Jan 99999 00:00:00 GMT"}),
        lambda handler: handler.hang_up(),
    ],
)
def test_a_failure_that_may_pass_is_tried_twice_more_by_default(server, mishap):
    controller = nest.ChatController(base_url=server.url, model="m", api_key=KEY)
    server.replies_in_turn(mishap, mishap, ANSWERS, mishap)
    assert [each.fact_type for each in answers(nest, controller, service())] == ["done"]
    assert reason(answers(nest, controller, service()))
    assert len(server.requests) == 6


def test_a_timeout_is_tried_again(server, chat):
    server.replies_in_turn(lambda handler: server.closing.wait(), ANSWERS)
    assert done(chat(retries=20, timeout_ms=200), 1) == 1


@pytest.mark.parametrize(
    ("refusal", "words"),
    [
        (sends(b"", 400), "HTTP 400"),
        (sends(b"", 401), "HTTP 401"),
        (sends(completion("{}", "length")), "token limit"),
        (sends({"error": "quota"}, 429, **{"Retry-After": 86400}), "Retry-After of 86400 seconds: quota"),
    ],
)
def test_a_failure_that_will_not_pass_is_not_tried_again(server, chat, refusal, words):
    server.script = refusal
    assert words in reason(answers(nest, chat(retries=2), service()))
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "header",
    [
        lambda: {"Retry-After": 0.2},
        lambda: {"retry-after-ms": 200, "Retry-After": 100},
        lambda: {"Retry-After": formatdate(time.time() + 1.5, usegmt=True)},
    ],
)
def test_no_request_is_sent_before_retry_after(server, chat, header):
    server.replies_in_turn(lambda handler: handler.send(b"", 429, **header()), ANSWERS)
    assert done(chat(retries=0, max_in_flight=1), 3) == 2
    assert server.requests[1]["time"] - server.requests[0]["time"] >= 0.2


@pytest.mark.parametrize("headers", [{"Retry-After": 0.3}, {}])
def test_a_busy_moment_fails_no_key(server, chat, monkeypatch, headers):
    def script(handler):
        busy = time.monotonic() < server.requests[0]["time"] + 0.3
        (sends(b"", 429, **headers) if busy else ANSWERS)(handler)

    monkeypatch.setattr("nest_fast.controllers.chat.FIRST_PAUSE_SECONDS", 0.15)
    server.script = script
    assert done(chat(retries=2), 50) == 50
    assert len(server.requests) <= 50 + 2 * 4


def test_each_retry_is_reported_without_the_credential_and_its_tokens_are_counted(server, chat):
    spent = {"usage": {"prompt_tokens": 7}}
    server.replies_in_turn(sends({"error": {"code": 502, "message": KEY}, **spent}), sends(completion("{}", **spent)))
    reports = []
    token = ON_RETRY.set(lambda intention, error: reports.append((intention.data["uid"], str(error))))
    try:
        usage, _ = answers(nest, pickle.loads(pickle.dumps(chat(retries=1))), service())
    finally:
        ON_RETRY.reset(token)
    assert (reports, usage.data["prompt_tokens"]) == ([("bind#1", "the server reported an error: [credential]")], 14)


@pytest.mark.parametrize("own_loop", [False, True])
def test_connections_are_reused_and_closed_with_their_loop(server, chat, own_loop):
    controller = chat(max_in_flight=2)
    for _ in range(2):
        server.requests.clear()
        if own_loop:
            facts = [go(key=str(n)) for n in range(10)]
            asyncio.run(nest.Machine(controllers=[controller]).asettle([*service(), *facts]))
        else:
            done(controller, 10)
        assert (len(server.requests), len({each["peer"] for each in server.requests})) == (10, 2)
        assert [server.hung_up.acquire(timeout=20) for _ in range(2)] == [True, True]


def test_closing_spares_the_request_of_another_machine(server, chat):
    async def scenario():
        controller, loop = chat(), asyncio.get_running_loop()

        def close_then_answer(handler):
            asyncio.run_coroutine_threadsafe(controller.aclose(), loop).result()
            ANSWERS(handler)

        server.script = close_then_answer
        return await nest.Machine(controllers=[controller]).asettle([*service(), go()])

    assert asyncio.run(scenario())[-1].fact_type == "done"
