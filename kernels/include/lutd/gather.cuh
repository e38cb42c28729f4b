// A whole gather in one call, from device memory to device memory.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/calls/gather_call.cuh"
#include "lutd/device_keys.h"
#include "lutd/gather_options.h"

namespace lutd {

// Sets `out[i]` to `table[indices[i]]` for each `i` below `count`, as the daemon's gather does.
// `out` must not overlap the others. It is fastest if all three start on a multiple of 16 bytes.
template <class Row, std::integral Index>
void Gather(const Row* table, size_t rows, const Index* indices, size_t count, Row* out,
            const GatherOptions& options = {}) {
  const detail::GatherCall call(detail::DescribeRows(table, rows), indices, count, out, options);
  call.ByRow<detail::StartGatherOf<sizeof(Row), sizeof(Index)>>();
}

// In the rest, `table` must start on a multiple of 16 bytes and be padded to one. A DeviceTable is.

// The same for quantised rows, or rows of float8. Each index gives `columns` floats.
template <detail::EncodedElement Element, std::integral Index>
void Gather(const Element* table, size_t rows, size_t columns, const Index* indices, size_t count,
            float* out, const GatherOptions& options = {}) {
  detail::ThrowIfFlawed(detail::MatrixFlaw(table, columns));
  const detail::GatherCall call(detail::DescribeMatrix(table, rows, columns), indices, count, out,
                                options);
  call.ByRow<detail::StartDecodingGather<>>();
}

// Both by key. The table has a row for each of `keys`, in their order. An absent key gives zeros
// with the mode `kFill`, or else the default row, and is otherwise an error.

template <class Row, std::integral Key>
void Gather(const DeviceKeys& keys, const Row* table, size_t rows, const Key* wanted, size_t count,
            Row* out, const GatherOptions& options = {}) {
  const detail::GatherCall call(detail::DescribeRows(table, rows), wanted, count, out, options);
  if constexpr (sizeof(Row) <= sizeof(uint64_t)) {
    call.ByKey<detail::StartAnyGather<>>(keys);  // The find fetches most such rows itself.
  } else {
    call.ByKey<detail::StartGatherOf<sizeof(Row), sizeof(int32_t)>>(keys);
  }
}

template <detail::EncodedElement Element, std::integral Key>
void Gather(const DeviceKeys& keys, const Element* table, size_t rows, size_t columns,
            const Key* wanted, size_t count, float* out, const GatherOptions& options = {}) {
  detail::ThrowIfFlawed(detail::MatrixFlaw(table, columns));
  const detail::GatherCall call(detail::DescribeMatrix(table, rows, columns), wanted, count, out,
                                options);
  call.ByKey<detail::StartDecodingGather<>>(keys);
}

}  // namespace lutd
