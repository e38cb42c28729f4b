// A lookup that has timed out, and that the daemon is still working on, spoils no later call.
#include <algorithm>

#include "tests/client/local_daemon.h"

namespace lutd::test {
namespace {

class LateWritesTest : public ClientTest {
 protected:
  void SetUp() override {
    daemon_.Start({.stall_timeout = std::chrono::minutes(10)});
    daemon_.Put("t", {10, 11});
    ASSERT_TRUE(Eventually([&] { return (out_ = hasty_.Empty(ViewOf(zeros_).spec)).ok(); }));
  }
  void TearDown() override { LetTheLookupEnd(); }

  // Makes a lookup into `out` time out, and keeps it in flight in the daemon.
  void TimeOut(const TensorSpan& out) const {
    absl::Status status;
    daemon_.backend->hold_next = true;
    while (daemon_.backend->hold_next) status = hasty_.LookupInto(first_, out).status();
    ASSERT_TRUE(Fails(status, kDeadlineExceeded));
    daemon_.backend->is_holding.wait(false);
  }

  void LetTheLookupEnd() const {
    daemon_.backend->is_holding = false;
    daemon_.backend->is_holding.notify_all();
  }

  static bool HasSecondRows(const TensorSpan& out) {
    return std::ranges::all_of(out.values<int>(), [](int row) { return row == 11; });
  }

  const std::vector<int> zeros_ = std::vector(20'000, 0);
  const std::vector<int> ones_ = std::vector(20'000, 1);
  const GatherRequest first_{"t", ViewOf(zeros_)};
  const GatherRequest second_{"t", ViewOf(ones_)};
  const ClientOptions options_{.timeout = std::chrono::milliseconds(500)};
  const Client hasty_{daemon_.address(), options_};
  absl::StatusOr<Buffer> out_;
};

TEST_F(LateWritesTest, TheSameOutIsFilledOnlyOnceTheDaemonIsDoneWithIt) {
  TimeOut(*out_);
  for (const Client& client : {hasty_, Client(daemon_.address(), options_)}) {
    EXPECT_TRUE(Fails(client.LookupInto(second_, *out_), kDeadlineExceeded, "may still write"));
  }
  LetTheLookupEnd();
  Must(client_.LookupInto(second_, *out_));
  EXPECT_TRUE(HasSecondRows(*out_));
  Must(client_.Put("u", out_->view()));
}

TEST_F(LateWritesTest, TheOutIsNoInputUntilALookupHasFilledIt) {
  TimeOut(*out_);
  LetTheLookupEnd();
  EXPECT_TRUE(Fails(client_.Gather("t", out_->view()), kFailedPrecondition, "timed out"));
  EXPECT_TRUE(Fails(client_.Put("u", out_->view()), kFailedPrecondition, "timed out"));
}

TEST_F(LateWritesTest, ANewBufferIsFreeOfAnOldOnesWrite) {
  TimeOut(*out_);
  out_ = absl::UnknownError("released");
  const Buffer fresh = Must(client_.Empty(ViewOf(zeros_).spec));
  Must(client_.Gather("t", fresh.view()));
  LetTheLookupEnd();
  Must(client_.LookupInto(second_, fresh));
  EXPECT_TRUE(HasSecondRows(fresh));
}

TEST_F(LateWritesTest, OrdinaryMemoryIsNeverWrittenLate) {
  std::vector<int> rows(zeros_.size());
  const TensorSpan out{ViewOf(rows).spec, std::as_writable_bytes(std::span(rows))};
  TimeOut(out);
  std::ranges::fill(rows, 11);
  LetTheLookupEnd();
  ASSERT_TRUE(Eventually([&] { return hasty_.LookupInto(first_, *out_).ok(); }));
  EXPECT_TRUE(HasSecondRows(out));
}

}  // namespace
}  // namespace lutd::test
