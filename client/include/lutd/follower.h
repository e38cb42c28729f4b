// Tables in this process that follow a daemon's swaps. docs/following.md has the rules.
//
//   absl::StatusOr<lutd::Follower> follower = client.Follow({"palette", "items"});
//   const std::shared_ptr<const lutd::TableSnapshot> tables = follower->snapshot();
//   absl::StatusOr<lutd::LocalTable> palette = tables->Find("palette");
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lutd/client.h"
#include "lutd/local_table.h"

namespace lutd {

// The followed tables that existed at one generation.
struct TableSnapshot {
  absl::StatusOr<LocalTable> Find(std::string_view name) const;  // Or NOT_FOUND.

  std::string catalog_id;
  uint64_t generation = 0;
  std::map<std::string, LocalTable, std::less<>> tables;
};

// `Client::Follow` makes one. Thread-safe, and cheap to copy: copies share one thread, which
// watches and fetches, and ends with the last of them. It may outlive its client.
//
// gRPC does not survive a fork, so in the child `error` and `Wait` are FAILED_PRECONDITION. Take a
// snapshot before the fork, and use that.
class Follower {
 public:
  // The newest generation that has arrived whole. It never waits for a fetch. Holding the result
  // keeps its tables in memory.
  std::shared_ptr<const TableSnapshot> snapshot() const;

  // An upper bound: a snapshot taken next has every change that was committed longer ago than this.
  // It is about a second at most while all is well, and grows during an outage.
  std::chrono::nanoseconds staleness() const;

  // Waits until `snapshot` has reached that generation of that catalog. It fails with `error`, with
  // DEADLINE_EXCEEDED, or with FAILED_PRECONDITION if the catalog has been replaced.
  absl::Status Wait(const Committed& change,
                    std::optional<std::chrono::milliseconds> timeout = std::nullopt) const;

  // OK, also during an outage, unless following has ended for good. The last snapshot then stays.
  absl::Status error() const;

 private:
  friend class Client;
  class Impl;
  explicit Follower(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

}  // namespace lutd
