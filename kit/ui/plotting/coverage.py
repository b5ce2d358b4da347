"""A plot of the constructs and operators that a series of programs covers."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator

from kit import ops
from kit.errors import InputError
from kit.generator.coverage import CONSTRUCTS, PLACES, Coverage
from kit.ir.types import DTYPES
from kit.ui.plotting.axes import Plot

_OPERATORS_IN_A_ROW = 50
#: In points, which are 1.4 pixels at the plot's own size.
_TEXT, _TITLE = 9, 11


def plot_coverage(coverage: Coverage) -> Plot:
    """Plot constructs by context, operators by dtype, and growth. Blank cells are not covered."""
    if not coverage.programs:
        raise InputError("There is nothing to plot yet: add programs with coverage.add(program).")
    names = list(ops.OPERATORS)
    rows = math.ceil(len(names) / _OPERATORS_IN_A_ROW)
    parts = [part.tolist() for part in np.array_split(np.array(names), rows)]
    dtypes = [dtype for dtype in DTYPES if any(dtype == seen for _, seen in coverage.operators)]
    figure = Plot(figsize=(10, 3.4 + len(parts) * (1.6 + 0.17 * len(dtypes))), layout="constrained")
    mosaic = [["nestings", "growth"], *([f"part {at}"] * 2 for at in range(len(parts)))]
    heights = [len(PLACES) * 1.3, *[max(len(dtypes), 2)] * len(parts)]
    panels = figure.subplot_mosaic(mosaic, width_ratios=[3, 2], height_ratios=heights)  # type: ignore[arg-type]

    _grid(
        panels["nestings"], coverage.nestings, list(CONSTRUCTS.values()), PLACES, show_counts=True
    )
    panels["nestings"].set_title("constructs, by enclosing context", fontsize=_TITLE)
    _growth(panels["growth"], coverage)
    for at, part in enumerate(parts):
        _grid(panels[f"part {at}"], coverage.operators, part, dtypes, show_counts=False)
    title = "operators, by result dtype (bluer means more often; blank means never)"
    panels["part 0"].set_title(title, fontsize=_TITLE)
    return figure


def _grid(
    axes: Axes,
    counts: Counter[tuple[str, str]],
    across: Sequence[str],
    down: Sequence[str],
    show_counts: bool,
) -> None:
    cells = np.array([[counts[column, row] for column in across] for row in down])
    most = max([*counts.values(), 2])
    # The scale starts below 1, so that a count of 1 looks different from 0.
    axes.imshow(np.where(cells, cells, np.nan), "Blues", LogNorm(most**-0.5, most), aspect="auto")
    axes.set_xticks(range(len(across)), across, rotation=45 if show_counts else 90, fontsize=_TEXT)
    axes.set_yticks(range(len(down)), down, fontsize=_TEXT)
    for (row, column), count in np.ndenumerate(cells) if show_counts else ():
        colour = "white" if count > most**0.5 else "black"
        axes.text(
            column, row, _short(count), ha="center", va="center", fontsize=_TEXT, color=colour
        )


def _short(count: int) -> str:
    """Write a count in at most four characters, to fit its cell."""
    if count < 10_000:
        return str(count)
    return f"{count // 1000}k" if count < 10**6 else f"{count // 10**6}M"


def _growth(axes: Axes, coverage: Coverage) -> None:
    nestings, pairs = zip(*coverage.history, strict=True)
    programs = range(1, coverage.programs + 1)
    axes.plot(programs, pairs, label="operator-dtype pairs")
    axes.plot(programs, nestings, "--", label="construct-context pairs")
    axes.set_title("covered so far", fontsize=_TITLE)
    axes.set_xlabel("programs", fontsize=_TEXT)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.tick_params(labelsize=_TEXT)
    axes.legend(fontsize=_TEXT, frameon=False)
