find_package(FastFloat CONFIG REQUIRED)
find_package(Iconv REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
add_library(lutd_formats STATIC
  formats/csv.cc
  formats/csv_layout.cc
  formats/cube.cc
  formats/file_io.cc
  formats/files.cc
  formats/lines.cc
  formats/npy.cc
  formats/numbers.cc
  formats/safetensors.cc)
target_include_directories(lutd_formats PUBLIC include)
target_link_libraries(lutd_formats
  PUBLIC lutd_common
  PRIVATE absl::cleanup FastFloat::fast_float Iconv::Iconv nlohmann_json::nlohmann_json)

add_library(lutd_lane_client STATIC
  lane/device_mapping.cc lane/late_writes.cc lane/mappings.cc lane/session.cc lane/transport.cc)
target_include_directories(lutd_lane_client PUBLIC include)
target_link_libraries(lutd_lane_client
  PUBLIC lutd_lane absl::inlined_vector PRIVATE absl::cleanup Threads::Threads ${CMAKE_DL_LIBS})

if(NOT LUTD_GRPC)
  return()
endif()

add_library(lutd_client STATIC
  formats/export_file.cc
  grpc/call.cc
  grpc/client.cc
  grpc/connection.cc
  grpc/exports.cc
  grpc/lookups.cc
  grpc/loopback.cc
  grpc/transport.cc
  grpc/updates.cc)
add_library(lutd::client ALIAS lutd_client)
target_compile_features(lutd_client INTERFACE cxx_std_20)
# The archive holds all of lutd that it needs, so that no other target has to be installed.
target_link_libraries(lutd_client
  PUBLIC $<BUILD_INTERFACE:lutd_formats> absl::statusor
  PRIVATE "$<BUILD_INTERFACE:lutd_convert;lutd_lane_client;lutd_tls>" absl::str_format gRPC::grpc++
    OpenSSL::Crypto protobuf::libprotobuf Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})
foreach(part IN ITEMS common convert formats lane lane_client proto tls)
  target_sources(lutd_client PRIVATE $<TARGET_OBJECTS:lutd_${part}>)
endforeach()

# The parts of lutctl that need neither gRPC nor CLI11.
add_library(lutd_lutctl STATIC
  lutctl/arguments.cc lutctl/bench.cc lutctl/changes.cc lutctl/inputs.cc lutctl/lookups.cc
  lutctl/queries.cc lutctl/reports.cc
  lutctl/load/load.cc lutctl/load/report.cc lutctl/load/workload.cc)
target_link_libraries(lutd_lutctl
  PUBLIC lutd::client absl::time PRIVATE absl::str_format nlohmann_json::nlohmann_json)

add_executable(lutctl lutctl/health.cc lutctl/main.cc)
target_link_libraries(lutctl PRIVATE lutd_lutctl lutd_convert lutd_health_proto CLI11::CLI11)
target_compile_definitions(lutctl PRIVATE LUTD_VERSION="${PROJECT_VERSION}")

find_package(PNG REQUIRED)
add_executable(lutd-demo examples/demo.cc)
target_link_libraries(lutd-demo PRIVATE lutd::client PNG::PNG)

if(LUTD_HAVE_CUDA)
  add_executable(lutd-follow examples/follow.cu)
  lutd_cuda_architectures(lutd-follow 75: 90:90)
  set_target_properties(lutd-follow PROPERTIES CUDA_RUNTIME_LIBRARY None)
  target_link_libraries(lutd-follow PRIVATE lutd::client lutd::kernels CUDA::cudart)
endif()
