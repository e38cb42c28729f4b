// Gathers give the reference's rows, whatever the shapes and wherever the table is.
#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "lutd/detail/gather/routed_gather.h"
#include "lutd/limits.h"
#include "lutd/npy.h"
#include "tests/gpu/device_test.h"
#include "tests/support/reference.h"

namespace lutd::test {
namespace {

constexpr std::array<uint64_t, 9> kRowBytes = {1, 2, 3, 4, 8, 12, 16, 100, 4096};

TEST_P(DeviceTest, GathersOnBothSidesOfEachPlacementBoundary) {
  for (const uint64_t row_bytes : kRowBytes) {
    for (uint32_t log2 = 0; log2 < chip().blocks.size(); ++log2) {
      const auto fitting = [&](uint32_t span_log2) {
        const uint32_t kept =
            span_log2 != 0 && detail::CanRoute(row_bytes) ? detail::kExchangeExtraBytes : 0;
        return (uint64_t{chip().table_bytes_per_block - kept} << span_log2) / row_bytes;
      };
      for (const uint64_t rows : {fitting(log2), fitting(log2) + 1}) {
        Put(random_.Table(rows, row_bytes));
        const Residency residency = Must(client_->List()).tables[0].residency;
        const uint32_t span_log2 = log2 + rows - fitting(log2);
        EXPECT_EQ(residency.rows.end == rows, span_log2 < chip().blocks.size());
        if (residency.rows.end == rows) {
          EXPECT_EQ(residency.sms_per_copy, 1U << span_log2);
        }
        ExpectGather(random_.Indices(DType::kUint32, 3, rows));
        ExpectGather(random_.Indices(DType::kInt32, std::min(2 * rows, 200'000UL), rows));
      }
    }
  }
}

TEST_P(DeviceTest, GathersFromOneRowTo256MiB) {
  const Tensor large = random_.Table(256 * kMiB / kSanitizerSlowdown, 1);
  for (const uint64_t row_bytes : kRowBytes) {
    Put(random_.Table(1, row_bytes));
    ExpectGather(random_.Indices(DType::kInt64, 1000, 1));

    const uint64_t rows = large.bytes.size() / row_bytes;
    const auto bytes = std::span(large.bytes).first(rows * row_bytes);
    Put({{DType::kUint8, {rows, row_bytes}}, {bytes.begin(), bytes.end()}});
    ExpectGather(random_.Indices(DType::kInt64, 10'000, rows));
  }
  EXPECT_TRUE(Same(Must(client_->Get("t")).tensor, table_));
}

TEST_P(DeviceTest, GathersAnyNumberOfIndices) {
  for (const uint64_t row_bytes : kRowBytes) {
    Put(random_.Table(largest_on_chip_bytes() / 3 / row_bytes, row_bytes));
    for (const uint64_t count : {0, 1, 2, 15, 16, 17, 511, 1024, 1025, 2047, 2048, 2049, 8193}) {
      ExpectGather(random_.Indices(random_.Pick(kIndexTypes), count, table_.spec.shape[0]));
    }
  }
}

TEST_P(DeviceTest, GathersSixteenMillionIndices) {
  constexpr uint64_t kCount = (1 << 24) / kSanitizerSlowdown;
  for (const uint64_t table_bytes : {16 * kKiB, largest_on_chip_bytes(), 16 * kMiB}) {
    Put(random_.Table(table_bytes / 4, 4));
    ExpectGather(random_.Indices(DType::kUint32, kCount, table_bytes / 4));

    // The client split that request. With narrower rows, as many indices fit one job.
    Put(random_.Table(table_bytes / 3, 3));
    const Tensor indices = random_.Indices(DType::kInt32, kCount, table_bytes / 3);
    const engine::Reply reply = Must(LookUp(*engine_, GatherRequest{"t", indices.view()}));
    EXPECT_TRUE(Same(reply.results[0], ReferenceGather(table_, indices).rows));
  }
}

TEST_P(DeviceTest, GathersWithEveryIndexTypeAndMode) {
  const std::vector<Shape> shapes = {{0, 4},   {1, 1},      {7, 0},       {100, 3},      {128, 16},
                                     {200, 2}, {40'000, 1}, {70'000, 12}, {INT64_MAX, 0}};
  for (const Shape& shape : shapes) {
    Put(random_.Fill({DType::kUint8, shape}));
    for (const DType type : kIndexTypes) {
      for (const GatherMode mode : kModes) {
        for (const uint64_t count : {0, 1, 3, 9000}) {
          ExpectGather(random_.WildIndices(type, count, shape[0]), mode);
        }
      }
    }
  }
}

TEST_P(DeviceTest, CountsNegativeIndicesFromTheEnd) {
  Put(random_.Table(3000, 4));
  Tensor indices = random_.Indices(DType::kInt16, 10'000, 3000);
  for (std::byte& byte : indices.bytes) byte = ~byte;  // i becomes -1 - i.
  ASSERT_EQ(indices.values<int16_t>()[0], -3000);
  ExpectGather(indices);
}

TEST_P(DeviceTest, GathersRowsLargerThanAnSm) {
  for (const uint64_t row_bytes : {kMaxRowBytes - 1, kMaxRowBytes}) {
    Put(random_.Table(3, row_bytes));
    ExpectGather(random_.WildIndices(DType::kInt8, 70, 3), GatherMode::kFill);
  }
}

TEST_P(DeviceTest, KeepsEveryDtypeAndShape) {
  for (int number = 1; number <= static_cast<int>(DType::kRecord); ++number) {
    const auto dtype = static_cast<DType>(number);
    Put(random_.Fill({dtype, {9, 2, 3}, dtype == DType::kRecord ? Record{7, "'|S7'"} : Record{}}));
    for (const Shape& shape : {Shape{}, Shape{3, 0, 2}, Shape{2, 1, 2, 1, 2, 1, 2, 1}}) {
      Tensor indices = random_.Indices(DType::kInt64, TensorSpec{.shape = shape}.elements(), 9);
      indices.spec.shape = shape;
      ExpectGather(indices);
    }
    const StoredTable stored = Must(client_->Get("t"));
    EXPECT_TRUE(Same(stored.tensor, table_));
    EXPECT_EQ(stored.info.generation, number);
  }
  EXPECT_TRUE(Fails(client_->Gather("t", ViewOf(std::array{0}, Shape(9, 1))), kResourceExhausted,
                    "the rank is 9"));
}

// More tables than the poller can hold, and more lookups than one request can.
TEST_P(DeviceTest, GathersFromManyTablesAtOnce) {
  std::vector<Tensor> tables(150);
  std::vector<TableChange> changes;
  for (Tensor& table : tables) {
    table = random_.Table(1 + random_.Size(2 * chip().table_bytes_per_block / 12), 12);
    changes.emplace_back(PutChange{std::to_string(changes.size()), table.view()});
  }
  Must(client_->Update(changes));

  for (const uint64_t count : {kMaxLookupsPerRequest, kMaxLookupsPerRequest + 1}) {
    std::vector<Tensor> indices(count);
    std::vector<LookupRequest> lookups;
    for (uint64_t i = 0; i < count; ++i) {
      indices[i] =
          random_.Indices(DType::kInt32, random_.Size(3000), tables[i % 150].spec.shape[0]);
      lookups.emplace_back(GatherRequest{std::to_string(i % 150), indices[i].view()});
    }
    const LookupResults results = Must(client_->Lookup(lookups));
    for (uint64_t i = 0; i < count; ++i) {
      ASSERT_TRUE(Same(results.tensors[i], ReferenceGather(tables[i % 150], indices[i]).rows));
    }
  }
}

TEST_P(DeviceTest, GathersTheOnnxCases) {
  const std::filesystem::path folder = DataFolder("gather");
  if (!exists(folder)) GTEST_SKIP() << folder << " is absent";
  for (const char* name :
       {"embedding", "gather_0", "gather_2d_indices", "gather_negative_indices"}) {
    Put(Must(ReadNpy(folder / name / "table.npy")));
    const Tensor indices = Must(ReadNpy(folder / name / "indices.npy"));
    EXPECT_TRUE(Same(Must(client_->Gather("t", indices.view())),
                     Must(ReadNpy(folder / name / "expected.npy"))))
        << name;
  }
}

}  // namespace
}  // namespace lutd::test
