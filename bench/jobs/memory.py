"""Whole commands on data larger than their memory budget, and how their time grows with it.

`--size large` is the documented workload: a million cells, or eight million variants. The standard
size has a twentieth of the data and of the budget. Each command also runs on a tenth of its data,
and the ratio is 1 if ten times the data takes twelve times as long.
"""

import dataclasses
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import anndata
import h5py
import numpy as np
from scipy import sparse

from bench.harness import Bench, Comparison, Timing

ALLOWED_GROWTH = 12
ALLOWED_EXCESS = 1.1
SMALLEST_BUDGET_MIB = 200
#: By how much each size divides the documented workload.
DIVISORS = {"small": 100, "standard": 20, "large": 1}
DONORS = 100
REPEATED_GENES = 10_000

#: The arguments of a command, from the folder of a simulated study.
Command = Callable[[Path], tuple[object, ...]]


def hotspot(study: Path) -> tuple[object, ...]:
    return "hotspot", study / "rna.h5ad", "--latent", "X_pca", "--top-genes", 200


def pseudobulk(study: Path) -> tuple[object, ...]:
    return "pseudobulk", study / "rna.h5ad", "--donor", "donor", "--cell-type", "cell_type"


def de(study: Path) -> tuple[object, ...]:
    return "de", study / "rna.h5ad", "--formula", "~ condition + (1|donor)", "--test", "condition"


def walk(study: Path) -> tuple[object, ...]:
    labels = ("--markers", study / "markers.tsv", "--genes", study / "genes.gtf")
    return "walk", study / "atac.h5ad", *labels, "--graph", "factored"


def eqtl(study: Path) -> tuple[object, ...]:
    phenotypes = ("--phenotypes", study / "phenotypes.bed.gz")
    return "eqtl", "--genotypes", study / "genotypes.bed", *phenotypes, "--permutations", 1000


def rna_design(cells: int) -> tuple[object, ...]:
    return "--rna", "--cells", cells, "--genes", 20_000, "--density", 0.05


def atac_design(cells: int) -> tuple[object, ...]:
    return "--atac", "--atac-cells", cells, "--peaks", 100_000, "--fragments", 2200


def genetic_design(variants: int) -> tuple[object, ...]:
    sizes = ("--donors", 1000, "--variants", variants, "--genes", max(variants // 400, 2))
    return "--eqtl", *sizes, "--genotype-format", "plink"


def run_within(bench: Bench, budget_mib: int, *arguments: object) -> Timing:
    once = dataclasses.replace(bench, repeats=1)
    return once.cellwarp(*arguments, "--memory", f"{budget_mib}M", "--scratch", bench.folder)


def describe_peak(timing: Timing, budget_mib: int) -> str:
    peak_mib = timing.peak_memory_bytes >> 20
    verdict = "within" if peak_mib <= ALLOWED_EXCESS * budget_mib else "BEYOND"
    return f"peak {peak_mib:,} MiB, {verdict} --memory {budget_mib}M"


def measure_growth(
    bench: Bench,
    design: Callable[[int], tuple[object, ...]],
    full_size: int,
    unit: str,
    full_budget_mib: int,
    commands: list[Command],
) -> Iterator[Comparison]:
    size = full_size // DIVISORS[bench.size]
    tenth = bench.simulate("tenth", *design(size // 10))
    whole = bench.simulate("whole", *design(size))
    budget_mib = max(full_budget_mib // DIVISORS[bench.size], SMALLEST_BUDGET_MIB)
    for command in commands:
        small, large = (run_within(bench, budget_mib, *command(study)) for study in (tenth, whole))
        # Exact neighbours are quadratic by definition.
        small_seconds, seconds = (
            timing.process - timing.stages.get("knn", 0) for timing in (small, large)
        )
        yield Comparison(
            "memory",
            f"{command.__name__}, {size:,} {unit}",
            seconds,
            f"{ALLOWED_GROWTH} runs on a tenth",
            ALLOWED_GROWTH * small_seconds,
            target=1,
            note=describe_peak(large, budget_mib),
        )


def write_repeated_rows(path: Path, cells: int) -> None:
    """Cells with a count of 1 in every fifth gene. One compressed chunk serves the whole matrix."""
    chunk_cells = 100
    row = np.arange(0, REPEATED_GENES, 5, dtype=np.int32)
    data = anndata.AnnData(sparse.csr_matrix((cells, REPEATED_GENES), dtype=np.float32))
    data.obs["donor"] = np.arange(cells) % DONORS
    data.write_h5ad(path)
    with h5py.File(path, "a") as file:
        matrix = file["X"]
        for name in ("data", "indices", "indptr"):
            del matrix[name]
        matrix["indptr"] = np.arange(cells + 1, dtype=np.int64) * len(row)
        for name, values in (("indices", row), ("data", np.ones_like(row, dtype=np.float32))):
            chunk = np.tile(values, chunk_cells)
            array = matrix.create_dataset(
                name, (cells * len(row),), values.dtype, chunks=chunk.shape, compression="gzip"
            )
            compressed = zlib.compress(chunk.tobytes())
            for start in range(0, len(array), len(chunk)):
                array.id.write_direct_chunk((start,), compressed)


def stream_many_entries(bench: Bench) -> Comparison:
    """From the standard size on it has more than 2^31 entries, which would fill 18 GB."""
    cells = min(bench.scaled(1_100_000), 1_100_000)
    path = bench.folder / "repeated.h5ad"
    write_repeated_rows(path, cells)
    budget_mib = 1024
    timing = run_within(bench, budget_mib, "pseudobulk", path, "--donor", "donor")

    entries = cells * REPEATED_GENES // 5
    summed = np.loadtxt(timing.out / "samples.tsv", skiprows=1, usecols=3).sum()
    if summed != entries:
        raise RuntimeError(f"the library sizes add up to {summed}, not {entries}")
    workload = f"pseudobulk, {entries:,} entries"
    note = describe_peak(timing, budget_mib)
    return Comparison("memory", workload, timing.process, "none", None, target=1, note=note)


def run(bench: Bench) -> Iterator[Comparison]:
    cells = 1_000_000
    yield from measure_growth(bench, rna_design, cells, "cells", 4096, [hotspot, pseudobulk, de])
    yield from measure_growth(bench, atac_design, cells, "cells", 16384, [walk])
    yield from measure_growth(bench, genetic_design, 8_000_000, "variants", 2048, [eqtl])
    yield stream_many_entries(bench)
