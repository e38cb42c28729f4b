// A thread block simulated by one CPU thread.
#pragma once

#include <array>
#include <atomic>
#include <barrier>
#include <cstddef>
#include <cstdint>
#include <thread>

#include "common/macros.h"
#include "common/sizes.h"
#include "kernels/resident/job.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::backend {

// Lets one thread sleep where a GPU would spin. A signal sent while it is awake is kept for it.
class alignas(64) Event {
 public:
  void Signal() {
    if (signalled_.exchange(1) == 0) signalled_.notify_one();
  }
  void Wait() {
    while (signalled_.exchange(0) == 0) signalled_.wait(0);
  }

 private:
  std::atomic<uint32_t> signalled_ = 0;
};

struct Events {
  std::array<Event, resident::kMaxBlocks> blocks;
  std::array<Event, resident::kTickets> tickets;
};

class HostBlock {
 public:
  static constexpr uint32_t kThreads = 1;
  static constexpr uint32_t kLanes = 1;
  static constexpr bool kHasClusters = true;

  // As on a GPU, a cluster's shared memories lie in one window, and address bits select the rank.
  static constexpr size_t kRankStrideBytes = 256 * kKiB;
  static constexpr size_t kWindowBytes = kRankStrideBytes << detail::kMaxSpanLog2;

  HostBlock(uint32_t index, uint32_t rank, std::barrier<>& cluster, Events& events)
      : index_(index), rank_(rank), cluster_(&cluster), events_(&events) {}

  uint32_t index() const { return index_; }
  uint32_t rank() const { return rank_; }
  static uint32_t threads() { return kThreads; }
  static uint32_t thread() { return 0; }
  static uint32_t lane() { return 0; }
  static uint32_t warp() { return 0; }

  static bool AnyLane(bool value) { return value; }
  static auto FromLane(auto value, uint32_t /*lane*/) { return value; }
  static uint32_t SumOfLanes(uint32_t value) { return value; }
  static uint32_t SumOfEarlierLanes(uint32_t /*value*/) { return 0; }
  static uint32_t Increment(uint32_t& counter) { return counter++; }
  static void SyncWarp() {}
  static void Sync() {}
  void SyncCluster() const { cluster_->arrive_and_wait(); }

  template <class Byte>
  static Byte* InPeer(Byte* address, uint32_t rank) {
    const size_t own_rank = reinterpret_cast<uintptr_t>(address) % kWindowBytes / kRankStrideBytes;
    return address - own_rank * kRankStrideBytes + rank * kRankStrideBytes;
  }

  // A barrier is the count of the bytes that have come and not yet been awaited.
  static void InitBarrier(uint64_t& barrier) { barrier = 0; }

  void Send(uint32_t hop, std::byte* to, auto value, uint64_t& barrier) const {
    detail::StoreAs(InPeer(to, rank_ ^ hop), value);
    std::byte* const count = InPeer(reinterpret_cast<std::byte*>(&barrier), rank_ ^ hop);
    // Release: publishes the value to the acquire in AwaitBytes.
    std::atomic_ref(*reinterpret_cast<uint64_t*>(count))
        .fetch_add(sizeof value, std::memory_order_release);
  }

  static void AwaitBytes(uint64_t& barrier, uint32_t size_bytes, uint32_t /*round*/) {
    const std::atomic_ref count(barrier);
    while (count.load(std::memory_order_acquire) < size_bytes) std::this_thread::yield();
    LUTD_CHECK(count.exchange(0, std::memory_order_relaxed) == size_bytes);
  }

  static uint32_t Now() { return 0; }  // A block that sleeps is in nobody's way.
  static constexpr auto kAfterLoads = std::memory_order_release;

  static void RereadThreadIndex() {}
  void Idle() const { events_->blocks[index_].Wait(); }
  void WakeBlock(uint32_t index) const { events_->blocks[index].Signal(); }
  void WakeHost(uint32_t ticket) const { events_->tickets[ticket].Signal(); }

 private:
  uint32_t index_;
  uint32_t rank_;
  std::barrier<>* cluster_;
  Events* events_;
};

}  // namespace lutd::backend
