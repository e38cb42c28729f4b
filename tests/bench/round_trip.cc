// The time of one request, host memory to host memory, and of one swap. docs/performance.md has the
// method and the figures.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <vector>

#include "server/engine/engine.h"
#include "tests/bench/launch_baseline.h"
#include "tests/bench/open_gpu.h"
#include "tests/support/engine_calls.h"
#include "tests/support/must.h"
#include "tests/support/random.h"

namespace lutd::bench {
namespace {

using test::Must;

engine::Transaction Upload(engine::Engine& engine, const Tensor& table) {
  return Must(test::UploadTable(engine, {"t", table.spec}, table.bytes));
}

class Samples {
 public:
  void Time(const auto& once) {
    const auto start = std::chrono::steady_clock::now();
    once();
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    microseconds_.push_back(took.count());
  }

  double last_seconds() const { return microseconds_.back() / 1e6; }

  double Percentile(size_t percent) {
    std::ranges::sort(microseconds_);
    return microseconds_[microseconds_.size() * percent / 100];
  }

 private:
  std::vector<double> microseconds_;
};

// Every request has fresh indices, and every row is checked, outside the timed part.
class Workload {
 public:
  Workload(uint64_t table_bytes, uint32_t count)
      : table_(random_.Fill({DType::kUint32, {table_bytes / 4}})), count_(count) {}

  const Tensor& table() const { return table_; }

  void Draw(std::span<uint32_t> indices) {
    for (uint32_t& index : indices) index = random_.Below(table_.spec.shape[0]);
  }

  void Check(std::span<const uint32_t> indices, const uint32_t* rows) const {
    for (uint32_t i = 0; i < count_; ++i) {
      if (rows[i] != table_.values<uint32_t>()[indices[i]]) throw std::runtime_error("wrong row");
    }
  }

 private:
  test::Random random_{1};
  Tensor table_;
  uint32_t count_;
};

// The median of the fastest block size. No resident kernel runs meanwhile.
double TimeLaunches(Workload& workload, uint32_t count, int64_t requests) {
  LaunchBaseline baseline(workload.table().values<uint32_t>(), count);
  double best = INFINITY;
  for (const uint32_t threads_per_block : {32, 128, 256, 1024}) {
    Samples samples;
    for (int64_t i = 0; i < requests; ++i) {
      workload.Draw(baseline.indices());
      samples.Time([&] { baseline.Gather(threads_per_block); });
      workload.Check(baseline.indices(), baseline.rows().data());
    }
    best = std::min(best, samples.Percentile(50));
  }
  return best;
}

void Request(benchmark::State& state) {
  const auto count = static_cast<uint32_t>(state.range(1));
  Workload workload(state.range(0) * kKiB, count);
  const double launch = TimeLaunches(workload, count, state.max_iterations);

  const std::unique_ptr<engine::Engine> engine = test::StartEngine(OpenGpu({}));
  Must(engine->Commit(Upload(*engine, workload.table())));
  std::vector<uint32_t> indices(count);
  const std::array gathers = {engine::LookupSpec{GatherRequest{"t", ViewOf(indices)}}};
  Samples samples;
  while (state.KeepRunning()) {
    workload.Draw(indices);
    absl::StatusOr<engine::Reply> reply;
    samples.Time([&] { reply = engine->Lookup(gathers); });
    state.SetIterationTime(samples.last_seconds());
    Must(reply.status());
    workload.Check(indices, reinterpret_cast<const uint32_t*>(reply->results[0].bytes.data()));
  }
  state.counters = {{"p50_us", samples.Percentile(50)},
                    {"p99_us", samples.Percentile(99)},
                    {"launch_p50_us", launch},
                    {"ratio", samples.Percentile(50) / launch}};
}

// Commits of tables of two sizes in turn, each of which fills the chip. Uploads are not timed.
void Commit(benchmark::State& state) {
  const std::unique_ptr<engine::Engine> engine = test::StartEngine(OpenGpu({}));
  const std::array tables = {test::Random(1).Table(state.range(0), kKiB),
                             test::Random(2).Table(state.range(1), kKiB)};
  Samples samples;
  for (size_t i = 0; state.KeepRunning(); ++i) {
    engine::Transaction transaction = Upload(*engine, tables[i % 2]);
    samples.Time([&] { Must(engine->Commit(std::move(transaction))); });
    state.SetIterationTime(samples.last_seconds());
  }
  state.counters = {{"p50_us", samples.Percentile(50)}, {"p99_us", samples.Percentile(99)}};
}

void Register() {
  const auto add = [](const char* name, auto run, int64_t iterations) {
    return benchmark::RegisterBenchmark(name, run)
        ->Iterations(iterations)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  };
  const std::vector<std::string> request = {"table_KiB", "lookups"};
  add("Request", Request, 20'000)
      ->ArgNames(request)
      ->Args({64, 32})
      ->ArgsProduct({{64, 768, 16384}, {1024}});
  add("Request", Request, 2000)->ArgNames(request)->Args({64, 16384});
  add("Request", Request, 200)->ArgNames(request)->Args({64, 262144});
  add("Commit", Commit, 1000)
      ->ArgNames({"from_KiB", "to_KiB"})
      ->Args({192, 192})
      ->Args({3072, 3072})
      ->Args({192, 3072});
}

}  // namespace
}  // namespace lutd::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    benchmark::AddCustomContext("gpu",
                                lutd::test::StartEngine(lutd::bench::OpenGpu({}))->Status().device);
    lutd::bench::Register();
    benchmark::RunSpecifiedBenchmarks();
  } catch (const std::exception& error) {
    std::cerr << "lutd-round-trip: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
