// What the child of a fork gets of its parent's clients and buffers.
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tests/client/local_daemon.h"
#include "tests/support/child_process.h"

namespace lutd::test {
namespace {

using ForkTest = ClientTest;

bool Holds(const Buffer& buffer, int value) {
  return std::ranges::all_of(buffer.values<int>(), [&](int each) { return each == value; });
}

TEST_F(ForkTest, NeitherSideSeesWhatTheOtherWritesToABuffer) {
  const Buffer buffer = Must(client_.Empty({DType::kInt32, {100'000}}));
  std::ranges::fill(buffer.values<int>(), 1);
  ChildProcess child([&] {
    const bool is_a_copy = Holds(buffer, 1) && !buffer.is_shared();
    std::ranges::fill(buffer.values<int>(), 3);
    return is_a_copy;
  });
  std::ranges::fill(buffer.values<int>(), 2);
  EXPECT_TRUE(child.Succeeds());
  EXPECT_TRUE(Holds(buffer, 2) && buffer.is_shared());
}

TEST_F(ForkTest, WorkersGetTheirOwnRowsInInheritedBuffers) {
  daemon_.Put("t", {10, 11, 12, 13});
  const Buffer indices = Must(client_.Empty({DType::kInt32, {1000}}));
  const Buffer rows = Must(client_.Empty({DType::kInt32, {1000}}));
  const auto gather_often = [&](int index) {
    for (int call = 0; call < 200; ++call) {
      std::ranges::fill(indices.values<int>(), index);
      Must(client_.LookupInto(GatherRequest{"t", indices.view()}, rows));
      if (!Holds(rows, 10 + index)) return false;
    }
    return true;
  };
  ASSERT_TRUE(gather_often(0));
  ChildProcess first([&] { return gather_often(1) && Must(client_.Empty({})).is_shared(); });
  ChildProcess second(
      [&] { return gather_often(2) && ChildProcess([&] { return gather_often(3); }).Succeeds(); });
  first.Start();
  second.Start();
  EXPECT_TRUE(gather_often(0));
  EXPECT_TRUE(first.Succeeds());
  EXPECT_TRUE(second.Succeeds());
}

TEST_F(ForkTest, ACallThatNeedsGrpcSaysWhyItFails) {
  daemon_.Put("t", {1});
  Must(client_.List());
  const std::vector<int> many(2 << 20);
  EXPECT_TRUE(ChildProcess([&] {
                const auto says_why = [](const absl::Status& status) -> bool {
                  return Fails(status, kFailedPrecondition, "forked");
                };
                return says_why(client_.List().status()) &&
                       says_why(client_.Put("t", ViewOf(many)).status()) &&
                       says_why(client_.Gather("t", ViewOf(std::array{0})).status()) &&
                       says_why(client_.Gather("t", ViewOf(many)).status()) &&
                       says_why(Client(daemon_.address()).Status().status());
              }).Succeeds());
  EXPECT_EQ(RowsOf("t"), std::vector{1});
}

// Returns whether a client that had made no call works on both sides of a fork.
bool WorksInParentAndChild() {
  LocalDaemon daemon;
  const Client client(daemon.address());
  ChildProcess child([&] { return client.Put("t", ViewOf(std::array{5})).ok(); });
  daemon.Start();
  Must(client.Status());
  return child.Succeeds() && Must(client.Get("t")).tensor.values<int>()[0] == 5;
}

TEST(Fork, BeforeTheFirstCallLeavesEverythingWorking) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, in which gRPC has not started.
  EXPECT_EXIT(_exit(WorksInParentAndChild() ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace lutd::test
