"""What the plots share."""

from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cellwarp._errors import InputError

# Okabe and Ito's colours, which readers with a colour-vision deficiency can tell apart.
BLUE = "#0072b2"
RED = "#d55e00"
GREEN = "#009e73"
ORANGE = "#e69f00"
GREY = "#a8a8a8"
DARK = "#333333"
CATEGORIES = [BLUE, RED, GREEN, ORANGE, "#cc79a7", "#56b4e9", "#000000", "#8c564b", "#b8a800"]

LONGEST_LABEL = 36
INCHES_PER_ROW = 0.2
# Keeps a figure within what matplotlib can draw; type shrinks beyond it.
MOST_INCHES = 60


class NothingToPlot(InputError):
    """The results lack what this plot shows."""


def plain(label: object) -> str:
    """A user's label, shortened, and not to be read as mathematics."""
    text = " ".join(str(label).split())
    if len(text) > LONGEST_LABEL:
        half = LONGEST_LABEL // 2
        text = f"{text[: half - 1]}…{text[-half:]}"
    return text.replace("$", r"\$")


def plain_all(labels: Iterable[object]) -> list[str]:
    return [plain(label) for label in labels]


def new_axes(width: float = 5, height: float = 4) -> tuple[Figure, Axes]:
    figure, axes = plt.subplots(figsize=(width, height), layout="constrained")
    tidy(axes)
    return figure, axes


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)


def row_layout(rows: int) -> tuple[float, float]:
    """The inches that so many labelled rows take, and the size of their type."""
    inches = min(max(rows, 6) * INCHES_PER_ROW, MOST_INCHES)
    return inches, min(8.5, 60 * inches / max(rows, 1))


def dots(axes: Axes, points: Any, among: int | None = None, **style: Any) -> Any:
    """Plots rows of x and y, smaller where there are many, here or `among` all series."""
    x, y = np.asarray(points).T
    size = float(np.clip(12000 / max(among or len(x), 1), 2, 22))
    return axes.scatter(x, y, s=size, linewidths=0, rasterized=len(x) > 2000, **style)


def color_legend(figure: Figure, colors: Mapping[str, Any], beside: bool = False) -> None:
    handles = [Line2D([], [], marker="o", linestyle="", color=color) for color in colors.values()]
    figure.legend(
        handles,
        # matplotlib hides a label that starts with an underscore.
        [f" {label}" for label in colors],
        loc="outside right upper" if beside else "outside lower center",
        ncols=1 if beside else len(colors) if len(colors) <= 3 else 2,
        frameon=False,
        fontsize=8.5,
        handletextpad=0,
    )


def zero_lines(axes: Axes) -> None:
    axes.axhline(0, color=GREY, linewidth=0.7, zorder=0)
    axes.axvline(0, color=GREY, linewidth=0.7, zorder=0)
