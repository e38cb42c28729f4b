#include "tests/support/model.h"

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "server/engine/engine.h"
#include "server/store/memory_store.h"
#include "tests/support/assertions.h"
#include "tests/support/device_buffers.h"
#include "tests/support/engine_calls.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/faulty_store.h"
#include "tests/support/lasting_store.h"
#include "tests/support/model_catalog.h"
#include "tests/support/random.h"
#include "tests/support/reference_interp.h"
#include "tests/support/reference_math.h"
#include "tests/support/scratch_folder.h"

namespace lutd::test {
namespace {

constexpr int kThreads = 6;
constexpr std::array kNames = {"a", "b", "c", "d", "e"};
constexpr std::array<uint64_t, 10> kRowBytes = {0, 1, 2, 3, 4, 8, 12, 16, 100, 4096};

constexpr uint32_t kKeepOnDisk = 3;

class ModelTest {
 public:
  // With a folder, tables are kept there, and both the store and the device fail at times.
  explicit ModelTest(uint64_t seed, const ScratchFolder* folder = nullptr)
      : seed_(seed), folder_(folder), keep_versions_(folder != nullptr ? kKeepOnDisk : 1) {}

  // Starts an engine, on the tables that the last one left.
  void Run(std::unique_ptr<backend::Backend> backend, int steps) {
    Start(std::move(backend));
    CheckTables();
    std::deque<DeviceBuffers> buffers;
    for (int thread = 0; thread < kThreads; ++thread) buffers.emplace_back(*device_, 10 * kMiB);
    std::vector<std::future<void>> threads(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      threads[thread] = std::async(std::launch::async, [=, this, &buffers] {
        SCOPED_TRACE("seed " + std::to_string(seed_) + ", thread " + std::to_string(thread));
        Random random(seed_ * kThreads + thread);
        for (int step = 0; step < steps && !testing::Test::HasFailure() && IsUp(); ++step) {
          if (folder_ == nullptr && random.OneIn(steps / 3)) GatherInPlace(random, buffers[thread]);
          if (folder_ != nullptr && thread == 0 && step == steps / 4) BreakDevice();
          if (random.OneIn(10)) Interpolate(random);
          random.OneIn(5) ? Transact(random) : LookUp(random);
        }
      });
    }
    for (const std::future<void>& thread : threads) thread.wait();
    device_->Revive();
    for (std::future<void>& thread : threads) thread.get();
    folder_ == nullptr ? CheckEnd() : SettleLastCommit();
    buffers.clear();
    engine_.reset();
    ++seed_;
  }

  int faults() const { return faults_; }

 private:
  void Start(std::unique_ptr<backend::Backend> backend) {
    const backend::Chip& chip = backend->device().chip;
    largest_table_bytes_ = uint64_t{chip.table_bytes_per_block} << chip.blocks.size();
    // The arena is small, so that requests wait for it. Few replaced tables are retained, so that
    // generations expire.
    engine::EngineOptions options{
        .max_inflight_bytes = 24 * kMiB,
        .max_retained_bytes = largest_table_bytes_,
        .first_sequence = UINT32_MAX - static_cast<uint32_t>(seed_ % 200)};
    if (folder_ != nullptr) options.stall_timeout = std::chrono::milliseconds(500);
    auto device = std::make_unique<FaultyBackend>(std::move(backend));
    auto store = std::make_unique<FaultyStore>(
        folder_ != nullptr
            ? Must(OpenLastingStore(*folder_, {keep_versions_, std::chrono::milliseconds(0)}))
            : store::MakeMemoryStore());
    device_ = device.get();
    store_ = store.get();
    engine_ = StartEngine(std::move(device), options, std::move(store));
  }

  bool IsUp() const { return engine_->fault().ok(); }
  bool IsDeviceFault(const absl::Status& status) const {
    return folder_ != nullptr && !status.ok() && status == engine_->fault();
  }

  void BreakDevice() {
    *std::array{&device_->is_dead, &device_->hangs, &device_->fail_launches}[seed_ % 3] = true;
  }

