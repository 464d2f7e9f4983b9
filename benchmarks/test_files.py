"""Log files, and the readings."""

from collections import namedtuple
from functools import partial

import nest_fast as nest

from .figures import Figure
from .harness import MOST_DICTS, over, peer, same_lines
from .peers import floor
from .workloads import HOSTED, JOINS, THROUGH_WORLD

Both = namedtuple("Both", "read write")


def log_and_file(bench, workload, most):
    events = bench.input(workload, most)
    log, path = events.log(), bench.folder / "log.jsonl"
    log.write(path)
    events.path.unlink()
    return log, path


@over(JOINS, target=True)
def test_read_and_write(bench, workload):
    """Each contestant reads the log into its own form, and must write the same lines from it. So must the machine."""
    made, path = log_and_file(bench, workload, bench.sized(workload.usual) // 4)  # 100 MB, for the slow peers' sake
    size = path.stat().st_size

    def there_and_back(who, read, write):
        reading, held = bench.time(who, partial(read, path), size, "byte")
        writing, _ = bench.time(f"{who}, writing", partial(write, held, bench.out), size, "byte")
        assert same_lines(bench.out, path)
        return Both(reading, writing.named(who))

    def by_peer(who, name, **options):
        if module := peer(name):
            return there_and_back(who, partial(module.read, **options), module.write)
        return Both(Figure(who, None), Figure(who, None))

    ours = there_and_back("nest_fast", nest.read_log, lambda log, out: log.write(out))
    afresh, _ = bench.time("nest_fast, as the machine made it", partial(made.write, bench.out), size, "byte")
    assert same_lines(bench.out, path)
    msgspec, duckdb = by_peer("msgspec", "msgspec"), by_peer("DuckDB", "duckdb")
    raw = by_peer("msgspec, raw payloads", "msgspec", raw=True)
    reading, _ = bench.time("floor", partial(floor.read, path), size, "byte")
    writing, _ = bench.time("floor, writing", partial(floor.write, bench.out, size), size, "byte")

    work, afresh = f"{workload.name}: log.write", afresh.named("nest_fast")
    bench.beside(f"{workload.name}: read_log", ours.read, [msgspec.read, duckdb.read, raw.read], at_least=2.5)
    bench.speed(f"{workload.name}: read_log", ours.read, reading)
    bench.beside(work, afresh, [msgspec.write, duckdb.write], at_least=2)
    # Raw payloads are text that is already spelled, which only a log read from a file has. So they set no target.
    for copier in (raw.write, writing.named("floor")):
        bench.speed(work, afresh, copier)
    bench.speed(f"{workload.name}: log.write after read_log", ours.write, raw.write)


@over([*JOINS[:3], HOSTED, THROUGH_WORLD], target=True)
def test_readings(bench, workload):
    made, path = log_and_file(bench, workload, MOST_DICTS)
    reading, log = bench.time("read_log", partial(nest.read_log, path))
    for name in ("summarize", "verify", "growth", "digest"):
        read = getattr(nest, name)
        figure, found = bench.time(name, partial(read, log))
        assert found == read(made)
        bench.cost(f"{workload.name}: {name}", figure, reading, at_most=2)
    assert nest.verify(log) == []


@over([JOINS[0], HOSTED])
def test_resume(bench, workload):
    events = bench.input(workload, MOST_DICTS)
    path = bench.folder / "stored.jsonl"
    with events.machine(store=path, sync=False) as machine:
        stored = events.feed(machine)

    def resume():
        with nest.Machine.resume(path, events.pipeline()) as resumed:
            return resumed.log

    ours, log = bench.time("nest_fast", resume)
    assert log == stored
    reading, _ = bench.time("read_log", partial(nest.read_log, path))
    bench.cost(f"{workload.name}: resume {len(log):,} tuples", ours, reading)
