// The daemon's pools and interps in kernels that end, with no job, ring or board.
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "lutd/detail/interp/general_interp.h"
#include "lutd/detail/interp/streamed_interp.h"
#include "lutd/detail/launch/tiling.h"
#include "lutd/detail/pool/staged_pool.h"
#include "lutd/detail/pool/streamed_pool.h"
#include "tests/library/library_test.cuh"

namespace lutd::testing {
namespace {

using detail::Operation;
using detail::Strategy;

// Each block runs one tile, and reads the table from device memory.
template <Operation kOperation>
__global__ void __launch_bounds__(detail::kThreadsPerBlock, 1)
    RunOneTile(const __grid_constant__ detail::TableDescriptor table,
               const __grid_constant__ detail::Lookup lookup, uint64_t* first_bad) {
  const detail::CudaBlock block;
  std::byte* const stage = detail::DynamicSharedMemory();
  const detail::TableRef rows(block, table.master, /*window_offset=*/0, /*window_bytes=*/0, stage,
                              /*span_log2=*/0);
  const detail::TileRun run{blockIdx.x, 1, true};
  const bool is_staged = lookup.tiling.strategy == Strategy::kStaged;
  if constexpr (kOperation == Operation::kInterp) {
    if (is_staged) {
      const detail::GeneralInterp interp(block, table, lookup, run, detail::Stage{stage});
      detail::AtomicMin(*first_bad, interp.Run(rows).first_bad);
    } else {
      detail::StreamedInterp(block, table, lookup, run, stage, *first_bad)
          .Run(rows, /*is_whole=*/false);
    }
  } else if (is_staged) {
    detail::StagedPool pool(block, table, lookup, run, stage);
    detail::AtomicMin(*first_bad, pool.Run(rows).first_bad);
  } else {
    detail::StreamedPool(block, table, lookup, run, *first_bad).Run(rows, /*is_whole=*/false);
  }
}

// Row i of the table is {i, 2i}, so that every expected value is exact.
class OperationsTest : public LibraryTest, public ::testing::WithParamInterface<Strategy> {
 protected:
  using Row = std::array<float, 2>;
  static constexpr uint32_t kRows = 1025;
  static constexpr uint32_t kCount = 100'000;

  // Returns the position of the first bad index or point.
  template <Operation kOperation, class Input>
  uint64_t Launch(detail::Lookup lookup, const std::vector<Input>& input,
                  const DeviceArray<Row>& out, detail::BagSizes bags = {}) {
    std::vector<Row> rows(kRows + 1);  // Padded to a whole vector.
    for (uint32_t i = 0; i < kRows; ++i)
      rows[i] = {static_cast<float>(i), static_cast<float>(2 * i)};
    detail::GridRef grid{};
    grid.axes[0] = {{0, 1, 1, kRows}, sizeof(Row)};
    grid.axes[0].extent.bounds.fill({0, kRows - 1});
    const DeviceArray<Row> master(rows);
    const DeviceArray<detail::GridRef> device_grid(std::vector{grid});
    const detail::TableDescriptor table{.id = 0,
                                        .master = reinterpret_cast<const std::byte*>(master.data()),
                                        .rows = kRows,
                                        .row_bytes = sizeof(Row),
                                        .element = kFloat,
                                        .has_even_grid = true,
                                        .grid = device_grid.data()};

    const DeviceArray<Input> device_input(input);
    lookup.operation = kOperation;
    lookup.input = reinterpret_cast<const std::byte*>(device_input.data());
    lookup.input_type = detail::NumberType::Of(DTypeOf<Input>());
    lookup.output = reinterpret_cast<std::byte*>(out.data());
    lookup.count = kCount;
    EXPECT_TRUE(CanStream(table, lookup, bags));
    lookup.tiling = CutIntoTiles(table, lookup, GetParam(), bags);

    const DeviceArray<uint64_t> first_bad(std::vector{detail::kNoBadIndex});
    RunOneTile<kOperation><<<lookup.tiling.tiles, detail::kThreadsPerBlock, detail::kStageBytes>>>(
        table, lookup, first_bad.data());
    return first_bad.ToHost()[0];
  }

  static constexpr auto kFloat = detail::NumberType::Of(DType::kFloat32);
};

TEST_P(OperationsTest, PoolsAndFindsABadIndex) {
  constexpr uint32_t kLength = 8;
  constexpr detail::BagSizes kBags{uint64_t{kCount} * kLength, kLength};
  std::vector<int32_t> indices(kBags.total);
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = static_cast<int32_t>(Hash(i) % kRows);
  detail::Lookup lookup{};
  lookup.pool = {nullptr, nullptr, kLength, kFloat, Reduce::kSum, false};

  const DeviceArray<Row> sums = Poisoned<Row>(kCount);
  EXPECT_EQ(Launch<Operation::kPool>(lookup, indices, sums, kBags), detail::kNoBadIndex);
  EXPECT_TRUE(Holds(sums, [&](size_t bag) {
    float sum = 0;
    for (uint32_t i = 0; i < kLength; ++i) sum += static_cast<float>(indices[bag * kLength + i]);
    return Row{sum, 2 * sum};
  }));

  indices[70'001] = indices[500'000] = kRows;
  EXPECT_EQ(Launch<Operation::kPool>(lookup, indices, sums, kBags), 70'001);
}

TEST_P(OperationsTest, InterpolatesAndFindsAPointOutside) {
  std::vector<float> points(kCount);
  for (size_t i = 0; i < kCount; ++i) points[i] = static_cast<float>(Hash(i) % (4 * kRows - 3)) / 4;
  detail::Lookup lookup{};
  lookup.interp = {1, sizeof(Row), 1, kFloat, InterpMethod::kLinear, false, Outside::kRaise, {}};

  const DeviceArray<Row> values = Poisoned<Row>(kCount);
  EXPECT_EQ(Launch<Operation::kInterp>(lookup, points, values), detail::kNoBadIndex);
  EXPECT_TRUE(Holds(values, [&](size_t i) { return Row{points[i], 2 * points[i]}; }));

  points[70'001] = points[90'000] = kRows;
  EXPECT_EQ(Launch<Operation::kInterp>(lookup, points, values), 70'001);
}

INSTANTIATE_TEST_SUITE_P(Strategies, OperationsTest,
                         ::testing::Values(Strategy::kStaged, Strategy::kStreamed));

}  // namespace
}  // namespace lutd::testing
