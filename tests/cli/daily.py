"""What the tests of daily runs share."""

from pathlib import Path

from tests.commands import fact, jsonl, records


def jobs(*numbers, key=None):
    return [fact("job.asked", {"job": number, "note": "x"}, key or f"k{number % 5}") for number in numbers]


def save(name, facts):
    Path(name).write_bytes(jsonl(facts))


class Daily:
    """One log, or one folder of shards, which is given sources again and again."""

    def __init__(self, cli, command):
        self.cli, self.command = cli, command
        self.out = Path("run.jsonl" if command == "run" else "runs")

    def __call__(self, *files, options=(), status=0):
        layout = ["--shards", 3] if self.command == "batch" else []
        resume = ["--resume"] if self.out.exists() else []
        sources = ["--facts", *files] if files else []
        arguments = ("jobs.yaml", "--functions", "jobs.py", "--no-sync", "--out", self.out, *layout, *resume)
        ended = self.cli(self.command, *arguments, *sources, *options)
        assert ended.status == status, ended.err
        return ended.err

    def logs(self):
        return [self.out] if self.command == "run" else sorted(self.out.glob("*.jsonl"))

    def facts(self):
        tuples = (each for log in self.logs() for each in records(log))
        return [each for each in tuples if each["payload"].get("factType") == "job.asked"]

    def fed(self):
        return sorted(each["payload"]["data"]["job"] for each in self.facts())

    def stopped_at(self, job, *files, options=()):
        Path(f"trap-{job}").write_text("raise")
        self(*files, options=options, status=1)


def own_keys(*numbers):
    """Each calls `work`, which a bind does once for each key."""
    return [each for number in numbers for each in jobs(number, key=f"own{number}")]
