import gzip
import json
from pathlib import Path

import pytest

from tests.commands import EXAMPLES, FIRST_DAY, FLIGHTS, JOBS, calls, fact, jsonl, records, write_jobs

HYBRID = ("run", EXAMPLES / "hybrid", "--stub", "--functions", EXAMPLES / "hybrid" / "functions.py")
JOBS_RUN = ("run", "jobs.yaml", "--functions", "jobs.py")
PLAIN = ("--type-field", "event", "--key-field", "flight.id")
LANDED = fact("flight.arrived", {"delay": 4}, "UA1")


def types_of(lines):
    return [line["payload"].get("factType") for line in records(lines)]


def test_the_first_day_gives_one_log_on_standard_output_in_a_file_and_in_python(cli, nest):
    printed = cli("run", FLIGHTS, "--facts", FIRST_DAY)
    stored = cli("run", FLIGHTS, "--facts", FIRST_DAY, "--out", "run.jsonl")
    pipeline = nest.load_pipeline(FLIGHTS)
    machine = nest.Machine(pipeline)
    machine.feed(pipeline.read_facts(FIRST_DAY))

    assert (printed.status, stored.status, stored.out) == (0, 0, b"")
    assert printed.out == Path("run.jsonl").read_bytes() == machine.log.to_jsonl()
    assert (len(machine.log), types_of(printed.out).count("flight.completed")) == (4175, 831)
    assert "4,175 tuples" in stored.err and "831  flight.completed" in stored.err
    sidecar = json.loads(Path("run.meta.json").read_text())
    assert (sidecar["status"], sidecar["tuples"]) == ("settled", 4175)


def test_demo_prints_the_golden_log(cli):
    ended = cli("demo")
    log = records(ended.out)
    assert (ended.status, len(log)) == (0, 6)
    assert log[4]["payload"]["understanding"]["grade"] == 0.9999999999999999


def test_several_files_and_gzip_are_one_history(cli):
    lines = FIRST_DAY.read_bytes().splitlines(keepends=True)[:1500]
    Path("all").write_bytes(b"".join(lines))
    Path("a").write_bytes(b"".join(lines[:900]).rstrip())
    Path("b").write_bytes(gzip.compress(b"".join(lines[900:1200])))
    Path("c").write_bytes(b"".join(lines[1200:]))
    whole = cli("run", FLIGHTS, "--facts", "all")
    assert cli("run", FLIGHTS, "--facts", "a", "b", "--facts", "c") == whole


def test_files_saved_in_other_ways_give_the_same_log(cli):
    facts = [fact(f"flight.{name}", {"city": "Zürich"}, "é") for name in ("scheduled", "departed", "arrived")]
    Path("clean").write_bytes(jsonl(facts))
    shuffled = [
        {"payload": dict(reversed(each["payload"].items())), "key": "é", "kind": "domain.fact"} for each in facts
    ]
    lines = [json.dumps(each, ensure_ascii=False, separators=(" ,\t", " : ")) for each in shuffled]
    Path("odd").write_bytes(("\r\n " + "\r\n\t\r\n".join(lines)).encode("utf-8-sig"))
    Path("odd.yaml").write_bytes(FLIGHTS.read_text().replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    clean = cli("run", FLIGHTS, "--facts", "clean")
    assert "flight.completed" in types_of(clean.out)
    assert cli("run", "odd.yaml", "--facts", "odd") == clean


def test_plain_records_become_data_and_other_types_are_counted(cli):
    landed = {"event": "flight.arrived", "flight": {"id": 17}}
    Path("app.log").write_bytes(jsonl([{"event": "ping"}, landed, {"event": "ping"}, {"event": "\x1b[2J"}]))
    refused = cli("run", FLIGHTS, "--facts", "app.log", *PLAIN)
    assert (refused.status, refused.out) == (1, b"")
    assert "app.log, line 1" in refused.err and "--skip-undeclared" in refused.err

    ended = cli("run", FLIGHTS, "--facts", "app.log", *PLAIN, "--skip-undeclared")
    assert records(ended.out)[2:] == [{**fact("flight.arrived", landed, "17"), "offset": 2}]
    assert "2  ping" in ended.err and "1  \\x1b[2J" in ended.err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"event,flight_id,delay\nflight.arrived,UA1,4\n", "CSV"),
        (jsonl([LANDED]).decode().encode("utf-16"), "UTF-16"),
        (jsonl([{**LANDED, "offset": 7}]), "log"),
        (jsonl([{"event": "flight.arrived"}]), "--type-field"),
    ],
)
def test_a_file_that_is_not_facts_is_named_for_what_it_is(cli, content, cause):
    Path("given").write_bytes(content)
    ended = cli("run", FLIGHTS, "--facts", "given")
    assert (ended.status, ended.out) == (1, b"")
    assert "given, line 1" in ended.err and cause in ended.err


