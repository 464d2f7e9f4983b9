"""What the benchmarks find, and how it is saved."""

import json
import os
import platform
from dataclasses import asdict, dataclass, replace
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal, Self

from pytest_benchmark.plugin import get_cpu_info

from nest_fast.io.threads import usable_threads

from .places import TMPFS

LIBRARIES = ("orjson", "msgspec", "duckdb", "polars", "pyarrow", "dbos")


@dataclass(frozen=True)
class Figure:
    """A cost, so less is better."""

    who: str
    value: float | None  # None for a peer that is not installed
    unit: Literal["s", "B"] = "s"
    per: str = ""  # "fact", "call", "byte" and so on; empty for the whole work

    def named(self, who: str) -> Self:
        return replace(self, who=who)


@dataclass(frozen=True)
class Row:
    """Our figure, alone or against another from the same run."""

    topic: str
    work: str
    ours: Figure
    other: Figure | None = None
    sense: Literal["speed", "cost"] = "cost"  # a speed is theirs over ours; a cost is ours over theirs
    target: float | None = None  # the least speed, or the most cost

    @property
    def ratio(self) -> float | None:
        if self.other is None or self.other.value is None or self.ours.value is None:
            return None
        return self.other.value / self.ours.value if self.sense == "speed" else self.ours.value / self.other.value

    @property
    def verdict(self) -> str:
        if self.ratio is None:
            return "skipped" if self.other else ""
        if self.target is None:
            return ""
        met = self.ratio >= self.target if self.sense == "speed" else self.ratio <= self.target
        return "met" if met else "missed"


@dataclass
class Results:
    setting: dict[str, str]
    rows: list[Row]

    def save(self, path: Path) -> None:
        rows = [{**asdict(row), "ratio": row.ratio, "verdict": row.verdict} for row in self.rows]
        path.write_text(json.dumps({"setting": self.setting, "rows": rows}, indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_bytes())
        rows = [
            Row(
                row["topic"],
                row["work"],
                Figure(**row["ours"]),
                row["other"] and Figure(**row["other"]),
                row["sense"],
                row["target"],
            )
            for row in saved["rows"]
        ]
        return cls(saved["setting"], rows)


def describe_machine() -> dict[str, str]:
    processor = get_cpu_info().get("brand_raw", platform.machine())  # type: ignore[no-untyped-call]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    installed = {found.name.lower(): found.version for found in distributions()}
    return {
        "machine": f"{processor}, {usable_threads()} cores, {memory >> 30} GB, {platform.system()}",
        "python": platform.python_version(),
        "libraries": ", ".join(f"{name} {installed[name]}" for name in LIBRARIES if name in installed),
        "files": TMPFS or "the temporary folder, which may be on disk",
    }
