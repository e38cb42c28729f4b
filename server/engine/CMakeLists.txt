add_library(lutd_engine STATIC
  catalog/history.cc
  catalog/loader.cc
  catalog/packed_grid.cc
  catalog/patch.cc
  catalog/transaction.cc
  catalog/version.cc
  dispatch/batch.cc
  dispatch/dispatcher.cc
  dispatch/job_plan.cc
  dispatch/kernel_control.cc
  dispatch/resident_kernel.cc
  dispatch/watchdog.cc
  engine.cc
  memory/shared_memory.cc
  memory/staging.cc
  placement/packing.cc
  placement/placement.cc)
target_link_libraries(lutd_engine
  PUBLIC lutd_resident lutd_store absl::cleanup absl::inlined_vector Threads::Threads)
