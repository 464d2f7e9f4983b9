"""Runs the main job with the nest-fast installed beside this Python, in an empty folder and with no compiler."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

FLIGHTS = Path(__file__).resolve().parents[1] / "examples" / "flights"
JOB = (FLIGHTS / "pipeline.yaml", "--facts", FLIGHTS / "events.jsonl")


def check(folder: Path) -> None:
    def run(*command: str | Path) -> str:
        only_ours = {"PATH": str(Path(sys.executable).parent)}
        return subprocess.check_output(command, cwd=folder, env=only_ours, text=True)

    core = run("python", "-c", "import nest_fast._core as core; print(core.__file__)")
    assert "site-packages" in core, core

    run(
        "nest-fast",
        "run",
        *JOB,
        "--out",
        "run.jsonl",
        "--results",
        "flight.completed",
        "--results-out",
        "results.jsonl",
    )
    run("nest-fast", "run", *JOB, "--out", "reference.jsonl", "--engine", "reference")
    assert (folder / "run.jsonl").read_bytes() == (folder / "reference.jsonl").read_bytes()
    results = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    assert len(results) == (FLIGHTS / "events.jsonl").read_text().count('"flight.arrived"')

    run("nest-fast", "run", *JOB, "--out", "segments", "--segments")
    run("nest-fast", "batch", *JOB, "--out", "shards", "--shards", "2")
    for log in "run.jsonl", "segments", "shards":
        run("nest-fast", "verify", log)
    run("nest-fast", "trace", "run.jsonl", "--html", "trace.html")
    print(run("nest-fast", "--version").strip(), f"joined {len(results)} flights with", core.strip())


with tempfile.TemporaryDirectory() as scratch:
    check(Path(scratch))
