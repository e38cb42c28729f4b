add_library(lutd_store STATIC store/memory_store.cc)
target_link_libraries(lutd_store PUBLIC lutd_common)

add_library(lutd_engine STATIC
  engine/batch.cc
  engine/dispatcher.cc
  engine/engine.cc
  engine/history.cc
  engine/job_plan.cc
  engine/packed_grid.cc
  engine/packing.cc
  engine/placement.cc
  engine/resident_kernel.cc
  engine/staging.cc
  engine/transaction.cc
  engine/version.cc)
target_link_libraries(lutd_engine PUBLIC lutd_common Threads::Threads PRIVATE ZLIB::ZLIB)

if(NOT LUTD_GRPC)
  return()
endif()

lutd_generate(lutd_health_proto ROOT "${CMAKE_CURRENT_SOURCE_DIR}/rpc"
  MESSAGES grpc/health/v1/health)

add_library(lutd_rpc STATIC rpc/address.cc rpc/server.cc rpc/service.cc)
target_link_libraries(lutd_rpc
  PUBLIC lutd_engine
  PRIVATE lutd_convert lutd_health_proto gRPC::grpc++_reflection)

find_package(spdlog CONFIG REQUIRED)
add_executable(lutd flags.cc main.cc)
target_link_libraries(lutd PRIVATE
  lutd_rpc lutd_store lutd_cuda lutd_host absl::time CLI11::CLI11 spdlog::spdlog)
