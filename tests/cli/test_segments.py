"""`--segments` for `run` and `batch`."""

from pathlib import Path

import pytest

from tests.commands import calls, fact, jsonl, write_jobs

JOBS = ["jobs.yaml", "--functions", "jobs.py", "--facts", "jobs.jsonl"]


@pytest.mark.parametrize("converted", [False, True])
def test_daily_commands_pass_over_what_was_fed(daily, cli, nest, tmp_path, converted):
    command = ["run"] if daily.command == "run" else ["batch", "--shards", 2]
    write_jobs(tmp_path, 6)
    assert cli(*command, *JOBS, "--out", "out", *["--segment-bytes", 500] * (not converted)).status == 0
    assert "passed over" in cli(*command, *JOBS, "--out", "out", "--resume", "--segments").err
    Path("jobs.jsonl").write_bytes(jsonl([fact("job.asked", {"job": job}, f"k{job}") for job in range(9)]))
    ended = cli(*command, *JOBS, "--out", "out", "--resume", "--results", "job.done", "--results-out", "done.jsonl")
    assert (ended.status, calls(tmp_path), len(Path("done.jsonl").read_bytes().splitlines())) == (0, [*range(9)], 9)
    assert len(list(Path("out").rglob("format"))) == len(list(Path("out").rglob("sources"))) == len(command) // 2 + 1
    assert len(cli("show", "out", "--type", "job.done").out.splitlines()) == 9
    assert cli("verify", "out").status == 0


def test_a_folder_is_a_source_and_is_overwritten_only_when_asked(cli, nest, tmp_path):
    write_jobs(tmp_path, 6)
    lines = cli("run", *JOBS).out
    cli("run", *JOBS, "--out", "out")
    for options in (["--segment-bytes", 500], []):
        assert cli("run", *JOBS, "--out", "out", *options).status != 0
        assert cli("run", *JOBS, "--out", "out", "--overwrite", *options).status == 0
        assert (nest.read_log("out").to_jsonl(), Path("out/sources").exists()) == (lines, True)
    assert cli("run", *JOBS[:-1], "out").out == lines
    for clash in ([*JOBS[:-1], "out"], [*JOBS, "--results", "job.done", "--results-out", "out/done.jsonl"]):
        assert "cannot be an input or an output" in cli("run", *clash, "--out", "out", "--overwrite").err
    assert "needs --out" in cli("run", *JOBS, "--segments").err
