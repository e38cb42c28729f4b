#include "server/engine/placement/placer.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <ranges>
#include <utility>

#include "common/macros.h"
#include "common/threads.h"

namespace lutd::engine {
namespace {

constexpr std::chrono::milliseconds kTick{50};

// With no table busy for this long, light use brings back the plan that treats all alike.
constexpr std::chrono::seconds kQuietTime{5};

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
         first.row_bytes == second.row_bytes && a.version->hot() == b.version->hot() &&
         a.version->schema() == b.version->schema();
}

// Whether the traffic has changed by more than noise: by a new table with 2% of it, say, or by 30%
// throughout. This is the square of the Hellinger distance.
bool HasShifted(std::span<const Traffic> before, std::span<const Placeable> tables) {
  if (before.size() != tables.size()) return true;
  const auto distance = [](double a, double b) { return a + b - 2 * std::sqrt(a * b); };
  double shift = 0;
  for (size_t i = 0; i < tables.size(); ++i) {
    const Traffic& now = tables[i].traffic;
    shift += std::max(distance(now.lookups, before[i].lookups),
                      distance(now.streamed, before[i].streamed));
  }
  return shift > 0.02 * TotalOf(tables).lookups;
}

Traffic Sample(Demand& demand, TrafficMeter::Clock::time_point now) {
  demand.meter.Sample(demand.lookups(), demand.streamed(), now);
  return demand.meter.At(now);
}

// A copy in each SM never loses much to the cache, and nor do narrow rows that are all routed.
bool MayGainFromCache(const backend::Chip& chip, const resident::TableDescriptor& table,
                      const resident::Lookup& lookup, uint64_t lookups) {
  constexpr uint64_t kLeastTimedLookups = 1 << 22;
  const uint64_t block_bytes = chip.table_bytes_per_block;
  const bool is_routed = lookup.operation == resident::Operation::kGather &&
                         resident::CanRoute(table.row_bytes) && table.row_bytes <= 8 &&
                         table.size_bytes() <= (block_bytes - resident::kExchangeExtraBytes)
                                                   << (chip.blocks.size() - 1);
  return lookups >= kLeastTimedLookups && table.size_bytes() > block_bytes && !is_routed;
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
  const Snapshot last = std::exchange(catalog_, std::move(catalog));
  const auto in_catalog = std::views::values(catalog_->tables);
  const bool is_alike = std::ranges::equal(in_catalog, std::views::values(last->tables), IsAlike);
  parts_.clear();
  std::vector<bool> is_new;
  for (const auto& [name, table] : catalog_->tables) {
    parts_.push_back({&table, Part::kRows});
    if (table.version->schema().has_keys()) parts_.push_back({&table, Part::kIndex});
    is_new.resize(parts_.size(), !is_alike && last->GenerationOf(name) != table.generation);
  }
  if (!is_alike) weighed_.clear();
  Tables tables = Measure();
  const Traffic total = TotalOf(tables);
  for (size_t i = 0; i < tables.size(); ++i) {
    Traffic& traffic = tables[i].traffic;
    if (is_alike) traffic = parts_[i].demand().placed_for;
    // A new table is presumably about to be used, so the busy ones leave it a place.
    if (is_new[i] && traffic.is_idle()) traffic.lookups = total.lookups / 8;
  }
  return Move(Place(chip_, tables), tables, Dispatcher::Shrink::kIfIdle);
}

Placer::Turn Placer::Expect(const Use& use, const resident::Lookup& lookup, bool is_alone) {
  const MutexLock lock(mutex_);
  MakeRoomFor(use);
  return ChooseWay(use, lookup, is_alone);
}

void Placer::MakeRoomFor(const Use& use) {
  if (use.lookups < LookupsWorthAMove(0) && !is_provisional_) return;
  const Version& version = *use.table->version;
  const Residency residency = version.residency(use.part);
  if (2 * residency.copies * residency.sms_per_copy > chip_.blocks[shape_.cluster_log2]) return;

  const bool is_cold = Sample(use.demand(), Clock::now()).is_idle();
  if (is_cold ? use.lookups < LookupsWorthAMove(parts_.size()) : !is_provisional_) return;

  Tables tables = Measure();
  for (size_t i = 0; is_cold && i < tables.size(); ++i) {
    const bool is_it = tables[i].table.id == version.descriptor(use.part).id;
    const double rate = is_it ? static_cast<double>(use.lookups) : 0;
    tables[i].traffic = {rate, rate};
  }
  PlacementPlan plan = Place(chip_, tables);
  const bool is_worth_it = GainOf(plan, tables) > 0;
  if (is_worth_it || !is_cold) is_provisional_ = is_cold;
  if (!is_worth_it) return;
  weighed_.clear();
  Move(std::move(plan), tables, Dispatcher::Shrink::kAtOnce).IgnoreError();
}

Placer::Turn Placer::ChooseWay(const Use& use, const resident::Lookup& lookup, bool is_alone) {
  // Trials begin after so many lookups of one kind, so that a mix of kinds or tables has none.
  constexpr uint64_t kLeastStreak = 4;
  // A change of way may launch the kernel again, so losers are tried seldom.
  constexpr uint32_t kLeastWait = 4096;
  const resident::TableDescriptor& table = use.table->version->descriptor(use.part);
  resident::Tuner* tuner = nullptr;
  if (MayGainFromCache(chip_, table, lookup, use.lookups)) {
    const bool is_interp = lookup.operation == resident::Operation::kInterp;
    const Tuners::key_type kind{lookup.operation, is_interp ? lookup.interp.method : InterpMethod{},
                                std::bit_width(use.lookups), std::bit_width(table.size_bytes())};
    const uint32_t ways = is_interp ? 3 : 2;
    tuner = &use.demand().tuners.try_emplace(kind, ways, kLeastWait).first->second;
  }
  streak_ = std::exchange(last_tuner_, tuner) == tuner ? streak_ + 1 : 0;
  if (tuner == nullptr || streak_ < kLeastStreak) {
    if (std::exchange(in_cache_, nullptr) != nullptr) weighed_.clear();  // For the next tick.
    return {};
  }

  // Beside other requests, a time would say nothing.
  const auto [number, is_timed] =
      is_alone ? tuner->Next() : resident::Tuner::Turn{tuner->best(), false};
  const auto way = static_cast<Way>(number);
  const Demand* const wanted = way == Way::kOnChip ? nullptr : &use.demand();
  if (std::exchange(in_cache_, wanted) != wanted) {
    const Tables tables = Measure();
    weighed_.clear();
    Move(Place(chip_, tables), tables, Dispatcher::Shrink::kAtOnce).IgnoreError();
  }
  return {way, is_timed ? tuner : nullptr};
}

void Placer::Record(const Turn& turn, double cost) {
  // Another way must beat the best by more than noise.
  constexpr double kIncumbency = 0.95;
  const MutexLock lock(mutex_);
  const auto way = static_cast<uint32_t>(turn.way);
  turn.timed_for->Record(way, way == turn.timed_for->best() ? cost * kIncumbency : cost);
}

// It moves once the gains that it has missed add up to a whole tick.
void Placer::Tick() {
  const MutexLock lock(mutex_);
  uint64_t lookups = 0;
  for (const Table& table : std::views::values(catalog_->tables))
    lookups += table.activity->lookups();
  if (std::exchange(lookups_at_tick_, lookups) == lookups || !dispatcher_.fault().ok()) return;
  const Tables tables = Measure();
  if (TotalOf(tables).is_idle()) {
    if (is_even_ || Clock::now() < busy_at_ + kQuietTime) return;
    weighed_.clear();
    Move(Place(chip_, tables), tables, Dispatcher::Shrink::kIfIdle).IgnoreError();
    return;
  }
  busy_at_ = Clock::now();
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
  if (gain_ > 0) Move(std::move(plan), tables, Dispatcher::Shrink::kAtOnce).IgnoreError();
  gain_ = missed_ = 0;
  is_provisional_ = false;
}

Placer::Tables Placer::Measure() {
  const Clock::time_point now = Clock::now();
  Tables tables;
  tables.reserve(parts_.size());
  for (const Placed& placed : parts_) {
    const Version& version = *placed.table->version;
    tables.push_back({version.descriptor(placed.part),
                      placed.part == Part::kRows ? version.hot() : RowRange{},
                      Sample(placed.demand(), now), &placed.demand() == in_cache_});
  }
  return tables;
}

double Placer::GainOf(const PlacementPlan& plan, const Tables& tables) const {
  double now = 0;
  double then = 0;
  for (size_t i = 0; i < tables.size(); ++i) {
    if (tables[i].traffic.is_idle()) continue;
    now += TimeOf(tables[i].traffic, chip_, shape_, parts_[i].residency());
    then += TimeOf(tables[i].traffic, chip_, plan.shape, ResidencyIn(plan, tables[i]));
  }
  return then < now * (1 - LeastGain(tables)) ? 1 - then / now : 0;
}

absl::Status Placer::Move(PlacementPlan plan, const Tables& tables, Dispatcher::Shrink shrink) {
  std::vector<Residency> residencies;
  residencies.reserve(tables.size());
  for (const Placeable& table : tables) residencies.push_back(ResidencyIn(plan, table));
  LUTD_RETURN_IF_ERROR(dispatcher_.Apply(std::move(plan), shrink));
  shape_ = dispatcher_.state().shape;
  is_even_ = TotalOf(tables).is_idle();
  for (size_t i = 0; i < tables.size(); ++i) {
    parts_[i].demand().placed_for = tables[i].traffic;
    parts_[i].table->version->set_residency(parts_[i].part, residencies[i]);
  }
  return absl::OkStatus();
}

}  // namespace lutd::engine
