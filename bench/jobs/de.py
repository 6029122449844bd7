"""Mixed models per gene, beside lme4 (which does MAST's fitting) and the peers' recorded times."""

import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace

import anndata
import numpy as np

from bench.de_study import Shape, write_study
from bench.harness import Bench, Comparison

FIXED = "marker + cngeneson + pc_mito + age + case"
#: CPU seconds per gene on 20,000 cells, on one AMD Zen 5 core.
RECORDED_MAST = 5.1
RECORDED_NEBULA = 0.023

#: What MAST's zlm and lrTest ask of lme4: both parts, under the full and the reduced model.
LME4 = """
suppressMessages(library(lme4))
cells <- read.delim("cells.tsv")
terms <- commandArgs(TRUE)
fit <- function(data) for (right in c(terms, sub("marker + ", "", terms, fixed = TRUE))) {
  lmer(as.formula(paste("y ~", right)), data[data$y > 0, ], REML = FALSE)
  glmer(as.formula(paste("y > 0 ~", right)), data, binomial)
}
cat(system.time(suppressWarnings(suppressMessages(fit(cells))))[["elapsed"]])
"""


def time_lme4(bench: Bench, study: anndata.AnnData, terms: str) -> float | None:
    """The seconds for one gene, whose share of detected cells is the median."""
    probe = ["Rscript", "-e", "library(lme4)"]
    if not bench.with_peers or shutil.which("Rscript") is None:
        return None
    if subprocess.run(probe, capture_output=True, check=False).returncode != 0:
        return None
    gene = np.argsort(study.X.getnnz(axis=0))[study.n_vars // 2]
    counts = study.X[:, gene].toarray().ravel()
    cells = study.obs.assign(y=np.log2(1 + 1e6 * counts / study.obs["n_counts"]))
    cells.to_csv(bench.folder / "cells.tsv", sep="\t", index=False)
    (bench.folder / "peer.R").write_text(LME4)
    timed = subprocess.run(
        ["Rscript", "peer.R", terms], cwd=bench.folder, capture_output=True, text=True, check=True
    )
    return float(timed.stdout)


def run(bench: Bench) -> Iterator[Comparison]:
    shape = Shape(40, cells_each=bench.scaled(500), size_spread=0, genes=1000, level=-0.55)
    paired = replace(shape, individuals=20, samples_each=2, genes=250, individual_sd=0.3)
    path = bench.folder / "study.h5ad"

    def time_gene(study: anndata.AnnData, terms: str, model: str) -> float:
        options = ("--test", "marker", "--model", model, "--library-size", "n_counts")
        return bench.cellwarp("de", path, "--formula", f"~ {terms}", *options).stages["fit"] / len(
            study.var
        )

    study = write_study(shape, path)
    workload = f"per gene, {study.n_obs:,} cells, 40 samples"
    terms = f"{FIXED} + (1|sample)"
    growth = study.n_obs / 20_000
    hurdle = time_gene(study, terms, "hurdle")
    yield Comparison("hurdle", workload, hurdle, "MAST", RECORDED_MAST * growth, 5000, True)
    yield Comparison("hurdle", workload, hurdle, "lme4", time_lme4(bench, study, terms), 2)
    seconds = time_gene(study, terms, "nb")
    yield Comparison("nb", workload, seconds, "NEBULA-LN", RECORDED_NEBULA * growth, 15, True)

    study = write_study(replace(paired, pool_sd=0.2, slope_sd=0.1), path)
    for name, random in (
        ("nested", "(1|individual/sample)"),
        ("crossed", "(1|individual/sample) + (1|pool)"),
        ("slope", "score + (1+score|sample)"),
    ):
        terms = f"{FIXED} + {random}"
        seconds = time_gene(study, terms, "hurdle")
        peer_seconds = time_lme4(bench, study, terms)
        yield Comparison(f"hurdle, {name}", workload, seconds, "lme4", peer_seconds, 200)
