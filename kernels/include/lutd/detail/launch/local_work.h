// A lookup on a user's own arrays, with its table. Needs no CUDA.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/launch/tiling.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/detail/pool/direct_pool.h"
#include "lutd/detail/table/descriptor.h"

namespace lutd::detail {

// The widest word that an address is aligned for.
inline uint32_t AlignmentOf(const void* address) {
  return WordBytes(static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address)) | kVectorBytes);
}

// Keeps positions, tiles and blocks within 32 bits, and the next launch's addresses aligned.
constexpr size_t MaxLookupsPerLaunch(size_t row_bytes) {
  return std::min(kGiB, 64 * kGiB / std::bit_ceil(row_bytes));
}

// The first step of a gather or a pool by key.
struct KeyStep {
  TableDescriptor index;
  FindArgs args;
};

struct LocalWork {
  // For a lookup by key: its find, and then the rest, which meet in an int32 for each key.
  std::pair<LocalWork, LocalWork> Steps(const KeyStep& step, std::byte* numbers) const {
    LocalWork find{.table = step.index, .lookup = lookup, .tuning_key = tuning_key};
    find.lookup.operation = Operation::kFind;
    find.lookup.find = step.args;
    find.lookup.count = items();
    find.lookup.output = numbers;
    LocalWork rest = *this;
    rest.lookup.input = numbers;
    rest.lookup.input_type = NumberType::Of(DType::kInt32);
    return {find, rest};
  }

  // Makes a pool leave out one key or, if `step` is null, one row number. That is in range, and may
  // count from the end.
  void SetPadding(int64_t index, KeyStep* step) {
    if (step == nullptr) {
      bags.padding = (index < 0 ? table.rows : 0) + index;
      bags.has_padding = bags.padding <= lookup.input_type.largest();
      return;
    }
    step->args.padding = index;
    step->args.has_padding = index >= 0 || lookup.input_type.is_signed();
    lookup.pool.skip_negative |= step->args.has_padding;
  }

  uint32_t items() const {
    return lookup.operation == Operation::kPool ? bags.indices : lookup.count;
  }

  // Whether the streamed form of the operation takes it. Otherwise the direct one does.
  bool can_stream() const {
    const bool reads_vectors = lookup.operation != Operation::kInterp;
    const uint32_t alignment = std::min({AlignmentOf(table.master), AlignmentOf(lookup.output),
                                         reads_vectors ? AlignmentOf(lookup.input) : kVectorBytes});
    const BagSizes sizes{bags.indices,
                         lookup.operation == Operation::kPool ? lookup.pool.bag_length : 0};
    return alignment == kVectorBytes && CanStream(table, lookup, sizes);
  }

  // The widest word that divides a row of a gather or a pool, in the table and in the output.
  uint32_t word_bytes() const {
    return WordBytes(table.row_bytes | AlignmentOf(table.master) | AlignmentOf(lookup.output));
  }

  // Whether a thread of a direct pool can take a vector of each row.
  bool has_vectors() const {
    return word_bytes() == kVectorBytes && table.size_bytes() / kVectorBytes < UINT32_MAX;
  }
  // Whether the RowDecoder for its one encoding takes the table.
  bool has_wide_codes() const {
    return (table.encoding == Encoding::kInt8 || table.encoding == Encoding::kInt4) &&
           has_vectors() && table.row_bytes % (kWideColumns * sizeof(float)) == 0 &&
           table.size_bytes() < UINT32_MAX;
  }

  // Whether some input would make it report. Nothing clips or wraps to no rows.
  bool may_fail() const {
    if (lookup.operation == Operation::kFind) return false;
    if (lookup.operation == Operation::kInterp) return lookup.interp.outside == Outside::kRaise;
    return lookup.operation == Operation::kPool || lookup.gather.mode == GatherMode::kRaise ||
           (table.rows == 0 && lookup.gather.mode != GatherMode::kFill);
  }

  TableDescriptor table;
  Lookup lookup;
  DirectBags bags = {};

  // For a GPU.
  WordOrAssertion first_bad = {};
  uint64_t tuning_key = 0;  // The same for all versions of a table. With 0, its address serves.
};

// The input of `work` is keys if there is a step for them. Kernels get only the work.
struct KeyedWork {
  LocalWork work;
  std::optional<KeyStep> keys = std::nullopt;
};

}  // namespace lutd::detail
