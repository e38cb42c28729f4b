add_library(lutd_engine STATIC
  batch.cc
  dispatcher.cc
  engine.cc
  history.cc
  job_plan.cc
  kernel_control.cc
  loader.cc
  packed_grid.cc
  packing.cc
  patch.cc
  placement.cc
  resident_kernel.cc
  shared_memory.cc
  staging.cc
  transaction.cc
  version.cc
  watchdog.cc)
target_link_libraries(lutd_engine PUBLIC lutd_store absl::cleanup absl::inlined_vector Threads::Threads)
