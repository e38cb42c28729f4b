#include "server/engine/dispatch/coordinates.h"

#include <algorithm>
#include <bitset>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/checks.h"
#include "common/errors.h"

namespace lutd::engine {
namespace {

// Prefers the same case, so that `T` and `t` stay apart, and then the coordinate's own place.
std::optional<size_t> AxisNamed(const std::string& name, size_t place, const Grid& grid) {
  if (name.empty()) return std::nullopt;
  for (const bool ignores_case : {false, true}) {
    for (size_t i = 0; i < grid.axes.size(); ++i) {
      const size_t axis = (place + i) % grid.axes.size();
      const std::string& other = grid.axes[axis].name;
      if (ignores_case ? absl::EqualsIgnoreCase(name, other) : name == other) return axis;
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Shifts> MatchCoordinates(std::span<const std::string> names, const Grid& grid) {
  Shifts shifts{};
  if (grid.axes.size() <= 1) {
    if (names.size() <= 1 || std::ranges::find(names, "") == names.end()) return shifts;
    return Invalid("the points have ", names.size(), " coordinates, but the grid has one axis");
  }
  std::bitset<kMaxGridAxes> matched;
  bool is_in_order = true;
  for (size_t place = 0; place < names.size(); ++place) {
    const std::optional<size_t> axis = AxisNamed(names[place], place, grid);
    if (!axis) continue;
    matched.set(*axis);
    shifts[*axis] = static_cast<int8_t>(place - *axis);
    is_in_order &= *axis == place;
  }
  if (is_in_order || matched.count() == names.size()) return shifts;

  const auto quote = [](std::string* text, const std::string& name) { *text += Quote(name); };
  const auto quote_axis = [&](std::string* text, const Axis& axis) { quote(text, axis.name); };
  return Invalid("the points have the coordinates ", absl::StrJoin(names, ", ", quote),
                 ", but the grid has the axes ", absl::StrJoin(grid.axes, ", ", quote_axis),
                 "; use the axes' names, or put the coordinates in their order");
}

}  // namespace lutd::engine
