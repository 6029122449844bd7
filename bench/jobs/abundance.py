"""The population tree beside Stan, its growth with size, and the neighbourhood test beside edgeR.

Stan runs on real counts, so it needs the reference data. CELLWARP_STAN_MODEL names the executable
that CmdStan has compiled from their model.stan; without it, the ratio is to a recorded speed.
"""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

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
from bench.harness import Bench, Comparison

DEFAULT_REFERENCE = Path(__file__).resolve().parents[3] / "shared/reference"
#: The best of model.stan's runs on one core of an AMD EPYC.
RECORDED_STAN_ESS_PER_SECOND = 158
CHANGES = ("lfc_total", "lfc_parent", "own_effect")
COVARIATES = ("old", "male")


class AgeingStudy:
    """Three levels, two covariates, and one sample of each donor."""

    def __init__(self, folder: Path) -> None:
        samples = read_table(folder / "samples.tsv")
        lineages = read_table(folder / "hierarchy.tsv")
        self.design = Design(
            np.column_stack([numbers(samples, name) for name in COVARIATES]),
            np.arange(len(samples)),
        )
        nodes: dict[tuple[int, str], int] = {}
        self.parents: list[int] = []
        self.levels: list[int] = []
        paths = np.zeros((len(lineages), 4), dtype=np.int64)
        for level in (1, 2, 3):
            for path, lineage in zip(paths, lineages, strict=True):
                path[level] = nodes.setdefault((level, lineage[f"level{level}"]), len(nodes) + 1)
                if path[level] > len(self.parents):
                    self.parents.append(int(path[level - 1]))
                    self.levels.append(level)
        self.under = np.zeros((len(lineages), len(nodes) + 1))
        np.put_along_axis(self.under, paths, 1, axis=1)
        rows = read_table(folder / "counts.tsv")
        counts = {(row["population"], row["sample"]): int(row["count"]) for row in rows}
        self.counts = np.array(
            [[counts[leaf["population"], row["sample"]] for row in samples] for leaf in lineages]
        )

    def stan_data(self) -> dict[str, object]:
        """With the pilot fit and the bases that the model's fastest coordinates need."""
        x, y = self.design.matrix, self.counts
        samples, columns = x.shape
        logs = np.log((y + 0.5) / y.sum(axis=0))
        slopes = logs @ np.linalg.pinv(x).T
        residuals = logs - slopes @ x.T
        nu = np.zeros(samples)
        for _ in range(5):
            variances = ((residuals - nu) ** 2).sum(axis=1) / (samples - columns)
            dispersions = np.clip(variances - 1 / y.mean(axis=1), 0.01, 5)
            nu = np.average(residuals, axis=0, weights=1 / (1 / y.mean(axis=1) + dispersions))
        basis = np.linalg.qr(x, mode="complete")[0]
        arrays = {"y": y, "X": x, "donor": self.design.donors + 1, "log_total": np.zeros(samples)}
        arrays |= {"B_hat": slopes, "nu_hat": nu, "mean_count": y.mean(axis=1)}
        arrays |= {"logphi_hat": -np.log(dispersions), "R_hat": residuals.T}
        arrays |= {"Q": basis[:, columns:], "H": basis[:, :columns]}
        sizes = {"S": samples, "P": len(y), "L": 3, "M": len(self.parents), "C": columns}
        sizes |= {"D": samples, "Lw": 2, "Cd": columns, "has_total": 0}
        sizes |= {"tree_form": 2, "donor_form": 1, "shear": 1}
        lists = {"parent": self.parents, "level": self.levels}
        return {**sizes, **lists, **{name: array.tolist() for name, array in arrays.items()}}

    def changes(self, effects: Floats) -> Floats:
        """Draws x changes that are not constant, from draws x columns x nodes below the root."""
        slopes = effects @ self.under[:, 1:].T
        parts = []
        for column, mean in enumerate(self.design.covariates.mean(axis=0), 1):
            before = np.exp(slopes[:, 0] - mean * slopes[:, column])
            change = np.log(
                (before * np.exp(slopes[:, column])) @ self.under / (before @ self.under)
            )
            below = change[:, 1:]
            parts += [below - change[:, :1], below - change[:, self.parents], effects[:, column]]
        values = np.hstack(parts)
        return np.asarray(values[:, values.std(axis=0) > 1e-9])


def bulk_ess(draws: Floats) -> float:
    """Of one chain, split in two (Vehtari et al. 2021)."""
    from scipy import stats

    halves = stats.norm.ppf((stats.rankdata(draws) - 0.375) / (len(draws) + 0.25)).reshape(2, -1)
    length = halves.shape[1]
    centred = halves - halves.mean(axis=1, keepdims=True)
    products = np.array([np.correlate(half, half, "full")[length - 1 :] for half in centred])
    covariances = products.sum(axis=0) / len(draws)
    pooled = covariances[0] + halves.mean(axis=1).var(ddof=1)
    correlations = 1 - (covariances[0] * length / (length - 1) - covariances) / pooled
    pairs = np.minimum.accumulate(correlations.reshape(-1, 2).sum(axis=1))
    return float(len(draws) / (2 * pairs[pairs > 0].sum() - 1))


