// Copies a view into a tensor that owns its data.
#pragma once

#include "lutd/tensor.h"

namespace lutd {

inline Tensor CopyOf(const TensorView& view) {
  return {view.spec, {view.bytes.begin(), view.bytes.end()}};
}

}  // namespace lutd
