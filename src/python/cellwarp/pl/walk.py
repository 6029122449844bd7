"""Plots of labels on a tree of cell types."""

import warnings
from collections import Counter

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cellwarp._results import Results
from cellwarp.pl._style import (
    BLUE,
    CATEGORIES,
    DARK,
    GREY,
    RED,
    NothingToPlot,
    color_legend,
    dots,
    new_axes,
    plain,
    plain_all,
    row_layout,
    tidy,
)
from cellwarp.pl._trees import Outline, stripe_rows

FEWEST_REGIONS_FOR_A_UMAP = 20


def label_tree(results: Results) -> Figure:
    """The tree of cell types, with the cells and the regions that each node was given."""
    outline = Outline.of(results.nodes["parent"].to_dict())
    names = [str(node) for node in outline.nodes]
    panels = {"Cells": (results.cells["node"], BLUE)}
    if "regions" in results:
        labels = results.regions["label"]
        panels[f"Regions ({(labels == 'Broad').sum():,} more are broad)"] = labels, RED

    height, font_size = row_layout(len(names))
    widths = [outline.inches(names), *[2.8] * len(panels)]
    figure, grid = plt.subplots(
        ncols=len(widths),
        figsize=(sum(widths), height + 0.8),
        width_ratios=widths,
        layout="constrained",
    )
    outline.draw(grid[0], names, font_size)
    for axes, (title, (labels, color)) in zip(grid[1:], panels.items(), strict=True):
        counts = labels.value_counts().reindex(names, fill_value=0)
        bars = axes.barh(range(len(names)), counts, color=color, height=0.7)
        axes.bar_label(bars, [f"{n:,}" if n else "" for n in counts], padding=2, size=font_size)
        stripe_rows(axes, len(names))
        axes.set(xticks=[], xlim=(0, 1.2 * max(counts.max(), 1)), frame_on=False)
        axes.set_title(title, size=10, loc="left")
    return figure


def region_umap(results: Results, *, seed: int = 0) -> Figure:
    """A UMAP of the regions' scores for the leaf types, coloured by label. It needs umap-learn."""
    if "region_z" not in results:
        raise NothingToPlot("no regions were scored")
    try:
        from umap import UMAP
    except ImportError:
        raise NothingToPlot("this plot needs umap-learn: pip install umap-learn") from None
    leaves = results.nodes.index[results.nodes["leaf"] == 1]
    scores = results.region_z[leaves].to_numpy()
    is_scored = np.isfinite(scores).all(axis=1)
    if is_scored.sum() < FEWEST_REGIONS_FOR_A_UMAP:
        raise NothingToPlot(f"fewer than {FEWEST_REGIONS_FOR_A_UMAP} regions were scored")
    with warnings.catch_warnings():
        # It warns that a seed makes it single-threaded, and of defaults that may change.
        warnings.simplefilter("ignore")
        places = UMAP(random_state=seed).fit_transform(scores[is_scored])

    labels = results.regions["label"][is_scored]
    commonest = labels[labels != "Broad"].value_counts().index[: len(CATEGORIES)]
    figure, axes = new_axes(6.4, 4.6)
    dots(axes, places[~labels.isin(commonest)], among=2 * len(places), color="#d4d4d4")
    colors = {}
    for label, color in zip(commonest, CATEGORIES, strict=False):
        dots(axes, places[labels == label], among=2 * len(places), color=color)
        colors[plain(label)] = color
    color_legend(figure, colors | {"broad, or another label": "#d4d4d4"}, beside=True)
    axes.set(xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")
    return figure


def divergent_upset(results: Results, *, most: int = 25) -> Figure:
    """The divergent genes by the exact set of labels of their regions, for the `most` commonest."""
    if "genes" not in results or not results.genes["divergent"].any():
        raise NothingToPlot("there are no divergent genes")
    divergent = results.genes.index[results.genes["divergent"] == 1]
    regions = results.regions
    labelled = regions[regions["gene"].isin(divergent) & regions["label"].isin(results.nodes.index)]
    sets = Counter(frozenset(labels) for _, labels in labelled.groupby("gene")["label"])
    shown = sets.most_common(most)
    used = frozenset().union(*(labels for labels, _ in shown))
    nodes = [node for node in Outline.of(results.nodes["parent"].to_dict()).nodes if node in used]

    height, font_size = row_layout(len(nodes))
    width = 1.2 + 0.075 * max(len(plain(node)) for node in nodes) + 0.26 * max(len(shown), 8)
    figure, (bars, grid) = plt.subplots(
        2,
        figsize=(width, height + 2),
        height_ratios=[1.8, height],
        sharex=True,
        layout="constrained",
    )
    bars.bar_label(bars.bar(range(len(shown)), [n for _, n in shown], color=BLUE), size=8)
    bars.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    bars.set(ylabel="Divergent genes", ylim=(0, 1.15 * shown[0][1]))
    if len(sets) > len(shown):
        bars.set_title(f"The {len(shown)} commonest of {len(sets)} sets", size=9, loc="right")
    tidy(bars)

    stripe_rows(grid, len(nodes))
    columns, rows = np.meshgrid(range(len(shown)), range(len(nodes)))
    grid.scatter(columns, rows, s=16, color=GREY, alpha=0.35, linewidths=0)
    for column, (labels, _) in enumerate(shown):
        members = [row for row, node in enumerate(nodes) if node in labels]
        grid.plot([column] * len(members), members, "o-", color=DARK, markersize=6)
    grid.set_yticks(range(len(nodes)), plain_all(nodes), size=font_size)
    grid.set(xticks=[], xlim=(-0.7, max(len(shown), 8) - 0.3), frame_on=False)
    grid.tick_params(length=0)
    return figure
