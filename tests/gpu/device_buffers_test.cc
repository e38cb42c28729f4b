// Large lookups on device buffers are streamed or routed, and give the same results.
#include "tests/support/device_buffers.h"

#include <array>
#include <atomic>
#include <cmath>
#include <cstring>
#include <future>
#include <memory>
#include <thread>
#include <vector>

#include "lutd/detail/gather/exchange.h"
#include "server/engine/dispatch/resolve.h"
#include "tests/gpu/device_test.h"
#include "tests/support/reference.h"
#include "tests/support/reference_math.h"

namespace lutd::test {
namespace {

template <class T>
void Set(Tensor& tensor, uint64_t i, T value) {
  std::memcpy(&tensor.bytes[i * SizeOf(tensor.spec.dtype)], &value, SizeOf(tensor.spec.dtype));
}

class DeviceBuffersTest : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!IsSkipped()) buffers_ = std::make_unique<DeviceBuffers>(*backend_, 128 * kMiB);
  }

  // A table for one SM, for each span, for the chip and L2 together, and for L2 alone.
  std::vector<uint64_t> TableSizes() const {
    std::vector<uint64_t> sizes;
    for (uint32_t log2 = 0; log2 <= chip().blocks.size() + 1; ++log2) {
      sizes.push_back((uint64_t{chip().table_bytes_per_block} - detail::kExchangeExtraBytes)
                      << log2);
    }
    return sizes;
  }

  // Enough for every copy to take part, and not a multiple of anything.
  uint64_t Many(uint64_t row_bytes) {
    const uint64_t bytes = (GetParam().is_gpu ? 4 : 1) * kMiB * std::min(row_bytes, 4UL);
    return std::max(bytes / row_bytes, 4400 * kKiB / std::max(row_bytes, 8UL)) +
           random_.Below(5000);
  }

  void ExpectGatherInPlace(const Tensor& indices, GatherMode mode = GatherMode::kRaise) {
    const auto reply = buffers_->Run(*engine_, GatherRequest{"t", indices.view(), mode},
                                     indices.spec.elements() * table_.spec.row_bytes());
    ExpectGathered(reply.ok() ? absl::StatusOr<Tensor>(reply->result) : reply.status(), indices,
                   mode);
  }

  // Compares with the same lookup from host memory, which other tests compare with the reference.
  void ExpectSameAsStaged(const LookupRequest& request) {
    const engine::Reply staged = Must(LookUp(*engine_, request));
    const TensorView& expected = staged.results[0];
    const Tensor actual = Must(buffers_->Run(*engine_, request, expected.bytes.size())).result;
    EXPECT_TRUE(Same(actual, expected)) << "table " << ToString(table_.spec);
  }

  std::unique_ptr<DeviceBuffers> buffers_;
};

