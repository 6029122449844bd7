"""Abundance studies with known truth, for the benchmark and the calibration runs."""

import csv
import gzip
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Row = dict[str, str]

#: Reads counts.tsv and design.tsv, whose last column is tested, as Milo calls edgeR.
EDGER = """
suppressMessages(library(edgeR))
counts <- as.matrix(read.delim("counts.tsv", row.names = 1))
design <- as.matrix(read.delim("design.tsv"))
seconds <- system.time({
  y <- estimateDisp(calcNormFactors(DGEList(counts), method = "TMM"), design)
  test <- glmQLFTest(glmQLFit(y, design, robust = TRUE), coef = ncol(design))$table
})[["elapsed"]]
write.table(cbind(test, seconds), "edger.tsv", sep = intToUtf8(9), quote = FALSE, row.names = FALSE)
"""


def write_table(path: Path, header: Sequence[object], rows: Iterable[Iterable[object]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([header, *rows])
    return path


def read_table(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def numbers(rows: Sequence[Row], column: str) -> Floats:
    return np.array([float(row[column].replace("NA", "nan")) for row in rows])


class Tree:
    """Levels of the given sizes. Node 0 is the root, and a node's name is its number."""

    def __init__(self, *sizes: int) -> None:
        self.depth = len(sizes)
        self.levels = np.repeat(np.arange(self.depth + 1), (1, *sizes))
        starts = np.cumsum((0, 1, *sizes))
        self.parents = np.zeros(len(self.levels), dtype=np.int64)
        for level, (above, size) in enumerate(zip((1, *sizes), sizes, strict=False), 1):
            self.parents[self.levels == level] = starts[level - 1] + np.arange(size) * above // size
        self.leaves = np.flatnonzero(self.levels == self.depth)
        paths = [self.leaves]
        while paths[0][0] != 0:
            paths.insert(0, self.parents[paths[0]])
        self.paths = np.transpose(paths)
        #: Leaves x nodes: 1 where the node is on the leaf's path.
        self.under = np.zeros((len(self.leaves), len(self.levels)))
        np.put_along_axis(self.under, self.paths, 1, axis=1)


@dataclass(frozen=True)
class Design:
    #: Samples x covariates, each of 0 and 1. They are called x1, x2 and so on.
    covariates: Floats
    donors: Integers

    @staticmethod
    def groups(samples: int) -> "Design":
        return Design(np.arange(samples, dtype=np.float64)[:, None] % 2, np.arange(samples))

    @staticmethod
    def paired(donors: int) -> "Design":
        return Design(Design.groups(2 * donors).covariates, np.arange(2 * donors) // 2)

    @staticmethod
    def follow_up(patients: int, controls: int, returning: int) -> "Design":
        donors = np.r_[np.arange(patients + controls), np.arange(returning)]
        later = np.arange(len(donors)) >= patients + controls
        return Design(np.column_stack([donors < patients, later]).astype(np.float64), donors)

    @property
    def names(self) -> list[str]:
        return [f"x{i + 1}" for i in range(self.covariates.shape[1])]

    @property
    def matrix(self) -> Floats:
        centred = self.covariates - self.covariates.mean(axis=0)
        return np.column_stack([np.ones(len(self.donors)), centred])

    def donor_levels(self, tree: Tree) -> int:
        return tree.depth - (len(set(self.donors)) == len(self.donors))

    def arguments(self, folder: Path, totals: Floats | None = None) -> list[object]:
        columns = [self.donors, *self.covariates.T, *([] if totals is None else [totals])]
        header = ["sample", "donor", *self.names, *([] if totals is None else ["total"])]
        rows = zip((f"s{i:04}" for i in range(len(self.donors))), *columns, strict=True)
        return [
            *("--samples", write_table(folder / "samples.tsv", header, rows), "--donor", "donor"),
            *("--formula", "~" + "+".join(self.names)),
            *([] if totals is None else ["--total", "total"]),
        ]


@dataclass
class Parameters:
    #: Nodes x (baseline and covariates).
    effects: Floats
    #: By level, with 0 for the root and for levels without donor effects.
    tau: Floats
    log_phi: Floats

    @staticmethod
    def quiet(tree: Tree, design: Design, random: np.random.Generator) -> "Parameters":
        """No effects, and about the baselines and variation that blood shows."""
        effects = np.zeros((len(tree.levels), design.matrix.shape[1]))
        effects[1:, 0] = random.normal(0, 0.8, len(effects) - 1)
        levels = np.arange(tree.depth + 1)
        tau = np.where((levels > 0) & (levels <= design.donor_levels(tree)), 0.2, 0)
        return Parameters(effects, tau, random.normal(2.2, 0.5, len(tree.leaves)))

    def abundances(self, tree: Tree, design: Design, random: np.random.Generator) -> Floats:
        """Samples x leaves, up to a factor for each sample."""
        donors = random.normal(
            0, self.tau[tree.levels], (design.donors.max() + 1, len(tree.levels))
        )
        log_means = (design.matrix @ self.effects.T + donors[design.donors]) @ tree.under.T
        phi = np.exp(self.log_phi)
        return random.gamma(phi, np.exp(log_means) / phi)

    def changes(self, tree: Tree, design: Design, column: int) -> Floats:
        """Each node's change in log abundance as a column of the matrix goes from 0 to 1."""
        slopes = tree.under @ self.effects
        before = slopes[:, 0] - design.covariates[:, column - 1].mean() * slopes[:, column]
        after = before + slopes[:, column]
        return np.asarray(np.log(np.exp(after) @ tree.under) - np.log(np.exp(before) @ tree.under))


def draw_counts(abundances: Floats, cells: Integers | int, random: np.random.Generator) -> Integers:
    return random.multinomial(cells, abundances / abundances.sum(axis=1, keepdims=True))


def tree_arguments(folder: Path, tree: Tree) -> list[object]:
    header = ["population", *(f"level{level}" for level in range(1, tree.depth))]
    rows = np.column_stack([tree.leaves, tree.paths[:, 1:-1]])
    return ["--hierarchy", write_table(folder / "tree.tsv", header, rows)]


def count_arguments(folder: Path, tree: Tree, counts: Integers) -> list[object]:
    rows = (
        (f"s{sample:04}", leaf, count)
        for sample, row in enumerate(counts)
        for leaf, count in zip(tree.leaves, row, strict=True)
    )
    path = write_table(folder / "counts.tsv", ["sample", "population", "count"], rows)
    return ["abundance", "--counts", path, *tree_arguments(folder, tree)]


def cell_arguments(
    folder: Path, tree: Tree, counts: Integers, random: np.random.Generator
) -> list[object]:
    """Each population is a Gaussian cloud in 30 dimensions, whose spread falls as PCA's does."""
    import anndata
    import pandas

    samples, leaves = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    centres = random.normal(0, 2, (counts.shape[1], 30))
    latent = (centres[leaves] + random.normal(size=(len(leaves), 30))) / np.sqrt(np.arange(1, 31))
    cells = pandas.DataFrame(
        {
            "sample": pandas.Categorical([f"s{sample:04}" for sample in samples]),
            "population": tree.leaves[leaves],
        },
        index=[f"c{cell}" for cell in range(len(leaves))],
    )
    anndata.AnnData(obs=cells, obsm={"latent": latent}).write_h5ad(folder / "cells.h5ad")
    return [
        *("abundance", "--neighborhoods", "--cells", folder / "cells.h5ad", "--latent", "latent"),
        *("--sample", "sample", "--population", "population", *tree_arguments(folder, tree)),
    ]


def run_edger(folder: Path, out: Path, design: Design) -> list[Row] | None:
    """edgeR's test of the last covariate on a result's counts; None where it is not installed."""
    counts = gzip.decompress((out / "neighborhood_counts.tsv.gz").read_bytes())
    (folder / "counts.tsv").write_bytes(counts)
    matrix = design.matrix
    if len(set(design.donors)) < len(design.donors):
        matrix = np.column_stack([np.eye(design.donors.max() + 1)[design.donors], matrix[:, -1]])
    write_table(folder / "design.tsv", range(matrix.shape[1]), matrix)
    if shutil.which("Rscript") is None:
        return None
    if subprocess.run(["Rscript", "-e", "library(edgeR)"], capture_output=True).returncode != 0:
        return None
    subprocess.run(["Rscript", "-e", EDGER], cwd=folder, check=True)
    return read_table(folder / "edger.tsv")
