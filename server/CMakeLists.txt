add_subdirectory(store)
add_subdirectory(engine)

add_library(lutd_lane_server STATIC lane/lanes.cc lane/placed_lookups.cc)
target_link_libraries(lutd_lane_server PUBLIC lutd_engine lutd_lane)

add_library(lutd_room STATIC rpc/transport/crew.cc rpc/admission/room.cc)
target_link_libraries(lutd_room PUBLIC lutd_engine)

if(NOT LUTD_GRPC)
  return()
endif()

lutd_generate(lutd_health_proto ROOT "${CMAKE_CURRENT_SOURCE_DIR}/rpc/transport"
  MESSAGES grpc/health/v1/health SERVICES grpc/health/v1/health)
lutd_generate(lutd_inference_proto ROOT "${CMAKE_CURRENT_SOURCE_DIR}/rpc"
  MESSAGES inference/inference)

# The part that needs no network.
add_library(lutd_service STATIC rpc/inference/inference.cc rpc/native/lookup_calls.cc rpc/native/service.cc)
target_link_libraries(lutd_service PUBLIC lutd_engine lutd_convert PRIVATE lutd_inference_proto)
target_compile_definitions(lutd_service PRIVATE LUTD_VERSION="${PROJECT_VERSION}")

# Its package file would ask for the headers of curl and civetweb too.
find_path(LUTD_PROMETHEUS_HEADERS prometheus/exposer.h REQUIRED)
find_library(LUTD_PROMETHEUS_CORE prometheus-cpp-core REQUIRED)
find_library(LUTD_PROMETHEUS_PULL prometheus-cpp-pull REQUIRED)
add_library(lutd_rpc STATIC
  rpc/transport/address.cc
  rpc/admission/gate.cc
  rpc/transport/grpc_call.cc
  rpc/transport/grpc_service.cc
  rpc/transport/grpc_stream.cc
  rpc/transport/health.cc
  rpc/transport/listener.cc
  metrics/metrics.cc
  rpc/admission/patrol.cc
  rpc/admission/reflection_guard.cc
  rpc/server.cc
  rpc/admission/tokens.cc
  rpc/admission/visit.cc)
target_link_libraries(lutd_rpc
  PUBLIC lutd_lane_server lutd_room lutd_convert lutd_tls
  PRIVATE lutd_service lutd_host lutd_health_proto gRPC::grpc++_reflection OpenSSL::Crypto
    "${LUTD_PROMETHEUS_PULL}" "${LUTD_PROMETHEUS_CORE}")
target_include_directories(lutd_rpc SYSTEM PRIVATE "${LUTD_PROMETHEUS_HEADERS}")

find_package(spdlog CONFIG REQUIRED)
add_library(lutd_daemon STATIC daemon.cc flags.cc)
target_link_libraries(lutd_daemon
  PUBLIC lutd_engine PRIVATE lutd_rpc lutd_host absl::synchronization absl::time CLI11::CLI11 spdlog::spdlog)
target_compile_definitions(lutd_daemon PRIVATE LUTD_VERSION="${PROJECT_VERSION}")

add_executable(lutd main.cc)
target_link_libraries(lutd PRIVATE lutd_daemon lutd_cuda)
