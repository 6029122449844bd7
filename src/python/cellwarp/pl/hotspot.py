"""Plots of gene modules."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from cellwarp._errors import InputError
from cellwarp._results import Results
from cellwarp.pl._style import DARK, NothingToPlot, dots, plain, plain_all

MOST_MODULE_LABELS_IN_A_COLUMN = 45


def _leaf_order(linkage: np.ndarray) -> list[int]:
    leaves = len(linkage) + 1
    order, waiting = [], [2 * leaves - 2]
    while waiting:
        node = waiting.pop()
        if node < leaves:
            order.append(node)
        else:
            waiting += [int(linkage[node - leaves, 1]), int(linkage[node - leaves, 0])]
    return order


def _draw_dendrogram(axes: Axes, linkage: np.ndarray, order: list[int]) -> None:
    places = [(float(column), 0.0) for column in np.argsort(order)]
    brackets = []
    for left, right, height, _ in linkage:
        first, second = places[int(left)], places[int(right)]
        brackets.append([first, (first[0], height), (second[0], height), second])
        places.append(((first[0] + second[0]) / 2, height))
    axes.add_collection(LineCollection(brackets, colors=DARK, linewidths=0.5))
    axes.set(xlim=(-0.5, len(order) - 0.5), ylim=(0, 1.02 * linkage[:, 2].max() or 1))
    axes.set_axis_off()


def _spread(places: np.ndarray, gap: float, end: float) -> np.ndarray:
    """Moves rising places apart until they are `gap` from one another, and before `end`."""
    steps = gap * np.arange(len(places))
    return np.minimum(np.maximum.accumulate(places - steps), end - steps[-1:]) + steps


def _draw_modules(axes: Axes, modules: np.ndarray, module_colors: Any) -> None:
    palette = plt.get_cmap(module_colors)
    colors = np.where(modules[:, None] > 0, palette((modules - 1) % palette.N), 1.0)
    axes.imshow(colors[:, None], aspect="auto", interpolation="nearest")
    axes.set_axis_off()

    rows = pd.Series(np.arange(len(modules))).groupby(modules).mean().drop(-1, errors="ignore")
    rows = rows.sort_values()
    slots = max(1.4 * len(rows), MOST_MODULE_LABELS_IN_A_COLUMN)
    places = _spread(rows.to_numpy(), len(modules) / slots, len(modules))
    for (module, row), place in zip(rows.items(), places, strict=True):
        axes.annotate(
            f"Module {module}",
            (-0.5, row),
            (-1.3, place),
            ha="right",
            va="center",
            size=9 * MOST_MODULE_LABELS_IN_A_COLUMN / slots,
            arrowprops={"arrowstyle": "-", "linewidth": 0.4, "relpos": (1, 0.5), "shrinkB": 0},
        )


def draw_local_correlations(
    z: pd.DataFrame,
    modules: "pd.Series[int]",
    linkage: np.ndarray,
    *,
    module_colors: Any,
    limits: tuple[float, float],
    cmap: Any,
    gene_labels: bool,
) -> Figure:
    if len(z) < 2:
        raise NothingToPlot("fewer than two genes were chosen for pairs")
    order = _leaf_order(linkage)
    figure = plt.figure(figsize=(8.6 if gene_labels else 7.8, 7.8))
    scale = 7.8 / figure.get_figwidth()

    heat = figure.add_axes((0.19 * scale, 0.02, 0.79 * scale, 0.79))
    values = z.to_numpy()[np.ix_(order, order)]
    image = heat.imshow(values, cmap, vmin=limits[0], vmax=limits[1], aspect="auto")
    image.set_rasterized(True)
    heat.set(xticks=[], yticks=[], frame_on=False)
    if gene_labels:
        heat.yaxis.tick_right()
        heat.set_yticks(range(len(z)), plain_all(z.index[order]), size=min(8, 400 / len(z)))
        heat.tick_params(length=0)

    _draw_dendrogram(figure.add_axes((0.19 * scale, 0.815, 0.79 * scale, 0.165)), linkage, order)
    in_order = modules if modules.index.equals(z.index) else modules.reindex(z.index, fill_value=-1)
    strip = figure.add_axes((0.155 * scale, 0.02, 0.028 * scale, 0.79))
    _draw_modules(strip, in_order.to_numpy(np.int64)[order], module_colors)
    bar = figure.add_axes((0.065 * scale, 0.85, 0.022 * scale, 0.12))
    figure.colorbar(image, bar, label="Z-Scores").ax.yaxis.set_label_position("left")
    return figure


def local_correlations(
    results: Results,
    *,
    module_colors: Any = "tab10",
    limits: tuple[float, float] = (-8, 8),
    cmap: Any = "RdBu_r",
    gene_labels: bool | None = None,
) -> Figure:
    """The clustered heat map of the genes' local correlation Z, with their modules beside it.

    By default the genes are named if there are at most 60.
    """
    z = results.local_correlation_z
    return draw_local_correlations(
        z,
        results.modules["module"],
        results.linkage.to_numpy(np.float64),
        module_colors=module_colors,
        limits=limits,
        cmap=cmap,
        gene_labels=len(z) <= 60 if gene_labels is None else gene_labels,
    )


def _places_of(cells: pd.Index, coordinates: Any) -> np.ndarray:
    if isinstance(coordinates, pd.DataFrame) and not coordinates.index.equals(cells):
        if not (coordinates.index.is_unique and cells.isin(coordinates.index).all()):
            raise InputError("the coordinates must have one row for each cell, indexed by its name")
        coordinates = coordinates.loc[cells]
    places = np.asarray(coordinates)
    if places.ndim != 2 or len(places) != len(cells) or places.shape[1] < 2:
        raise InputError(f"expected {len(cells)} x 2 coordinates, but found {places.shape}")
    try:
        return places[:, :2].astype(np.float64)
    except ValueError as error:
        raise InputError(f"the coordinates must be numbers: {error}") from None


def module_scores(
    results: Results, coordinates: Any, *, modules: Sequence[int] | None = None, columns: int = 4
) -> Figure:
    """Each module's score on an embedding or a tissue, one panel for each.

    `coordinates` is cells x 2 or more, such as `adata.obsm["X_umap"]` or `adata.obsm["spatial"]`.
    By default the first 24 modules are shown.
    """
    scores = results.module_scores
    names = list(scores.columns[:24]) if modules is None else [str(module) for module in modules]
    if not names:
        raise NothingToPlot("there are no modules")
    places = _places_of(scores.index, coordinates)
    columns = min(columns, len(names))
    rows = math.ceil(len(names) / columns)
    figure, grid = plt.subplots(
        rows, columns, figsize=(2.6 * columns, 2.2 * rows), layout="constrained", squeeze=False
    )
    for axes in grid.flat:
        axes.set_axis_off()
    for axes, name in zip(grid.flat, names, strict=False):
        values = scores[name].to_numpy()
        low, high = np.nanpercentile(values, [1, 99.5])
        order = np.argsort(values)
        style = {"c": values[order], "vmin": low, "vmax": high, "cmap": "viridis"}
        points = dots(axes, places[order], among=2 * len(values), **style)
        figure.colorbar(points, shrink=0.6, aspect=14).ax.tick_params(labelsize=7)
        axes.set_title(f"Module {plain(name)}", size=10)
        axes.set_aspect("equal", adjustable="datalim")
    return figure
