// The host memory through which the host and the kernel talk, and what the kernel is launched with.
//
// Every word here has one writer at a time, and is only ever loaded or stored: read-modify-write
// operations are not atomic across the bus.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/resident/board.h"
#include "kernels/resident/job.h"
#include "kernels/resident/parcel.h"
#include "kernels/resident/ring.h"

namespace lutd::resident {

// One table on a shelf.
struct ShelfEntry {
  uint64_t version_id;
  const std::byte* window;  // The part of the master that is on chip. It starts a stripe.
  uint32_t window_bytes;
  uint32_t offset : 24;  // Of the share in shared memory; the same in every block of the span.
  uint32_t span_log2 : 8;

  bool operator==(const ShelfEntry&) const = default;
};

// The list of the tables that one block holds on chip.
struct alignas(16) Shelf {
  static constexpr uint32_t kCapacity = 64;

  // Null if the version is not here.
  constexpr const ShelfEntry* Find(uint64_t version_id) const {
    for (uint32_t i = 0; i < size; ++i) {
      if (entries[i].version_id == version_id) return &entries[i];
    }
    return nullptr;
  }

  bool operator==(const Shelf& other) const {
    return std::ranges::equal(std::span(entries).first(size),
                              std::span(other.entries).first(other.size));
  }

  uint32_t size;
  std::array<ShelfEntry, kCapacity> entries;
};

// The one block that polls the host. The fence before a job's completion waits for every read of
// host memory in flight, so a second poller would slow each request by about 7%.
inline constexpr uint32_t kPoller = 0;

// The one block that watches the clock while it waits for work. A gap of this many nanoseconds
// means that the GPU has run another process meanwhile. On an H200 the shortest such gap is 200 µs,
// and nothing that the daemon itself asks of the driver leaves one of 5.
inline constexpr uint32_t kTimekeeper = 1;
inline constexpr uint32_t kPreemptionTime = 100'000;

// What a block counts.
enum Counter : uint8_t {
  kOnChipLoads,
  kLookupsPerSm,
  kLookupsCluster,
  kLookupsDeviceMemory,
  kLookupsSplit,
  kCounters
};

struct Mailbox {
  // On cache lines of their own, so that a write disturbs only the thread that waits for it.
  struct alignas(128) CompletionWord {
    uint64_t word;
  };
  struct alignas(128) BlockCounters {
    std::array<uint64_t, kCounters> counts;
  };

  // Written by the host.
  Ring ring;
  std::array<Shelf, kMaxBlocks> shelves;  // Read during a reload, and left alone until it ends.

  // Written by the kernel.
  std::array<CompletionWord, kTickets> completions;
  std::array<Parcel, kTickets> parcels;
  std::array<BlockCounters, kMaxBlocks> counters;
  uint32_t preempted_at;  // The timekeeper's clock at the end of the last gap.
};

struct KernelArgs {
  Mailbox* mailbox;
  Board* board;
  uint32_t ring_position;  // Where the previous launch left off.
};

}  // namespace lutd::resident
