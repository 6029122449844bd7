"""Autocorrelation and local correlation, beside Hotspot and a NumPy version of the formulas."""

import io
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bench.harness import Bench, Comparison

GENES = 2000
DENSITY = 0.11
K = 30
PAIR_GENES = 300
#: Hotspot walks the graph once for each pair, so beyond this many cells it is timed on fewer genes
#: and scaled up by the number of pairs.
CELLS_FOR_ALL_PAIRS = 2000
SAMPLED_PAIR_GENES = 100
#: It tests one gene at a time, so it is timed on at most this many cells x genes, and scaled up.
SAMPLED_VALUES = 40_000_000


def read_neighbors(bench: Bench, path: Path) -> NDArray[np.int64]:
    table = bench.cellwarp("knn", path, "--latent", "X_pca", "-k", K).out / "neighbors.tsv.gz"
    return np.loadtxt(table, dtype=np.int64, skiprows=1, usecols=range(1, K + 1))


def make_peer(data: anndata.AnnData, neighbors: NDArray[np.int64], model: str) -> Any:
    """A Hotspot object on cellwarp's graph, so that neither side's search is timed."""
    import pandas

    import hotspot

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        peer = hotspot.Hotspot(
            data, model=model, latent_obsm_key="X_pca", umi_counts_obs_key="total_counts"
        )
    peer.neighbors = pandas.DataFrame(neighbors, index=data.obs_names)
    weights = hotspot.knn.make_weights_non_redundant(neighbors, np.ones(neighbors.shape))
    peer.weights = pandas.DataFrame(weights, index=data.obs_names)
    return peer


def time_peer_autocorrelation(
    bench: Bench, data: anndata.AnnData, neighbors: NDArray[np.int64], model: str
) -> float | None:
    if not bench.has_peer("hotspot"):
        return None
    warm_up = make_peer(data[:, :8].copy(), neighbors, model).compute_autocorrelations
    sample = data[:, : SAMPLED_VALUES // data.n_obs].copy()
    work = make_peer(sample, neighbors, model).compute_autocorrelations
    seconds = bench.time_peer(partial(work, jobs=bench.threads), warm_up)
    return seconds * float(data.n_vars / sample.n_vars)


def time_peer_pairs(
    bench: Bench, data: anndata.AnnData, neighbors: NDArray[np.int64], genes: list[str]
) -> tuple[float | None, str]:
    if not bench.has_peer("hotspot"):
        return None, ""
    timed = genes if data.n_obs <= CELLS_FOR_ALL_PAIRS else genes[:SAMPLED_PAIR_GENES]
    work = make_peer(data, neighbors, "danb").compute_local_correlations
    with redirect_stdout(io.StringIO()):
        warm_up = partial(work, genes[:3])
        seconds = bench.time_peer(partial(work, timed, jobs=bench.threads), warm_up)
    scale = len(genes) * (len(genes) - 1) / (len(timed) * (len(timed) - 1))
    return seconds * scale, "" if scale == 1 else f"scaled up from {len(timed)} genes"


def numpy_pairs(
    counts: sparse.csc_matrix,
    genes: NDArray[np.intp],
    depth: NDArray[np.float64],
    graph: sparse.csr_matrix,
) -> NDArray[np.float64]:
    """Pair Z under the danb model, as one sparse and one dense product."""
    values = counts[:, genes].toarray(order="C").astype(np.float64)
    totals = values.sum(axis=0)
    shares = totals / depth.sum()
    means = np.outer(depth, shares)
    residuals = values - means
    excess = np.einsum("ij,ij->j", residuals, residuals) - totals
    dispersions = np.where(excess < 0, 1e-9, excess / (shares**2 * (depth @ depth)))
    residuals /= np.sqrt(means * (1 + means * dispersions))

    smoothed = graph @ residuals
    energies = np.einsum("ij,ij->j", smoothed, smoothed)
    z: NDArray[np.float64] = residuals.T @ smoothed / np.sqrt(np.maximum.outer(energies, energies))
    np.fill_diagonal(z, 0)
    return z


def time_numpy_pairs(
    bench: Bench, data: anndata.AnnData, neighbors: NDArray[np.int64], genes: list[str], out: Path
) -> tuple[float | None, str]:
    if not bench.with_peers:
        return None, ""
    offsets = np.arange(0, neighbors.size + 1, K)
    entries = (np.ones(neighbors.size), neighbors.ravel(), offsets)
    directed = sparse.csr_matrix(entries, shape=(data.n_obs, data.n_obs))
    depth = data.obs["total_counts"].to_numpy()
    columns = data.var_names.get_indexer(genes)
    work = partial(numpy_pairs, data.X, columns, depth, (directed + directed.T).tocsr())

    table = out / "local_correlation_z.tsv.gz"
    ours = np.loadtxt(table, skiprows=1, usecols=range(1, len(genes) + 1))
    error = np.max(np.abs(work() - ours) / np.maximum(1, np.abs(ours)))
    return bench.time_peer(work), f"Z differs by at most {error:.0e}"


def run(bench: Bench) -> Iterator[Comparison]:
    cells = bench.scaled(20_000)
    size = ("--cells", cells, "--genes", GENES, "--density", DENSITY)
    data = anndata.read_h5ad(bench.simulate("study", "--rna", *size) / "rna.h5ad")
    data.obs["total_counts"] = np.asarray(data.X.sum(axis=1), dtype=np.float64).ravel()
    # Hotspot stops at a gene without counts.
    data = data[:, data.X.getnnz(axis=0) > 0].copy()
    path = bench.folder / "counts.h5ad"
    data.write_h5ad(path)
    neighbors = read_neighbors(bench, path)
    command = ("hotspot", path, "--latent", "X_pca", "--depth", "total_counts", "-k", K)

    for layout, model in (
        ("csr", "danb"),
        ("csc", "bernoulli"),
        ("csc", "normal"),
        ("csc", "danb"),
    ):
        data.X = data.X.asformat(layout)
        data.write_h5ad(path)
        timing = bench.cellwarp(*command, "--model", model, "--top-genes", PAIR_GENES)
        yield Comparison(
            "autocorrelation",
            f"{cells:,} x {data.n_vars:,}, {DENSITY:.0%} dense, {layout.upper()}, {model}",
            timing.stages["autocorrelation"],
            "Hotspot",
            time_peer_autocorrelation(bench, data, neighbors, model),
            target=25,
        )

    genes = np.loadtxt(timing.out / "modules.tsv", dtype=str, skiprows=1, usecols=0).tolist()
    row = partial(
        Comparison, "local correlation", f"{cells:,} x {len(genes)}", timing.stages["pairs"]
    )
    seconds, note = time_peer_pairs(bench, data, neighbors, genes)
    yield row("Hotspot", seconds, target=500, note=note)
    seconds, note = time_numpy_pairs(bench, data, neighbors, genes, timing.out)
    yield row("NumPy", seconds, target=4, note=note)
