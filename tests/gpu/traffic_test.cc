// What is on chip follows the traffic, and no result depends on it.
#include <algorithm>
#include <chrono>
#include <ranges>
#include <string>
#include <thread>
#include <vector>

#include "tests/gpu/device_test.h"
#include "tests/support/device_buffers.h"
#include "tests/support/reference.h"
#include "tests/support/reference_math.h"

namespace lutd::test {
namespace {

using namespace std::chrono_literals;

class TrafficTest : public DeviceTest {
 protected:
  // Tables "0", "1" and so on, of 4-byte rows, which each fill so many SMs.
  void PutMany(uint32_t count, uint32_t span) {
    rows_ = (chip().table_bytes_per_block - detail::kExchangeExtraBytes) * span / 4;
    std::vector<TableChange> changes;
    tables_.reserve(count);
    for (uint32_t i = 0; i < count; ++i) {
      tables_.push_back(random_.Table(rows_, 4));
      changes.emplace_back(PutChange{std::to_string(i), tables_.back().view()});
    }
    Must(client_->Update(changes));
  }

  void Use(uint32_t table) {
    const Tensor indices = random_.Indices(DType::kInt32, 40'000, rows_);
    const GatherRequest gather{std::to_string(table), indices.view()};
    EXPECT_TRUE(Same(Must(ResultOf(LookUp(*engine_, gather))),
                     ReferenceGather(tables_[table], indices).rows));
  }

  void UseInPlace(DeviceBuffers& buffers, uint32_t table, const Tensor& indices) const {
    const GatherRequest gather{std::to_string(table), indices.view()};
    EXPECT_TRUE(Same(Must(buffers.Run(*engine_, gather, 4 * indices.spec.elements())).result,
                     ReferenceGather(tables_[table], indices).rows));
  }

  uint32_t SmsOf(uint32_t table) const {
    const Residency residency = CurrentVersion(*engine_, std::to_string(table))->residency();
    return residency.copies * residency.sms_per_copy;
  }
  uint32_t sms() const { return engine_->Status().sms; }
  Counters counters() const { return engine_->Status().counters; }

  uint64_t rows_ = 0;
  std::vector<Tensor> tables_;
};

TEST_P(TrafficTest, GivesTheChipToWhicheverTableIsBusy) {
  PutMany(chip().blocks[0] + 4, 1);
  for (const uint32_t busy : {9, 2}) {
    EXPECT_LE(SmsOf(busy), 1);
    EXPECT_TRUE(Eventually([&] {
      for (int i = 0; i < 10; ++i) Use(busy);
      return SmsOf(busy) > sms() / 2;
    }));
  }
  // A swap keeps the table's place, and its count.
  const uint64_t lookups = Must(Must(engine_->Read())->Find("2"))->activity->lookups();
  Must(client_->Put("2", (tables_[2] = random_.Table(rows_, 4)).view()));
  EXPECT_GT(SmsOf(2), sms() / 2);
  Use(2);
  EXPECT_EQ(Must(Must(engine_->Read())->Find("2"))->activity->lookups(), lookups + 40'000);
}

TEST_P(TrafficTest, GivesEveryTableItsCopyBackAfterABurst) {
  PutMany(12, 1);
  EXPECT_TRUE(Eventually([&] {
    Use(0);
    return SmsOf(0) > sms() / 2;
  }));
  // The busy table leaves a new one a place.
  Use(0);
  Must(client_->Put("12", tables_[0].view()));
  EXPECT_GT(SmsOf(12), 0);
  EXPECT_TRUE(Eventually([&] {
    for (uint32_t table = 0; table < 12; ++table) Use(table);
    return std::ranges::all_of(std::views::iota(0, 12), [&](int any) { return SmsOf(any) != 0; });
  }));
}

TEST_P(TrafficTest, LoadsNothingUnderASteadyMix) {
  PutMany(4, 1);
  const Counters before = counters();
  for (const auto end = std::chrono::steady_clock::now() + 1s;
       std::chrono::steady_clock::now() < end;) {
    for (uint32_t table = 0; table < 4; ++table) Use(table);
  }
  EXPECT_EQ(counters().on_chip_loads, before.on_chip_loads);
  EXPECT_EQ(counters().kernel_launches, before.kernel_launches);
}

TEST_P(TrafficTest, RunsALargeLookupAlsoOnSmsThatLackItsTable) {
  DeviceBuffers buffers(*backend_, 64 * kMiB);
  PutMany(8, 1);
  const uint64_t count = GetParam().is_gpu ? 1 << 22 : 1 << 20;
  UseInPlace(buffers, 5, random_.Indices(DType::kInt32, count, rows_));
  EXPECT_EQ(counters().lookups_per_sm + counters().lookups_device_memory, count);
  // One CPU thread may do it all before another has woken.
  if (GetParam().is_gpu) {
    EXPECT_GT(counters().lookups_device_memory, 0);
  }
}

TEST_P(TrafficTest, LoadsAColdTableForAHugeLookup) {
  if (kSanitizerSlowdown > 1) GTEST_SKIP() << "too slow";
  constexpr uint64_t kCount = 18 << 20;
  DeviceBuffers buffers(*backend_, 6 * kCount);
  PutMany(8, 1);
  const Tensor indices = random_.Indices(DType::kUint8, kCount, 256);
  for (const uint32_t table : {3, 6}) {
    UseInPlace(buffers, table, indices);
    EXPECT_EQ(SmsOf(table), sms());
  }
  EXPECT_EQ(counters().lookups_per_sm, 2 * kCount);
}

// Each of these lookups has the placer sample its table, which must not hide them from its ticks.
TEST_P(TrafficTest, GivesABusyTableTheRestOfTheChipUnderHugeLookups) {
  if (kSanitizerSlowdown > 1) GTEST_SKIP() << "too slow";
  constexpr uint64_t kCount = 17 << 20;
  backend::DeviceMemory memory;
  ASSERT_FALSE(backend_->AllocateDevice(5 * kCount, memory));
  PutMany(2, 1);
  const TensorView indices{{DType::kUint8, {kCount}}, {memory.get(), kCount}};
  ASSERT_FALSE(backend_->Upload(memory.get(), std::vector<std::byte>(kCount)));
  const engine::LookupSpec huge(GatherRequest{"0", indices}, engine::Memory::kDevice,
                                {memory.get() + kCount, 4 * kCount});
  Use(0);  // So that it is not cold.
  for (const auto end = std::chrono::steady_clock::now() + 10s;
       SmsOf(0) != sms() && std::chrono::steady_clock::now() < end;) {
    Must(engine_->Lookup({&huge, 1}));
  }
  EXPECT_EQ(SmsOf(0), sms());
}

TEST_P(TrafficTest, TriesEachWayOfServingLargeLookupsWithTheSameResult) {
  if (!GetParam().is_gpu) GTEST_SKIP() << "too slow";
  constexpr uint64_t kCount = 1 << 22;
  DeviceBuffers buffers(*backend_, 32 * kCount);
  const auto expect_the_same = [&](const LookupRequest& request, uint64_t result_bytes) {
    const Tensor on_chip = Must(buffers.Run(*engine_, request, result_bytes)).result;
    const uint64_t before = counters().lookups_device_memory;
    for (int i = 0; i < 10; ++i) {
      ASSERT_TRUE(Same(Must(buffers.Run(*engine_, request, result_bytes)).result, on_chip)) << i;
    }
    EXPECT_GE(counters().lookups_device_memory - before, 2 * kCount);
  };
  const Tensor rows = RandomNumbers(random_, {DType::kFloat16, {6000, 64}}, -1, 1);
  Must(client_->Put("rows", rows.view()));
  Tensor bags = random_.Indices(DType::kInt32, kCount, 6000);
  bags.spec.shape = {kCount / 32, 32};
  expect_the_same(PoolRequest{"rows", bags.view()}, 4 * kCount);

  const Tensor cube = RandomNumbers(random_, {DType::kFloat32, {33, 33, 33, 3}}, 0, 1);
  Must(client_->Put("cube", cube.view(), Grid{std::vector<Axis>(3, {Range{0, 1}})}));
  const Tensor points = RandomNumbers(random_, {DType::kFloat32, {kCount, 3}}, 0, 1);
  for (const InterpMethod method : {InterpMethod::kLinear, InterpMethod::kTetrahedral}) {
    expect_the_same(InterpRequest{"cube", points.view(), method}, 12 * kCount);
  }
}

// Alone, a gather is routed on its table's half of the chip, and streamed on the other.
TEST_P(TrafficTest, RoutesGathersOnTwoTablesAloneAndSideBySide) {
  if (chip().blocks.size() == 1) return;
  std::array buffers = {DeviceBuffers(*backend_, 32 * kMiB), DeviceBuffers(*backend_, 32 * kMiB)};
  PutMany(2, 2);
  constexpr uint64_t kCount = 2'000'003;
  Tensor indices = random_.Indices(DType::kInt32, kCount, rows_);
  UseInPlace(buffers[0], 0, indices);
  EXPECT_GT(counters().lookups_device_memory, 0);
  EXPECT_EQ(counters().lookups_device_memory + counters().lookups_split, kCount);
  {
    const auto gather = [&](uint32_t table) {
      for (int i = GetParam().is_gpu ? 20 : 2; i > 0; --i)
        UseInPlace(buffers[table], table, indices);
    };
    const std::array clients = {std::jthread(gather, 0), std::jthread(gather, 1)};
  }
  for (const uint64_t position : {kCount - 1, 5UL}) {
    indices.bytes[4 * position + 3] = std::byte{1};
    const auto reply = buffers[1].Run(*engine_, GatherRequest{"1", indices.view()}, 4 * kCount);
    EXPECT_TRUE(Fails(reply.status(), kOutOfRange, "position " + std::to_string(position) + " "));
  }
}

INSTANTIATE_TEST_SUITE_P(, TrafficTest, testing::ValuesIn(kDeviceKinds),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lutd::test
