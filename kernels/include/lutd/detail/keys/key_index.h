// The index of a table's keys, and how a key is found in it.
//
// It is a perfect hash, so a find takes two reads and no branch. A key's hash picks a *bucket* of
// about four keys. The bucket's *pilot*, which was chosen so that no two keys collide, then leads
// to a *slot*. The hash is one-to-one, and the slot's position implies as many bits of it as a
// row's number takes. So 8 bytes hold both the number and enough to tell the key from every other.
//
// Keys that lie close together are *dense*, and get an array of row numbers instead.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/number_type.h"
#include "lutd/detail/sizes.h"
#include "lutd/detail/table/descriptor.h"
#include "lutd/detail/table/table_ref.h"
#include "lutd/limits.h"

namespace lutd::detail {

using Pilot = uint16_t;

// An empty one has all bits set.
struct alignas(8) Slot {
  uint32_t tag;
  uint32_t number;  // The hash's `base`, plus the row's number.
};

// A key is known by its `tag`, its `home` and its `base` together.
struct KeyHash {
  uint32_t tag;   // Picks the bucket.
  uint32_t home;  // The slot from which the pilot moves it.
  uint32_t base;  // A multiple of the number of keys.
};

// The start of an index. The pilots and then the slots follow it, or else the dense keys' array.
// Its size depends on the number of keys alone, so a captured graph can go on with other keys.
struct alignas(16) KeyIndex {
  static constexpr uint32_t kPilotsOffset = 128;
  static constexpr uint64_t kMixer = 0xd6e8'feb8'6659'fd93;

  // For at most `kMaxKeys`. An index takes 9.2 bytes for each.
  static constexpr KeyIndex For(uint32_t keys) {
    KeyIndex index{.keys = keys, .buckets = keys / 4 + 1, .slots = (keys + keys / 12) / 2 * 2 + 8};
    index.bases = CeilDiv<uint64_t>(uint64_t{1} << 32, index.slots);
    index.slots_offset =
        RoundUp<uint32_t>(kPilotsOffset + index.buckets * sizeof(Pilot), kVectorBytes);
    return index;
  }

  constexpr uint32_t size_bytes() const { return slots_offset + slots * sizeof(Slot); }
  constexpr bool is_dense() const { return multiplier == 0; }
  constexpr uint32_t dense_capacity() const {
    return (size_bytes() - kPilotsOffset) / sizeof(uint32_t);
  }

  // Every step can be undone, so different keys give different numbers.
  constexpr uint64_t Mix(uint64_t key) const {
    const uint64_t product = key * multiplier;
    return (product ^ product >> 32) * kMixer;
  }

  // The home is the upper half of `low * slots`. Where that agrees, the lower halves are `slots` or
  // more apart, and so the bases differ.
  constexpr KeyHash Hash(uint64_t key) const {
    const uint64_t mixed = Mix(key);
    const auto low = static_cast<uint32_t>(mixed);
    return {static_cast<uint32_t>(mixed >> 32), Scale(low, slots),
            Scale(low * slots, bases) * keys};
  }

  constexpr uint32_t BucketOf(KeyHash hash) const { return Scale(hash.tag, buckets); }

  // The move depends on the tag alone, so keys with one tag and one slot have one home.
  constexpr uint32_t SlotOf(KeyHash hash, uint32_t pilot) const {
    const uint32_t slot = hash.home + Scale((hash.tag ^ pilot * 0x85eb'ca6b) * 0xc2b2'ae35, slots);
    return std::min(slot, slot - slots);
  }

  // In the rest, `index` is a ref that reads the index.

  LUTD_DEVICE uint32_t OffsetOfSlot(KeyHash hash, const auto& index) const {
    const auto pilot =
        index.template Load<Pilot>(kPilotsOffset + BucketOf(hash) * uint32_t{sizeof(Pilot)});
    return slots_offset + SlotOf(hash, pilot) * uint32_t{sizeof(Slot)};
  }

  // These give the key's row, or `keys` or more if it is absent.

  static constexpr uint32_t RowIn(Slot slot, KeyHash hash) {
    return slot.tag == hash.tag ? slot.number - hash.base : UINT32_MAX;
  }

  LUTD_DEVICE uint32_t FindHashed(uint64_t key, const auto& index) const {
    const KeyHash hash = Hash(key);
    return RowIn(index.template Load<Slot>(OffsetOfSlot(hash, index)), hash);
  }

  // The array has an empty entry at its end, for all keys outside it.
  LUTD_DEVICE uint32_t FindDense(uint64_t key, const auto& index) const {
    const auto entry = static_cast<uint32_t>(std::min<uint64_t>(key - lowest, dense_entries));
    return index.template Load<uint32_t>(kPilotsOffset + entry * uint32_t{sizeof(uint32_t)});
  }

  // Maps all numbers evenly to those below `count`.
  static constexpr uint32_t Scale(uint32_t number, uint32_t count) {
    return uint64_t{number} * count >> 32;
  }

  uint64_t multiplier = 0;  // Odd and random, so that nobody can choose keys that collide.
  uint64_t lowest = 0;      // Of dense keys.
  uint32_t dense_entries = 0;
  uint32_t keys = 0;
  uint32_t buckets = 0;
  uint32_t slots = 0;
  uint32_t bases = 0;  // How many a hash can have.
  uint32_t slots_offset = 0;
  bool is_signed = false;  // Whether keys with the top bit set are negative.
};

static_assert(sizeof(KeyIndex) <= KeyIndex::kPilotsOffset);
static_assert(KeyIndex::For(kMaxKeys).bases * kMaxKeys < UINT32_MAX, "or a number could wrap");

// The key as 64 bits. `bits` is the key as stored, widened with zeros.
constexpr uint64_t WidenKey(uint64_t bits, NumberType type) {
  return bits > type.largest() ? bits | ~type.mask() : bits;
}

// What an SM keeps of an index that it cannot hold whole: the pilots, and as many slots as leave L1
// enough lines for the reads in flight. It keeps nothing if not even the pilots fit.
constexpr uint32_t IndexWindowBytes(uint32_t keys, uint32_t shared_bytes) {
  const uint32_t window_bytes = shared_bytes * 5 / 6 / kStripeBytes * kStripeBytes;
  return KeyIndex::For(keys).slots_offset <= window_bytes ? window_bytes : 0;
}

// An index is a table too, with slots for rows, and so goes on chip like any other.
constexpr TableDescriptor DescribeIndex(uint32_t keys, const std::byte* index) {
  return {.id = 0,
          .master = index,
          .rows = KeyIndex::For(keys).size_bytes() / sizeof(Slot),
          .row_bytes = sizeof(Slot),
          .element = NumberType::Of(DType::kUint64),
          .keys = keys};
}

}  // namespace lutd::detail
