// The checks on a lookup that need no table.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "lutd/lookup.h"

namespace lutd {

inline const std::string& TableOf(const LookupRequest& lookup) {
  return std::visit([](const auto& any) -> const std::string& { return any.table; }, lookup);
}

// The indices, the points or the keys.
const TensorView& InputOf(const LookupRequest& lookup);
// Null unless the lookup is a pool that has some.
const TensorView* WeightsOf(const LookupRequest& lookup);
const TensorView* OffsetsOf(const LookupRequest& lookup);

// Calls `visit` with the input, the offsets and the weights, until it returns an error.
absl::Status ForEachTensor(auto& lookup, const auto& visit) {
  if (auto* gather = std::get_if<GatherRequest>(&lookup)) return visit(gather->indices);
  if (auto* interp = std::get_if<InterpRequest>(&lookup)) return visit(interp->points);
  if (auto* find = std::get_if<FindRequest>(&lookup)) return visit(find->keys);
  auto& pool = std::get<PoolRequest>(lookup);
  absl::Status status = visit(pool.indices);
  if (status.ok() && pool.offsets) status = visit(*pool.offsets);
  if (status.ok() && pool.weights) status = visit(*pool.weights);
  return status;
}

absl::Status CheckLookup(const LookupRequest& lookup);
// For a lookup whose input and weights are not in their views, and have these sizes.
absl::Status CheckLookup(const LookupRequest& lookup, uint64_t input_bytes, uint64_t weights_bytes);
// Its two halves: all that reads no tensor's data, and the values of offsets among `end` indices.
absl::Status CheckShapes(const LookupRequest& lookup, uint64_t input_bytes, uint64_t weights_bytes);
absl::Status CheckOffsets(const TensorView& offsets, uint64_t end);

// Whether `out` can take the result. The descriptions of records may differ.
absl::Status CheckOut(const TensorSpec& result, const TensorSpec& out);

// INVALID_ARGUMENT unless interp can compute with the dtype. `what` is a noun phrase: "the table".
absl::Status CheckNumeric(std::string_view what, DType dtype);

// The bags of a pool that has passed CheckLookup.
uint64_t BagCount(const PoolRequest& pool);
// The position of the bag's first index. The bag past the last starts at the end.
uint64_t BagStart(const PoolRequest& pool, uint64_t bag);

}  // namespace lutd
