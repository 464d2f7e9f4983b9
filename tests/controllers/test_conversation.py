"""A chat of many turns, through a server that is sometimes busy and once down."""

import json
from random import Random

from tests.controllers.chat_server import KEY, completion
from tests.runtime.figures import in_a_loop

CHAT = {
    "pipeline": "chat",
    "inputs": [{"id": "message", "writes": "message.sent", "field": "text"}],
    "knots": [
        {
            "id": "understood",
            "strategy": "semantic_evaluator",
            "wind": {
                "collect": [{"as": "said", "match": "message.sent", "field": "text", "reduce": "append"}],
                "integrate": "through_world",
                "reset": "never",
            },
            "condition": {"evaluate_understanding": True, "questions": ["What is asked?"], "threshold_grade": 0.5},
        }
    ],
    "descriptors": [
        {
            "id": "reply",
            "on": "understood",
            "action": "operator",
            "fires": "every",
            "service": {"instruction": "Reply.", "emit": {"writes": "reply.given"}},
        }
    ],
}


@in_a_loop
async def test_each_turn_gets_its_reply_and_an_outage_costs_none(nest, server, monkeypatch):
    monkeypatch.setattr("nest_fast.controllers.chat.FIRST_PAUSE_SECONDS", 0.001)
    random, statuses, down = Random(1), [], set()

    def model(handler):
        """It answers with the latest turn that it is shown, and never fails thrice in a row unless it is down."""
        prompt = server.requests[-1]["body"]["messages"][-1]["content"]
        step = "wind" if "DELTAS" in prompt else "reply"
        flaky = random.choice([200, 200, 429, 500]) if 200 in statuses[-2:] else 200
        statuses.append(503 if step in down else flaky)
        turn = prompt[prompt.rindex("turn ") :][:7]
        handler.send(completion(json.dumps({"state": turn, "grade": 1})), statuses[-1], **{"Retry-After": 0})

    server.script = model
    controller = nest.ChatController(base_url=server.url, model="m", api_key=KEY)
    machine = nest.Machine(nest.load_pipeline(CHAT), controllers=[controller])
    async with nest.Session(machine) as session:
        for turn in range(30):
            down.update({10: ["wind"], 20: ["reply"]}.get(turn, []))
            outcome = await session.submit({"message": f"turn {turn:02}"}, key="chat")
            if down:
                assert [each.unit for each in outcome.failed] == ["understood" if "wind" in down else "reply"]
                assert (await session.retry("chat")).failed
                down.clear()
                outcome = await session.retry("chat")
            replies = [each.data["result"]["state"] for each in outcome.select(fact_type="reply.given")]
            assert (replies, outcome.failed, outcome.stalled) == ([f"turn {turn:02}"], [], [])
    assert {429, 500} < set(statuses)
    assert not nest.verify(machine.log) and not nest.summarize(machine.log).unfinished
