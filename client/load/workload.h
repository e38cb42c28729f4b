// The gathers that a load sends, and the rows that they must give.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "lutd/tensor.h"

namespace lutd::load {

// The same bytes for the same size.
absl::StatusOr<Tensor> RandomTable(uint64_t rows, uint64_t row_bytes);

struct Gather {
  Tensor indices;  // Uniform, of uint32.
  Tensor rows;
};

// A few different ones, so that a stale reply shows. They are made beforehand, which keeps the
// check of a reply to one comparison.
absl::StatusOr<std::vector<Gather>> MakeGathers(const Tensor& table, uint64_t lookups);

}  // namespace lutd::load
