// Makes tensors that own their data.
#pragma once

#include <exception>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "lutd/tensor.h"

namespace lutd {

inline Tensor CopyOf(const TensorView& view) {
  return {view.spec, {view.bytes.begin(), view.bytes.end()}};
}

// Returns a tensor with no bytes yet, and the capacity for all of them. Its size may come from a
// file or a daemon, and so be too large.
inline absl::StatusOr<Tensor> ReserveTensor(TensorSpec spec) {
  Tensor tensor{std::move(spec), {}};
  try {
    tensor.bytes.reserve(tensor.spec.size_bytes());
  } catch (const std::exception&) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this machine has no memory for ", ToString(tensor.spec)));
  }
  return tensor;
}

}  // namespace lutd
