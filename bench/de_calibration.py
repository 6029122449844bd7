"""Null rejection rates of `cellwarp de` over a grid of designs, and its power beside edgeR.

python -m bench.de_calibration null --genes 4000
python -m bench.de_calibration power
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bench.de_study import Shape, write_study

SINGLE = "(1|sample)"
NESTED = "(1|individual/sample)"

EDGER = """
suppressMessages(library(edgeR))
counts <- read.delim("counts.tsv", row.names = 1)
samples <- read.delim("samples.tsv")
design <- model.matrix(~ x, samples)
y <- estimateDisp(DGEList(counts, lib.size = samples$n_counts), design)
writeLines(format(glmQLFTest(glmQLFit(y, design), coef = 2)$table$PValue), "edger.txt")
"""


@dataclass(frozen=True)
class Case:
    name: str
    shape: Shape
    random: str
    #: Each is tested in a run of its own, beside cngeneson.
    predictors: tuple[str, ...]


def null_cases() -> Iterator[Case]:
    for samples in (8, 12, 20, 40, 100):
        one_each = Shape(samples, cells_each=100 if samples <= 20 else 2000 // samples + 10)
        two_each = replace(one_each, individuals=samples // 2, samples_each=2, individual_sd=0.3)
        yield Case("one sample each", one_each, SINGLE, ("case", "marker", "score"))
        yield Case("two samples each", two_each, NESTED, ("case", "treated", "marker", "score"))
    for samples in (8, 20):
        base = Shape(samples)
        yield Case("no sample variance", replace(base, sample_sd=0), SINGLE, ("case",))
        yield Case("sample sd 0.1", replace(base, sample_sd=0.1), SINGLE, ("case", "marker"))
        yield Case("sample sd 1", replace(base, sample_sd=1), SINGLE, ("case", "arm"))
        yield Case("very unequal sizes", replace(base, size_spread=1.3), SINGLE, ("case", "marker"))
        yield Case(
            "rare genes", replace(base, level=-3, level_spread=0.5), SINGLE, ("case", "score")
        )
        yield Case("abundant genes", replace(base, level=2.5), SINGLE, ("case", "score"))
        yield Case("random slopes", replace(base, slope_sd=0.15), "(1+score|sample)", ("score",))
    crossed = Shape(12, samples_each=3, cells_each=50, individual_sd=0.3, pool_sd=0.3)
    yield Case("crossed pools", crossed, f"{NESTED} + (1|pool)", ("case", "marker"))


def run_de(executable: Path, folder: Path, formula: str, test: str, model: str) -> pd.DataFrame:
    command = [executable, "de", folder / "study.h5ad", "--formula", formula, "--test", test]
    options = ["--model", model, "--library-size", "n_counts", "--out", folder / "de", "--quiet"]
    subprocess.run([*map(str, command + options)], check=True)
    return pd.read_csv(folder / "de" / "genes.tsv", sep="\t")


def print_row(*fields: object) -> None:
    print("| " + " | ".join(map(str, fields)) + " |", flush=True)


def print_null_rates(arguments: argparse.Namespace, folder: Path) -> None:
    rates = [f"{model} {what}" for model in ("hurdle", "nb") for what in ("0.05", "0.001", "peer")]
    print_row("Design", "Samples", "Predictor", *rates, "Not converged")
    for seed, case in enumerate(null_cases(), start=arguments.seed):
        samples = case.shape.individuals * case.shape.samples_each
        if arguments.only not in f"{case.name} {samples}.":
            continue
        write_study(replace(case.shape, genes=arguments.genes, seed=seed), folder / "study.h5ad")
        for predictor in case.predictors:
            fields, failures = [], 0
            for model, peer in (("hurdle", "hurdle_p"), ("nb", "nebula_p")):
                formula = f"~ {predictor} + cngeneson + {case.random}"
                genes = run_de(arguments.executable, folder, formula, predictor, model)
                tested = genes.dropna(subset="pval")
                fields += [
                    f"{(tested.pval < 0.05).mean():.3f}",
                    f"{(tested.pval < 0.001).mean():.4f}",
                ]
                fields.append(f"{(tested[peer] < 0.05).mean():.3f}")
                failures += (genes.status == "not_converged").sum()
            print_row(case.name, samples, predictor, *fields, failures)


def print_power(arguments: argparse.Namespace, folder: Path) -> None:
    print_row("Samples", "Effect", "hurdle", "nb", "edgeR", "edgeR, null genes")
    affected = arguments.genes // 4
    for samples, effect in ((8, 0.8), (20, 0.45), (40, 0.3)):
        shape = Shape(samples, genes=arguments.genes, affected=affected, effect=effect)
        study = write_study(shape, folder / "study.h5ad")
        p_values = [
            run_de(
                arguments.executable, folder, f"~ case + cngeneson + {SINGLE}", "case", model
            ).pval
            for model in ("hurdle", "nb")
        ]
        by_sample = study.obs.groupby("sample")
        study.to_df().groupby(study.obs["sample"]).sum().T.to_csv(folder / "counts.tsv", sep="\t")
        by_sample.agg(x=("case", "first"), n_counts=("n_counts", "sum")).to_csv(
            folder / "samples.tsv", sep="\t"
        )
        subprocess.run(["Rscript", "-e", EDGER], cwd=folder, check=True)
        edger = np.loadtxt(folder / "edger.txt")
        power = [f"{(p[:affected] < 0.01).mean():.2f}" for p in (*p_values, edger)]
        print_row(samples, effect, *power, f"{(edger[affected:] < 0.01).mean():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["null", "power"])
    parser.add_argument("--executable", type=Path, default=Path("build/bin/cellwarp"))
    parser.add_argument("--genes", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a part of a design's name, then its samples")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (print_null_rates if arguments.table == "null" else print_power)(arguments, Path(folder))


if __name__ == "__main__":
    main()
