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
#include "tests/support/random.h"
#include "tests/support/reference.h"

namespace lutd::test {
namespace {

using absl::StatusCode;

constexpr int kThreads = 6;
constexpr std::array kNames = {"a", "b", "c", "d", "e"};
constexpr std::array<uint64_t, 10> kRowBytes = {0, 1, 2, 3, 4, 8, 12, 16, 100, 4096};

struct ModelTable {
  std::shared_ptr<const Tensor> tensor;
  uint64_t generation = 0;
};
using ModelCatalog = std::map<std::string, ModelTable>;

struct ModelGather {
  std::string table;
  Tensor indices;
  GatherMode mode;
};

struct Outcome {
  StatusCode code = StatusCode::kOk;
  std::string text = {};
  std::vector<Tensor> results = {};
};

Outcome Predict(const ModelCatalog& catalog, const std::vector<ModelGather>& gathers) {
  for (const ModelGather& gather : gathers) {
    if (!catalog.contains(gather.table)) return {StatusCode::kNotFound, "'" + gather.table + "'"};
  }
  Outcome outcome;
  for (const auto& [table, indices, mode] : gathers) {
    Expected expected = ReferenceGather(*catalog.at(table).tensor, indices, mode);
    if (expected.first_bad) {
      return {StatusCode::kOutOfRange, "position " + std::to_string(*expected.first_bad) + " "};
    }
    outcome.results.push_back(std::move(expected.rows));
  }
  return outcome;
}

class ModelTest {
 public:
  ModelTest(std::unique_ptr<Backend> backend, uint64_t seed) : seed_(seed), backend_(*backend) {
    const Chip& chip = backend->device().chip;
    largest_table_bytes_ = uint64_t{chip.table_bytes_per_block} << chip.blocks.size();
    // Little staging, so that requests wait for it. Little history, so that generations expire.
    const EngineOptions options{.max_inflight_bytes = 24 * kMiB,
                                .max_retained_bytes = largest_table_bytes_,
                                .first_sequence = UINT32_MAX - static_cast<uint32_t>(seed % 200)};
    engine_ = Must(Engine::Start(std::move(backend), MakeMemoryStore(), options));
  }

  void Run(int steps) {
    std::deque<DeviceBuffers> buffers;
    for (int thread = 0; thread < kThreads; ++thread) buffers.emplace_back(backend_, 10 * kMiB);
    std::vector<std::future<void>> threads(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      threads[thread] = std::async(std::launch::async, [=, this, &buffers] {
        SCOPED_TRACE("seed " + std::to_string(seed_) + ", thread " + std::to_string(thread));
        Random random(seed_ * kThreads + thread);
        for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
          if (random.OneIn(steps / 3)) GatherInPlace(random, buffers[thread]);
          random.OneIn(5) ? Transact(random) : LookUp(random);
        }
      });
    }
    for (std::future<void>& thread : threads) thread.get();
    CheckEnd();
  }

 private:
  ModelCatalog CatalogAt(uint64_t generation) {
    const std::lock_guard lock(catalogs_mutex_);
    return catalogs_[generation];
  }

  uint64_t NewestBegun() {
    const std::lock_guard lock(catalogs_mutex_);
    return catalogs_.size() - 1;
  }

  static void Upload(Random& random, const std::string& name, const Tensor& table,
                     std::optional<uint64_t> condition, Transaction& transaction) {
    const uint64_t hot_end = random.OneIn(2) ? 0 : random.Below(table.spec.shape[0] + 1);
    const RowRange hot{hot_end - random.Size(hot_end), hot_end};
    Must(transaction.Put({name, table.spec, std::nullopt, condition, {}, hot}));
    const std::span<const std::byte> bytes = table.bytes;
    const size_t cut = random.Below(bytes.size() + 1);
    Must(transaction.Append(bytes.first(cut)));
    Must(transaction.Append(bytes.subspan(cut)));
  }

  void Transact(Random& random) {
    ModelCatalog seen = CatalogAt(committed_);
    Transaction transaction = engine_->Begin();
    ModelCatalog changes;  // With a null tensor for a delete.
    std::map<std::string, uint64_t> conditions;
    for (uint64_t tries = 1 + random.Below(3); tries-- > 0;) {
      const std::string name = random.Pick(kNames);
      if (changes.contains(name)) continue;
      std::optional<uint64_t> condition;
      if (random.OneIn(4)) condition = conditions[name] = seen[name].generation + random.Below(2);
      auto& tensor = changes[name].tensor;
      if (random.OneIn(12)) {
        Must(transaction.Delete(name, condition));
        continue;
      }
      const uint64_t row_bytes = random.Pick(kRowBytes);
      const uint64_t size_bytes = random.OneIn(2) ? random.Size(largest_table_bytes_)
                                                  : largest_table_bytes_ >> random.Below(7);
      tensor = std::make_shared<Tensor>(
          random.Table(size_bytes / std::max<uint64_t>(row_bytes, 1), row_bytes));
      Upload(random, name, *tensor, condition, transaction);
    }
    if (!random.OneIn(10)) Commit(std::move(transaction), changes, conditions);
  }

