// An index of keys, as a kernel sees it.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/keys/key_index.h"
#include "lutd/device_table_ref.cuh"

namespace lutd {

// Trivially copyable, and owns nothing. ForEach and Launch make these, and Load takes them, just as
// for a DeviceTableRef.
class DeviceKeysRef {
 public:
  // The key's position among those that the index was built from, or -1. Keys are compared by
  // value, so -1 is not 2^64 - 1.
  template <std::integral Key>
  LUTD_DEVICE int32_t find(Key key) const {
    static_assert(sizeof(Key) <= sizeof(uint64_t));
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number, and keeps its sign.
    const auto bits = static_cast<uint64_t>(key);
    const uint32_t row =
        header_.is_dense() ? header_.FindDense(bits, index_) : header_.FindHashed(bits, index_);
    const bool has_other_sign = bits >> 63 != 0 && std::is_signed_v<Key> != header_.is_signed;
    return row < header_.keys && !has_other_sign ? static_cast<int32_t>(row) : -1;
  }

  template <std::integral Key>
  LUTD_DEVICE bool contains(Key key) const {
    return find(key) >= 0;
  }

  LUTD_DEVICE size_t size() const { return header_.keys; }

 private:
  friend detail::RefAccess;

  // Reads the index by offsets, wherever the launch has put each slot's worth of it.
  struct Reader {
    template <class Word>
    LUTD_DEVICE Word Load(uint32_t offset) const {
      constexpr uint32_t kSlotBytes = sizeof(detail::Slot);
      const auto* const slot = reinterpret_cast<const std::byte*>(&slots[offset / kSlotBytes]);
      return detail::LoadAs<Word>(slot + (sizeof(Word) < kSlotBytes ? offset % kSlotBytes : 0));
    }

    DeviceTableRef<detail::Slot> slots;
  };

  DeviceKeysRef(const detail::KeyIndex& header, const DeviceTableRef<detail::Slot>& slots)
      : header_(header), index_{slots} {}

  LUTD_DEVICE void StartLoad(detail::Locality locality) {
    detail::RefAccess::StartLoad(index_.slots, locality);
  }

  detail::KeyIndex header_;
  Reader index_;
};

template <>
inline constexpr bool detail::kIsRef<DeviceKeysRef> = true;

}  // namespace lutd
