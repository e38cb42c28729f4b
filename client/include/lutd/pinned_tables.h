// A follower's tables at addresses that stay, so that a CUDA graph can go on to later generations.
//
//   lutd::PinnedTables pinned = *lutd::PinnedTables::Create(follower);
//   ... capture pinned.Find("palette")->LookupInto(lookup, out, {stream}) ...
//   pinned.Refresh(stream);  // Before any replay.
#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "lutd/follower.h"

namespace lutd {

// It holds a copy of each table. For one thread at a time.
class PinnedTables {
 public:
  // The follower's tables are on a GPU.
  static absl::StatusOr<PinnedTables> Create(Follower follower);

  // Unlike other tables, this one's rows change, with each Refresh.
  absl::StatusOr<LocalTable> Find(std::string_view name) const { return copies_.Find(name); }
  uint64_t generation() const { return copies_.generation; }

  // Queues copies of the tables that have changed, on the stream that replays the graphs. Lookups
  // outside graphs are ordered with them on any stream.
  //
  // If a table has gone, or has another spec, schema or grid, it changes nothing, and fails with
  // FAILED_PRECONDITION. Create new tables then, and capture again.
  absl::Status Refresh(CudaStream stream);

  PinnedTables(PinnedTables&&) = default;
  PinnedTables& operator=(PinnedTables&&) = default;

 private:
  explicit PinnedTables(Follower follower) : follower_(std::move(follower)) {}

  Follower follower_;
  std::shared_ptr<const TableSnapshot> originals_;
  TableSnapshot copies_;
};

}  // namespace lutd
