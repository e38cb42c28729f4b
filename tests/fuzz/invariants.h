// What must hold of a parser's result, whatever bytes it was given.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>

#include "common/macros.h"
#include "lutd/files.h"

namespace lutd::test {

inline void CheckAxis(const Axis& axis, uint64_t length) {
  if (const auto* const knots = std::get_if<Knots>(&axis.positions)) {
    LUTD_CHECK(knots->size() == length);
    LUTD_CHECK(std::ranges::all_of(*knots, [](double knot) { return std::isfinite(knot); }));
    LUTD_CHECK(std::ranges::adjacent_find(*knots, std::greater_equal()) == knots->end());
  } else if (const auto* const range = std::get_if<Range>(&axis.positions)) {
    LUTD_CHECK(range->first < range->last);
  }
}

// A message quotes the file, and goes to a terminal.
inline void CheckMessage(const std::string& message) {
  LUTD_CHECK(!message.empty());
  LUTD_CHECK(std::ranges::all_of(message, [](char c) { return c >= ' ' && c <= '~'; }));
}

inline void CheckResult(const absl::StatusOr<FileContents>& contents) {
  if (!contents.ok()) {
    CheckMessage(std::string(contents.status().message()));
    return;
  }
  std::ranges::for_each(contents->warnings, CheckMessage);
  LUTD_CHECK(!contents->tensors.empty());
  for (const auto& [name, tensor, grid, keys, labels] : contents->tensors) {
    if (keys) LUTD_CHECK(keys->bytes.size() == keys->spec.size_bytes());
    if (labels) LUTD_CHECK(labels->spec.elements() == tensor.spec.shape.at(0));
    LUTD_CHECK(tensor.bytes.size() == tensor.spec.size_bytes());
    for (size_t i = 0; i < grid.axes.size(); ++i) {
      CheckAxis(grid.axes[i], tensor.spec.shape.at(grid.per_channel ? 0 : i));
    }
  }
}

}  // namespace lutd::test
