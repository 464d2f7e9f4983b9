"""`--upgrade`, and what `validate` says of an upgrade or a controller record."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from nest_fast.batch import workers
from tests.commands import jsonl
from tests.upgrades.figures import ADDRESSED, CHARGE, PAID, V1, V2, bind, document, facts

FUNCTIONS = """
def charge(scope, intention):
    return note("charge", intention)

def ship(scope, intention):
    return note("ship", intention)

def note(name, intention):
    with open("called", "a") as file:
        print(name, intention.key, file=file)
    return {}
"""
RENAMED = document([PAID], [{**CHARGE, "id": "bill"}])
LAYOUTS = [("run",), ("run", "--segments"), ("batch", "--shards", 3), ("batch", "--per-key")]


@pytest.fixture(params=LAYOUTS, ids=str)
def give(request, monkeypatch, cli):
    command, *layout = request.param
    monkeypatch.setattr(workers, "LocalWorkers", lambda _: ThreadPoolExecutor(1))
    Path("services.py").write_text(FUNCTIONS)

    def give(written, fed, *more):
        Path("p.yaml").write_text(json.dumps(written))
        Path("today.jsonl").write_bytes(jsonl([each for some in fed for each in some]))
        arguments = ("--facts", "today.jsonl", "--out", "out", "--functions", "services.py")
        return cli(command, "p.yaml", *arguments, *layout, *["--resume"] * Path("out").exists(), *more)

    return give


def called():
    return sorted(Path("called").read_text().splitlines())


def stored():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and "out" in path.parts[0]}


def test_a_daily_job_goes_on_under_a_changed_pipeline(give):
    assert give(V1, [facts("open", "order"), facts("paid", "order", "payment"), facts("idle", "order")]).status == 0
    today = [facts("open", "payment"), facts("paid", "check", "order", "payment"), facts("new", "order", "payment")]
    refused = give(V2, today)
    assert (refused.status, "--upgrade" in refused.err) == (1, True)
    for _ in range(2):
        assert give(V2, today, "--upgrade").status == 0
        assert called() == ["charge open", "charge paid"]
    assert give(V2, [facts("new", "check"), facts("idle", "payment")]).status == 0
    assert called() == ["charge idle", "charge new", "charge open", "charge paid"]


def test_a_risk_in_one_log_leaves_every_log_as_it_was(give, cli):
    give(V1, [facts("paid", "order", "payment"), *(facts(key, "order") for key in "abcdef")])
    before = stored()
    refused = give(RENAMED, [facts("a", "payment")], "--upgrade")
    assert (refused.status, "--upgrade force" in refused.err, stored()) == (1, True, before)
    told = cli("validate", "p.yaml", "--against", "out")
    assert (told.status, "'charge', which has fired on 1 open key" in told.err) == (1, True)
    assert give(RENAMED, [facts("a", "payment")], "--upgrade", "force").status == 0
    assert "needs no upgrade" in cli("validate", "p.yaml", "--against", "out").err


def test_a_function_that_only_open_work_names_is_still_hosted(give, cli):
    give(document([PAID, ADDRESSED], [bind("act", "paid", "ship", "done", "addressed")]), [facts("old", "address")])
    second = document([PAID, ADDRESSED], [bind("act", "paid", "charge", "done")])
    Path("v2.yaml").write_text(json.dumps(second))
    told = cli("validate", "v2.yaml", "--against", "out")
    assert (told.status, "keep the function for 'ship'" in told.err) == (0, True)
    assert give(second, [facts("new", "order", "payment")], "--upgrade").status == 0
    assert give(second, [facts("old", "order", "payment")]).status == 0
    assert called() == ["charge new", "ship old"]


def test_validate_reads_a_log_that_a_machine_holds(cli, nest):
    Path("v2.yaml").write_text(json.dumps(V2))
    with nest.Machine(nest.load_pipeline(V1), store="run.jsonl") as machine:
        machine.feed([*facts("a", "order"), *facts("b", "order")])
        told = cli("validate", "v2.yaml", "--against", "run.jsonl")
    assert told.status == 0
    for words in ("descriptor 'tell' is new", "knot 'paid' changes", "keeps an earlier definition on 2 keys"):
        assert words in told.err


def test_validate_checks_a_controller_record(cli):
    Path("p.yaml").write_text(json.dumps(V1))
    record = "id: local\nmodel: {name: m, base_url: 'http://localhost:1/v1'}\n"
    Path("good.yaml").write_text(record)
    Path("bad.yaml").write_text(record + "budget: {max_token: 3}")
    for before in ((), ("p.yaml", "--controller")):
        good, bad = (cli("validate", *before, record) for record in ("good.yaml", "bad.yaml"))
        assert (good.status, "valid controller record" in good.err) == (0, True)
        assert (bad.status, "bad.yaml:3" in bad.err, "max_tokens" in bad.err) == (1, True, True)


def test_a_log_whose_start_is_archived_is_judged_by_all_its_open_work(cli, nest):
    Path("renamed.yaml").write_text(json.dumps(RENAMED))
    Path("v2.yaml").write_text(json.dumps(V2))
    with nest.Machine(nest.load_pipeline(V1), store="log", segment_bytes=2000) as machine:
        machine.feed([*facts("paid", "order", "payment"), *facts("open", "order")])
        for number in range(60):
            machine.feed(facts(str(number), "address"))
        machine.archive("old")
        machine.feed(facts("later", "order"))
        assert nest.read_log("log").start > 8
        assert "has fired on 1 open key" in cli("validate", "renamed.yaml", "--against", "log").err
        assert "keeps an earlier definition on 2 keys" in cli("validate", "v2.yaml", "--against", "log").err
    with pytest.raises(nest.Defect, match="has fired on 1 open key"):
        nest.Machine.resume("log", nest.load_pipeline(RENAMED), upgrade=True)
    nest.Machine.resume("log", nest.load_pipeline(V2), upgrade=True).close()
    with nest.Machine.resume("log", nest.load_pipeline(V2)) as machine:
        new = machine.feed([*facts("open", "payment"), *facts("paid", "order", "payment", "check")])
    assert [each.key for each in new.select(fact_type="service.request")] == ["open"]
