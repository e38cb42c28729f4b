# The tests, examples and benchmark of lutd::kernels.
set(CMAKE_CUDA_FLAGS_RELEASE "-O1 -DNDEBUG") # For host code only: nvcc always optimises kernels.

add_executable(lutd-library-test
  for_each_test.cu gather_test.cu interp_test.cu keys_test.cu launch_test.cu operations_test.cu
  pool_test.cu quantized_test.cu rows_test.cu)
lutd_cuda_unity(lutd-library-test)
target_link_libraries(lutd-library-test PRIVATE lutd::kernels GTest::gtest_main)
lutd_discover(lutd-library-test FILTER "*" PROPERTIES RESOURCE_LOCK gpu)

add_executable(lutd-library-bench ../bench/library_bench.cu)
target_link_libraries(lutd-library-bench PRIVATE lutd::kernels)

add_subdirectory("${PROJECT_SOURCE_DIR}/kernels/examples" examples)
get_directory_property(examples DIRECTORY "${PROJECT_SOURCE_DIR}/kernels/examples" BUILDSYSTEM_TARGETS)
foreach(example IN LISTS examples)
  add_test(NAME ${example} COMMAND ${example})
  set_tests_properties(${example} PROPERTIES SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)
endforeach()

# The library has one form with clusters and one without, so it needs both kinds of PTX.
foreach(program IN ITEMS lutd-library-bench lutd-library-test)
  lutd_cuda_architectures(${program} 75: 90:90)
endforeach()
# No example's tables go on a cluster.
foreach(example IN LISTS examples)
  lutd_cuda_architectures(${example} 75:90)
endforeach()

# They share one copy of the runtime, which keeps the bundle small.
foreach(program IN LISTS examples ITEMS lutd-library-bench lutd-library-test)
  set_target_properties(${program} PROPERTIES CUDA_RUNTIME_LIBRARY None)
  target_link_libraries(${program} PRIVATE CUDA::cudart)
endforeach()
