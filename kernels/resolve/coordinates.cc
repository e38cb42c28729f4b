#include "kernels/resolve/coordinates.h"

#include <algorithm>
#include <bitset>
#include <functional>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/checks.h"
#include "common/errors.h"

namespace lutd::resolve {
namespace {

std::string Whole(const std::string& name) { return name; }

// Leaves out a unit in brackets, and all that depends on the file's encoding or style.
std::string Stem(const std::string& name) {
  std::string stem = name.substr(0, name.find_first_of("(["));
  std::erase_if(stem, std::not_fn(absl::ascii_isalnum));
  return stem;
}

std::string LowerStem(const std::string& name) { return absl::AsciiStrToLower(Stem(name)); }

// Prefers the closest spelling, so that `T` and `t` stay apart, and then the coordinate's own
// place.
std::optional<size_t> AxisNamed(const std::string& name, size_t place, const Grid& grid) {
  for (const auto key_of : {Whole, Stem, LowerStem}) {
    const std::string key = key_of(name);
    for (size_t i = 0; i < grid.axes.size() && !key.empty(); ++i) {
      const size_t axis = (place + i) % grid.axes.size();
      if (key_of(grid.axes[axis].name) == key) return axis;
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

}  // namespace lutd::resolve
