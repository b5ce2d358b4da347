"""Plots of the tables from `kit.run`, `kit.run_seeds`, the sweeps and the explorer.

Each function returns a Matplotlib figure that a notebook can display. Only `ok` rows are plotted,
since the time of a wrong answer means nothing. Targets differ in marker as well as in colour.
"""

import io
import textwrap
from collections.abc import Iterator
from itertools import cycle
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FixedLocator,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    NullLocator,
)

from kit.errors import InputError
from kit.runner.rows import COLUMNS, duration, variant_labels
from kit.runner.speedups import COMPARISON_COLUMNS
from kit.semantics.verdict import Verdict
from kit.ui.controls import SIZE

Size: TypeAlias = tuple[float, float]

FULL: Size = (8.0, 3.0)
THUMBNAIL: Size = (4.6, 1.65)

_INK = "#1b1f24"
_COLOURS = ("#228be6", "#f76707", "#37b24d", "#cc5de8", "#f06595", "#15aabf", "#b59f00", "#868e96")
# There is one more marker than colours, so that combinations repeat rarely.
_MARKERS = "os^Dv<>P*"
_TIMES = {"run_ms": "run", "compile_ms": "compile"}
_FONT_SIZE = 9
_LOGARITHMIC_RATIO = 25
_LETTERS_PER_INCH_OF_WIDTH = 4.5
_LINE_INCHES = 0.19
_FRAME_INCHES = 0.6


class Plot(Figure):
    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Render on a white background, which is readable in any theme."""
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=2 * self.dpi, facecolor="white")
        return picture.getvalue(), {"width": round(self.bbox.width)}


def plot(table: pd.DataFrame, size: Size = FULL) -> Plot:
    """Plot a table's times, choosing the kind of plot for a sweep, many programs, or one."""
    if not isinstance(table, pd.DataFrame) or set(COLUMNS) - {"outputs", *table.columns}:
        raise InputError("kit.plot takes a table from kit.run or a sweep, with all its columns.")
    swept = set(table.columns) - {*COLUMNS, *COMPARISON_COLUMNS, "seed", "elements"}
    if len(swept) == 1 and "seed" in table:
        return sweep(table, swept.pop(), size)
    return distribution(table, size) if table["program"].nunique() > 1 else timings(table, size)


def timings(table: pd.DataFrame, size: Size = FULL) -> Plot:
    """Plot one program's run time, with its spread, and its compile time on each target."""
    figure, panels = _target_panels(table, size)
    for column, axes in panels.items():
        for place, (_, rows, style) in enumerate(_by_target(table, size)):
            spread = rows["run_spread_ms"].fillna(0) if column == "run_ms" else None
            axes.errorbar(rows[column], [place] * len(rows), xerr=spread, linestyle="", **style)
    return figure


def distribution(table: pd.DataFrame, size: Size = FULL) -> Plot:
    """Plot a mark for each program on each target, and a bar at each target's median."""
    figure, panels = _target_panels(table, size)
    for column, axes in panels.items():
        for place, (_, rows, style) in enumerate(_by_target(table, size)):
            times = rows[column].dropna()
            scatter = place + np.linspace(-0.25, 0.25, len(times))
            axes.plot(times, scatter, linestyle="", markersize=3, alpha=0.7, **style)
            axes.vlines(times.median(), place - 0.38, place + 0.38, color=_INK, zorder=3)
    return figure


def sweep(table: pd.DataFrame, setting: str, size: Size = FULL) -> Plot:
    """Plot median times against a setting, with a band for the interquartile range over seeds.

    In a sweep of the size, both axes of the run time are logarithmic.
    """
    if setting not in table:
        raise InputError(f"The table has no column {setting!r}.")
    figure, panels = _panels(table, size, share_rows=False)
    for column, axes in panels.items():
        for name, rows, style in _by_target(table, size):
            times = rows.groupby(setting)[column]
            axes.plot(times.median(), label=name, markersize=4, **style)
            low, high = times.quantile(0.25), times.quantile(0.75)
            axes.fill_between(low.index, low, high, color=style["color"], alpha=0.15, linewidth=0)
        if setting == SIZE:
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_locator(
                FixedLocator(sorted(set(table[SIZE])), nbins=int(size[0] / 1.5))
            )
            axes.xaxis.set_major_formatter(FuncFormatter(lambda extent, _: f"{extent:.0f}"))
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=table[setting].dtype.kind == "i"))
        label = f"size ({SIZE})" if setting == SIZE else setting
        axes.set_xlabel(label, color=_INK, fontsize=_FONT_SIZE, labelpad=1)
        every = timed(table)[column]
        _time_axis(
            axes, "y", every.min(), every.max(), logarithmic=(setting, column) == (SIZE, "run_ms")
        )
    handles, names = panels["run_ms"].get_legend_handles_labels()
    figure.legend(
        handles,
        names,
        loc="outside right center",
        frameon=False,
        labelcolor=_INK,
        fontsize=_FONT_SIZE,
        handlelength=1,
        borderpad=0,
    )
    return figure


