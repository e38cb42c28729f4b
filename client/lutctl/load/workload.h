// The gathers that a load sends, and the rows that they must give.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "lutd/tensor.h"

namespace lutd::lutctl::load {

// The seed is fixed, so the same size gives the same bytes.
absl::StatusOr<Tensor> RandomTable(uint64_t rows, uint64_t row_bytes);

struct Gather {
  Tensor indices;  // Uniformly random, as uint32.
  Tensor rows;
};

// Makes a few different gathers, so that a stale reply is noticed. Their rows are worked out here,
// so that checking a reply takes one comparison.
absl::StatusOr<std::vector<Gather>> MakeGathers(const Tensor& table, uint64_t lookups);

}  // namespace lutd::lutctl::load
