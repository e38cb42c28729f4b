# The parts of lutd-bench that need no GPU.
find_package(nlohmann_json CONFIG REQUIRED)
add_library(lutd_bench_logic STATIC cell.cc report.cc user_data.cc)
target_link_libraries(lutd_bench_logic
  PUBLIC lutd_formats PRIVATE lutd::kernels absl::str_format nlohmann_json::nlohmann_json)

add_executable(lutd-bench-test logic_test.cc)
target_link_libraries(lutd-bench-test PRIVATE lutd_bench_logic GTest::gtest_main)
lutd_leave_out_of_bundle(lutd-bench-test)
lutd_discover(lutd-bench-test FILTER "*")

if(NOT LUTD_HAVE_CUDA)
  return()
endif()

find_package(CLI11 CONFIG REQUIRED)
add_executable(lutd-bench
  flags.cc
  gather_baselines.cu
  generate.cu
  interp_baselines.cu
  main.cc
  pipelined.cc
  pool_baselines.cu
  verify.cu
  workbench.cc)
lutd_cuda_unity(lutd-bench)
lutd_cuda_architectures(lutd-bench 75:90)
target_link_libraries(lutd-bench PRIVATE
  lutd_bench_logic lutd_engine lutd_local lutd_store lutd_shared_cuda lutd::gpu CLI11::CLI11
  CUDA::cudart_static)

add_executable(lutd-keys-bench key_baselines.cu keys_bench.cc)
lutd_cuda_architectures(lutd-keys-bench 75:90)
target_link_libraries(lutd-keys-bench PRIVATE
  lutd_bench_logic lutd_engine lutd_local lutd_store lutd_shared_cuda lutd::gpu absl::str_format
  CUDA::cudart_static)

find_package(benchmark CONFIG REQUIRED)
add_executable(lutd-round-trip launch_baseline.cu round_trip.cc)
lutd_cuda_architectures(lutd-round-trip 75:90)
target_link_libraries(lutd-round-trip PRIVATE
  lutd_engine lutd_reference lutd_store lutd_shared_cuda CUDA::cudart_static benchmark::benchmark)
