# The serve loop, which each back end compiles for itself.
add_library(lutd_resident INTERFACE)
target_link_libraries(lutd_resident INTERFACE lutd::kernels)

add_library(lutd_host STATIC backend/host/host_backend.cc)
target_link_libraries(lutd_host PUBLIC lutd_resident PRIVATE absl::core_headers Threads::Threads)

if(LUTD_HAVE_CUDA)
  add_library(lutd_per_sm_kernel OBJECT backend/cuda/per_sm_kernel.cu)
  lutd_cuda_architectures(lutd_per_sm_kernel 75 80,86,89,90,100,120)
  target_link_libraries(lutd_per_sm_kernel PRIVATE lutd_resident)

  add_library(lutd_cluster_kernel OBJECT backend/cuda/cluster_kernel.cu)
  lutd_cuda_architectures(lutd_cluster_kernel 90,100,120)
  target_link_libraries(lutd_cluster_kernel PRIVATE lutd_resident)

  add_library(lutd_cuda STATIC backend/cuda/cuda_backend.cc backend/cuda/exported_memory.cc)
  target_link_libraries(lutd_cuda PRIVATE lutd_per_sm_kernel lutd_cluster_kernel absl::core_headers CUDA::cudart_static)
  set_target_properties(lutd_per_sm_kernel lutd_cluster_kernel PROPERTIES POSITION_INDEPENDENT_CODE ON)
else()
  add_library(lutd_cuda STATIC backend/cuda/without_cuda.cc)
endif()
target_link_libraries(lutd_cuda PUBLIC lutd_resident)
set_target_properties(lutd_cuda PROPERTIES POSITION_INDEPENDENT_CODE ON)
