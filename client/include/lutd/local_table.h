// A table in this process, with the daemon's operations, results and errors.
//
//   absl::StatusOr<lutd::LocalTable> table = lutd::LocalTable::Create(lutd::ViewOf(squares));
//   absl::StatusOr<lutd::Tensor> rows = table->Gather(lutd::ViewOf(indices));
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "lutd/buffer.h"
#include "lutd/grid.h"
#include "lutd/lookup.h"
#include "lutd/put_options.h"
#include "lutd/schema.h"
#include "lutd/stream_options.h"
#include "lutd/tensor.h"

namespace lutd {

namespace local {
class Gpu;
class Table;
}  // namespace local

using Gpu = local::Gpu;  // OpenGpu, in lutd/gpu.h, gives one.

// Immutable, thread-safe and cheap to copy: copies share the rows. Each tensor of a lookup starts
// on a multiple of its element's size.
//
// In host memory, a lookup runs on the calling thread. On a GPU it is queued on a stream, and all
// its tensors are in that GPU's memory. The rows then last until the stream is done with them, or
// until a graph that captured the lookup is destroyed.
class LocalTable {
 public:
  class Builder;
  struct Call;

  // Copies the rows: to the GPU, if there is one, from any memory.
  static absl::StatusOr<LocalTable> Create(const TensorView& table, const Grid& grid = {},
                                           Gpu* gpu = nullptr, const PutOptions& options = {});

  const TensorSpec& spec() const;  // Of the stored rows, which are packed if they are quantised.
  const Schema& schema() const;
  const Grid& grid() const;
  Gpu* gpu() const;
  // These three are where the table is, and are valid while any copy of it exists.
  TensorView view() const;
  std::optional<TensorView> default_row() const;
  std::optional<TensorView> keys() const;

  // For a table in host memory. The request's `table` may be empty. If it is not, errors name it.
  absl::StatusOr<Tensor> Lookup(const LookupRequest& lookup) const;
  absl::StatusOr<Tensor> Gather(const TensorView& indices,
                                GatherMode mode = GatherMode::kRaise) const;
  absl::StatusOr<Tensor> Find(const TensorView& keys, bool presence = false) const;

  absl::StatusOr<TensorSpec> ResultOf(const LookupRequest& lookup) const;
  // `out` has the result's spec, and overlaps no input. After an error it holds anything.
  absl::Status LookupInto(const LookupRequest& lookup, const TensorSpan& out,
                          const StreamOptions& options = {}) const;
  // The same for tables that are in one place. On a GPU, small pools share a launch.
  static absl::Status LookupAll(std::span<const Call> calls, const StreamOptions& options = {});

 private:
  friend class PinnedTables;
  explicit LocalTable(std::shared_ptr<const local::Table> table) : table_(std::move(table)) {}

  std::shared_ptr<const local::Table> table_;
};

struct LocalTable::Call {
  LocalTable table;
  LookupRequest lookup;
  TensorSpan out;
};

// Makes a table piece by piece.
class LocalTable::Builder {
 public:
  // Starts from zeros.
  static absl::StatusOr<Builder> Create(const TensorSpec& spec, const Grid& grid = {},
                                        Gpu* gpu = nullptr, const Schema& schema = {});
  // Make the next version of a table, in the same place: from zeros, or from a copy of its data.
  static absl::StatusOr<Builder> After(const LocalTable& last, const TensorSpec& spec,
                                       const Grid& grid, const Schema& schema = {});
  static absl::StatusOr<Builder> From(const LocalTable& last, const Grid& grid);

  // The offset is in the table's data, as Schema lays that out.
  absl::Status Write(uint64_t offset, std::span<const std::byte> bytes);
  // Indexes the keys if they are new, and refuses a duplicate.
  absl::StatusOr<LocalTable> Finish() &&;

  Builder(Builder&&) = default;
  Builder& operator=(Builder&&) = default;

 private:
  explicit Builder(std::shared_ptr<local::Table> table) : table_(std::move(table)) {}

  std::shared_ptr<local::Table> table_;
};

}  // namespace lutd
