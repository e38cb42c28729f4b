// A lookup on a user's own arrays, with its table. Needs no CUDA.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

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

struct LocalWork {
  // Whether the streamed form of the operation takes it. Otherwise the direct one does.
  bool can_stream() const {
    const uint32_t alignment = std::min(
        {AlignmentOf(table.master), AlignmentOf(lookup.input), AlignmentOf(lookup.output)});
    return alignment == kVectorBytes && CanStream(table, lookup);
  }

  // The widest word that divides a row of a gather or a pool, in the table and in the output.
  uint32_t word_bytes() const {
    return WordBytes(table.row_bytes | AlignmentOf(table.master) | AlignmentOf(lookup.output));
  }

  TableDescriptor table;
  Lookup lookup;
  DirectBags bags;
};

}  // namespace lutd::detail
