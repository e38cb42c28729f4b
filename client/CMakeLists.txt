find_package(FastFloat CONFIG REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(PNG REQUIRED)
find_package(PkgConfig REQUIRED)
# libzip's own CMake package also asks for its programs, which Debian packs apart.
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
add_library(lutd_formats STATIC
  formats/archive.cc
  formats/csv.cc
  formats/csv_cells.cc
  formats/csv_columns.cc
  formats/csv_keys.cc
  formats/csv_rows.cc
  formats/cube.cc
  formats/file_io.cc
  formats/files.cc
  formats/json_walk.cc
  formats/lines.cc
  formats/npy.cc
  formats/npy_header.cc
  formats/npz.cc
  formats/numbers.cc
  formats/numpy_types.cc
  formats/print_rows.cc
  formats/safetensors.cc
  formats/shards.cc)
# The client needs only this file. As an object apart, it brings no reader, and no libzip or ICU.
set_source_files_properties(formats/file_io.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(lutd_formats PUBLIC include)
target_link_libraries(lutd_formats
  PUBLIC lutd_common
  PRIVATE absl::cleanup absl::str_format FastFloat::fast_float ICU::uc nlohmann_json::nlohmann_json
    PkgConfig::libzip)

add_library(lutd_lane_client STATIC
  lane/device_mapping.cc
  lane/keepalive.cc
  lane/late_writes.cc
  lane/mappings.cc
  lane/pieces.cc
  lane/pipeline.cc
  lane/session.cc
  lane/transport.cc)
target_include_directories(lutd_lane_client PUBLIC include)
target_link_libraries(lutd_lane_client
  PUBLIC lutd_lane absl::inlined_vector PRIVATE absl::cleanup Threads::Threads ${CMAKE_DL_LIBS})

# pip builds Python's native core, by python/hatch_build.py. This target shows it to clang-tidy.
pkg_check_modules(python QUIET IMPORTED_TARGET python3>=3.11)
if(python_FOUND)
  file(GLOB_RECURSE python_sources python/native/*.cc)
  add_library(lutd_python OBJECT EXCLUDE_FROM_ALL ${python_sources})
  target_link_libraries(lutd_python PRIVATE lutd_lane_client lutd_local PkgConfig::python)
endif()

if(NOT LUTD_GRPC)
  return()
endif()

add_library(lutd_client STATIC
  formats/export_file.cc
  grpc/call.cc
  grpc/client.cc
  grpc/connection.cc
  grpc/exports.cc
  grpc/follower.cc
  grpc/lookups.cc
  grpc/loopback.cc
  grpc/mirror.cc
  grpc/piece_senders.cc
  grpc/pipelined.cc
  grpc/table_copies.cc
  grpc/transport.cc
  grpc/updates.cc
  local_table.cc
  pinned_tables.cc
  table_parts.cc)
add_library(lutd::client ALIAS lutd_client)
target_compile_features(lutd_client INTERFACE cxx_std_20)
# The archive holds all of lutd that it needs, so that no other target has to be installed.
target_link_libraries(lutd_client
  PUBLIC $<BUILD_INTERFACE:lutd_formats> absl::statusor
  PRIVATE "$<BUILD_INTERFACE:lutd_convert;lutd_lane_client;lutd_local;lutd_tls>" absl::str_format
    gRPC::grpc++ OpenSSL::Crypto protobuf::libprotobuf Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})
foreach(part IN ITEMS common convert formats lane lane_client local proto resolve tls)
  target_sources(lutd_client PRIVATE $<TARGET_OBJECTS:lutd_${part}>)
endforeach()
# lutdConfig.cmake looks for libzip and ICU under the names that lutctl loads them by, such as
# libzip.so.4, so that users of the client need no development packages for them.
list(GET libzip_LINK_LIBRARIES 0 libzip_file)
foreach(library IN ITEMS "${libzip_file}" "${ICU_UC_LIBRARY}")
  file(REAL_PATH "${library}" library)
  string(REGEX MATCH "lib(zip|icuuc)\\.(a|so(\\.[0-9]+)?)" name "${library}")
  set_property(TARGET lutd_client APPEND PROPERTY LUTD_READER_LIBRARIES "${name}")
endforeach()
set_target_properties(lutd_client PROPERTIES EXPORT_PROPERTIES LUTD_READER_LIBRARIES)

# The parts of lutctl that need neither gRPC nor CLI11.
add_library(lutd_lutctl STATIC
  formats/png_file.cc
  lutctl/arguments.cc lutctl/bench.cc lutctl/changes.cc lutctl/dequantize.cc lutctl/get.cc
  lutctl/inputs.cc lutctl/lookups.cc lutctl/new_tables.cc lutctl/pictures.cc lutctl/queries.cc
  lutctl/reports.cc lutctl/text_flags.cc
  lutctl/load/load.cc lutctl/load/report.cc lutctl/load/workload.cc)
target_link_libraries(lutd_lutctl
  PUBLIC lutd::client absl::time PRIVATE absl::str_format nlohmann_json::nlohmann_json PNG::PNG)

add_executable(lutctl lutctl/health.cc lutctl/main.cc)
target_link_libraries(lutctl PRIVATE lutd_lutctl lutd_convert lutd_health_proto CLI11::CLI11)
target_compile_definitions(lutctl PRIVATE LUTD_VERSION="${PROJECT_VERSION}")

add_executable(lutd-demo examples/demo.cc)
target_link_libraries(lutd-demo PRIVATE lutd::client PNG::PNG)

if(LUTD_HAVE_CUDA)
  add_executable(lutd-follow examples/follow.cu)
  lutd_cuda_architectures(lutd-follow 75:90)
  set_target_properties(lutd-follow PROPERTIES CUDA_RUNTIME_LIBRARY None)
  target_link_libraries(lutd-follow PRIVATE lutd::client lutd::kernels CUDA::cudart)
endif()
