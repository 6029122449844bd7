"""Variable genes and PCA beside scanpy; TF-IDF and LSI beside SciPy's sparse SVD."""

from collections.abc import Callable, Iterator
from pathlib import Path

import anndata
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import svds

from bench.harness import Bench, Comparison

Scores = NDArray[np.floating]

CELL_TYPES = 20
TARGET_SUM = 1e4


def draw_counts(cells: int, features: int, depth: int) -> sparse.csr_matrix:
    """Cells of several types, each of which raises a twentieth of the features."""
    random = np.random.default_rng(1)
    baseline = random.lognormal(sigma=1.5, size=features)
    blocks = []
    for _ in range(CELL_TYPES):
        raised = random.random(features) < 0.05
        rates = baseline * np.where(raised, random.lognormal(mean=1, size=features), 1)
        depths = (depth * random.lognormal(sigma=0.3, size=cells // CELL_TYPES)).astype(int)
        reads = random.choice(features, size=depths.sum(), p=rates / rates.sum())
        rows = np.repeat(np.arange(len(depths)), depths)
        ones = np.ones(len(reads), dtype=np.float32)
        blocks.append(sparse.csr_matrix((ones, (rows, reads)), shape=(len(depths), features)))
    counts = sparse.vstack(blocks, format="csr")
    return counts[random.permutation(counts.shape[0])]


def scanpy_pca(counts: sparse.csr_matrix) -> Scores:
    import scanpy

    data = anndata.AnnData(counts.copy())
    scanpy.pp.normalize_total(data, target_sum=TARGET_SUM)
    scanpy.pp.log1p(data)
    scanpy.pp.highly_variable_genes(data, n_top_genes=2000)
    scanpy.pp.pca(data, n_comps=50)
    return np.asarray(data.obsm["X_pca"])


def scipy_lsi(counts: sparse.csr_matrix) -> Scores:
    weighted = counts.copy()
    depths = np.asarray(counts.sum(axis=1)).ravel()
    totals = np.asarray(counts.sum(axis=0)).ravel()
    weighted.data *= np.repeat(TARGET_SUM / depths, np.diff(counts.indptr))
    weighted.data *= counts.shape[0] / totals[counts.indices]
    np.log1p(weighted.data, out=weighted.data)
    left, values, _ = svds(weighted, k=31, random_state=1)
    return np.asarray(left * values)[:, np.argsort(-values)[1:]]


def time_peer(
    bench: Bench, embed: Callable[[sparse.csr_matrix], Scores], counts: sparse.csr_matrix
) -> tuple[float, Scores]:
    results: list[Scores] = []
    seconds = bench.time_peer(lambda: results.append(embed(counts)), lambda: embed(counts[:200]))
    return seconds, results[0]


def agreement(out: Path, expected: Scores) -> str:
    found = np.loadtxt(out / "embedding.tsv.gz", skiprows=1)[:, 1:]
    norms = np.linalg.norm(found, axis=0) * np.linalg.norm(expected, axis=0)
    cosines = np.abs((found * expected).sum(axis=0)) / norms
    return f"least cosine between components {cosines.min():.5f}"


def run(bench: Bench) -> Iterator[Comparison]:
    cases = (
        ("pca", 50, bench.scaled(20_000), 20_000, 2000, "scanpy", scanpy_pca),
        ("lsi", 30, bench.scaled(10_000), 50_000, 1500, "scipy", scipy_lsi),
    )
    for method, components, cells, features, depth, peer, embed in cases:
        counts = draw_counts(cells, features, depth)
        path = bench.folder / "counts.h5ad"
        anndata.AnnData(counts).write_h5ad(path)
        timing = bench.cellwarp("embed", path, "--method", method, "--components", components)

        peer_seconds, note = None, ""
        if bench.has_peer(peer):
            peer_seconds, scores = time_peer(bench, embed, counts)
            note = agreement(timing.out, scores)
        workload = f"{method}, {cells:,} x {features:,}, {components} components"
        seconds = timing.stages["embed"]
        yield Comparison("embed", workload, seconds, peer, peer_seconds, target=3, note=note)
