#!/usr/bin/env bash
# Runs clang-tidy on one source file of a configured checkout.
#
#   tidy.sh FILE
set -euo pipefail
readonly file=$1

tidy() { clang-tidy-19 --quiet "$file" "$@" 2> >(grep -v ' generated' >&2); }

nvcc=$(sed -n 's/^CMAKE_CUDA_COMPILER:[A-Z]*=//p' build/CMakeCache.txt)
if [[ $file == *.cu && -x $nvcc ]]; then
  # The build's flags for these files are nvcc's, which Clang does not take.
  toolkit=$(dirname "$(realpath "$nvcc")")/..
  tidy -- -std=c++20 -idirafter tools/tidy \
    -I. -Iclient/include -Ikernels/include -Icommon/include -isystem "$toolkit/include/cccl" \
    --cuda-path="$toolkit" --cuda-gpu-arch=sm_90 --cuda-device-only -Wno-unknown-cuda-version
else
  # Deprecations that libstdc++ 12 uses itself would count as ours.
  tidy -p build --extra-arg=-Wno-deprecated-declarations
fi
