cmake_minimum_required(VERSION 3.25)
project(lutd VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Serves lookup tables from a GPU's on-chip memory")

option(LUTD_KERNELS_ONLY "Only the header-only lutd::kernels, which needs no package" OFF)
include(cmake/config_files.cmake)
include(cmake/kernels_library.cmake)
if(LUTD_KERNELS_ONLY)
  return()
endif()

set(LUTD_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO if the toolkit is there")
option(LUTD_GRPC "Build the programs, and all else that needs gRPC" ON)
option(LUTD_TESTS "Build the tests and benchmarks" ON)
set(LUTD_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD 20)
# Most of a file's time goes into its headers, so each target compiles as one file.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target as one file")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
# Only Clang checks what each mutex guards. It also blames us for deprecations within libstdc++ 12.
add_compile_options(
  "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Werror=thread-safety;-Wno-deprecated-declarations>")
if(LUTD_SANITIZE)
  # Instrumented code is slow to optimise, so tests/CMakeLists.txt does that for a few targets only.
  add_compile_options(-fsanitize=${LUTD_SANITIZE} -fno-sanitize-recover=all -O0 -g1)
  # Under AddressSanitizer, gRPC's headers would make its mutex larger than the packaged library's.
  add_compile_definitions(_GLIBCXX_ASSERTIONS GRPC_ASAN_SUPPRESSED)
  add_link_options(-fsanitize=${LUTD_SANITIZE})
endif()
add_link_options(LINKER:--as-needed)

# Not a property of any target, so that users of the client see only the headers under lutd/.
include_directories("${PROJECT_SOURCE_DIR}")

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
include(cmake/cuda.cmake)

add_subdirectory(common)
add_subdirectory(kernels)
if(LUTD_GRPC)
  include(cmake/grpc.cmake)
  find_package(CLI11 CONFIG REQUIRED)
endif()
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)
if(LUTD_GRPC)
  include(cmake/install.cmake)
endif()
if(LUTD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
