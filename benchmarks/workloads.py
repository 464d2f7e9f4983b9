"""The workloads. To add one, write its stream in events.py and give it a line in a list below."""

import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from ruamel.yaml import YAML

from . import events, pipelines
from .pipelines import Document
from .places import FLIGHTS_EXAMPLE, cached

SEED = 2013


@dataclass(frozen=True)
class Workload:
    name: str
    document: Document
    stream: events.Stream
    usual: int  # facts at the usual size
    callbacks: Callable[[Any], dict[str, Any]] | None = None  # namespace -> the options of its Machine
    strategies: dict[str, Any] | None = None
    sample: int = 5000  # facts that the reference gets
    headline: bool = False  # its targets are run by default
    compact: bool = False  # its lines have no spaces

    @property
    def slots(self) -> dict[str, str]:
        """The slot of each fact type, for the peers' version of a join."""
        return {rule["match"]: rule["as"] for rule in self.document["knots"][0]["wind"]["collect"]}

    @property
    def writes(self) -> str:
        """The fact type of a join's results."""
        return str(self.document["descriptors"][0]["writes"])

    def lines(self, count: int) -> Iterator[str]:
        """The first facts, as Python's `json.dumps` spells them."""
        for fact_type, key, data in islice(self.stream(Random(SEED)), count):
            line = {"kind": "domain.fact", "key": key, "payload": {"factType": fact_type, "data": data}}
            yield json.dumps(line, separators=(",", ":") if self.compact else None) + "\n"

    def file(self, count: int) -> Path:
        """Those lines in the cache, named by how they begin, so that a changed stream is made afresh."""

        def make(path: Path) -> None:
            with path.open("w", encoding="ascii") as out:
                out.writelines(self.lines(count))

        return cached(f"{zlib.crc32(''.join(self.lines(2000)).encode()):08x}-{count}.jsonl", make)


def quote(scope: dict[str, Any]) -> dict[str, Any]:
    return {"price": scope["asked"]["last"]["value"] * 2}


def function_host(nest: Any) -> dict[str, Any]:
    return {"controllers": [nest.FunctionHost({"quote": quote})]}


def demonstration(nest: Any) -> dict[str, Any]:
    return {"integrator": nest.demo_integrator}


def inference_stub(nest: Any) -> dict[str, Any]:
    return {"controllers": [nest.InferenceStub()]}


ORDER = pipelines.join(order="order.placed", payment="order.paid", shipment="order.shipped")
BUILD = pipelines.join(
    **{stage: f"build.{stage}" for stage in ("queued", "compiled", "tested", "scanned", "published")}
)
PAIR = pipelines.join(opening="opened", closing="closed")
WINDING = pipelines.pipeline(["said"], [pipelines.semantic_knot("intent", "said", integrate="through_world")], [])

FLIGHTS = Workload(
    "flights", YAML(typ="safe").load(FLIGHTS_EXAMPLE / "pipeline.yaml"), events.flights, 992_643, headline=True
)
CHAT = Workload("chat", pipelines.join(prompt="prompt.sent", reply="reply.sent"), events.chat, 30_000, sample=2000)
KNOTS = Workload("thousand_knots", pipelines.sensors(1000), events.readings(1000), 500_000, sample=500)
MANY_KEYS = Workload("five_million_keys", PAIR, events.many_keys, 5_500_000)
HOSTED = Workload("hosted_functions", pipelines.service(), events.readings(), 100_000, function_host)
THROUGH_WORLD = Workload("through_world", WINDING, events.remarks(per_key=4), 100_000, inference_stub)

# One knot with a slot for each fact type, and one emit descriptor: the peers can do these too.
JOINS = [
    FLIGHTS,
    Workload("orders", ORDER, events.orders, 1_000_000),
    Workload("builds", BUILD, events.builds, 1_000_000, headline=True, compact=True),  # held out: do not profile on it
    CHAT,
]

WORKLOADS = [
    *JOINS,
    Workload("cascade", pipelines.cascade(8), events.readings(10_000), 200_000, sample=1000),
    KNOTS,
    Workload("journal", pipelines.journal(), events.remarks(per_key=50), 500_000),
    HOSTED,
    THROUGH_WORLD,
    Workload("hot_key", PAIR, events.hot_key, 1_000_000),
    MANY_KEYS,
]
