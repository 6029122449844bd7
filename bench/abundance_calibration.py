"""Wide calibration runs of `cellwarp abundance`. Each part prints a table.

sampler:        simulation-based calibration, with parameters drawn from the prior
priors:         coverage of planted changes, and false calls, under each prior
neighborhoods:  rejections on null data, and agreement with edgeR
"""

import argparse
import itertools
import json
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from bench.abundance_studies import (
    Design,
    Floats,
    Parameters,
    Row,
    Tree,
    cell_arguments,
    count_arguments,
    draw_counts,
    numbers,
    read_table,
    run_edger,
)

QUANTILES = ("q2.5", "q25", "q50", "q75", "q97.5")
BIN_SHARES = np.array([0.025, 0.225, 0.25, 0.25, 0.225, 0.025])
CHANGES = ["none", "leaf", "clade"]
DESIGNS = ["groups", "follow-up"]
#: Quantity, covariate, level and node.
Truth = dict[tuple[str, str, int, str], float]


@dataclass(frozen=True)
class Runner:
    executable: Path
    folder: Path
    runs: int

    @property
    def out(self) -> Path:
        return self.folder / "out"

    def run(self, *arguments: object) -> None:
        common = ["--out", self.out, "--quiet", "--threads", 1, "--device", "cpu"]
        subprocess.run([self.executable, *map(str, [*arguments, *common])], check=True)

    def fit(self, *arguments: object) -> list[Row]:
        self.run(*arguments, "--no-checks", "--chains", 8, "--min-ess", 400)
        return read_table(self.out / "posterior.tsv")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def key_of(row: Row) -> tuple[str, str, int, str]:
    return row["quantity"], row["covariate"], int(row["level"]), row["node"]


def node_truth(tree: Tree, design: Design, parameters: Parameters, totals: Floats) -> Truth:
    truth: Truth = {}
    amounts = np.log(np.exp(tree.under @ parameters.effects[:, 0]) @ tree.under)
    values = {("log_share", "."): amounts - amounts[0]}
    for column, name in enumerate(design.names, 1):
        changes = parameters.changes(tree, design, column)
        values["lfc_total", name] = changes - changes[0]
        values["lfc_parent", name] = changes - changes[tree.parents]
        values["own_effect", name] = parameters.effects[:, column]
        values["lfc_absolute", name] = changes + totals[column]
    for (quantity, name), of_nodes in values.items():
        for node, value in enumerate(of_nodes):
            truth[quantity, name, tree.levels[node], str(node or "root")] = value
    for leaf, value in zip(tree.leaves, parameters.log_phi, strict=True):
        truth["log_phi", ".", tree.depth, str(leaf)] = value
    return truth


def draw_from_prior(
    tree: Tree, design: Design, prior: str, random: np.random.Generator
) -> tuple[Parameters, Truth]:
    def by_column(baseline: float, effect: float) -> Floats:
        return np.array([baseline] + [effect] * len(design.names))

    names = ["baseline", *design.names]
    truth: Truth = {}
    effects = np.zeros((len(tree.levels), len(names)))
    tau = np.zeros(tree.depth + 1)
    for level in range(1, tree.depth + 1):
        nodes = np.flatnonzero(tree.levels == level)
        # Normalised rows of this width have products that follow LKJ(2).
        root = random.normal(size=(len(names), len(names) + 3))
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        sigma = np.abs(random.normal(0, by_column(2, 1)))
        scales = np.tile(sigma, (len(nodes), 1))
        if prior == "horseshoe":
            sigma = random.lognormal(np.log(by_column(1, 0.07)), by_column(0.5, 0.35))
            raw = sigma * np.abs(random.standard_cauchy(scales.shape))
            scales = raw / np.hypot(1, raw / by_column(10, 5))
        effects[nodes] = scales * (random.normal(size=(len(nodes), root.shape[1])) @ root.T)
        for i, name in enumerate(names):
            truth["sigma", name, level, "."] = sigma[i]
            for j in range(i):
                truth["cor", f"{names[j]}:{name}", level, "."] = root[i] @ root[j]
        if level <= design.donor_levels(tree):
            truth["tau", ".", level, "."] = tau[level] = abs(random.normal(0, 0.5))
    truth["kappa", ".", 0, "."] = kappa = random.normal(2, 1.5)
    truth["sigma_kappa", ".", 0, "."] = spread = abs(random.normal())
    return Parameters(effects, tau, random.normal(kappa, spread, len(tree.leaves))), truth


