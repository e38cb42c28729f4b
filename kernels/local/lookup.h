// One lookup in a local table, from the checks to the result or the error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/local/table.h"
#include "lutd/detail/launch/local_work.h"
#include "lutd/lookup.h"

namespace lutd::local {

// Options that a request to the daemon lacks, since its clients rewrite the indices instead.
struct Extras {
  // For a pool, as in PyTorch. A negative padding index counts from the end.
  std::optional<int64_t> padding_index = std::nullopt;
  bool include_last_offset = false;
  // For a gather that raises: a negative index is an error, and does not count from the end.
  bool refuse_negative = false;
};

// The table and the request's tensors must outlive it.
class Lookup {
 public:
  // Reads no tensor's data. A pool's weights may also go with a mean, and be booleans.
  static absl::StatusOr<Lookup> Check(const Table& table, LookupRequest request,
                                      const Extras& extras = {});

  const TensorSpec& result() const { return result_; }

  // `out` has the result's size. After an error it holds anything.
  absl::Status Run(std::span<std::byte> out) const;

 private:
  Lookup(const Table& table, LookupRequest request, const Extras& extras)
      : table_(&table), request_(std::move(request)), extras_(extras) {}

  absl::Status Resolve();
  absl::Status ResolveBags(const PoolRequest& pool);
  absl::Status CheckAddresses(std::span<const std::byte> out) const;
  absl::Status RunPiece(detail::LocalWork work, uint64_t first_position) const;
  absl::Status CheckBags(uint64_t report) const;

  const Table* table_;
  LookupRequest request_;
  Extras extras_;
  TensorSpec result_;
  detail::LocalWork work_{};  // All but its output.
};

}  // namespace lutd::local
