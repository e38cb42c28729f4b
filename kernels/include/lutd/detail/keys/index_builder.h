// Builds the index of a table's keys on the host, in time that is linear in their number.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "lutd/detail/grid/wording.h"
#include "lutd/detail/keys/key_index.h"
#include "lutd/detail/number_type.h"

namespace lutd::detail {

class IndexBuilder {
 public:
  // For at most `kMaxKeys` integers, which need not be aligned.
  IndexBuilder(std::span<const std::byte> keys, NumberType type)
      : keys_(keys), type_(type), index_(KeyIndex::For(keys.size() / type.size_bytes)) {
    index_.is_signed = type.is_signed();
    bytes_.assign(index_.size_bytes(), std::byte{0xff});
    if (!TryDense()) {
      // Whatever the keys, about one multiplier in 2^33 / `keys` fails.
      std::random_device random;
      do {
        index_.multiplier = std::uniform_int_distribution<uint64_t>()(random) | 1;
      } while (!TryHashed());
    }
    Store(0, index_);
  }

  // Names the first key that repeats an earlier one. If there is any, the index is useless.
  Flaw flaw() const {
    if (repeat_ == kNone) return std::nullopt;
    uint32_t first = 0;
    while (KeyAt(first) != KeyAt(repeat_)) ++first;
    return Text("key ", IntegerText(KeyAt(first) & type_.mask(), type_),
                " is a duplicate: it is at positions ", first, " and ", repeat_);
  }

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct Entry {
    KeyHash hash;
    uint32_t row;
  };

  uint64_t KeyAt(uint32_t row) const {
    uint64_t bits = 0;
    std::memcpy(&bits, &keys_[size_t{row} * type_.size_bytes], type_.size_bytes);
    return WidenKey(bits, type_);
  }

  void Store(size_t offset, const auto& value) {
    std::memcpy(&bytes_[offset], &value, sizeof value);
  }

  bool TryDense() {
    const uint64_t sign = index_.is_signed ? uint64_t{1} << 63 : 0;  // Puts them in order.
    uint64_t lowest = index_.keys == 0 ? 0 : UINT64_MAX;
    uint64_t highest = 0;
    for (uint32_t row = 0; row < index_.keys; ++row) {
      const uint64_t ordered = KeyAt(row) ^ sign;
      lowest = std::min(lowest, ordered);
      highest = std::max(highest, ordered);
    }
    if (highest - lowest >= index_.dense_capacity() - 1) return false;
    index_.lowest = lowest ^ sign;
    index_.dense_entries = highest - lowest + 1;
    for (uint32_t row = 0; row < index_.keys && repeat_ == kNone; ++row) {
      const size_t at = KeyIndex::kPilotsOffset + (KeyAt(row) - index_.lowest) * sizeof row;
      if (std::memcmp(&bytes_[at], &kNone, sizeof kNone) != 0) repeat_ = row;
      Store(at, row);
    }
    return true;
  }

  // Returns false if another multiplier is needed.
  bool TryHashed() {
    SortIntoBuckets();
    bool has_twins = false;  // Keys that no pilot would part.
    for (uint32_t bucket = 0; bucket < index_.buckets; ++bucket) has_twins |= FindTwins(bucket);
    if (has_twins) return repeat_ != kNone;

    // The largest buckets go first, while most slots are free.
    taken_.assign(CeilDiv(index_.slots, 64U), 0);
    std::vector<std::vector<uint32_t>> by_size;
    for (uint32_t bucket = 0; bucket < index_.buckets; ++bucket) {
      const size_t size = EntriesOf(bucket).size();
      if (size >= by_size.size()) by_size.resize(size + 1);
      by_size[size].push_back(bucket);
    }
    std::vector<Pilot> pilots(index_.buckets);
    for (; !by_size.empty(); by_size.pop_back()) {
      for (const uint32_t bucket : by_size.back()) {
        while (!TryToTake(EntriesOf(bucket), pilots[bucket])) {
          if (++pilots[bucket] == 0) return false;
        }
      }
    }

    std::memcpy(&bytes_[KeyIndex::kPilotsOffset], pilots.data(), pilots.size() * sizeof(Pilot));
    for (const auto& [hash, row] : entries_) {
      const uint32_t slot = index_.SlotOf(hash, pilots[index_.BucketOf(hash)]);
      Store(index_.slots_offset + slot * sizeof(Slot), Slot{hash.tag, hash.base + row});
    }
    return true;
  }