def calibrate_once(
    runner: Runner, design: Design, prior: str, with_totals: bool, seed: int
) -> dict[tuple[str, str, int, str], int]:
    """For each row, how many of the reported quantiles lie below the truth."""
    tree, cells = Tree(2, 4, 8), 2000
    random = np.random.default_rng(seed)
    parameters, truth = draw_from_prior(tree, design, prior, random)
    abundances = parameters.abundances(tree, design, random)
    total_effects = random.normal(size=(len(design.names) + 1,))
    truth |= node_truth(tree, design, parameters, total_effects)
    truth["sigma_total", ".", 0, "."] = sigma = abs(random.normal(0, 0.5))
    # Under its flat prior, a sample's normalisation given its cells is a gamma variate.
    normalisations = random.gamma(cells, 1 / cells, len(abundances)) / abundances.sum(axis=1)
    totals = random.lognormal(design.matrix @ total_effects, sigma) / normalisations
    totals[1::7] = np.nan
    rows = runner.fit(
        *count_arguments(runner.folder, tree, draw_counts(abundances, cells, random)),
        *design.arguments(runner.folder, totals if with_totals else None),
        *("--prior", prior, "--seed", seed),
    )
    return {
        key_of(row): sum(float(row[name]) < truth[key_of(row)] for name in QUANTILES)
        for row in rows
    }


def least_uniform(bins: dict[object, Floats]) -> tuple[object, float]:
    """The row whose truths fall least evenly among its quantiles, and its p-value after
    Bonferroni's correction. The tests are exact, since the outer bins hold few truths."""
    counts = np.array(list(bins.values()))
    below = counts.cumsum(axis=1)[:, :-1]
    expected = stats.binom(counts[0].sum(), BIN_SHARES.cumsum()[:-1])
    tails = 2 * np.minimum(expected.cdf(below), expected.sf(below - 1))
    return list(bins)[tails.min(axis=1).argmin()], min(1, tails.min() * tails.size)


def check_sampler(runner: Runner, priors: list[str], designs: list[str]) -> None:
    print_row("Design", "Prior", "Fits", "Failed", "Divergent", "50%", "95%", "Worst row", "p")
    for name, prior in itertools.product(designs, priors):
        with_totals = name == "follow-up"
        design = Design.follow_up(8, 5, 6) if with_totals else Design.groups(16)
        bins: dict[object, Floats] = defaultdict(lambda: np.zeros(len(BIN_SHARES)))
        failed = divergent = draws = 0
        for seed in range(runner.runs):
            try:
                for key, place in calibrate_once(runner, design, prior, with_totals, seed).items():
                    bins[key][place] += 1
            except subprocess.CalledProcessError:
                failed += 1
                continue
            findings = json.loads((runner.out / "run.json").read_text())["found"]
            divergent += findings["divergences"]
            draws += 8 * findings["draws_per_chain"]
        counts = np.array(list(bins.values()))
        worst, p_value = least_uniform(bins)
        shares = counts.sum(axis=0) / counts.sum()
        covered = (f"{shares[2:4].sum():.3f}", f"{shares[1:5].sum():.3f}")
        rest = (f"{divergent / draws:.0e}", *covered, worst, f"{p_value:.2g}")
        print_row(name, prior, runner.runs, failed, *rest)


def recover_once(
    runner: Runner, samples: int, level: int, size: float, prior: str, seed: int
) -> list[float]:
    """Coverage, share of the size kept, and power at the planted node. Then the shares of calls
    where nothing changed in that direction, and where nothing did by more than the threshold."""
    tree, design = Tree(3, 8, 24), Design.groups(samples)
    random = np.random.default_rng(seed)
    parameters = Parameters.quiet(tree, design, random)
    node = random.choice(np.flatnonzero(tree.levels == level))
    parameters.effects[node, 1] = size * random.choice([-1, 1])
    counts = draw_counts(parameters.abundances(tree, design, random), 5000, random)
    rows = runner.fit(
        *count_arguments(runner.folder, tree, counts),
        *design.arguments(runner.folder),
        *("--seed", seed, "--prior", *prior.split()),
    )
    truth = node_truth(tree, design, parameters, np.zeros(2))
    outcome = []
    for quantity in ("lfc_parent", "lfc_total"):
        family = [row for row in rows if row["quantity"] == quantity]
        true = np.array([truth[key_of(row)] for row in family])
        called = numbers(family, "q_value") <= 0.05
        as_called = np.sign(numbers(family, "p_up") - numbers(family, "p_down")) * true
        i = [row["node"] for row in family].index(str(node))
        covered = numbers(family, "q2.5")[i] < true[i] < numbers(family, "q97.5")[i]
        kept = numbers(family, "mean")[i] / true[i] if size else np.nan
        false = [np.sum(called & (as_called <= limit)) for limit in (1e-9, 0.1)]
        outcome += [covered, kept, called[i], *np.divide(false, max(called.sum(), 1))]
    return outcome


