// How a warp has its peers look up rows for it.
//
// Each random read of a peer's shared memory crosses the cluster's network on its own, and those
// are slower than reads of L2. Whole lines cross it quickly. So a warp sorts its requests by the
// block that holds the row, and trades them in bulk with the warps of the same number in the other
// blocks of the span. Each looks up what it was asked for in its own share, and sends that back.
// Warps trade independently, and no barrier spans a block or a cluster.
//
// A round is: Reserve, Ask for each row, Trade, and then read the answers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/sizes.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

// The warps that take part: on a GPU, every warp of a block.
inline constexpr uint32_t kExchangeWarps = 16;

// The shared memory for the exchange. It starts at the stage, which is idle meanwhile, and runs
// into the memory for tables.
inline constexpr uint32_t kExchangeBytes = 32 * kKiB;
inline constexpr uint32_t kExchangeExtraBytes = RoundUp(kExchangeBytes - kStageBytes, kStripeBytes);

// What a warp keeps from one run to the next.
struct ExchangeBarriers {
  LUTD_DEVICE void Reset(const auto& block) {
    block.InitBarrier(requests);
    block.InitBarrier(answers);
    rounds = 0;
  }

  uint64_t requests;
  uint64_t answers;
  uint32_t rounds;
};

// Every lane of the warp holds a copy, and calls it in step. An answer is one `Cell` of the share.
template <class Block, class Cell, uint32_t kSpan>
class Exchange {
 public:
  // Where a request and its answer go, if the peer has a free slot in this round.
  struct Slot {
    bool exists;
    uint32_t number;
  };

  LUTD_DEVICE Exchange(const Block& block, std::byte* memory, ExchangeBarriers& barriers,
                       LocalRef share)
      : block_(block),
        answers_(Opaque(memory + block.warp() * kCapacity * sizeof(Cell))),
        inbox_(Opaque(memory + (kExchangeWarps * sizeof(Cell) + block.warp() * sizeof(Request)) *
                                   kCapacity)),
        barriers_(barriers),
        cells_{Opaque(share.bytes - sizeof(Cell))},
        rounds_(barriers.rounds) {}

