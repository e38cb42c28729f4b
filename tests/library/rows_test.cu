// Every kind of row, with every placement.
#include <stdexcept>

#include "common/sizes.h"
#include "tests/library/library_test.cuh"

namespace lutd::testing {
namespace {

using enum TablePlacement;

template <class Row>
class RowsTest : public LibraryTest {
 protected:
  // Reads every row, and then random ones.
  static PlacedTable ReadAll(size_t size_bytes, const TableOptions& options) {
    const auto rows = RandomRows<Row>(std::max<size_t>(size_bytes / sizeof(Row), 1));
    const DeviceTable table(rows, options);
    const auto out = Poisoned<Row>(rows.size() + 2 * kMiB / sizeof(Row));
    const auto [placed] = ForEach(out.size(), CopyRows<Row>{out.data()}, table);
    EXPECT_TRUE(Holds(out, [&](size_t i) { return rows[RowFor(i, rows.size())]; }))
        << size_bytes << " bytes";
    return placed;
  }
};

using RowTypes = ::testing::Types<uint8_t, uint16_t, Bytes<3>, uint32_t, Bytes<6, 2>, uint64_t,
                                  Bytes<12, 4>, Bytes<16>, Bytes<24, 8>, Bytes<32, 4>,
                                  Bytes<64, 64>, Bytes<100, 4>, Bytes<1200, 4>>;
TYPED_TEST_SUITE(RowsTest, RowTypes);

TYPED_TEST(RowsTest, AutoGivesTheSameRowsAtAnySize) {
  for (const size_t size_bytes :
       {1, 127, 129, 1000, 5000, 60'001, 200'003, 290'000, 400'000, 900'001, 5'000'000}) {
    this->ReadAll(size_bytes, {});
  }
}

TYPED_TEST(RowsTest, HonoursEachPlacement) {
  EXPECT_EQ(this->ReadAll(401, {kPerBank}).placement, kPerBank);
  EXPECT_EQ(this->ReadAll(SharedBytes(), {kPerSm}).placement, kPerSm);
  EXPECT_EQ(this->ReadAll(kMiB, {kSplit}).placement, kSplit);
  EXPECT_EQ(this->ReadAll(401, {kDeviceMemory}), PlacedTable{});
}

TYPED_TEST(RowsTest, SpreadsOverAPairOrSaysWhyNot) {
  for (const size_t size_bytes : {1, 1000, 300'001, 1'000'000}) {
    if (HasClusters() && sizeof(TypeParam) <= 128) {
      EXPECT_EQ(this->ReadAll(size_bytes, {kCluster}).placement, kCluster);
    } else {
      EXPECT_THROW(this->ReadAll(size_bytes, {kCluster}), std::invalid_argument);
    }
  }
}

TYPED_TEST(RowsTest, KeepsHotRowsAnywhereInTheTable) {
  constexpr uint64_t kRows = 3 * kMiB / sizeof(TypeParam);
  constexpr uint64_t kHot = 30'000 / sizeof(TypeParam);
  for (const uint64_t first : {uint64_t{0}, kRows / 3 + 1, kRows - kHot}) {
    const PlacedTable placed = this->ReadAll(3 * kMiB, {.hot = {first, first + kHot}});
    EXPECT_EQ(placed.placement, kSplit);
    EXPECT_LE(placed.rows.first, first);
    EXPECT_EQ(placed.rows.end, first + kHot);
  }
  if (HasClusters() && sizeof(TypeParam) <= 128) {
    EXPECT_EQ(this->ReadAll(3 * kMiB, {kCluster, {kRows / 3 + 1, kRows / 2}}).placement, kCluster);
  }
}

}  // namespace
}  // namespace lutd::testing
