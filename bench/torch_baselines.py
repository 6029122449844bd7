"""The plain PyTorch formulation of each job, which is the baseline on a GPU.

As a script, `torch_baselines.py DEVICE` times them on random data of the GPU bundle's sizes. It
needs nothing but PyTorch.
"""

import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor

NEIGHBORS = 30


def nearest_neighbors(points: Tensor, k: int) -> Tensor:
    """Blocks of distances in TF32, then `topk`. Unlike cellwarp's search, it is not exact."""
    torch.set_float32_matmul_precision("high")
    norms = points.square().sum(dim=1)
    found = [
        torch.addmm(norms, queries, points.T, alpha=-2).topk(k + 1, largest=False).indices
        for queries in points.split(2**30 // len(points))
    ]
    torch.set_float32_matmul_precision("highest")
    return torch.cat(found)


def autocorrelation(graph: Tensor, residuals: Tensor) -> Tensor:
    """Given the dense residuals, so without the fit of the model or the calibrated test."""
    return torch.cat([(block * (graph @ block)).sum(dim=0) for block in residuals.split(500, 1)])


def local_correlation(graph: Tensor, residuals: Tensor) -> Tensor:
    return torch.cat([residuals.T @ (graph @ block) for block in residuals.split(500, 1)], dim=1)


def permutation_maxima(genotypes: Tensor, basis: Tensor, permuted: Tensor) -> Tensor:
    """One gene: `genotypes` are projected and scaled already, and `permuted` has a row a draw."""
    projected = permuted - permuted @ basis @ basis.T
    return (genotypes @ torch.nn.functional.normalize(projected).T).square().amax(dim=0)


def diffusion(graph: Tensor, edges: Tensor, products: int = 15) -> Tensor:
    """The products of the walk, without the few vector updates of Chebyshev's method."""
    cells = edges
    labels = torch.eye(edges.shape[1], device=edges.device)
    for _ in range(products):
        cells, labels = (graph @ cells + edges @ labels) / 64, edges.T @ cells / len(edges)
    return cells


def random_graph(cells: int, degree: int, clusters: int) -> Tensor:
    """Edges within clusters whose cells are interleaved, as cells in random order would be."""
    members = torch.randint(cells // clusters, (cells, degree)).sort().values
    columns = members * clusters + torch.arange(cells)[:, None] % clusters
    offsets = torch.arange(cells + 1) * degree
    return torch.sparse_csr_tensor(
        offsets.int(), columns.flatten().int(), torch.ones(cells * degree), (cells, cells)
    )


def report(job: str, work: Callable[[], Tensor]) -> None:
    """Copying one value to the host waits for the device. A quick job is timed a second time."""
    for _ in range(2):
        start = time.perf_counter()
        work().flatten()[0].item()
        seconds = time.perf_counter() - start
        if seconds > 5:
            break
    print(f"{job}\t{seconds:.3f}", flush=True)


def main(device: str) -> None:
    cells, genes, phenotypes = (20_000, 500, 10) if device == "cpu" else (1_000_000, 5000, 500)
    torch.set_default_device(device)
    torch.manual_seed(1)

    graph = random_graph(cells, 2 * NEIGHBORS, clusters=50)
    edges = torch.rand(cells, 50)
    report("diffusion", lambda: diffusion(graph, edges))

    donors = 1000
    genotypes = torch.randn(5000, donors)
    basis = torch.linalg.qr(torch.randn(donors, 21)).Q
    orders = torch.rand(10_000, donors).argsort()
    values = torch.randn(phenotypes, donors)
    report(
        "cis permutations",
        lambda: torch.stack([permutation_maxima(genotypes, basis, y[orders]) for y in values]),
    )

    graph = random_graph(cells, 3 * NEIGHBORS // 2, clusters=10)
    residuals = torch.randn(cells, genes)
    report("autocorrelation", lambda: autocorrelation(graph, residuals))
    report("local correlation", lambda: local_correlation(graph, residuals))

    points = torch.randn(cells, 50)
    report("exact KNN", lambda: nearest_neighbors(points, NEIGHBORS))


if __name__ == "__main__":
    main(sys.argv[1])
