"""Grouped sums, beside SciPy's product with an indicator matrix. On a GPU the peer is PyTorch."""

import dataclasses
import zlib
from collections.abc import Iterator
from pathlib import Path

import anndata
import h5py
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


def write_repeated_rows(path: Path, cells: int) -> None:
    """Cells with a count of 1 in every fifth gene. One compressed chunk serves the whole matrix."""
    chunk_cells = 100
    row = np.arange(0, GENES, 5, dtype=np.int32)
    data = anndata.AnnData(sparse.csr_matrix((cells, GENES), dtype=np.float32))
    data.obs["donor"] = np.arange(cells) % DONORS
    data.write_h5ad(path)
    with h5py.File(path, "a") as file:
        matrix = file["X"]
        for name in ("data", "indices", "indptr"):
            del matrix[name]
        matrix["indptr"] = np.arange(cells + 1, dtype=np.int64) * len(row)
        for name, values in (("indices", row), ("data", np.ones_like(row, dtype=np.float32))):
            chunk = np.tile(values, chunk_cells)
            array = matrix.create_dataset(
                name, (cells * len(row),), values.dtype, chunks=chunk.shape, compression="gzip"
            )
            compressed = zlib.compress(chunk.tobytes())
            for start in range(0, len(array), len(chunk)):
                array.id.write_direct_chunk((start,), compressed)


def stream_large_matrix(bench: Bench) -> Comparison:
    """At the standard size it has more than 2^31 entries, and 18 GB in memory."""
    cells = bench.scaled(1_100_000)
    path = bench.folder / "large.h5ad"
    write_repeated_rows(path, cells)
    once = dataclasses.replace(bench, repeats=1)
    timing = once.cellwarp("pseudobulk", path, "--donor", "donor", "--memory", "1G")

    entries = cells * GENES // 5
    summed = np.loadtxt(timing.out / "samples.tsv", skiprows=1, usecols=3).sum()
    if summed != entries:
        raise RuntimeError(f"the library sizes add up to {summed}, not {entries}")
    workload = f"{entries / 1e9:.2f}e9 entries under --memory 1G, whole command"
    note = f"peak memory {timing.peak_memory_bytes >> 20} MiB"
    return Comparison("pseudobulk", workload, timing.process, "none", None, note=note)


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
    yield stream_large_matrix(bench)
