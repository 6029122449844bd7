#!/usr/bin/env bash
# Installs a build elsewhere, then compiles and runs the documented example against that copy.
# Usage: installed_library.sh BUILD_FOLDER
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$1" --prefix "$work/prefix"
cmake -S "$root/docs/example" -B "$work/example" -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix"
cmake --build "$work/example"

"$work/prefix/bin/cellwarp" simulate --rna --cells 1000 --genes 300 --device cpu --out "$work/study"
"$work/example/informative_genes" "$work/study/rna.h5ad" | tee "$work/genes"
[[ $(grep --count 'Z = [1-9][0-9]' "$work/genes") == 10 ]]
