#!/usr/bin/env bash
# Unpacks the GPU bundle elsewhere, and shows that it runs on the CPU with only its own libraries.
# Usage: gpu_bundle.sh ARCHIVE
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar --extract --file "$1" --directory "$work"
bundle=$work/cellwarp-gpu-bundle

# Usage: expect_own_libraries FILE [PATTERN OF CUDA'S OWN]
expect_own_libraries() {
  local loaded
  loaded=$("$bundle"/lib/glibc/ld-linux*.so.* --library-path "$bundle/lib/glibc:$bundle/lib" --list "$1")
  if grep '=>' <<<"$loaded" | grep --invert-match -E "$bundle/${2:+|$2}"; then
    echo "$1 needs the libraries above, which the bundle lacks" >&2
    return 1
  fi
}

for program in "$bundle"/bin/*; do
  expect_own_libraries "$program"
done
expect_own_libraries "$bundle/lib/libcellwarp_cuda.so" 'libcublas|libcusparse|libnvJitLink'

# The route that `run` takes on a machine whose C library is too old.
mv "$bundle/bin" "$bundle/libexec"
mkdir "$bundle/bin"
cp "$bundle/with-own-glibc" "$bundle/bin/cellwarp"
LD_LIBRARY_PATH=$bundle/lib "$bundle/bin/cellwarp" doctor --device cpu
rm -r "$bundle/bin"
mv "$bundle/libexec" "$bundle/bin"

CELLWARP_REFERENCE=$work/absent OUT=$work/logs "$bundle/run" cpu
