// The unit of work that the host hands to the kernel.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/number_type.h"
#include "lutd/detail/sizes.h"
#include "lutd/lookup.h"

namespace lutd::detail {

// The kernel runs one block on each SM, up to this many.
inline constexpr uint32_t kMaxBlocks = 224;

// Leaves each thread 128 registers.
inline constexpr uint32_t kThreadsPerBlock = 512;

// A job in flight owns a ticket: the index of its completion word and of its place on the board.
inline constexpr uint32_t kTickets = 64;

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

  bool operator==(const BlockSet&) const = default;

 private:
  std::array<uint32_t, kMaxBlocks / 32> words_{};
};

// One immutable version of a table.
struct TableVersion {
  constexpr uint64_t size_bytes() const { return rows * row_bytes; }

  uint64_t id;              // Never repeats, unlike the address.
  const std::byte* master;  // In device memory.
  uint64_t rows;
  uint32_t row_bytes;
  NumberType element = {};
};

// Division as one multiplication, for divisors up to 2^20 and numbers below 2^22.
class Reciprocal {
 public:
  Reciprocal() = default;
  constexpr explicit Reciprocal(uint64_t divisor)
      : scaled_(CeilDiv(uint64_t{1} << kShift, divisor)) {}

  constexpr uint32_t Times(uint32_t number) const { return number * scaled_ >> kShift; }

 private:
  static constexpr uint32_t kShift = 42;
  uint64_t scaled_;
};

// The same in one instruction, for smaller numbers.
class SmallReciprocal {
 public:
  static constexpr uint32_t kMaxDivisor = 1 << 11;
  static constexpr uint32_t kMaxNumber = 1 << 20;

  constexpr explicit SmallReciprocal(uint32_t divisor) : scaled_(CeilDiv(1U << 31, divisor)) {}

  LUTD_DEVICE uint32_t Times(uint32_t number) const { return MultiplyHigh(2 * number, scaled_); }

 private:
  uint32_t scaled_;
};

enum class Operation : uint8_t {
  kGather,
  kPool,
  kInterp,
  kReload,  // Bring shared memory in line with the shelves. The crew is made of whole clusters.
  kStop,    // Leave the kernel. The crew is every block, and nothing else is in flight.
};

// How a lookup's inputs reach the threads, and so which routine runs it.
enum class Road : uint8_t {
  kStaged,    // Through shared memory, a small tile in one trip over the bus. Takes any lookup.
  kStreamed,  // From device memory straight into registers.
  kRouted,    // Streamed, and each index is sent on to the SM that holds its row.
};

// See CutIntoTiles.
struct Tiling {
  Reciprocal rows_per_byte;
  uint32_t row_bytes;  // Of the output.
  uint32_t tile_bytes;
};

struct GatherArgs {
  Tiling tiling;
  GatherMode mode;
  uint8_t span_log2;  // Of the copies, if routed.
};

struct PoolArgs {
  const std::byte* starts;   // A uint32 for each bag, and one for the end. Null with `bag_length`.
  const std::byte* weights;  // May be null.
  uint32_t bag_length;
  uint32_t bags_per_tile;
  NumberType weight_type;
  Reduce reduce;
  bool skip_negative;
};

struct InterpArgs {
  Tiling tiling;
  double point_scale;
  uint8_t rank;  // The coordinates of a point.
  NumberType result_type;
  InterpMethod method;
  bool scale_result;
};

// The host checks every size and address. The kernel checks only the indices.
struct alignas(16) Job {
  TableVersion table;
  const std::byte* input;  // Indices or points.
  std::byte* output;
  uint32_t count;  // Of rows in the output.
  uint32_t tiles;
  union {
    PoolArgs pool;
    GatherArgs gather;
    InterpArgs interp;
  };

  // The blocks that do the work, chosen from those that hold the table, if any does. A member that
  // has lost its copy in the meantime reads the master, so the choice never affects the result.
  BlockSet crew;
  uint8_t members;      // Of the crew.
  uint8_t longest_run;  // The most tiles that a member takes at once.
  Road road;

  uint16_t stamp;  // Tells this use of the ticket from the one before.
  uint8_t ticket;
  Operation operation;
  NumberType input_type;
  // If the poller runs the job itself: all of the input, which it starts to fetch the moment that
  // it sees the job, so that the bus is busy while the block gets ready. Otherwise 0.
  uint16_t early_bytes;
};

// How a job ended, in one word, so that it crosses the bus whole.
class Completion {
 public:
  static constexpr uint64_t kNoBadIndex = (uint64_t{1} << 48) - 1;

  constexpr explicit Completion(uint64_t word) : word_(word) {}
  constexpr Completion(uint16_t stamp, uint64_t first_bad)
      : word_(uint64_t{stamp} << 48 | first_bad) {}

  constexpr uint64_t word() const { return word_; }
  constexpr uint16_t stamp() const { return static_cast<uint16_t>(word_ >> 48); }
  // The position of the first index out of range, or `kNoBadIndex`.
  constexpr uint64_t first_bad() const { return word_ & kNoBadIndex; }

 private:
  uint64_t word_;
};

}  // namespace lutd::detail
