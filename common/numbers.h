// Numbers whose dtype is known only at run time. lutd::kernels needs them too, so they are defined
// in its private headers. Other code includes this file instead.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "lutd/detail/narrow_floats.h"
#include "lutd/detail/number_type.h"

namespace lutd {

// NOLINTBEGIN(misc-unused-using-decls)
using detail::IndexValue;
using detail::IsNarrowFloat;
using detail::Narrow;
using detail::NumberType;
using detail::Widen;
// NOLINTEND(misc-unused-using-decls)

inline IndexValue IndexAt(std::span<const std::byte> integers, NumberType type, uint64_t position) {
  uint64_t bits = 0;
  std::memcpy(&bits, &integers[position * type.size_bytes], type.size_bytes);
  return {bits, type};
}

}  // namespace lutd