def test_an_empty_file_is_worth_a_warning(cli):
    Path("empty").touch()
    ended = cli("run", FLIGHTS, "--facts", "empty")
    assert (ended.status, len(records(ended.out))) == (0, 2) and "no facts" in ended.err


def test_a_bad_line_commits_nothing_and_replaces_nothing(cli, tmp_path):
    Path("bad").write_bytes(jsonl([LANDED]) + b"\n{oops\n")
    Path("old.jsonl").write_text("precious")
    for output in (["--out", "new.jsonl"], ["--out", "old.jsonl", "--overwrite"]):
        ended = cli("run", FLIGHTS, "--facts", "bad", *output)
        assert ended.status == 1 and "bad, line 3" in ended.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad", "old.jsonl"]
    assert Path("old.jsonl").read_text() == "precious"


def test_a_file_is_replaced_only_when_asked_and_never_if_it_is_an_input(cli):
    Path("old.jsonl").write_bytes(jsonl([LANDED]))
    for arguments, remedy in [
        (["--out", "old.jsonl"], "--overwrite"),
        (["--results", "flight.completed", "--results-out", "old.jsonl"], "--overwrite"),
        (["--facts", "old.jsonl", "--out", "./old.jsonl", "--overwrite"], "is an input"),
    ]:
        ended = cli("run", FLIGHTS, *arguments)
        assert ended.status == 1 and remedy in ended.err
        assert Path("old.jsonl").read_bytes() == jsonl([LANDED])
    assert cli("run", FLIGHTS, "--out", "old.jsonl", "--overwrite").status == 0
    assert len(records(Path("old.jsonl"))) == 2


def test_results_go_beside_the_log_or_instead_of_it(cli):
    results = ("run", FLIGHTS, "--facts", FIRST_DAY, "--results", "flight.completed", "--results", "flight.completed")
    alone = cli(*results)
    beside = cli(*results, "--out", "run.jsonl", "--results-out", "done.jsonl")
    assert types_of(alone.out) == ["flight.completed"] * 831
    assert (beside.out, Path("done.jsonl").read_bytes()) == (b"", alone.out)
    assert len(records(Path("run.jsonl"))) == 4175
    assert "0  flight.completed" in cli("run", FLIGHTS, "--results", "flight.completed").err


