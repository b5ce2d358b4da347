"""Plots of the tables from `kit.run`, `kit.run_seeds`, the sweeps and the explorer.

Each function returns a Matplotlib figure that a notebook can display. `Plotted` chooses the rows,
and a caption says what it left out. Targets differ in marker as well as in colour.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from kit.errors import InputError
from kit.runner.rows import COLUMNS, significant
from kit.runner.speedups import Claim, label_columns
from kit.ui.plotting.axes import (
    COLOURS,
    FONT_SIZE,
    INK,
    LETTERS_PER_INCH,
    LINE_INCHES,
    Plot,
    Size,
    captioned,
    panels,
    ratio_axis,
    themed_svg,
    time_axis,
    wrapped,
)
from kit.ui.plotting.plotted import Plotted, timed
from kit.ui.programs.controls import SIZE

__all__ = [
    "FULL",
    "Plot",
    "distribution",
    "plot",
    "sweep",
    "themed_svg",
    "timed",
    "timings",
]

FULL: Size = (800 / 96, 300 / 96)

# There is one more marker than colours, so that combinations repeat rarely.
_MARKERS = "os^Dv<>P*"
_TITLES = {"run_ms": "run", "speedup": "speed-up", "compile_ms": "compile"}
_OPTIONAL_COLUMNS = ("outputs", "busy", "waiting", "timing_group")
_PANEL_INCHES, _SWEEP_PANEL_INCHES = 1.75, 2.4


def plot(table: pd.DataFrame, size: Size = FULL) -> Plot:
    """Plot a table's times, choosing the kind of plot for a sweep, many programs, or one."""
    if not isinstance(table, pd.DataFrame) or set(COLUMNS) - {*_OPTIONAL_COLUMNS, *table.columns}:
        raise InputError("kit.plot takes a table from kit.run or a sweep, with all its columns.")
    labels = label_columns(table.loc[:, :"program"])
    varying = {name for name in labels if table[name].astype(str).nunique() > 1}
    swept = varying - {"seed", "elements"}
    if len(swept) == 1 and "seed" in table:
        return sweep(table, swept.pop(), size)
    return distribution(table, size)


def distribution(table: pd.DataFrame, size: Size = FULL) -> Plot:
    """Plot a mark for each program on each target, with a bar at the median if there are several.

    A speed-up is worked out for each program alone, which tells more than a ratio of two medians.
    """
    shown = _plotted(table)
    if not shown.count:
        return captioned((size[0], 0), LINE_INCHES, [shown.summary, *shown.caveats])
    columns = _columns(shown, int(size[0] / _PANEL_INCHES))
    series = list(_series(shown))
    names = [wrapped(name, size[0] / 4) for name, _, _ in series]
    key = ["Bars are medians."] * (shown.count > 1)
    if "speedup" in columns and shown.rows["claim"].eq(Claim.WITHIN_NOISE).any():
        key.append("Hollow marks are within noise.")
    row_inches = 0.05 + LINE_INCHES * max(name.count("\n") + 1 for name in names)
    figure = captioned(size, 0.55 + row_inches * len(names), [shown.summary, *shown.caveats, *key])
    for column, axes in _panels(figure, columns).items():
        for place, (_, rows, style) in enumerate(series):
            _marks(axes, place, rows, column, style)
        axes.set_yticks(range(len(names)), names if column == columns[0] else [""] * len(names))
        axes.tick_params(left=False)
        axes.set_ylim(len(names) - 0.5, -0.5)
        values = shown.rows[column]
        if column == "speedup":
            ratio_axis(axes, "x", values.min(), values.max())
            _beside(axes, "y", range(len(names)), [_typical(rows) for _, rows, _ in series])
        else:
            spread = shown.rows["run_spread_ms"].fillna(0) if column == "run_ms" else 0
            ticks = 4 if size[0] > 2.5 * len(columns) else 2
            time_axis(axes, "x", values.min(), (values + spread).max(), ticks)
    return figure


#: One program is plotted as a distribution is, but with the spread of its run time.
timings = distribution