  void Commit(Transaction transaction, const ModelCatalog& changes,
              const std::map<std::string, uint64_t>& conditions) {
    const std::lock_guard one_at_a_time(commit_mutex_);
    const uint64_t generation = committed_ + 1;
    ModelCatalog next = CatalogAt(committed_);
    std::vector<StatusCode> refusals;
    for (const auto& [name, change] : changes) {
      const uint64_t last_change =
          std::exchange(next[name], {change.tensor, generation}).generation;
      if (!change.tensor) next.erase(name);
      if (conditions.contains(name) && conditions.at(name) != last_change) {
        refusals.push_back(StatusCode::kAborted);
      } else if (!change.tensor && last_change == 0) {
        refusals.push_back(StatusCode::kNotFound);
      }
    }
    if (!refusals.empty()) {
      const absl::Status status = engine_->Commit(std::move(transaction)).status();
      EXPECT_NE(std::ranges::find(refusals, status.code()), refusals.end()) << status;
      return;
    }
    {
      const std::lock_guard lock(catalogs_mutex_);
      catalogs_.push_back(std::move(next));
    }
    EXPECT_EQ(Must(engine_->Commit(std::move(transaction))), generation);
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
    std::vector<LookupSpec> specs;
    uint64_t lookups = 0;
    for (const auto& [table, indices, mode] : gathers) {
      specs.push_back({GatherRequest{table, indices.view(), mode}});
      lookups += indices.spec.elements();
    }
    int patience = random.OneIn(10) ? static_cast<int>(random.Below(3)) : INT32_MAX;
    const Caller caller{[&patience] { return --patience < 0; }};

    const absl::StatusOr<Reply> reply = engine_->Lookup(specs, consistency, caller);
    const uint64_t newest = consistency.at_generation.value_or(NewestBegun());
    lookups_sent_ += lookups;
    if (reply.ok()) {
      lookups_answered_ += lookups;
      ASSERT_TRUE(reply->generation >= oldest && reply->generation <= newest) << reply->generation;
      CheckReply(*reply, Predict(CatalogAt(reply->generation), gathers));
    } else if (patience < 0) {
      EXPECT_TRUE(Fails(reply, StatusCode::kCancelled));
    } else if (absl::IsFailedPrecondition(reply.status())) {
      EXPECT_LT(newest, NewestBegun()) << "only a replaced generation can expire";
    } else {
      EXPECT_TRUE(AnyExplains(reply.status(), oldest, newest, gathers)) << reply.status();
    }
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

  static void CheckReply(const Reply& reply, const Outcome& outcome) {
    ASSERT_EQ(outcome.code, StatusCode::kOk);
    ASSERT_EQ(reply.results.size(), outcome.results.size());
    for (size_t i = 0; i < reply.results.size(); ++i) {
      ASSERT_TRUE(Same(reply.results[i], outcome.results[i])) << "lookup " << i;
    }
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

  void CheckEnd() {
    SCOPED_TRACE("seed " + std::to_string(seed_));
    const ModelCatalog expected = CatalogAt(committed_);
    const Snapshot catalog = Must(engine_->Read());
    ASSERT_EQ(catalog->tables.size(), expected.size());
    uint64_t table_bytes = 0;
    for (const auto& [name, table] : catalog->tables) {
      Tensor actual{table.version->spec(), {}};
      actual.bytes.resize(actual.spec.size_bytes());
      Must(table.version->Read(0, actual.bytes));
      EXPECT_TRUE(Same(actual, *expected.at(name).tensor));
      EXPECT_EQ(table.generation, expected.at(name).generation);
      table_bytes += actual.bytes.size();
    }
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

  const uint64_t seed_;
  Backend& backend_;
  uint64_t largest_table_bytes_;  // Twice what fits on chip.
  std::unique_ptr<Engine> engine_;
  std::mutex commit_mutex_;
  std::mutex catalogs_mutex_;
  std::vector<ModelCatalog> catalogs_ = {{}};  // By generation, from just before each commit.
  std::atomic<uint64_t> committed_ = 0;
  std::atomic<uint64_t> lookups_in_place_ = 0;
  std::atomic<uint64_t> lookups_sent_ = 0;
  std::atomic<uint64_t> lookups_answered_ = 0;
};

}  // namespace

void RunModelTest(std::unique_ptr<Backend> backend, uint64_t seed, int steps) {
  ModelTest(std::move(backend), seed).Run(steps);
}

}  // namespace lutd::test