  // First into groups of buckets, so that neither pass writes to more places than the caches hold.
  void SortIntoBuckets() {
    constexpr uint32_t kGroupBuckets = 1 << 13;
    entries_.resize(index_.keys);
    std::vector<uint32_t> groups(CeilDiv(index_.buckets, kGroupBuckets) + 1);
    CountingSort(
        index_.keys, [&](uint32_t row) { return Entry{index_.Hash(KeyAt(row)), row}; },
        [](uint32_t bucket) { return bucket / kGroupBuckets; }, groups);

    starts_.assign((groups.size() - 1) * kGroupBuckets + 1, 0);
    std::vector<Entry> group;
    for (size_t i = 0; i + 1 < groups.size(); ++i) {
      group.assign(entries_.begin() + groups[i], entries_.begin() + groups[i + 1]);
      CountingSort(
          group.size(), [&](uint32_t member) { return group[member]; },
          [](uint32_t bucket) { return bucket % kGroupBuckets; },
          std::span(starts_).subspan(i * kGroupBuckets, kGroupBuckets + 1));
    }
  }

  // Puts `count` entries into `entries_` from `starts[0]` on, by their bucket's class, and keeps
  // their order otherwise. Sets the other `starts`, which are 0, to where each class ends.
  void CountingSort(uint32_t count, const auto& entry_at, const auto& class_of,
                    std::span<uint32_t> starts) {
    const auto end_for = [&](const Entry& entry) -> uint32_t& {
      return starts[class_of(index_.BucketOf(entry.hash)) + 1];
    };
    for (uint32_t i = 0; i < count; ++i) ++end_for(entry_at(i));
    std::exclusive_scan(starts.begin() + 1, starts.end(), starts.begin() + 1, starts[0]);
    for (uint32_t i = 0; i < count; ++i) {
      const Entry entry = entry_at(i);
      entries_[end_for(entry)++] = entry;
    }
  }

  std::span<Entry> EntriesOf(uint32_t bucket) {
    return std::span(entries_).subspan(starts_[bucket], starts_[bucket + 1] - starts_[bucket]);
  }

  // Only repeats make a bucket large, and it stops at the first.
  bool FindTwins(uint32_t bucket) {
    const std::span<const Entry> entries = EntriesOf(bucket);
    bool has_twins = false;
    for (size_t i = 1; i < entries.size(); ++i) {
      const auto& [hash, row] = entries[i];
      for (const Entry& earlier : entries.first(i)) {
        if (earlier.hash.tag != hash.tag || earlier.hash.home != hash.home) continue;
        has_twins = true;
        if (earlier.hash.base != hash.base) continue;
        repeat_ = std::min(repeat_, row);
        return true;
      }
    }
    return has_twins;
  }

  // Takes all of the bucket's slots, or none. Most pilots fail in the first loop, which has no
  // branch to mispredict.
  bool TryToTake(std::span<const Entry> entries, Pilot pilot) {
    const auto slot_of = [&](const Entry& entry) { return index_.SlotOf(entry.hash, pilot); };
    bool is_any_taken = false;
    for (const Entry& entry : entries) is_any_taken |= IsTaken(slot_of(entry));
    if (is_any_taken) return false;
    size_t taken = 0;
    while (taken < entries.size() && !IsTaken(slot_of(entries[taken])))
      Flip(slot_of(entries[taken++]));
    if (taken == entries.size()) return true;
    for (const Entry& entry : entries.first(taken)) Flip(slot_of(entry));
    return false;
  }

  bool IsTaken(uint32_t slot) const { return (taken_[slot / 64] >> slot % 64 & 1) != 0; }
  void Flip(uint32_t slot) { taken_[slot / 64] ^= uint64_t{1} << slot % 64; }

  std::span<const std::byte> keys_;
  NumberType type_;
  KeyIndex index_;
  std::vector<std::byte> bytes_;
  uint32_t repeat_ = kNone;  // The row of the first key that repeats an earlier one.

  std::vector<Entry> entries_;    // By bucket, and within each by row.
  std::vector<uint32_t> starts_;  // Of each bucket's entries, and their end.
  std::vector<uint64_t> taken_;   // A bit for each slot.
};

}  // namespace lutd::detail
