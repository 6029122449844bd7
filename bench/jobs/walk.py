"""Labelling on a tree beside CellWalkR's recorded time, and diffusion alone beside SciPy.

On a GPU the peer of the diffusion is PyTorch.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bench.harness import Bench, Comparison, Timing

ALPHA = 0.5
PEER_PRODUCTS = 15
#: CellWalkR 0.99.1 on the standard workload, on one core of an AMD Zen 5.
CELLWALKR_SECONDS = 29.0


def time_walk(bench: Bench, study: Path, *options: object) -> Timing:
    inputs = ("--markers", study / "markers.tsv", "--genes", study / "genes.gtf")
    return bench.cellwarp("walk", study / "atac.h5ad", *inputs, *options)


def tree_labelling(bench: Bench) -> Iterator[Comparison]:
    cells = bench.scaled(4000)
    sizes = ("--atac-cells", cells, "--peaks", 50_000, "--fragments", 2150, "--regions", 1000)
    study = bench.simulate("tree", "--atac", "--cell-types", 16, *sizes)
    options = ("--tree", study / "tree.nwk", "--regions", study / "regions.bed")
    timing = time_walk(bench, study, *options, "--graph", "jaccard")
    yield Comparison(
        "tree labelling",
        f"{cells:,} cells, 50,000 peaks, all-pairs Jaccard, 1,000 eSNPs",
        sum(timing.stages[stage] for stage in ("graph", "diffusion", "regions")),
        "CellWalkR",
        CELLWALKR_SECONDS if bench.size == "standard" else None,
        target=100,
        recorded=True,
        note=f"{timing.process:.2f} s with start-up and files",
    )


def read_system(result: Path) -> tuple[sparse.csr_array, NDArray[np.float32]]:
    """The cell graph and the weighted label edges of a finished run."""
    weight = float(json.loads((result / "run.json").read_text())["options"]["label_weight"][0])
    edges = pd.read_csv(result / "label_edges.tsv.gz", sep="\t", index_col=0).to_numpy(np.float32)
    pairs = pd.read_csv(result / "cell_graph.tsv.gz", sep="\t")
    positions = (pairs["cell"].to_numpy(np.int32), pairs["other"].to_numpy(np.int32))
    upper = sparse.csr_array((pairs["weight"].to_numpy(np.float32), positions))
    return sparse.csr_array(upper + sparse.triu(upper, 1).T), weight * edges


def chebyshev(graph: Any, edges: Any, degrees: Any, identity: Any) -> Any:
    """The influence of each cell on each label, in NumPy's arrays or PyTorch's."""
    cell_scale = (ALPHA / (degrees + edges.sum(1)))[:, None]
    label_scale = (ALPHA / edges.sum(0))[:, None]
    restart = (1 - ALPHA) * identity
    previous, current, weight = (0 * edges, 0 * identity), (0 * edges, restart), 2.0
    for _ in range(PEER_PRODUCTS):
        cells = cell_scale * (graph @ current[0] + edges @ current[1])
        labels = label_scale * (edges.T @ current[0]) + restart
        weight = 1 / (1 - ALPHA**2 * weight / 4)
        cells = previous[0] + weight * (cells - previous[0])
        previous, current = current, (cells, previous[1] + weight * (labels - previous[1]))
    return current[0]


def time_scipy(bench: Bench, result: Path) -> tuple[float, str]:
    graph, edges = read_system(result)
    identity = np.eye(edges.shape[1], dtype=np.float32)
    found: list[NDArray[np.float32]] = []
    seconds = bench.time_peer(lambda: found.append(chebyshev(graph, edges, graph.sum(1), identity)))
    ours = pd.read_csv(result / "influence.tsv.gz", sep="\t", index_col=0).to_numpy()
    difference = (np.abs(ours - found[0]).max(axis=0) / ours.max(axis=0)).max()
    return seconds, f"{graph.nnz:,} entries; results differ by {difference:.0e}"


def time_pytorch(bench: Bench, result: Path) -> float:
    import torch

    graph, edges = read_system(result)
    on_host = torch.sparse_csr_tensor(graph.indptr, graph.indices, graph.data, graph.shape)

    def solve(degrees: NDArray[np.float32]) -> None:
        dense = (edges, degrees, np.eye(edges.shape[1], dtype=np.float32))
        tensors = (torch.from_numpy(array).to(bench.device) for array in dense)
        chebyshev(on_host.to(bench.device), *tensors).cpu()

    work = partial(solve, graph.sum(1))
    return bench.time_peer(work, warm_up=work)


def diffusion(bench: Bench) -> Iterator[Comparison]:
    cells = bench.scaled(100_000)
    sizes = ("--atac-cells", cells, "--peaks", 4000, "--fragments", 150)
    study = bench.simulate("flat", "--atac", "--cell-types", 50, *sizes)
    timing = time_walk(bench, study, "--graph", "knn", "-k", 30, "--write-graph")
    workload = f"{cells:,} cells in random order, k = 30, 50 labels"
    row = partial(Comparison, "diffusion", workload, timing.stages["diffusion"])
    if bench.device.startswith("cuda"):
        yield row("PyTorch", time_pytorch(bench, timing.out) if bench.has_peer("torch") else None)
    else:
        seconds, note = time_scipy(bench, timing.out) if bench.with_peers else (None, "")
        yield row("SciPy float32 Chebyshev", seconds, target=6, note=note)


def run(bench: Bench) -> Iterator[Comparison]:
    yield from tree_labelling(bench)
    yield from diffusion(bench)
