// The fastest way to serve a small gather without a resident kernel: launch one on mapped memory,
// and spin on a flag that it sets. It neither copies nor checks the indices.
#pragma once

#include <cstdint>
#include <span>

#include "tests/bench/gpu.h"

namespace lutd::bench {

// Throws if CUDA fails.
class LaunchBaseline {
 public:
  // `count` is a multiple of 4.
  LaunchBaseline(std::span<const uint32_t> table, uint32_t count);

  std::span<uint32_t> indices() const { return {Words(mapped_.get()) + kFlagWords, count_}; }
  std::span<uint32_t> rows() const { return {indices().data() + count_, count_}; }

  void Gather(uint32_t threads_per_block);

 private:
  static constexpr uint32_t kFlagWords = 32;

  static uint32_t* Words(void* memory) { return static_cast<uint32_t*>(memory); }

  uint32_t count_;
  uint32_t sequence_ = 0;
  detail::Stream stream_;
  detail::PinnedMemory mapped_;  // The flag, the indices, the rows.
  detail::DeviceBuffer device_;  // A count of finished blocks, the table.
};

}  // namespace lutd::bench
