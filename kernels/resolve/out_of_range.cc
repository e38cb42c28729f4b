#include "kernels/resolve/out_of_range.h"

#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "kernels/resolve/axes.h"
#include "lutd/detail/table/numbers.h"

namespace lutd::resolve {
namespace {

// The fewest digits that tell it from its neighbours, since a point may miss an end by little.
std::string Digits(auto number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

std::string CoordinateText(NumberType type, uint64_t bits) {
  if (IsInteger(type.dtype)) {
    const IndexValue value(bits, type);
    return absl::StrCat(value.negative ? "-" : "", value.magnitude);
  }
  return type.fits_float() ? Digits(detail::Decode<float>(type, bits))
                           : Digits(detail::Decode<double>(type, bits));
}

std::string FromTo(const Range& range) {
  return absl::StrCat("from ", Digits(range.first), " to ", Digits(range.last));
}

// Says how `x` misses the axis, or nothing if it does not.
std::string MissOf(const Axis& axis, uint64_t length, double x, DType dtype) {
  if (std::isnan(x)) return "";
  const detail::Extent extent = ExtentOf(axis, length);
  const std::string goes = "goes " + FromTo(EndsOf(axis));
  if (!axis.shaper) return extent.For(dtype).Excludes(x) ? goes : "";

  const auto& [domain, values] = *axis.shaper;
  if (ExtentOf({domain}, values.size()).For(dtype).Excludes(x)) {
    return "has a shaper whose domain goes " + FromTo(domain);
  }
  const detail::AxisPosition at = SpacingOf(domain, values.size()).Locate(x, /*rounding=*/0);
  const auto [near, far] = at.weights<double>();
  const double shaped = near * values[at.index] + far * values[at.index + 1];
  if (!extent.For(detail::AxisRef::kShapedType).Excludes(shaped)) return "";
  return absl::StrCat(goes, ", and its shaper gives ", Digits(shaped));
}

// Names the first axis that the point misses. There is none if a client has rewritten its buffer.
std::string FirstMissOf(std::span<const uint64_t> point, const detail::Lookup& lookup,
                        const TensorSpec& table, const Grid& grid) {
  const Axis row_numbers = RowNumbers(table);
  for (size_t i = 0; i < point.size(); ++i) {
    const uint64_t bits = point[lookup.interp.CoordinateOf(i)];
    const double x = detail::Decode<double>(lookup.input_type, bits) * lookup.interp.point_scale;
    const std::string miss =
        MissOf(grid.axes.empty() ? row_numbers : grid.axes[i],
               table.shape[grid.per_channel ? 0 : i], x, lookup.input_type.dtype);
    if (miss.empty()) continue;
    if (grid.axes.empty()) return ": its one axis, of the row numbers, " + miss;
    return absl::StrCat(": ", LabelOf(grid, i), " ", miss);
  }
  return "";
}

absl::Status OutsideTheGrid(std::span<const uint64_t> point, uint64_t position,
                            const detail::Lookup& lookup, const TensorSpec& table,
                            const Grid& grid) {
  const NumberType type = lookup.input_type;
  std::string text = absl::StrJoin(point, ", ", [&](std::string* out, uint64_t bits) {
    out->append(CoordinateText(type, bits));
  });
  if (point.size() > 1) text = absl::StrCat("(", text, ")");
  const bool is_scaled = lookup.interp.point_scale != 1;
  if (is_scaled) absl::StrAppend(&text, " / ", type.largest());
  const bool may_be_pixel = grid.color && IsInteger(type.dtype) && !is_scaled;
  return absl::OutOfRangeError(
      absl::StrCat("point ", text, " at position ", position, " is outside the grid",
                   FirstMissOf(point, lookup, table, grid),
                   may_be_pixel ? "; pixels must be uint8 or uint16, and scaled" : "",
                   "; to take such points, set outside to clamp, nan or extrapolate"));
}

}  // namespace

absl::Status OutOfRangeError(const detail::Lookup& lookup, uint64_t first_bad,
                             uint64_t first_position, const TensorSpec& table, const Grid& grid,
                             InputReader read) {
  const NumberType type = lookup.input_type;
  const bool is_point = lookup.operation == detail::Operation::kInterp;
  std::vector<uint64_t> numbers(is_point ? lookup.interp.rank : 1);  // Their bits.
  const std::byte* stored = lookup.input + first_bad * numbers.size() * type.size_bytes;
  for (uint64_t& bits : numbers) {
    LUTD_RETURN_IF_ERROR(read({reinterpret_cast<std::byte*>(&bits), type.size_bytes}, stored));
    stored += type.size_bytes;
  }
  const uint64_t position = first_position + first_bad;
  if (is_point) return OutsideTheGrid(numbers, position, lookup, table, grid);

  const IndexValue index(numbers[0], type);
  const bool could_skip = index.negative && lookup.operation == detail::Operation::kPool;
  return NoSuchRow(index, position, table.shape[0],
                   could_skip ? "; skip_negative would leave it out" : "");
}

}  // namespace lutd::resolve
