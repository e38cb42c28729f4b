// Where a table's entries lie, for interpolation between them.
#pragma once

#include <optional>
#include <variant>
#include <vector>

namespace lutd {

// Evenly spaced, from the first entry to the last.
struct Range {
  double first = 0;
  double last = 1;

  bool operator==(const Range&) const = default;
};

// The position of each entry, rising strictly.
using Knots = std::vector<double>;

// A curve that a coordinate goes through first: it is clamped to `domain`, over which `values` are
// evenly spaced, and interpolated linearly.
struct Shaper {
  Range domain = {};
  std::vector<double> values = {};  // 2 or more.

  bool operator==(const Shaper&) const = default;
};

struct Axis {
  std::variant<Range, Knots> positions = Range{};
  std::optional<Shaper> shaper = std::nullopt;

  bool operator==(const Axis&) const = default;
};

struct Grid {
  // Describes the table's first 1 to 3 axes. If empty, there is one axis, of the row numbers.
  std::vector<Axis> axes = {};
  // If true, the table is [rows, axes.size()], and each column is a curve along its own axis.
  bool per_channel = false;

  bool operator==(const Grid&) const = default;
};

}  // namespace lutd
