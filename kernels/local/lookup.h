// One lookup in a local table, from the checks to the result or the error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "kernels/local/table.h"
#include "lutd/detail/launch/local_work.h"
#include "lutd/lookup.h"

namespace lutd::local {

// Options that a request to the daemon lacks, since its clients rewrite the indices instead.
struct Extras {
  // For a pool, as in PyTorch. A negative padding index counts from the end, unless it is a key.
  std::optional<int64_t> padding_index = std::nullopt;
  bool include_last_offset = false;
  // For a gather that raises: a negative index is an error, and does not count from the end.
  bool refuse_negative = false;
};

// Says which table an error is about, unless that has no name.
absl::Status Named(std::string_view table, const absl::Status& status);

// The table and the request's tensors must outlive it. Its errors are Named.
class Lookup {
 public:
  // Reads no tensor's data. A pool's weights may also go with a mean, and be booleans.
  static absl::StatusOr<Lookup> Check(const Table& table, LookupRequest request,
                                      const Extras& extras = {});

  const TensorSpec& result() const { return result_; }

  // `out` has the result's size, and is where the table is. After an error it holds anything.
  absl::Status SetOutput(std::span<std::byte> out);

  // Runs lookups whose tables are all in one place. The error is that of the first that fails. On
  // the CPU, the options make no difference.
  static absl::Status Run(std::span<const Lookup> lookups, const StreamOptions& options = {});

 private:
  Lookup(const Table& table, LookupRequest request, const Extras& extras)
      : table_(&table), request_(std::move(request)), extras_(extras) {}

  absl::Status Resolve();
  absl::Status ResolveBags(const PoolRequest& pool);
  absl::Status CheckAddresses(std::span<const std::byte> out) const;

  // The work for one launch, and where its positions start.
  struct Piece {
    detail::KeyedWork keyed;
    uint64_t first_position;
  };
  absl::InlinedVector<Piece, 1> Pieces() const;
  static absl::StatusOr<bool> TryTogether(std::span<const Lookup> lookups,
                                          const StreamOptions& options);
  absl::Status RunAlone(const StreamOptions& options) const;
  absl::Status Explain(const Piece& piece, uint64_t report, CudaStream stream) const;

  const Table* table_;
  LookupRequest request_;
  Extras extras_;
  TensorSpec result_;
  detail::LocalWork work_{};
  std::optional<detail::KeyStep> keys_;
};

}  // namespace lutd::local