  // Begins a round. Takes slots for the blocks that are these `hops` away; hop 0 gets none.
  template <size_t kCount>
  LUTD_DEVICE std::array<Slot, kCount> Reserve(const std::array<uint32_t, kCount>& hops) const {
    block_.SyncWarp();  // Every lane has read its answers.
    ForEach<kVectorBytes / sizeof(Request)>([&](uint32_t /*i*/, uint32_t slot) {
      StoreAs(outbox() + slot * sizeof(Request), Vector{});
    });
    std::array<uint32_t, kCount> numbers;
    if constexpr (kSpan <= 4) {
      numbers = NumberByScan(hops);
    } else {
      numbers = NumberByAtomics(hops);
    }
    std::array<Slot, kCount> slots;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i)
      slots[i] = {numbers[i] < FirstSlot(hops[i] + 1), numbers[i]};
    return slots;
  }

  // For the cell that holds byte `at` of the peer's share.
  LUTD_DEVICE void Ask(Slot slot, uint32_t at) const {
    StoreAs(outbox() + slot.number * sizeof(Request), static_cast<Request>(at / sizeof(Cell) + 1));
  }

  LUTD_DEVICE void Trade() {
    const uint32_t answer_bytes = SendRequests();
    block_.AwaitBytes(barriers_.requests, kSlots * sizeof(Request), rounds_);
    SendAnswers();
    block_.AwaitBytes(barriers_.answers, answer_bytes, rounds_++);
  }

  LUTD_DEVICE const std::byte* Answer(Slot slot) const {
    return answers_ + slot.number * sizeof(Cell);
  }

  // After the last round.
  LUTD_DEVICE void Close() const {
    if (block_.lane() == 0) barriers_.rounds = rounds_;
  }

 private:
  // A cell of the share, counted from 1. An unused slot has 0, and is looked up like any other.
  using Request = uint16_t;

  static constexpr uint32_t kPerVector = kVectorBytes / sizeof(Cell);  // Answers sent together.
  static constexpr uint32_t kBatch = std::max(kPerVector, 2U);         // Requests sent together.
  static constexpr uint32_t kCapacity =
      kExchangeBytes / kExchangeWarps / (sizeof(Cell) + sizeof(Request)) / 8 * 8;
  static constexpr uint32_t kSlotsPerPeer = kCapacity / (kSpan - 1) / kBatch * kBatch;
  static constexpr uint32_t kSlots = kSlotsPerPeer * (kSpan - 1);
  static_assert(sizeof(Cell) * kCapacity * kExchangeWarps >= kStageBytes,
                "peers write the inbox while this block may still be using its stage");
  static_assert((sizeof(Cell) + sizeof(Request)) * kCapacity * kExchangeWarps + sizeof(Cell) <=
                    kExchangeBytes,
                "unused slots read the cell before a share");

  // The outbox and the counters reuse the answers' memory, since no answer arrives before all
  // requests have left.
  LUTD_DEVICE std::byte* outbox() const { return answers_; }
  LUTD_DEVICE uint32_t* counters() const {
    return reinterpret_cast<uint32_t*>(answers_ + kCapacity * sizeof(Request));
  }

  static constexpr uint32_t FirstSlot(uint32_t hop) { return (hop - 1) * kSlotsPerPeer; }

  // Two ways to number the warp's requests to each peer, from that peer's first slot on.

  template <size_t kCount>
  LUTD_DEVICE auto NumberByAtomics(const std::array<uint32_t, kCount>& hops) const {
    for (uint32_t first = 0; first < kSpan; first += Block::kLanes) {
      const uint32_t hop = first + block_.lane();
      if (hop < kSpan) counters()[hop] = FirstSlot(hop);
    }
    block_.SyncWarp();
    std::array<uint32_t, kCount> numbers;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) numbers[i] = block_.Increment(counters()[hops[i]]);
    return numbers;
  }

  // Atomics on one counter run one after another, and with few peers most lanes would collide. So
  // here the counters are fields of one word, and each lane learns from a scan what the lanes
  // before it take.
  template <size_t kCount>
  LUTD_DEVICE auto NumberByScan(const std::array<uint32_t, kCount>& hops) const {
    constexpr uint32_t kFieldBits = 10;  // Hop 0 gets the two that are left.
    static_assert(FirstSlot(kSpan - 1) + kCount * Block::kLanes < 1 << kFieldBits);
    const auto field = [](uint32_t hop) { return (3 - hop) * kFieldBits; };
    std::array<uint32_t, kCount> numbers;
    uint32_t counts = 0;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) {
      numbers[i] = counts;
      counts += kSpan == 2 ? hops[i] : 1U << field(hops[i]);
    }
    uint32_t earlier = block_.SumOfEarlierLanes(counts);
    LUTD_UNROLL
    for (uint32_t hop = 2; hop < kSpan; ++hop) earlier += FirstSlot(hop) << field(hop);
    block_.SyncWarp();
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) {
      numbers[i] += earlier;
      // Opaque makes the compiler work out the field's place again. Keeping it would spill.
      if (kSpan != 2) numbers[i] = (numbers[i] >> field(Opaque(hops[i]))) % (1 << kFieldBits);
    }
    return numbers;
  }

  // Deals out the slots to the lanes, `kStride` at a time.
  template <uint32_t kStride>
  static constexpr uint32_t kPerLane = CeilDiv(kSlots, Block::kLanes* kStride);
  template <uint32_t kStride>
  LUTD_DEVICE void ForEach(const auto& visit) const {
    LUTD_UNROLL
    for (uint32_t i = 0; i < kPerLane<kStride>; ++i) {
      const uint32_t slot = (i * Block::kLanes + block_.lane()) * kStride;
      if (slot < kSlots) visit(i, slot);
    }
  }

  // Hops are symmetric, so two peers use the same slots for each other.
  static LUTD_DEVICE uint32_t HopFor(uint32_t slot) {
    return kSpan == 2 ? 1 : slot / kSlotsPerPeer + 1;
  }

  // Of the vector of answers that starts at `slot`. A peer's first is sent even if it is empty: it
  // tells the peer that its requests have been read, so that it may send the next.
  static LUTD_DEVICE bool IsAnswered(uint32_t slot, uint32_t first_request) {
    return first_request != 0 || slot % kSlotsPerPeer == 0;
  }

  // `kCount` neighbouring requests.
  template <uint32_t kCount>
  using Requests = std::tuple_element_t<kCount / 2, std::tuple<uint16_t, uint32_t, uint64_t>>;
  static LUTD_DEVICE uint32_t Nth(uint64_t requests, uint32_t n) {
    return static_cast<uint32_t>(requests >> n / 2 * 32) >> n % 2 * 16 & UINT16_MAX;
  }

  // The whole warp reads all of a box, before anything is sent that lets a peer overwrite it.
  template <uint32_t kStride>
  LUTD_DEVICE auto ReadAll(const std::byte* box) const {
    std::array<Requests<kStride>, kPerLane<kStride>> requests{};
    ForEach<kStride>([&](uint32_t i, uint32_t slot) {
      requests[i] = LoadAs<Requests<kStride>>(box + slot * sizeof(Request));
    });
    block_.SyncWarp();
    return requests;
  }

  // Returns the size of the answers.
  LUTD_DEVICE uint32_t SendRequests() const {
    block_.SyncWarp();  // Every lane has asked.
    const auto requests = ReadAll<kBatch>(outbox());
    uint32_t vectors = 0;
    ForEach<kBatch>([&](uint32_t i, uint32_t slot) {
      block_.Send(HopFor(slot), inbox_ + slot * sizeof(Request), requests[i], barriers_.requests);
      LUTD_UNROLL
      for (uint32_t j = 0; j < kBatch; j += kPerVector) {
        vectors += IsAnswered(slot + j, Nth(requests[i], j)) ? 1 : 0;
      }
    });
    return block_.SumOfLanes(vectors) * kVectorBytes;
  }

  LUTD_DEVICE void SendAnswers() const {
    const auto requests = ReadAll<kPerVector>(inbox_);
    std::array<Pack<Cell, kPerVector>, kPerLane<kPerVector>> answers;
    LUTD_UNROLL
    for (uint32_t i = 0; i < answers.size(); ++i) {
      LUTD_UNROLL
      for (uint32_t j = 0; j < kPerVector; ++j) {
        answers[i][j] = cells_.Load<Cell>(Nth(requests[i], j) * sizeof(Cell));
      }
    }
    ForEach<kPerVector>([&](uint32_t i, uint32_t slot) {
      if (!IsAnswered(slot, Nth(requests[i], 0))) return;
      block_.Send(HopFor(slot), answers_ + slot * sizeof(Cell), answers[i], barriers_.answers);
    });
  }

  const Block& block_;
  std::byte* const answers_;
  std::byte* const inbox_;
  ExchangeBarriers& barriers_;
  const LocalRef cells_;
  uint32_t rounds_;
};

}  // namespace lutd::detail
