"""The figures, tables and words that each command's results get."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cellwarp import pl
from cellwarp._results import Results
from cellwarp.pl.abundance import contrasts

Options = Mapping[str, Any]
Calls = list[tuple[Any, ...]]
Rows = Callable[[pd.DataFrame], pd.DataFrame]

MOST_PAIRS_TO_SEARCH = 5_000_000


@dataclass
class Plot:
    """Drawn where the results have `table`."""

    table: str
    draw: Callable[..., Figure]
    caption: str
    # From the results and the coordinates, the further arguments of each figure to draw.
    calls: Callable[[Results, Any], Calls] = lambda results, coordinates: [()]


@dataclass
class Listing:
    table: str
    rows: Rows
    caption: str
    most: int | None = None


@dataclass
class Contents:
    title: str
    model: Callable[[Options], str] = lambda options: ""
    plots: Sequence[Plot] = ()
    listings: Sequence[Listing] = ()


def _strongest(columns: str, by: str = "log10_pval") -> Rows:
    """Those of `columns` that a table has, by the first of `by` that it has."""

    def rows(table: pd.DataFrame) -> pd.DataFrame:
        keys = [key for key in by.split() if key in table][:1]
        ranked = table.dropna(subset=keys).sort_values(keys, kind="stable")
        return ranked[[name for name in columns.split() if name in table]]

    return rows


def _everything(table: pd.DataFrame) -> pd.DataFrame:
    return table


def _module_members(modules: pd.DataFrame) -> pd.DataFrame:
    members = modules[modules["module"] > 0].reset_index().groupby("module")["gene"]
    return pd.DataFrame(
        {"genes": members.size(), "first by Z": members.agg(lambda genes: ", ".join(genes[:12]))}
    )


def _on_coordinates(results: Results, coordinates: Any) -> Calls:
    return [] if coordinates is None else [(coordinates,)]


def _unless_too_many(results: Results, coordinates: Any) -> Calls:
    """Searching all the pairs of a genome would take many minutes."""
    return [()] if results.found["pairs"] <= MOST_PAIRS_TO_SEARCH else []


def _for_each_contrast(results: Results, coordinates: Any) -> Calls:
    return [(contrast,) for contrast in contrasts(results)]


def _surest_changes(posterior: pd.DataFrame) -> pd.DataFrame:
    changes = posterior[posterior["quantity"].isin(["lfc_parent", "lfc_total", "lfc_absolute"])]
    columns = "covariate node level quantity q50 q2.5 q97.5 q_value unpooled"
    return _strongest(columns, by="q_value")(changes)


def _hotspot_model(options: Options) -> str:
    nulls = {
        "danb": "a negative binomial whose mean is proportional to the cell's depth",
        "bernoulli": "a chance of detection that rises with the cell's depth",
        "normal": "a normal distribution whose mean is linear in the cell's depth",
        "none": "no model, since its values were taken as standardised",
    }
    return (
        f"Each gene was compared with {nulls[options['model']]}, and its residuals were tested for "
        f"similarity between neighbouring cells. pval and fdr are the calibrated test; C and Z are "
        f"Hotspot's. A module is born at {options['min_module_genes']} genes."
    )


def _eqtl_model(options: Options) -> str:
    fit = "least squares" if options["model"] == "linear" else "a negative-binomial score test"
    scope = "all distant variants"
    if options["mode"] != "trans":
        scope = f"the variants within {options['window']:,} bases"
    text = f"Each gene was tested across donors against {scope}, by {fit} given the covariates."
    if options["mode"] in ("cis", "independent", "susie"):
        permutes = options["permutations"] and options["model"] == "linear"
        source = f"{options['permutations']:,} permutations" if permutes else "ACAT"
        text += f" Its p-value comes from {source}, and eGenes have q at most {options['fdr']}."
    return text + " A slope is the change for each effect allele."


def _walk_model(options: Options) -> str:
    return (
        f"A random walk with restarts ran on the {options['graph']} graph of the cells, joined to "
        "the labels through their marker genes. A region takes a label only where its calibrated "
        "test is significant, and is otherwise broad."
    )


def _abundance_model(options: Options) -> str:
    if options["neighborhoods"]:
        return (
            "Each sample's count of cells in each neighbourhood was fitted by a negative binomial "
            f"with {options['formula']}."
        )
    return (
        f"The populations' counts were fitted together on their tree with {options['formula']}, "
        f"under a {options['prior']} prior. Changes are natural logarithms, and one counts if it "
        f"exceeds {options['threshold']}."
    )


def _de_model(options: Options) -> str:
    kinds = {"hurdle": "hurdle model of detection and level", "nb": "negative binomial"}
    scope = f", in each level of {options['by']} on its own" if options["by"] else ""
    return (
        f"Each gene was fitted by a {kinds[options['model']]} with {options['formula']}{scope}, "
        f"and {options['test']} was tested."
    )


QQ = Plot("genes", pl.qq, "The genes' p-values. Without any effect they would follow the line.")

CONTENTS = {
    "embed": Contents(
        "Embedding of the cells", listings=[Listing("components", _everything, "Components")]
    ),
    "knn": Contents("Nearest neighbours"),
    "simulate": Contents("Simulated study"),
    "pseudobulk": Contents(
        "Sums by donor and cell type", listings=[Listing("samples", _everything, "Samples")]
    ),
    "hotspot": Contents(
        "Informative genes and modules",
        _hotspot_model,
        [
            Plot(
                "local_correlation_z",
                pl.local_correlations,
                "How far each gene in a cell goes with each other gene in the cell's neighbours.",
            ),
            Plot(
                "module_scores",
                pl.module_scores,
                "Module scores of the cells.",
                _on_coordinates,
            ),
            QQ,
        ],
        [
            Listing("modules", _module_members, "Modules", most=100),
            Listing(
                "genes", _strongest("symbol C Z log10_pval fdr cells_detected"), "Strongest genes"
            ),
        ],
    ),
    "eqtl": Contents(
        "eQTLs",
        _eqtl_model,
        [
            QQ,
            Plot("genes", pl.lead_distances, "Real eQTLs gather near their genes."),
            Plot("pairs", pl.locus, "The gene with the strongest association.", _unless_too_many),
        ],
        [
            Listing(
                "genes",
                _strongest(
                    "symbol variant_id effect_allele af slope ci_low ci_high b_gi pval pval_emt "
                    "qval pval_adj_bh",
                    by="log10_pval log10_pval_emt",
                ),
                "Strongest genes",
            ),
            Listing(
                "signals",
                _strongest(
                    "phenotype_id variant_id rank cs_id pip slope pval_nominal",
                    by="log10_pval_nominal",
                ),
                "Signals",
            ),
            Listing(
                "differences",
                _strongest("variant_id lead_cell_type cell_types pval fdr"),
                "Effects that differ between cell types",
            ),
        ],
    ),
    "abundance": Contents(
        "Changes in the abundance of cells",
        _abundance_model,
        [
            Plot(
                "posterior",
                pl.forest,
                "Medians with 50% and 95% intervals; a tick is the unpooled estimate. A change "
                "against all cells may be inherited.",
                _for_each_contrast,
            ),
            Plot(
                "predictive",
                pl.predictive_checks,
                "If the model fits, the study is like its replicates.",
            ),
            Plot(
                "neighborhoods",
                functools.partial(pl.qq, table="neighborhoods"),
                "The neighbourhoods' p-values.",
            ),
        ],
        [
            Listing("posterior", _surest_changes, "Surest changes"),
            Listing("outliers", _everything, "Outlying counts, which stay in the fit"),
            Listing(
                "neighborhoods",
                _strongest("test node cells lfc pval fdr"),
                "Strongest neighbourhoods",
            ),
        ],
    ),
    "de": Contents(
        "Differential expression",
        _de_model,
        [
            Plot("genes", pl.volcano, "Each gene's change, and the evidence for it."),
            QQ,
            Plot(
                "genes",
                pl.within_between,
                "In the shaded quadrants a gene's two slopes have opposite signs.",
            ),
        ],
        [
            Listing(
                "genes",
                _strongest("symbol cell_type log2fc ci_low ci_high pval fdr reversal"),
                "Strongest genes",
            )
        ],
    ),
    "concordance": Contents(
        "Concordance of two datasets",
        plots=[
            Plot("shared_genes", pl.concordance, "Genes significant in both should agree in sign.")
        ],
        listings=[
            Listing(
                "concordance",
                _strongest(
                    "cell_type n_genes sig_A sig_B sig_both expected_both overlap_p agreement "
                    "rank_correlation",
                    by="log10_overlap_p",
                ),
                "Overlap of the significant genes",
                most=100,
            )
        ],
    ),
    "walk": Contents(
        "Cell types of cells and variants",
        _walk_model,
        [
            Plot("nodes", pl.label_tree, "Cells and regions at their best node of the tree."),
            Plot("genes", pl.divergent_upset, "Genes whose regions act in different cell types."),
            Plot("region_z", pl.region_umap, "Regions with like scores lie together."),
        ],
        [
            Listing(
                "regions", _strongest("gene label log10_pval fdr open_cells"), "Clearest regions"
            ),
            Listing("left_out", _everything, "Markers and labels that could not be used"),
        ],
    ),
}


def contents_of(results: Results) -> Contents:
    """A command without an entry gets the first rows of each of its uncompressed tables."""
    if results.command in CONTENTS:
        return CONTENTS[results.command]
    tables = [name for name in results.run["outputs"] if name.endswith(".tsv") and "/" not in name]
    listings = [Listing(name, _everything, name) for name in tables]
    return Contents(f"Results of {results.command}", listings=listings)
