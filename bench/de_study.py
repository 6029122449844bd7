"""Simulated studies for the benchmark and the calibration of `cellwarp de`."""

from dataclasses import dataclass
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scipy.sparse


@dataclass(frozen=True)
class Shape:
    """Negative binomial counts, with normal effects on the log mean."""

    individuals: int
    samples_each: int = 1
    cells_each: int = 100
    #: The standard deviation of the log of a sample's size.
    size_spread: float = 0.7
    genes: int = 2000
    #: The mean and standard deviation over genes of the log mean count.
    level: float = -0.5
    level_spread: float = 1.0
    individual_sd: float = 0.0
    sample_sd: float = 0.3
    pool_sd: float = 0.0
    #: Of each sample's slope on `score`.
    slope_sd: float = 0.0
    #: The first `affected` genes have this slope on `predictor`.
    affected: int = 0
    effect: float = 0.0
    predictor: str = "case"
    seed: int = 1


def draw_cells(shape: Shape, random: np.random.Generator) -> pd.DataFrame:
    """`case` goes by individual, `marker` and `treated` by sample, and `score` by cell."""
    samples = shape.individuals * shape.samples_each
    sizes = shape.cells_each * np.exp(shape.size_spread * random.normal(size=samples))
    sample = np.repeat(np.arange(samples), np.maximum(10, sizes.round().astype(int)))
    individual = sample // shape.samples_each
    depth = random.normal(0, 0.35, len(sample)) + random.normal(0, 0.15, samples)[sample]
    return pd.DataFrame(
        {
            "individual": individual,
            "sample": sample,
            "pool": random.permutation(samples)[sample] % 8,
            "case": individual % 2,
            "arm": pd.Categorical(np.array(["a", "b", "c"])[individual % 3]),
            "treated": sample % 2,
            "marker": random.normal(size=samples)[sample],
            "age": random.normal(size=shape.individuals)[individual],
            "score": random.normal(size=len(sample)),
            "n_counts": 5000 * np.exp(depth),
            "cngeneson": (depth + random.normal(0, 0.1, len(sample))) / 0.4,
            "pc_mito": random.gamma(4, 1, len(sample)),
        },
        index=[f"c{i}" for i in range(len(sample))],
    )


def write_study(shape: Shape, path: Path) -> anndata.AnnData:
    random = np.random.default_rng(shape.seed)
    cells = draw_cells(shape, random)
    blocks = []
    for first in range(0, shape.genes, 250):
        genes = min(250, shape.genes - first)

        def by(column: str, sd: float, genes: int = genes) -> np.ndarray:
            codes = cells[column].to_numpy()
            return random.normal(0, sd, (codes.max() + 1, genes))[codes]

        log_mean = by("sample", shape.sample_sd) + by("individual", shape.individual_sd)
        log_mean += (
            by("pool", shape.pool_sd) + by("sample", shape.slope_sd) * cells[["score"]].values
        )
        log_mean += random.normal(shape.level, shape.level_spread, genes)
        log_mean += np.log(cells[["n_counts"]].values / 5000)
        is_affected = first + np.arange(genes) < shape.affected
        log_mean += cells[[shape.predictor]].values * is_affected * shape.effect
        size = np.exp(random.normal(0.7, 0.5, genes))
        counts = random.negative_binomial(size, size / (size + np.exp(log_mean)))
        blocks.append(scipy.sparse.csr_matrix(counts.astype(np.float32)))
    names = pd.DataFrame(index=[f"g{i}" for i in range(shape.genes)])
    study = anndata.AnnData(scipy.sparse.hstack(blocks, format="csr"), obs=cells, var=names)
    study.write_h5ad(path)
    return study
