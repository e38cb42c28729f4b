# The header-only library lutd::kernels.

set(include_folders "${PROJECT_SOURCE_DIR}/kernels/include" "${PROJECT_SOURCE_DIR}/common/include")
add_library(lutd_kernels INTERFACE)
add_library(lutd::kernels ALIAS lutd_kernels)
target_include_directories(lutd_kernels INTERFACE "$<BUILD_INTERFACE:${include_folders}>")
target_compile_features(lutd_kernels INTERFACE cxx_std_20)

# A flag, because CMake knows the feature cuda_std_20 for nvcc only from 3.25.2 on.
set(standard "$<$<VERSION_LESS:0$<TARGET_PROPERTY:CUDA_STANDARD>,21>:-std=c++20>")
foreach(flag IN ITEMS "${standard}" --extended-lambda --expt-relaxed-constexpr)
  target_compile_options(lutd_kernels INTERFACE "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:${flag}>")
endforeach()

list(TRANSFORM include_folders APPEND /lutd)
install(DIRECTORY ${include_folders} TYPE INCLUDE PATTERN error.h EXCLUDE) # It needs Abseil.
lutd_export(kernels)