def check_priors(
    runner: Runner, priors: list[str], sample_counts: list[int], kinds: list[str]
) -> None:
    """Each pair of figures is for lfc_parent and lfc_total."""
    measures = "Coverage", "Size kept", "Power", "Wrong calls", "Wrong or negligible"
    print_row("Samples", "Change", "Prior", *measures)
    changes = [("none", 3, 0.0), *(("leaf", 3, size) for size in (0.5, 1.0, 2.0))]
    changes += [("clade", 2, size) for size in (0.5, 1.0)]
    for samples in sample_counts:
        for place, (name, level, size) in enumerate(changes):
            if name not in kinds:
                continue
            seeds = range(place * runner.runs, (place + 1) * runner.runs)
            for prior in priors:
                runs = [recover_once(runner, samples, level, size, prior, seed) for seed in seeds]
                pairs = np.mean(runs, axis=0).reshape(2, len(measures)).T
                figures = (f"{parent:.3f}, {total:.3f}" for parent, total in pairs)
                print_row(samples, f"{name} {size:g}", prior, *figures)


def neighborhoods_once(
    runner: Runner, design: Design, cells: int, depth_ratio: float, size: float, seed: int
) -> list[Row]:
    tree = Tree(3, 9)
    random = np.random.default_rng(seed)
    parameters = Parameters.quiet(tree, design, random)
    parameters.effects[tree.leaves[0], 1] = size
    depths = random.lognormal(0, 0.3, len(design.donors)) * depth_ratio ** design.covariates[:, 0]
    sizes = np.ceil(depths / depths.sum() * cells).astype(np.int64)
    counts = draw_counts(parameters.abundances(tree, design, random), sizes, random)
    runner.run(
        *cell_arguments(runner.folder, tree, counts, random), *design.arguments(runner.folder)
    )
    return read_table(runner.out / "neighborhoods.tsv")


def check_neighborhoods(runner: Runner) -> None:
    """Each three figures are for pval, pval_parent and milo_pval."""
    designs = [(f"{n} samples", Design.groups(n), 1.0) for n in (6, 20, 100)]
    designs += [("10 pairs", Design.paired(10), 1.0), ("20, depth 4:1", Design.groups(20), 4.0)]
    print_row("Design", "p < 0.05", "p < 0.001", "Runs with a call")
    for name, design, depth_ratio in designs:
        rates = []
        for seed in range(runner.runs):
            rows = neighborhoods_once(runner, design, 6000, depth_ratio, 0, seed)
            for column in ("{}", "{}_parent", "milo_{}"):
                p, fdr = (numbers(rows, column.format(name)) for name in ("pval", "fdr"))
                rates.append([np.mean(p < 0.05), np.mean(p < 0.001), np.any(fdr <= 0.05)])
        means = np.reshape(rates, (-1, 3, 3)).mean(axis=0).T
        print_row(name, *(", ".join(f"{rate:.4f}" for rate in three) for three in means))

    print_row("Design", "Median, largest difference from edgeR: log10 p", "lfc", "Calls, edgeR's")
    for name, design, depth_ratio in designs:
        rows = neighborhoods_once(runner, design, 20_000, depth_ratio, 1.5, 0)
        if (edger := run_edger(runner.folder, runner.out, design)) is None:
            return
        p = np.abs(numbers(rows, "milo_log10_pval") - np.log10(numbers(edger, "PValue")))
        lfc = np.abs(numbers(rows, "milo_lfc") - np.log(2) * numbers(edger, "logFC"))
        calls = (np.sum(numbers(rows, "milo_pval") < 1e-3), np.sum(numbers(edger, "PValue") < 1e-3))
        differences = (f"{np.median(values):.4f}, {values.max():.3f}" for values in (p, lfc))
        print_row(name, *differences, f"{calls[0]}, {calls[1]}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["sampler", "priors", "neighborhoods"])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--priors", nargs="+", default=["horseshoe", "normal"])
    parser.add_argument("--samples", nargs="+", type=int, default=[20, 44])
    parser.add_argument("--changes", nargs="+", choices=CHANGES, default=CHANGES)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--executable", type=Path, default=Path("build/bin/cellwarp"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="cellwarp-calibration-") as folder:
        runner = Runner(arguments.executable.resolve(), Path(folder), arguments.runs)
        if arguments.part == "sampler":
            check_sampler(runner, arguments.priors, arguments.designs)
        elif arguments.part == "priors":
            check_priors(runner, arguments.priors, arguments.samples, arguments.changes)
        else:
            check_neighborhoods(runner)


if __name__ == "__main__":
    main()
