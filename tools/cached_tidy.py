"""Runs clang-tidy on every source of a finished build, except those that passed before.

A pass is remembered under a hash of the tool, its settings, the compiler's flags and the content of
each file that the source includes, so the memory also serves other checkouts.

Usage: cached_tidy.py CLANG_TIDY BUILD_FOLDER [PATH_PATTERN]
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cellwarp" / "tidy"
NOT_FOR_CLANG = ("-Werror", "-fsanitize", "-fno-sanitize", "-O", "-g1")


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: list[str]
    includes: list[Path]


def read_includes(build: Path) -> dict[str, list[Path]]:
    """The files that each object was compiled from, as ninja recorded them."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    includes = {}
    for record in listing.strip().split("\n\n"):
        title, *files = record.splitlines()
        includes[title.split(": #deps")[0]] = [build / file.strip() for file in files]
    return includes


def read_units(build: Path) -> list[Unit]:
    """One unit for each source. CUDA sources are read as the emulator compiles them."""
    includes = read_includes(build)
    units: dict[str, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *arguments = shlex.split(entry["command"])
        output = arguments.index("-o")
        target = arguments[output + 1]
        if compiler.endswith("nvcc") or entry["file"] in units or target not in includes:
            continue
        if (ROOT / ".venv") in Path(entry["file"]).parents:
            continue
        flags = [flag for flag in arguments[:output] if not flag.startswith(NOT_FOR_CLANG)]
        units[entry["file"]] = Unit(Path(entry["file"]), flags, includes[target])
    return list(units.values())


@functools.cache
def content_hash(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


@functools.cache
def tool_hash(tool: str) -> bytes:
    version = subprocess.check_output([tool, "--version"])
    return version.split(b"Host CPU")[0] + content_hash(ROOT / ".clang-tidy")


def pass_marker(tool: str, unit: Unit) -> Path:
    digest = hashlib.sha256(tool_hash(tool))
    digest.update(" ".join([str(unit.source), *unit.flags]).replace(str(ROOT), "").encode())
    digest.update(b"".join(sorted({content_hash(file) for file in unit.includes})))
    return PASSES / digest.hexdigest()


def check(tool: str, unit: Unit) -> bool:
    marker = pass_marker(tool, unit)
    if marker.exists():
        return True
    command = [tool, "--quiet", str(unit.source), "--", *unit.flags, "-w"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    marker.touch()
    return True


def main() -> int:
    PASSES.mkdir(parents=True, exist_ok=True)
    tool, build, *patterns = sys.argv[1:]
    units = read_units(Path(build).resolve())
    for pattern in patterns:
        units = [unit for unit in units if re.search(pattern, str(unit.source.relative_to(ROOT)))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(functools.partial(check, tool), units)).count(False)
    print(f"clang-tidy: {len(units)} sources, {failures} with findings")
    return 1 if failures or not units else 0


if __name__ == "__main__":
    sys.exit(main())
