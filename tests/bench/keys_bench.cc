// lutd-keys-bench: the rate of find, beside open addressing. docs/performance.md has the method.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <random>
#include <stdexcept>
#include <vector>

#include "absl/strings/str_format.h"
#include "kernels/local/lookup.h"
#include "lutd/gpu.h"
#include "tests/bench/gpu.h"
#include "tests/bench/key_baselines.h"
#include "tests/bench/open_gpu.h"
#include "tests/support/engine_calls.h"
#include "tests/support/must.h"

namespace lutd::bench {
namespace {

using test::Must;

double SecondsOf(const std::function<void()>& run) {
  const auto start = std::chrono::steady_clock::now();
  run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class KeysBench {
 public:
  // A tenth of the queries are absent.
  KeysBench(uint32_t keys, bool is_dense) : all_keys_(keys + keys / 9), keys_(keys) {
    std::mt19937_64 random(keys);
    for (size_t i = 0; i < all_keys_.size(); ++i) all_keys_[i] = is_dense ? 1000 + i : random();
    std::ranges::shuffle(all_keys_, random);
    queries_ = MakeQueries(all_keys_, keys);
  }

  // In G lookups/s, with each load and shape of launch.
  double OpenAddressing() const {
    double best = 0;
    for (const uint32_t spread : {2, 4, 8}) {
      const OpenTable table(present(), spread);
      for (const uint32_t threads : {128, 256, 512}) {
        best = std::max(best, Rate([&] { table.Find(queries_, threads); }));
      }
    }
    return best;
  }

  double Local(double& build_seconds) const {
    const auto table = Must(local::Table::Create(spec(), {}, Must(lutd::OpenGpu()), kSchema));
    Must(table->Write(0, std::as_bytes(present())));
    build_seconds = SecondsOf([&] { Must(table->Seal()); });
    return Rate([&] {
      local::Lookup lookup = Must(local::Lookup::Check(*table, Request()));
      Must(lookup.SetOutput(Output()));
      Must(local::Lookup::Run({&lookup, 1}));
      Finish();
    });
  }

  double Daemon() const {
    const auto engine =
        test::StartEngine(OpenGpu({}), {.max_inflight_bytes = kMiB, .max_read_bytes = UINT64_MAX});
    Must(test::PutTable(*engine, {.name = "keys", .spec = spec(), .schema = kSchema},
                        std::as_bytes(present())));
    const engine::LookupSpec lookup(Request(), engine::Memory::kDevice, Output());
    return Time([&] { Must(engine->Lookup({&lookup, 1})); });
  }

  // No kernel of the benchmark's own can run beside the daemon's, so these two come around Time.
  void Poison() const { PoisonResults(queries_); }
  void Verify() const {
    if (!AreResultsRight(queries_)) throw std::runtime_error("a result is wrong");
  }

 private:
  static constexpr Schema kSchema{.key_dtype = DType::kUint64};

  std::span<const uint64_t> present() const { return std::span(all_keys_).first(keys_); }
  TensorSpec spec() const { return {DType::kUint8, {keys_, 0}}; }
  FindRequest Request() const {
    return {"keys",
            {{DType::kUint64, {kQueries}}, {queries_.keys.get(), kQueries * sizeof(uint64_t)}}};
  }
  std::span<std::byte> Output() const {
    return {queries_.results.get(), kQueries * sizeof(int32_t)};
  }

  // The first calls try each way to run a lookup.
  static double Time(const std::function<void()>& run) {
    constexpr int kTrials = 12;
    for (int i = 0; i < kTrials; ++i) run();
    std::vector<double> seconds(7);
    for (double& each : seconds) each = SecondsOf(run);
    std::ranges::sort(seconds);
    return kQueries / seconds[seconds.size() / 2] / 1e9;
  }

  double Rate(const std::function<void()>& run) const {
    Poison();
    const double rate = Time(run);
    Verify();
    return rate;
  }

  std::vector<uint64_t> all_keys_;  // The table's, and then the absent ones.
  uint32_t keys_;
  Queries queries_;
};

void Report(uint32_t keys, bool is_dense = false) {
  const KeysBench bench(keys, is_dense);
  const double baseline = bench.OpenAddressing();
  double build_seconds = 0;
  const double local = bench.Local(build_seconds);
  bench.Poison();
  const double daemon = bench.Daemon();
  bench.Verify();
  std::cout << absl::StrFormat("%10d %-6s %9.1f %9.1f %7.1f %6.2f %7.1f %6.2f\n", keys,
                               is_dense ? "dense" : "sparse", 1e3 * build_seconds, baseline, local,
                               local / baseline, daemon, daemon / baseline)
            << std::flush;
}

}  // namespace
}  // namespace lutd::bench

int main() try {
  std::cout << lutd::bench::OpenGpu({})->device().description << ", G lookups/s\n"
            << "      keys        build, ms  baseline   local  ratio  daemon  ratio\n";
  for (const uint32_t keys : {2'000, 16'000, 64'000, 256'000, 1'000'000, 10'000'000}) {
    lutd::bench::Report(keys);
  }
  lutd::bench::Report(256'000, /*is_dense=*/true);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "lutd-keys-bench: " << error.what() << '\n';
  return EXIT_FAILURE;
}
