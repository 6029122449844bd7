"""Plots of changes in the populations' shares."""

from collections.abc import Hashable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cellwarp._errors import InputError
from cellwarp._results import Results
from cellwarp.pl._style import (
    BLUE,
    DARK,
    GREY,
    RED,
    NothingToPlot,
    color_legend,
    dots,
    plain,
    row_layout,
    tidy,
)
from cellwarp.pl._trees import Outline, stripe_rows

CHANGES = {
    "lfc_parent": "Against its parent",
    "lfc_total": "Against all cells",
    "lfc_absolute": "Absolute",
}
CHECKS = {
    "mean_log_share": "Mean log share",
    "sd_log_share": "SD of log share",
    "zero_share": "Samples with none",
    "largest_share": "Largest share",
}


def contrasts(results: Results) -> list[str]:
    posterior = results.posterior
    return list(posterior.loc[posterior["quantity"] == "lfc_total", "covariate"].unique())


def _outline(nodes: pd.DataFrame) -> Outline:
    """Nodes are (level, name). One that only carries its parent down a level gets no row."""
    families = nodes.groupby(["level", "parent"])["parent"].transform("size")
    parents: dict[Hashable, Hashable] = {}
    for name, parent, level, family in zip(
        nodes.index, nodes.parent, nodes.level, families, strict=True
    ):
        if family > 1 or name != parent:
            above = ((higher, parent) for higher in range(level - 1, 0, -1))
            parents[level, name] = next((node for node in above if node in parents), None)
    return Outline.of(parents)


def _draw_intervals(axes: Axes, changes: pd.DataFrame, q_value: float) -> None:
    rows = np.arange(len(changes))
    is_called = changes["q_value"] <= q_value
    colors = np.where(is_called, np.where(changes["q50"] > 0, RED, BLUE), GREY).tolist()
    axes.hlines(rows, changes["q2.5"], changes["q97.5"], colors=colors, linewidth=1.1)
    axes.hlines(rows, changes["q25"], changes["q75"], colors=colors, linewidth=3)
    axes.scatter(changes["q50"], rows, s=18, color="white", edgecolors=colors, zorder=3)
    # A rare population's unpooled estimate can be far out, and would squeeze the intervals.
    reach = 2 * np.abs(axes.get_xlim()).max()
    unpooled = changes["unpooled"].where(changes["unpooled"].abs() < reach)
    axes.scatter(unpooled, rows, s=22, color=DARK, marker="|", linewidths=0.9, zorder=4)
    axes.axvline(0, color=DARK, linewidth=0.7, zorder=1)
    stripe_rows(axes, len(rows))


def forest(results: Results, contrast: str | None = None, *, q_value: float = 0.05) -> Figure:
    """Each population's change on the tree, with its median and its 50% and 95% intervals.

    A tick marks the unpooled estimate. `contrast` is a value of the posterior's column `covariate`;
    by default the first.
    """
    known = contrasts(results) if "posterior" in results else []
    if not known:
        raise NothingToPlot("the results have no changes of populations")
    if (contrast := contrast or known[0]) not in known:
        raise InputError(f"there is no contrast {contrast!r}; there are {known}")
    posterior = results.posterior[results.posterior["covariate"] == contrast]
    panels = [name for name in CHANGES if (posterior["quantity"] == name).any()]
    outline = _outline(results.nodes)
    nodes = pd.MultiIndex.from_tuples(outline.nodes)  # type: ignore[arg-type]
    names = list(nodes.get_level_values(1))

    height, font_size = row_layout(len(names))
    widths = [outline.inches(names), *[2.7] * len(panels)]
    size = sum(widths), height + 1.5
    figure, grid = plt.subplots(
        1, len(widths), figsize=size, width_ratios=widths, layout="constrained"
    )
    outline.draw(grid[0], names, font_size)
    for axes, name in zip(grid[1:], panels, strict=True):
        changes = posterior[posterior["quantity"] == name].set_index(["level", "node"])
        _draw_intervals(axes, changes.reindex(nodes), q_value)
        axes.set_title(CHANGES[name], size=10)
        axes.set_xlabel("Log fold change", size=9)
    figure.suptitle(plain(contrast), weight="bold")
    color_legend(figure, {f"q above {q_value}": GREY, "falls": BLUE, "rises": RED})
    return figure


def predictive_checks(results: Results, *, donors: str = "new") -> Figure:
    """Four statistics of each population's counts, against their means in replicated studies.

    A model that fits puts the points near the diagonal. `donors` is "new" or "same".
    """
    checks = results.get("predictive")
    if checks is None or (checks := checks[checks["donors"] == donors]).empty:
        raise NothingToPlot(f"there are no predictive checks with {donors!r} donors")
    figure, grid = plt.subplots(1, len(CHECKS), figsize=(10.5, 3.2), layout="constrained")
    for axes, (statistic, title) in zip(grid, CHECKS.items(), strict=True):
        rows = checks[checks["statistic"] == statistic]
        colors = np.where(rows["flagged"] == 1, RED, BLUE)
        dots(axes, rows[["replicated", "observed"]], color=colors, alpha=0.8)
        both = [*axes.get_xlim(), *axes.get_ylim()]
        limits = min(both), max(both)
        axes.plot(limits, limits, color=GREY, linewidth=0.8, zorder=0)
        axes.set(xlim=limits, ylim=limits, xlabel="Replicated")
        axes.set_title(title, size=10)
        axes.tick_params(labelsize=8)
        tidy(axes)
    grid[0].set_ylabel("Observed")
    color_legend(figure, {"a population": BLUE, "beyond 99% of the replicates": RED})
    return figure
