// Rows that are said to be on chip are read from there.
#include <algorithm>
#include <string>
#include <vector>

#include "common/tensors.h"
#include "tests/gpu/device_test.h"
#include "tests/support/reference.h"

namespace lutd::test {
namespace {

// Zeroes a table's master behind the engine's back, so that only rows on chip keep their values.
void EraseMaster(engine::Engine& engine, backend::Backend& backend, const std::string& name) {
  const auto version = CurrentVersion(engine, name);
  const std::vector<std::byte> zeros(version->spec().size_bytes());
  ASSERT_FALSE(backend.Upload(const_cast<std::byte*>(version->descriptor().master), zeros));
}

TEST_P(DeviceTest, KeepsHotRowsOnChip) {
  for (const uint64_t row_bytes : {1, 4, 12, 100}) {
    for (const uint64_t hot_bytes : {uint64_t{500}, largest_on_chip_bytes() / 3}) {
      const uint64_t rows = 8 * kMiB / row_bytes;
      const RowRange hot{rows / 7, rows / 7 + hot_bytes / row_bytes};
      table_ = random_.Table(rows, row_bytes);
      Must(client_->Update({PutChange{.name = "t", .table = table_.view(), .hot = hot}}));
      const Residency residency = Must(client_->List()).tables[0].residency;
      EXPECT_EQ(residency.placement, Placement::kSplit);
      EXPECT_TRUE(residency.rows.first <= hot.first && residency.rows.end >= hot.end);

      std::vector<uint64_t> numbers;
      for (uint64_t row = hot.first - 200; row < hot.end + 200; ++row) numbers.push_back(row);
      const Tensor indices = CopyOf(ViewOf(numbers));
      const uint64_t before = Must(client_->Status()).counters.lookups_split;
      ExpectGather(indices);
      EXPECT_EQ(Must(client_->Status()).counters.lookups_split - before, numbers.size());

      EraseMaster(*engine_, *backend_, "t");
      const Tensor after = Must(client_->Gather("t", indices.view()));
      const auto wanted =
          std::span(table_.bytes).subspan(hot.first * row_bytes, (hot.end - hot.first) * row_bytes);
      EXPECT_TRUE(std::ranges::equal(std::span(after.bytes).subspan(200 * row_bytes, wanted.size()),
                                     wanted));
      EXPECT_EQ(after.bytes.front() | after.bytes.back(), std::byte{0});
    }
  }
}

// On an H100, 100 tables of 16 MiB in all. Other chips get as much for their size.
TEST_P(DeviceTest, HoldsManyTablesOnChipAtOnce) {
  const uint64_t chip_bytes = uint64_t{chip().table_bytes_per_block} * chip().blocks[0];
  const uint64_t count = std::min<uint64_t>(100, chip().blocks[0]);
  const uint64_t mean_bytes = std::min(16 * kMiB, chip_bytes * 3 / 5) / count;
  std::vector<Tensor> tables;
  std::vector<TableChange> changes;
  tables.reserve(count);
  for (uint64_t i = 0; i < count; ++i) {
    // With clusters, from a fifth of the mean to nine fifths.
    const uint64_t spread = chip().blocks.size() == 1 ? 0 : i / 2 % 5;
    const uint64_t fifths = i % 2 == 0 ? 5 + spread : 5 - spread;
    tables.push_back(random_.Table(CeilDiv(mean_bytes * fifths / 5, 4UL), 4));
    changes.emplace_back(PutChange{std::to_string(i), tables.back().view()});
  }
  Must(client_->Update(changes));

  for (uint64_t i = 0; i < count; ++i) {
    EraseMaster(*engine_, *backend_, std::to_string(i));
    const Tensor indices = random_.Indices(DType::kInt32, 5000, tables[i].spec.shape[0]);
    ASSERT_TRUE(Same(Must(client_->Gather(std::to_string(i), indices.view())),
                     ReferenceGather(tables[i], indices).rows));
  }
  const Counters counters = Must(client_->Status()).counters;
  EXPECT_EQ(counters.lookups_per_sm + counters.lookups_cluster, 5000 * count);
}

}  // namespace
}  // namespace lutd::test