def stan_ess_per_second(bench: Bench, model: str, study: AgeingStudy) -> float:
    data, output = bench.folder / "stan.json", bench.folder / "stan.csv"
    data.write_text(json.dumps(study.stan_data()))
    settings = "sample num_warmup=500 num_samples=2500 adapt delta=0.9 init=0.5 random seed=1"
    start = time.perf_counter()
    subprocess.run(
        [model, *settings.split(), "data", f"file={data}", "output", f"file={output}"],
        check=True,
        capture_output=True,
    )
    seconds = time.perf_counter() - start
    header, *lines = (line for line in output.read_text().splitlines() if line[0] != "#")
    columns = [i for i, name in enumerate(header.split(",")) if name.startswith("u.")]
    effects = np.loadtxt(lines, delimiter=",")[:, columns]
    changes = study.changes(effects.reshape(len(lines), -1, len(study.parents)))
    return min(map(bulk_ess, changes.T)) / seconds


def least_ess(rows: list[Row]) -> float:
    return float(numbers([row for row in rows if row["quantity"] in CHANGES], "ess_bulk").min())


def compare_with_stan(bench: Bench, folder: Path) -> Comparison:
    tables = (f"--{name}={folder / name}.tsv" for name in ("counts", "samples", "hierarchy"))
    formula = "~" + "+".join(COVARIATES)
    timing = bench.cellwarp("abundance", *tables, "--formula", formula, "--prior", "normal")
    thousands = least_ess(read_table(timing.out / "posterior.tsv")) / 1000
    model = os.environ.get("CELLWARP_STAN_MODEL") if bench.with_peers else None
    speed = stan_ess_per_second(bench, model, AgeingStudy(folder)) if model else None
    return Comparison(
        "Population tree, 1,000 effective draws",
        "20 samples x 24 populations, warm-up included",
        timing.stages["sampling"] / thousands,
        "Stan, whitened model",
        1000 / (speed or RECORDED_STAN_ESS_PER_SECOND),
        target=30,
        recorded=speed is None,
        note=f"summaries add {timing.stages['summary'] / thousands:.2g} s",
    )


def time_fit(bench: Bench, samples: int, tree: Tree) -> Comparison:
    random = np.random.default_rng(1)
    design = Design.groups(samples)
    parameters = Parameters.quiet(tree, design, random)
    parameters.effects[tree.leaves[0], 1] = 1
    counts = draw_counts(
        parameters.abundances(tree, design, random), 200 * len(tree.leaves), random
    )
    timing = bench.cellwarp(
        *count_arguments(bench.folder, tree, counts), *design.arguments(bench.folder)
    )
    return Comparison(
        "Population tree, whole default fit",
        f"{samples:,} samples x {len(tree.leaves)} populations",
        timing.process,
        "none",
        None,
        note=f"{1e3 * timing.process / counts.size:.2f} ms a count",
    )


def compare_with_edger(bench: Bench) -> Comparison:
    random = np.random.default_rng(1)
    tree, design, cells = Tree(3, 9), Design.groups(40), bench.scaled(100_000)
    abundances = Parameters.quiet(tree, design, random).abundances(tree, design, random)
    counts = draw_counts(abundances, cells // 40, random)
    arguments = cell_arguments(bench.folder, tree, counts, random)
    without_tree = arguments[: arguments.index("--population")]
    timing = bench.cellwarp(*without_tree, *design.arguments(bench.folder))
    edger = run_edger(bench.folder, timing.out, design) if bench.with_peers else None
    return Comparison(
        "Neighbourhood tests",
        f"{cells:,} cells, 40 samples",
        timing.stages["fit"],
        "edgeR, as Milo calls it",
        float(edger[0]["seconds"]) if edger else None,
        note=f"the whole command takes {timing.process:.2g} s",
    )


def run(bench: Bench) -> Iterator[Comparison]:
    ageing = Path(os.environ.get("CELLWARP_REFERENCE", DEFAULT_REFERENCE)) / "abundance/pbmc_ageing"
    if ageing.exists():
        yield compare_with_stan(bench, ageing)
    yield time_fit(bench, 43, Tree(3, 9, 25))
    if bench.size != "small":
        yield time_fit(bench, 200, Tree(4, 12, 50))
    if bench.size == "large":
        yield time_fit(bench, 500, Tree(5, 20, 100))
        yield time_fit(bench, 1000, Tree(6, 30, 200))
    yield compare_with_edger(bench)
