"""The analyses, in the manner of `scanpy.tl`.

Each function runs the command of its name, and takes that command's options as keywords:
`--min-module-genes 10` is `min_module_genes=10`, and `--no-core-only` is `core_only=False`. Where
the command takes a file, the function also takes an AnnData, a MuData, a DataFrame or an array.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from cellwarp import _storing
from cellwarp._commands import run_command, with_options_of
from cellwarp._inputs import Input
from cellwarp._results import Results

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from cellwarp import _keywords as keywords

__all__ = ["embed", "eqtl", "hotspot", "knn", "pseudobulk", "simulate", "walk"]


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
