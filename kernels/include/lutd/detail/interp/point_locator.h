// Where a point lies on any grid, and what becomes of it if that is outside.
#pragma once

#include <cmath>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/table/grid_ref.h"
#include "lutd/dtype.h"
#include "lutd/grid.h"

namespace lutd::detail {

// For one point. Give it each coordinate, and then ask what it found.
class PointLocator {
 public:
  // A coordinate of `dtype` that is within `rounding` of a knot, relative to its size, is on it.
  LUTD_DEVICE PointLocator(const GridRef& grid, Outside outside, DType dtype, double rounding)
      : grid_(grid), outside_(outside), dtype_(dtype), rounding_(rounding) {}

  LUTD_DEVICE AxisPosition Locate(const AxisRef& axis, double x) {
    DType dtype = dtype_;
    double rounding = rounding_;
    if (axis.shaper_at != AxisRef::kAbsent && !std::isnan(x)) {
      const AxisPosition in_domain = axis.shaper_spacing.Locate(x, rounding);
      x = grid_.Shaped(axis, Checked(in_domain, x, axis.shaper_extent.For(dtype)));
      dtype = AxisRef::kShapedType;
      rounding += kArithmeticRounding;
    }
    gives_nan_ |= std::isnan(x) || (axis.is_log() && x <= 0 && outside_ == Outside::kExtrapolate);
    return Checked(grid_.Locate(axis, x, rounding), x, axis.extent.For(dtype));
  }

  LUTD_DEVICE bool is_outside() const { return is_outside_; }
  LUTD_DEVICE bool gives_nan() const {
    return gives_nan_ || (is_outside_ && outside_ == Outside::kNan);
  }

 private:
  // Notes whether `x` is out of bounds. Left as it is, its position then clamps.
  LUTD_DEVICE AxisPosition Checked(AxisPosition position, double x, Extent::Bounds bounds) {
    if (!bounds.Excludes(x)) return position;
    is_outside_ = true;
    if (outside_ == Outside::kExtrapolate) {
      position.slack = -HUGE_VAL;
      gives_nan_ |= std::isinf(x);
    }
    return position;
  }

  const GridRef& grid_;
  const Outside outside_;
  const DType dtype_;
  const double rounding_;
  bool is_outside_ = false;
  bool gives_nan_ = false;
};

}  // namespace lutd::detail