  // The commit that a fault cut short is there whole or not at all, and all before it are there.
  void SettleLastCommit() {
    const uint64_t stored = Must(store_->Generation());
    ASSERT_TRUE(stored >= committed_ && stored <= NewestBegun()) << stored;
    catalogs_.resize(stored + 1);
    committed_ = stored;
    faults_ += IsUp() ? 0 : 1;
  }

  ModelCatalog CatalogAt(uint64_t generation) {
    const std::lock_guard lock(catalogs_mutex_);
    return catalogs_[generation];
  }

  uint64_t NewestBegun() {
    const std::lock_guard lock(catalogs_mutex_);
    return catalogs_.size() - 1;
  }

  static void Upload(Random& random, const std::string& name, const Tensor& table,
                     std::optional<uint64_t> condition, engine::Transaction& transaction) {
    const uint64_t hot_end = random.OneIn(2) ? 0 : random.Below(table.spec.shape[0] + 1);
    const RowRange hot{hot_end - random.Size(hot_end), hot_end};
    Must(transaction.Put({name, table.spec, std::nullopt, {condition}, {}, hot}));
    const std::span<const std::byte> bytes = table.bytes;
    const size_t cut = random.Below(bytes.size() + 1);
    Must(transaction.Append(bytes.first(cut)));
    Must(transaction.Append(bytes.subspan(cut)));
  }

  void Transact(Random& random) {
    if (random.OneIn(3)) {
      Derive(random);
      return;
    }
    ModelCatalog seen = CatalogAt(committed_);
    engine::Transaction transaction = engine_->Begin();
    ModelCatalog changes;  // With a null tensor for a delete.
    std::map<std::string, uint64_t> conditions;
    for (uint64_t tries = 1 + random.Below(3); tries-- > 0;) {
      const std::string name = random.Pick(kNames);
      if (changes.contains(name)) continue;
      std::optional<uint64_t> condition;
      if (random.OneIn(4)) condition = conditions[name] = seen[name].generation + random.Below(2);
      auto& tensor = changes[name].tensor;
      if (random.OneIn(12)) {
        Must(transaction.Delete(name, {condition}));
        continue;
      }
      const uint64_t row_bytes = random.Pick(kRowBytes);
      const uint64_t size_bytes = random.OneIn(2) ? random.Size(largest_table_bytes_)
                                                  : largest_table_bytes_ >> random.Below(7);
      tensor = std::make_shared<Tensor>(
          random.Table(size_bytes / std::max<uint64_t>(row_bytes, 1), row_bytes));
      changes[name].is_put = true;
      Upload(random, name, *tensor, condition, transaction);
    }
    if (!random.OneIn(10)) {
      const std::lock_guard one_at_a_time(commit_mutex_);
      Commit(random, std::move(transaction), changes, conditions);
    }
  }

  // A patch or a rollback, whose result depends on the tables at the commit.
  void Derive(Random& random) {
    const std::lock_guard one_at_a_time(commit_mutex_);
    const ModelCatalog catalog = CatalogAt(committed_);
    const std::string name = random.Pick(kNames);
    if (!catalog.contains(name)) return;
    const ModelTable& table = catalog.at(name);
    engine::Transaction transaction = engine_->Begin();
    ModelCatalog changes;
    if (random.OneIn(2)) {
      const auto earlier =
          std::next(table.kept.begin(), static_cast<int>(random.Below(table.kept.size())));
      Must(transaction.RollBack(name, earlier->first));
      changes[name].tensor = earlier->second;
    } else {
      TensorSpec spec = table.tensor->spec;
      // Eight bytes of index for each row of a large, narrow table would pass the limit on patches.
      const uint64_t count = random.Size(std::min(spec.shape[0], kMiB));
      const Tensor indices = random.Indices(DType::kInt64, count, spec.shape[0]);
      spec.shape[0] = indices.spec.elements();
      const Tensor rows = random.Fill(spec);
      Must(transaction.PatchRows({name, indices.view(), rows.view()}));
      changes[name].tensor = std::make_shared<Tensor>(ReferencePatch(*table.tensor, indices, rows));
    }
    Commit(random, std::move(transaction), changes, {});
  }

