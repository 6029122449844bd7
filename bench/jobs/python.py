"""Calls from Python on data in memory, beside the same work as the command line times it."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Bench, Comparison

ROOT = Path(__file__).parents[2]
MOST_OVERHEAD = 0.1

TIME_A_CALL = """
import json, sys, timeit, anndata, cellwarp
path, command, options, repeats = json.loads(sys.argv[1])
adata, function = anndata.read_h5ad(path), getattr(cellwarp.tl, command)
print(min(timeit.repeat(lambda: function(adata, **options), number=1, repeat=repeats + 1)))
"""

CASES: dict[str, dict[str, object]] = {
    "embed": {},
    "knn": {"latent": "X_pca"},
    "hotspot": {"latent": "X_pca", "top_genes": 300},
}


def run(bench: Bench) -> Iterator[Comparison]:
    environment = subprocess.check_output([ROOT / "tools/python-package"], text=True).strip()
    cells = bench.scaled(50_000)
    path = bench.simulate("study", "--rna", "--cells", cells, "--genes", 2000) / "rna.h5ad"
    for command, options in CASES.items():
        flags = [
            word for key, value in options.items() for word in ("--" + key.replace("_", "-"), value)
        ]
        stages = bench.cellwarp(command, path, *flags).stages
        keywords = options | {"device": bench.device, "threads": bench.threads, "quiet": True}
        request = json.dumps([str(path), command, keywords, bench.repeats])
        seconds = subprocess.check_output([f"{environment}/python", "-c", TIME_A_CALL, request])
        yield Comparison(
            f"cw.tl.{command}, results stored",
            f"{cells:,} x 2,000",
            float(seconds),
            "the command without reading and writing",
            sum(time for stage, time in stages.items() if stage not in ("read", "write")),
            target=round(1 / (1 + MOST_OVERHEAD), 2),
        )
