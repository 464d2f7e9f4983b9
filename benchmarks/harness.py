"""The `bench` fixture: inputs at the chosen size, timings by pytest-benchmark, and the rows of the report."""

import copy
import filecmp
import gc
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import orjson
import pytest
from pytest_benchmark.fixture import BenchmarkFixture
from ruamel.yaml import YAML

import nest_fast

from .figures import Figure, Row
from .places import SCHEMAS
from .workloads import Workload

SIZES = {"small": 0.02, "usual": 1, "large": 10}
# So that the large size fits in memory. A fact as dicts takes about a kilobyte.
MOST_FACTS = 12_000_000
MOST_DICTS = 3_000_000


class Input:
    """The first `count` facts of a workload, in a file on tmpfs."""

    def __init__(self, workload: Workload, count: int, folder: Path) -> None:
        self.workload = workload
        self.count = count
        self.path = Path(shutil.copy(workload.file(count), folder))
        self._pipelines: dict[Any, Any] = {}

    def pipeline(self, nest: Any = nest_fast) -> Any:
        if nest not in self._pipelines:
            self._pipelines[nest] = nest.load_pipeline(
                self.workload.document, strategies=self.workload.strategies, folder=SCHEMAS
            )
        return self._pipelines[nest]

    def command(self) -> list[Any]:
        """The arguments of Python for `nest-fast run` on this input, less its output."""
        document = self.path.with_suffix(".yaml")
        YAML().dump(self.workload.document, document)
        return ["-m", "nest_fast", "run", document, "--facts", self.path]

    @cached_property
    def dicts(self) -> list[dict[str, Any]]:
        with self.path.open("rb") as lines, collector_off():
            return list(map(orjson.loads, lines))

    def machine(self, nest: Any = nest_fast, **options: Any) -> Any:
        callbacks = self.workload.callbacks(nest) if self.workload.callbacks else {}
        return nest.Machine(self.pipeline(nest), **callbacks, **options)

    def feed(self, machine: Any) -> Any:
        """From the file to a settled log."""
        return feed(machine, machine.pipeline.read_facts(self.path))

    def log(self) -> Any:
        return self.feed(self.machine())


def feed(machine: Any, facts: Any) -> Any:
    machine.feed(facts)
    return machine.log


class Bench:
    def __init__(self, benchmark: BenchmarkFixture, node: Any, folder: Path) -> None:
        options = node.config.option
        self.folder = folder
        self.out = folder / "output" / "out.jsonl"  # its folder is emptied before each round
        self.scale = SIZES[options.size]
        self.wide = options.markexpr == "not ten_million"  # whether to time contestants that are known to be slow
        self._benchmark = benchmark
        self._node = node
        self.rounds = options.rounds

    def sized(self, usual: int) -> int:
        return max(1, round(usual * self.scale))

    def input(self, workload: Workload, most: int = MOST_FACTS) -> Input:
        return Input(workload, min(self.sized(workload.usual), most), self.folder)

    def time(
        self,
        who: str,
        work: Callable[..., Any],
        count: int = 1,
        per: str = "",
        *,
        given: Callable[[], Any] | None = None,
        rounds: int | None = None,
    ) -> tuple[Figure, Any]:
        """The best round of `work` over `count`, and its last result. `given` makes its argument, untimed."""
        kept: list[Any] = []

        def prepare() -> tuple[tuple[Any, ...], dict[str, Any]]:
            kept.clear()
            shutil.rmtree(self.out.parent, ignore_errors=True)
            self.out.parent.mkdir()
            gc.collect()  # so that nobody pays for another's garbage
            return (given(),) if given else (), {}

        # The fixture times one contestant, so each gets a copy of it.
        timer: Any = copy.copy(self._benchmark)
        timer.group, timer.name, timer.fullname = self._node.name, who, f"{self._node.nodeid}::{who}"
        timer.pedantic(lambda *argument: kept.append(work(*argument)), setup=prepare, rounds=rounds or self.rounds)
        return Figure(who, timer.stats["min"] / count, "s", per), kept.pop()

    def process(self, who: str, *arguments: Any, count: int = 1, per: str = "", rounds: int | None = None) -> Figure:
        """Time a whole Python process, start-up included."""
        command = [sys.executable, *map(str, arguments)]
        figure, ended = self.time(who, lambda: subprocess.run(command, capture_output=True), count, per, rounds=rounds)
        assert ended.returncode == 0, ended.stderr.decode()
        return figure

    def feed(self, who: str, events: Input, nest: Any = nest_fast) -> tuple[Figure, Any]:
        """Time the way from a file to a settled log, and return that log too."""
        return self.time(who, events.feed, events.count, "fact", given=lambda: events.machine(nest))

    def dumps(self, facts: list[dict[str, Any]]) -> Figure:
        """`orjson.dumps(fact)`, the yardstick for single calls."""
        repeated = facts[:1000] * (20_000 // len(facts[:1000]))

        def dump_each(dumps: Callable[[Any], bytes] = orjson.dumps) -> None:
            for fact in repeated:
                dumps(fact)

        return self.time("orjson.dumps", dump_each, len(repeated), "call", rounds=10)[0]

    def note(self, work: str, ours: Figure) -> None:
        self._add(work, ours)

    def speed(self, work: str, ours: Figure, other: Figure, at_least: float | None = None) -> None:
        """Report how many times as fast as `other` we are."""
        self._add(work, ours, other, "speed", at_least)

    def beside(self, work: str, ours: Figure, peers: list[Figure], at_least: float) -> None:
        """Report our speed against each peer. The target is against the fastest that is installed."""
        fastest = min(peers, key=lambda figure: figure.value or float("inf"))
        for theirs in peers:
            self.speed(work, ours, theirs, at_least if theirs is fastest else None)

    def cost(self, work: str, ours: Figure, other: Figure, at_most: float | None = None) -> None:
        """Report how many times the time or memory of `other` we take."""
        self._add(work, ours, other, "cost", at_most)

    def _add(self, *fields: Any) -> None:
        topic = self._node.module.__doc__.splitlines()[0].removesuffix(".")
        self._node.user_properties.append(("row", Row(topic, *fields)))


def over(workloads: Iterable[Workload], target: bool = False) -> pytest.MarkDecorator:
    """Run a benchmark on each workload. With `target`, the headline ones are run by default."""
    cases = [
        pytest.param(each, id=each.name, marks=[pytest.mark.target] if target and each.headline else [])
        for each in workloads
    ]
    return pytest.mark.parametrize("workload", cases)


def peer(name: str) -> ModuleType | None:
    """Our module for a peer, or None if the peer is not installed."""
    return import_module(f"{__package__}.peers.with_{name.lower()}") if find_spec(name.lower()) else None


@contextmanager
def collector_off() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def fingerprint(values: Iterable[Any]) -> int:
    """The same for the same JSON values, in whatever order they and their members come."""
    return sum(hash(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)) for value in values)


def fingerprint_file(path: Path, read: Callable[[bytes], Any] = orjson.loads) -> int:
    with path.open("rb") as lines:
        return fingerprint(map(read, lines))


def same_lines(one: Path, other: Path) -> bool:
    return filecmp.cmp(one, other, shallow=False) or fingerprint_file(one) == fingerprint_file(other)


def fingerprint_joined(log: Any, workload: Workload) -> int:
    """Of the results in a log, as the `(key, slots)` that the peers give."""
    results = (orjson.loads(result.to_json()) for result in log.select(fact_type=workload.writes))
    return fingerprint((result["key"], result["payload"]["data"]["understanding"]) for result in results)
