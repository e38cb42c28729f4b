#include "server/rpc/transport/crew.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <future>
#include <latch>
#include <thread>
#include <utility>

#include "server/rpc/transport/job_queue.h"

namespace lutd {
namespace {

// A crew with a queue to look in. It ends once all jobs have.
class Staffed {
 public:
  explicit Staffed(uint32_t max_threads) : crew_(max_threads) {
    crew_.Start([this](bool may_sleep) { return Look(may_sleep); });
  }
  ~Staffed() {
    Add(nullptr);
    crew_.Join();
  }

  void Add(rpc::Crew::Job job) { jobs_.Add(std::move(job)); }

 private:
  rpc::Crew::Job Look(bool may_sleep) {
    EXPECT_FALSE(is_looking_.exchange(true)) << "two threads lead";
    rpc::Crew::Job job = jobs_.Take(may_sleep);
    is_looking_ = false;
    return job;
  }

  rpc::JobQueue jobs_;
  std::atomic<bool> is_looking_ = false;
  rpc::Crew crew_;
};

TEST(Crew, AJobThatBlocksHoldsUpNoOther) {
  constexpr int kJobs = 8;
  std::atomic<int> started = 0;
  std::latch all_run(kJobs);
  Staffed crew(kJobs + 1);
  for (int i = 0; i < kJobs; ++i) {
    crew.Add([&] {
      ++started;
      started.notify_one();
      all_run.arrive_and_wait();
    });
    started.wait(i);
  }
  EXPECT_EQ(started, kJobs);
}

// Jobs that come one at a time call no other leader, so only the deputy can take the last one.
TEST(Crew, TheDeputyLeadsOnceAJobHasLasted) {
  for (int round = 0; round < 20; ++round) {
    std::promise<void> last_ran;
    std::atomic<int> started = 0;
    Staffed crew(/*max_threads=*/2);
    const auto start = [&](const rpc::Crew::Job& job) {
      const int before = started;
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      crew.Add([&started, job] {
        ++started;
        job();
      });
      while (started == before) std::this_thread::yield();
    };
    for (int i = 0; i < 10; ++i) start([] {});
    start([&] {
      EXPECT_EQ(last_ran.get_future().wait_for(std::chrono::seconds(5)), std::future_status::ready);
    });
    start([&] { last_ran.set_value(); });
  }
}

TEST(Crew, DoesEveryJobWithinItsLimit) {
  for (const int max_threads : {1, 3}) {
    std::atomic<int> running = 0;
    std::atomic<int> done = 0;
    {
      Staffed crew(max_threads);
      for (int i = 0; i < 2000; ++i) {
        crew.Add([&] {
          EXPECT_LE(++running, max_threads);
          std::this_thread::yield();
          --running;
          ++done;
        });
      }
    }
    EXPECT_EQ(done, 2000);
  }
}

}  // namespace
}  // namespace lutd
