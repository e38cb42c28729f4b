// How a block shows that it is alive in the middle of a long tile, when no tally rises.
#pragma once

#include <cstdint>

#include "lutd/detail/arch/portable.h"

namespace lutd::detail {

struct Pulse {
  // For one thread. The host looks only for a change.
  LUTD_DEVICE void Beat(uint32_t value) const {
    SystemAtomic<uint64_t>(*word).store(value, stdx::memory_order_relaxed);
  }

  uint64_t* word;  // In the mailbox.
};

}  // namespace lutd::detail