  void Commit(Random& random, engine::Transaction transaction, const ModelCatalog& changes,
              const std::map<std::string, uint64_t>& conditions) {
    if (!IsUp()) return;
    const uint64_t generation = committed_ + 1;
    ModelCatalog next = CatalogAt(committed_);
    std::vector<absl::StatusCode> refusals;
    for (const auto& [name, change] : changes) {
      const uint64_t last_change = next[name].generation;
      next[name].Replace(change, generation, keep_versions_);
      if (!change.tensor) next.erase(name);
      if (conditions.contains(name) && conditions.at(name) != last_change) {
        refusals.push_back(kAborted);
      } else if (!change.tensor && last_change == 0) {
        refusals.push_back(kNotFound);
      }
    }
    using enum FaultyStore::Fault;
    const bool store_fails = folder_ != nullptr && refusals.empty() && random.OneIn(5);
    const auto fault = store_fails ? random.Pick(std::array{kBeforeCommit, kAfterCommit}) : kNone;
    if (fault == kBeforeCommit) refusals.push_back(kResourceExhausted);
    if (refusals.empty()) {
      const std::lock_guard lock(catalogs_mutex_);
      catalogs_.push_back(std::move(next));
    }
    store_->next_fault = fault;
    const absl::StatusOr<uint64_t> result = engine_->Commit(std::move(transaction));
    if (IsDeviceFault(result.status()) || (fault == kAfterCommit && !IsUp())) return;
    if (!refusals.empty()) {
      EXPECT_NE(std::ranges::find(refusals, result.status().code()), refusals.end())
          << result.status();
      return;
    }
    if (fault == kAfterCommit) {
      EXPECT_TRUE(Fails(result, kUnavailable, "the store failed"));
    } else {
      EXPECT_EQ(Must(result), generation);
    }
    committed_ = generation;
  }

  static std::vector<ModelGather> MakeGathers(Random& random, const ModelCatalog& catalog) {
    std::vector<ModelGather> gathers(random.OneIn(10) ? 40 : 1 + random.Below(2));
    for (auto& [table, indices, mode] : gathers) {
      table = random.Pick(kNames);
      if (!catalog.contains(table) && !catalog.empty() && !random.OneIn(8)) {
        table = catalog.begin()->first;
      }
      const uint64_t rows = catalog.contains(table) ? catalog.at(table).tensor->spec.shape[0] : 1;
      const uint64_t count = random.Size(5000 / gathers.size());
      const DType type = random.Pick(kIndexTypes);
      indices = random.OneIn(3) ? random.WildIndices(type, count, rows)
                                : random.Indices(type, count, rows);
      mode = gathers.size() > 2 && !random.OneIn(40) ? GatherMode::kFill : random.Pick(kModes);
    }
    return gathers;
  }

  void LookUp(Random& random) {
    uint64_t oldest = committed_;
    Consistency consistency;
    if (random.OneIn(5))
      consistency.at_generation = oldest -= random.Below(std::min<uint64_t>(oldest, 12));
    const std::vector<ModelGather> gathers = MakeGathers(random, CatalogAt(oldest));
    std::vector<engine::LookupSpec> specs;
    uint64_t lookups = 0;
    for (const auto& [table, indices, mode] : gathers) {
      specs.emplace_back(GatherRequest{table, indices.view(), mode});
      lookups += indices.spec.elements();
    }
    int patience = random.OneIn(10) ? static_cast<int>(random.Below(3)) : INT32_MAX;
    const engine::Caller caller{[&patience] { return --patience < 0; }};

    const absl::StatusOr<engine::Reply> reply = engine_->Lookup(specs, consistency, caller);
    if (IsDeviceFault(reply.status())) return;
    const uint64_t newest = consistency.at_generation.value_or(NewestBegun());
    lookups_sent_ += lookups;
    if (reply.ok()) {
      lookups_answered_ += lookups;
      ASSERT_TRUE(reply->generation >= oldest && reply->generation <= newest) << reply->generation;
      CheckReply(*reply, Predict(CatalogAt(reply->generation), gathers));
    } else if (patience < 0) {
      EXPECT_TRUE(Fails(reply, kCancelled));
    } else if (absl::IsFailedPrecondition(reply.status())) {
      EXPECT_LT(newest, NewestBegun()) << "only a replaced generation can expire";
    } else if (!consistency.at_generation || !IsErasedSince(oldest, reply.status())) {
      EXPECT_TRUE(AnyExplains(reply.status(), oldest, newest, gathers)) << reply.status();
    }
  }

