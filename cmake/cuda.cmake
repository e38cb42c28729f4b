# Enables CUDA if the toolkit is there, and sets LUTD_HAVE_CUDA.

set(LUTD_HAVE_CUDA OFF)
if(NOT LUTD_CUDA)
  return()
endif()

find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc HINTS /usr/local/cuda/bin)
execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE nvcc_banner)
# The first release that knows sm_100 and sm_120.
if(NOT nvcc_banner MATCHES "release ([0-9.]+)" OR CMAKE_MATCH_1 VERSION_LESS 12.8)
  if(NOT LUTD_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "lutd: LUTD_CUDA is on, but there is no CUDA Toolkit 12.8 or later")
  endif()
  message(NOTICE "lutd: no CUDA Toolkit 12.8 or later, so only the host back end will be built")
  return()
endif()

set(CMAKE_CUDA_ARCHITECTURES 75) # Until lutd_cuda_architectures says otherwise.
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(LUTD_HAVE_CUDA ON)

# Linking the runtime statically, and the driver not at all, lets one binary start without a GPU.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
# nvcc compiles a file's architectures side by side, while other files compile too.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
math(EXPR nvcc_threads "(${cores} + 1) / 2")
# CMake 3.25.1 does not know nvcc's flag for C++20.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--expt-relaxed-constexpr;--threads=${nvcc_threads}>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills;-Xfatbin=-compress-all>")

# Sets the GPU code of `target`. A group such as "80:80,86" compiles the source to compute_80 PTX, and
# that to machine code for sm_80 and sm_86. Making PTX takes twice as long as making machine code, so
# architectures share it. The first group's PTX goes into the program too. The driver compiles it for
# a GPU that has no machine code, and for any GPU under CUDA_FORCE_PTX_JIT=1.
function(lutd_cuda_architectures target)
  set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES OFF)
  string(REGEX REPLACE ":.*" "" first "${ARGV1}")
  set(embedded_ptx compute_${first})
  foreach(group IN LISTS ARGN)
    string(REGEX MATCHALL "[0-9]+" code "${group}")
    list(POP_FRONT code ptx)
    list(TRANSFORM code PREPEND sm_)
    list(PREPEND code ${embedded_ptx})
    list(JOIN code , code)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CUDA>:-gencode=arch=compute_${ptx},code=[${code}]>")
    set(embedded_ptx "")
  endforeach()
endfunction()

# Compiles the .cu files of `target` as one, which CMAKE_UNITY_BUILD does only from CMake 3.31 on.
function(lutd_cuda_unity target)
  get_target_property(files ${target} SOURCES)
  list(FILTER files INCLUDE REGEX "[.]cu$")
  set_source_files_properties(${files} PROPERTIES HEADER_FILE_ONLY ON)
  list(TRANSFORM files REPLACE ".+" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\0\"\n")
  list(JOIN files "" includes)
  file(CONFIGURE OUTPUT Unity/${target}.cu CONTENT "${includes}")
  target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/Unity/${target}.cu")
endfunction()
