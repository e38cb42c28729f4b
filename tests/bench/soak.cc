// lutd-soak: loads a running daemon through the C++ client, and checks every row that comes back.
//
//   lutd-soak ADDR mixed SECONDS   Lookups of every kind and size, beside changes of every kind.
//   lutd-soak ADDR reads SECONDS   The lookups alone, on the tables that `mixed` has left.
//   lutd-soak ADDR swaps SECONDS   Times small gathers, with and without 100 swaps a second.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <future>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "lutd/client.h"
#include "tests/support/must.h"

namespace lutd::test {
namespace {

using Clock = std::chrono::steady_clock;
using Random = std::minstd_rand;
using namespace std::chrono_literals;

// Row i holds i + 2 * version, which float32 holds exactly. So any mix of versions shows.
struct Table {
  std::vector<float> Rows(uint32_t version) const {
    std::vector<float> values(rows);
    std::iota(values.begin(), values.end(), 2 * (version % 1000));
    return values;
  }

  std::vector<int> Indices(size_t count, Random& random) const {
    std::vector<int> indices(count);
    for (int& index : indices) index = static_cast<int>(random() % rows);
    return indices;
  }

  const char* name;
  uint32_t rows;
};

// An H100 places these per SM, on a cluster, and in device memory.
constexpr std::array kTables = {Table{"small", 48 << 10}, Table{"medium", 192 << 10},
                                Table{"large", 2 << 20}};

void Check(const Tensor& result, const std::vector<int>& indices) {
  const std::span<const float> rows = result.values<float>();
  const auto is_alike = [&](float row, int index) {
    return row - static_cast<float>(index) == rows[0] - static_cast<float>(indices[0]);
  };
  if (!std::ranges::equal(rows, indices, is_alike)) throw std::runtime_error("wrong rows");
}

void LookUp(const Client& client, Random& random) {
  const Table& table = kTables.at(random() % kTables.size());
  const std::vector<int> indices =
      table.Indices(random() % 100 == 0 ? 1 << 21 : 1 << random() % 15, random);
  switch (random() % 3) {
    case 0:
      Check(Must(client.Gather(table.name, ViewOf(indices))), indices);
      break;
    case 1:
      Check(Must(client.Pool({table.name, ViewOf(indices, {indices.size(), 1})})), indices);
      break;
    default:
      Check(Must(client.Interp({table.name, ViewOf(indices), InterpMethod::kNearest})), indices);
  }
}

void Change(const Client& client, Random& random) {
  const Table& table = kTables.at(random() % 20 == 0 ? 2 : random() % 2);
  const std::vector<float> rows = table.Rows(random());
  switch (random() % 4) {
    case 0:
      Must(client.Rollback(table.name, Must(client.History(table.name)).back().generation));
      break;
    case 1: {
      std::vector<int> all(table.rows);
      std::iota(all.begin(), all.end(), 0);
      Must(client.Patch(table.name, ViewOf(all), ViewOf(rows)));
      break;
    }
    case 2:
      Must(client.Put("brief", ViewOf(rows)));
      Must(client.Get("brief"));
      Must(client.Delete("brief"));
      break;
    default:
      Must(client.Put(table.name, ViewOf(rows)));
  }
  std::this_thread::sleep_for(10ms);
}

void Load(const std::string& address, Clock::duration time, bool with_changes) {
  if (with_changes) {
    for (const Table& table : kTables) Must(Client(address).Put(table.name, ViewOf(table.Rows(0))));
  }
  std::puts("running");
  std::fflush(stdout);
  const auto repeat = [&, end = Clock::now() + time](auto step, uint32_t seed) {
    uint64_t count = 0;
    Client client(address);
    Random random(seed);  // NOLINT(misc-const-correctness): `step` draws from it.
    for (; Clock::now() < end; ++count) {
      // Reconnects now and then, so that the daemon sees connections open and close.
      if (with_changes && count % 1000 == 999) client = Client(address);
      step(client, random);
    }
    return count;
  };
  std::array<std::future<uint64_t>, 8> readers;
  for (uint32_t i = 0; i < readers.size(); ++i)
    readers.at(i) = std::async(std::launch::async, repeat, LookUp, i + 1);
  uint64_t events = 0;
  const auto count_event = [&](const WatchEvent& /*event*/) { return ++events != 0; };
  std::jthread watcher([&](const std::stop_token& stop) {
    Client(address).Watch({}, count_event, stop).IgnoreError();
  });
  const uint64_t changes = with_changes ? repeat(Change, 99) : 0;
  uint64_t lookups = 0;
  for (auto& reader : readers) lookups += reader.get();
  watcher = {};
  std::printf("%lu calls that look up, %lu that change tables, %lu events; none failed\n", lookups,
              changes, events);
}

// Rounds with swaps (the odd ones) alternate with rounds without, so that drift affects both alike.
struct Rounds {
  static constexpr int kCount = 8;

