// A whole gather in one call, from device memory to device memory.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "lutd/detail/arch/runtime.h"
#include "lutd/detail/launch/gather_launch.cuh"
#include "lutd/limits.h"
#include "lutd/lookup.h"

namespace lutd {

struct GatherOptions {
  cudaStream_t stream = nullptr;
  // With `kRaise` the call waits for the stream, and throws std::out_of_range for the first bad
  // index. With any other mode it returns at once.
  GatherMode mode = GatherMode::kRaise;
};

// Sets `out[i]` to `table[indices[i]]` for each `i` below `count`, as the daemon's gather does.
// `out` must not overlap the others. It is fastest if all three start on a multiple of 16 bytes.
template <class Row, std::integral Index>
void Gather(const Row* table, size_t rows, const Index* indices, size_t count, Row* out,
            const GatherOptions& options = {}) {
  static_assert(std::is_trivially_copyable_v<Row> && sizeof(Row) <= kMaxRowBytes);
  static_assert(!std::is_same_v<Index, bool> && sizeof(Index) <= sizeof(uint64_t));
  if (count == 0) return;
  if (indices == nullptr || out == nullptr || (table == nullptr && rows != 0)) {
    throw std::invalid_argument("lutd: a pointer of the gather is null");
  }

  // Nothing can be clipped or wrapped to no rows, so then every index is bad.
  const bool may_fail =
      options.mode == GatherMode::kRaise || (rows == 0 && options.mode != GatherMode::kFill);
  std::optional<detail::BadIndexWord> first_bad;
  if (may_fail) first_bad.emplace(options.stream);
  constexpr size_t kPerLaunch = detail::MaxLookupsPerLaunch(sizeof(Row));
  for (size_t first = 0; first < count; first += kPerLaunch) {
    detail::StartGather(table, rows, indices + first, std::min(count - first, kPerLaunch),
                        out + first, options.mode, first_bad ? first_bad->data() : nullptr,
                        options.stream);
    if (!first_bad) continue;
    if (const uint64_t bad = detail::Download(first_bad->data(), options.stream);
        bad != UINT64_MAX) {
      const Index index = detail::Download(indices + first + bad, options.stream);
      throw std::out_of_range("lutd: index " + std::to_string(index) + " at position " +
                              std::to_string(first + bad) + " is out of range for a table of " +
                              std::to_string(rows) + " rows");
    }
  }
}

}  // namespace lutd
