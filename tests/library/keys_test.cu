// DeviceKeys in a user's kernel, and finds, gathers and pools by key, against a map on the host.
#include <algorithm>
#include <array>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "tests/library/calls_test.cuh"

namespace lutd::testing {
namespace {

using enum TablePlacement;
using KeysTest = LibraryTest;
using Ids = std::vector<int64_t>;

// Different for each `i`, since Hash is one-to-one. Half are negative.
int64_t SparseId(uint32_t i) { return static_cast<int64_t>(uint64_t{Hash(i)} << 32 | Hash(~i)); }
int64_t DenseId(uint32_t i) { return int64_t{i ^ 5} - 100; }

// So many keys, and queries of which about one in ten is absent.
struct KeysProblem {
  KeysProblem(size_t size, size_t count, int64_t (*id)(uint32_t) = SparseId)
      : ids(Generate(size, id)),
        wanted(Generate(count, [&](uint32_t i) { return id(RowFor(i, size + size / 9 + 1)); })),
        on_device(wanted) {
    std::unordered_map<int64_t, int32_t> by_id;
    for (size_t row = 0; row < size; ++row) by_id[ids[row]] = static_cast<int32_t>(row);
    for (const int64_t key : wanted) rows.push_back(by_id.contains(key) ? by_id[key] : -1);
  }

  Ids ids;
  Ids wanted;
  DeviceArray<int64_t> on_device;
  std::vector<int32_t> rows;  // Of each that is wanted.
};

// An absent key gives one less than the number of keys.
struct RemapKeys {
  __device__ void operator()(size_t i, const DeviceKeysRef& keys,
                             const DeviceTableRef<uint32_t>& values) const {
    const int32_t row = keys.find(wanted[i]);
    out[i] = keys.contains(wanted[i]) ? values[row] : row + keys.size();
  }

