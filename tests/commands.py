"""What the tests of commands, batches and docs share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
FLIGHTS = EXAMPLES / "flights" / "pipeline.yaml"
FIRST_DAY = EXAMPLES / "flights" / "events.jsonl"
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT)}

# One service call for each key's job.
JOBS = {
    "pipeline": "jobs",
    "inputs": [{"id": "job", "writes": "job.asked", "field": "job", "lists": "each"}],
    "knots": [
        {
            "id": "asked",
            "strategy": "deterministic",
            "wind": {"collect": [{"as": "job", "match": "job.asked", "field": "job"}]},
            "condition": "job != null",
        }
    ],
    "descriptors": [
        {
            "id": "work",
            "on": "asked",
            "on_as": "asked",
            "action": "operator",
            "service": {"instruction": "work", "emit": {"writes": "job.done"}},
        }
    ],
}

# The functions of JOBS. Every call is noted, and a file named for a job makes its call go wrong once.
JOB_FUNCTIONS = """
import os, signal, time
from pathlib import Path

HERE = Path(__file__).parent

def work(scope):
    job = scope["asked"]["job"]
    with open(HERE / "calls", "a") as calls:
        print(job, file=calls)
    if (trap := HERE / f"trap-{job}").exists():
        mishap = trap.read_text()
        trap.unlink()
        if mishap == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if mishap == "exit":
            raise SystemExit(0)
        if mishap == "refuse":
            from nest_fast import ServiceError
            raise ServiceError("not today")
        if mishap == "hang":
            time.sleep(600)
        raise ValueError("a bug")
    return {"job": job}
"""


def fact(fact_type, data, key):
    return {"kind": "domain.fact", "key": key, "payload": {"factType": fact_type, "data": data}}


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def records(lines):
    return [json.loads(line) for line in (lines.read_bytes() if isinstance(lines, Path) else lines).splitlines()]


def write_jobs(folder, count):
    """jobs.yaml, jobs.py and jobs.jsonl."""
    (folder / "jobs.yaml").write_text(json.dumps(JOBS))
    (folder / "jobs.py").write_text(JOB_FUNCTIONS)
    (folder / "jobs.jsonl").write_bytes(jsonl(fact("job.asked", {"job": job}, f"k{job}") for job in range(count)))


def logs(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.jsonl")}


def calls(folder):
    path = folder / "calls"
    return sorted(map(int, path.read_text().split())) if path.exists() else []


def start(*arguments, **options):
    """`nest-fast` as a process of its own."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([sys.executable, "-m", "nest_fast", *map(str, arguments)], env=ENVIRONMENT, **streams)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
