add_library(lutd_core STATIC core/names.cc core/tensor.cc)
target_include_directories(lutd_core PUBLIC core/include include)

add_library(lutd_host STATIC host/host_backend.cc)
target_link_libraries(lutd_host PUBLIC lutd_core Threads::Threads)

if(LUTD_HAVE_CUDA)
  add_library(lutd_per_sm_kernel OBJECT cuda/per_sm_kernel.cu)
  lutd_cuda_architectures(lutd_per_sm_kernel 75 80,86,89,90,100,120)
  target_link_libraries(lutd_per_sm_kernel PRIVATE lutd_core)

  add_library(lutd_cluster_kernel OBJECT cuda/cluster_kernel.cu)
  lutd_cuda_architectures(lutd_cluster_kernel 90,100,120)
  target_link_libraries(lutd_cluster_kernel PRIVATE lutd_core)

  add_library(lutd_cuda STATIC cuda/cuda_backend.cc cuda/exported_memory.cc)
  target_link_libraries(lutd_cuda PRIVATE lutd_per_sm_kernel lutd_cluster_kernel CUDA::cudart_static)
  set_target_properties(lutd_per_sm_kernel lutd_cluster_kernel PROPERTIES POSITION_INDEPENDENT_CODE ON)
else()
  add_library(lutd_cuda STATIC cuda/without_cuda.cc)
endif()
target_link_libraries(lutd_cuda PUBLIC lutd_core)
set_target_properties(lutd_core lutd_cuda PROPERTIES POSITION_INDEPENDENT_CODE ON)
