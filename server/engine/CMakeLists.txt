add_library(lutd_engine STATIC
  catalog/recent_catalogs.cc
  catalog/loader.cc
  catalog/patch.cc
  catalog/transaction.cc
  catalog/version.cc
  dispatch/request.cc
  dispatch/dispatcher.cc
  dispatch/resolve.cc
  dispatch/kernel_control.cc
  dispatch/resident_kernel.cc
  engine.cc
  engine_store.cc
  memory/master_copier.cc
  memory/segments.cc
  placement/packing.cc
  placement/placement.cc
  placement/placer.cc)
target_link_libraries(lutd_engine
  PUBLIC lutd_resident lutd_resolve lutd_store absl::cleanup absl::inlined_vector Threads::Threads)
