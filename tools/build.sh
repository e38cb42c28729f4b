#!/usr/bin/env bash
# Configures one of the three build trees, and builds targets in it.
#
#   build.sh release|address|thread TARGET...
set -euo pipefail
cd "$(dirname "$0")/.."

read -ra arguments <<<"${CMAKE_ARGS-}"
folder=build/$1
sanitized=(-DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DLUTD_CUDA=OFF)
case $1 in
  release) folder=build ;;
  address) arguments+=("${sanitized[@]}" "-DLUTD_SANITIZE=address,undefined,fuzzer-no-link") ;;
  # ThreadSanitizer cannot see the locks inside the packaged gRPC, so this tree leaves it out.
  thread) arguments+=("${sanitized[@]}" -DLUTD_SANITIZE=thread -DLUTD_GRPC=OFF) ;;
  *) echo "there is no tree named $1" >&2; exit 2 ;;
esac
# Ninja would run more compilers than there are cores. They would evict each other's data from the
# caches, and take longer together.
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL-$(nproc)}
cmake -S . -B "$folder" -G Ninja --log-level=NOTICE "${arguments[@]}"
cmake --build "$folder" --target "${@:2}"
