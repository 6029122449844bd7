"""Plots of eQTLs."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cellwarp._errors import InputError
from cellwarp._results import Results
from cellwarp.pl._style import (
    BLUE,
    CATEGORIES,
    DARK,
    GREY,
    NothingToPlot,
    color_legend,
    dots,
    new_axes,
    plain,
)

if TYPE_CHECKING:
    from cellwarp._genotypes import Genotypes

Location = str | os.PathLike[str]


def _log_column(rows: pd.DataFrame) -> str:
    """Of the variant's own effect, or else of its last interaction."""
    if "log10_pval_nominal" in rows:
        return "log10_pval_nominal"
    return [name for name in map(str, rows) if name.startswith("log10_pval")][-1]


def _rows_of(results: Results, table: str, gene: str | None) -> pd.DataFrame:
    """By default, those of the gene with the strongest row."""
    if gene is None:
        best = results.select(table, lambda rows: rows.index.isin(_strongest(rows).index))
        if _strongest(best).empty:
            raise NothingToPlot(f"the table `{table}` has no tests")
        gene = _strongest(best)["phenotype_id"].iloc[0]
    return results.select(table, lambda rows: rows["phenotype_id"] == gene)


def _strongest(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.nsmallest(1, _log_column(rows)).dropna(subset=_log_column(rows))


def locus(results: Results, gene: str | None = None, *, signals: Results | None = None) -> Figure:
    """The association of each variant around a gene; by default the gene with the strongest.

    `results` are of mode nominal or interaction. The `signals` of mode independent or susie are
    marked in colour.
    """
    if "pairs" not in results or results.run["options"].get("mode") == "trans":
        raise NothingToPlot('a locus plot needs the pairs of `mode="nominal"`')
    pairs = _rows_of(results, "pairs", gene)
    if _strongest(pairs).empty:
        raise NothingToPlot(f"there are no pairs for the gene {gene!r}")
    lead = _strongest(pairs).iloc[0]
    megabases, heights = pairs["pos"] / 1e6, -pairs[_log_column(pairs)]

    figure, axes = new_axes(7, 3.4)
    dots(
        axes,
        np.column_stack([megabases, heights]),
        among=4 * len(pairs),
        color=GREY if signals else BLUE,
    )
    axes.axvline((lead["pos"] - lead["start_distance"]) / 1e6, color=DARK, linewidth=0.8, ls=":")
    if signals is not None:
        found = signals.signals[signals.signals["phenotype_id"] == lead["phenotype_id"]]
        kind, column = ("credible set", "cs_id") if "cs_id" in found else ("signal", "rank")
        colors = {}
        for (number, members), color in zip(found.groupby(column), CATEGORIES, strict=False):
            is_member = pairs["variant_id"].isin(members["variant_id"])
            axes.scatter(megabases[is_member], heights[is_member], s=28, color=color, linewidths=0)
            colors[f"{kind} {number}"] = color
        if colors:
            color_legend(figure, colors, beside=True)
    top = lead["pos"] / 1e6, heights.max()
    axes.annotate(
        plain(lead["variant_id"]), top, (0, 5), textcoords="offset points", ha="center", size=8
    )
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.set_ylim(0, 1.12 * top[1] or 1)
    axes.set(title=plain(lead["phenotype_id"]), ylabel=r"$-\log_{10} p$")
    axes.set_xlabel(f"Position on {plain(lead['chrom'])} (Mb); the dotted line is the gene's start")
    return figure


def lead_distances(results: Results) -> Figure:
    """How far each eGene's lead variant lies from the gene. Real eQTLs gather near 0."""
    genes = results.get("genes", pd.DataFrame())
    if "egene" not in genes or not genes["egene"].any():
        raise NothingToPlot("there are no eGenes")
    kilobases = genes.loc[genes["egene"] == 1, "start_distance"] / 1000
    reach = max(kilobases.abs().max(), 1)

    figure, axes = new_axes(4.8, 3.8)
    axes.hist(kilobases, np.linspace(-reach, reach, 42).tolist(), color=BLUE)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Lead variant from the gene's start (kb)", ylabel="eGenes")
    return figure


def _read_variant(genotypes: Any, variant: str) -> "tuple[pd.Series[float], str, str]":
    """Each donor's copies of the effect allele, then that allele and the other."""
    if hasattr(genotypes, "dosages"):
        if variant not in genotypes.dosages.index:
            raise InputError(f"the genotypes have no variant {variant!r}")
        copies, facts = genotypes.dosages.loc[variant], genotypes.variants.loc[variant]
        return copies.where(copies >= 0), facts.get("effect_allele"), facts.get("other_allele")

    from cellwarp import _core
    from cellwarp._running import run_monitored

    paths = [genotypes] if isinstance(genotypes, str | os.PathLike) else genotypes
    donors, values, effect, other = run_monitored(
        lambda monitor: _core.read_variant(_core.Context(monitor, "cpu"), paths, variant)
    )
    return pd.Series(values, donors), effect, other


def _read_phenotype(phenotypes: Any, gene: str) -> "pd.Series[float]":
    if not isinstance(phenotypes, pd.DataFrame):
        phenotypes = pd.read_csv(phenotypes, sep="\t", converters={3: str})
    if "start" in phenotypes:
        phenotypes = phenotypes.set_index(phenotypes.columns[3]).iloc[:, 3:]
    rows = phenotypes[phenotypes.index.astype(str) == gene]
    if rows.empty:
        raise InputError(f"the phenotypes have no gene {gene!r}")
    return pd.to_numeric(rows.iloc[0], errors="coerce")


def genotype_boxes(
    genotypes: "Location | Sequence[Location] | Genotypes",
    phenotypes: Location | pd.DataFrame,
    gene: str,
    variant: str,
) -> Figure:
    """A gene's expression in the donors of each genotype, without adjusting for covariates.

    `genotypes` and `phenotypes` are as for `tl.eqtl`; a genes x donors DataFrame also serves.
    Dosages are rounded.
    """
    copies, effect, other = _read_variant(genotypes, variant)
    donors = pd.DataFrame({"copies": copies.round(), "value": _read_phenotype(phenotypes, gene)})
    if (donors := donors.dropna()).empty:
        raise InputError("the genotypes and the phenotypes share no donor")

    figure, axes = new_axes(4, 3.8)
    jitter = np.random.default_rng(0).uniform(-0.18, 0.18, len(donors))
    dots(
        axes,
        donors.assign(copies=donors["copies"] + jitter),
        3 * len(donors),
        color=BLUE,
        alpha=0.6,
    )
    groups = [donors.loc[donors["copies"] == count, "value"] for count in range(3)]
    median = {"color": DARK, "linewidth": 2}
    axes.boxplot(groups, positions=range(3), widths=0.55, medianprops=median, showfliers=False)
    names = [f"{other}/{other}", f"{other}/{effect}", f"{effect}/{effect}"] if effect else "012"
    labels = [f"{plain(name)}\nn = {len(group)}" for name, group in zip(names, groups, strict=True)]
    axes.set_xticks(range(3), labels)
    axes.set(xlabel=plain(variant), ylabel=f"Expression of {plain(gene)}")
    return figure
