"""Segments, and one key of a long log."""

import subprocess
import sys

from ruamel.yaml import YAML

import nest_fast as nest

from .figures import Figure
from .harness import over
from .workloads import FLIGHTS


def run_command(bench, events):
    document = bench.folder / "pipeline.yaml"
    YAML().dump(events.workload.document, document)
    return ["-m", "nest_fast", "run", document, "--facts", events.path, "--out"]


@over([FLIGHTS], target=True)
def test_size_and_time(bench, workload):
    events = bench.input(workload)
    command, each = [*run_command(bench, events), bench.out], {"count": events.count, "per": "fact"}
    plain = bench.process("one file", *command, **each)
    lines, size = hash(bench.out.read_bytes()), Figure("one file", bench.out.stat().st_size, "B")
    ours = bench.process("nest_fast", *command, "--segments", **each)
    assert hash(nest.read_log(bench.out).to_jsonl()) == lines
    bench.cost(f"{workload.name}: run --segments", ours, plain, at_most=2.5)
    folder = Figure("nest_fast", sum(path.stat().st_size for path in bench.out.iterdir()), "B")
    bench.cost(f"{workload.name}: the whole folder of segments", folder, size, at_most=0.1)


@over([FLIGHTS], target=True)
def test_one_key_on_ten_times_the_history(bench, workload):
    """The index is built by the first reading, which is timed apart."""
    whole = bench.input(workload)
    for form, options in (("one file", []), ("segments", ["--segments"])):
        figures, outputs = {}, {}
        for who, count in (("a tenth of the history", whole.count // 10), ("nest_fast", whole.count)):
            log = bench.folder / f"{form} {count}"
            command = [sys.executable, *run_command(bench, bench.input(workload, count)), log, *options]
            subprocess.run(command, check=True, capture_output=True)
            key = nest.read_log(log).select(kind="sys.knot.ready")[0].key
            first = bench.process(f"{who}, {form}, first", "-m", "nest_fast", "show", log, "--key", key, rounds=1)
            for name in ("show", "summary", "trace"):
                reading = ["-m", "nest_fast", name, log, "--key", key]
                figures.setdefault(name, []).append(bench.process(f"{who}, {form}, {name}", *reading).named(who))
                outputs.setdefault(name, set()).add(subprocess.check_output([sys.executable, *reading]))
        bench.note(f"{workload.name}, {form}: the first show --key, which builds the index", first.named("nest_fast"))
        for name, (short, long) in figures.items():
            assert len(outputs[name]) == 1
            bench.cost(f"{workload.name}, {form}: {name} --key", long, short, at_most=2)
