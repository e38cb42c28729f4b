find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# The fuzzers need the coverage of lutd's own code, and recording that of tests would slow them down.
if(LUTD_SANITIZE MATCHES "fuzzer")
  add_compile_options(-fno-sanitize=fuzzer-no-link)
endif()

add_custom_target(lutd_tests) # All GoogleTest programs.

# Gives CTest the cases of `target` that match FILTER, labelled with the target's name. They run in the
# checkout, since they look for the public test files beside it unless LUTD_TEST_DATA is set.
function(lutd_discover target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" FILTER PROPERTIES)
  add_dependencies(lutd_tests ${target})
  # The cases would take longer to optimise than they take to run.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-O0>")
  gtest_discover_tests(${target}
    TEST_FILTER "${arg_FILTER}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    DISCOVERY_TIMEOUT 60
    NO_PRETTY_VALUES
    PROPERTIES LABELS ${target} TIMEOUT 600 ${arg_PROPERTIES})
endfunction()

# Keeps a test to which a GPU adds nothing out of bin/, all of which goes into the bundle.
function(lutd_leave_out_of_bundle target)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()

# The test programs share one copy of the kernels, which keeps the bundle small.
add_library(lutd_shared_cuda SHARED $<TARGET_OBJECTS:lutd_cuda>)
target_link_libraries(lutd_shared_cuda PRIVATE lutd_cuda)

# Inputs and expected results. Instrumented, they would take longer than the code under test.
add_library(lutd_reference STATIC
  support/random.cc support/reference.cc support/reference_interp.cc support/reference_math.cc
  support/reference_tables.cc)
target_link_libraries(lutd_reference PUBLIC lutd_common PRIVATE GTest::gtest)
target_compile_options(lutd_reference PRIVATE -O2 -fno-sanitize=all)

add_library(lutd_test_support STATIC support/device_buffers.cc support/model.cc)
target_link_libraries(lutd_test_support
  PUBLIC lutd_reference lutd_engine lutd_store lutd_host GTest::gtest_main)

# The tests and the fuzzers spend most of their time in these. At -O0, some tests would run into the
# daemon's timeouts.
if(LUTD_SANITIZE)
  set_property(TARGET lutd_common lutd_engine lutd_formats lutd_host lutd_local lutd_resolve
    lutd_test_support APPEND PROPERTY COMPILE_OPTIONS -O1)
endif()
# Recording coverage for the fuzzers would slow the operations' inner loops several times over.
if(LUTD_SANITIZE MATCHES "fuzzer")
  set_property(TARGET lutd_host lutd_local APPEND PROPERTY COMPILE_OPTIONS
    -fno-sanitize=fuzzer-no-link)
endif()

add_executable(lutd-unit-test
  unit/arena_test.cc
  unit/dispatcher_test.cc
  unit/engine_test.cc
  unit/fault_test.cc
  unit/history_test.cc
  unit/job_test.cc
  unit/key_index_test.cc
  unit/latencies_test.cc
  unit/launch_plan_test.cc
  unit/link_test.cc
  unit/local_test.cc
  unit/model_test.cc
  unit/placement_test.cc
  unit/quota_test.cc
  unit/plan_test.cc
  unit/pool_lister_test.cc
  unit/replies_test.cc
  unit/ring_test.cc
  unit/segments_test.cc
  unit/parcel_test.cc
  unit/store_test.cc
  unit/thread_pool_test.cc
  unit/traffic_test.cc
  unit/tuner_test.cc
  unit/versions_test.cc)
target_link_libraries(lutd-unit-test PRIVATE lutd_test_support lutd_lane lutd_local lutd_rpc_core)
lutd_discover(lutd-unit-test FILTER "*")

add_subdirectory(bench)
add_subdirectory(formats)
add_subdirectory(fuzz)
if(LUTD_HAVE_CUDA)
  add_subdirectory(library)
endif()

if(NOT LUTD_GRPC)
  return()
endif()

add_executable(lutd-proto-test proto/convert_test.cc proto/payloads_test.cc)
target_link_libraries(lutd-proto-test PRIVATE lutd_convert GTest::gtest_main)
lutd_leave_out_of_bundle(lutd-proto-test)
lutd_discover(lutd-proto-test FILTER "*")

add_executable(lutd-client-test
  client/conditions_test.cc
  client/export_test.cc
  client/find_lane_test.cc
  client/follower_test.cc
  client/fork_test.cc
  client/idle_lanes_test.cc
  client/keepalive_test.cc
  client/late_writes_test.cc
  client/local_table_test.cc
  client/loopback_test.cc
  client/pipeline_test.cc
  client/server_test.cc
  client/splitting_test.cc
  unit/replicas_test.cc)
target_link_libraries(lutd-client-test PRIVATE lutd_test_support lutd_rpc lutd::client)
lutd_leave_out_of_bundle(lutd-client-test)
lutd_discover(lutd-client-test FILTER "*")

add_executable(lutd-faulty support/faulty_daemon.cc)
target_link_libraries(lutd-faulty PRIVATE lutd_daemon lutd_shared_cuda)

add_subdirectory(bench/rivals)

add_executable(lutd-soak bench/soak.cc)
target_link_libraries(lutd-soak PRIVATE lutd::client)

add_executable(lutd-device-test
  gpu/calls_test.cc
  gpu/device_buffers_test.cc
  gpu/device_test.cc
  gpu/gather_test.cc
  gpu/interp_edges_test.cc
  gpu/interp_pixels_test.cc
  gpu/interp_test.cc
  gpu/keys_test.cc
  gpu/lane_test.cc
  gpu/parking_test.cc
  gpu/pool_test.cc
  gpu/quantized_test.cc
  gpu/residency_test.cc
  gpu/swap_test.cc
  gpu/traffic_test.cc
  gpu/versions_test.cc)
target_link_libraries(lutd-device-test PRIVATE
  lutd_test_support lutd_rpc lutd_convert lutd_shared_cuda lutd::client)
if(LUTD_HAVE_CUDA)
  target_sources(lutd-device-test PRIVATE gpu/local_table_test.cc)
  target_link_libraries(lutd-device-test PRIVATE lutd::gpu CUDA::cudart)
  lutd_discover(lutd-device-test FILTER "LocalGpuTest.*:OpenGpu.*" PROPERTIES RESOURCE_LOCK gpu)
endif()
lutd_discover(lutd-device-test FILTER "*/host")
lutd_discover(lutd-device-test FILTER "*/gpu_auto:*/gpu_per_sm" PROPERTIES RESOURCE_LOCK gpu)
lutd_discover(lutd-device-test FILTER "*/gpu_sm75"
  PROPERTIES RESOURCE_LOCK gpu ENVIRONMENT CUDA_FORCE_PTX_JIT=1)
