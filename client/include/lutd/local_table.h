// A table in this process, with the daemon's operations, results and errors.
//
//   absl::StatusOr<lutd::LocalTable> table = lutd::LocalTable::Create(lutd::ViewOf(squares));
//   absl::StatusOr<lutd::Tensor> rows = table->Gather(lutd::ViewOf(indices));
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "lutd/buffer.h"
#include "lutd/grid.h"
#include "lutd/lookup.h"
#include "lutd/tensor.h"

namespace lutd {

namespace local {
class Table;
}  // namespace local

// Immutable, thread-safe and cheap to copy: copies share the rows. A lookup runs on the calling
// thread. Each of its tensors starts on a multiple of its element's size.
class LocalTable {
 public:
  class Builder;

  // Copies the rows.
  static absl::StatusOr<LocalTable> Create(const TensorView& table, const Grid& grid = {});

  const TensorSpec& spec() const;
  const Grid& grid() const;
  TensorView view() const;  // Valid while any copy of the table exists.

  // The request's `table` may be empty. If it is not, errors name it.
  absl::StatusOr<Tensor> Lookup(const LookupRequest& lookup) const;
  absl::StatusOr<Tensor> Gather(const TensorView& indices,
                                GatherMode mode = GatherMode::kRaise) const;
  // `out` has the result's spec, and overlaps no input. After an error it holds anything.
  absl::Status LookupInto(const LookupRequest& lookup, const TensorSpan& out) const;

 private:
  explicit LocalTable(std::shared_ptr<const local::Table> table) : table_(std::move(table)) {}

  std::shared_ptr<const local::Table> table_;
};

// Makes a table piece by piece.
class LocalTable::Builder {
 public:
  // Starts from zeros, or from a copy of `base`.
  static absl::StatusOr<Builder> Create(const TensorSpec& spec, const Grid& grid = {});
  static absl::StatusOr<Builder> From(const LocalTable& base, const Grid& grid);

  absl::Status Write(uint64_t offset, std::span<const std::byte> bytes);
  LocalTable Finish() && { return LocalTable(std::move(table_)); }

  Builder(Builder&&) = default;
  Builder& operator=(Builder&&) = default;

 private:
  explicit Builder(std::shared_ptr<local::Table> table) : table_(std::move(table)) {}

  std::shared_ptr<local::Table> table_;
};

}  // namespace lutd
