import asyncio
import json
import pickle
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest

from nest_fast import reference as nest
from nest_fast.controllers.turnstile import Turnstile
from tests.controllers.chat_server import KEY, completion
from tests.controllers.figures import answers, go, reason, service, winding

ANSWER = '{"state": "known", "grade": 0.5}'
DRAFT = '{"state": "draft", "grade": 1}'
UPSTREAM = {"code": 400, "message": "Provider returned error", "metadata": {"provider_name": "P", "raw": "too long"}}
RECORD = """\
id: controller.test
kind: output.controller
claims:
  - match_type: inference.request
  - {{ match_type: service.request, instructions: [work] }}
correlation: {{ field: uid }}
answers: [{{ type: inference.response }}, {{ type: inference.failed }}]
model:
  provider: made-up
  name: small
  base_url: {url}/
  reasoning_effort: high
budget: {{ max_tokens: 99, timeout_ms: 5000, max_in_flight: 4, retries: 0 }}
"""


def test_a_winding_request_is_answered_with_its_lane_and_reasoning(server, chat):
    server.replies(completion('{"state": "known", "grade": 7.5}', reasoning=" because "))
    response, reasoning = answers(nest, chat(max_tokens=64), winding(lane="left"), "news")
    assert response.data.to_json() == b'{"knotId":"knot","uid":"knot#1","state":"known","grade":1,"lane":"left"}'
    assert (reasoning.fact_type, reasoning.data["reasoning"]) == ("inference.reasoning", "because")
    (request,) = server.requests
    assert (request["path"], request["headers"]["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    system, user = request["body"].pop("messages")
    assert (system["role"], user["content"]) == ("system", "QUESTIONS:\n- Clear?\n\nSTATE:\n(empty)\n\nDELTAS:\n- news")
    assert request["body"] == {"model": "m", "stream": False, "max_tokens": 64}


def test_a_service_request_is_held_to_its_schema(server, chat):
    schema = {"type": "object", "required": ["n"]}
    controller = chat(structured_output=True, token_field="max_completion_tokens", temperature=0)
    server.replies(completion('{"n": 2}', reasoning_content="sums"))
    published, reasoning = answers(nest, controller, service(schema=schema))
    assert (published.data["result"], reasoning.fact_type) == ({"n": 2}, "service.reasoning")
    body = server.requests[0]["body"]
    assert 'SCOPE:\n{"in":{"n":1}}\n\nJSON SCHEMA:' in body["messages"][1]["content"]
    assert body["response_format"]["json_schema"]["schema"] == schema
    assert (body["max_completion_tokens"], body["temperature"], "max_tokens" in body) == (4096, 0, False)
    server.replies(completion("{}"))
    assert "violates the declared schema" in reason(answers(nest, controller, service(schema=schema)))


@pytest.mark.parametrize(
    ("content", "thinking"),
    [
        (f"```json\n{ANSWER}\n```", []),
        (f"For {{this}}:\n```\n{ANSWER}\n```\nSee {{that}}.", []),
        (f"Here it is: {ANSWER}. Done!", []),
        (f'<think>try {{"state": 1}}</think>\n{ANSWER}', ['try {"state": 1}']),
        (f'{{"state": "draft", "grade": 0}} no\n</think>\n```json\n{ANSWER}```', ['{"state": "draft", "grade": 0} no']),
        (f"<think>\n\n</think>{ANSWER}", []),
        ('{"state": "known", "grade": 0.5, "note": "</think> ```"}', []),
        ([{"type": "text", "text": ANSWER}], []),
        (f"[THINK]{DRAFT}[/THINK]{ANSWER}", [DRAFT]),
        (f"<thought>{DRAFT}</thought>{ANSWER}", [DRAFT]),
        (
            [{"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]}, {"type": "text", "text": ANSWER}],
            [DRAFT],
        ),
        ([{"type": "thinking", "thinking": DRAFT}, {"type": "text", "text": ANSWER}], [DRAFT]),
        ([{"type": "reasoning", "text": DRAFT}, {"type": "text", "text": ANSWER}], [DRAFT]),
        ([{"type": "reasoning", "summary": [{"text": DRAFT}]}, {"type": "text", "text": ANSWER}], [DRAFT]),
    ],
)
def test_the_answer_is_found_wherever_models_put_it(server, chat, content, thinking):
    server.replies(completion(content))
    response, *reasoning = answers(nest, chat(), winding())
    assert (response.data["state"], response.data["grade"]) == ("known", 0.5)
    assert [each.data["reasoning"] for each in reasoning] == thinking


@pytest.mark.parametrize("figure", [winding, service])
@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (429, {"error": {"message": "slow down"}}, "HTTP 429: slow down"),
        (500, b"\xff" + b"broken " * 5000, "HTTP 500"),
        (307, b"", "HTTP 307"),
        (200, b"<html>", "not a chat completion: <html>"),
        (200, {"choices": []}, "not a chat completion"),
        (200, {"choices": [7]}, "not a chat completion"),
        (200, {"error": "overloaded"}, "reported an error: overloaded"),
        (200, completion(None, "length", reasoning="..."), "token limit"),
        (200, completion(ANSWER, "length"), "token limit"),
        *(
            (200, completion(f"So far {ANSWER}, but", ending), f"finish_reason is {ending or 'null'}")
            for ending in ("error", "abort", "repetition", "model_length", "tool_calls", "unheard_of", None)
        ),
        (400, {"error": UPSTREAM}, 'Provider returned error {"provider_name": "P", "raw": "too long"}'),
        (200, {"choices": [{**completion(ANSWER, "error")["choices"][0], "error": UPSTREAM}]}, "too long"),
        (200, {**completion(ANSWER), "error": UPSTREAM}, "too long"),
        (200, {"choices": completion(ANSWER)["choices"] * 2}, "more than one candidate"),
        (200, completion(f"```json\n{DRAFT}\n```\nor\n```json\n{ANSWER}\n```"), "more than one candidate"),
        (200, completion(f"Not {DRAFT} but\n```json\n{ANSWER}\n```"), "more than one candidate"),
        (200, completion(f"{DRAFT}\n{ANSWER}"), "more than one candidate"),
        (200, completion(f"```\n{DRAFT}\n```\nNo: {{'state': 'other', 'grade': 0}}"), "more than one candidate"),
        (200, completion(f'{DRAFT} No: {{"state'), "more than one candidate"),
        (200, completion(f"{{ // so\n draft: {DRAFT} }}"), "not one JSON object"),
        (200, completion(f"```json\n[1, {DRAFT}]\n```"), "not one JSON object"),
        (200, completion(f'```json\n{{"tag": "</think>", "part": {DRAFT}}}\n```'), "not one JSON object"),
        (200, completion(f"<think>a</think><think>{DRAFT}</think> I cannot say."), "think block"),
        (200, completion(f"Well. <think>{DRAFT}"), "think block"),
        (200, completion([{"type": "thinking", "thinking": DRAFT}]), "no content"),
        (200, completion("{a} {" * 100_000), "not one JSON object"),
        (200, completion(ANSWER, "content_filter"), "content filter"),
        (200, completion(None), "no content"),
        (200, completion(None, refusal="I cannot"), "refused: I cannot"),
        (200, completion(f"<think>{ANSWER}"), "inside its think block"),
        (200, completion("no idea"), "not one JSON object: no idea"),
        (200, completion(f"[{ANSWER}]"), "not one JSON object"),
        (200, completion("[" * 100_000), "not one JSON object"),
        (200, completion('{"a":' * 65 + "1" + "}" * 65), "nests more than 64 levels"),
        (200, completion('{"state": "", "grade": NaN}'), "NaN"),
        (200, completion('{"state": "\\ud800", "grade": 1}'), "lone surrogate"),
        (200, completion('{"state": "", "grade": 99999999999999999999}'), "64 bits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_response_is_one_failure_fact_after_one_request(server, chat, figure, status, body, words):
    server.replies(body, status, Location=server.url, **{"Retry-After": 0})
    found = reason(answers(nest, chat(), figure()))
    assert (words in found, len(found) < 400, len(server.requests)) == (True, True, 1), found


@pytest.mark.parametrize("content", ["{}", '{"state": 1, "grade": 1}', '{"state": "", "grade": true}'])
def test_an_integration_needs_a_state_and_a_grade(server, chat, content):
    server.replies(completion(content))
    assert "unparsable integration" in reason(answers(nest, chat(), winding()))


@pytest.mark.parametrize("ending", ["stop", "eos", "eos_token"])
def test_a_whole_reply_is_taken(server, chat, ending):
    details = [{"type": "reasoning.text", "text": "hm"}, {"type": "reasoning.encrypted", "data": "AAAA"}]
    server.replies(completion(ANSWER, ending, reasoning_details=details))
    response, reasoning = answers(nest, chat(), winding())
    assert (response.data["state"], reasoning.data["reasoning"]) == ("known", "hm")


def test_a_long_decimal_in_a_reply_keeps_its_digits(server, chat):
    server.replies(completion('{"at": 1700000000.123456789}'))
    assert answers(nest, chat(), service())[0].data["result"].to_json() == b'{"at":1700000000.123456789}'


def test_a_reply_past_max_tokens_is_a_failure_and_its_tokens_are_recorded(server, chat):
    server.replies(completion(ANSWER, usage={"completion_tokens": 5000}))
    usage, *rest = answers(nest, chat(), winding())
    assert (usage.data["completion_tokens"], "spent 5000 tokens" in reason(rest)) == (5000, True)


@pytest.mark.parametrize(("figure", "owner"), [(winding, "knot"), (service, "bind")])
def test_token_usage_is_on_the_log_and_answers_nothing(nest, server, chat, tmp_path, figure, owner):
    counts = {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 14}
    details = {"prompt_tokens_details": {"cached_tokens": None}, "completion_tokens_details": {"reasoning_tokens": 2}}
    server.replies(completion(ANSWER, usage={**counts, **details, "note": KEY}))
    with nest.Machine(controllers=[chat()], store=tmp_path / "run.jsonl") as machine:
        usage, answer = machine.settle([*figure(), go()])[-2:]
    assert (usage.fact_type, usage.key) == ("nest.usage", "k")
    assert usage.data == {f"{owner}Id": owner, "uid": f"{owner}#1", "model": "m", **counts, "reasoning_tokens": 2}
    assert (nest.verify(machine.log), list(machine.log.correlate().terminals)) == ([], [answer.offset])
    with nest.Machine.resume(tmp_path / "run.jsonl") as resumed:
        assert resumed.log == machine.log


@pytest.mark.parametrize(
    ("base_url", "url", "field", "azure_key"),
    [
        ("https://api.openai.com/v1", "/v1/chat/completions", "max_completion_tokens", False),
        ("https://eu.api.openai.com/v1/", "/v1/chat/completions", "max_completion_tokens", False),
        ("https://api.openai.com.example/v1", "/v1/chat/completions", "max_tokens", False),
        ("https://r.openai.azure.com/openai/v1", "/openai/v1/chat/completions", "max_completion_tokens", True),
        (
            "https://r.cognitiveservices.azure.com/openai/v1",
            "/openai/v1/chat/completions",
            "max_completion_tokens",
            True,
        ),
        ("https://r.services.ai.azure.com/models", "/models/chat/completions", "max_tokens", True),
        *(
            (f"https://{host}/d{end}?api-version={version}", f"/d/chat/completions?api-version={version}", field, True)
            for host, end, version, field in [
                ("r.openai.azure.com", "/", "2024-10-21", "max_completion_tokens"),
                ("r.openai.azure.com", "/chat/completions", "preview", "max_completion_tokens"),
                ("r.openai.azure.com", "", "2024-08-01-preview", "max_tokens"),
                ("gateway.example", "", "2025-01-01-preview", "max_completion_tokens"),
            ]
        ),
    ],
)
def test_each_provider_is_asked_in_its_own_way(chat, monkeypatch, base_url, url, field, azure_key):
    requests = []
    nowhere = httpx.MockTransport(
        lambda request: requests.append(request) or httpx.Response(200, json=completion("{}"))
    )
    monkeypatch.setattr(httpx, "AsyncClient", partial(httpx.AsyncClient, transport=nowhere))
    for key in (KEY, "eyJ0.made.up"):
        assert answers(nest, chat(base_url=base_url, api_key=key), service())[0].fact_type == "done"
    with_key, with_token = requests
    assert with_key.url.raw_path.decode() == url
    assert [name for name in json.loads(with_key.content) if name.startswith("max_")] == [field]
    assert with_key.headers.get("api-key") == (KEY if azure_key else None)
    assert (with_token.headers["Authorization"], "api-key" in with_token.headers) == ("Bearer eyJ0.made.up", False)


def test_a_response_past_the_limit_is_a_failure(server, chat):
    server.replies(b" " * (17 << 20))
    assert "limit of 16 MiB" in reason(answers(nest, chat(), winding()))


@pytest.mark.parametrize("host", ["localhost", "127.0.0.2"])
def test_a_server_on_loopback_is_not_reached_through_a_proxy(server, chat, monkeypatch, host):
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    with socket.socket() as deaf:
        try:
            deaf.bind((host, 0))
        except OSError:
            pytest.skip(f"{host} is no address of this system")
        controller = chat(base_url=f"http://{host}:{deaf.getsockname()[1]}")
        assert ("ConnectError" in reason(answers(nest, controller, winding())), server.requests) == (True, [])


def test_a_dropped_or_refused_connection_is_a_failure(server, chat):
    server.script = lambda handler: handler.hang_up()
    assert "RemoteProtocolError" in reason(answers(nest, chat(), winding()))
    assert len(server.requests) == 1
    with socket.socket() as deaf:  # bound, so the port is ours, but not listening
        deaf.bind(("127.0.0.1", 0))
        controller = chat(base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert "ConnectError" in reason(answers(nest, controller, winding()))


def test_the_timeout_covers_a_response_that_trickles(server, chat):
    def trickle(handler):
        handler.send_response(200)
        handler.end_headers()
        while not server.closing.wait(0.01):
            handler.wfile.write(b" ")

    server.script = trickle
    assert reason(answers(nest, chat(timeout_ms=100), winding())) == "timeout after 100ms"


def test_max_in_flight_holds_across_machines_threads_and_loops(server, chat):
    pair, inside, counts = threading.Barrier(2, timeout=20), [], []

    def meet(handler):
        inside.append(handler)
        counts.append(len(inside))
        pair.wait()
        server.closing.wait(0.02)
        inside.remove(handler)
        handler.send(completion("{}"))

    def run(_):
        with nest.Machine(controllers=[controller]) as machine:
            return len(machine.settle([*service(), *(go(key=str(n)) for n in range(4))]).select(fact_type="done"))

    server.script, controller = meet, chat(max_in_flight=2)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(run, range(3))) == [4, 4, 4]
    assert max(counts) == 2


@pytest.mark.parametrize("handed_over", [False, True])
def test_a_cancelled_wait_loses_no_place(handed_over):
    async def scenario():
        turnstile = Turnstile(1)
        async with turnstile:
            waiter = asyncio.create_task(turnstile.__aenter__())
            await asyncio.sleep(0)
            if not handed_over:
                waiter.cancel()
        waiter.cancel()
        async with asyncio.timeout(20), turnstile:
            await asyncio.wait([waiter])
            return waiter.cancelled()

    assert asyncio.run(scenario())


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (401, {"error": {"message": f"bad key {KEY}"}}),
        (401, json.dumps({"detail": [KEY]}).replace("/", "\\/").encode()),
        (502, b"x" * 125 + KEY.encode() + b"x" * 500),
        (200, completion(f"you sent {KEY}")),
        (200, completion(json.dumps({"state": KEY, "grade": 1}).replace("/", "\\/"))),
        (200, completion(ANSWER, reasoning=KEY)),
        (200, completion(ANSWER, KEY)),
        (400, {"error": {"message": "upstream", "metadata": {"raw": json.dumps([KEY]).replace("/", "\\u002f")}}}),
    ],
    ids=range(8),
)
def test_an_echoed_credential_stays_off_the_log(server, chat, status, body):
    server.replies(body, status)
    controller = chat()
    assert "made-up" not in reason(answers(nest, controller, winding())) + repr(controller) + repr(controller.settings)


@pytest.mark.parametrize(("key", "words"), [(None, "NEST_API_KEY"), ("", "empty"), ("made-up\nkey", "has a space")])
def test_a_missing_or_malformed_credential_is_a_defect(server, chat, monkeypatch, key, words):
    monkeypatch.delenv("NEST_API_KEY", raising=False)
    with pytest.raises(nest.Defect, match=words) as raised:
        answers(nest, chat(api_key=key), winding())
    assert ("made-up" in str(raised.value), server.requests) == (False, [])


def test_a_server_that_needs_no_credential_is_sent_none(server, chat, monkeypatch):
    monkeypatch.setenv("NEST_API_KEY", KEY)
    answers(nest, chat(api_key=None, api_key_env=None), service())
    assert "Authorization" not in server.requests[0]["headers"]


@pytest.mark.parametrize(
    "setting",
    [
        {"base_url": ""},
        {"base_url": "127.0.0.1:1"},
        {"base_url": "http://127.0.0.1:port"},
        {"base_url": "http://me:made-up@127.0.0.1"},
        {"base_url": "http://127.0.0.1/?key=made-up"},
        {"api_key_env": KEY},
        {"base_url": "http://127.0.0.1/?api-version=1&key=made-up"},
        {"max_tokens": 0},
        {"retries": -1},
        {"retries": True},
        {"max_in_flight": None},
        {"claims": "service.request"},
        {"claims": ["other"]},
        {"instructions": "work"},
    ],
)
def test_a_bad_setting_is_refused_by_name_and_not_quoted(chat, setting):
    with pytest.raises(nest.NestError, match=next(iter(setting))) as raised:
        chat(**setting)
    assert "made-up" not in str(raised.value)


def test_a_record_configures_the_controller_and_its_pickle_holds_no_key(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MADE_UP_API_KEY", KEY + "\n")
    (tmp_path / "record.yaml").write_text(RECORD.format(url=server.url))
    pickled = pickle.dumps(nest.load_controller(tmp_path / "record.yaml"))
    controller = pickle.loads(pickled)
    assert KEY.encode() not in pickled
    assert (controller.id, controller.instructions) == ("controller.test", ["work"])
    assert answers(nest, controller, service())[0].fact_type == "done"
    (request,) = server.requests
    assert (request["path"], request["headers"]["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert [request["body"][name] for name in ("model", "max_tokens", "reasoning_effort")] == ["small", 99, "high"]


def test_a_record_reports_every_fault_and_has_no_default_endpoint(tmp_path):
    text = RECORD.replace("base_url: {url}/", f"api_key: {KEY}").replace("retries: 0", "retries: -1").format()
    (tmp_path / "record.yaml").write_text(text)
    with pytest.raises(nest.PipelineError) as raised:
        nest.load_controller(tmp_path / "record.yaml")
    found = [(each.path, each.line) for each in raised.value.diagnostics]
    assert found == [("model.base_url", 8), ("model.api_key", 11), ("budget.retries", 13)]
    assert KEY not in str(raised.value)
