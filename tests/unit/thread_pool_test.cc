#include "server/rpc/transport/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <future>
#include <latch>
#include <thread>
#include <utility>

namespace lutd::rpc {
namespace {

// A pool that takes its tasks from a queue. The destructor waits for all of them.
class QueuedPool {
 public:
  explicit QueuedPool(uint32_t max_threads) : pool_(max_threads) {
    pool_.Start([this](bool may_sleep) { return NextTask(may_sleep); });
  }
  ~QueuedPool() {
    Add(nullptr);
    pool_.Join();
  }

  void Add(ThreadPool::Task task) { tasks_.Add(std::move(task)); }

 private:
  ThreadPool::Task NextTask(bool may_sleep) {
    EXPECT_FALSE(has_leader_.exchange(true)) << "two threads lead";
    ThreadPool::Task task = tasks_.Take(may_sleep);
    has_leader_ = false;
    return task;
  }

  TaskQueue tasks_;
  std::atomic<bool> has_leader_ = false;
  ThreadPool pool_;
};

TEST(ThreadPool, ATaskThatBlocksHoldsUpNoOther) {
  constexpr int kTasks = 8;
  std::atomic<int> started = 0;
  std::latch all_run(kTasks);
  QueuedPool pool(kTasks + 1);
  for (int i = 0; i < kTasks; ++i) {
    pool.Add([&] {
      ++started;
      started.notify_one();
      all_run.arrive_and_wait();
    });
    started.wait(i);
  }
  EXPECT_EQ(started, kTasks);
}

// Tasks that come one at a time wake no other leader, so only the standby can take the last one.
TEST(ThreadPool, TheStandbyLeadsOnceATaskHasLasted) {
  for (int round = 0; round < 20; ++round) {
    std::promise<void> last_ran;
    std::atomic<int> started = 0;
    QueuedPool pool(/*max_threads=*/2);
    const auto start = [&](const ThreadPool::Task& task) {
      const int before = started;
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      pool.Add([&started, task] {
        ++started;
        task();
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

TEST(ThreadPool, RunsEveryTaskWithinItsLimit) {
  for (const int max_threads : {1, 3}) {
    std::atomic<int> running = 0;
    std::atomic<int> done = 0;
    {
      QueuedPool pool(max_threads);
      for (int i = 0; i < 2000; ++i) {
        pool.Add([&] {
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
}  // namespace lutd::rpc
