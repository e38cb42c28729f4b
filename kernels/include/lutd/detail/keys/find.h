// The find: from keys to the numbers of their rows. Its table is a KeyIndex.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/keys/key_index.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/lookup/staged_input.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::detail {

// Reads an index with `pilots` and `slots`, which are refs that may be of different kinds.
template <class Pilots, class Slots>
struct IndexRefs {
  template <size_t kCount>
  LUTD_DEVICE std::array<Slot, kCount> ReadSlots(
      const std::array<uint32_t, kCount>& offsets) const {
    std::array<Slot, kCount> read;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) read[i] = slots.template Load<Slot>(offsets[i]);
    return read;
  }

  Pilots pilots;
  Slots slots;
};

// Finds a batch of widened keys, with all their reads in flight at once. `refs` is like IndexRefs.
template <size_t kCount>
LUTD_DEVICE std::array<int32_t, kCount> FindKeys(const KeyIndex& index, auto&& refs,
                                                 const Lookup& lookup,
                                                 const std::array<uint64_t, kCount>& keys) {
  std::array<uint32_t, kCount> rows;
  if (index.is_dense()) {
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) rows[i] = index.FindDense(keys[i], refs.slots);
  } else {
    std::array<uint32_t, kCount> offsets;
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i)
      offsets[i] = index.OffsetOfSlot(index.Hash(keys[i]), refs.pilots);
    const std::array<Slot, kCount> slots = refs.ReadSlots(offsets);
    LUTD_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) rows[i] = KeyIndex::RowIn(slots[i], index.Hash(keys[i]));
  }
  const FindArgs& args = lookup.find;
  std::array<int32_t, kCount> numbers;
  LUTD_UNROLL
  for (uint32_t i = 0; i < kCount; ++i) {
    numbers[i] = rows[i] < index.keys ? static_cast<int32_t>(rows[i]) : args.absent;
  }
  // With the top bit set, a signed key and an unsigned one differ although their bits agree.
  const bool is_foreign = lookup.input_type.is_signed() != index.is_signed;
  if (!is_foreign && !args.skip_negative && !args.has_padding) return numbers;
  LUTD_UNROLL
  for (uint32_t i = 0; i < kCount; ++i) {
    const bool has_top_bit = keys[i] >> 63 != 0;
    if (has_top_bit && is_foreign) numbers[i] = args.absent;
    if (has_top_bit && args.skip_negative) numbers[i] = kLeftOutRow;
    if (args.has_padding && keys[i] == args.padding) numbers[i] = kLeftOutRow;
  }
  return numbers;
}

LUTD_DEVICE KeyIndex LoadKeyIndex(const TableDescriptor& index) {
  return LoadAs<KeyIndex>(index.master);
}

template <class Block>
class StagedFind {
 public:
  LUTD_DEVICE StagedFind(const Block& block, const TableDescriptor& descriptor,
                         const Lookup& lookup, const TileRun& run, Stage stage)
      : block_(block),
        descriptor_(descriptor),
        lookup_(lookup),
        extent_(lookup, run),
        keys_(stage.Fetch(block, lookup, extent_, 1)) {}

  // A thread takes four neighbours. Those past the end only fill the output's padding.
  LUTD_DEVICE TileOutcome Run(const TableRef<Block>& table) const {
    using Refs = IndexRefs<const TableRef<Block>&, const TableRef<Block>&>;
    constexpr uint32_t kKeys = 4;
    const KeyIndex index = LoadKeyIndex(descriptor_);
    std::byte* const output = lookup_.output + extent_.offset;
    AwaitFetch(block_);
    LUTD_NO_UNROLL
    for (uint32_t first = block_.thread() * kKeys; first < extent_.items;
         first += Block::kThreads * kKeys) {
      std::array<uint64_t, kKeys> keys;
      LUTD_UNROLL
      for (uint32_t i = 0; i < kKeys; ++i) {
        keys[i] = WidenKey(keys_[std::min(first + i, extent_.items - 1)], lookup_.input_type);
      }
      const Pack<int32_t, kKeys> numbers{FindKeys(index, Refs{table, table}, lookup_, keys)};
      if (lookup_.find.gives_presence) {
        Pack<bool, kKeys> presence;
        LUTD_UNROLL
        for (uint32_t i = 0; i < kKeys; ++i) presence[i] = numbers[i] >= 0;
        StoreAs(output + first, presence);
      } else {
        StoreAs(output + first * sizeof(int32_t), numbers);
      }
    }
    return {extent_.items};
  }

