"""Prints the accuracy tables of docs/walk-accuracy.md: `python -m bench.walk_accuracy`."""

import argparse
import tempfile
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import pandas as pd

from bench.harness import Bench

BROAD = "Broad"
STUDY = ("--atac", "--cell-types", 16, "--peaks", 50_000, "--regions", 3000)


@dataclass(frozen=True)
class Lineages:
    parents: dict[str, str]

    def path(self, node: str) -> list[str]:
        """From the node up to the root."""
        return [node, *(self.path(self.parents[node]) if node in self.parents else [])]

    def steps(self, first: str, second: str) -> int | None:
        """How many levels part two nodes of one lineage; None for unrelated nodes."""
        for lower, upper in ((first, second), (second, first)):
            if upper in self.path(lower):
                return self.path(lower).index(upper)
        return None

    def diverge(self, labels: "pd.Series[str]") -> bool:
        pairs = combinations(set(labels) - {BROAD}, 2)
        return any(self.steps(first, second) is None for first, second in pairs)


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", index_col=0)


def run_walk(bench: Bench, study: Path, *options: object) -> dict[str, pd.DataFrame]:
    inputs = ("--markers", study / "markers.tsv", "--genes", study / "genes.gtf")
    timing = bench.cellwarp(
        "walk", study / "atac.h5ad", *inputs, "--regions", study / "regions.bed", *options
    )
    return {
        name: read(timing.out / f"{name}.tsv") for name in ("cells", "regions", "genes", "nodes")
    }


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def compare_graphs(bench: Bench, fragments: int) -> None:
    study = bench.simulate("graphs", *STUDY, "--fragments", fragments, "--atac-cells", 20_000)
    true_cells = read(study / "truth/atac_cells.tsv")["label"]
    true_regions = read(study / "truth/regions.tsv")["label"]
    runs = {
        graph: run_walk(bench, study, "--tree", study / "tree.nwk", "--graph", graph)
        for graph in ("jaccard", "factored", "knn", "snn")
    }
    rows = []
    for graph, run in runs.items():
        pairs = (
            (run["cells"]["label"], runs["jaccard"]["cells"]["label"]),
            (run["regions"]["label"], runs["jaccard"]["regions"]["label"]),
            (run["regions"]["tree_top"], runs["jaccard"]["regions"]["tree_top"]),
            (run["cells"]["label"], true_cells),
            (run["regions"]["label"], true_regions),
        )
        rows.append([f"`{graph}`", *(f"{(ours == other).mean():.2%}" for ours, other in pairs)])
    kept = ["Cell labels kept", "Region labels kept", "`tree_top` kept"]
    print_table(["Graph", *kept, "Cells right", "Regions right"], rows)


def judge_rule(lineages: Lineages, labels: "pd.Series[str]", truth: "pd.Series[str]") -> list[str]:
    """Shares of the planted regions by outcome, and the share of the broad ones labelled."""
    planted = truth != BROAD
    labelled = planted & (labels != BROAD)
    steps = [lineages.steps(*pair) for pair in zip(labels[labelled], truth[labelled], strict=True)]
    counts = (
        steps.count(0),
        steps.count(0) + steps.count(1),
        len(steps) - steps.count(None),
        steps.count(None),
    )
    shares = [count / planted.sum() for count in counts] + [(labels[~planted] != BROAD).mean()]
    return [f"{share:.1%}" for share in shares]


def compare_rules(bench: Bench, fragments: int) -> None:
    study = bench.simulate("rules", *STUDY, "--fragments", fragments, "--atac-cells", 4000)
    truth = read(study / "truth/regions.tsv")["label"]
    tree = run_walk(bench, study, "--tree", study / "tree.nwk")
    flat = run_walk(bench, study)
    lineages = Lineages(tree["nodes"]["parent"].dropna().to_dict())
    genes = tree["regions"]["gene"]
    divergent = truth.groupby(genes).apply(lineages.diverge)
    print(f"{(truth != BROAD).sum()} of {len(truth)} regions are planted,", end=" ")
    print(f"and {divergent.sum()} of {len(divergent)} genes are divergent.\n")

    rows = []
    for model, run, rule, gene_column in (
        ("tree", tree, "label", "divergent"),
        ("tree", tree, "binomial_label", None),
        ("tree", tree, "tree_top", "divergent_published"),
        ("tree", tree, "tree_specific", None),
        ("flat", flat, "label", "divergent"),
        ("flat", flat, "flat", "divergent_published"),
    ):
        labels = run["regions"][rule].fillna(BROAD)
        called = (
            run["genes"][gene_column] == 1
            if gene_column
            else labels.groupby(genes).apply(lineages.diverge)
        )
        found = [str((called & divergent).sum()), str((called & ~divergent).sum())]
        rows.append([model, f"`{rule}`", *judge_rule(lineages, labels, truth), *found])
    outcomes = ["Exact", "Within one level", "Same lineage", "Wrong lineage", "Broad ones labelled"]
    print_table(["Model", "Rule", *outcomes, "Divergent genes found", "False ones"], rows)

    by_flat = flat["regions"]["flat"].fillna(BROAD)
    pairs = zip(by_flat, tree["regions"]["tree_specific"], strict=True)
    near = [lineages.steps(*pair) in (0, 1) for pair in pairs if pair[0] != BROAD]
    share = sum(near) / len(near)
    print(f"Of {len(near)} flat labels, {share:.1%} are within one level of the tree's.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--executable", type=Path, default=Path("build/bin/cellwarp"))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(
            arguments.executable, Path(folder), "cpu", arguments.threads, 1, "standard", False
        )
        for fragments in (2150, 500):
            print(f"## {fragments} fragments a cell\n")
            compare_rules(bench, fragments)
            compare_graphs(bench, fragments)


if __name__ == "__main__":
    main()
