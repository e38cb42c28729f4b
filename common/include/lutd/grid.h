// Where a table's entries lie, for interpolation between them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace lutd {

// Evenly spaced, from the first entry to the last.
struct Range {
  double first = 0;
  double last = 1;

  bool operator==(const Range&) const = default;
};

// The position of each entry, rising or falling strictly.
using Knots = std::vector<double>;

// A curve that a coordinate goes through first. Its `values` are evenly spaced over `domain`, and
// interpolated linearly.
struct Shaper {
  Range domain = {};
  std::vector<double> values = {};  // 2 or more.

  bool operator==(const Shaper&) const = default;
};

struct Axis {
  std::variant<Range, Knots> positions = Range{};
  std::optional<Shaper> shaper = std::nullopt;
  // Interpolates in the logarithm of the coordinate. The positions are then above 0, and those of a
  // range have a constant ratio.
  bool log = false;
  std::string name = {};  // See InterpRequest::coordinates.

  bool operator==(const Axis&) const = default;
};

// What an interp does with a point outside the grid, or outside a shaper's domain. The numbers are
// those of `lutd.v1.Outside`.
enum class Outside : uint8_t {
  kRaise = 1,    // Fails the request.
  kClamp,        // Takes the nearest point of the grid.
  kNan,          // Gives NaN.
  kExtrapolate,  // Continues the nearest cell.
};

// "raise", "clamp", "nan" or "extrapolate".
std::string_view NameOf(Outside outside);

struct Grid {
  // Describes the table's first 1 to 6 axes. If empty, there is one axis, of the row numbers.
  std::vector<Axis> axes = {};
  // If true, the table is [rows, axes.size()], and each column is a curve along its own axis.
  bool per_channel = false;
  Outside outside = Outside::kRaise;
  // The points are colours, as those of a .cube file are. Unless all axes span 0 to 1, an interp
  // with integer points must then set `scale_points`, to true or to false.
  bool color = false;

  bool operator==(const Grid&) const = default;
};

}  // namespace lutd
