// The large segments of an idle client make way for other clients.
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "client/lane/session.h"
#include "tests/client/local_daemon.h"

namespace lutd::test {
namespace {

// Of this process, which is both the daemon and its clients. Each mapping of a page counts.
uint64_t ResidentSharedBytes() {
  std::ifstream maps("/proc/self/smaps");
  uint64_t total_kib = 0;
  bool is_segment = false;
  for (std::string word; maps >> word;) {
    is_segment |= word == "/memfd:lutd-lane";
    if (uint64_t kib = 0; word == "Rss:" && std::exchange(is_segment, false) && maps >> kib) {
      total_kib += kib;
    }
  }
  return total_kib * kKiB;
}

TEST_F(ClientTest, AnIdleClientLosesItsLargeLaneAndLaterOpensAnother) {
  constexpr uint64_t kLargeBytes = lane::client::Session::kMediumSegmentBytes;
  daemon_.Start({.max_shared_bytes = kLargeBytes + kMiB});
  daemon_.Put("t", {10, 11});
  const std::vector<int> ones(100'000, 1);
  const auto gather = [&](const std::vector<int>& indices) {
    EXPECT_EQ(Must(client_.Gather("t", ViewOf(indices))).values<int>().back(), 11);
  };
  gather(ones);
  const uint64_t with_large_lane = ResidentSharedBytes();
  {
    const Client other(daemon_.address());
    EXPECT_TRUE(Eventually([&] {
      gather({1});  // Small calls do not keep the large lane busy.
      return other.Empty({DType::kUint8, {kMiB}}).ok();
    }));
    EXPECT_LT(ResidentSharedBytes(), with_large_lane / 2);
  }
  ASSERT_TRUE(Eventually([&] { return daemon_.engine->Stats().shared_bytes < kMiB; }));
  gather(ones);
  EXPECT_GT(daemon_.engine->Stats().shared_bytes, kLargeBytes);
}

}  // namespace
}  // namespace lutd::test
