"""Genotypes and phenotypes for the eQTL benchmark, as files and as tensorQTL's data frames."""

from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.harness import Bench

DONORS = 1000
COVARIATES = 20
WINDOW = 1_000_000
VARIANTS_IN_WINDOW = 5000
#: As for 20,000 genes in the human genome.
WINDOW_OVERLAP = 14
PLINK_MAGIC = b"\x6c\x1b\x01"


@dataclass(frozen=True)
class Genes:
    path: Path
    positions: NDArray[np.int64]
    values: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.positions)


class Study:
    """One simulated chromosome with LD, in which every gene's window holds 5,000 variants."""

    def __init__(self, bench: Bench, name: str, variants: int) -> None:
        self._bench = bench
        self._name = name
        self._random = np.random.default_rng(1)
        self._length = variants * 2 * WINDOW // VARIANTS_IN_WINDOW
        self._variants = variants
        self.folder = self._simulate("plink", "--genotype-format", "plink")
        self.plink = self.folder / "genotypes.bed"
        self.covariates = self.folder / "covariates.tsv"
        self.donors = [line[1] for line in _words(self.folder / "genotypes.fam")]
        sites = _words(self.folder / "genotypes.bim")
        self.chromosome = sites[0][0]
        self.variant_ids = [site[1] for site in sites]
        self.variant_positions = np.array([int(site[3]) for site in sites])
        self._packed = np.fromfile(self.plink, np.uint8, offset=3).reshape(variants, -1)

    def vcf(self, with_dosages: bool) -> Path:
        options = ["--dosages"] if with_dosages else []
        return self._simulate(f"vcf{len(options)}", *options) / "genotypes.vcf.gz"

    def calls(self, variants: slice | NDArray[np.intp]) -> NDArray[np.int8]:
        codes = self._packed[variants, :, None] >> np.array([0, 2, 4, 6], np.uint8) & 3
        return np.array([2, -9, 1, 0], np.int8)[codes.reshape(len(codes), -1)]

    def unlinked_plink(self) -> Path:
        """The same sites with independent common genotypes."""
        frequencies = self._random.uniform(0.05, 0.5, (self._variants, 1))
        codes = np.array([3, 2, 0], np.uint8)[
            self._random.binomial(2, frequencies, (self._variants, DONORS))
        ]
        packed = (codes.reshape(self._variants, -1, 4) << np.array([0, 2, 4, 6], np.uint8)).sum(2)
        path = self.folder / "unlinked.bed"
        path.write_bytes(PLINK_MAGIC + packed.astype(np.uint8).tobytes())
        for suffix in (".bim", ".fam"):
            path.with_suffix(suffix).write_bytes(self.plink.with_suffix(suffix).read_bytes())
        return path

    def genes(self, name: str, count: int, slope: float = 0, sparse: bool = False) -> Genes:
        """Rank-transformed genes. Sparse ones are small counts, so no two have the same ties."""
        positions = np.linspace(WINDOW, self._length - WINDOW, count).astype(np.int64)
        values = self._random.normal(size=(count, DONORS))
        for offset in (-300_000, 300_000):
            causal = self.calls(np.searchsorted(self.variant_positions, positions + offset))
            values += slope * causal / (causal.std(axis=1, keepdims=True) + 0.1)
        if sparse:
            values = self._random.poisson(np.exp(values - 1)).astype(np.float64)
        values = _rank_normal(values)

        path = self.folder / f"{name}.bed"
        with path.open("w") as file:
            print("#chr", "start", "end", "id", "gid", "strand", *self.donors, sep="\t", file=file)
            for gene, (position, row) in enumerate(zip(positions, values, strict=True)):
                site = (self.chromosome, position - 1, position, f"gene{gene}", ".", "+")
                print(*site, *row.round(6).tolist(), sep="\t", file=file)
        return Genes(path, positions, values)

    def frames(self, genes: Genes, count: int) -> dict[str, Any]:
        """tensorQTL's arguments for the first `count` genes."""
        import pandas as pd

        ids = [f"gene{gene}" for gene in range(count)]
        used = slice(np.searchsorted(self.variant_positions, genes.positions[count - 1] + WINDOW))
        variants = self.variant_ids[used]
        sites = {"chrom": self.chromosome, "pos": self.variant_positions[used]}
        places = {"chr": self.chromosome, "pos": genes.positions[:count]}
        return {
            "genotype_df": pd.DataFrame(self.calls(used), variants, self.donors),
            "variant_df": pd.DataFrame(sites, variants),
            "phenotype_df": pd.DataFrame(genes.values[:count], ids, self.donors),
            "phenotype_pos_df": pd.DataFrame(places, ids),
            "covariates_df": pd.read_csv(self.covariates, sep="\t", index_col=0).T,
        }

    def _simulate(self, kind: str, *options: str) -> Path:
        return self._bench.simulate(
            f"{self._name}_{kind}",
            *("--eqtl", "--donors", DONORS, "--covariates", COVARIATES, "--genes", 20),
            *("--chromosomes", 1, "--variants", self._variants, "--genome-length", self._length),
            *options,
        )


def _words(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines()]


def _rank_normal(values: NDArray[np.float64]) -> NDArray[np.float64]:
    half_ranks = np.arange(2, 2 * DONORS + 1)
    scores = np.array([NormalDist().inv_cdf(rank / (2 * DONORS + 2)) for rank in half_ranks])
    result = np.empty_like(values)
    for row, ordered, target in zip(values, np.sort(values), result, strict=True):
        target[:] = scores[ordered.searchsorted(row) + ordered.searchsorted(row, "right") - 1]
    return result
