"""All that version 0.1 stored opens and resumes whole."""

import asyncio
import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from nest_fast.cli.main import main
from nest_fast.rules.envelope import fact
from tests.commands import records

STORED = Path(__file__).parent / "f3d6685"
LOGS = [path.relative_to(STORED) for path in sorted(STORED.glob("*/*.jsonl")) if path.parent.name != "orders"]
FUNCTIONS = runpy.run_path(str(STORED / "orders" / "functions.py"))["FUNCTIONS"]
PAYMENT = fact("payment.received", {"cents": 900}, "open")
ORDERS = ("orders/pipeline.yaml", "--functions", "orders/functions.py")


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    """Without extended attributes, as after a clone."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy", copy_function=shutil.copyfile))
    monkeypatch.setattr(sys, "path", sys.path[:])


@pytest.fixture
def pipeline(nest):
    return nest.load_pipeline("orders/pipeline.yaml")


@pytest.fixture
def shipped():
    """The idempotency key of each call of `ship`, by key."""
    return {}


@pytest.fixture
def controllers(nest, shipped):
    def ship(scope, intention):
        assert intention.key not in shipped
        shipped[intention.key] = intention.idempotency_key
        return FUNCTIONS["ship"](scope, intention)

    return [nest.FunctionHost({**FUNCTIONS, "ship": ship})]


def whole_lines(path):
    text = (STORED / path).read_bytes()
    return text[: text.rindex(b"\n") + 1]


def identity(log):
    return json.loads(log.with_suffix(".meta.json").read_text())["logId"]


@pytest.mark.parametrize("path", LOGS, ids=str)
def test_a_log_reads_and_verifies(nest, path):
    log = nest.read_log(path)
    assert (log.to_jsonl(), nest.verify(log), nest.summarize(log).tuples) == (whole_lines(path), [], len(log))


@pytest.mark.parametrize("with_pipeline", [True, False])
@pytest.mark.parametrize("path", LOGS, ids=str)
def test_a_log_resumes_with_its_lines_and_identity(nest, pipeline, controllers, shipped, path, with_pipeline):
    for _ in range(2):
        with nest.Machine.resume(path, pipeline if with_pipeline else None, controllers=controllers) as machine:
            assert machine.recovery.identity_kept
        assert path.read_bytes().startswith(whole_lines(path))
        gained = [each["payload"]["factType"] for each in records(path.read_bytes()[len(whole_lines(path)) :])]
        assert gained == (["nest.failed"] if path.parent.name == "stopped" else [])
        assert (identity(path), shipped, nest.verify(nest.read_log(path))) == (identity(STORED / path), {}, [])


def test_a_crashed_call_is_repeated_with_its_idempotency_key(nest, pipeline, controllers, shipped):
    with nest.Machine.resume("crashed/run.jsonl", pipeline, controllers=controllers, unanswered="discharge") as machine:
        assert shipped == {"doubt": Path("crashed/idempotency-key.txt").read_text().strip()}
        assert Path(machine.recovery.set_aside).read_bytes() == b'{"kind":"domain.fact","key":"cut","payl'
        machine.settle([PAYMENT])
        assert [each.key for each in machine.log.select(fact_type="order.shipped")] == ["doubt", "open"]


def test_a_stopped_log_goes_on_for_its_other_keys(nest, pipeline, controllers):
    with nest.Machine.resume("stopped/run.jsonl", pipeline, controllers=controllers) as machine:
        machine.settle([PAYMENT])
        assert [each.key for each in machine.log.select(fact_type="nest.failed")] == ["deep"]
        assert [each.key for each in machine.log.select(fact_type="order.shipped")] == ["open"]


def test_a_session_carries_on_the_logs_of_its_keys(nest, pipeline, controllers, shipped):
    async def serve():
        async with nest.Session.per_key(pipeline, "per-key", controllers=controllers) as session:
            await session.submit({"payment": 900}, key="open")
            await session.submit({"payment": 900}, key="Zoë/7")

    asyncio.run(serve())
    logs = sorted(Path("per-key").glob("*.jsonl"))
    assert (list(shipped), logs) == (["open"], [path for path in LOGS if path.parent.name == "per-key"])
    for path in logs:
        assert path.read_bytes().startswith(whole_lines(path)) and path.read_bytes() != whole_lines(path)
        assert len(nest.read_log(path).select(fact_type="order.shipped")) == 1


def test_the_command_of_a_finished_run_feeds_nothing_again(core_name):
    arguments = ["run", *ORDERS, "--facts", "orders/events.jsonl", "--out", "closed/run.jsonl", "--resume"]
    assert main([*arguments, "--engine", core_name]) == 0
    assert Path("closed/run.jsonl").read_bytes() == whole_lines("closed/run.jsonl")


@pytest.mark.parametrize("interrupted", [False, True])
def test_the_command_of_a_batch_finishes_it(core_name, interrupted, capfd):
    if interrupted:
        Path("batch/.batch/done-0001.json").unlink()
        Path("batch/results/shard-0001.jsonl").unlink()
        Path("batch/shard-0001.jsonl").write_bytes(b"".join(whole_lines("batch/shard-0001.jsonl").splitlines(True)[:7]))
    arguments = ["batch", *ORDERS, "--facts", "orders/events.jsonl", "--out", "batch", "--shards", "2"]
    assert main([*arguments, "--results", "order.shipped", "--engine", core_name]) == 0
    resumed = [line for line in capfd.readouterr().err.splitlines() if line.startswith("resumed")]
    assert resumed == ["resumed 1 log: shard-0001.jsonl"] * interrupted
    for stored in STORED.glob("batch/**/shard-*.jsonl"):
        assert stored.relative_to(STORED).read_bytes() == stored.read_bytes()
