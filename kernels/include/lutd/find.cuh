// A whole find in one call, from device memory to device memory.
#pragma once

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <stdexcept>

#include "lutd/detail/calls/inputs.cuh"
#include "lutd/detail/launch/find_launch.cuh"
#include "lutd/detail/table/number_row.cuh"
#include "lutd/device_keys.h"

namespace lutd {

// Sets `out[i]` to the position of `wanted[i]` among `keys`, or to -1, for each `i` below `count`.
// If `out` has bools, they say whether each key is there. It returns at once.
template <detail::IntegerNumber Key, class Result>
  requires(std::same_as<Result, int32_t> || std::same_as<Result, bool>)
void Find(const DeviceKeys& keys, const Key* wanted, size_t count, Result* out,
          cudaStream_t stream = nullptr) {
  if (count != 0 && (wanted == nullptr || out == nullptr)) {
    throw std::invalid_argument("lutd: a pointer of the find is null");
  }
  detail::LocalWork work{.table = detail::KeysAccess::Describe(keys), .lookup = {}};
  detail::Lookup& lookup = work.lookup;
  lookup.operation = detail::Operation::kFind;
  lookup.input = reinterpret_cast<const std::byte*>(wanted);
  lookup.input_type = detail::NumberTypeOf<Key>();
  lookup.output = reinterpret_cast<std::byte*>(out);
  lookup.find = detail::FindArgs::For(lookup.input_type, detail::kLeftOutRow);
  lookup.find.gives_presence = std::same_as<Result, bool>;
  detail::RunInPieces(work, count, sizeof(Result), {stream},
                      [&](const detail::LocalWork& piece) { detail::StartFind({piece}, stream); });
}

}  // namespace lutd
