"""The figure, panels and axes that the plots share."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import TypeAlias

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

from kit.runner.rows import duration, significant

#: A width and a height in inches. A browser shows an inch as 96 pixels.
Size: TypeAlias = tuple[float, float]

INK = "#1b1f24"
COLOURS = ("#228be6", "#f76707", "#37b24d", "#cc5de8", "#f06595", "#15aabf", "#b59f00", "#868e96")
#: In points, which makes 11.3 pixels.
FONT_SIZE = 8.5
LINE_INCHES = 0.15
LETTERS_PER_INCH = 14.5

_LOGARITHMIC_RATIO = 25


class Plot(Figure):
    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Render on a white background, which is readable in any theme."""
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=2 * self.dpi, facecolor="white")
        return picture.getvalue(), {"width": round(self.bbox.width)}


def themed_svg(figure: Figure) -> str:
    """Return a transparent `<svg>` element whose labels take the colour of the surrounding text."""
    picture = io.StringIO()
    figure.savefig(picture, format="svg", transparent=True)
    document = picture.getvalue()
    return document[document.index("<svg") :].replace(INK, "currentColor")


def wrapped(text: str, inches: float) -> str:
    """Break the text into lines of that width, and keep Matplotlib from reading it as a formula."""
    lines = textwrap.fill(
        text, round(inches * LETTERS_PER_INCH), break_on_hyphens=False, break_long_words=False
    )
    return lines.replace("$", r"\$")


def captioned(size: Size, least_inches: float, sentences: Sequence[str]) -> Plot:
    """Return a figure with a caption, made taller if that leaves less than `least_inches`."""
    caption = wrapped(" ".join(sentences), size[0])
    height = max(size[1], least_inches + LINE_INCHES * (caption.count("\n") + 1))
    figure = Plot(figsize=(size[0], height), layout="constrained")
    figure.supxlabel(caption, x=0.01, ha="left", color=INK, fontsize=FONT_SIZE)
    return figure


def panels(figure: Plot, titles: Sequence[str], most_in_a_row: float = math.inf) -> list[Axes]:
    columns = int(min(len(titles), most_in_a_row))
    grid = figure.add_gridspec(math.ceil(len(titles) / columns), columns)
    made = [figure.add_subplot(grid[at]) for at in range(len(titles))]
    for title, axes in zip(titles, made, strict=True):
        axes.set_title(title, color=INK, fontsize=FONT_SIZE, fontweight="bold", pad=3)
        axes.tick_params(which="both", colors=INK, labelsize=FONT_SIZE)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(INK)
        axes.grid(color=INK, alpha=0.12)
    return made


def time_axis(
    axes: Axes, direction: str, least: float, most: float, ticks: int, logarithmic: bool = False
) -> None:
    """Start at zero, so that small differences look small. Use a log scale for a wide range."""
    axis = axes.xaxis if direction == "x" else axes.yaxis
    if logarithmic or most > _LOGARITHMIC_RATIO * least > 0:
        axes.set(**{f"{direction}scale": "log"})
        axes.set(**{f"{direction}lim": (least / 2, most * 2)})
        within_decades = (1, 2, 5) if most < 5 * least else (1,)
        axis.set_major_locator(LogLocator(subs=within_decades, numticks=ticks))
        axis.set_minor_formatter(NullFormatter())
    else:
        axes.set(**{f"{direction}lim": (0, most * 1.1)})
        axis.set_major_locator(MaxNLocator(min(ticks - 1, 3), steps=(1, 2, 2.5, 5)))
    axis.set_major_formatter(FuncFormatter(lambda ms, _: duration(ms) if ms else "0"))


def ratio_axis(axes: Axes, direction: str, least: float, most: float) -> None:
    """Centre a log scale on 1, so that a slow-down looks as large as the same speed-up."""
    axis = axes.xaxis if direction == "x" else axes.yaxis
    reach = max(most, 1 / least, 2) * 1.3
    mark = next(ratio for ratio in (1000, 100, 10, 5, 2) if ratio < reach)
    axes.set(**{f"{direction}scale": "log"})
    axes.set(**{f"{direction}lim": (1 / reach, reach)})
    axis.set_major_locator(FixedLocator([1 / mark, 1, mark]))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{significant(ratio, 2)}×"))
    (axes.axvline if direction == "x" else axes.axhline)(1, color=INK, alpha=0.5, linewidth=0.8)
