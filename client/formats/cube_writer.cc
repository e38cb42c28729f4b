// Writing .cube files: in Resolve's dialect if there is a shaper, and otherwise in that of Iridas.
#include <algorithm>
#include <cmath>

#include "client/formats/cube.h"
#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "client/formats/numbers.h"
#include "client/formats/text.h"
#include "common/macros.h"

namespace lutd::formats {
namespace {

// Adds ".0" to a whole number, since a reader may refuse to round a large integer to float32.
std::string Decimal(std::string text) {
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

// Formats one line from what `of_channel` gives for red, green and blue.
std::string FormatTriple(const auto& of_channel) {
  return absl::StrCat(Decimal(of_channel(0)), " ", Decimal(of_channel(1)), " ",
                      Decimal(of_channel(2)), "\n");
}

std::string Ends(const Range& range) {
  return absl::StrCat(Decimal(Shortest(range.first)), " ", Decimal(Shortest(range.last)), "\n");
}

absl::Status CheckTable(const TensorView& tensor, const Grid& grid) {
  const TensorSpec& spec = tensor.spec;
  const uint64_t size = spec.shape.empty() ? 0 : spec.shape[0];
  Shape shape(grid.per_channel ? 1 : 3, size);
  shape.push_back(kCubeChannels);
  if (spec.shape != shape || !HoldsOneNumber(spec.dtype) || grid.axes.size() != kCubeChannels ||
      size < 2 || size > (grid.per_channel ? kMaxCube1dSize : kMaxCube3dSize)) {
    return Invalid("a .cube holds [n, n, n, 3] on a grid of 3 axes, or [n, 3] as per-channel ",
                   "curves; this is ", ToString(spec), " with ", grid.axes.size(), " grid axes");
  }
  for (const Axis& axis : grid.axes) {
    if (!std::holds_alternative<Range>(axis.positions)) {
      return Invalid("a .cube has evenly spaced axes, and this table has knots");
    }
  }
  for (uint64_t at = 0; at < tensor.bytes.size(); at += SizeOf(spec.dtype)) {
    if (!std::isfinite(static_cast<float>(Decode(spec.dtype, &tensor.bytes[at]).value))) {
      return Invalid("element ", at / SizeOf(spec.dtype), " is not finite in a .cube's float32");
    }
  }
  return absl::OkStatus();
}

// Returns all that comes before the table's entries.
absl::StatusOr<std::string> Preamble(const Grid& grid, uint64_t size) {
  const auto range = [&](size_t channel) { return std::get<Range>(grid.axes[channel].positions); };
  std::vector<Shaper> shapers;
  for (const Axis& axis : grid.axes) {
    if (axis.shaper) shapers.push_back(*axis.shaper);
  }
  if (shapers.empty()) {
    return absl::StrCat(grid.per_channel ? "LUT_1D_SIZE " : "LUT_3D_SIZE ", size, "\nDOMAIN_MIN ",
                        FormatTriple([&](size_t c) { return Shortest(range(c).first); }),
                        "DOMAIN_MAX ",
                        FormatTriple([&](size_t c) { return Shortest(range(c).last); }));
  }
  const size_t length = shapers[0].values.size();
  const auto like_red = [&](size_t c) {
    return range(c) == range(0) && shapers[c].domain == shapers[0].domain &&
           shapers[c].values.size() == length;
  };
  if (grid.per_channel || shapers.size() != kCubeChannels || !like_red(1) || !like_red(2) ||
      length > kMaxCube1dSize) {
    return Invalid("a .cube's shaper comes before a 3-D table, and has the same ranges and the ",
                   "same length, of at most ", kMaxCube1dSize, ", on all axes");
  }
  std::string text =
      absl::StrCat("LUT_1D_SIZE ", length, "\nLUT_1D_INPUT_RANGE ", Ends(shapers[0].domain),
                   "LUT_3D_SIZE ", size, "\nLUT_3D_INPUT_RANGE ", Ends(range(0)));
  for (size_t i = 0; i < length; ++i) {
    text += FormatTriple([&](size_t c) { return Shortest(shapers[c].values[i]); });
  }
  return text;
}

}  // namespace

absl::Status WriteCube(const std::filesystem::path& path, const TensorView& tensor,
                       const Grid& grid) {
  LUTD_RETURN_IF_ERROR(CheckTable(tensor, grid));
  const TensorSpec& spec = tensor.spec;
  LUTD_ASSIGN_OR_RETURN(const std::string preamble, Preamble(grid, spec.shape[0]));
  return WriteFile(path, [&](std::ostream& file) {
    file << preamble;
    for (uint64_t i = 0; i < spec.elements() / kCubeChannels && file; ++i) {
      const uint64_t entry = grid.per_channel ? i : SwapRedAndBlue(i, spec.shape[0]);
      file << FormatTriple([&](size_t c) {
        return FormatElement(spec, &tensor.bytes[(entry * kCubeChannels + c) * SizeOf(spec.dtype)]);
      });
    }
  });
}

}  // namespace lutd::formats
