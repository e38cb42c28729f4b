add_library(lutd_resolve STATIC
  resolve/coordinates.cc resolve/master.cc resolve/out_of_range.cc resolve/packed_grid.cc
  resolve/resolve.cc)
target_link_libraries(lutd_resolve PUBLIC lutd::kernels lutd_common)

add_library(lutd_local STATIC local/cpu.cc local/lookup.cc local/table.cc)
target_link_libraries(lutd_local PUBLIC lutd_resolve absl::inlined_vector)

# Local tables on a GPU. It holds its own CUDA runtime, so its users need only the driver.
# client/python/hatch_build.py builds the same for Python.
if(LUTD_HAVE_CUDA)
  add_library(lutd_gpu SHARED local/cuda/gpu.cc local/cuda/kernels.cu local/cuda/memory.cc)
  add_library(lutd::gpu ALIAS lutd_gpu)
  lutd_cuda_architectures(lutd_gpu 75:75,80 90:90,100,120)
  set_target_properties(lutd_gpu PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  target_link_libraries(lutd_gpu PRIVATE lutd::kernels CUDA::cudart_static)
endif()

# The serve loop, which each back end compiles for itself.
add_library(lutd_resident INTERFACE)
target_link_libraries(lutd_resident INTERFACE lutd::kernels)

add_library(lutd_host STATIC backend/host/host_backend.cc)
target_link_libraries(lutd_host PUBLIC lutd_resident PRIVATE absl::core_headers Threads::Threads)

# Makes a library of the CUDA back end, with the architectures of its two kernels given as for
# lutd_cuda_architectures. With none, the library only says that there is no CUDA.
function(lutd_cuda_backend name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "per_sm;cluster")
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  add_library(${name} STATIC EXCLUDE_FROM_ALL)
  target_link_libraries(${name} PUBLIC lutd_resident PRIVATE absl::core_headers)
  if(NOT LUTD_HAVE_CUDA OR NOT arg_per_sm)
    target_sources(${name} PRIVATE backend/cuda/without_cuda.cc)
    return()
  endif()
  target_sources(${name} PRIVATE backend/cuda/cuda_backend.cc backend/cuda/exported_memory.cc)
  foreach(kernel IN ITEMS per_sm cluster)
    add_library(${name}_${kernel} OBJECT EXCLUDE_FROM_ALL backend/cuda/${kernel}_kernel.cu)
    lutd_cuda_architectures(${name}_${kernel} ${arg_${kernel}})
    target_link_libraries(${name}_${kernel} PRIVATE lutd_resident)
    target_link_libraries(${name} PRIVATE ${name}_${kernel} CUDA::cudart_static)
  endforeach()
endfunction()

# sm_86 and sm_89 run the code of sm_80. From compute_90, the cluster kernel would spill on sm_120.
lutd_cuda_backend(lutd_cuda per_sm 75:75 80:80,90,100,120 cluster 90:90,100 120:120)

# The demo runs where it is built, so its daemon needs code for this machine's GPU alone.
string(REPLACE -real "" gpu "${CMAKE_CUDA_ARCHITECTURES_NATIVE}")
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/demo_backend" auto)
if(NOT gpu MATCHES "^[0-9]")
  file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/demo_backend" host)
  lutd_cuda_backend(lutd_demo_cuda)
elseif(gpu MATCHES "^(75|80|86|89)$")
  lutd_cuda_backend(lutd_demo_cuda per_sm ${gpu}:${gpu} cluster 90:)
elseif(gpu MATCHES "^(90|100|120)$")
  lutd_cuda_backend(lutd_demo_cuda per_sm 80:${gpu} cluster 90:${gpu})
else() # Another GPU, or GPUs of several kinds.
  add_library(lutd_demo_cuda ALIAS lutd_cuda)
endif()