  const int64_t* wanted;
  uint32_t* out;
};

// Returns where the index was.
PlacedTable ExpectRemap(const KeysProblem& problem, TablePlacement placement = kAuto) {
  const size_t size = problem.ids.size();
  const auto values = RandomRows<uint32_t>(size);
  const auto out = Poisoned<uint32_t>(problem.wanted.size());
  const auto placed = ForEach(out.size(), RemapKeys{problem.on_device.data(), out.data()},
                              DeviceKeys(problem.ids, placement), DeviceTable(values));
  EXPECT_TRUE(Holds(out,
                    [&](size_t i) {
                      return problem.rows[i] >= 0 ? values[problem.rows[i]]
                                                  : static_cast<uint32_t>(size - 1);
                    }))
      << size << " keys";
  return placed[0];
}

TEST_F(KeysTest, GoOnChipWhereTheyFit) {
  ExpectRemap({0, 1000});
  EXPECT_EQ(ExpectRemap({100, 10'000}).placement, kPerBank);
  EXPECT_EQ(ExpectRemap({SharedBytes() / 16, 100'000}).placement, kPerSm);
  EXPECT_EQ(ExpectRemap({SharedBytes() / 10, 100'000, DenseId}).placement, kPerSm);
  EXPECT_EQ(ExpectRemap({50'000, 100'000}).placement, kSplit);
  EXPECT_EQ(ExpectRemap({500'000, 600'000}).placement, kDeviceMemory);
}

TEST_F(KeysTest, AreFoundWithEveryPlacement) {
  for (const auto id : {SparseId, DenseId}) {
    const KeysProblem problem(100'000, 200'000, id);
    for (const TablePlacement placement : {kSplit, kCluster, kDeviceMemory}) {
      if (placement == kCluster && !HasClusters()) continue;
      EXPECT_EQ(ExpectRemap(problem, placement).placement, placement);
    }
    EXPECT_THROW(ExpectRemap(problem, kPerSm), std::invalid_argument);
  }
}

__global__ void FindKeysOfEachType(DeviceKeysRef keys, int32_t* rows, bool load) {
  if (load) Load(keys);
  rows[0] = keys.find(int8_t{-1});
  rows[1] = keys.find(uint8_t{255});
  rows[2] = keys.find(uint32_t{UINT32_MAX});
  rows[3] = keys.find(int64_t{-1});
  rows[4] = keys.find(uint64_t{UINT64_MAX});
  rows[5] = keys.find(int64_t{INT64_MIN});
  rows[6] = keys.find(0);
}

TEST_F(KeysTest, AreComparedByValue) {
  const auto rows_in = [](const DeviceKeys& keys, bool load) {
    const auto rows = Poisoned<int32_t>(7);
    Launch({.grid = 1, .block = 32}, FindKeysOfEachType, keys, rows.data(), load);
    return rows.ToHost();
  };
  const DeviceKeys signed_keys(Ids{0, -1, 255, INT64_MIN});
  const DeviceKeys unsigned_keys(std::array<uint64_t, 3>{UINT64_MAX, 1ULL << 63, UINT32_MAX});
  const DeviceKeys narrow_keys(std::array<int8_t, 2>{-1, 0});
  for (const bool load : {true, false}) {
    EXPECT_EQ(rows_in(signed_keys, load), (std::vector{1, 2, -1, 1, -1, 3, 0}));
    EXPECT_EQ(rows_in(unsigned_keys, load), (std::vector{-1, -1, 2, -1, 0, -1, -1}));
    EXPECT_EQ(rows_in(narrow_keys, load), (std::vector{0, -1, -1, 0, -1, -1, 1}));
  }

  Arrays arrays(/*skip=*/1);
  auto* const out = arrays.Allocate<int32_t>(2);
  const auto found = [&](const DeviceKeys& keys, const auto* wanted) {
    return ResultOf(out, 2, [&] { Find(keys, wanted, 2, out); });
  };
  const Ids wanted = {-1, 0};
  EXPECT_EQ(found(signed_keys, arrays.Upload<int8_t>(wanted)), (std::vector{1, 0}));
  EXPECT_EQ(found(signed_keys, arrays.Upload<uint8_t>(wanted)), (std::vector{2, 0}));
  EXPECT_EQ(found(signed_keys, arrays.Upload<uint64_t>(wanted)), (std::vector{-1, 0}));
  EXPECT_EQ(found(unsigned_keys, arrays.Upload<uint64_t>(wanted)), (std::vector{0, -1}));
  EXPECT_EQ(found(unsigned_keys, arrays.Upload<int64_t>(wanted)), (std::vector{-1, -1}));
}

// This needs no GPU.
TEST(KeysOnHostTest, ADuplicateIsNamed) {
  EXPECT_EQ(MessageOf<std::invalid_argument>([] { return DeviceKeys(Ids{5, -7, 1 << 30, -7}); }),
            "lutd: key -7 is a duplicate: it is at positions 1 and 3");
  EXPECT_THROW(DeviceKeys(static_cast<const int*>(nullptr), 1), std::invalid_argument);
}

// Whether the gather gives each key's row of `values`, and otherwise `absent`.
template <class Row>
bool Gathers(const KeysProblem& problem, const DeviceKeys& keys, const std::vector<Row>& values,
             const GatherOptions& options, const Row& absent) {
  const size_t count = problem.wanted.size();
  const DeviceTable table(values);
  const DeviceArray<Row> out(count);
  const auto gather = [&] {
    Gather(keys, table.data(), table.size(), problem.on_device.data(), count, out.data(), options);
  };
  return ResultOf(out.data(), count, gather, CallsFor(count)) == Generate(count, [&](size_t i) {
           return problem.rows[i] >= 0 ? values[problem.rows[i]] : absent;
         });
}

template <class Row>
void ExpectGathersByKey(const KeysProblem& problem, const DeviceKeys& keys) {
  auto values = RandomRows<Row>(keys.size());
  EXPECT_TRUE(Gathers(problem, keys, values, {.mode = GatherMode::kFill}, Row{}));
  values.push_back(RandomRows<Row>(1, /*seed=*/1).front());
  EXPECT_TRUE(Gathers(problem, keys, values, {.has_default = true}, values.back()));
  EXPECT_TRUE(
      Gathers(problem, keys, values, {.mode = GatherMode::kFill, .has_default = true}, Row{}));
}

void ExpectFindsAndGathers(const KeysProblem& problem) {
  const size_t count = problem.wanted.size();
  SCOPED_TRACE(detail::Text(count, " in ", problem.ids.size(), " keys"));
  const DeviceKeys keys(problem.ids);
  const DeviceArray<int32_t> rows(count);
  const auto find = [&] { Find(keys, problem.on_device.data(), count, rows.data()); };
  EXPECT_TRUE(ResultOf(rows.data(), count, find, CallsFor(count)) == problem.rows);

  const DeviceArray<uint8_t> present(count);
  const auto test = [&] {
    Find(keys, problem.on_device.data(), count, reinterpret_cast<bool*>(present.data()));
  };
  EXPECT_TRUE(ResultOf(present.data(), count, test, CallsFor(count)) ==
              Generate(count, [&](size_t i) -> uint8_t { return problem.rows[i] >= 0 ? 1 : 0; }));

  ExpectGathersByKey<uint32_t>(problem, keys);
}

// An SM holds all of the first index with its rows, part of the second, and none of the third.
TEST_F(KeysTest, FindsAndGathersInBatchesOfAnySize) {
  for (const size_t size : {0, 1, 1001}) {
    for (const size_t count : {1, 4099}) ExpectFindsAndGathers({size, count});
  }
  for (const size_t size : {3001, 60'001, 500'001}) ExpectFindsAndGathers({size, kLargeBatch});
  ExpectFindsAndGathers({3001, kLargeBatch, DenseId});
}

TEST_F(KeysTest, GathersRowsOfAnyWidth) {
  const KeysProblem problem(1001, 5003);
  const DeviceKeys keys(problem.ids);
  ExpectGathersByKey<uint8_t>(problem, keys);
  ExpectGathersByKey<Bytes<3>>(problem, keys);
  ExpectGathersByKey<uint64_t>(problem, keys);
  ExpectGathersByKey<std::array<uint32_t, 12>>(problem, keys);
}

TEST_F(KeysTest, GathersInAGraph) {
  const KeysProblem problem(1001, 5003);
  const DeviceKeys keys(problem.ids);
  const auto values = RandomRows<Bytes<3>>(1002);  // Such rows need memory for their numbers.
  const DeviceTable table(values);
  const auto out = Poisoned<Bytes<3>>(5003);
  const Graph graph([&](cudaStream_t stream) {
    Gather(keys, table.data(), table.size(), problem.on_device.data(), out.size(), out.data(),
           {.stream = stream, .has_default = true});
  });
  graph.Replay();
  ThrowIfError(cudaDeviceSynchronize());
  EXPECT_TRUE(
      Holds(out, [&](size_t i) { return values[problem.rows[i] >= 0 ? problem.rows[i] : 1001]; }));
}

// Means of bags of 8, in a table of small integers. Each is then exact but for its one division.
void ExpectMeansByKey(const KeysProblem& problem, PoolTask<float> task) {
  constexpr size_t kColumns = 4;
  constexpr size_t kLength = 8;
  const size_t size = problem.ids.size();
  task.rows = size + (task.has_default ? 1 : 0);
  const auto values =
      Generate(task.rows * kColumns, [](uint32_t i) { return static_cast<float>(Hash(i) % 64); });
  const DeviceKeys keys(problem.ids);
  const DeviceTable table(values);
  task.bags = problem.wanted.size() / kLength;
  const DeviceArray<float> out(task.bags * kColumns);
  task.table = table.data();
  task.columns = kColumns;
  task.indices = problem.on_device.data();
  task.count = task.bags * kLength;
  task.out = out.data();
  task.reduce = Reduce::kMean;
  const auto means =
      ResultOf(out.data(), out.size(), [&] { Pool(keys, task); }, CallsFor(task.count));

  for (size_t at = 0; at < means.size(); ++at) {
    double sum = 0;
    int rows = 0;
    for (size_t i = at / kColumns * kLength; i < (at / kColumns + 1) * kLength; ++i) {
      const bool is_absent = problem.rows[i] < 0;
      if ((is_absent && task.skip_absent) || (problem.wanted[i] < 0 && task.skip_negative) ||
          problem.wanted[i] == task.padding_index) {
        continue;
      }
      sum += values[(is_absent ? size : problem.rows[i]) * kColumns + at % kColumns];
      ++rows;
    }
    ASSERT_NEAR(means[at], sum / std::max(rows, 1), 1e-4) << "number " << at;
  }
}

TEST_F(KeysTest, PoolsLeaveOutWhatTheyAreAskedTo) {
  const KeysProblem problem(50, 4000);
  ExpectMeansByKey(problem, {.has_default = true});
  ExpectMeansByKey(problem, {.skip_absent = true});
  ExpectMeansByKey(problem, {.has_default = true, .skip_absent = true});
  ExpectMeansByKey(problem, {.skip_negative = true, .has_default = true});
  for (const int64_t padding : {std::ranges::min(problem.ids), problem.ids[7], SparseId(52)}) {
    ExpectMeansByKey(problem, {.padding_index = padding, .has_default = true});
  }
  ExpectMeansByKey({0, 80}, {.skip_absent = true});
}

TEST_F(KeysTest, PoolsLargeBatches) {
  const KeysProblem problem(3001, kLargeBatch);
  ExpectMeansByKey(problem, {.has_default = true});
  ExpectMeansByKey(problem, {.skip_absent = true});
}

TEST_F(KeysTest, AnAbsentKeyIsNamed) {
  const DeviceKeys keys(Ids{8812734411, -17});
  const DeviceTable table(std::vector<float>{1, 2, 3, 4, 5, 6});
  const auto* const wide_rows = reinterpret_cast<const std::array<float, 3>*>(table.data());
  for (const size_t count : {size_t{6}, kLargeBatch}) {
    Ids wanted(count, -17);
    wanted[count - 3] = -42;
    wanted.back() = 0;
    const DeviceArray on_device(wanted);
    const DeviceArray<float> out(count * 3);
    auto* const wide_out = reinterpret_cast<std::array<float, 3>*>(out.data());
    const std::string message =
        detail::Text("lutd: key -42 at position ", count - 3, " is not in the table");
    const auto expect_named = [&](const std::function<void()>& call) {
      for (int i = 0; i < CallsFor(count); ++i)
        EXPECT_EQ(MessageOf<std::out_of_range>(call), message);
    };
    const int64_t* const in = on_device.data();
    expect_named([&] { Gather(keys, table.data(), 2, in, count, out.data()); });
    expect_named([&] { Gather(keys, wide_rows, 2, in, count, wide_out); });
    expect_named([&] { Pool<float>(keys, {table.data(), 2, 3, in, count, count, out.data()}); });

    Gather(keys, table.data(), 2, in, count - 3, out.data());
    EXPECT_EQ(out.ToHost()[count - 4], 2);
  }
}

TEST_F(KeysTest, RefusesWhatDoesNotFitTheKeys) {
  DeviceKeys keys(Ids{5, 6});
  const DeviceTable table(std::vector<float>{1, 2, 3});
  const DeviceArray wanted(Ids{5});
  const DeviceArray<float> out(1);
  const auto gather = [&](size_t skip, size_t rows, const GatherOptions& options) {
    Gather(keys, table.data() + skip, rows, wanted.data(), 1, out.data(), options);
  };
  EXPECT_NO_THROW(gather(0, 2, {}));
  EXPECT_THROW(gather(0, 3, {}), std::invalid_argument);
  EXPECT_THROW(gather(0, 2, {.has_default = true}), std::invalid_argument);
  EXPECT_THROW(gather(1, 2, {}), std::invalid_argument);
  EXPECT_THROW(gather(0, 2, {.mode = GatherMode::kClip}), std::invalid_argument);
  EXPECT_THROW(Gather(table.data(), 3, wanted.data(), 1, out.data(), {.has_default = true}),
               std::invalid_argument);

  PoolTask<float> task{table.data(), 3, 1, wanted.data(), 1, 1, out.data()};
  task.skip_absent = true;
  EXPECT_THROW(Pool(keys, task), std::invalid_argument);
  EXPECT_THROW(Pool(task), std::invalid_argument);

  const DeviceKeys moved = std::move(keys);
  EXPECT_EQ(moved.size(), 2U);
  EXPECT_THROW(gather(0, 0, {}), std::invalid_argument);
}

}  // namespace
}  // namespace lutd::testing
