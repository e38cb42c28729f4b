// A tensor that owns what a view shows.
#pragma once

#include "lutd/tensor.h"

namespace lutd {

inline Tensor CopyOf(const TensorView& view) {
  return {view.spec, {view.bytes.begin(), view.bytes.end()}};
}

}  // namespace lutd
