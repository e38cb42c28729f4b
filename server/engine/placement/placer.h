// Keeps the chip in step with the catalog, and with the traffic.
#pragma once

#include <cstdint>
#include <span>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "common/mutex.h"
#include "kernels/backend/backend.h"
#include "server/engine/catalog/catalog.h"
#include "server/engine/dispatch/dispatcher.h"
#include "server/engine/dispatch/use.h"
#include "server/engine/placement/placement.h"
#include "server/engine/placement/traffic.h"

namespace lutd::engine {

// It moves tables only for a gain that has lasted, so steady traffic moves none. Thread-safe.
class Placer {
 public:
  Placer(const backend::Chip& chip, Dispatcher& dispatcher);

  // Puts the next catalog's tables on chip. If they have the last one's names and shapes, each
  // takes its predecessor's place.
  absl::Status Follow(Snapshot catalog);

  // How to run a streamed lookup.
  struct Turn {
    Way way = Way::kOnChip;
    resident::Tuner* timed_for = nullptr;  // If not null, pass the lookup's cost to Record.
  };

  // Comes before a request of one streamed lookup. One that is large enough to pay for a move gets
  // the chip first, if its table was idle. While no others come, those of one kind try each Way.
  Turn Expect(const Use& use, const resident::Lookup& lookup, bool is_alone);
  void Record(const Turn& turn, double cost);

 private:
  using Clock = TrafficMeter::Clock;
  using Tables = std::vector<Placeable>;  // One for each of `parts_`.

  // A table's rows, or its index.
  struct Placed {
    Demand& demand() const { return table->activity->DemandFor(part); }
    Residency residency() const { return table->version->residency(part); }

    const Table* table;
    Part part;
  };

  void MakeRoomFor(const Use& use) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Turn ChooseWay(const Use& use, const resident::Lookup& lookup, bool is_alone)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Tick();
  Tables Measure() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The part of the traffic's time that the plan would save, or 0 if that is too little to move
  // for.
  double GainOf(const PlacementPlan& plan, const Tables& tables) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Move(PlacementPlan plan, const Tables& tables, Dispatcher::Shrink shrink)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const backend::Chip& chip_;
  Dispatcher& dispatcher_;

  Mutex mutex_;
  Snapshot catalog_ ABSL_GUARDED_BY(mutex_) = std::make_shared<Catalog>();
  std::vector<Placed> parts_ ABSL_GUARDED_BY(mutex_);  // Of its tables, in their order.
  backend::LaunchShape shape_ ABSL_GUARDED_BY(mutex_);
  bool is_even_ ABSL_GUARDED_BY(mutex_) = true;  // Whether the plan was made for no traffic.
  uint64_t lookups_at_tick_ ABSL_GUARDED_BY(mutex_) = 0;  // Of all tables.
  Clock::time_point busy_at_ ABSL_GUARDED_BY(mutex_);
  // The traffic that a move was last weighed for, and its gain.
  std::vector<Traffic> weighed_ ABSL_GUARDED_BY(mutex_);
  double gain_ ABSL_GUARDED_BY(mutex_) = 0;
  double missed_ ABSL_GUARDED_BY(mutex_) = 0;  // The sum of the gains over the ticks since then.
  // Whether busy tables may have lost their places to a cold one. They get them back at
  // their next streamed lookup.
  bool is_provisional_ ABSL_GUARDED_BY(mutex_) = false;
  // The tuner of the last streamed lookup, and how many in a row have had it.
  const resident::Tuner* last_tuner_ ABSL_GUARDED_BY(mutex_) = nullptr;
  uint64_t streak_ ABSL_GUARDED_BY(mutex_) = 0;
  const Demand* in_cache_ ABSL_GUARDED_BY(mutex_) = nullptr;  // Only while its streak lasts.

  std::jthread ticker_;
};

}  // namespace lutd::engine
