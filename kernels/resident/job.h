// The unit of work that the host hands to the resident kernel.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/lookup.h"

namespace lutd::resident {

// The resident kernel is built from the library's private parts. The engine reaches them only here.
using namespace detail;  // NOLINT(google-build-using-namespace)

// The kernel runs one block on each SM, up to this many.
inline constexpr uint32_t kMaxBlocks = 224;

// A job in flight owns a ticket: the index of its completion word and of its place on the board.
inline constexpr uint32_t kTickets = 64;
// Long jobs have tickets from this one on, and blocks serve the lower ones first.
inline constexpr uint32_t kFirstLongTicket = kTickets / 2;

class BlockSet {
 public:
  constexpr void Add(uint32_t first, uint32_t count) {
    for (uint32_t block = first; block < first + count; ++block) {
      words_[block / 32] |= uint32_t{1} << block % 32;
    }
  }
  constexpr bool Contains(uint32_t block) const {
    return (words_[block / 32] >> block % 32 & 1) != 0;
  }
  constexpr uint32_t CountBelow(uint32_t block) const {
    uint32_t count = 0;
    for (uint32_t first = 0; first < block; first += 32) {
      const uint32_t beyond = first + 32 - std::min(block, first + 32);
      count += stdx::popcount(words_[first / 32] << beyond);
    }
    return count;
  }
  constexpr uint32_t size() const { return CountBelow(kMaxBlocks); }
  constexpr bool empty() const { return *this == BlockSet(); }

  constexpr BlockSet With(BlockSet other) const {
    for (size_t i = 0; i < words_.size(); ++i) other.words_[i] |= words_[i];
    return other;
  }
  constexpr BlockSet Without(BlockSet other) const {
    for (size_t i = 0; i < words_.size(); ++i) other.words_[i] = words_[i] & ~other.words_[i];
    return other;
  }
  constexpr bool Overlaps(const BlockSet& other) const { return Without(other) != *this; }

  bool operator==(const BlockSet&) const = default;

 private:
  std::array<uint32_t, kMaxBlocks / 32> words_{};
};

// The most jobs that go to the kernel together.
inline constexpr uint32_t kMaxJobsTogether = 32;

enum class Command : uint8_t {
  kLookup,
  kReload,  // Bring shared memory in line with the shelves. It goes to whole clusters.
  kStop,    // Leave the kernel. It goes to every block, and nothing else is in flight.
};

// Fills one slot of the ring. All that is particular to a table is in its descriptor.
struct alignas(16) Job {
  // The run of tiles that goes with claim number `claim`, whichever block makes it. A claim takes
  // some microseconds, so runs start long. They shrink towards the end, so that all blocks finish
  // together. They go from the last tile to the first, because a partial tile is slow. It counts
  // from `first_tile`.
  constexpr TileRun ClaimedRun(uint32_t claim) const {
    uint32_t left = lookup.tiling.tiles;
    for (uint32_t count = lookup.tiling.longest_run; count > 1; count /= 4) {
      const uint32_t kept_back = std::min(left, block_count * (count - 1));
      const uint32_t claims = (left - kept_back) / count;
      if (claim < claims) return {left - (claim + 1) * count, count, false};
      left -= claims * count;
      claim -= claims;
    }
    if (claim >= left) return {0, 0, true};
    return {left - claim - 1, 1, claim + 1 == left};
  }

  Lookup lookup;                 // Counts only this job's tiles: none, unless it is a `kLookup`.
  const TableDescriptor* table;  // In device memory. Null unless the command is `kLookup`.
  // The blocks that do the work. One that has no copy of the table reads the master, so the choice
  // never affects the result.
  BlockSet blocks;
  uint32_t first_tile;  // Those before it were the lookup's earlier jobs.
  uint8_t block_count;
  Command command : 2;
  // How many more jobs come with this one. The poller reads and posts them all at once.
  uint8_t followers : 6;
  uint8_t ticket;
  // If not 0, the poller sends the result back in so many words of a Parcel, and not to the output.
  uint8_t parcel_words;
  uint16_t stamp;  // Tells this use of the ticket from the one before.
  // If the poller runs the job itself: the size of the input, which it starts to fetch the moment
  // that it sees the job, so that the bus is busy while the block gets ready. Otherwise 0.
  uint16_t early_bytes;
};

// A job with a copy of its table's descriptor, which the poller adds.
struct LoadedJob {
  Job job;
  TableDescriptor table;
};

// How a job ended, in one word, so that it crosses the bus whole.
class Completion {
 public:
  constexpr explicit Completion(uint64_t word) : word_(word) {}
  constexpr Completion(uint16_t stamp, uint64_t first_bad)
      : word_(uint64_t{stamp} << 48 | first_bad) {}

  constexpr uint64_t word() const { return word_; }
  constexpr uint16_t stamp() const { return static_cast<uint16_t>(word_ >> 48); }
  // The position of the first index or point out of range, or `kNoBadIndex`.
  constexpr uint64_t first_bad() const { return word_ & kNoBadIndex; }

 private:
  uint64_t word_;
};

}  // namespace lutd::resident
