import json
from pathlib import Path

import pytest

from tests.commands import FIRST_DAY, FLIGHTS, JOBS, calls, fact, jsonl, records, write_jobs

RESUME = ("--out", "run.jsonl", "--resume")
JOBS_RUN = ("run", "jobs.yaml", "--functions", "jobs.py", "--facts", "jobs.jsonl")


@pytest.fixture
def unbroken(cli):
    """The log of the file `all`, whose parts are `a` and `b`."""
    lines = FIRST_DAY.read_bytes().splitlines(keepends=True)[:1100]
    for name, part in {"all": lines, "a": lines[:950], "b": lines[950:]}.items():
        Path(name).write_bytes(b"".join(part))
    return cli("run", FLIGHTS, "--facts", "all").out


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.93, 0.999, 1])
def test_the_same_command_finishes_a_cut_log(cli, unbroken, kept):
    Path("run.jsonl").write_bytes(unbroken[: int(len(unbroken) * kept)])
    assert cli("run", FLIGHTS, "--facts", "all", *RESUME).status == 0
    assert Path("run.jsonl").read_bytes() == unbroken


@pytest.mark.parametrize("more", ["b", "all"])
def test_a_new_file_or_a_grown_one_carries_the_log_on(cli, unbroken, more):
    cli("run", FLIGHTS, "--facts", "a", "--out", "run.jsonl")
    ended = cli("run", FLIGHTS, "--facts", more, *RESUME)
    assert Path("run.jsonl").read_bytes() == unbroken
    assert ("passed over 950 facts" in ended.err) == (more == "all")


def test_a_partial_match_is_left_to_the_user(cli, unbroken):
    Path("part").write_bytes(b"".join(Path("b").read_bytes().splitlines(keepends=True)[:40]))
    Path("both").write_bytes(Path("a").read_bytes() + Path("part").read_bytes())
    cli("run", FLIGHTS, "--facts", "both", "--out", "run.jsonl")
    before = Path("run.jsonl").read_bytes()
    for facts, remedy in [("b", "--skip 40"), ("a", "--skip 950")]:
        ended = cli("run", FLIGHTS, "--facts", facts, *RESUME)
        assert ended.status == 1 and remedy in ended.err
        assert Path("run.jsonl").read_bytes() == before
        assert json.loads(Path("run.meta.json").read_text())["status"] == "settled"
    assert cli("run", FLIGHTS, "--facts", "b", *RESUME, "--skip", "40").status == 0
    assert Path("run.jsonl").read_bytes() == unbroken


@pytest.mark.parametrize("kept", [0, 0.5, 1])
def test_the_same_command_does_not_feed_its_values_twice(cli, unbroken, kept):
    command = ("run", FLIGHTS, "--arrived", "yes", "--departed", "no", "--facts", "all")
    whole = cli(*command).out
    Path("run.jsonl").write_bytes(whole[: int(len(whole) * kept)])
    assert cli(*command, *RESUME).status == 0
    assert Path("run.jsonl").read_bytes() == whole


def test_a_value_whose_run_was_stopped_is_not_taken_for_a_new_one(cli, tmp_path):
    write_jobs(tmp_path, 0)
    first, second = (("run", "jobs.yaml", "--functions", "jobs.py", "--job", job, "--key", job) for job in "12")
    Path("trap-1").write_text("raise")
    Path("trap-2").write_text("raise")
    assert cli(*first, "--out", "run.jsonl").status == 1
    assert "1  job.asked" in cli(*first, *RESUME).err

    assert cli(*second, *RESUME).status == 1
    assert "2  job.asked" in cli(*second, *RESUME).err
    assert "3  job.asked" in cli(*second, *RESUME).err


def test_a_new_value_does_not_hide_facts_that_were_fed(cli, unbroken):
    Path("run.jsonl").write_bytes(unbroken)
    cli("run", FLIGHTS, "--arrived", "yes", "--facts", "all", *RESUME)
    assert len(records(Path("run.jsonl"))) == len(records(unbroken)) + 1


def test_values_alone_on_a_whole_log_are_new(cli):
    cli("run", FLIGHTS, "--arrived", "yes", "--out", "run.jsonl")
    cli("run", FLIGHTS, "--arrived", "yes", *RESUME)
    assert len(records(Path("run.jsonl"))) == 4


def test_a_changed_pipeline_is_refused(cli, unbroken):
    Path("run.jsonl").write_bytes(unbroken)
    Path("changed.yaml").write_text(FLIGHTS.read_text().replace("as: plan,", "as: plan, field: time,"))
    ended = cli("run", "changed.yaml", *RESUME)
    assert ended.status == 1 and "flight.whole" in ended.err
    assert Path("run.jsonl").read_bytes() == unbroken


@pytest.mark.parametrize(
    ("policy", "called", "said"),
    [
        ("keep", [0, 1, 2], "1 intention left unanswered"),
        ("fail", [0, 1, 2], "1 failure"),
        ("discharge", [0, 1, 1, 2], "3  job.done"),
    ],
)
def test_an_effect_is_repeated_only_on_request(cli, tmp_path, policy, called, said):
    write_jobs(tmp_path, 3)
    Path("trap-1").write_text("raise")
    assert cli(*JOBS_RUN, "--out", "run.jsonl").status == 1
    ended = cli(*JOBS_RUN, *RESUME, "--unanswered", policy)
    assert (ended.status, calls(tmp_path)) == (0, called)
    assert "'work#2' on key 'k1'" in ended.err and said in ended.err


def test_published_facts_of_an_input_type_are_not_taken_for_fed_ones(cli, tmp_path):
    write_jobs(tmp_path, 0)
    echo = {"id": "echo", "on": "asked", "action": "emit", "writes": "job.done"}
    inputs = [*JOBS["inputs"], {"id": "done", "writes": "job.done"}]
    Path("jobs.yaml").write_text(json.dumps({**JOBS, "inputs": inputs, "descriptors": [*JOBS["descriptors"], echo]}))
    lookalike = {"triggeredBy": ["asked"], "understanding": {"job": 1}}
    history = [fact("job.asked", {"job": 1}, "k"), fact("job.done", lookalike, "k"), fact("job.asked", {"job": 2}, "j")]
    for length in (1, 2, 3):
        Path("jobs.jsonl").write_bytes(jsonl(history[:length]))
        assert cli(*JOBS_RUN, *(RESUME if length > 1 else RESUME[:2])).status == 0
    assert Path("run.jsonl").read_bytes() == cli(*JOBS_RUN).out