def test_inputs_are_facts_on_one_key_in_the_order_given(cli):
    ended = cli(
        "run", "--arrived", "-4", FLIGHTS, "--departed=a=b", "--input-json", "arrived=[1]", "--input", "scheduled="
    )
    facts = [line for line in records(ended.out) if line["kind"] == "domain.fact"][:4]
    assert [(each["key"], each["payload"]["factType"], each["payload"]["data"]["value"]) for each in facts] == [
        ("cli", "flight.arrived", "-4"),
        ("cli", "flight.departed", "a=b"),
        ("cli", "flight.arrived", [1]),
        ("cli", "flight.scheduled", ""),
    ]
    assert records(cli("run", FLIGHTS, "--key", "", "--arrived", "x").out)[2]["key"] == ""


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--arived", "x"], 2, "did you mean '--arrived'"),
        (["--fact", "x"], 2, "did you mean '--facts'"),
        (["--arrived"], 2, "needs a value"),
        (["--arrived", "--stub"], 2, "needs a value"),
        (["--key", "k"], 2, "--key"),
        (["--input-json", "arrived={"], 2, "not JSON"),
        (["--input-json", "arrived=NaN", "--out", "run.jsonl"], 1, "--arrived"),
        (["--facts", "-", "-"], 2, "only once"),
        (["--facts", "x", "--type-field", "event"], 2, "go together"),
        (["--resume"], 2, "--out"),
        (["--unanswered", "fail"], 2, "--resume"),
        (["--results", "t", "--out", "-"], 2, "same place"),
        (["--results", "t", "--results-out", "run.meta.json", "--out", "run.jsonl"], 2, "sidecar"),
        (["--results", "flight.complete"], 1, "did you mean 'flight.completed'"),
        (["--results-new"], 2, "need --results"),
        (["--integrator", "grading"], 2, "MODULE:FUNCTION"),
        (["--source", "x"], 2, "INPUT=FILE"),
        (["--source", "arived=x", "--key-field", "k"], 1, "did you mean 'arrived'"),
        (["--time-field", "t"], 2, "neither is given"),
        (["--out", ""], 2, "--out: the name is empty"),
        (["--facts", "x", "--type-field", "\udcff", "--key-field", "k"], 2, "not UTF-8"),
        (["--loop-limit", "0"], 2, "at least 1"),
        (["--facts", "missing.jsonl"], 1, "missing.jsonl: No such file"),
        (["--facts", "."], 1, "Is a directory"),
        (["--out", "nowhere/run.jsonl"], 1, "folder does not exist"),
        (["--out", "."], 1, "is a folder"),
        (["--out", "run.jsonl.gz"], 1, "not compressed"),
        (["--out", "run.jsonl", "--resume"], 1, "run.jsonl: there is no such log to resume; leave out --resume"),
        (["--functions", "missing.py"], 1, "no such file"),
        (["--functions", "missing"], 1, "cannot be imported"),
        (["--controller", "missing.yaml"], 1, "missing.yaml"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(cli, tmp_path, arguments, status, message):
    ended = cli("run", FLIGHTS, *arguments)
    assert (ended.status, ended.out) == (status, b"")
    assert message in ended.err
    assert not list(tmp_path.iterdir())


def test_a_pipeline_whose_intentions_nobody_answers_is_refused(cli):
    ended = cli("run", EXAMPLES / "hybrid", "--request", "x", "--out", "run.jsonl")
    assert ended.status == 1 and not Path("run.jsonl").exists()
    assert "inference.request" in ended.err and "Write a short brief" in ended.err and "--stub" in ended.err


def test_an_unfold_that_served_the_null_key_takes_no_other(cli):
    Path("one").write_bytes(jsonl([fact("request.received", {"text": "x"}, None)]))
    assert cli(*HYBRID, "--facts", "one", "--out", "run.jsonl").status == 0
    ended = cli(*HYBRID, "--request", "y", "--out", "run.jsonl", "--resume")
    assert ended.status == 1 and "--per-key" in ended.err


def test_an_unfold_serves_one_key(cli):
    assert cli(*HYBRID, "--request", "сайт", "--key", "a", "--out", "run.jsonl").status == 0
    before = Path("run.jsonl").read_bytes()
    Path("two").write_bytes(jsonl(fact("request.received", {"text": "x"}, key) for key in "ab"))
    for arguments in (["--facts", "two"], ["--request", "x", "--key", "b", "--out", "run.jsonl", "--resume"]):
        ended = cli(*HYBRID, *arguments)
        assert (ended.status, ended.out) == (1, b"")
        assert "unfold" in ended.err and "--per-key" in ended.err
    assert Path("run.jsonl").read_bytes() == before


@pytest.mark.parametrize("module", ["jobs.py", "services.jobs"])
def test_what_a_hosted_function_prints_is_not_among_the_tuples(cli, tmp_path, module):
    write_jobs(tmp_path, 0)
    Path("services").mkdir()
    for path in ("jobs.py", "services/jobs.py"):
        Path(path).write_text("import os\nprint('loading')\ndef work(_):\n    os.system('echo working')\n    return {}")
    ended = cli("run", "jobs.yaml", "--functions", module, "--job", "1")
    assert types_of(ended.out)[-1] == "job.done"
    assert "working" in ended.err


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("from os import getcwd as work", "no controller answers"),
        ("def work(): pass", "must take (scope)"),
        ("FUNCTIONS = [1]", "mapping"),
        ("\nraise KeyError('oops')", "line 2"),
        ("def work(:", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("import sys\ndef work(scope): sys.exit(0)", "sys.exit(0) ("),
    ],
)
def test_unusable_functions_are_refused(cli, tmp_path, source, message):
    write_jobs(tmp_path, 0)
    Path("jobs.py").write_text(source)
    ended = cli(*JOBS_RUN, "--job", "1")
    assert ended.status == 1 and message in ended.err


