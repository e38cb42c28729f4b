// Remembers in which catalog a client read each generation, so that `if_generation` is tied to it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/mutex.h"
#include "lutd/limits.h"

namespace lutd::client {

// A client may read the same number in two catalogs, and a condition does not say which read it
// rests on. So the older catalog is assumed, which the daemon refuses. The newer takes over once
// the user has met that refusal and read the table again, or has changed the table there.
//
// Its memory is bounded. What it forgets can make a condition fail, but not pass. Thread-safe.
class SeenGenerations {
 public:
  static constexpr size_t kMaxCatalogs = 4;  // For each table.
  static constexpr size_t kMaxNames = 2 * kMaxTables;
  // In the place of a name, for the generation of a whole catalog, as a lookup gives it.
  static constexpr std::string_view kAnyTable{};

  void OnRead(std::string_view table, std::string_view catalog_id, uint64_t generation) {
    const MutexLock lock(mutex_);
    ReadsOf(table).Add(catalog_id, generation, generation);
  }

  void OnChange(std::string_view table, std::string_view catalog_id, uint64_t generation) {
    const MutexLock lock(mutex_);
    Reads& reads = ReadsOf(table);
    reads.trusts_next = true;
    reads.Add(catalog_id, generation, generation);
  }

  // Call it when a transaction that changes the table is ABORTED.
  void OnRefusal(std::string_view table) {
    const MutexLock lock(mutex_);
    for (const std::string_view name : {table, kAnyTable}) ReadsOf(name).trusts_next = true;
  }

  // Returns the id to send with a condition, or "" if the client has not seen that generation. A
  // read of the table itself counts first: that a lookup in a new catalog has reached the same
  // number says nothing about this table.
  std::string CatalogOf(std::string_view table, uint64_t generation) const {
    const MutexLock lock(mutex_);
    for (const std::string_view name : {table, kAnyTable}) {
      const auto reads = by_table_.find(name);
      if (reads == by_table_.end()) continue;
      for (const auto& [catalog_id, low, high] : reads->second.spans) {
        if (low <= generation && generation <= high) return catalog_id;
      }
    }
    return {};
  }

 private:
  // The lowest and the highest generation that were read in one catalog.
  struct Span {
    std::string catalog_id;
    uint64_t low;
    uint64_t high;
  };

  struct Reads {
    void Add(std::string_view catalog_id, uint64_t low, uint64_t high) {
      auto span = std::ranges::find(spans, catalog_id, &Span::catalog_id);
      if (span == spans.end()) {
        if (spans.size() == kMaxCatalogs) MergeFirstTwo();
        span = spans.insert(spans.end(), {std::string(catalog_id), low, high});
      }
      span->low = std::min(span->low, low);
      span->high = std::max(span->high, high);
      if (std::exchange(trusts_next, false)) std::rotate(spans.begin(), span, span + 1);
    }

    // Their generations go under an id that no daemon has.
    void MergeFirstTwo() {
      spans[1] = {"forgotten", std::min(spans[0].low, spans[1].low),
                  std::max(spans[0].high, spans[1].high)};
      spans.erase(spans.begin());
    }

    std::vector<Span> spans;   // A generation belongs to the first that has it.
    bool trusts_next = false;  // Whether the catalog of the next read goes first.
  };

  Reads& ReadsOf(std::string_view table) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (const auto known = by_table_.find(table); known != by_table_.end()) return known->second;
    if (by_table_.size() >= kMaxNames) {
      Reads all;
      for (const auto& [name, reads] : by_table_) {
        for (const auto& [catalog_id, low, high] : reads.spans) all.Add(catalog_id, low, high);
      }
      by_table_ = {{std::string(kAnyTable), std::move(all)}};
    }
    return by_table_[std::string(table)];
  }

  mutable Mutex mutex_;
  std::map<std::string, Reads, std::less<>> by_table_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lutd::client
