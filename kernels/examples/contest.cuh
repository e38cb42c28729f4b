// Checks a body's results against the CPU's, and times it wherever its tables can live.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <vector>

#include "baselines.cuh"
#include "device_array.cuh"
#include "lutd/kernels.cuh"

namespace lutd::examples {

// Milliseconds for each baseline, or 0 where it cannot hold the table.
struct Baselines {
  // The hand-written copy per SM is what lutd automates, and no rival.
  double fastest() const {
    double best = ldg;
    for (const double time : {texture, constant, block_copy}) {
      if (time != 0) best = std::min(best, time);
    }
    return best;
  }

  double ldg = 0;
  double texture = 0;
  double constant = 0;
  double block_copy = 0;
  double by_hand = 0;
};

// A body writes one `Result` for each item.
template <class Result>
class Contest {
 public:
  using Start = std::function<void()>;

  // `expected(i)` runs on the CPU.
  template <class Expected>
  Contest(DeviceArray<Result>& results, const Expected& expected)
      : results_(results), expected_(Generate(results.size(), expected)) {}

  // The median time of the fastest of `starts`, in milliseconds. Throws if its results are wrong.
  double Time(const std::vector<Start>& starts) const {
    const Start* best = nullptr;
    double best_ms = 0;
    starts.front()();
    for (const Start& start : starts) {
      const double ms = std::min(TimeOnce(start), TimeOnce(start));
      if (best == nullptr || ms < best_ms) best = &start, best_ms = ms;
    }
    detail::ThrowIfError(cudaMemset(results_.data(), 0xa5, items() * sizeof(Result)));
    std::array<double, 7> times{};
    for (double& time : times) time = TimeOnce(*best);
    if (!results_.HasSameBytes(expected_)) throw std::runtime_error("the CPU's results differ");
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  // Constant and shared memory hold the first table, and leave the others to __ldg.
  template <class Body, class Row, class... Rows>
  Baselines TimeBaselines(const Body& body, const DeviceTable<Row>& first,
                          const DeviceTable<Rows>&... others) const {
    Baselines times;
    times.ldg = TimeCached(body, Ldg(first), Ldg(others)...);
    [&](const auto&... textures) {
      times.texture = TimeCached(body, textures...);
      (cudaDestroyTextureObject(textures.texture), ...);
    }(Texture(first), Texture(others)...);
    const size_t size_bytes = first.size() * sizeof(Row);
    if (size_bytes <= kConstantBytes) {
      times.constant = TimeCached(body, Constant(first), Ldg(others)...);
    }
    if (size_bytes <= detail::Attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)) {
      TimeCopies(times, body, BlockCopy(first), Ldg(others)...);
    }
    return times;
  }

  template <class Body, class... Homes>
  double TimeCached(const Body& body, const Homes&... homes) const {
    std::vector<Start> starts;
    for (const size_t threads : {128, 256, 512}) {
      Add(starts, ItemPerThread<Body, Homes...>, detail::CeilDiv(items(), threads), threads, 0,
          items(), body, homes...);
    }
    for (const size_t threads : {256, 1024}) {
      const size_t run = 4 * threads;
      Add(starts, RunPerBlock<Body, Homes...>, detail::CeilDiv(items(), run), threads, 0, items(),
          run, body, homes...);
    }
    return Time(starts);
  }

  size_t items() const { return results_.size(); }

 private:
  static double TimeOnce(const Start& start) {
    std::array<cudaEvent_t, 2> events{};
    for (cudaEvent_t& event : events) detail::ThrowIfError(cudaEventCreate(&event));
    detail::ThrowIfError(cudaEventRecord(events[0]));
    start();
    detail::ThrowIfError(cudaGetLastError());
    detail::ThrowIfError(cudaEventRecord(events[1]));
    detail::ThrowIfError(cudaEventSynchronize(events[1]));
    float ms = 0;
    detail::ThrowIfError(cudaEventElapsedTime(&ms, events[0], events[1]));
    for (cudaEvent_t event : events) cudaEventDestroy(event);
    return ms;
  }

  template <class... Params, class... Args>
  static void Add(std::vector<Start>& starts, void (*kernel)(Params...), uint32_t blocks,
                  uint32_t threads, uint32_t shared_bytes, const Args&... args) {
    cudaFuncAttributes attributes{};
    detail::ThrowIfError(cudaFuncGetAttributes(&attributes, kernel));
    detail::ThrowIfError(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                              static_cast<int>(shared_bytes)));
    threads = std::min<uint32_t>(threads, attributes.maxThreadsPerBlock);
    starts.emplace_back([=] { kernel<<<blocks, threads, shared_bytes>>>(args...); });
  }

  template <class Body, class Row, class... Homes>
  void TimeCopies(Baselines& times, const Body& body, const BlockCopy<Row>& copy,
                  const Homes&... homes) const {
    const auto add = [&](std::vector<Start>& starts, size_t blocks, uint32_t threads, size_t run) {
      Add(starts, RunPerBlock<Body, BlockCopy<Row>, Homes...>, blocks, threads, copy.shared_bytes(),
          items(), run, body, copy, homes...);
    };
    // Blocks that live longer spend less on their copies, but share the work out less evenly.
    std::vector<Start> per_block;
    for (const size_t run : {256, 1024, 4096, 16384})
      add(per_block, detail::CeilDiv(items(), run), 256, run);
    for (const size_t run : {4096, 16384}) add(per_block, detail::CeilDiv(items(), run), 1024, run);
    times.block_copy = Time(per_block);

    std::vector<Start> per_sm;
    for (const uint32_t threads : {512, 1024}) {
      add(per_sm, detail::Attribute(cudaDevAttrMultiProcessorCount), threads, threads);
    }
    times.by_hand = Time(per_sm);
  }

  DeviceArray<Result>& results_;
  DeviceArray<Result> expected_;
};

inline const char* NameOf(TablePlacement placement) {
  constexpr std::array kNames = {"auto", "per-bank", "per-sm", "split", "cluster", "device-memory"};
  return kNames.at(static_cast<size_t>(placement));
}

// The end of each example. Prints a table of times, and throws if any result is wrong.
template <class Result, class Expected, class Body, class... Rows>
void CheckAndTime(DeviceArray<Result>& results, const Expected& expected, const Body& body,
                  const DeviceTable<Rows>&... tables) {
  const Contest contest(results, expected);
  const auto start = [&] { return ForEach(results.size(), body, tables...); };
  std::printf("placement:");
  for (const PlacedTable& table : start()) std::printf(" %s", NameOf(table.placement));

  const double ms = contest.Time({start});
  const Baselines baselines = contest.TimeBaselines(body, tables...);
  const auto print = [&](const char* name, double other_ms) {
    if (other_ms != 0) std::printf("%-16s %8.3f %8.2f\n", name, other_ms, other_ms / ms);
  };
  std::printf("\n%-16s %8s %8s\n", "", "ms", "/ lutd");
  print("lutd", ms);
  print("ldg", baselines.ldg);
  print("texture", baselines.texture);
  print("constant", baselines.constant);
  print("block-copy", baselines.block_copy);
  print("per-sm by hand", baselines.by_hand);
  std::printf("All results equal the CPU's.\n");
}

// Gives an example's exit status: 1 if it throws, and with no GPU 77, which CTest takes as skipped.
template <class Example>
int Run(const Example& example) {
  int devices = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&devices); error != cudaSuccess) {
    std::fprintf(stderr, "no GPU: %s\n", cudaGetErrorString(error));
    return 77;
  }
  try {
    example();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace lutd::examples
