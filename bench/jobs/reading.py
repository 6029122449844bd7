"""Reading one count matrix in each format, beside anndata, scanpy and SciPy.

cellwarp's time includes checking every index and value, which the peers do not do.
"""

import gzip
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import anndata
import h5py
import numpy as np
import scipy.io

from bench.harness import Bench, Comparison

GENES = 30_000
DENSITY = 0.076


def write_tenx_hdf5(data: anndata.AnnData, path: Path) -> None:
    """With Cell Ranger's types, chunks and filters."""
    arrays = {
        "data": data.X.data.astype(np.int32),
        "indices": data.X.indices.astype(np.int64),
        "indptr": data.X.indptr.astype(np.int64),
        "shape": np.array(data.shape[::-1], dtype=np.int32),
        "barcodes": np.array(data.obs_names, dtype="S"),
        "features/id": np.array(data.var_names, dtype="S"),
        "features/name": np.array(data.var_names, dtype="S"),
        "features/feature_type": np.full(data.n_vars, b"Gene Expression"),
        "features/genome": np.full(data.n_vars, b"simulated"),
    }
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            chunks = (min(len(array), 80_000),)
            file.create_dataset(
                f"matrix/{name}", data=array, chunks=chunks, shuffle=True, compression="gzip"
            )


def write_matrix_market(data: anndata.AnnData, folder: Path) -> Path:
    folder.mkdir()
    (folder / "barcodes.tsv").write_text("\n".join(data.obs_names))
    (folder / "features.tsv").write_text("\n".join(data.var_names))
    scipy.io.mmwrite(folder / "matrix.mtx", data.X.T.astype(np.int32))
    return folder / "matrix.mtx"


def compress(path: Path) -> Path:
    compressed = path.with_suffix(path.suffix + ".gz")
    with path.open("rb") as source, gzip.open(compressed, "wb", compresslevel=3) as target:
        shutil.copyfileobj(source, target)
    return compressed


def read_matrix_market(path: Path) -> object:
    return scipy.io.mmread(path).tocsc()


def read_tenx_hdf5(path: Path) -> object:
    import scanpy

    return scanpy.read_10x_h5(path)


def compare(
    bench: Bench,
    workload: str,
    path: Path,
    peer: str,
    read: Callable[[Path], object],
    target: float,
) -> Comparison:
    seconds = bench.cellwarp("inspect", path).stages["read"]
    work = partial(read, path)
    peer_seconds = bench.time_peer(work, warm_up=work) if bench.has_peer(peer) else None
    return Comparison("reading", workload, seconds, peer, peer_seconds, target)


def run(bench: Bench) -> Iterator[Comparison]:
    if bench.device != "cpu":
        return
    # SciPy's MatrixMarket reader otherwise takes every core.
    scipy.io._fast_matrix_market.PARALLELISM = bench.threads
    cells = bench.scaled(10_000)
    study = bench.simulate(
        "study", "--rna", "--cells", cells, "--genes", GENES, "--density", DENSITY
    )
    data = anndata.read_h5ad(study / "rna.h5ad")
    size = f"{data.X.nnz / 1e6:.1f}M entries"

    path = bench.folder / "counts.h5"
    for compression, target in ((None, 1.0), ("lzf", 1.0), ("gzip", 1.4)):
        data.write_h5ad(path, compression=compression)
        workload = f"h5ad, {compression or 'plain'}, {size}"
        yield compare(bench, workload, path, "anndata", anndata.read_h5ad, target)

    write_tenx_hdf5(data, path)
    yield compare(bench, f"10x HDF5, {size}", path, "scanpy", read_tenx_hdf5, 4)

    path = write_matrix_market(data, bench.folder / "tenx")
    yield compare(bench, f"mtx, {size}", path, "scipy", read_matrix_market, 2)
    yield compare(bench, f"mtx.gz, {size}", compress(path), "scipy", read_matrix_market, 2)