def sweep(table: pd.DataFrame, setting: str, size: Size = FULL) -> Plot:
    """Plot median times against a setting, with a band for the interquartile range over seeds.

    In a sweep of the size, both axes of the run time are logarithmic.
    """
    if setting not in table:
        raise InputError(f"The table has no column {setting!r}.")
    shown = _plotted(table)
    if not shown.count:
        return captioned((size[0], 0), LINE_INCHES, [shown.summary, *shown.caveats])
    series = list(_series(shown))
    points = table.groupby(setting).size().index
    counts = series[0][1].groupby(setting).size().reindex(points, fill_value=0)
    columns = _columns(shown, int(size[0] / _SWEEP_PANEL_INCHES))
    key = ["Each point is the median of as many programs as the number above it."]
    if "speedup" in columns:
        key.append(f"Speed-ups are relative to {shown.baseline}.")
        key.append("A hollow mark means that half or more are within noise.")
    names = [wrapped(name, size[0] - 0.6) for name, _, _ in series]
    per_line = max(1, int(size[0] / (0.45 + max(map(len, names)) / LETTERS_PER_INCH)))
    legend_inches = 1.3 * LINE_INCHES * -(-len(names) // per_line)
    figure = captioned(size, 1.5 + legend_inches, [shown.summary, *shown.caveats, *key])
    for column, axes in _panels(figure, columns).items():
        for _, rows, style in series:
            low, median, high = (
                rows.groupby(setting)[column].quantile(share).reindex(points)
                for share in (0.25, 0.5, 0.75)
            )
            filled = np.ones(len(points), bool)
            if column == "speedup":
                is_noise = rows.groupby(setting)["claim"].agg(_is_noise)
                filled = ~is_noise.reindex(points, fill_value=False).to_numpy(bool)
            axes.plot(median, markersize=4, markevery=list(filled), **style)
            if not filled.all():
                axes.plot(median[~filled], markersize=4, linestyle="", fillstyle="none", **style)
            axes.fill_between(points, low, high, color=style["color"], alpha=0.15, linewidth=0)
        places = _setting_axis(axes, setting, points)
        _beside(axes, "x", places, list(map(str, counts)))
        values = shown.rows[column]
        if column == "speedup":
            ratio_axis(axes, "y", values.min(), values.max())
        else:
            is_growth = (setting, column) == (SIZE, "run_ms")
            time_axis(axes, "y", values.min(), values.max(), 4, logarithmic=is_growth)
    look = {"frameon": False, "handlelength": 1, "borderpad": 0, "columnspacing": 1}
    text = {"labelcolor": INK, "fontsize": FONT_SIZE}
    figure.legend(
        figure.axes[0].lines, names, loc="outside upper left", ncols=per_line, **look, **text
    )
    return figure


def _plotted(table: pd.DataFrame) -> Plotted:
    if timed(table).empty:
        raise InputError("There is nothing to plot: no row has both the verdict ok and a run time.")
    return Plotted.of(table)


def _columns(shown: Plotted, room: int) -> list[str]:
    """Return the columns to plot, leaving out the least important if there is too little room."""
    possible = [name for name in _TITLES if shown.baseline or name != "speedup"]
    kept = [name for name in possible if shown.rows[name].notna().any()][: max(room, 1)]
    return sorted(kept, key=lambda name: name == "speedup")


def _panels(figure: Plot, columns: list[str]) -> dict[str, Axes]:
    return dict(zip(columns, panels(figure, [_TITLES[name] for name in columns]), strict=True))


def _series(shown: Plotted) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    for target, colour, marker in zip(shown.all_targets, cycle(COLOURS), cycle(_MARKERS)):
        if target in shown.targets:
            rows = shown.rows[shown.rows["target"] == target]
            name = f"{target} (emulated)" if (rows["timing"] == "emulated").any() else target
            yield name, rows, {"color": colour, "marker": marker}


def _marks(axes: Axes, place: int, rows: pd.DataFrame, column: str, style: dict[str, Any]) -> None:
    values, is_one = rows[column].to_numpy(), len(rows) == 1
    heights = place + (np.zeros(1) if is_one else np.linspace(-0.25, 0.25, len(rows)))
    style = style | {"linestyle": "", "markersize": 6 if is_one else 4, "markeredgewidth": 0.9}
    if column == "speedup":
        if rows["claim"].eq(Claim.BASELINE).any():
            return
        is_noise = rows["within_noise"].fillna(False).to_numpy(bool)
        axes.plot(values[is_noise], heights[is_noise], markerfacecolor="none", **style)
        axes.plot(values[~is_noise], heights[~is_noise], **style)
    elif is_one and column == "run_ms":
        axes.errorbar(values, heights, xerr=rows["run_spread_ms"].fillna(0), **style)
    else:
        axes.plot(values, heights, **style)
    if not is_one and rows[column].notna().any():
        axes.vlines(rows[column].median(), place - 0.38, place + 0.38, color=INK, zorder=3)


def _typical(rows: pd.DataFrame) -> str:
    """Return a target's median speed-up, with a warning if it rests on noise."""
    if rows["speedup"].isna().all():
        return ""
    if rows["claim"].eq(Claim.BASELINE).any():
        return "baseline"
    figure = f"{significant(rows['speedup'].median(), 2)}×"
    return f"{figure} (noise)" if _is_noise(rows["claim"]) else figure


def _is_noise(claims: "pd.Series[str]") -> bool:
    """Whether at least half of the programs show no difference."""
    return bool(claims.eq(Claim.WITHIN_NOISE).mean() >= 0.5)


def _beside(axes: Axes, direction: str, places: Any, labels: list[str]) -> None:
    """Write the labels along the top of the panel, or down its right side."""
    beside = axes.secondary_xaxis("top") if direction == "x" else axes.secondary_yaxis("right")
    beside.set_ticks(list(places), labels)
    beside.tick_params(which="both", length=0, pad=2, colors=INK, labelsize=FONT_SIZE)
    beside.spines[:].set_visible(False)
    (beside.xaxis if direction == "x" else beside.yaxis).set_minor_locator(NullLocator())


def _setting_axis(axes: Axes, setting: str, points: pd.Index) -> list[float]:
    """Return where the points are on the axis. Values that are not numbers are spaced evenly."""
    places = list(points if points.dtype.kind in "bif" else range(len(points)))
    if setting == SIZE:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_minor_locator(NullLocator())
    if points.dtype.kind in "if":
        axes.xaxis.set_major_locator(FixedLocator(places, nbins=5))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.8g}"))
    # A point at which no program can be compared still belongs on the axis.
    axes.update_datalim([(point, 1) for point in places], updatey=False)
    axes.autoscale_view()
    label = f"size ({SIZE})" if setting == SIZE else setting
    axes.set_xlabel(label, color=INK, fontsize=FONT_SIZE, labelpad=1)
    return places
