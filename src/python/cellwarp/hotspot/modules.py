"""Modules and their scores, from plain tables and arrays."""

from typing import Any

import numpy as np
import pandas as pd

from cellwarp import _core
from cellwarp.hotspot import _steps


def compute_modules(
    Z_scores: pd.DataFrame,
    min_gene_threshold: int = 10,
    fdr_threshold: float | None = None,
    z_threshold: float | None = None,
    core_only: bool = False,
) -> "tuple[pd.Series[int], np.ndarray]":
    """Clusters genes by their local correlation Z.

    Returns each gene's module (-1 for none) and the linkage, in SciPy's layout. `z_threshold`
    replaces the cut that `fdr_threshold` (by default 0.05) would give.
    """
    z = _steps.doubles(Z_scores)
    fdr = 0.05 if fdr_threshold is None else fdr_threshold
    labels, linkage = _steps.run(
        lambda context: _core.find_modules(
            context, z, int(min_gene_threshold), bool(core_only), fdr, z_threshold
        )
    )
    return pd.Series(labels, index=Z_scores.index, name="Module"), linkage


def compute_scores(
    counts_sub: Any, model: str, num_umi: Any, neighbors: Any, weights: Any
) -> np.ndarray:
    """Each cell's score for one set of genes, whose counts are genes x cells."""

    def score(context: _core.Context) -> np.ndarray:
        study = _steps.open_study(context, counts_sub, model, num_umi, neighbors, weights, [])
        return study.scores([range(counts_sub.shape[0])])

    return _steps.doubles(_steps.run(score)[:, 0])