def themed_svg(figure: Figure) -> str:
    """Return a transparent `<svg>` element whose labels take the colour of the surrounding text."""
    picture = io.StringIO()
    figure.savefig(picture, format="svg", transparent=True)
    document = picture.getvalue()
    return document[document.index("<svg") :].replace(_INK, "currentColor")


def timed(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that can be plotted."""
    return table[(table["verdict"] == Verdict.OK) & table["run_ms"].notna()]


def _by_target(
    table: pd.DataFrame, size: Size
) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """Yield each variant's label, rows and style. A star marks builds with a workaround."""
    labelled = table.assign(target=variant_labels(table))
    looks = zip(labelled["target"].unique(), cycle(_COLOURS), cycle(_MARKERS))
    usable = timed(labelled)
    for target, colour, marker in looks:
        rows = usable[usable["target"] == target]
        if rows.empty:
            continue
        name = f"{target}*" if rows["stepped_around"].any() else target
        style = {"color": colour, "marker": marker}
        if (rows["timing"] == "emulated").any():
            name, style = f"{name} (emulated)", style | {"markerfacecolor": "none"}
        lines = textwrap.fill(
            name, round(size[0] * _LETTERS_PER_INCH_OF_WIDTH), break_on_hyphens=False
        )
        yield lines.replace("$", r"\$"), rows, style


def _panels(table: pd.DataFrame, size: Size, share_rows: bool) -> tuple[Plot, dict[str, Axes]]:
    usable = timed(table)
    if usable.empty:
        raise InputError("There is nothing to plot: no row has both the verdict ok and a run time.")
    columns = [column for column in _TIMES if usable[column].notna().any()]
    lines = [name.count("\n") + 1 for name, _, _ in _by_target(table, size)]
    height = max(size[1], _FRAME_INCHES + _LINE_INCHES * len(lines) * (1 + max(lines)) / 2)
    figure = Plot(figsize=(size[0], height), layout="constrained")
    row = figure.subplots(1, len(columns), sharey=share_rows, squeeze=False)[0]
    for column, axes in zip(columns, row, strict=True):
        axes.set_title(_TIMES[column], color=_INK, fontsize=_FONT_SIZE, fontweight="bold", pad=3)
        axes.tick_params(which="both", colors=_INK, labelsize=_FONT_SIZE - 1)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(_INK)
        axes.grid(color=_INK, alpha=0.12)
    return figure, dict(zip(columns, row, strict=True))


def _target_panels(table: pd.DataFrame, size: Size) -> tuple[Plot, dict[str, Axes]]:
    figure, panels = _panels(table, size, share_rows=True)
    names = [name for name, _, _ in _by_target(table, size)]
    usable = timed(table)
    for column, axes in panels.items():
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.5)
        reach = usable[column] + (usable["run_spread_ms"].fillna(0) if column == "run_ms" else 0)
        _time_axis(axes, "x", usable[column].min(), reach.max())
    return figure, panels


def _time_axis(
    axes: Axes, direction: str, least: float, most: float, logarithmic: bool = False
) -> None:
    """Start at zero, so that small differences look small. Use a log scale for a wide range."""
    axis = axes.xaxis if direction == "x" else axes.yaxis
    if logarithmic or most > _LOGARITHMIC_RATIO * least > 0:
        axes.set(**{f"{direction}scale": "log"})
        axes.set(**{f"{direction}lim": (least / 2, most * 2)})
        within_decades = (1, 2, 5) if most < 5 * least else (1,)
        axis.set_major_locator(
            LogLocator(subs=within_decades, numticks=9 if direction == "y" else 4)
        )
        axis.set_minor_formatter(NullFormatter())
    else:
        axes.set(**{f"{direction}lim": (0, most * 1.1)})
        axis.set_major_locator(MaxNLocator(3, steps=(1, 2, 2.5, 5)))
    axis.set_major_formatter(FuncFormatter(lambda ms, _: duration(ms) if ms else "0"))
