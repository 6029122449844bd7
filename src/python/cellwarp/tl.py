"""The analyses, in the manner of `scanpy.tl`.

Each function runs the command of its name, and takes that command's options as keywords:
`--min-module-genes 10` is `min_module_genes=10`, and `--no-core-only` is `core_only=False`. Where
the command takes a file, the function also takes an AnnData, a MuData, a DataFrame or an array.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from cellwarp import _storing
from cellwarp._commands import run_command, with_options_of
from cellwarp._inputs import Input
from cellwarp._results import Results

if TYPE_CHECKING:
    from cellwarp import _keywords as keywords

__all__ = [
    "abundance",
    "concordance",
    "de",
    "embed",
    "eqtl",
    "esnp_alleles",
    "esnp_distances",
    "esnp_enrichment",
    "esnp_entropy",
    "esnp_expression",
    "esnp_motifs",
    "esnp_overlap",
    "esnp_upset",
    "hotspot",
    "knn",
    "pseudobulk",
    "simulate",
    "walk",
]


@with_options_of("embed")
def embed(
    data: Input,
    *,
    key_added: str | None = None,
    inplace: bool = True,
    **options: Unpack[keywords.EmbedKeywords],
) -> Results:
    """Embeds cells by their raw counts: variable genes and PCA, or TF-IDF and LSI.

    Parameters
    ----------
    data
        Cells x features.
    key_added
        The name in `obsm`, `varm` and `uns`. By default these are scanpy's for PCA: `X_pca`, `PCs`
        and `pca`; and `X_lsi`, `LSI` and `lsi`.
    inplace
        Whether to store the results in an AnnData, with `var["highly_variable"]`.

    Returns
    -------
    The tables `embedding`, `loadings`, `features` and `components`.
    """
    results = run_command("embed", [data], options)
    if inplace:
        _storing.store_embedding(data, results, key_added)
    return results


@with_options_of("knn")
def knn(
    data: Input,
    *,
    key_added: str | None = None,
    inplace: bool = True,
    **options: Unpack[keywords.KnnKeywords],
) -> Results:
    """Finds each cell's exact nearest neighbours.

    Parameters
    ----------
    data
        An AnnData or file with the embedding `latent`, or the coordinates themselves.
    key_added
        As in `scanpy.pp.neighbors`: by default the graph goes to `obsp["distances"]`,
        `obsp["connectivities"]` (1 for every edge) and `uns["neighbors"]`.
    inplace
        Whether to store the graph in an AnnData.

    Returns
    -------
    The tables `neighbors` (row numbers, nearest first) and `distances`.
    """
    if hasattr(data, "shape") and not hasattr(data, "obsm"):
        options["latent"] = "X"
    results = run_command("knn", [data], options)
    if inplace:
        _storing.store_neighbors(data, results, key_added)
    return results


@with_options_of("hotspot")
def hotspot(
    data: Input,
    *,
    key_added: str = "hotspot",
    inplace: bool = True,
    **options: Unpack[keywords.HotspotKeywords],
) -> Results:
    """Finds the genes that vary smoothly over similar cells, and their modules.

    Parameters
    ----------
    data
        Cells x genes.
    key_added
        The prefix of the columns in `var` (`hotspot_Z`, `hotspot_fdr`, `hotspot_module` and
        others), and the name of the module scores in `obsm` and of the record in `uns`.
    inplace
        Whether to store the results in an AnnData.

    Returns
    -------
    The tables `genes`, `local_correlation_z`, `modules`, `linkage` and `module_scores`.
    """
    results = run_command("hotspot", [data], options)
    if inplace:
        _storing.store_hotspot(data, results, key_added)
    return results


@with_options_of("pseudobulk")
def pseudobulk(data: Input, **options: Unpack[keywords.PseudobulkKeywords]) -> Results:
    """Sums cells by donor and cell type, and makes phenotypes for eQTL mapping.

    Parameters
    ----------
    data
        Cells x genes, with the columns `donor` and `cell_type` in its metadata.

    Returns
    -------
    The tables `counts` and `samples`. With `genes`, `results.groups[cell_type]` also has
    `phenotypes` and `covariates`.
    """
    return run_command("pseudobulk", [data], options)


@with_options_of("eqtl")
def eqtl(**options: Unpack[keywords.EqtlKeywords]) -> Results:
    """Maps the variants that change expression.

    Give `genotypes` (files, or `Genotypes`) and either `phenotypes` (a phenotype BED, as a file or
    a DataFrame) or `cells` (cells x genes) with the keywords of `pseudobulk`. A nominal scan of a
    genome has too many pairs for memory; give it `out`.

    Returns
    -------
    By `mode`, the tables `genes`, `pairs` and `signals`. With `cells`, they are in
    `results.groups[cell_type]`.
    """
    return run_command("eqtl", [], options)


@with_options_of("walk")
def walk(
    data: Input,
    *,
    key_added: str = "walk",
    inplace: bool = True,
    **options: Unpack[keywords.WalkKeywords],
) -> Results:
    """Labels cells, and variants or other regions, on a tree of cell types.

    Parameters
    ----------
    data
        Cells x peaks.
    key_added
        The prefix of the columns in `obs` (`walk_label`, `walk_node`, `walk_margin` and others),
        and the name of the cells' scores in `obsm` and of the record in `uns`.
    inplace
        Whether to store the results in an AnnData.

    Returns
    -------
    The tables `cells`, `cell_scores`, `influence` and `nodes`; with `regions`, also `regions`,
    `region_scores` and `genes`.
    """
    results = run_command("walk", [data], options)
    if inplace:
        _storing.store_walk(data, results, key_added)
    return results


# These follow `walk`, and take its results as the keyword `walk`.


@with_options_of("esnp-alleles")
def esnp_alleles(**options: Unpack[keywords.EsnpAllelesKeywords]) -> Results:
    """Ranks each gene's eSNPs by their allele effects in a reporter assay."""
    return run_command("esnp-alleles", [], options)