@pytest.mark.parametrize("output", [[], ["--out", "run.jsonl"]])
def test_a_defect_keeps_the_history(cli, tmp_path, output):
    write_jobs(tmp_path, 3)
    Path("trap-1").write_text("raise")
    ended = cli(*JOBS_RUN, "--facts", "jobs.jsonl", *output)
    assert ended.status == 1 and "defect" in ended.err and "a bug" in ended.err and "jobs.py, line" in ended.err
    assert types_of(Path("run.jsonl") if output else ended.out)[-4:] == [
        "job.done",
        "job.asked",
        None,
        "service.request",
    ]
    assert calls(tmp_path) == [0, 1]


def test_a_runaway_names_the_option_that_it_was_given(cli):
    again = {"id": "again", "on": "asked", "action": "emit", "writes": "job.asked"}
    knot = {**JOBS["knots"][0], "wind": {"collect": [{"as": "job", "match": "job.asked", "field": "triggeredBy"}]}}
    Path("loop.yaml").write_text(json.dumps({**JOBS, "knots": [knot], "descriptors": [again]}))
    Path("seed").write_bytes(jsonl([fact("job.asked", {"triggeredBy": 1}, "k")]))
    ended = cli("run", "loop.yaml", "--facts", "seed", "--loop-limit", "777")
    assert ended.status == 1 and "--loop-limit" in ended.err and "777" in ended.err


def test_validate_counts_the_units_or_lists_every_fault(cli):
    assert cli("validate", FLIGHTS) == (0, b"", "flights.completed is valid: 1 knot, 1 descriptor, 3 inputs\n")
    Path("bad.yaml").write_text(FLIGHTS.read_text().replace("title:", "titel:").replace("action: emit", "action: x"))
    ended = cli("validate", "bad.yaml")
    assert ended.status == 1 and "bad.yaml:2:1" in ended.err and "descriptors[0].action" in ended.err


def test_a_knot_that_needs_an_integrator_runs_only_once_one_is_chosen(cli):
    from nest_fast.authoring.demo import PIPELINE

    Path("demo.yaml").write_text(json.dumps(PIPELINE))
    Path("grading.py").write_text("def sure(texts):\n    return {'state': 'sure', 'grade': 1}\n")
    Path("events").write_bytes(jsonl([fact(PIPELINE["inputs"][0]["writes"], {"text": "Hello"}, "k")]))
    assert "'intent.understanding' depends on an integrator" in cli("validate", "demo.yaml").err
    assert "integrator" not in cli("validate", FLIGHTS).err
    run, batch = ("run", "demo.yaml", "--facts", "events"), ("batch", "demo.yaml", "--facts", "events", "--out", "runs")
    for command in (run, batch):
        ended = cli(*command)
        assert ended.status == 1 and "--integrator MODULE:FUNCTION" in ended.err and "--stub" in ended.err
    assert "has no function 'unsure'" in cli(*run, "--integrator", "grading.py:unsure").err
    assert cli(*run, "--stub").status == 0
    assert b'"state":"sure"' in cli(*run, "--integrator", "grading.py:sure").out
    assert cli(*batch, "--integrator", "grading:sure", "--workers", 1).status == 0
    assert b'"state":"sure"' in Path("runs/shard-0000.jsonl").read_bytes()


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", FLIGHTS, "--arrived", "x", "--key", "a", "--key", "b"],
        ["run", FLIGHTS, "--out", "a", "--out=b"],
        ["run", FLIGHTS, "--facts", "x", "--key-field", "k", "--type-field", "a", "--type-field", "b"],
        ["batch", FLIGHTS, "--facts", "x", "--out", "runs", "--shards", "1", "--shards", "2"],
        ["summary", "log", "--key", "a", "--key", "b"],
        ["show", "log", "--kind", "domain.fact", "--kind", "sys.knot.ready"],
        ["trace", "log", "--html", "a", "--html", "b"],
    ],
)
def test_an_option_that_takes_one_value_is_not_given_two(cli, arguments):
    ended = cli(*arguments)
    assert ended.status == 2 and "takes one value" in ended.err


def test_results_survive_a_defect(cli, tmp_path):
    write_jobs(tmp_path, 3)
    Path("trap-2").write_text("raise")
    ended = cli(*JOBS_RUN, "--facts", "jobs.jsonl", "--results", "job.done")
    assert (ended.status, types_of(ended.out)) == (1, ["job.done"] * 2)
    assert "stopped: " in ended.err and "settled" not in ended.err and "a bug" in ended.err