  // Between the rows of a table, and now and then beyond them, at a generation that is known.
  void Interpolate(Random& random) {
    const uint64_t generation = committed_;
    const ModelCatalog catalog = CatalogAt(generation);
    const auto found = catalog.find(random.Pick(kNames));
    if (found == catalog.end() || found->second.tensor->bytes.empty()) return;
    const Tensor& table = *found->second.tensor;
    const uint64_t count = 1 + random.Size(400 / table.spec.row_bytes());
    const double beyond = random.OneIn(2) ? 0 : 2 + static_cast<double>(table.spec.shape[0]) / 8;
    const Tensor points =
        RandomNumbers(random, {random.OneIn(2) ? DType::kFloat32 : DType::kFloat64, {count}},
                      -beyond, static_cast<double>(table.spec.shape[0] - 1) + beyond);
    InterpRequest interp{found->first, points.view(), random.Pick(kMethods)};
    if (!random.OneIn(3)) interp.outside = random.Pick(kOutsides);

    const absl::StatusOr<engine::Reply> reply =
        test::LookUp(*engine_, interp, {.at_generation = generation});
    if (IsDeviceFault(reply.status()) || absl::IsFailedPrecondition(reply.status())) return;
    if (IsErasedSince(generation, reply.status())) return;
    lookups_sent_ += count;
    EXPECT_TRUE(IsInterpOf(ResultOf(reply), table, {}, interp));
  }

  // Large enough to be streamed or routed. It reads a generation whose table is known, since the
  // output must be sized for it.
  void GatherInPlace(Random& random, DeviceBuffers& buffers) {
    const uint64_t generation = committed_;
    const ModelCatalog catalog = CatalogAt(generation);
    if (catalog.empty()) return;
    const auto rank = [](const auto& entry) {
      const TensorSpec& spec = entry.second.tensor->spec;
      return spec.row_bytes() <= 16 ? spec.size_bytes() : 0;
    };
    const auto& [name, table] = *std::ranges::max_element(catalog, {}, rank);
    const TensorSpec& spec = table.tensor->spec;
    if (spec.row_bytes() > 16) return;
    const uint64_t count = 270'000 + random.Below(100'000);
    const Tensor indices = random.Indices(DType::kInt64, count, spec.shape[0]);
    const absl::StatusOr<InPlaceReply> reply =
        buffers.Run(*engine_, GatherRequest{name, indices.view(), GatherMode::kFill},
                    count * spec.row_bytes(), {.at_generation = generation});
    if (absl::IsFailedPrecondition(reply.status())) return;
    ASSERT_TRUE(reply.ok()) << reply.status();
    EXPECT_TRUE(
        Same(reply->result, ReferenceGather(*table.tensor, indices, GatherMode::kFill).rows));
    lookups_in_place_ += count;
  }

  static void CheckReply(const engine::Reply& reply, const Outcome& outcome) {
    ASSERT_EQ(outcome.code, kOk);
    ASSERT_EQ(reply.results.size(), outcome.results.size());
    for (size_t i = 0; i < reply.results.size(); ++i) {
      ASSERT_TRUE(Same(reply.results[i], outcome.results[i])) << "lookup " << i;
    }
  }

