// A batch that the client splits gives the results and the errors that it would give whole.
#include <array>
#include <numeric>
#include <thread>

#include "common/tensors.h"
#include "tests/client/local_daemon.h"

namespace lutd::test {
namespace {

using SplittingTest = ClientTest;

TEST_F(SplittingTest, APointOutsideHasItsPositionInTheWholeBatch) {
  constexpr uint64_t kNumbers = 600'000;  // More than a piece holds.
  std::vector<double> numbers(kNumbers, 0.5);
  numbers[kNumbers - 3] = 25;
  const std::array<float, 4> entries = {0, 1, 2, 3};
  Must(client_.Put("line", ViewOf(entries)));
  Must(client_.Put("plane", ViewOf(entries, {2, 2}), {{{}, {}}}));
  const auto fails_at = [&](const char* table, const Shape& shape, uint64_t position) {
    return Fails(client_.Interp({table, ViewOf(numbers, shape), InterpMethod::kNearest}),
                 kOutOfRange, "position " + std::to_string(position) + " ");
  };
  EXPECT_TRUE(fails_at("line", {kNumbers}, kNumbers - 3));
  EXPECT_TRUE(fails_at("line", {kNumbers / 2, 2}, kNumbers - 3));
  EXPECT_TRUE(fails_at("plane", {kNumbers / 2, 2}, kNumbers / 2 - 2));
}

// Its batch has more pieces than are in flight at once, and its last piece is short.
class GrpcSplittingTest : public ClientTest {
 protected:
  static constexpr int kRows = 1000;

  GrpcSplittingTest() {
    for (size_t i = 0; i < indices_.size(); ++i)
      indices_[i] = rows_[i] = static_cast<int>(i % kRows);
  }

  void SetUp() override { Start({}); }

  void Start(const rpc::Bounds& bounds) {
    daemon_.Start({}, {bounds});
    std::vector<int> table(kRows);
    std::iota(table.begin(), table.end(), 0);
    daemon_.Put("t", table);
  }

  Client Connect(ClientOptions options = {}) const {
    options.lanes = false;
    return Client(daemon_.address(), options);
  }

  bool GathersTheRows(const Client& client) const {
    return Must(client.Gather("t", ViewOf(indices_))) == CopyOf(ViewOf(rows_));
  }

  std::vector<int64_t> indices_ = std::vector<int64_t>(2'400'001);
  std::vector<int> rows_ = std::vector<int>(indices_.size());
};

TEST_F(GrpcSplittingTest, FillsOut) {
  std::vector<int> out(rows_.size());
  Must(Connect().LookupInto(GatherRequest{"t", ViewOf(indices_)},
                            {ViewOf(out).spec, std::as_writable_bytes(std::span(out))}));
  EXPECT_TRUE(out == rows_);
}

TEST_F(GrpcSplittingTest, ReadsOneGenerationAndReportsOnTheCallersThread) {
  uint64_t reported_bytes = 0;
  const auto swap_once = [&, caller = std::this_thread::get_id()](uint64_t done_bytes, uint64_t) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_GT(done_bytes, reported_bytes);
    if (std::exchange(reported_bytes, done_bytes) == 0) daemon_.Put("t", std::vector<int>(kRows));
  };
  EXPECT_TRUE(GathersTheRows(Connect({.on_progress = swap_once})));
  EXPECT_EQ(reported_bytes, rows_.size() * sizeof(int));
}

TEST_F(GrpcSplittingTest, NamesTheFirstBadIndexWhetherOrNotItFits32Bits) {
  indices_.back() = kRows;
  indices_[300'000] = kRows + 1;
  for (const int64_t bad : {int64_t{-kRows - 1}, int64_t{1} << 31, int64_t{1} << 32}) {
    indices_[200'000] = bad;
    EXPECT_TRUE(Fails(Connect().Gather("t", ViewOf(indices_)), kOutOfRange,
                      "index " + std::to_string(bad) + " at position 200000 "));
  }
}

TEST_F(GrpcSplittingTest, MakesDoWithTheConnectionsAndCallsThatTheDaemonAllows) {
  for (const rpc::Bounds& bounds : {rpc::Bounds{.connections = 2}, rpc::Bounds{.calls = 2}}) {
    Start(bounds);
    EXPECT_TRUE(GathersTheRows(Connect()));
  }
}

TEST_F(GrpcSplittingTest, EndsAtItsDeadlineWhileAPieceIsHeld) {
  daemon_.backend->hold_next = true;
  EXPECT_EQ(Connect({.timeout = std::chrono::milliseconds(200)})
                .Gather("t", ViewOf(indices_))
                .status()
                .code(),
            absl::StatusCode::kDeadlineExceeded);
  if (!daemon_.backend->hold_next.exchange(false)) daemon_.backend->is_holding.wait(false);
  daemon_.backend->is_holding = false;
  daemon_.backend->is_holding.notify_all();
}

}  // namespace
}  // namespace lutd::test
