"""Grouped sums, beside SciPy's product with an indicator matrix. On a GPU the peer is PyTorch."""

from collections.abc import Iterator

import anndata
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bench.harness import Bench, Comparison

GENES = 10_000
DONORS = 100
CELL_TYPES = 6


def time_scipy(bench: Bench, counts: sparse.spmatrix, groups: NDArray[np.int64]) -> float | None:
    if not bench.has_peer("scipy"):
        return None

    def add_up() -> None:
        ones = np.ones(len(groups), dtype=counts.dtype)
        indicator = sparse.csr_matrix((ones, (groups, np.arange(len(groups)))))
        (indicator.asformat(counts.format) @ counts).toarray()

    return bench.time_peer(add_up)


def time_pytorch(bench: Bench, counts: sparse.spmatrix, groups: NDArray[np.int64]) -> float | None:
    """One `index_add_` of all entries, with the upload and the download."""
    if not bench.has_peer("torch"):
        return None
    import torch

    def add_up() -> None:
        values, genes, lengths, cell_groups = (
            torch.from_numpy(array).to(bench.device)
            for array in (counts.data, counts.indices, np.diff(counts.indptr), groups)
        )
        targets = torch.repeat_interleave(cell_groups * GENES, lengths) + genes
        sums = torch.zeros(DONORS * CELL_TYPES * GENES, dtype=torch.float64, device=bench.device)
        sums.index_add_(0, targets, values.double()).cpu()

    return bench.time_peer(add_up, warm_up=add_up)


def run(bench: Bench) -> Iterator[Comparison]:
    cells = bench.scaled(200_000)
    sizes = ("--cells", cells, "--genes", GENES, "--donors", DONORS, "--cell-types", CELL_TYPES)
    path = bench.simulate("study", "--rna", *sizes, "--density", 0.05) / "rna.h5ad"
    data = anndata.read_h5ad(path)
    groups = data.obs.groupby(["cell_type", "donor"], observed=True).ngroup().to_numpy()

    def seconds() -> float:
        timing = bench.cellwarp("pseudobulk", path, "--donor", "donor", "--cell-type", "cell_type")
        return timing.stages["pseudobulk"]

    workload = f"{cells:,} x {GENES:,}, 5% dense, {DONORS * CELL_TYPES} samples"
    if bench.device.startswith("cuda"):
        peer_seconds = time_pytorch(bench, data.X, groups)
        yield Comparison("pseudobulk", workload, seconds(), "PyTorch", peer_seconds)
        return
    yield Comparison("pseudobulk", workload, seconds(), "SciPy", time_scipy(bench, data.X, groups))

    data.X = data.X.tocsc()
    data.write_h5ad(path)
    peer_seconds = time_scipy(bench, data.X, groups)
    yield Comparison("pseudobulk", f"{workload}, CSC", seconds(), "SciPy", peer_seconds)
