// What a gather must give, worked out in the plainest way. Shares no logic with the product.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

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

// A table whose row i holds `first + i`, and whether `result` is a gather from it with kWrap.
std::vector<uint32_t> CountingTable(uint32_t first, uint32_t rows);
bool IsFromCountingTable(const Tensor& result, const Tensor& indices, uint32_t first,
                         uint32_t rows);

}  // namespace lutd::test