 private:
  const Block& block_;
  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  const RunExtent extent_;
  const StagedNumbers keys_;
};

// It touches only whole numbers within its arrays, so it also serves as the direct form. A thread
// takes `kBatch` keys at once, a block's width apart.
template <class Block, uint32_t kBatch = 8>
class StreamedFind {
 public:
  using Numbers = std::array<int32_t, kBatch>;
  static constexpr uint32_t kKeysPerPass = kBatch * Block::kThreads;

  // For `count` keys from position `first` on.
  LUTD_DEVICE StreamedFind(const Block& block, const TableDescriptor& descriptor,
                           const Lookup& lookup, uint32_t first, uint32_t count)
      : block_(block), descriptor_(descriptor), lookup_(lookup), first_(first), count_(count) {}

  LUTD_DEVICE uint32_t lookups() const { return count_; }

  LUTD_DEVICE void Run(const TableRef<Block>& table, bool is_whole) const {
    const auto write = [this](uint32_t first, const Numbers& numbers) { Write(first, numbers); };
    const MasterRef master{descriptor_.master};
    if (table.span() != 1 || !table.Holds(LoadKeyIndex(descriptor_).slots_offset - 1)) {
      Find(master, master, write);
    } else if (is_whole) {
      Find(table.share(), table.share(), write);
    } else {
      Find(table.share(), table, write);
    }
  }

  // Calls `use` with each batch's numbers, and with where it starts.
  template <class Pilots, class Slots>
  LUTD_DEVICE void Find(const Pilots& pilots, const Slots& slots, const auto& use) const {
    const KeyIndex index = LoadKeyIndex(descriptor_);
    uint32_t first = block_.thread();
    auto coming = Fetch(first);
    LUTD_NO_UNROLL
    for (; first < count_; first += kKeysPerPass) {
      const auto keys = coming;
      if (first + kKeysPerPass < count_) coming = Fetch(first + kKeysPerPass);
      use(first, FindKeys(index, IndexRefs<Pilots, Slots>{pilots, slots}, lookup_, keys));
    }
  }

  // As a find gives them.
  LUTD_DEVICE void Write(uint32_t first, const Numbers& numbers) const {
    if (lookup_.find.gives_presence) {
      Store(first, [&](uint32_t i) { return numbers[i] >= 0; });
    } else {
      Store(first, [&](uint32_t i) { return numbers[i]; });
    }
  }

  // Writes a result for each key of a batch.
  LUTD_DEVICE void Store(uint32_t first, const auto& result_of) const {
    using Result = decltype(result_of(0));
    std::byte* const to = lookup_.output + PositionOf(first, 0) * sizeof(Result);
    LUTD_UNROLL
    for (uint32_t i = 0; i < kBatch; ++i) {
      if (Has(first, i)) StoreOnce(to + sizeof(Result) * Block::kThreads * i, result_of(i));
    }
  }

  // Of a batch's key number `i`: whether there is one, and where it is in the lookup.
  LUTD_DEVICE bool Has(uint32_t first, uint32_t i) const {
    return first + i * Block::kThreads < count_;
  }
  LUTD_DEVICE uint64_t PositionOf(uint32_t first, uint32_t i) const {
    return uint64_t{first_} + first + uint64_t{i} * Block::kThreads;
  }

  // Starts to load a batch. Those past the end are 0.
  LUTD_DEVICE std::array<uint64_t, kBatch> Fetch(uint32_t first) const {
    std::array<uint64_t, kBatch> keys{};
    WithUnsigned(lookup_.input_type.size_bytes, [&]<class Key>(Key /*type*/) {
      const std::byte* const from = lookup_.input + PositionOf(first, 0) * sizeof(Key);
      const bool is_signed = lookup_.input_type.is_signed();
      LUTD_UNROLL
      for (uint32_t i = 0; i < kBatch; ++i) {
        const Key key = Has(first, i) ? LoadOnce<Key>(from + sizeof(Key) * Block::kThreads * i) : 0;
        keys[i] =
            is_signed ? static_cast<uint64_t>(static_cast<std::make_signed_t<Key>>(key)) : key;
      }
    });
    return keys;
  }

 private:
  const Block& block_;
  const TableDescriptor& descriptor_;
  const Lookup& lookup_;
  const uint32_t first_;
  const uint32_t count_;
};

}  // namespace lutd::detail
