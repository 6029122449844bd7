"""Plots of differential expression."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cellwarp._results import Results
from cellwarp.pl._style import (
    BLUE,
    DARK,
    GREY,
    ORANGE,
    RED,
    NothingToPlot,
    color_legend,
    dots,
    new_axes,
    plain,
    zero_lines,
)

# The room that a gene's name takes, as shares of the axes' width and height.
NAME_ROOM = np.array([0.16, 0.045])


def _scatter_kinds(
    figure: Figure, axes: Axes, points: pd.DataFrame, kinds: list[tuple[str, pd.Series, str]]
) -> None:
    """Each kind is a name, the points that are of it, and a colour."""
    for _, is_of_kind, color in kinds:
        # The few that matter stay large enough to see among thousands.
        dots(axes, points[is_of_kind], among=min(len(points), 8 * is_of_kind.sum()), color=color)
    color_legend(figure, {f"{name} ({rows.sum():,})": color for name, rows, color in kinds})


def _name_points(axes: Axes, points: pd.DataFrame) -> None:
    """Names the points in order, leaving out one whose name would cover an earlier one's."""
    axes.margins(0.1, 0.07)
    spans = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
    taken: list[np.ndarray] = []
    for name, point in zip(points.index, points.to_numpy(), strict=True):
        if all((np.abs(point - other) > NAME_ROOM * spans).any() for other in taken):
            taken.append(point)
            label = axes.annotate(plain(name), tuple(point), (0, 3), textcoords="offset points")
            label.set(ha="center", va="bottom", size=7.5)


def _compare_effects(axes: Axes, points: pd.DataFrame) -> None:
    reach = 1.12 * np.abs(points.to_numpy()).max() or 1
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach))
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.7, linestyle="--", zorder=0)
    zero_lines(axes)


def _finite(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    rows = table[np.isfinite(table[columns].to_numpy(np.float64)).all(axis=1)]
    if rows.empty:
        raise NothingToPlot(f"no gene has both {' and '.join(columns)}")
    return rows


def _comparison(results: Results) -> str:
    """What was tested, and for a factor of two levels, in which direction."""
    test, design = results.run["options"]["test"], results.design
    design = next(iter(design["groups"].values())) if "groups" in design else design
    match design.get("covariates", {}).get(test):
        case {"levels": [reference, other]}:
            return f"{plain(test)}: {plain(other)} against {plain(reference)}"
        case _:
            return plain(test)


def _by_symbol(genes: pd.DataFrame) -> pd.DataFrame:
    return genes.set_index("symbol") if "symbol" in genes else genes


def volcano(results: Results, *, fdr: float = 0.05, named: int = 12) -> Figure:
    """Each gene's fold change against its calibrated p-value. The strongest are named."""
    genes = _finite(_by_symbol(results.genes), ["log2fc", "log10_pval"]).sort_values("log10_pval")
    points = genes[["log2fc", "log10_pval"]] * [1, -1]
    is_called, is_up = genes["fdr"] <= fdr, genes["log2fc"] > 0
    kinds = [
        (f"FDR above {fdr}", ~is_called, GREY),
        ("down", is_called & ~is_up, BLUE),
        ("up", is_called & is_up, RED),
    ]
    figure, axes = new_axes(5.4, 4.4)
    _scatter_kinds(figure, axes, points, kinds)
    _name_points(axes, points[is_called].head(named))
    axes.set(xlabel=r"$\log_2$ fold change", ylabel=r"$-\log_{10} p$")
    axes.set_title(_comparison(results))
    return figure


def concordance(results: Results, *, cell_type: str | None = None) -> Figure:
    """The fold changes of two datasets against each other, from `tl.concordance`.

    Many genes that are significant in both, but with opposite signs, mark a random effect at the
    wrong level. By default all cell types are shown together.
    """
    genes = results.shared_genes
    if cell_type is not None:
        genes = genes[genes["cell_type"] == cell_type]
    genes = _finite(genes, ["effect_A", "effect_B"])
    points = genes[["effect_A", "effect_B"]]
    calls = (genes[["fdr_A", "fdr_B"]] <= results.run["options"]["fdr"]).sum(axis=1)
    agree = genes["effect_A"] * genes["effect_B"] > 0
    kinds = [
        ("significant in neither", calls == 0, "#d4d4d4"),
        ("in one", calls == 1, ORANGE),
        ("in both, same sign", (calls == 2) & agree, BLUE),
        ("in both, opposite signs", (calls == 2) & ~agree, DARK),
    ]
    figure, axes = new_axes(5.2, 5.2)
    _scatter_kinds(figure, axes, points, kinds)
    _compare_effects(axes, points)
    axes.set(xlabel=r"$\log_2$ fold change in A", ylabel=r"$\log_2$ fold change in B")
    return figure


def within_between(results: Results, *, named: int = 12) -> Figure:
    """Each gene's slope within individuals against its slope between them, from `split=True`.

    In the shaded quadrants the two have opposite signs: a Simpson reversal, if it is significant.
    """
    if "log2fc_within" not in results.genes:
        raise NothingToPlot("this plot needs a fit with `split=True`")
    columns = ["log2fc_between", "log2fc_within"]
    genes = _finite(_by_symbol(results.genes), columns).sort_values("log10_split_pval")
    points, is_reversal = genes[columns], genes["reversal"] == 1

    figure, axes = new_axes(5, 5)
    kinds = [("no reversal", ~is_reversal, GREY), ("reversal", is_reversal, RED)]
    _scatter_kinds(figure, axes, points, kinds)
    _compare_effects(axes, points)
    for side in axes.get_xlim():
        axes.fill_between([0, side], 0, -side, color=RED, alpha=0.06, linewidth=0, zorder=0)
    _name_points(axes, points[is_reversal].head(named))
    axes.set_xlabel(r"$\log_2$ fold change between individuals")
    axes.set_ylabel(r"$\log_2$ fold change within individuals")
    return figure
