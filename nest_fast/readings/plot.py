"""A picture of a log's growth. It needs matplotlib, which the extra `plot` installs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..rules.wording import counted, key_label, printable, shorten, size_label
from .growth import Growth, Share

try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator, StrMethodFormatter
except ModuleNotFoundError as error:
    raise ImportError("a plot needs matplotlib: pip install matplotlib, or install with the extra [plot]") from error

if TYPE_CHECKING:
    from ..protocol import StrPath

FORMATS = tuple(FigureCanvasBase.get_supported_filetypes())
BARS = 6
KNOT_COLOURS = ("#2f6fd0", "#8a4fd0", "#1f9d8a", "#d9962b")
INPUT_COLOUR, OTHER_COLOUR, BAR_COLOUR = "#98a2b3", "#d9dee7", "#5b7fb8"

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a key may well hold dollar signs
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#98a2b3",
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 10,
}


def plot_growth(growth: Growth, path: StrPath, title: str) -> None:
    """Draw it in the format that the suffix of `path` names."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        figure = Figure(figsize=(11, 6), dpi=120)
        figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.1)
        grid = figure.add_gridspec(3, 2, width_ratios=(2.1, 1))
        _draw_curve(figure.add_subplot(grid[: 2 if growth.by_day else 3, 0]), growth)
        if growth.by_day:
            _draw_days(figure.add_subplot(grid[2, 0]), growth)
        by_key = {key_label(key): share for key, share in growth.by_key.items()}
        tables = {"By knot": growth.by_knot, "By fact type": growth.by_fact_type, "Heaviest keys": by_key}
        for row, (heading, table) in enumerate(tables.items()):
            _draw_bars(figure.add_subplot(grid[row, 1]), heading, table)
        heading = f"{_label(title, 60)}: {counted(growth.tuples, 'tuple')}, {size_label(growth.wire_bytes)}"
        if growth.amplification:
            heading += f", {growth.amplification:,.1f} bytes out per byte in"
        figure.suptitle(heading, x=0.012, ha="left", fontsize=13)
        figure.savefig(path)


def _draw_curve(axes: Axes, growth: Growth) -> None:
    lengths, inputs, knots, other = growth.curve
    exponents = {trend.knot: f", grows as n^{trend.exponent:.2f}" for trend in growth.superlinear}
    labels = ["input", *(f"knot {_label(knot)}{exponents.get(knot, '')}" for knot in knots), "everything else"]
    colours = [INPUT_COLOUR, *KNOT_COLOURS[: len(knots)], OTHER_COLOUR]
    axes.stackplot(lengths, inputs, *knots.values(), other, labels=labels, colors=colours, linewidth=0)
    axes.set(
        title="Bytes on the wire as the log grows", xlabel="tuples", xlim=(0, max(1, growth.tuples)), ylim=(0, None)
    )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(EngFormatter(unit="B"))
    axes.legend(loc="upper left", frameon=False, reverse=True)


def _draw_days(axes: Axes, growth: Growth) -> None:
    days = np.array(list(growth.by_day), "datetime64[D]")
    axes.bar(days, [float(share.bytes) for share in growth.by_day.values()], width=1, color=BAR_COLOUR)
    ahead = growth.projection and f"; {size_label(growth.projection.wire_bytes)} in {growth.projection.days:,g} days"
    axes.set(title=f"Bytes by day{ahead or ''}")
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    axes.yaxis.set_major_formatter(EngFormatter(unit="B"))


def _draw_bars(axes: Axes, heading: str, table: Mapping[str, Share]) -> None:
    shown = list(table.items())[:BARS]
    sizes = [float(share.bytes) for _, share in shown]
    bars = axes.barh(range(len(shown)), sizes, height=0.65, color=BAR_COLOUR)
    axes.bar_label(bars, list(map(size_label, sizes)), padding=4)
    axes.set_yticks(range(len(shown)), [_label(name) for name, _ in shown])
    axes.set(title=heading, xticks=[], xlim=(0, 1.3 * max(sizes, default=1)), ylim=(BARS - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines["bottom"].set_visible(False)


def _label(name: str, width: int = 28) -> str:
    return shorten(printable(name), width)
