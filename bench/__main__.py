"""Times each job beside its peers and prints a Markdown table."""

import argparse
import dataclasses
import importlib
import json
import os
import pkgutil
import tempfile
from pathlib import Path

from bench import jobs
from bench.harness import Bench, Comparison

ROOT = Path(__file__).resolve().parent.parent
JOBS = [module.name for module in pkgutil.iter_modules(jobs.__path__)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)} (default: all)")
    parser.add_argument("--size", choices=["small", "standard", "large"], default="standard")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="for cellwarp and peers alike")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true", help="time cellwarp alone")
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    parser.add_argument("--executable", type=Path, default=ROOT / "build/bin/cellwarp")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        if job not in JOBS:
            parser.error(f"there is no job '{job}'; choose from {', '.join(JOBS)}")
    return arguments


def give_peers_equal_footing(threads: int) -> None:
    """Takes effect only before the peers' libraries are imported."""
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    # Where a machine presets these, they hold OpenBLAS to an older, slower kernel.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    os.environ["TQDM_DISABLE"] = "1"


def table_row(row: Comparison) -> str:
    measured = row.peer_seconds is not None
    cells = [
        row.job,
        row.workload,
        f"{row.seconds:.3g}",
        f"{row.peer} (recorded)" if row.recorded else row.peer,
        f"{row.peer_seconds:.3g}" if measured else "not run",
        f"{row.ratio:,.1f}x" if measured else "",
        f"{row.target:,g}x",
        row.note,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    arguments = parse_arguments()
    give_peers_equal_footing(arguments.threads)

    print("| Job | Workload | cellwarp, s | Peer | Peer, s | Ratio | Target | Note |")
    print("|---|---|---|---|---|---|---|---|")
    rows = []
    for job in arguments.jobs or JOBS:
        with tempfile.TemporaryDirectory(prefix="cellwarp-bench-") as folder:
            bench = Bench(
                executable=arguments.executable,
                folder=Path(folder),
                device=arguments.device,
                threads=arguments.threads,
                repeats=arguments.repeats,
                size=arguments.size,
                with_peers=not arguments.no_peers,
            )
            for row in importlib.import_module(f"bench.jobs.{job}").run(bench):
                print(table_row(row), flush=True)
                rows.append(dataclasses.asdict(row) | {"ratio": row.ratio})
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    main()
