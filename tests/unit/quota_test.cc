#include "server/rpc/admission/room.h"

#include <gtest/gtest.h>

#include <array>
#include <future>
#include <thread>

#include "tests/support/assertions.h"

namespace lutd::test {
namespace {

using absl::StatusCode;
using namespace std::chrono_literals;

struct FakeGuest final : rpc::Guest {
  void Evict(const absl::Status& /*why*/) override {
    is_evicted = true;
    is_evicted.notify_all();
  }
  void StallFor(Clock::duration time) { waiting_since = Clock::now() - time; }

  std::atomic<bool> is_evicted = false;
  std::unique_ptr<rpc::Room::Seat> seat;
};

void Seat(rpc::Room& room, FakeGuest& guest, uint64_t amount = 1) {
  guest.seat = Must(room.Enter(guest, amount, {}));
}

// Returns once the guest waits.
std::future<void> Queue(rpc::Room& room, FakeGuest& guest, uint64_t amount = 1) {
  const uint64_t before = room.waiting();
  auto seated = std::async(std::launch::async, Seat, std::ref(room), std::ref(guest), amount);
  while (room.waiting() == before) std::this_thread::yield();
  return seated;
}

TEST(Room, RefusesWhenFullAndTakesSeatsBack) {
  rpc::Room room({"a test", 10, 0ms, 1min});
  std::array<FakeGuest, 2> guests;
  Seat(room, guests[0], 7);
  EXPECT_TRUE(Fails(room.Enter(guests[1], 4, {}), StatusCode::kUnavailable, "no room for a test"));
  EXPECT_EQ(room.used(), 7);
  EXPECT_EQ(room.waiting(), 0);
  guests[0].seat.reset();
  Seat(room, guests[1], 1000);
  EXPECT_EQ(room.used(), 10);
}

TEST(Room, StopsWaitingForACallerThatGivesUp) {
  rpc::Room room({"a test", 1, 1h, 1min});
  std::array<FakeGuest, 2> guests;
  Seat(room, guests[0]);
  EXPECT_TRUE(Fails(room.Enter(guests[1], 1, {[] { return true; }}), StatusCode::kCancelled));
}

TEST(Room, SeatsTheNewestFirst) {
  rpc::Room room({"a test", 4, 1h, 1min});
  std::array<FakeGuest, 5> guests;
  Seat(room, guests[0], 2);
  Seat(room, guests[1], 2);
  const auto older = Queue(room, guests[2], 2);
  const auto newer = Queue(room, guests[3], 4);
  guests[1].seat.reset();
  EXPECT_EQ(room.waiting(), 2);
  Seat(room, guests[4], 1);
  guests[4].seat.reset();
  guests[0].seat.reset();
  newer.wait();
  EXPECT_EQ(room.waiting(), 1);
  guests[3].seat.reset();
  older.wait();
  EXPECT_EQ(room.used(), 2);
}

TEST(Room, EvictsTheYoungestOfThoseThatStallAndNoMoreThanItNeeds) {
  rpc::Room room({"a test", 5, 1h, 1min});
  std::array<FakeGuest, 6> guests;
  for (int i = 0; i < 5; ++i) Seat(room, guests[i]);
  for (int i = 0; i < 3; ++i) guests[i].StallFor(1h);
  guests[3].StallFor(1s);
  const auto seated = Queue(room, guests[5]);
  guests[2].is_evicted.wait(false);
  guests[2].seat.reset();
  seated.wait();
  for (const int i : {0, 1, 3, 4}) EXPECT_FALSE(guests[i].is_evicted) << i;
}

TEST(Room, SparesTheOldestAndEvictsNobodyInVain) {
  rpc::Room room({"a test", 4, 0ms, 1min});
  std::array<FakeGuest, 3> guests;
  for (int i = 0; i < 2; ++i) {
    Seat(room, guests[i], 2);
    guests[i].StallFor(1h);
  }
  EXPECT_TRUE(Fails(room.Enter(guests[2], 3, {}), StatusCode::kUnavailable));
  EXPECT_FALSE(guests[0].is_evicted || guests[1].is_evicted);
}

TEST(Room, GivesALargeSeatMoreTime) {
  rpc::Room room({"a test", 1'000'001, 0ms, 1ms, /*grace_units_per_ms=*/1});
  std::array<FakeGuest, 3> guests;
  Seat(room, guests[0]);
  Seat(room, guests[1], 1'000'000);
  guests[1].StallFor(500s);
  EXPECT_TRUE(Fails(room.Enter(guests[2], 1, {}), StatusCode::kUnavailable));
  EXPECT_FALSE(guests[1].is_evicted);
}

}  // namespace
}  // namespace lutd::test
