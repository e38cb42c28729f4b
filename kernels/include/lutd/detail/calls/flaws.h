// How a call refuses its arguments.
#pragma once

#include <stdexcept>
#include <string>

#include "lutd/detail/grid/wording.h"

namespace lutd::detail {

// `prefix` starts the message.
inline void ThrowIfFlawed(const Flaw& flaw, const std::string& prefix = "lutd: ") {
  if (flaw) throw std::invalid_argument(prefix + *flaw);
}

}  // namespace lutd::detail
