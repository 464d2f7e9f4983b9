"""A session that takes orders on ever-new keys, closes them and archives as it goes.

python -m benchmarks.long_session [--tuples N] [--plot FILE]
"""

import argparse
import asyncio
import shutil
import tempfile
from itertools import count
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

import numpy
import psutil

import nest_fast as nest

from . import pipelines

ORDERS = pipelines.join(order="placed", payment="paid") | {"closes": ["joined"]}
CALLERS, OPEN_ORDERS = 256, 10_000  # an order is paid once so many later ones have been placed
STRETCHES = 50
MOST_GROWTH = 1.25  # of the last fifth of the run, over the second


class Stretch(NamedTuple):
    tuples: int  # on the log at its end
    private_bytes: int  # the most that was seen
    p50: float  # seconds of a submission
    p99: float
    longest: float


async def serve(folder: Path, tuples: int) -> list[Stretch]:
    numbers, seconds, stretches, process = count(), [], [], psutil.Process()

    async def submit(name: str, number: int) -> None:
        began = perf_counter()
        await session.submit({name: {"cents": number}}, key=f"order-{number}")
        seconds.append(perf_counter() - began)

    async def call() -> None:
        while len(stretches) < STRETCHES:
            await submit("placed", number := next(numbers))
            if number >= OPEN_ORDERS:
                await submit("paid", number - OPEN_ORDERS)

    async def archive() -> None:
        await session.archive(folder / "archive")
        for segment in (folder / "archive").glob("*.jsonl.zst"):
            segment.unlink()

    async def watch() -> None:
        archiving = asyncio.create_task(archive())
        for number in range(1, STRETCHES + 1):
            private = 0
            while machine.log.stop < tuples * number // STRETCHES or not seconds or not private:
                await asyncio.sleep(0.05)
                memory = process.memory_info()
                private = max(private, memory.rss - getattr(memory, "shared", 0))
            stretches.append(Stretch(machine.log.stop, private, *numpy.percentile(seconds, [50, 99, 100])))
            seconds.clear()
            if archiving.done():
                await archiving
                archiving = asyncio.create_task(archive())
        await archiving

    with nest.Machine(nest.load_pipeline(ORDERS), store=folder / "orders", segments=True) as machine:
        async with nest.Session(machine) as session:
            await asyncio.gather(watch(), *(call() for _ in range(CALLERS)))
            assert (await session.status("order-0")).closed
    return stretches


def growth(stretches: list[Stretch], field: str) -> float:
    fifth = STRETCHES // 5
    early, late = (
        median(getattr(each, field) for each in part) for part in (stretches[fifth : 2 * fifth], stretches[-fifth:])
    )
    return late / early


def plot(stretches: list[Stretch], path: str) -> None:
    from matplotlib.figure import Figure as Chart

    from .charts import OTHERS, OURS

    millions = [each.tuples / 1e6 for each in stretches]
    chart = Chart(figsize=(9, 3.2), layout="constrained")
    memory, latency = chart.subplots(1, 2)
    memory.plot(millions, [each.private_bytes / 1e6 for each in stretches], color=OURS)
    memory.set_title("Private memory (MB)", loc="left")
    latency.plot(millions, [each.p99 * 1e3 for each in stretches], color=OURS, label="p99")
    latency.plot(millions, [each.p50 * 1e3 for each in stretches], color=OTHERS, label="median")
    latency.set_title(f"A durable submission, {CALLERS} callers (ms)", loc="left")
    latency.legend(frameon=False)
    for axes in (memory, latency):
        axes.set(xlabel="million tuples", ylim=(0, axes.get_ylim()[1] * 1.15))
        axes.spines[["top", "right"]].set_visible(False)
    chart.savefig(path, dpi=120)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuples", type=int, default=50_000_000)
    parser.add_argument("--plot", default="docs/long-session.png")
    args, began = parser.parse_args(), perf_counter()
    folder = Path(tempfile.mkdtemp(prefix="nest-long-session-"))
    try:
        stretches = asyncio.run(serve(folder, args.tuples))
    finally:
        shutil.rmtree(folder)
    for each in stretches[4::5]:
        print(
            f"{each.tuples:>11,} tuples: {each.private_bytes / 1e6:4.0f} MB private, "
            f"median {each.p50 * 1e3:.1f} ms, p99 {each.p99 * 1e3:.1f} ms, longest {each.longest * 1e3:.0f} ms"
        )
    memory, latency = growth(stretches, "private_bytes"), growth(stretches, "p99")
    print(f"the last fifth over the second: memory {memory:.2f}x, p99 {latency:.2f}x; {perf_counter() - began:.0f} s")
    plot(stretches, args.plot)
    return int(max(memory, latency) > MOST_GROWTH)


if __name__ == "__main__":
    raise SystemExit(main())
