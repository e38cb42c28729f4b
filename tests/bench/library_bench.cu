// lutd-library-bench: how fast lutd::kernels reads tables of each size, with each placement.
#include <algorithm>
#include <cstdio>

#include "common/sizes.h"
#include "kernels/examples/contest.cuh"
#include "lutd/kernels.cuh"

namespace lutd::examples {
namespace {

constexpr uint32_t kManyLookups = 256;  // In an item.
constexpr uint32_t kFewLookups = 16;

// An item adds up random rows. There are few different items, which keeps the CPU's part short.
template <uint32_t kLookups, class Table>
__host__ __device__ uint32_t SumOfRows(uint32_t item, const Table& table) {
  Random random(item % 65536);
  uint32_t sum = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 16
#endif
  for (uint32_t i = 0; i < kLookups; ++i) sum += table[random.Below(table.size())];
  return sum;
}

template <uint32_t kLookups>
struct SumBody {
  template <class Table>
  __device__ void operator()(size_t i, const Table& table) const {
    out[i] = SumOfRows<kLookups>(i, table);
  }

  uint32_t* out;
};

__global__ void OwnKernel(size_t items, SumBody<kManyLookups> body,
                          DeviceTableRef<uint32_t> table) {
  Load(table);
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < items;
       i += size_t{gridDim.x} * blockDim.x) {
    body(i, table);
  }
}

void PrintRate(double lookups, double ms) {
  ms == 0 ? std::printf(" %8s", "-") : std::printf(" %8.0f", lookups / ms / 1e6);
}

void TimeInRegisters(uint32_t size_bytes) {
  const auto rows = Generate(size_bytes / sizeof(uint32_t), Hash);
  DeviceTable table(rows);
  DeviceArray<uint32_t> sums(size_bytes <= 256 * kKiB ? 1 << 23 : 1 << 21);
  const auto distinct = Generate(65536, [&](size_t i) { return SumOfRows<kManyLookups>(i, rows); });
  const Contest contest(sums, [&](size_t i) { return distinct[i % distinct.size()]; });
  const SumBody<kManyLookups> body{sums.data()};
  const auto start = [&] { return ForEach(sums.size(), body, table); };
  const double lookups = static_cast<double>(sums.size()) * kManyLookups;

  std::printf("%6u KiB %-13s", size_bytes / 1024, NameOf(start()[0].placement));
  const double ms = contest.Time({start});
  PrintRate(lookups, ms);
  PrintRate(lookups, contest.Time({[&] { Launch(OwnKernel, sums.size(), body, table); }}));
  using enum TablePlacement;
  for (const TablePlacement placement : {kPerBank, kPerSm, kSplit, kCluster, kDeviceMemory}) {
    table.set_options({placement});
    try {
      PrintRate(lookups, contest.Time({start}));
    } catch (const std::invalid_argument&) {
      PrintRate(lookups, 0);
    }
  }
  const Baselines others = contest.TimeBaselines(body, table);
  for (const double other :
       {others.ldg, others.texture, others.constant, others.block_copy, others.by_hand}) {
    PrintRate(lookups, other);
  }
  double cached = std::min(others.ldg, others.texture);
  if (others.constant != 0) cached = std::min(cached, others.constant);
  std::printf(" %8.2f\n", cached / ms);
}

// What a launch costs before its first lookup.
void TimeShortLaunch(uint32_t size_bytes, uint32_t count) {
  const auto rows = Generate(size_bytes / sizeof(uint32_t), Hash);
  const DeviceTable table(rows);
  DeviceArray<uint32_t> sums(count / kFewLookups);
  const Contest contest(sums, [&](size_t i) { return SumOfRows<kFewLookups>(i, rows); });
  const SumBody<kFewLookups> body{sums.data()};
  const double ms = contest.Time({[&] { ForEach(sums.size(), body, table); }});
  const double ldg_ms = contest.TimeCached(body, Ldg(table));
  std::printf("%6u KiB %10u %8.1f %8.1f %8.2f\n", size_bytes / 1024, count, ms * 1e3, ldg_ms * 1e3,
              ldg_ms / ms);
}

void TimeGather(uint32_t size_bytes, uint32_t count) {
  const auto rows = Generate(size_bytes / sizeof(uint32_t), Hash);
  const auto indices = Generate(count, [&](uint32_t i) { return Random(i).Below(rows.size()); });
  const DeviceTable table(rows);
  const DeviceArray input(indices);
  DeviceArray<uint4> output(count / 4);
  const Contest contest(output, [&](size_t i) {
    const auto row = [&](size_t j) { return rows[indices[4 * i + j]]; };
    return uint4{row(0), row(1), row(2), row(3)};
  });
  const auto time = [&](GatherMode mode) {
    return contest.Time({[&] {
      Gather(table.data(), table.size(), input.data(), count,
             reinterpret_cast<uint32_t*>(output.data()), {.mode = mode});
    }});
  };
  const double ms = time(GatherMode::kClip);
  const auto body = [in = reinterpret_cast<const uint4*>(input.data()),
                     out = output.data()] __device__(size_t i, const auto& table) {
    const uint4 at = __ldcs(in + i);
    __stcs(out + i, uint4{table[at.x], table[at.y], table[at.z], table[at.w]});
  };
  const double baseline_ms = contest.TimeBaselines(body, table).fastest();
  std::printf("%6u KiB %10u", size_bytes / 1024, count);
  for (const double each : {ms, time(GatherMode::kRaise), baseline_ms}) PrintRate(count, each);
  std::printf(" %8.2f\n", baseline_ms / ms);
}

void TimeAll() {
  std::printf("G lookups/s of 4-byte rows, with random indices made in registers\n%10s %-13s",
              "table", "placement");
  for (const char* column : {"ForEach", "Launch", "per-bank", "per-sm", "split", "cluster",
                             "device", "ldg", "texture", "constant", "block", "by hand", "ratio"}) {
    std::printf(" %8s", column);
  }
  std::printf("\n");
  for (const uint32_t kib : {1, 4, 16, 64, 192, 256, 288, 320, 384, 768, 1536, 3072, 24576})
    TimeInRegisters(kib * kKiB);

  std::printf("\nMicroseconds for a short launch\n%10s %10s %8s %8s %8s\n", "table", "lookups",
              "ForEach", "ldg", "ratio");
  for (const uint32_t kib : {1, 192, 768}) {
    for (const uint32_t log2 : {16, 20, 22, 24, 26}) TimeShortLaunch(kib * kKiB, 1 << log2);
  }

  std::printf("\nG lookups/s of Gather\n%10s %10s %8s %8s %8s %8s\n", "table", "lookups", "clip",
              "raise", "baseline", "ratio");
  for (const uint32_t kib : {64, 384, 768, 1536, 3072, 24576}) TimeGather(kib * kKiB, 1 << 26);
  for (const uint32_t log2 : {20, 22, 24}) TimeGather(768 * kKiB, 1 << log2);
}

}  // namespace
}  // namespace lutd::examples

int main() { return lutd::examples::Run(lutd::examples::TimeAll); }
