#include "client/lutctl/load/load.h"

#include <algorithm>
#include <atomic>
#include <barrier>
#include <cmath>
#include <csignal>
#include <cstring>
#include <thread>
#include <vector>

#include "common/macros.h"

namespace lutd::lutctl::load {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::chrono::milliseconds kLongestWarmUp{200};

std::atomic<bool> is_stopped = false;

// Sleeps until shortly before `due` and then spins, since a sleep ends late.
void AwaitTime(Clock::time_point due) {
  constexpr std::chrono::microseconds kSpinTime{300};
  constexpr std::chrono::milliseconds kLongestSleep{100};
  for (Clock::time_point now; (now = Clock::now()) < due && !is_stopped;) {
    std::this_thread::sleep_until(std::min(due - kSpinTime, now + kLongestSleep));
    std::this_thread::yield();
  }
}

// Sends one client's requests, and keeps its report.
class Loop {
 public:
  Loop(const Options& options, std::span<const Gather> gathers, uint32_t client)
      : options_(options), gathers_(gathers), client_(client), next_gather_(client) {}

  absl::Status WarmUp(const Connect& connect) {
    LUTD_ASSIGN_OR_RETURN(requester_, connect());
    LUTD_RETURN_IF_ERROR(Request(std::nullopt));
    const auto end =
        Clock::now() + std::min<Clock::duration>(options_.duration / 5, kLongestWarmUp);
    while (!options_.rate && !is_stopped && Clock::now() < end) {
      LUTD_RETURN_IF_ERROR(Request(std::nullopt));
    }
    report = {};
    return absl::OkStatus();
  }

  absl::Status Measure(Clock::time_point start) {
    const Clock::time_point end = start + options_.duration;
    if (!options_.rate) {
      do LUTD_RETURN_IF_ERROR(Request(std::nullopt));
      while (!is_stopped && Clock::now() < end);
      return absl::OkStatus();
    }
    const double all = std::ceil(Seconds(options_.duration).count() * *options_.rate);
    for (uint64_t i = client_; static_cast<double>(i) < all && !is_stopped; i += options_.clients) {
      const Seconds after(static_cast<double>(i) / *options_.rate);
      if (Clock::now() >= end) {
        report.missed =
            static_cast<uint64_t>(std::ceil((all - static_cast<double>(i)) / options_.clients));
        break;
      }
      LUTD_RETURN_IF_ERROR(Request(start + std::chrono::duration_cast<Clock::duration>(after)));
    }
    AwaitTime(end);
    return absl::OkStatus();
  }

  Report report;
  absl::Status status;

 private:
  // Sends one request and checks its rows. If it has a time that it is `due`, it waits for that.
  absl::Status Request(std::optional<Clock::time_point> due) {
    const Gather& gather = gathers_[next_gather_++ % gathers_.size()];
    requester_->Prepare(gather);
    if (due) AwaitTime(*due);
    const Clock::time_point now = Clock::now();
    LUTD_ASSIGN_OR_RETURN(const Bytes rows, requester_->Send(gather));
    report.latencies.Add(Clock::now() - std::min(due.value_or(now), now));
    const Bytes right = gather.rows.bytes;
    if (rows.size() == right.size() &&
        (rows.empty() || std::memcmp(rows.data(), right.data(), rows.size()) == 0)) {
      return absl::OkStatus();
    }
    return absl::DataLossError("a reply has the wrong rows");
  }

  const Options& options_;
  const std::span<const Gather> gathers_;
  const uint32_t client_;
  uint64_t next_gather_;
  std::unique_ptr<Requester> requester_;
};

}  // namespace

void StopLoadOnSignals() {
  struct sigaction stop{};
  stop.sa_handler = [](int /*signal*/) { is_stopped = true; };
  stop.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &stop, nullptr);
  sigaction(SIGTERM, &stop, nullptr);
  struct sigaction before{};
  sigaction(SIGHUP, nullptr, &before);
  if (before.sa_handler != SIG_IGN) sigaction(SIGHUP, &stop, nullptr);  // Leaves `nohup` in force.
}

absl::StatusOr<Report> Run(const Options& options, std::span<const Gather> gathers,
                           const Connect& connect) {
  if (!is_stopped) StopLoadOnSignals();
  std::vector<Loop> loops;
  loops.reserve(options.clients);
  Clock::time_point start;
  std::barrier all_are_warm(options.clients, [&]() noexcept { start = Clock::now(); });
  {
    std::vector<std::jthread> threads;
    threads.reserve(options.clients);
    for (uint32_t client = 0; client < options.clients; ++client) {
      threads.emplace_back([&, &loop = loops.emplace_back(options, gathers, client)] {
        loop.status = loop.WarmUp(connect);
        if (!loop.status.ok()) is_stopped = true;
        all_are_warm.arrive_and_wait();
        if (!is_stopped) loop.status = loop.Measure(start);
        if (!loop.status.ok()) is_stopped = true;
      });
    }
  }
  Report all{{}, Seconds(Clock::now() - start).count()};
  for (const Loop& loop : loops) {
    LUTD_RETURN_IF_ERROR(loop.status);
    all.latencies.Add(loop.report.latencies);
    all.missed += loop.report.missed;
  }
  return all;
}

}  // namespace lutd::lutctl::load
