"""Exact neighbours, beside faiss (flat, and IVF at a recall of 0.99), pynndescent and SciPy.

On a GPU the peer is PyTorch.
"""

from collections.abc import Iterator
from functools import partial

import anndata
import numpy as np
from numpy.typing import NDArray

from bench.harness import Bench, Comparison

Points = NDArray[np.float32]
Neighbors = NDArray[np.int64]

K = 30
DIMENSIONS = 50
CLUSTERS = 20
IVF_RECALL = 0.99
#: Searches that treat every query alike are timed on this many, and scaled up.
SAMPLED_QUERIES = 10_000


def draw_points(cells: int, dimensions: int, separation: float) -> Points:
    """Unit normal noise around centres whose coordinates have the deviation `separation`."""
    random = np.random.default_rng(1)
    centres = random.normal(scale=separation, size=(CLUSTERS, dimensions))
    noise = random.normal(size=(cells, dimensions))
    return (centres[random.integers(CLUSTERS, size=cells)] + noise).astype(np.float32)


def time_cellwarp(bench: Bench, points: Points) -> tuple[float, Neighbors]:
    """The search's seconds, and the neighbours of the sampled queries."""
    path = bench.folder / "points.h5ad"
    anndata.AnnData(shape=(len(points), 0), obsm={"latent": points}).write_h5ad(path)
    timing = bench.cellwarp("knn", path, "--latent", "latent", "-k", K)
    neighbors = np.loadtxt(
        timing.out / "neighbors.tsv.gz", dtype=np.int64, skiprows=1, max_rows=SAMPLED_QUERIES
    )
    return timing.stages["knn"], neighbors[:, 1:]


def recall(exact: Neighbors, found: Neighbors) -> float:
    return float((exact[:, :, None] == found[: len(exact), None, :]).any(axis=2).mean())


def time_faiss_flat(bench: Bench, points: Points, exact: Neighbors) -> tuple[float | None, str]:
    if not bench.has_peer("faiss"):
        return None, ""
    import faiss

    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points)
    queries = points[: len(exact)]
    found: list[Neighbors] = []
    seconds = bench.time_peer(lambda: found.append(index.search(queries, K + 1)[1]))
    return seconds * len(points) / len(queries), f"its recall {recall(exact, found[0]):.4f}"


def time_faiss_ivf(bench: Bench, points: Points, exact: Neighbors) -> tuple[float | None, str]:
    """With the fewest probes that reach the recall; training counts, the tuning does not."""
    if not bench.has_peer("faiss"):
        return None, ""
    import faiss

    built = []

    def build() -> None:
        built.append(faiss.index_factory(points.shape[1], f"IVF{round(len(points) ** 0.5)},Flat"))
        built[-1].train(points)
        built[-1].add(points)

    building = bench.time_peer(build)
    index = faiss.extract_index_ivf(built[-1])
    trial = exact[:1000]
    while (reached := recall(trial, index.search(points[: len(trial)], K + 1)[1])) < IVF_RECALL:
        index.nprobe += 1 + index.nprobe // 16
    searching = bench.time_peer(partial(index.search, points[: len(exact)], K + 1))
    note = f"its recall {reached:.4f}, with {index.nprobe} probes"
    return building + searching * len(points) / len(exact), note


def time_pynndescent(bench: Bench, points: Points, exact: Neighbors) -> tuple[float | None, str]:
    if not bench.has_peer("pynndescent"):
        return None, ""
    from pynndescent import NNDescent

    found: list[Neighbors] = []

    def search(data: Points) -> None:
        index = NNDescent(data, n_neighbors=K + 1, random_state=1, n_jobs=bench.threads)
        found.append(index.neighbor_graph[0])

    seconds = bench.time_peer(partial(search, points), warm_up=partial(search, points[:2000]))
    return seconds, f"its recall {recall(exact, found[-1]):.4f}"


def time_scipy_tree(bench: Bench, points: Points) -> float | None:
    if not bench.has_peer("scipy"):
        return None
    from scipy.spatial import KDTree

    return bench.time_peer(lambda: KDTree(points).query(points, K + 1, workers=bench.threads))


def time_pytorch(bench: Bench, points: Points) -> float | None:
    if not bench.has_peer("torch"):
        return None
    import torch

    from bench import torch_baselines

    def search(data: Points) -> None:
        torch_baselines.nearest_neighbors(torch.from_numpy(data).to(bench.device), K).cpu()

    return bench.time_peer(partial(search, points), warm_up=partial(search, points[:2000]))


def run(bench: Bench) -> Iterator[Comparison]:
    cells = bench.scaled(100_000)

    points = draw_points(cells, DIMENSIONS, separation=3)
    seconds, exact = time_cellwarp(bench, points)
    workload = f"{cells:,} x {DIMENSIONS}, {CLUSTERS} clusters, k = {K}"
    if bench.device.startswith("cuda"):
        yield Comparison("knn", workload, seconds, "PyTorch", time_pytorch(bench, points), 4)
        return
    for peer, time_peer, target in (
        ("faiss flat", time_faiss_flat, 6),
        ("faiss IVF", time_faiss_ivf, 2),
        ("pynndescent", time_pynndescent, 2),
    ):
        peer_seconds, note = time_peer(bench, points, exact)
        yield Comparison("knn", workload, seconds, peer, peer_seconds, target, note=note)

    points = draw_points(cells, DIMENSIONS, separation=0)
    seconds, exact = time_cellwarp(bench, points)
    peer_seconds, note = time_faiss_flat(bench, points, exact)
    workload = f"{cells:,} x {DIMENSIONS}, no clusters, k = {K}"
    yield Comparison("knn", workload, seconds, "faiss flat", peer_seconds, note=note)

    points = draw_points(cells, 2, separation=3)
    seconds, _ = time_cellwarp(bench, points)
    workload = f"{cells:,} x 2, k = {K}"
    yield Comparison("knn", workload, seconds, "SciPy KDTree", time_scipy_tree(bench, points))
