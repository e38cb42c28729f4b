// How a gather runs. See gather.cuh.
#pragma once

#include "lutd/lookup.h"
#include "lutd/stream_options.h"

namespace lutd {

struct GatherOptions {
  CudaStream stream = nullptr;
  // With any mode but `kRaise` the call returns at once, unless the table has no rows.
  GatherMode mode = GatherMode::kRaise;
  OnError on_error = OnError::kRaise;  // Raising throws std::out_of_range.
  // With keys: the table has one more row, for those that are absent. The call then returns at
  // once.
  bool has_default = false;
};

}  // namespace lutd
