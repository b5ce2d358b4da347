"""A plot that compares what hunts found and reached with what they cost."""

import math
from itertools import cycle
from os import PathLike

from matplotlib.ticker import MaxNLocator

from kit.errors import InputError
from kit.hunter.findings import Hunt
from kit.ui.plotting.axes import COLOURS, FONT_SIZE, INK, LINE_INCHES, Plot, panels, wrapped

#: The label of each column that can be the horizontal axis, and what it is divided by.
_COSTS = {
    "cpu_seconds": ("CPU minutes", 60),
    "seconds": ("minutes", 60),
    "programs": ("programs", 1),
}
_FAULTS = {"faults": "distinct faults", "new_faults": "new faults"}
_REACH = {
    "operator_dtypes": "operator-dtype pairs",
    "construct_contexts": "construct-context pairs",
    "passes": "passes that changed a program",
    "framework_operators": "frameworks' operators",
}
_DASHES = ("-", "--", ":")
_COLUMNS, _WIDTH_INCHES, _ROW_INCHES = 3, 8, 2.1


def plot_hunts(*hunts: Hunt | str | PathLike[str], x: str = "cpu_seconds") -> Plot:
    """Plot the distinct faults and the reach of each hunt or store against its cost.

    `x` is `cpu_seconds`, `seconds` or `programs`.
    """
    if not (isinstance(x, str) and x in _COSTS):
        raise InputError(f"x must be one of {', '.join(_COSTS)}, not {x!r}")
    if not hunts or not all(isinstance(hunt, Hunt | str | PathLike) for hunt in hunts):
        raise InputError("Give one or more hunts or paths of stores, each as its own argument.")
    opened = [hunt if isinstance(hunt, Hunt) else Hunt(hunt) for hunt in hunts]
    tables = [hunt.progress() for hunt in opened]
    for hunt, table in zip(opened, tables, strict=True):
        if table.empty:
            raise InputError(f"{hunt.path} has no programs yet.")
        if table[x].isna().any():
            raise InputError(
                f"{hunt.path} has no CPU times, because it was run on a cluster or by an older"
                ' kit. Pass x="seconds" or x="programs".'
            )
    reached = [name for name in _REACH if any(table[name].any() for table in tables)]
    titles = _FAULTS | {name: _REACH[name] for name in reached}
    height = _ROW_INCHES * math.ceil(len(titles) / _COLUMNS) + LINE_INCHES * (len(tables) + 2)
    figure = Plot(figsize=(_WIDTH_INCHES, height), layout="constrained")
    label, unit = _COSTS[x]
    for name, axes in zip(titles, panels(figure, list(titles.values()), _COLUMNS), strict=True):
        for table, colour, dashes in zip(tables, cycle(COLOURS), cycle(_DASHES)):
            axes.step([0, *table[x] / unit], [0, *table[name]], dashes, color=colour, where="post")
        axes.set_xlabel(label, color=INK, fontsize=FONT_SIZE)
        axes.set_xlim(left=0)
        top = max(axes.get_ylim()[1], 1)
        axes.set_ylim(-top / 50, top)  # A line at zero stays visible.
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    names = [
        wrapped(f"{hunt.path} · TVM {', '.join(hunt.builds())}", _WIDTH_INCHES - 1)
        for hunt in opened
    ]
    lines = figure.axes[0].get_lines()
    figure.legend(
        lines, names, loc="outside upper left", frameon=False, fontsize=FONT_SIZE, labelcolor=INK
    )
    return figure
