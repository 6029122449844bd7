"""Puts results into an AnnData, where scanpy's users look for them."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from cellwarp._inputs import is_anndata, is_mudata
from cellwarp._results import Results

logger = logging.getLogger("cellwarp")


def _analysed_part(data: Any, results: Results) -> Any:
    """The AnnData that the command read, or None if it read a file or a bare matrix."""
    if not is_mudata(data):
        return data if is_anndata(data) else None
    element = results.run["options"].get("layer") or ""
    return data.mod[element.split("/")[1]] if element.startswith("mod/") else None


def _aligned(table: pd.DataFrame, names: pd.Index) -> pd.DataFrame | None:
    """The rows of `table` for `names`, with missing values where it has none."""
    if table.index.equals(names):
        return table.set_axis(names)
    if names.is_unique and table.index.is_unique:
        return table.reindex(names)
    logger.warning("names repeat, so some results are not stored; call `var_names_make_unique`")
    return None


def _add_columns(annotations: pd.DataFrame, table: pd.DataFrame, prefix: str) -> None:
    aligned = _aligned(table, annotations.index)
    for name, values in [] if aligned is None else aligned.items():
        is_number = pd.api.types.is_numeric_dtype(values.dtype)
        annotations[f"{prefix}_{name}"] = values.array if is_number else pd.Categorical(values)


def _add_cell_matrix(adata: Any, key: str, table: pd.DataFrame) -> None:
    if (aligned := _aligned(table, adata.obs_names)) is not None:
        # An h5ad file cannot hold a slash in a column's name.
        adata.obsm[key] = aligned.rename(columns=lambda name: name.replace("/", "_"))


def _record(results: Results) -> dict[str, Any]:
    """What an h5ad file can hold of run.json."""
    options = {k: v for k, v in results.run["options"].items() if v is not None and v != []}
    found = {what.replace("/", "_"): v for what, v in results.found.items() if v is not None}
    return {"params": options, "found": found, "version": results.run["version"]}


def store_embedding(data: Any, results: Results, key: str | None) -> None:
    if (adata := _analysed_part(data, results)) is None:
        return
    method = results.run["options"]["method"]
    usual_keys = f"X_{method}", "PCs" if method == "pca" else "LSI", method
    scores_key, loadings_key, record_key = (key, key, key) if key else usual_keys

    adata.obsm[scores_key] = results.embedding.to_numpy(np.float32, copy=True)
    if (loadings := _aligned(results.loadings, adata.var_names)) is not None:
        adata.varm[loadings_key] = loadings.fillna(0).to_numpy(np.float32)
        adata.var["highly_variable"] = loadings.notna().any(axis=1).to_numpy()
    variances = {name: values.to_numpy() for name, values in results.components.items()}
    adata.uns[record_key] = _record(results) | variances


def store_neighbors(data: Any, results: Results, key: str | None) -> None:
    from scipy.sparse import csr_matrix

    if not hasattr(data, "obsp") or not data.obs_names.equals(results.neighbors.index):
        return
    cells, k = results.neighbors.shape
    columns = results.neighbors.to_numpy().flatten()
    offsets = np.arange(0, cells * k + 1, k)
    distances = csr_matrix((results.distances.to_numpy().flatten(), columns, offsets), (cells,) * 2)
    edges = csr_matrix((np.ones(cells * k, np.float32), columns.copy(), offsets), (cells,) * 2)

    prefix = f"{key}_" if key else ""
    data.obsp[f"{prefix}distances"] = distances
    data.obsp[f"{prefix}connectivities"] = edges.maximum(edges.T)
    options = results.run["options"]
    data.uns[key or "neighbors"] = {
        "distances_key": f"{prefix}distances",
        "connectivities_key": f"{prefix}connectivities",
        # scanpy counts a cell among its own neighbours.
        "params": {
            "n_neighbors": k + 1,
            "method": "binary",
            "metric": options["metric"],
            "use_rep": options["latent"],
        },
    }


def store_hotspot(data: Any, results: Results, key: str) -> None:
    if (adata := _analysed_part(data, results)) is None:
        return
    adata.uns[key] = _record(results)
    _add_cell_matrix(adata, key, results.module_scores)
    _add_columns(adata.var, results.genes[["C", "Z", "pval", "log10_pval", "fdr"]], key)
    if results.genes.index.is_unique:
        _add_columns(adata.var, results.modules.reindex(adata.var_names, fill_value=-1), key)


def store_walk(data: Any, results: Results, key: str) -> None:
    if (adata := _analysed_part(data, results)) is None:
        return
    adata.uns[key] = _record(results)
    _add_cell_matrix(adata, key, results.cell_scores)
    _add_columns(adata.obs, results.cells, key)


def store_de(data: Any, results: Results, key: str) -> None:
    """As `rank_genes_groups` does, with a field for each cell type, or else one for the test."""
    if (adata := _analysed_part(data, results)) is None:
        return
    options, genes = results.run["options"], results.genes
    groups = dict(list(genes.groupby("cell_type"))) if options["by"] else {options["test"]: genes}
    ranked = {}
    for group, table in groups.items():
        # A test of several columns has no direction.
        scores = -table["log10_pval"] * np.sign(table["log2fc"]).fillna(1)
        ranked[str(group)] = (
            table.assign(scores=scores).sort_values("scores", ascending=False).reset_index()
        )

    record = _record(results)
    record["params"] |= {
        "groupby": options["by"] or options["test"],
        "reference": options["formula"],
    }
    record["params"] |= {"method": options["model"], "use_raw": False}
    fields = {
        "names": "gene",
        "scores": "scores",
        "logfoldchanges": "log2fc",
        "pvals": "pval",
        "pvals_adj": "fdr",
    }
    for field, column in fields.items():
        by_group = pd.DataFrame({group: table[column] for group, table in ranked.items()})
        record[field] = by_group.to_records(index=False)
    adata.uns[key] = record
