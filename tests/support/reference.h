// What a gather must give, worked out in the plainest way. Shares no logic with the product.
#pragma once

#include <cstdint>
#include <optional>

#include "lutd/lookup.h"
#include "lutd/tensor.h"

namespace lutd::test {

struct Expected {
  Tensor rows;
  std::optional<uint64_t> first_bad;  // If set, `rows` means nothing.
};

Expected ReferenceGather(const Tensor& table, const Tensor& indices,
                         GatherMode mode = GatherMode::kRaise);

// NumPy's `table[indices] = rows`, for int64 indices that are in range.
Tensor ReferencePatch(Tensor table, const Tensor& indices, const Tensor& rows);

}  // namespace lutd::test
