"""What every job's benchmark uses: running the command line, timing a peer, and a result row."""

import importlib.util
import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Comparison:
    """One time of cellwarp's beside one of a peer's, on the same data."""

    job: str
    workload: str
    seconds: float
    peer: str
    #: None where the peer is not installed.
    peer_seconds: float | None
    #: The ratio that the project aims for.
    target: float = 2.0
    #: The peer's time was recorded on another machine, not measured in this run.
    recorded: bool = False
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return None if self.peer_seconds is None else self.peer_seconds / self.seconds


@dataclass(frozen=True)
class Timing:
    """The best of several runs of one command."""

    #: Wall seconds by stage, from run.json.
    stages: dict[str, float]
    #: Wall seconds of the whole process.
    process: float
    peak_memory_bytes: int
    out: Path


@dataclass(frozen=True)
class Bench:
    executable: Path
    #: An empty folder for this job's data and results.
    folder: Path
    device: str
    threads: int
    repeats: int
    #: "standard" is the documented workload, "small" a tenth of it and "large" ten times it.
    size: str
    with_peers: bool

    def scaled(self, standard: int) -> int:
        """A number of cells, genes or variants, at this run's size."""
        return {"small": standard // 10, "standard": standard, "large": standard * 10}[self.size]

    def has_peer(self, module: str) -> bool:
        return self.with_peers and importlib.util.find_spec(module) is not None

    def simulate(self, name: str, *arguments: object) -> Path:
        """Runs `cellwarp simulate` and returns its folder."""
        out = self.folder / name
        self._call("simulate", *arguments, "--out", out, "--device", "cpu")
        return out

    def cellwarp(self, *arguments: object) -> Timing:
        """Times a command on this run's device and threads."""
        out = self.folder / "result"
        stages: dict[str, float] = {}
        process = float("inf")
        for _ in range(self.repeats):
            start = time.perf_counter()
            self._call(*arguments, "--out", out, "--device", self.device, "--threads", self.threads)
            process = min(process, time.perf_counter() - start)
            record = json.loads((out / "run.json").read_text())
            for stage, seconds in record["seconds"].items():
                stages[stage] = min(seconds, stages.get(stage, seconds))
        return Timing(stages, process, record["peak_memory_bytes"], out)

    def time_peer(
        self, work: Callable[[], object], warm_up: Callable[[], object] | None = None
    ) -> float:
        """The best time of `work`. Give a small `warm_up` to leave out imports and compilation."""
        if warm_up is not None:
            warm_up()
        long_enough_to_trust = 3.0
        best = float("inf")
        for _ in range(self.repeats):
            start = time.perf_counter()
            work()
            best = min(best, time.perf_counter() - start)
            if best > long_enough_to_trust:
                break
        return best

    def _call(self, *arguments: object) -> None:
        command = [str(self.executable), *map(str, arguments), "--quiet"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
