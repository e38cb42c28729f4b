// The owner of an index of keys. Host compilers can include this header too.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <ranges>
#include <span>
#include <stdexcept>
#include <type_traits>

#include "lutd/detail/calls/flaws.h"
#include "lutd/detail/grid/wording.h"
#include "lutd/detail/keys/index_builder.h"
#include "lutd/detail/keys/key_index.h"
#include "lutd/detail/launch/launch_plan.h"
#include "lutd/device_table.h"
#include "lutd/limits.h"
#include "lutd/table_options.h"

namespace lutd {
namespace detail {

struct KeysAccess;

}  // namespace detail

// Finds the position of each of a fixed set of integers, and so its row in any table of the same
// order. It lives in the memory of the current device, and goes on chip as a table does.
class DeviceKeys {
 public:
  // `keys` is in host memory. A duplicate throws std::invalid_argument, which names it.
  template <std::integral Key>
  DeviceKeys(const Key* keys, size_t size, TablePlacement placement = TablePlacement::kAuto)
      : placement_(placement) {
    static_assert(!std::is_same_v<Key, bool> && sizeof(Key) <= sizeof(uint64_t));
    detail::ThrowIfFlawed(detail::LimitFlaw("the number of keys", size, kMaxKeys));
    if (keys == nullptr && size != 0) throw std::invalid_argument("lutd: the keys are null");
    const detail::IndexBuilder builder(std::as_bytes(std::span(keys, size)),
                                       detail::NumberType::Of(DTypeOf<Key>()));
    detail::ThrowIfFlawed(builder.flaw());
    const std::span<const std::byte> bytes = builder.bytes();
    std::memcpy(&header_, bytes.data(), sizeof header_);
    index_ = {reinterpret_cast<const detail::Slot*>(bytes.data()),
              bytes.size() / sizeof(detail::Slot)};
  }

  // From a vector, an array or a span.
  template <std::ranges::contiguous_range Keys>
  explicit DeviceKeys(const Keys& keys, TablePlacement placement = TablePlacement::kAuto)
      : DeviceKeys(std::ranges::data(keys), std::ranges::size(keys), placement) {}

  size_t size() const { return index_.size() != 0 ? header_.keys : 0; }

 private:
  friend detail::KeysAccess;

  detail::KeyIndex header_;  // A copy of the start of `index_`.
  DeviceTable<detail::Slot> index_;
  TablePlacement placement_;
};

namespace detail {

struct KeysAccess {
  static const KeyIndex& HeaderOf(const DeviceKeys& keys) { return keys.header_; }

  static const Slot* IndexOf(const DeviceKeys& keys) {
    if (keys.index_.size() == 0) throw std::invalid_argument("lutd: the keys have been moved from");
    return keys.index_.data();
  }

  static TableDescriptor Describe(const DeviceKeys& keys) {
    return DescribeIndex(keys.header_.keys, reinterpret_cast<const std::byte*>(IndexOf(keys)));
  }

  // For a launch, the index is a table of slots. Every find reads a pilot, and those take a
  // twentieth of it, so they are its hot rows if an SM could hold them.
  static TableNeeds NeedsOf(const DeviceKeys& keys) {
    constexpr uint32_t kMostHotBytes = 192 * kKiB;
    const KeyIndex& header = keys.header_;
    TableNeeds needs{keys.index_.size(), sizeof(Slot), alignof(Slot), {keys.placement_}};
    if (header.is_dense()) {
      const uint64_t used_bytes =
          KeyIndex::kPilotsOffset + (header.dense_entries + 1) * sizeof(uint32_t);
      needs.rows = CeilDiv<uint64_t>(used_bytes, sizeof(Slot));
    } else if (keys.placement_ == TablePlacement::kAuto && header.slots_offset <= kMostHotBytes) {
      needs.options.hot = {0, header.slots_offset / sizeof(Slot)};
    }
    return needs;
  }
};

}  // namespace detail
}  // namespace lutd