  // The store in a folder keeps no deleted table. An engine that has to catch up with such a delete
  // takes the table out of its earlier generations too, as after a purge.
  bool IsErasedSince(uint64_t generation, const absl::Status& status) {
    while (folder_ != nullptr && absl::IsNotFound(status) && generation < NewestBegun()) {
      const ModelCatalog later = CatalogAt(++generation);
      for (const std::string name : kNames) {
        if (!later.contains(name) && Fails(status, kNotFound, "'" + name + "'")) return true;
      }
    }
    return false;
  }

  // An error does not name its generation, so any that the request could have seen will do.
  bool AnyExplains(const absl::Status& status, uint64_t oldest, uint64_t newest,
                   const std::vector<ModelGather>& gathers) {
    for (uint64_t generation = oldest; generation <= newest; ++generation) {
      const Outcome outcome = Predict(CatalogAt(generation), gathers);
      if (Fails(status, outcome.code, outcome.text)) return true;
    }
    return false;
  }

  // Returns the size of all their versions.
  uint64_t CheckTables() {
    SCOPED_TRACE("seed " + std::to_string(seed_));
    const ModelCatalog expected = CatalogAt(committed_);
    const engine::Snapshot catalog = Must(engine_->Read());
    EXPECT_EQ(catalog->generation, committed_);
    EXPECT_EQ(catalog->tables.size(), expected.size());
    uint64_t table_bytes = 0;
    for (const auto& [name, table] : catalog->tables) {
      EXPECT_TRUE(Same(ReadBack(*table.version), *expected.at(name).tensor));
      EXPECT_EQ(table.generation, expected.at(name).generation);
      EXPECT_EQ(Must(engine_->Versions(name)).size(), expected.at(name).kept.size());
      for (const auto& [generation, tensor] : expected.at(name).kept)
        table_bytes += tensor->bytes.size();
    }
    return table_bytes;
  }

  void CheckEnd() {
    SCOPED_TRACE("seed " + std::to_string(seed_));
    const uint64_t table_bytes = CheckTables();
    const DaemonStatus status = engine_->Status();
    EXPECT_LE(status.table_bytes, table_bytes + largest_table_bytes_) << "a version has leaked";
    const Counters& counters = status.counters;
    const uint64_t counted = counters.lookups_per_sm + counters.lookups_cluster +
                             counters.lookups_device_memory + counters.lookups_split -
                             lookups_in_place_;
    EXPECT_GT(lookups_answered_, lookups_sent_ / 4) << "too few requests succeed to prove much";
    EXPECT_GE(counted, lookups_answered_);
    EXPECT_LE(counted, lookups_sent_);
  }

  uint64_t seed_;
  const ScratchFolder* const folder_;
  const uint32_t keep_versions_;
  FaultyBackend* device_ = nullptr;
  FaultyStore* store_ = nullptr;
  int faults_ = 0;
  uint64_t largest_table_bytes_ = 0;  // Twice what fits on chip.
  std::unique_ptr<engine::Engine> engine_;
  std::mutex commit_mutex_;
  std::mutex catalogs_mutex_;
  std::vector<ModelCatalog> catalogs_ = {{}};  // By generation, from just before each commit.
  std::atomic<uint64_t> committed_ = 0;
  std::atomic<uint64_t> lookups_in_place_ = 0;
  std::atomic<uint64_t> lookups_sent_ = 0;
  std::atomic<uint64_t> lookups_answered_ = 0;
};

}  // namespace

void RunModelTest(std::unique_ptr<backend::Backend> backend, uint64_t seed, int steps) {
  ModelTest(seed).Run(std::move(backend), steps);
}

void RunModelTestWithFaults(const backend::HostOptions& device, uint64_t seed, int steps,
                            int restarts) {
  const ScratchFolder folder;
  ModelTest test(seed, &folder);
  for (int life = 0; life < restarts && !testing::Test::HasFailure(); ++life) {
    test.Run(backend::MakeHostBackend(device), steps);
  }
  test.Run(backend::MakeHostBackend(device), /*steps=*/0);
  EXPECT_GE(test.faults(), restarts / 3) << "too few faults struck to prove much";
}

}  // namespace lutd::test
