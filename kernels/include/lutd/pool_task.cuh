// What a pool reads and writes. See pool.cuh.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "lutd/detail/calls/matrix.cuh"
#include "lutd/detail/lookup/direct_input.h"
#include "lutd/detail/table/number_row.cuh"
#include "lutd/lookup.h"

namespace lutd {

// A device pointer to integers of any type.
struct IntegerPointer {
  IntegerPointer(std::nullptr_t = nullptr) {
  }  // NOLINT(google-explicit-constructor,*-named-parameter)
  template <detail::IntegerNumber Integer>
  IntegerPointer(const Integer* array)  // NOLINT(google-explicit-constructor)
      : numbers{reinterpret_cast<const std::byte*>(array), detail::NumberTypeOf<Integer>()} {}

  detail::DirectNumbers numbers = {nullptr, detail::NumberTypeOf<int32_t>()};
};

// A device pointer to floats of 16 to 64 bits, or to booleans.
struct WeightPointer {
  // NOLINTNEXTLINE(google-explicit-constructor,*-named-parameter)
  WeightPointer(std::nullptr_t = nullptr) {}
  template <class Weight>
    requires(detail::RealNumber<Weight> || std::same_as<Weight, bool>)
  WeightPointer(const Weight* array)  // NOLINT(google-explicit-constructor)
      : numbers{reinterpret_cast<const std::byte*>(array), detail::NumberTypeOf<Weight>()} {}

  detail::DirectNumbers numbers = {};
};

// All arrays are in device memory, and `out` overlaps none of the others. `Element` is float,
// double, __half or __nv_bfloat16.
//
// It may also be PackedInt8, PackedInt4, __nv_fp8_e4m3 or __nv_fp8_e5m2. Then `out` has floats, and
// `table` must start on a multiple of 16 bytes and be padded to one, as a DeviceTable is.
template <detail::MatrixElement Element>
struct PoolTask {
  const Element* table = nullptr;
  size_t rows = 0;
  size_t columns = 0;
  IntegerPointer indices = {};
  size_t count = 0;  // Of the indices in all bags.
  size_t bags = 0;
  detail::ValueOf<Element>* out = nullptr;  // A row for each bag.

  Reduce reduce = Reduce::kSum;
  // Where each bag starts: the first at 0, and none before the one ahead of it. Without offsets,
  // each bag has `count / bags` indices.
  IntegerPointer offsets = {};
  bool include_last_offset = false;  // One more offset follows, which must be `count`.
  // One for each index. A mean divides by their total. Booleans say which indices count, and are
  // the only weights that a max takes.
  WeightPointer weights = {};
  bool skip_negative = false;  // Leaves negative indices out. Otherwise they are errors.
  // An index that is left out. If it is negative, it counts from the table's end, unless it is a
  // key.
  std::optional<int64_t> padding_index = std::nullopt;

  // For a pool by key. With neither, an absent key is an error.
  bool has_default = false;  // The table has one more row, for absent keys.
  bool skip_absent = false;  // Leaves them out, also if there is such a row.
};

}  // namespace lutd
