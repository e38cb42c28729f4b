// Large batches go through lanes in pieces, on several threads.
#include <algorithm>
#include <numeric>
#include <thread>
#include <utility>
#include <vector>

#include "client/lane/narrow.h"
#include "client/lane/tuning.h"
#include "tests/client/local_daemon.h"
#include "tests/support/child_process.h"

namespace lutd::test {
namespace {

template <class Narrowed, class Wide>
void ExpectNarrowedOnlyIfKept(Wide value) {
  for (size_t count = 1; count <= 21; ++count) {
    for (size_t place = 0; place < count; ++place) {
      std::vector<Wide> wide(count, 5);
      wide[place] = value;
      std::vector<Narrowed> narrowed(count + 1, 9);
      const bool is_kept = lane::client::Narrow(ViewOf(wide).bytes, std::is_signed_v<Wide>,
                                                reinterpret_cast<std::byte*>(narrowed.data()));
      ASSERT_EQ(is_kept, std::in_range<Narrowed>(value)) << value << " at " << place;
      ASSERT_EQ(std::equal(wide.begin(), wide.end(), narrowed.begin()), is_kept);
      ASSERT_EQ(narrowed.back(), 9);
    }
  }
}

TEST(NarrowTest, SaysWhetherEveryIndexKeepsItsValue) {
  for (const int64_t edge : {INT64_MIN + 1, -(1L << 32), -(1L << 31), 0L, 1L << 31, 1L << 32}) {
    for (const int64_t value : {edge - 1, edge, edge + 1}) {
      ExpectNarrowedOnlyIfKept<int32_t>(value);
      ExpectNarrowedOnlyIfKept<uint32_t>(static_cast<uint64_t>(value));
    }
  }
}

class PipelineTest : public ClientTest {
 protected:
  void SetUp() override {
    lane::client::tuning = {.whole_bytes = 4000,
                            .min_piece_bytes = 4000,
                            .max_piece_bytes = 4000,
                            .bytes_per_thread = 4000,
                            .max_threads = 3,
                            .cpus_per_thread = 0};
    daemon_.Start({.stall_timeout = std::chrono::minutes(10)});
    std::iota(rows_.begin(), rows_.end(), 0);
    daemon_.Put("t", rows_);
  }
  void TearDown() override {
    LetTheLookupEnd();
    lane::client::tuning = {};
  }

  void LetTheLookupEnd() const {
    daemon_.backend->is_holding = false;
    daemon_.backend->is_holding.notify_all();
  }

  std::vector<int> rows_ = std::vector(20'000, 0);  // Each is its own number.
};

TEST_F(PipelineTest, ReportsOnTheCallersThreadAndStaysOnItsGeneration) {
  std::vector<std::pair<uint64_t, uint64_t>> reports;
  const auto on_progress = [&, caller = std::this_thread::get_id()](uint64_t done, uint64_t total) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    if (reports.empty()) daemon_.Put("t", {0});
    reports.emplace_back(total, done);
  };
  const std::vector<int64_t> indices(rows_.begin(), rows_.end());
  const Client client(daemon_.address(), {.on_progress = on_progress});
  const LookupResults results =
      Must(client.Lookup({GatherRequest{"t", ViewOf(std::span(indices).first(9000))},
                          GatherRequest{"t", ViewOf(indices)}}));
  EXPECT_EQ(results.generation, 1);
  EXPECT_TRUE(std::ranges::equal(results.tensors[0].values<int>(), std::span(rows_).first(9000)));
  EXPECT_TRUE(std::ranges::equal(results.tensors[1].values<int>(), rows_));
  EXPECT_TRUE(std::ranges::is_sorted(reports));
  EXPECT_EQ(std::ranges::count_if(reports, [](auto each) { return each.first == each.second; }), 2);
  EXPECT_GT(daemon_.engine->Stats().shared_bytes, 4 * kMiB);  // So another thread had a lane.
}

TEST_F(PipelineTest, StartsAgainIfItsTableIsSwappedAndExpires) {
  lane::client::tuning.max_threads = 1;  // So that the swap comes before most pieces.
  daemon_.Start({.retain_for = std::chrono::milliseconds(0)});
  const uint64_t first = daemon_.Put("t", rows_);
  const std::vector<int> sevens(rows_.size(), 7);
  bool is_swapped = false;
  const auto swap = [&](uint64_t /*done*/, uint64_t /*total*/) {
    if (std::exchange(is_swapped, true)) return;
    daemon_.Put("t", sevens);
    EXPECT_TRUE(Eventually([&] { return !daemon_.engine->Read({.at_generation = first}).ok(); }));
  };
  const Client client(daemon_.address(), {.on_progress = swap});
  const LookupResults results = Must(client.Lookup({GatherRequest{"t", ViewOf(rows_)}}));
  EXPECT_EQ(results.generation, first + 1);
  EXPECT_TRUE(std::ranges::equal(results.tensors[0].values<int>(), sevens));
}

TEST_F(PipelineTest, APieceThatTimesOutSpoilsNoLaterCall) {
  const Client hasty(daemon_.address(), {.timeout = std::chrono::milliseconds(500)});
  absl::StatusOr<Buffer> out;
  ASSERT_TRUE(Eventually([&] { return (out = hasty.Empty(ViewOf(rows_).spec)).ok(); }));
  const std::vector<int> ones(rows_.size(), 1);
  absl::Status status;
  daemon_.backend->hold_next = true;
  while (daemon_.backend->hold_next) {
    status = hasty.LookupInto(GatherRequest{"t", ViewOf(ones)}, *out).status();
  }
  ASSERT_TRUE(Fails(status, kDeadlineExceeded));
  daemon_.backend->is_holding.wait(false);

  const GatherRequest next{"t", ViewOf(rows_)};
  EXPECT_TRUE(Fails(hasty.LookupInto(next, *out), kDeadlineExceeded, "may still write"));
  LetTheLookupEnd();
  Must(client_.LookupInto(next, *out));
  EXPECT_TRUE(std::ranges::equal(out->values<int>(), rows_));
}

TEST_F(PipelineTest, AChildKeepsItsParentsResultAndHasThreadsOfItsOwn) {
  const Tensor parents = Must(client_.Gather("t", ViewOf(rows_)));
  ChildProcess child([&] {
    const absl::StatusOr<Tensor> own = client_.Gather("t", parents.view());
    return own.ok() && std::ranges::equal(own->values<int>(), rows_);
  });
  EXPECT_TRUE(child.Succeeds());
}

}  // namespace
}  // namespace lutd::test