  Clock::time_point Start(int round) const { return start + time * round / kCount; }

  Clock::time_point start;
  Clock::duration time;
};

void Swap(const std::string& address, const Table& table, const Rounds& rounds) {
  const Client client(address);
  uint32_t swaps = 0;
  for (int round = 1; round < Rounds::kCount; round += 2) {
    const auto end = rounds.Start(round + 1);
    for (auto next = rounds.Start(round); std::max(next, Clock::now()) < end; next += 10ms) {
      std::this_thread::sleep_until(next);
      Must(client.Put(table.name, ViewOf(table.Rows(++swaps))));
    }
  }
}

void TimeGathers(const std::string& address, const Table& table, const Rounds& rounds) {
  const Client client(address);
  const uint64_t first = Must(client.Put(table.name, ViewOf(table.Rows(0)))).generation;
  Random random;
  std::array<std::vector<double>, 2> micros;
  for (int round = 0; round < Rounds::kCount; ++round) {
    while (Clock::now() < rounds.Start(round + 1)) {
      const std::vector<int> indices = table.Indices(1024, random);
      const auto start = Clock::now();
      const Tensor rows = Must(client.Gather(table.name, ViewOf(indices)));
      micros.at(round % 2).push_back(static_cast<double>((Clock::now() - start) / 1.0us));
      Check(rows, indices);
    }
  }
  const uint64_t swaps = Must(client.List()).generation - first;
  for (std::vector<double>& times : micros) std::ranges::sort(times);
  const auto at = [&](int kind, size_t permille) {
    return micros.at(kind).at(micros.at(kind).size() * permille / 1000);
  };
  std::printf(
      "%u KiB, %.0f swaps a second; microseconds without / with them: p50 %.0f / %.0f, "
      "p99 %.0f / %.0f, p99.9 %.0f / %.0f; p99 ratio %.2f\n",
      table.rows / 256, static_cast<double>(swaps) * 2 / static_cast<double>(rounds.time / 1.0s),
      at(0, 500), at(1, 500), at(0, 990), at(1, 990), at(0, 999), at(1, 999),
      at(1, 990) / at(0, 990));
}

// Swaps come from a child process. Within one, gRPC would make the timed thread poll for both.
bool TimeSwaps(const std::string& address, Clock::duration time) {
  const auto start = Clock::now();
  const pid_t swapper = fork();
  if (swapper < 0) throw std::runtime_error("cannot fork");
  for (const int table : {0, 1}) {
    (swapper == 0 ? Swap : TimeGathers)(address, kTables.at(table), {start + table * time, time});
  }
  int status = 0;
  return swapper == 0 || (waitpid(swapper, &status, 0) == swapper && status == 0);
}

}  // namespace
}  // namespace lutd::test

int main(int argc, char** argv) try {
  const std::string mode = argc == 4 ? argv[2] : "";
  if (mode != "mixed" && mode != "reads" && mode != "swaps") {
    std::fputs("usage: lutd-soak ADDR mixed|reads|swaps SECONDS\n", stderr);
    return 2;
  }
  const std::chrono::milliseconds time(std::stoul(argv[3]) * 1000);
  if (mode == "swaps") return lutd::test::TimeSwaps(argv[1], time) ? 0 : 1;
  lutd::test::Load(argv[1], time, mode == "mixed");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
