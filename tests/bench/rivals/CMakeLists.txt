find_library(LUTD_HIREDIS hiredis REQUIRED)
lutd_generate(lutd_echo_proto ROOT "${CMAKE_CURRENT_SOURCE_DIR}" MESSAGES echo SERVICES echo)

add_executable(lutd-rival echo.cc main.cc redis.cc)
target_link_libraries(lutd-rival PRIVATE
  lutd::client lutd_convert lutd_echo_proto lutd_lutctl absl::synchronization absl::time
  CLI11::CLI11 "${LUTD_HIREDIS}")
if(LUTD_HAVE_CUDA)
  target_sources(lutd-rival PRIVATE launches.cc ../launch_baseline.cu)
  lutd_cuda_architectures(lutd-rival 75:90)
  target_link_libraries(lutd-rival PRIVATE lutd::kernels CUDA::cudart_static)
else()
  target_sources(lutd-rival PRIVATE without_cuda.cc)
endif()
