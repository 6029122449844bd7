"""A genome of genotypes streamed through `eqtl` under a small memory budget. It needs 2.3 GB of
scratch space."""

import dataclasses
from collections.abc import Iterator

from bench.harness import Bench, Comparison

DONORS = 1000
BUDGET_BYTES = 2 << 30


def run(bench: Bench) -> Iterator[Comparison]:
    variants = bench.scaled(8_000_000)
    genes = bench.scaled(5000)
    study = bench.simulate(
        "genome",
        *("--eqtl", "--donors", DONORS, "--covariates", 20, "--genes", genes),
        *("--chromosomes", 22, "--variants", variants, "--genotype-format", "plink"),
    )
    timing = dataclasses.replace(bench, repeats=1).cellwarp(
        *("eqtl", "--genotypes", study / "genotypes.bed"),
        *("--phenotypes", study / "phenotypes.bed.gz", "--covariates", study / "covariates.tsv"),
        *("--inverse-normal", "--permutations", 1000, "--memory", "2G"),
    )
    if timing.peak_memory_bytes > 1.1 * BUDGET_BYTES:
        raise RuntimeError(f"eqtl took {timing.peak_memory_bytes >> 20} MiB of a budget of 2 GiB")
    workload = (
        f"{DONORS:,} donors x {variants:,} variants, {genes:,} genes, 1,000 permutations, "
        "under --memory 2G, whole command"
    )
    note = f"peak memory {timing.peak_memory_bytes >> 20} MiB"
    yield Comparison("cis permutations", workload, timing.process, "none", None, note=note)
