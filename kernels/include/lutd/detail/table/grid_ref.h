// A table's grid as the kernel reads it, and the way from a coordinate to a cell.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/limits.h"

namespace lutd::detail {

// `fraction` of the way from entry `index` to the next. Only an axis of one entry has no next.
struct AxisPosition {
  uint64_t index;
  double fraction;
};

// NaN gives 0.
LUTD_DEVICE double ClampUpTo(double x, double most) { return std::fmin(std::fmax(x, 0.0), most); }

// Entry i lies at first + i * step.
struct EvenSpacing {
  // The fraction is measured from the cell's own start, so that a midpoint is never past 0.5.
  LUTD_DEVICE AxisPosition Locate(double x) const {
    const double cell =
        std::floor(ClampUpTo((x - first) * per_step, static_cast<double>(last_cell())));
    return {static_cast<uint64_t>(cell), ClampUpTo((x - first - cell * step) * per_step, 1)};
  }

  LUTD_DEVICE uint64_t last_cell() const { return std::max<uint64_t>(length, 2) - 2; }

  double first;
  double step;
  double per_step;  // Its reciprocal; 0 for one entry.
  uint64_t length;
};

struct AxisRef {
  static constexpr uint32_t kAbsent = UINT32_MAX;

  EvenSpacing spacing;  // With knots, only its length counts.
  EvenSpacing shaper_spacing;
  uint64_t stride_bytes;  // 0 if the axis has one entry.
  // Where the axis's knots and shaper values start among the grid's numbers. The knots are followed
  // by the reciprocals of their gaps, because dividing doubles takes more registers than there are.
  uint32_t knots_at;
  uint32_t shaper_at;
};

// Lies in device memory, followed by its numbers: the knots and the shapers' values. It is small
// and read often, so the cache holds it, and it takes no shared memory.
//
// Coordinates are doubles for every dtype: knots may be timestamps, or differ in the ninth digit.
struct alignas(kVectorBytes) GridRef {
  // Clamps `x` to the axis. NaN lands at its start.
  LUTD_DEVICE AxisPosition Locate(const AxisRef& axis, double x) const {
    if (axis.shaper_at != AxisRef::kAbsent) {
      const auto [index, fraction] = axis.shaper_spacing.Locate(x);
      x = (1 - fraction) * Number(axis.shaper_at + index) +
          fraction * Number(axis.shaper_at + index + 1);
    }
    if (axis.knots_at == AxisRef::kAbsent) return axis.spacing.Locate(x);

    uint32_t low = axis.knots_at;
    LUTD_NO_UNROLL
    for (uint32_t cells = axis.spacing.length - 1; cells > 1; cells -= cells / 2) {
      if (Number(low + cells / 2) <= x) low += cells / 2;
    }
    if (x >= Number(low + 1)) return {low - axis.knots_at, 1};
    const double fraction = (x - Number(low)) * Number(low + axis.spacing.length);
    return {low - axis.knots_at, ClampUpTo(fraction, 1)};
  }

  LUTD_DEVICE double Number(uint64_t i) const {
    return LoadAs<double>(reinterpret_cast<const std::byte*>(this + 1) + i * sizeof(double));
  }

  std::array<AxisRef, kMaxGridAxes> axes;
  bool per_channel;
};

}  // namespace lutd::detail