TEST_P(DeviceBuffersTest, GathersRowsOfEverySizeFromEveryPlace) {
  for (const uint64_t row_bytes : {1, 2, 3, 4, 6, 8, 12, 16, 24, 256, 2047, 32'768}) {
    for (const uint64_t table_bytes : TableSizes()) {
      if (SkipsCase()) continue;
      Put(random_.Table(table_bytes / row_bytes, row_bytes));
      const Counters before = engine_->Status().counters;
      const uint64_t count = row_bytes < 1000 ? Many(row_bytes) : 5 * kMiB / row_bytes;
      const DType type = random_.OneIn(4) ? DType::kInt64 : DType::kInt32;
      ExpectGatherInPlace(random_.Indices(type, count, table_bytes / row_bytes));

      const Placement placement = engine_->List().tables[0].residency.placement;
      auto counter = &Counters::lookups_split;
      if (placement == Placement::kPerSm) counter = &Counters::lookups_per_sm;
      if (placement == Placement::kDeviceMemory) counter = &Counters::lookups_device_memory;
      EXPECT_EQ(engine_->Status().counters.*counter - before.*counter, count);
    }
  }
}

TEST_P(DeviceBuffersTest, GathersWithEveryIndexType) {
  for (const uint64_t row_bytes : {1, 2, 4, 8, 12, 16}) {
    for (const uint64_t rows : {200UL, TableSizes()[1] / row_bytes}) {
      Put(random_.Table(rows, row_bytes));
      for (const DType type : {DType::kInt8, DType::kUint16, DType::kUint32, DType::kUint64}) {
        if (SkipsCase()) continue;
        const uint64_t count = 2200 * kKiB / SizeOf(type) + random_.Below(5000);
        ExpectGatherInPlace(random_.Indices(type, count, rows));
      }
    }
  }
}

TEST_P(DeviceBuffersTest, GathersOutliersInEveryMode) {
  for (const uint64_t row_bytes : {1, 4, 12, 16}) {
    for (const uint64_t table_bytes : {TableSizes()[0], TableSizes()[2]}) {
      const uint64_t rows = table_bytes / row_bytes;
      Put(random_.Table(rows, row_bytes));
      for (const GatherMode mode : kModes) {
        // A stretch of them, and a few on their own. One has a plain number in its low half.
        Tensor indices = random_.Indices(DType::kInt64, 280'000 + random_.Below(5000), rows);
        const Tensor wild = random_.WildIndices(DType::kInt64, 20'000, rows);
        std::ranges::copy(wild.bytes, &indices.bytes[8 * random_.Below(250'000)]);
        for (const int64_t index : {-1L, 1L << 32, static_cast<int64_t>(rows)}) {
          Set(indices, random_.Below(indices.spec.elements()), index);
        }
        ExpectGatherInPlace(indices, mode);
      }
    }
  }
}

TEST_P(DeviceBuffersTest, GathersHotRowsAndOthers) {
  for (const uint64_t row_bytes : {1, 4, 12, 16}) {
    for (const uint64_t hot_bytes : {10 * kKiB, largest_on_chip_bytes() / 5}) {
      const uint64_t rows = 8 * kMiB / row_bytes;
      const RowRange hot{rows / 3, rows / 3 + hot_bytes / row_bytes};
      table_ = random_.Table(rows, row_bytes);
      Must(client_->Update({PutChange{.name = "t", .table = table_.view(), .hot = hot}}));
      Tensor indices = random_.Indices(DType::kInt32, 600'000, rows);
      for (uint64_t i = 0; i < 600'000; ++i) {
        const uint64_t around = hot.first - 200 + random_.Below(hot.end - hot.first + 400);
        if (!random_.OneIn(10)) Set(indices, i, around);
      }
      ExpectGatherInPlace(indices);
    }
  }
}

// Two clients' jobs are streamed, routed or neither as the table changes under them.
TEST_P(DeviceBuffersTest, GathersUnderSwapsAndLoad) {
  const std::vector<uint64_t> sizes = TableSizes();
  const auto first = [](uint64_t generation) -> uint32_t { return generation * 0x9e3779b9; };
  const auto rows = [&](uint64_t generation) { return sizes[generation / 3 % sizes.size()] / 4; };
  const auto swap = [&](uint64_t generation) {
    const std::vector<uint32_t> table = CountingTable(first(generation), rows(generation));
    ASSERT_EQ(Must(client_->Put("t", ViewOf(table))).generation, generation);
  };
  swap(1);

  std::atomic<uint64_t> replies = 0;
  const auto gather = [&](const std::stop_token& stop, uint64_t seed) {
    DeviceBuffers buffers(*backend_, 16 * kMiB);
    Random random(seed);
    for (; !stop.stop_requested(); ++replies) {
      const uint64_t count = random.OneIn(3) ? 1000 : 600'000 + random.Below(900'000);
      const Tensor indices =
          random.Indices(DType::kUint32, count, rows(engine_->List().generation));
      const InPlaceReply reply = Must(
          buffers.Run(*engine_, GatherRequest{"t", indices.view(), GatherMode::kWrap}, 4 * count));
      EXPECT_TRUE(IsFromCountingTable(reply.result, indices, first(reply.generation),
                                      rows(reply.generation)));
    }
  };
  const std::array clients = {std::jthread(gather, 1), std::jthread(gather, 2)};
  for (uint64_t generation = 2; generation < (GetParam().is_gpu ? 300U : 25U); ++generation) {
    swap(generation);
    while (replies < generation) std::this_thread::yield();
  }
}

// In a routed gather, an SM takes only so many indices from each other SM in a round.
TEST_P(DeviceBuffersTest, GathersIndicesThatCrowdOneSm) {
  for (const uint64_t row_bytes : {2, 4, 16}) {
    for (const uint64_t table_bytes : TableSizes()) {
      if (SkipsCase()) continue;
      const uint64_t rows = table_bytes / row_bytes;
      Put(random_.Table(rows, row_bytes));
      Tensor indices = random_.Indices(DType::kUint32, 600'000, rows);
      for (uint64_t i = 0; i < 400'000; ++i) {
        Set(indices, i, i < 200'000 ? i / 1000 * 131 % rows : random_.Size(rows - 1));
      }
      ExpectGatherInPlace(indices);
    }
  }
}

TEST_P(DeviceBuffersTest, PoolsAsAClientWould) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16, DType::kFloat32}) {
    for (const uint64_t width : {1, 3, 8, 40}) {
      if (SkipsCase()) continue;
      const uint64_t rows = random_.Pick(TableSizes()) / (width * SizeOf(dtype));
      Put(RandomNumbers(random_, {dtype, {rows, width}}, -2, 2));
      std::vector<int32_t> offsets(10'000);
      uint64_t count = 0;
      for (int32_t& offset : offsets) {
        offset = static_cast<int32_t>(count);
        count += random_.OneIn(100) ? 384 : random_.Size(50);
      }
      Tensor indices = random_.Indices(random_.Pick(kIndexTypes), count, rows);
      const Tensor weights = RandomNumbers(random_, {dtype, {count}}, -1, 1);
      PoolRequest pool{"t", indices.view(), ViewOf(offsets), weights.view()};
      const Tensor sums = Must(buffers_->Run(*engine_, pool, offsets.size() * width * 4)).result;
      EXPECT_TRUE(Close(sums, ReferencePool(table_, pool)));

      indices = random_.Indices(DType::kInt32, 160'000, rows);
      indices.spec.shape = {10'000, 16};
      const Tensor square_weights = RandomNumbers(random_, {dtype, indices.spec.shape}, -1, 1);
      pool = {.table = "t", .indices = indices.view(), .weights = square_weights.view()};
      EXPECT_TRUE(Close(Must(buffers_->Run(*engine_, pool, 10'000 * width * 4)).result,
                        ReferencePool(table_, pool)));

      for (int i = 0; i < 3000; ++i) Set(indices, random_.Below(160'000), -1);
      pool = {.table = "t", .indices = indices.view(), .reduce = Reduce::kMean};
      pool.skip_negative = true;
      ExpectSameAsStaged(pool);

      Set(indices, 99'999, rows);
      Set(indices, 77'777, rows);
      EXPECT_TRUE(Fails(buffers_->Run(*engine_, pool, 10'000 * width * 4), kOutOfRange,
                        "index " + std::to_string(rows) + " at position 77777 "));
    }
  }
}

// From one SM and without weights, a thread takes two vectors of a row of whole lines.
TEST_P(DeviceBuffersTest, PoolsWideRowsFromOneSm) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16, DType::kFloat32}) {
    for (const uint64_t row_bytes : {128, 384, 8192}) {
      if (SkipsCase()) continue;
      const uint64_t rows = TableSizes()[0] / row_bytes;
      Put(RandomNumbers(random_, {dtype, {rows, row_bytes / SizeOf(dtype)}}, -2, 2));
      ASSERT_EQ(engine_->List().tables[0].residency.placement, Placement::kPerSm);
      // Enough for a thread to take several, each of two batches.
      const uint64_t bags = (GetParam().is_gpu ? 8192 : 1600) * kKiB / row_bytes + 200;
      Tensor indices = random_.Indices(DType::kInt32, bags * 16, rows);
      indices.spec.shape = {bags, 16};
      const Tensor twos = RandomNumbers(random_, {dtype, indices.spec.shape}, 2, 2);
      ExpectSameAsStaged(
          PoolRequest{.table = "t", .indices = indices.view(), .weights = twos.view()});

      for (int i = 0; i < 20; ++i) Set(indices, random_.Below(bags * 16), -1);
      for (const Reduce reduce : {Reduce::kSum, Reduce::kMean}) {
        ExpectSameAsStaged(PoolRequest{
            .table = "t", .indices = indices.view(), .reduce = reduce, .skip_negative = true});
      }
    }
  }
}

TEST_P(DeviceBuffersTest, InterpolatesAsAClientWould) {
  const std::vector<Shape> shapes = {
      {1000},       {70'000, 3},     {1, 1},         {300, 200, 1},  {20, 1, 5},  {9, 9, 9, 3},
      {5, 6, 7, 1}, {33, 33, 33, 3}, {700, 900, 2},  {4, 4, 4, 100}, {30, 31, 2}, {9, 9, 9, 4},
      {200'001},    {701, 903, 1},   {90'001, 1, 1}, {61, 62, 63, 1}};
  for (const Shape& shape : shapes) {
    if (SkipsCase()) continue;
    const uint64_t rank = std::max<uint64_t>(shape.size() - 1, 1);
    Put(RandomNumbers(random_, {DType::kFloat32, shape}, -300, 300),
        {.axes = std::vector(rank, Axis{Range{-3, 101.5}}), .outside = Outside::kClamp});
    const uint64_t channels = shape.size() == 1 ? 1 : shape.back();
    const uint64_t count = 2200 * kKiB / std::max(4 * rank, 2 * channels) + random_.Below(5000);
    Tensor points = RandomNumbers(random_, {DType::kFloat32, {count, rank}}, -20, 125);
    for (const float odd : {INFINITY, -INFINITY, NAN, 1e30F, -3.0F, 101.5F}) {
      for (int i = 0; i < 10; ++i) Set(points, random_.Below(count * rank), odd);
    }
    for (const InterpMethod method : {InterpMethod::kLinear, InterpMethod::kTetrahedral}) {
      InterpRequest interp{"t", points.view(), method};
      if (random_.OneIn(2)) interp.outside = Outside::kNan;
      ExpectSameAsStaged(interp);
    }
  }
}

// Cells straddle both ends of the window. The host's few blocks also take the longest runs.
TEST_P(DeviceBuffersTest, PoolsAndInterpolatesAcrossHotRows) {
  table_ = RandomNumbers(random_, {DType::kFloat32, {6000, 353}}, -2, 2);
  const Tensor points = RandomNumbers(random_, {DType::kFloat32, {2'200'001, 2}}, 0, 1);
  for (const RowRange hot : {RowRange{2001, 2020}, RowRange{1003, 1500}}) {
    const Grid grid{std::vector(2, Axis{Range{0, 1}})};
    Must(client_->Update(
        {PutChange{.name = "t", .table = table_.view(), .grid = grid, .hot = hot}}));
    ASSERT_EQ(engine_->List().tables[0].residency.placement, Placement::kSplit);
    ExpectSameAsStaged(InterpRequest{"t", points.view()});
  }

  table_.spec.shape = {176'500, 12};
  Must(client_->Update(
      {PutChange{.name = "t", .table = table_.view(), .hot = {7001, 20'000}, .drop_grid = true}}));
  Tensor indices = random_.Indices(DType::kInt32, 320'000, 30'000);
  indices.spec.shape = {20'000, 16};
  ExpectSameAsStaged(PoolRequest{"t", indices.view()});
}

TEST_P(DeviceBuffersTest, RefusesBuffersThatDoNotFit) {
  Put(random_.Table(10, 4));
  alignas(engine::kBufferAlignmentBytes) std::array<std::byte, 64> bytes{};
  const auto run = [&](size_t input_at, uint64_t count, size_t output_at, size_t output_bytes) {
    const TensorView indices{{DType::kUint8, {count}}, {bytes.data() + input_at, count}};
    const engine::LookupSpec lookup(GatherRequest{"t", indices}, engine::Memory::kMapped,
                                    std::span(bytes).subspan(output_at, output_bytes));
    return engine_->Lookup({&lookup, 1});
  };
  EXPECT_TRUE(Fails(run(4, 4, 16, 16), kInvalidArgument, "multiple of 16"));
  EXPECT_TRUE(Fails(run(0, 4, 20, 16), kInvalidArgument, "multiple of 16"));
  EXPECT_TRUE(Fails(run(0, 5, 16, 20), kResourceExhausted, "an output of 20"));
  EXPECT_TRUE(Fails(run(0, engine::kMaxJobItems + 1, 16, 16), kResourceExhausted));
}

// The small requests' counter shows that they were served on chip.
TEST_P(DeviceBuffersTest, ServesSmallRequestsOnChipDuringALargeJob) {
  const uint64_t count = GetParam().is_gpu ? 1 << 30 : 1 << 24;
  backend::DeviceMemory large;
  ASSERT_FALSE(backend_->AllocateDevice(2 * count, large));
  const Tensor some = random_.Indices(DType::kUint8, 16 * kMiB, 256);
  for (uint64_t at = 0; at < count; at += some.bytes.size()) {
    ASSERT_FALSE(backend_->Upload(large.get() + at, some.bytes));
  }
  const std::array job = {
      engine::LookupSpec{GatherRequest{"t", {{DType::kUint8, {count}}, {large.get(), count}}},
                         engine::Memory::kDevice,
                         {large.get() + count, count}}};

  for (const uint64_t rows : {TableSizes()[0], TableSizes()[chip().blocks.size() - 1]}) {
    Put(random_.Table(rows, 1));
    const auto total = [&] {
      const Counters counters = engine_->Status().counters;
      return counters.lookups_per_sm + counters.lookups_cluster + counters.lookups_split;
    };
    // A request that is sent after the job has begun comes back before it has ended. This thread
    // may miss a job altogether, so there are several.
    const Tensor indices = random_.Indices(DType::kInt32, 1, rows);
    const Tensor expected = ReferenceGather(table_, indices).rows;
    bool overtook = false;
    for (int attempt = 0; attempt < 20 && !overtook; ++attempt) {
      const uint64_t start = total();
      auto done = std::async(std::launch::async, [&] { Must(engine_->Lookup(job)); });
      while (total() == start) std::this_thread::yield();
      const engine::Reply reply = Must(LookUp(*engine_, GatherRequest{"t", indices.view()}));
      overtook = total() - start < count;
      EXPECT_TRUE(Same(reply.results[0], expected));
      done.get();
      EXPECT_EQ(total() - start, count + 1);
    }
    EXPECT_TRUE(overtook) << rows << " rows";
  }
  EXPECT_EQ(engine_->Status().counters.lookups_device_memory, 0);
}

INSTANTIATE_TEST_SUITE_P(, DeviceBuffersTest, testing::ValuesIn(kDeviceKinds),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lutd::test
