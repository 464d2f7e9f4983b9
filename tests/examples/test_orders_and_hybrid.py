import os
import re
import runpy
from pathlib import Path

import pytest

from nest_fast import reference

EXAMPLES = Path(__file__).parents[2] / "examples"
REQUEST = {"request": "Хочу сайт: a site for a bakery"}


def assemble(nest, name, *others):
    pipeline = nest.load_pipeline(EXAMPLES / name)
    journals = ["knots[2].wind.collect[0].reduce"] if name == "hybrid" else []  # it appends, and never resets
    assert [warning.path for warning in pipeline.warnings] == journals
    host = nest.FunctionHost(runpy.run_path(str(EXAMPLES / name / "functions.py"))["FUNCTIONS"])
    return pipeline, nest.Machine(pipeline, controllers=[host, *others])


def test_orders_are_shipped_escalated_or_left_waiting(nest):
    pipeline, machine = assemble(nest, "orders")
    new = machine.feed(pipeline.read_facts(EXAMPLES / "orders" / "events.jsonl"))
    shipped = {each.key: each.data["result"]["carrier"] for each in new.select(fact_type="order.shipped")}
    escalated = {each.key: each.data["understanding"]["reason"] for each in new.select(fact_type="order.escalated")}
    assert shipped == {"A-1": "post", "A-2": "freight"}
    assert escalated == {"A-3": "we do not sell 'samovar'"}
    summary = nest.summarize(machine.log)
    assert (summary.waiting, summary.failures, summary.unfinished) == (1, 1, False)


def test_the_hybrid_figure_finishes_offline(nest):
    pipeline, machine = assemble(nest, "hybrid", nest.InferenceStub())
    new = machine.settle(pipeline.facts(REQUEST, key="bakery"))
    assert [each.payload["id"] for each in new.select(kind="sys.knot.defined")] == ["cell.q1", "cell.q2"]
    deltas = [delta for each in new.select(fact_type="inference.request") for delta in each.data["deltas"]]
    assert any(delta.startswith("[sibling] ") for delta in deltas)
    assert len(new.select(fact_type="journal.updated")) == len(new.select(fact_type="inference.response"))
    (brief,) = new.select(fact_type="brief.ready")
    assert [line[:3] for line in brief.data["result"]["brief"].splitlines()] == ["q1:", "q2:"]
    assert not nest.summarize(machine.log).unfinished
    assert not nest.verify(machine.log)


def test_the_hybrid_controller_record_loads():
    assert reference.load_controller(EXAMPLES / "hybrid" / "controller.yaml").settings.api_key_env is None


@pytest.mark.skipif("NEST_TEST_CHAT_URL" not in os.environ, reason="set NEST_TEST_CHAT_URL to a running model server")
@pytest.mark.parametrize("structured_output", [True, False])
def test_the_hybrid_figure_leaves_a_valid_log_whatever_a_real_model_says(nest, tmp_path, structured_output):
    chat = nest.ChatController(
        base_url=os.environ["NEST_TEST_CHAT_URL"],
        model=os.environ.get("NEST_TEST_CHAT_MODEL", "local"),
        api_key_env=None,
        max_tokens=160,
        max_in_flight=1,
        temperature=0,
        structured_output=structured_output,
    )
    text = (EXAMPLES / "hybrid" / "pipeline.yaml").read_text()
    if structured_output:  # take any grade, so that even a tiny model gets as far as the unfold
        text = re.sub(r"_grade: [0-9.]+", "_grade: 0", text)
    (tmp_path / "pipeline.yaml").write_text(text)
    pipeline = nest.load_pipeline(tmp_path / "pipeline.yaml", folder=EXAMPLES / "hybrid")
    with nest.Machine(pipeline, controllers=[chat], store=tmp_path / "run.jsonl") as machine:
        machine.settle(pipeline.facts({"request": "I want a site for my bakery, by May."}, key="bakery"))
    log = nest.read_log(tmp_path / "run.jsonl")
    assert not nest.verify(log)
    assert nest.summarize(log).unanswered == 0
    reasons = [each.data["reason"] for each in log.select(fact_type=("inference.failed", "service.failed"))]
    assert not [reason for reason in reasons if reason.startswith(("transport", "HTTP", "timeout"))], (
        "no model answered"
    )
