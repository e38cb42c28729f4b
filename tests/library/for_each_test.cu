// ForEach, and the tables that it takes.
#include <cstdlib>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

#include "tests/library/library_test.cuh"

namespace lutd::testing {
namespace {

using enum TablePlacement;
using ForEachTest = LibraryTest;
using ForEachDeathTest = LibraryTest;

struct CountVisits {
  __device__ void operator()(size_t i) const { atomicAdd(visits + i, 1); }
  __device__ void operator()(size_t i, DeviceTableRef<uint32_t> /*table*/) const { (*this)(i); }

  uint32_t* visits;
};

TEST_F(ForEachTest, VisitsEachItemOnce) {
  const DeviceTable spread(RandomRows<uint32_t>(200'000));
  for (const size_t items : {0, 1, 1023, 1025, 2049, 135'168, 1'000'003}) {
    for (const int threads : {0, 1, 33, 256}) {
      const DeviceArray visits(std::vector<uint32_t>(items + 1));
      ForEach({.threads = threads}, items, CountVisits{visits.data()});
      ForEach({.threads = threads}, items, CountVisits{visits.data()}, spread);
      EXPECT_TRUE(Holds(visits, [&](size_t i) { return i < items ? 2U : 0U; }))
          << items << " items, " << threads << " threads";
    }
  }
}

struct NoteBlock {
  __device__ void operator()(size_t i, DeviceTableRef<uint32_t> /*table*/) const {
    if (i == 0) *blocks = gridDim.x;
  }

  uint32_t* blocks;
};

TEST_F(ForEachTest, LoadsATableOnceForEachSm) {
  const auto blocks = Poisoned<uint32_t>(1);
  ForEach(1 << 24, NoteBlock{blocks.data()}, DeviceTable(RandomRows<uint32_t>(100)));
  EXPECT_EQ(blocks.ToHost()[0], detail::Attribute(cudaDevAttrMultiProcessorCount));
}

TEST_F(ForEachTest, ReadsWithBlocksOfAnySize) {
  const auto rows = RandomRows<uint32_t>(300);
  for (const TablePlacement placement : {kPerBank, kPerSm, kSplit}) {
    for (const int threads : {1, 7, 100}) {
      const auto out = Poisoned<uint32_t>(5000);
      ForEach({.threads = threads}, out.size(), CopyRows<uint32_t>{out.data()},
              DeviceTable(rows, {placement}));
      EXPECT_TRUE(Holds(out, [&](size_t i) { return rows[RowFor(i, rows.size())]; }));
    }
  }
}

using Triple = std::array<uint32_t, 3>;

template <class A, class B, class C, class D>
__host__ __device__ uint32_t Mix(size_t i, const A& a, const B& b, const C& c, const D& d) {
  return a[RowFor(i, a.size())] ^ b[RowFor(i, b.size())] * 3U ^ c[RowFor(i, c.size())][i % 3] ^
         d[RowFor(i, d.size())] * 5U;
}

void ExpectFourTables(size_t first_rows, const TableOptions& first_options, TablePlacement chosen) {
  const auto a = RandomRows<uint32_t>(first_rows, 1);
  const auto b = RandomRows<uint8_t>(200, 2);
  const auto c = RandomRows<Triple>(1001, 3);
  const auto d = RandomRows<uint16_t>(3'000'000, 4);
  const auto out = Poisoned<uint32_t>(3'100'000);
  const auto placed = ForEach(
      out.size(),
      [to = out.data()] __device__(size_t i, auto a, auto b, auto c, auto d) {
        to[i] = Mix(i, a, b, c, d);
      },
      DeviceTable(a, first_options), DeviceTable(b, {kPerBank}), DeviceTable(c), DeviceTable(d));
  EXPECT_TRUE(Holds(out, [&](size_t i) { return Mix(i, a, b, c, d); }));
  EXPECT_EQ(placed[0].placement, chosen);
  EXPECT_EQ(placed[1], (PlacedTable{kPerBank, {0, 200}}));
  EXPECT_EQ(placed[2], (PlacedTable{kPerSm, {0, 1001}}));
  EXPECT_EQ(placed[3].placement, kDeviceMemory);
}

TEST_F(ForEachTest, MixesPlacementsInOneLaunch) {
  ExpectFourTables(3000, {}, kPerSm);
  ExpectFourTables(2'000'000, {.hot = {77, 3000}}, kSplit);
  if (HasClusters()) ExpectFourTables(100'000, {kCluster}, kCluster);
}

// Each block's threads swap rows through both kinds of shared memory.
struct Reverse {
  __device__ void operator()(size_t i, DeviceTableRef<uint32_t> table) const {
    __shared__ std::array<uint32_t, 257> fixed;
    extern __shared__ uint32_t dynamic[];  // NOLINT(modernize-avoid-c-arrays)
    fixed[threadIdx.x] = table[RowFor(i, table.size())];
    __syncthreads();
    dynamic[last - threadIdx.x] = fixed[255 - threadIdx.x];
    __syncthreads();
    out[i] = dynamic[last - threadIdx.x];
  }

  uint32_t* out;
  uint32_t last;
};

TEST_F(ForEachTest, LeavesCapacityForTheBodysSharedMemory) {
  constexpr uint32_t kOwnBytes = 20'004;
  const uint32_t exactly_the_rest = SharedBytes() - 1152 - 20'096;
  for (const size_t size_bytes : {1000U, exactly_the_rest, exactly_the_rest + 4, 600'000U}) {
    const auto rows = RandomRows<uint32_t>(size_bytes / 4);
    const auto out = Poisoned<uint32_t>(size_t{256} * 2000);
    const auto [placed] = ForEach({.threads = 256, .shared_bytes = kOwnBytes}, out.size(),
                                  Reverse{out.data(), kOwnBytes / 4 - 1}, DeviceTable(rows));
    EXPECT_TRUE(Holds(out, [&](size_t i) { return rows[RowFor(i ^ 255, rows.size())]; }));
    EXPECT_EQ(placed.rows.end == rows.size(), size_bytes <= exactly_the_rest);
  }
}

struct Fill {
  __device__ void operator()(size_t i) const { rows[i] = Hash(i) + *bias; }

  uint32_t* rows;
  const uint32_t* bias;
};

TEST_F(ForEachTest, FollowsItsStreamAndReplaysInAGraph) {
  detail::Stream stream;
  ThrowIfError(detail::CreateStream(stream));
  for (const size_t size : {100, 10'000, 150'000}) {
    DeviceTable table{std::vector<uint32_t>(size)};
    const auto bias = Poisoned<uint32_t>(1);
    const auto out = Poisoned<uint32_t>(400'000);

    // Capture fails if a launch waits, or uses any other stream.
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    ThrowIfError(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
    ForEach({stream.get()}, size, Fill{table.data(), bias.data()});
    ForEach({stream.get()}, out.size(), CopyRows<uint32_t>{out.data()}, table);
    ThrowIfError(cudaStreamEndCapture(stream.get(), &graph));
    ThrowIfError(cudaGraphInstantiate(&runnable, graph));
    for (const uint32_t byte : {1, 2}) {
      ThrowIfError(cudaMemsetAsync(bias.data(), static_cast<int>(byte), 4, stream.get()));
      ThrowIfError(cudaGraphLaunch(runnable, stream.get()));
      ThrowIfError(cudaStreamSynchronize(stream.get()));
      EXPECT_TRUE(Holds(out, [&](size_t i) { return Hash(RowFor(i, size)) + byte * 0x01010101; }));
    }
    ThrowIfError(cudaGraphExecDestroy(runnable));
    ThrowIfError(cudaGraphDestroy(graph));
  }
}

TEST_F(ForEachTest, LaunchesOneKernelFromManyThreads) {
  std::vector<std::jthread> threads;
  for (const size_t size : {50, 900, 15'000, 55'000, 70'000, 150'000}) {
    threads.emplace_back([size] {
      const auto rows = RandomRows<uint32_t>(size, size);
      const DeviceTable table(rows);
      const auto out = Poisoned<uint32_t>(200'000);
      for (int i = 0; i < 100; ++i) {
        ForEach({cudaStreamPerThread}, out.size(), CopyRows<uint32_t>{out.data()}, table);
      }
      EXPECT_TRUE(Holds(out, [&](size_t i) { return rows[RowFor(i, size)]; }));
    });
  }
}

struct FillBytes {
  __device__ void operator()(size_t i) const { rows[i] = Hash(i) + (i >> 32); }

  uint8_t* rows;
};

struct ReadFrom {
  __device__ void operator()(size_t i, DeviceTableRef<uint8_t> table) const {
    out[i] = table[i % 2 == 0 ? first + i : i];
  }

  uint8_t* out;
  size_t first;
};

TEST_F(ForEachTest, TakesHugeTablesAndHugeCounts) {
  constexpr size_t kFirst = size_t{1} << 32;
  const auto out = Poisoned<uint8_t>(100'000);
  const DeviceArray<uint8_t> rows(kFirst + out.size());
  ForEach(rows.size(), FillBytes{rows.data()});
  DeviceTable table(rows.data(), rows.size());
  for (const TablePlacement placement : {kDeviceMemory, kSplit, HasClusters() ? kCluster : kAuto}) {
    table.set_options({placement, {kFirst + 1000, kFirst + 50'000}});
    ForEach(out.size(), ReadFrom{out.data(), kFirst}, table);
    EXPECT_TRUE(Holds(out, [](size_t i) -> uint8_t { return Hash(i) + (i % 2 == 0 ? 1 : 0); }));
  }
}

TEST_F(ForEachTest, TakesEmptyAndMovedTables) {
  DeviceTable table(RandomRows<uint32_t>(10), {.hot = {2, 9}});
  const DeviceTable taken = std::move(table);
  EXPECT_EQ(taken.size(), 10);
  EXPECT_EQ(taken.options().hot, (RowRange{2, 9}));

  const DeviceArray visits(std::vector<uint32_t>(5));
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_TRUE(ForEach(5, CountVisits{visits.data()}, table)[0].rows.empty());
  ForEach(5, CountVisits{visits.data()}, DeviceTable<uint32_t>());
  ForEach(5, CountVisits{visits.data()}, DeviceTable(std::vector<uint32_t>{}));
  EXPECT_TRUE(Holds(visits, [](size_t /*i*/) { return 3U; }));
}

TEST_F(ForEachTest, RefusesBadArgumentsAndGoesOn) {
  const auto rows = RandomRows<uint32_t>(100'000);
  const auto out = Poisoned<uint32_t>(1000);
  const CopyRows<uint32_t> copy{out.data()};
  const auto refusal = [](const auto& call) { return MessageOf<std::invalid_argument>(call); };
  const std::string budget = std::to_string(SharedBytes());

  EXPECT_EQ(refusal([&] { DeviceTable(rows, {.hot = {5, 100'001}}); }),
            "lutd: the hot rows 5:100001 are no range of a table of 100000 rows");
  EXPECT_EQ(refusal([] { DeviceTable<float>(nullptr, 1); }), "lutd: the table's rows are null");
  EXPECT_EQ(MessageOf<std::system_error>([&] { DeviceTable(rows.data(), SIZE_MAX / 2); }),
            "lutd: out of memory");

  DeviceTable table(rows, {kPerSm});
  EXPECT_EQ(refusal([&] { ForEach(1, copy, table); }),
            "lutd: with the placement that it asks for, table 0 of the launch needs 400000 bytes "
            "of shared memory, and " +
                budget + " are free");
  table.set_options({});
  EXPECT_EQ(refusal([&] { ForEach({.shared_bytes = UINT32_MAX}, 1, copy, table); }),
            "lutd: shared_bytes is 4294967295, and the kernel can have " + budget);
  EXPECT_EQ(refusal([&] { ForEach({.threads = 1025}, 1, copy, table); }),
            "lutd: a block has 1025 threads, and the kernel can have 1 to 1024");

  ForEach(out.size(), copy, table);
  EXPECT_TRUE(Holds(out, [&](size_t i) { return rows[i]; }));
}

struct ReadChecked {
  __device__ void operator()(size_t /*i*/, DeviceTableRef<uint32_t> table) const {
    *out = table.at(row);
  }

  uint32_t* out;
  int row;
};

void ExitAfterReading(int row) {
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Death tests see only standard error.
  const auto out = Poisoned<uint32_t>(1);
  const DeviceTable table(std::array{5U, 6U, 7U});
  ForEach(1, ReadChecked{out.data(), row}, table);
  const bool failed = cudaDeviceSynchronize() != cudaSuccess;
  std::fflush(stdout);
  std::_Exit(failed ? 1 : static_cast<int>(out.ToHost()[0]));
}

TEST_F(ForEachDeathTest, AtNamesARowThatIsOutOfRange) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // CUDA does not survive a fork.
  EXPECT_EXIT(ExitAfterReading(2), ::testing::ExitedWithCode(7), "");
  EXPECT_EXIT(ExitAfterReading(3), ::testing::ExitedWithCode(1),
              "lutd: row 3 is out of range for a table of 3 rows");
  EXPECT_EXIT(ExitAfterReading(-1), ::testing::ExitedWithCode(1), "row -1 is out of range");
}

}  // namespace
}  // namespace lutd::testing
