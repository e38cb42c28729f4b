#include "proto/lane/link.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <thread>

#include "common/errors.h"
#include "tests/support/assertions.h"
#include "tests/support/must.h"

namespace lutd::lane {
namespace {

using absl::StatusCode;
using std::chrono::microseconds;
using test::Fails;
using test::Must;

std::array<int, 2> SocketPair() {
  std::array<int, 2> fds{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds.data()), 0);
  return fds;
}

class LinkTest : public testing::Test {
 protected:
  void UseMessageArea(microseconds spin_time) {
    client_.Use(area_, spin_time);
    daemon_.Use(area_, spin_time);
  }

  MessageArea area_{};
  const std::array<int, 2> fds_ = SocketPair();
  Link client_{FileDescriptor(fds_[0]), End::kClient};
  Link daemon_{FileDescriptor(fds_[1]), End::kDaemon};
  const Link::Deadline deadline_ = Link::Clock::now() + std::chrono::minutes(2);
};

// The pauses are about as long as it takes to fall asleep, which is when a wake-up could be lost.
TEST_F(LinkTest, CarriesMessagesOfAnySizeAwakeOrAsleep) {
  UseMessageArea(microseconds(0));
  const std::jthread echo([this] {
    for (Message message; daemon_.Receive(message, deadline_).ok();) {
      Must(daemon_.Send(message, deadline_));
    }
  });
  for (uint64_t i = 0; i < 3000; ++i) {
    const size_t size = i % 100 == 0 ? 250'000 : i;
    const Failure sent{i, std::string(size, static_cast<char>(i))};
    for (const auto end = Link::Clock::now() + microseconds(i % 64); Link::Clock::now() < end;) {
    }
    Must(client_.Send(sent, deadline_));
    Message reply;
    Must(client_.Receive(reply, deadline_));
    EXPECT_EQ(std::get<Failure>(reply).code, i);
    EXPECT_TRUE(std::get<Failure>(reply).message == sent.message);
  }
  client_.Shutdown(SHUT_RDWR);
}

TEST_F(LinkTest, GoesOnAfterATimeoutOrAMessageThatIsTooLarge) {
  UseMessageArea(microseconds(100));
  Message message;
  EXPECT_TRUE(Fails(daemon_.Receive(message, Link::Clock::now()), StatusCode::kDeadlineExceeded));
  EXPECT_TRUE(Fails(client_.Send(Failure{0, std::string(kMaxMessageBytes, 'x')}, deadline_),
                    StatusCode::kResourceExhausted));
  Must(client_.Send(Release{5}, deadline_));
  client_.Shutdown(SHUT_RDWR);
  Must(daemon_.Receive(message, deadline_));
  EXPECT_EQ(std::get<Release>(message).buffer, 5);
  EXPECT_TRUE(Fails(daemon_.Receive(message, deadline_), StatusCode::kUnavailable, "closed"));
}

TEST_F(LinkTest, DoesNotTrustTheSizeInTheMessageArea) {
  UseMessageArea(microseconds(0));
  area_.outboxes[0].size_bytes = sizeof(MessageArea::Outbox::message) + 1;
  area_.outboxes[0].sequence = 1;
  Message message;
  EXPECT_TRUE(Fails(daemon_.Receive(message, deadline_), StatusCode::kUnavailable, "malformed"));
}

// Clients and daemons of different releases meet, so other bytes need another `kVersion`.
TEST(LaneMessages, KeepTheirBytes) {
  const GatherRequest gather{"t", {{DType::kInt32, {300}}, {}}, GatherMode::kClip};
  std::string bytes;
  Encode(Lookups{{7}, 0, {2, 128}, 16, {gather}, {{0, 64}}}, bytes);
  const std::vector<uint8_t> right = {3,   7, 0, 0,    2, 0x80, 1, 16, 1, 0, 1,
                                      't', 4, 1, 0xac, 2, 0,    0, 3,  1, 0, 64};
  EXPECT_EQ(std::vector<uint8_t>(bytes.begin(), bytes.end()), right);

  Message message;
  const Bytes whole = std::as_bytes(std::span(bytes));
  for (size_t size = 0; size <= whole.size(); ++size) {
    EXPECT_EQ(Decode(whole.first(size), message), size == whole.size());
  }
}

// A client of any version can read a failure without a reason, such as the refusal of its version.
TEST(LaneMessages, AFailureEndsWithItsDetailsIfItHasAny) {
  const absl::Status plain = absl::UnavailableError("no");
  const absl::Status detailed = WithDetails(plain, {ErrorReason::kBehind, 7, "id"});
  for (const auto& [error, details] : {std::pair(detailed, "\1\7\2id"), std::pair(plain, "")}) {
    std::string bytes;
    Encode(FailureOf(error), bytes);
    EXPECT_EQ(bytes, std::string("\0\16\2no", 5) + details);
    Message message;
    ASSERT_TRUE(Decode(std::as_bytes(std::span(bytes)), message));
    EXPECT_EQ(ErrorOf(std::get<Failure>(message)), error);
  }
}

}  // namespace
}  // namespace lutd::lane
