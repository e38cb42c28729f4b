// Launch and Load, for kernels of the user's own.
#include <stdexcept>

#include "tests/library/library_test.cuh"

namespace lutd::testing {
namespace {

using enum TablePlacement;
using LaunchTest = LibraryTest;

// For a grid and blocks of any shape.
__global__ void AddRows(uint32_t* out, DeviceTableRef<uint32_t> a, size_t items,
                        DeviceTableRef<uint16_t> b, bool load) {
  if (load) Load(a, b);
  const size_t threads = size_t{blockDim.x} * blockDim.y * blockDim.z;
  const size_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const size_t block = blockIdx.y * gridDim.x + blockIdx.x;
  for (size_t i = block * threads + thread; i < items; i += threads * gridDim.x * gridDim.y) {
    out[i] = a[RowFor(i, a.size())] + b[RowFor(i, b.size())];
  }
}

// Returns the first table's placement.
TablePlacement ExpectSums(const LaunchOptions& options, size_t size,
                          const TableOptions& table_options = {}, bool load = true) {
  const auto a = RandomRows<uint32_t>(size, 1);
  const auto b = RandomRows<uint16_t>(333, 2);
  const auto out = Poisoned<uint32_t>(size + 100'000);
  const auto placed = Launch(options, AddRows, out.data(), DeviceTable(a, table_options),
                             out.size(), DeviceTable(b), load);
  EXPECT_TRUE(Holds(out, [&](size_t i) { return a[RowFor(i, size)] + b[RowFor(i, b.size())]; }))
      << size << " rows";
  return placed[0].placement;
}

TEST_F(LaunchTest, PlacesTablesOnAPersistentGrid) {
  EXPECT_EQ(ExpectSums({}, 48), kPerBank);
  EXPECT_EQ(ExpectSums({}, 10'000), kPerSm);
  EXPECT_EQ(ExpectSums({}, SharedBytes() / 2), kSplit);
  EXPECT_EQ(ExpectSums({}, 1'000'000), kDeviceMemory);
  EXPECT_EQ(ExpectSums({}, 1'000'000, {.hot = {500'001, 510'000}}), kSplit);
}

TEST_F(LaunchTest, KeepsOnlySmallCopiesInTheBlocksOfAnOrdinaryGrid) {
  const LaunchOptions options{.grid = {100, 30}, .block = {5, 3, 7}};
  EXPECT_EQ(ExpectSums(options, 48), kPerSm);
  EXPECT_EQ(ExpectSums(options, 15'000), kDeviceMemory);
  EXPECT_EQ(ExpectSums(options, 15'000, {kPerSm}), kPerSm);
  EXPECT_EQ(ExpectSums(options, 48, {kPerBank}), kPerBank);
}

TEST_F(LaunchTest, ReadsDeviceMemoryUntilTheKernelLoads) {
  EXPECT_EQ(ExpectSums({}, 48, {}, /*load=*/false), kPerBank);
}

__global__ void Histogram(DeviceTableRef<uint8_t> bins, uint32_t* counts) {
  extern __shared__ uint32_t own[];  // NOLINT(modernize-avoid-c-arrays)
  own[threadIdx.x] = 0;
  Load(bins);
  if (threadIdx.x % 2 == 1) return;
  for (uint32_t i = threadIdx.x / 2; i < bins.size(); i += blockDim.x / 2) {
    atomicAdd(counts + bins[i], atomicAdd(own + bins[i], 1) == 0 ? 1 : 0);
  }
}

TEST_F(LaunchTest, KeepsTheKernelsOwnSharedMemoryApart) {
  const auto bins = RandomRows<uint8_t>(300);
  const DeviceArray counts(std::vector<uint32_t>(256));
  Launch({.grid = 3, .block = 256, .shared_bytes = 1024}, Histogram, DeviceTable(bins),
         counts.data());
  EXPECT_TRUE(Holds(counts, [&](size_t i) { return std::ranges::count(bins, i) != 0 ? 3U : 0U; }));
}

__global__ void __launch_bounds__(96) NoteShape(uint32_t* shape) {
  shape[0] = gridDim.x;
  shape[1] = blockDim.x;
}

TEST_F(LaunchTest, DefaultsToTheLargestBlockOnEachSm) {
  const auto shape = Poisoned<uint32_t>(2);
  EXPECT_TRUE(Launch(NoteShape, shape.data()).empty());
  EXPECT_EQ(shape.ToHost(), (std::vector{detail::Attribute(cudaDevAttrMultiProcessorCount), 96U}));
}

TEST_F(LaunchTest, RefusesClustersAndBadShapes) {
  EXPECT_THROW(ExpectSums({}, 100'000, {kCluster}), std::invalid_argument);
  EXPECT_THROW(ExpectSums({.block = 0}, 48), std::invalid_argument);
  EXPECT_THROW(ExpectSums({.grid = 0}, 48), std::system_error);
}

}  // namespace
}  // namespace lutd::testing
