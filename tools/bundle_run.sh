#!/usr/bin/env bash
# The ./run of a bundle. It needs the NVIDIA driver, and no package.
set -euo pipefail
bin=$(dirname "$0")/bin

usage() {
  cat <<'END'
usage: ./run COMMAND [FLAG...]

  demo      Start a daemon with the flags, and leave the demo's pictures in ./demo
  test      Run the tests on the host back end, on both placements, and from compute_75 PTX
  memcheck  Run the GPU tests under compute-sanitizer, from the CUDA Toolkit
  bench     Time large jobs against tuned kernels; bin/torch_bench.py adds PyTorch
  keys      Time find against open addressing
  library   Run the examples of lutd::kernels, and time its placements
  latency   Time small requests against a kernel launch, and time swaps
  clients   Time what users see, against their alternatives; needs NumPy, grpcio and PyTorch
  patches   Time patches and rollbacks of 10 MB to 1 GB on disk; needs NumPy and grpcio
  hogs      Time a small client and swaps beside the worst requests; needs NumPy, grpcio and CuPy
  drill     Recover from a device fault, time lookups during swaps, and soak for five minutes

LUTD_TEST_DATA names the folder of the public test files.
END
}

case "${1-}" in
  demo) "$bin/demo.sh" "$bin" demo "${@:2}" ;;
  test)
    "$bin/lutd-unit-test" "${@:2}"
    "$bin/lutd-device-test" --gtest_filter='-*/gpu_sm75' "${@:2}"
    CUDA_FORCE_PTX_JIT=1 "$bin/lutd-device-test" --gtest_filter='*/gpu_sm75' "${@:2}"
    "$bin/lutd-library-test" "${@:2}"
    CUDA_FORCE_PTX_JIT=1 "$bin/lutd-library-test" "${@:2}"
    ;;
  memcheck)
    # Here each commit launches the kernel again, so the tests that count loads would fail.
    compute-sanitizer --tool memcheck --error-exitcode 1 \
      "$bin/lutd-device-test" --gtest_filter='*/gpu_auto:*/gpu_per_sm-*Load*' "${@:2}"
    # Some of these make CUDA refuse a call, on purpose.
    compute-sanitizer --tool memcheck --error-exitcode 1 --report-api-errors no \
      "$bin/lutd-device-test" --gtest_filter='LocalGpuTest.*' "${@:2}"
    compute-sanitizer --tool memcheck --error-exitcode 1 --report-api-errors no \
      "$bin/lutd-library-test" --gtest_filter='-*DeathTest*:*Huge*' "${@:2}"
    ;;
  bench) "$bin/lutd-bench" "${@:2}" ;;
  keys) "$bin/lutd-keys-bench" ;;
  library)
    for example in "$bin"/lutd-example-*; do
      echo "== ${example##*/}"
      "$example"
    done
    "$bin/lutd-library-bench"
    ;;
  latency) "$bin/lutd-round-trip" --benchmark_counters_tabular=true "${@:2}" ;;
  clients) PYTHONPATH=$bin/../python "$bin/clients.py" --bin "$bin" "${@:2}" ;;
  patches) PYTHONPATH=$bin/../python "$bin/patches.py" --bin "$bin" "${@:2}" ;;
  hogs) PYTHONPATH=$bin/../python "$bin/hogs.py" --bin "$bin" "${@:2}" ;;
  drill) "$bin/drill.py" --bin "$bin" "${@:2}" ;;
  help | -h | --help) usage ;;
  *) usage >&2; exit 2 ;;
esac
