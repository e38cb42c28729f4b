// How a block shows the watchdog that it is alive in a long tile, during which no counter rises.
#pragma once

#include <cstdint>

#include "lutd/detail/arch/portable.h"

namespace lutd::resident {

struct Heartbeat {
  // For one thread. The host looks only for a change.
  LUTD_DEVICE void operator()(uint32_t value) const {
    detail::SystemAtomic<uint64_t>(*word).store(value, detail::stdx::memory_order_relaxed);
  }

  uint64_t* word;  // In the mailbox.
};

}  // namespace lutd::resident
