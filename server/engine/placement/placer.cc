#include "server/engine/placement/placer.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ranges>
#include <utility>

#include "common/macros.h"
#include "common/threads.h"

namespace lutd::engine {
namespace {

constexpr std::chrono::milliseconds kTick{50};

// A smaller gain never moves a table. Lookups that are not streamed spend most of their time on the
// bus or in the client, so it takes more to move for them.
double LeastGain(std::span<const Placeable> tables) {
  return TotalOf(tables).is_mostly_streamed() ? 0.05 : 0.25;
}

// On an H100, so many lookups save as much time on chip as it takes to place this many tables.
constexpr uint64_t LookupsWorthAMove(uint64_t tables) { return (1 << 24) + (tables << 16); }

bool IsAlike(const Table& a, const Table& b) {
  const resident::TableDescriptor& first = a.version->descriptor();
  const resident::TableDescriptor& second = b.version->descriptor();
  return a.activity == b.activity && first.rows == second.rows &&
         first.row_bytes == second.row_bytes && a.version->hot() == b.version->hot();
}

// Whether a tenth of the traffic has come, gone, or turned to another table or kind.
bool HasShifted(std::span<const Traffic> before, std::span<const Placeable> tables) {
  if (before.size() != tables.size()) return true;
  double shifted = 0;
  double total = 0;
  for (size_t i = 0; i < tables.size(); ++i) {
    const Traffic& now = tables[i].traffic;
    shifted += std::max(std::abs(now.lookups - before[i].lookups),
                        std::abs(now.streamed - before[i].streamed));
    total += now.lookups;
  }
  return shifted > total / 10;
}

Residency ResidencyIn(const PlacementPlan& plan, const Placeable& table) {
  const auto copies = plan.copies.find(table.table.id);
  return copies == plan.copies.end() ? Residency{} : copies->second.residency;
}

}  // namespace

Placer::Placer(const backend::Chip& chip, Dispatcher& dispatcher)
    : chip_(chip), dispatcher_(dispatcher), ticker_(Every(kTick, [this] { Tick(); })) {}

absl::Status Placer::Follow(Snapshot catalog) {
  const MutexLock lock(mutex_);
  const bool is_alike = std::ranges::equal(std::views::values(catalog->tables),
                                           std::views::values(catalog_->tables), IsAlike);
  Tables tables;
  tables.reserve(catalog->tables.size());
  for (const Table& table : std::views::values(catalog->tables)) {
    tables.push_back({table.version->descriptor(), table.version->hot(),
                      is_alike ? table.activity->placed_for : Traffic()});
  }
  std::swap(catalog_, catalog);
  if (!is_alike) {
    weighed_.clear();
    is_provisional_ = true;
  }
  return Move(Place(chip_, tables), tables, Dispatcher::Reason::kCommit);
}

void Placer::Expect(const Table& table, uint64_t lookups) {
  if (lookups < LookupsWorthAMove(0) && !is_provisional_) return;
  const MutexLock lock(mutex_);
  const Residency residency = table.version->residency();
  if (2 * residency.copies * residency.sms_per_copy > chip_.blocks[shape_.cluster_log2]) return;

  Activity& activity = *table.activity;
  const Clock::time_point now = Clock::now();
  activity.meter.Sample(activity.lookups(), activity.streamed(), now);
  const bool is_cold = activity.meter.At(now).is_idle();
  if (is_cold ? lookups < LookupsWorthAMove(catalog_->tables.size()) : !is_provisional_) return;

  Tables tables;
  Measure(tables);
  for (size_t i = 0; is_cold && i < tables.size(); ++i) {
    const bool is_it = tables[i].table.id == table.version->descriptor().id;
    const double rate = is_it ? static_cast<double>(lookups) : 0;
    tables[i].traffic = {rate, rate};
  }
  PlacementPlan plan = Place(chip_, tables);
  const bool is_worth_it = GainOf(plan, tables) > 0;
  if (is_worth_it || !is_cold) is_provisional_ = is_cold;
  if (!is_worth_it) return;
  weighed_.clear();
  Move(std::move(plan), tables, Dispatcher::Reason::kTraffic).IgnoreError();
}

// It moves once the gains that it has missed add up to a whole tick.
void Placer::Tick() {
  const MutexLock lock(mutex_);
  Tables tables;
  if (!Measure(tables) || !dispatcher_.fault().ok()) return;
  const bool is_due = missed_ + gain_ >= 1;
  if (!is_due && !HasShifted(weighed_, tables)) {
    missed_ += gain_;
    return;
  }
  weighed_.resize(tables.size());
  std::ranges::transform(tables, weighed_.begin(), &Placeable::traffic);
  PlacementPlan plan = Place(chip_, tables);
  gain_ = GainOf(plan, tables);
  missed_ += gain_;
  if (gain_ > 0 && missed_ < 1) return;
  if (gain_ > 0) Move(std::move(plan), tables, Dispatcher::Reason::kTraffic).IgnoreError();
  gain_ = missed_ = 0;
  is_provisional_ = false;
}

bool Placer::Measure(Tables& tables) {
  const Clock::time_point now = Clock::now();
  bool is_used = false;
  tables.reserve(catalog_->tables.size());
  for (const Table& table : std::views::values(catalog_->tables)) {
    Activity& activity = *table.activity;
    const bool has_risen = activity.meter.Sample(activity.lookups(), activity.streamed(), now);
    tables.push_back({table.version->descriptor(), table.version->hot(), activity.meter.At(now)});
    is_used |= has_risen && !tables.back().traffic.is_idle();
  }
  return is_used;
}

double Placer::GainOf(const PlacementPlan& plan, const Tables& tables) const {
  double now = 0;
  double then = 0;
  for (auto placeable = tables.begin(); const Table& table : std::views::values(catalog_->tables)) {
    if (!placeable->traffic.is_idle()) {
      now += placeable->traffic.lookups / RateOf(chip_, shape_, table.version->residency());
      then += placeable->traffic.lookups / RateOf(chip_, plan.shape, ResidencyIn(plan, *placeable));
    }
    ++placeable;
  }
  return then < now * (1 - LeastGain(tables)) ? 1 - then / now : 0;
}

absl::Status Placer::Move(PlacementPlan plan, const Tables& tables, Dispatcher::Reason reason) {
  std::vector<Residency> residencies;
  residencies.reserve(tables.size());
  for (const Placeable& table : tables) residencies.push_back(ResidencyIn(plan, table));
  shape_ = plan.shape;
  LUTD_RETURN_IF_ERROR(dispatcher_.Apply(std::move(plan), reason));
  for (size_t i = 0; const Table& table : std::views::values(catalog_->tables)) {
    table.activity->placed_for = tables[i].traffic;
    table.version->set_residency(residencies[i++]);
  }
  return absl::OkStatus();
}

}  // namespace lutd::engine
