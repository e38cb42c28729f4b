#include <array>
#include <vector>

#include "tests/bench/gpu.h"
#include "tests/bench/key_baselines.h"

namespace lutd::bench {
namespace {

constexpr uint32_t kThreads = 256;
constexpr uint32_t kKeysPerThread = 4;

struct alignas(16) OpenSlot {
  uint64_t key = 0;
  int64_t row = -1;  // Negative if the slot is empty.
};

// Spreads any numbers evenly over those below `count`.
constexpr uint32_t Scatter(uint64_t number, uint32_t count) {
  number *= 0x9e37'79b9'7f4a'7c15;
  number = (number ^ number >> 32) * 0xbf58'476d'1ce4'e5b9;
  return (number >> 32) * count >> 32;
}

template <class T>
detail::DeviceBuffer Upload(std::span<const T> values) {
  detail::DeviceBuffer buffer = detail::AllocateBuffer(values.size_bytes());
  ThrowIfError(cudaMemcpy(buffer.get(), values.data(), values.size_bytes(), cudaMemcpyDefault));
  return buffer;
}

template <class T>
T* As(const detail::DeviceBuffer& buffer) {
  return reinterpret_cast<T*>(buffer.get());
}

__device__ uint32_t OwnNumber() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void DrawKernel(const uint64_t* all, uint32_t count, uint64_t* queries) {
  queries[OwnNumber()] = all[Scatter(OwnNumber(), count)];
}

__global__ void CheckKernel(const int32_t* results, uint32_t present, uint32_t all,
                            uint32_t* wrong) {
  const uint32_t drawn = Scatter(OwnNumber(), all);
  if (results[OwnNumber()] != (drawn < present ? static_cast<int32_t>(drawn) : -1)) *wrong = 1;
}

// The first probes of a thread's keys are in flight together.
__global__ void ProbeKernel(const ulonglong2* __restrict__ slots, uint32_t size,
                            const ulonglong2* queries, int4* results) {
  const ulonglong2 first = __ldcs(queries + size_t{2} * OwnNumber());
  const ulonglong2 second = __ldcs(queries + size_t{2} * OwnNumber() + 1);
  const std::array<uint64_t, kKeysPerThread> keys = {first.x, first.y, second.x, second.y};
  std::array<uint32_t, kKeysPerThread> places;
  std::array<ulonglong2, kKeysPerThread> seen;
#pragma unroll
  for (uint32_t i = 0; i < kKeysPerThread; ++i) {
    places[i] = Scatter(keys[i], size);
    seen[i] = __ldg(slots + places[i]);
  }
  std::array<int32_t, kKeysPerThread> rows;
#pragma unroll
  for (uint32_t i = 0; i < kKeysPerThread; ++i) {
    while (static_cast<int32_t>(seen[i].y) >= 0 && seen[i].x != keys[i]) {
      places[i] = places[i] + 1 == size ? 0 : places[i] + 1;
      seen[i] = __ldg(slots + places[i]);
    }
    rows[i] = static_cast<int32_t>(seen[i].y);
  }
  __stcs(results + OwnNumber(), {rows[0], rows[1], rows[2], rows[3]});
}

}  // namespace

Queries MakeQueries(std::span<const uint64_t> all, uint32_t present) {
  Queries queries{detail::AllocateBuffer(kQueries * sizeof(uint64_t)),
                  detail::AllocateBuffer(kQueries * sizeof(int32_t)), present,
                  static_cast<uint32_t>(all.size())};
  const detail::DeviceBuffer on_device = Upload(all);
  DrawKernel<<<kQueries / kThreads, kThreads>>>(As<uint64_t>(on_device), queries.all,
                                                As<uint64_t>(queries.keys));
  Finish();
  return queries;
}

void PoisonResults(const Queries& queries) {
  ThrowIfError(cudaMemset(queries.results.get(), 0xa5, kQueries * sizeof(int32_t)));
  Finish();
}

bool AreResultsRight(const Queries& queries) {
  uint32_t wrong = 0;
  const detail::DeviceBuffer flag = Upload<uint32_t>({&wrong, 1});
  CheckKernel<<<kQueries / kThreads, kThreads>>>(As<int32_t>(queries.results), queries.present,
                                                 queries.all, As<uint32_t>(flag));
  ThrowIfError(cudaMemcpy(&wrong, flag.get(), sizeof wrong, cudaMemcpyDefault));
  return wrong == 0;
}

OpenTable::OpenTable(std::span<const uint64_t> keys, uint32_t spread)
    : size_(keys.size() * spread) {
  std::vector<OpenSlot> slots(size_);
  for (uint32_t row = 0; row < keys.size(); ++row) {
    uint32_t place = Scatter(keys[row], size_);
    while (slots[place].row >= 0) place = (place + 1) % size_;
    slots[place] = {keys[row], row};
  }
  slots_ = Upload<OpenSlot>(slots);
}

void OpenTable::Find(const Queries& queries, uint32_t threads) const {
  ProbeKernel<<<kQueries / kKeysPerThread / threads, threads>>>(
      As<ulonglong2>(slots_), size_, As<ulonglong2>(queries.keys), As<int4>(queries.results));
  Finish();
}

}  // namespace lutd::bench
