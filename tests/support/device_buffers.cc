#include "tests/support/device_buffers.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/macros.h"
#include "common/sizes.h"

namespace lutd::test {
namespace {

constexpr std::byte kPoison{0xa5};
constexpr uint64_t kGuardBytes = 128 * kKiB;

}  // namespace

DeviceBuffers::DeviceBuffers(backend::Backend& backend, uint64_t capacity_bytes)
    : backend_(backend), capacity_bytes_(capacity_bytes + kGuardBytes) {
  LUTD_CHECK(!backend.AllocateDevice(capacity_bytes_, memory_));
  LUTD_CHECK(memory_ != nullptr);
}

// Buffers are packed as tightly as the engine allows.
std::span<std::byte> DeviceBuffers::Upload(std::span<const std::byte> bytes) {
  std::byte* const start = memory_.get() + used_bytes_;
  used_bytes_ += engine::PaddedSize(bytes.size());
  LUTD_CHECK(used_bytes_ <= capacity_bytes_);
  LUTD_CHECK(!backend_.Upload(start, bytes));
  return {start, bytes.size()};
}

absl::StatusOr<InPlaceReply> DeviceBuffers::Run(engine::Engine& engine, LookupRequest lookup,
                                                uint64_t result_bytes,
                                                const Consistency& consistency) {
  used_bytes_ = 0;
  const auto move = [this](TensorView& input) { input.bytes = Upload(input.bytes); };
  if (auto* gather = std::get_if<GatherRequest>(&lookup)) move(gather->indices);
  if (auto* interp = std::get_if<InterpRequest>(&lookup)) move(interp->points);
  if (auto* find = std::get_if<FindRequest>(&lookup)) move(find->keys);
  if (auto* pool = std::get_if<PoolRequest>(&lookup)) {
    move(pool->indices);
    if (pool->weights) move(*pool->weights);
  }
  std::vector<std::byte> bytes(engine::PaddedSize(result_bytes) + kGuardBytes, kPoison);
  const std::span<std::byte> output = Upload(bytes).first(engine::PaddedSize(result_bytes));

  const absl::StatusOr<engine::Reply> reply = engine.Lookup(
      std::array{engine::LookupSpec{lookup, engine::Memory::kDevice, output}}, consistency);
  LUTD_CHECK(!backend_.Download(bytes, output.data()));
  EXPECT_EQ(std::ranges::count(std::span(bytes).last(kGuardBytes), kPoison), kGuardBytes);
  if (!reply.ok()) return reply.status();
  bytes.resize(reply->results[0].bytes.size());
  return InPlaceReply{reply->generation, {reply->results[0].spec, std::move(bytes)}};
}

}  // namespace lutd::test
