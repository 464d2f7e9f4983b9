"""The charts of docs/performance.md. Each is drawn only if its benchmarks were run."""

from pathlib import Path

from matplotlib.figure import Figure as Chart

from .figures import Results, Row
from .tables import spell, three_digits

OURS, OTHERS, MISSED = "#1f6fb2", "#a9b1ba", "#c8442f"
PEER_WORKS = ("flights: run, the whole log", "flights: run, results only", "flights: read_log", "flights: log.write")


def draw(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rows = [row for row in results.rows if row.verdict != "skipped"]
    for name, chart, chosen in (
        ("peers", peers, [row for row in rows if row.sense == "speed" and row.work in PEER_WORKS]),
        ("targets", targets, [row for row in rows if row.target is not None]),
        ("log-growth", log_growth, [row for row in rows if row.topic == "Log growth"]),
    ):
        if chosen:
            chart(chosen).savefig(folder / f"{name}.png", dpi=120)


def peers(rows: list[Row]) -> Chart:
    """Throughput on the flights year, a panel for each kind of work."""
    works = [work for work in PEER_WORKS if any(row.work == work for row in rows)]
    chart = Chart(figsize=(8, 1.9 * len(works)), layout="constrained")
    for axes, work in zip(chart.subplots(len(works), squeeze=False).flat, works, strict=True):
        own = [row for row in rows if row.work == work]
        figures = {own[0].ours, *(row.other for row in own if row.other)}
        rates = sorted((1e-6 / figure.value, figure.who) for figure in figures if figure.value)
        colours = [OURS if who == own[0].ours.who else OTHERS for _, who in rates]
        bars = axes.barh([who for _, who in rates], [rate for rate, _ in rates], color=colours)
        axes.bar_label(bars, fmt=three_digits, padding=3)
        axes.set_title(f"{work} ({'MB' if own[0].ours.per == 'byte' else 'million facts'} a second)", loc="left")
        axes.set_xticks([])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    return chart


def targets(rows: list[Row]) -> Chart:
    """How far each figure is on the good side of its target."""
    margins = [
        (row.ratio / row.target) ** (1 if row.sense == "speed" else -1) for row in rows if row.ratio and row.target
    ]
    chart = Chart(figsize=(9, 1 + 0.24 * len(rows)), layout="constrained")
    axes = chart.subplots()
    colours = [OURS if row.verdict == "met" else MISSED for row in rows]
    bars = axes.barh(range(len(rows)), [margin - 1 for margin in margins], left=1, color=colours)
    axes.bar_label(bars, [spell(row.ours) for row in rows], padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [row.work for row in rows], fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(min(*margins, 1) / 3, max(*margins, 1) * 3), ylim=(len(rows), -1))
    axes.set_xlabel("times better than the target")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.spines[["top", "right"]].set_visible(False)
    return chart


def log_growth(rows: list[Row]) -> Chart:
    chart = Chart(figsize=(9, 3.2), layout="constrained")
    panels = (("B", 1, "Memory (bytes a tuple)"), ("s", 1e9, "Cost of an append (ns a tuple)"))
    for axes, (unit, scale, title) in zip(chart.subplots(1, 2), panels, strict=True):
        points = [
            (int(row.ours.who), row.ours.value * scale) for row in rows if row.ours.unit == unit and row.ours.value
        ]
        axes.plot(*zip(*points, strict=True), "o-", color=OURS)
        axes.set(xscale="log", xlabel="tuples in the log", ylim=(0, max(value for _, value in points) * 1.15))
        axes.set_title(title, loc="left")
        axes.spines[["top", "right"]].set_visible(False)
    return chart