@with_options_of("esnp-distances")
def esnp_distances(**options: Unpack[keywords.EsnpDistancesKeywords]) -> Results:
    """Compares the distances between eSNPs of one gene with those between eSNPs of one label."""
    return run_command("esnp-distances", [], options)


@with_options_of("esnp-enrichment")
def esnp_enrichment(data: Input, **options: Unpack[keywords.EsnpEnrichmentKeywords]) -> Results:
    """Finds the cell types in which each eSNP of a gene alone is open. `data` is cells x peaks."""
    return run_command("esnp-enrichment", [data], options)


@with_options_of("esnp-entropy")
def esnp_entropy(data: Input, **options: Unpack[keywords.EsnpEntropyKeywords]) -> Results:
    """Relates how broadly a gene is expressed to its number of labels. `data` is cells x genes."""
    return run_command("esnp-entropy", [data], options)


@with_options_of("esnp-expression")
def esnp_expression(data: Input, **options: Unpack[keywords.EsnpExpressionKeywords]) -> Results:
    """Compares expression by which eSNP of a gene a cell has open. `data` is cells x peaks."""
    return run_command("esnp-expression", [data], options)


@with_options_of("esnp-motifs")
def esnp_motifs(**options: Unpack[keywords.EsnpMotifsKeywords]) -> Results:
    """Finds the transcription factor motifs that eSNPs disrupt."""
    return run_command("esnp-motifs", [], options)


@with_options_of("esnp-overlap")
def esnp_overlap(**options: Unpack[keywords.EsnpOverlapKeywords]) -> Results:
    """Crosses the eSNPs' labels with cell type-specific peaks or enhancers."""
    return run_command("esnp-overlap", [], options)


@with_options_of("esnp-upset")
def esnp_upset(**options: Unpack[keywords.EsnpUpsetKeywords]) -> Results:
    """Counts divergent genes and regions by their exact set of labels."""
    return run_command("esnp-upset", [], options)


@with_options_of("abundance")
def abundance(**options: Unpack[keywords.AbundanceKeywords]) -> Results:
    """Finds the cell populations, or neighbourhoods of cells, whose share changes between samples.

    Give `formula`, and either the tables `counts` and `samples`, or `cells` (such as an AnnData)
    with its columns `sample` and `population`.

    Returns
    -------
    The tables `posterior`, `nodes` and `predictive`; or with `neighborhoods=True`, the tables
    `neighborhoods` and `neighborhood_cells`.
    """
    return run_command("abundance", [], options)


@with_options_of("de")
def de(
    data: Input,
    *,
    key_added: str = "de",
    inplace: bool = True,
    **options: Unpack[keywords.DeKeywords],
) -> Results:
    """Tests each gene for differential expression, with a mixed model across samples.

    Parameters
    ----------
    data
        Cells x genes, whose metadata has the variables of `formula`.
    key_added
        The name in `uns` under which `scanpy.get.rank_genes_groups_df` finds the results.
    inplace
        Whether to store the results in an AnnData.

    Returns
    -------
    The tables `genes` and `samples`, and the dict `design`. With `by`, `results.groups` has them
    for each cell type.
    """
    results = run_command("de", [data], options)
    if inplace:
        _storing.store_de(data, results, key_added)
    return results


@with_options_of("concordance")
def concordance(a: Input, b: Input, **options: Unpack[keywords.ConcordanceKeywords]) -> Results:
    """Compares two results of `de`: their overlap, and their agreement in direction.

    Parameters
    ----------
    a, b
        Each is `Results`, their folder, or their table `genes`.

    Returns
    -------
    The tables `concordance` and `shared_genes`.
    """
    return run_command("concordance", [a, b], options)


@with_options_of("simulate")
def simulate(**options: Unpack[keywords.SimulateKeywords]) -> Results:
    """Writes a study with planted truth to the folder `out`.

    Returns
    -------
    Its tables. `results.folder` holds the other files, such as `rna.h5ad`.
    """
    if options.get("out") is None:
        raise TypeError("simulate() needs the argument 'out', a folder for its files")
    return run_command("simulate", [], options)
