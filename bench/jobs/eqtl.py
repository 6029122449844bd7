"""eQTL mapping beside tensorQTL and QTLtools, per gene: 1,000 donors, 5,000 variants in a window
and 20 covariates."""

import contextlib
import io
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.eqtl_study import DONORS, VARIANTS_IN_WINDOW, WINDOW_OVERLAP, Genes, Study
from bench.harness import Bench, Comparison, Timing

#: quasar 1.1.0's negative-binomial scan of one gene, on one Zen 5 core.
RECORDED_QUASAR_SECONDS = 0.075


def run(bench: Bench) -> Iterator[Comparison]:
    region = Study(bench, "region", 2 * VARIANTS_IN_WINDOW)
    spanned = bench.scaled(7 * VARIANTS_IN_WINDOW)
    chromosome = Study(bench, "chromosome", spanned + VARIANTS_IN_WINDOW)
    genes = chromosome.genes("dense", spanned * WINDOW_OVERLAP // VARIANTS_IN_WINDOW)
    yield from _permutations(bench, region, chromosome, genes)
    yield _nominal(bench, region, chromosome, genes)
    yield _count_model(bench, chromosome, genes)
    yield _interaction(bench, chromosome, genes)
    yield from _signals(bench, region)
    yield _trans(bench, region)


def _map(
    bench: Bench, study: Study, genes: Genes, *options: object, genotypes: Path | None = None
) -> Timing:
    return bench.cellwarp(
        *("eqtl", "--genotypes", genotypes or study.plink, "--phenotypes", genes.path),
        *("--covariates", study.covariates, *options),
    )


def _seconds(timing: Timing, *without: str) -> float:
    return sum(seconds for stage, seconds in timing.stages.items() if stage not in without)


def _tensorqtl(bench: Bench, per: int, work: Callable[[Any], object]) -> float | None:
    """The time of `work(tensorqtl)`, divided by `per`."""
    if not bench.has_peer("tensorqtl"):
        return None
    with contextlib.redirect_stdout(io.StringIO()):
        import tensorqtl
        import torch

        torch.set_num_threads(bench.threads)
        return bench.time_peer(lambda: work(tensorqtl)) / per


def _permutations(
    bench: Bench, region: Study, chromosome: Study, dense: Genes
) -> Iterator[Comparison]:
    genes = region.genes("plain", max(2, bench.scaled(10)))
    sparse = region.genes("sparse", len(genes), sparse=True)
    # tensorQTL does the same dense work whatever the genotypes and phenotypes are.
    peer = _tensorqtl(bench, 2, lambda peer: peer.cis.map_cis(**region.frames(genes, 2), seed=1))
    stream = "--tensorqtl-stream"
    cases = [
        ("tensorQTL's stream", 20, region, genes, region.plink, [stream]),
        ("tensorQTL's stream, no LD", 10, region, genes, region.unlinked_plink(), [stream]),
        ("tensorQTL's stream, dosages", 5, region, genes, region.vcf(with_dosages=True), [stream]),
        ("sparse genes with ties", 20, region, sparse, region.plink, []),
        ("a chromosome, shared null", 100, chromosome, dense, chromosome.plink, []),
    ]
    for name, target, study, mapped, genotypes, options in cases:
        timing = _map(bench, study, mapped, *options, genotypes=genotypes)
        seconds = _seconds(timing, "read", "write") / len(mapped)
        yield Comparison(
            "cis permutations", f"per gene, {name}", seconds, "tensorQTL", peer, target
        )


def _qtltools_per_gene(bench: Bench, region: Study) -> float | None:
    """From the difference between two runs over the same variants, which leaves reading out."""
    if not (bench.with_peers and shutil.which("QTLtools") and shutil.which("tabix")):
        return None
    vcf = region.vcf(with_dosages=False)
    subprocess.run(["tabix", "-p", "vcf", vcf], check=True)

    def time_genes(count: int) -> float:
        bed = region.genes(f"qtltools{count}", count).path
        subprocess.run(["bgzip", bed], check=True)
        subprocess.run(["tabix", "-p", "bed", f"{bed}.gz"], check=True)
        command = ["QTLtools", "cis", "--vcf", str(vcf), "--bed", f"{bed}.gz", "--nominal", "1"]
        command += ["--cov", str(region.covariates), "--std-err", "--out", f"{bed}.out"]
        return bench.time_peer(lambda: subprocess.run(command, check=True, capture_output=True))

    return (time_genes(202) - time_genes(2)) / 200


def _nominal(bench: Bench, region: Study, chromosome: Study, genes: Genes) -> Comparison:
    timing = _map(bench, chromosome, genes, "--mode", "nominal", "--no-compress")
    seconds = _seconds(timing, "read") / len(genes)
    peer = _qtltools_per_gene(bench, region)
    return Comparison("cis nominal", "per gene, written as text", seconds, "QTLtools", peer, 3)


def _count_model(bench: Bench, study: Study, genes: Genes) -> Comparison:
    counts = np.random.default_rng(2).negative_binomial(5, 0.2, (len(genes), DONORS))
    header, *rows = genes.path.read_text().splitlines()
    rows = [
        "\t".join([*row.split("\t")[:6], *map(str, own)])
        for row, own in zip(rows, counts, strict=True)
    ]
    path = genes.path.with_name("counts.bed")
    path.write_text("\n".join([header, *rows]) + "\n")
    timing = _map(bench, study, Genes(path, genes.positions, genes.values), "--model", "nb")
    seconds = _seconds(timing) / len(genes)
    return Comparison(
        "negative-binomial cis",
        "per gene",
        seconds,
        "quasar",
        RECORDED_QUASAR_SECONDS,
        10,
        recorded=True,
    )


def _interaction(bench: Bench, study: Study, genes: Genes) -> Comparison:
    values = np.random.default_rng(3).normal(size=DONORS)
    table = study.folder / "interaction.tsv"
    table.write_text("".join(f"{d}\t{v}\n" for d, v in zip(study.donors, values, strict=True)))
    timing = _map(
        bench, study, genes, "--mode", "interaction", "--interaction", table, "--no-compress"
    )

    def work(peer: Any) -> None:
        import pandas as pd

        variable = pd.DataFrame({"e": values}, study.donors)
        peer.cis.map_nominal(
            **study.frames(genes, 4),
            prefix="peer",
            interaction_df=variable,
            run_eigenmt=True,
            output_dir=study.folder,
        )

    seconds = _seconds(timing, "read") / len(genes)
    return Comparison(
        "interaction", "per gene, with eigenMT", seconds, "tensorQTL", _tensorqtl(bench, 4, work), 5
    )


def _signals(bench: Bench, study: Study) -> Iterator[Comparison]:
    genes = study.genes("two_signals", 2, slope=0.3)
    timing = _map(bench, study, genes, "--mode", "independent", "--permutations", 1000)

    def stepwise(peer: Any) -> None:
        import pandas as pd

        cis = pd.read_csv(timing.out / "genes.tsv", sep="\t", index_col=0)
        peer.cis.map_independent(**study.frames(genes, 2), cis_df=cis, nperm=1000, seed=1)

    workload = "per eGene with two signals"
    yield Comparison(
        "independent signals",
        f"{workload}, 1,000 permutations",
        timing.stages["independent"] / 2,
        "tensorQTL",
        _tensorqtl(bench, 2, stepwise),
        5,
    )
    seconds = _map(bench, study, genes, "--mode", "susie", "--acat").stages["susie"] / 2
    peer = _tensorqtl(bench, 2, lambda peer: peer.susie.map(**study.frames(genes, 2)))
    yield Comparison("SuSiE", workload, seconds, "tensorQTL", peer, 5)


def _trans(bench: Bench, study: Study) -> Comparison:
    genes = study.genes("many", bench.scaled(4000))
    timing = _map(bench, study, genes, "--mode", "trans", "--trans-distance", 0)

    def work(peer: Any) -> None:
        frames = study.frames(genes, len(genes))
        peer.trans.map_trans(
            frames["genotype_df"], frames["phenotype_df"], frames["covariates_df"], maf_threshold=0
        )

    workload = f"{len(study.variant_ids):,} variants x {len(genes):,} genes"
    return Comparison(
        "trans", workload, _seconds(timing, "read"), "tensorQTL", _tensorqtl(bench, 1, work), 5
    )
