// .cube files, in the dialects of Iridas and of DaVinci Resolve. A table is written in Resolve's if
// it has a shaper.
#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "client/formats/lines.h"
#include "client/formats/numbers.h"
#include "common/macros.h"
#include "common/tensors.h"

namespace lutd::formats {
namespace {

constexpr uint64_t kCubeChannels = 3;
constexpr uint64_t kMaxCube1dSize = 65536;
constexpr uint64_t kMaxCube3dSize = 256;

using Triple = std::array<double, kCubeChannels>;
using Domain = std::array<Range, kCubeChannels>;

struct Setting {
  uint64_t line = 0;
  Triple values = {};
};

struct Cube {
  const Setting* Find(const std::string& keyword) const {
    const auto found = settings.find(keyword);
    return found == settings.end() ? nullptr : &found->second;
  }

  std::map<std::string, Setting> settings;
  std::deque<Triple> entries;  // Those of a 1-D table come first.
  uint64_t last_entry_line = 0;
};

// Converts an entry's index between a file's order, where red changes fastest, and a table's, where
// it changes slowest. It works in both directions.
constexpr uint64_t SwapRedAndBlue(uint64_t entry, uint64_t size) {
  return (entry % size * size + entry / size % size) * size + entry / size / size;
}

// In video range, black and white are the codes 64 and 940 of 10 bits.
constexpr double VideoToFullRange(double level) { return (level * 1023 - 64) / (940 - 64); }

std::optional<size_t> NumbersAfter(const std::string& keyword) {
  if (keyword == "LUT_IN_VIDEO_RANGE" || keyword == "LUT_OUT_VIDEO_RANGE") return 0;
  if (keyword == "LUT_1D_SIZE" || keyword == "LUT_3D_SIZE") return 1;
  if (keyword == "LUT_1D_INPUT_RANGE" || keyword == "LUT_3D_INPUT_RANGE") return 2;
  if (keyword == "DOMAIN_MIN" || keyword == "DOMAIN_MAX") return 3;
  return std::nullopt;
}

absl::StatusOr<Triple> ParseNumbers(const Line& line, std::span<const std::string_view> words,
                                    size_t count) {
  if (words.size() != count) {
    return Invalid(AtLine(line.number, Quote(Trim(line.text)), " should have ", count,
                          count == 1 ? " number" : " numbers",
                          count > 1 ? ", with spaces between them" : ""));
  }
  Triple values = {};
  for (size_t i = 0; i < count; ++i) {
    const std::optional<Number> number = ParseNumber(words[i]);
    if (!number || !std::isfinite(number->value)) {
      return Invalid(AtLine(line.number, Quote(words[i]), " is not a finite number"));
    }
    std::array<std::byte, sizeof(float)> element;
    if (Encode(*number, DType::kFloat32, element.data()) == Fit::kDoesNotFit) {
      return Invalid(AtLine(line.number, Quote(words[i]), " ", WhyNot(*number, DType::kFloat32)));
    }
    values[i] = static_cast<double>(number->value);
  }
  return values;
}

// Some tools start the file with free text. A line that could be a damaged row or a misspelt
// keyword does not count as that, since skipping it could change the table.
bool IsFreeText(std::span<const std::string_view> words) {
  const size_t numbers = std::ranges::count_if(
      words, [](std::string_view word) { return ParseNumber(word).has_value(); });
  if (words.empty() || (numbers >= 2 && numbers + 1 >= words.size())) return false;
  const std::string first = absl::AsciiStrToUpper(
      std::string(std::ranges::find_if(words[0], absl::ascii_isalpha), words[0].end()));
  if (first.starts_with("LUT_") || first.starts_with("DOMAIN_")) return false;
  std::string spelt;  // As a keyword that was written with spaces or dashes.
  for (const std::string_view word : words) {
    if (!ParseNumber(word)) spelt.append(spelt.empty() ? "" : "_").append(word);
  }
  std::ranges::replace(spelt, '-', '_');
  return !NumbersAfter(absl::AsciiStrToUpper(spelt));
}

absl::Status ParseLine(const Line& line, Cube& cube) {
  std::vector<std::string_view> words;
  for (const Cell& cell : Cells(line.text, ' ')) {
    words.push_back(cell.text);
    if (words.size() == 64) break;  // More than any row or setting has.
  }
  if (cube.settings.empty() && cube.entries.empty() && IsFreeText(words)) return absl::OkStatus();
  if (words.empty() || words[0].empty() || !absl::ascii_isalpha(words[0][0]) ||
      ParseNumber(words[0])) {
    LUTD_ASSIGN_OR_RETURN(cube.entries.emplace_back(), ParseNumbers(line, words, kCubeChannels));
    cube.last_entry_line = line.number;
    return absl::OkStatus();
  }
  const std::string keyword = absl::AsciiStrToUpper(std::string(words[0]));
  if (keyword == "TITLE") return absl::OkStatus();
  const std::optional<size_t> count = NumbersAfter(keyword);
  if (!count)
    return Invalid(AtLine(line.number, Quote(words[0]), " is not a keyword of .cube; ",
                          "if the line is a remark, start it with #"));
  if (const Setting* const earlier = cube.Find(keyword)) {
    return Invalid(AtLine(line.number, keyword, " is on line ", earlier->line, " too"));
  }
  LUTD_ASSIGN_OR_RETURN(const Triple values,
                        ParseNumbers(line, std::span(words).subspan(1), *count));
  cube.settings[keyword] = {line.number, values};
  return absl::OkStatus();
}

// Returns the size that the keyword gives, or 0 if the file has no such table.
absl::StatusOr<uint64_t> TableSize(const Cube& cube, const std::string& keyword, uint64_t most) {
  const Setting* const setting = cube.Find(keyword);
  if (setting == nullptr) return 0;
  const double size = setting->values[0];
  if (size < 2 || size > static_cast<double>(most) || size != std::trunc(size)) {
    return Invalid(AtLine(setting->line, keyword, " must be an integer from 2 to ", most));
  }
  return static_cast<uint64_t>(size);
}

// DOMAIN_MIN and DOMAIN_MAX describe the file's input, so they belong to the table that is `first`.
absl::StatusOr<Domain> TableDomain(const Cube& cube, const std::string& keyword, bool first) {
  const Setting* const range = cube.Find(keyword);
  const Setting* const low = first ? cube.Find("DOMAIN_MIN") : nullptr;
  const Setting* const high = first ? cube.Find("DOMAIN_MAX") : nullptr;
  Domain domain;
  for (size_t channel = 0; channel < kCubeChannels; ++channel) {
    Range& ends = domain[channel];
    uint64_t line = 0;
    if (range != nullptr) ends = {range->values[0], range->values[1]}, line = range->line;
    if (low != nullptr) ends.first = low->values[channel], line = low->line;
    if (high != nullptr) ends.last = high->values[channel], line = high->line;
    if (range != nullptr && ends != Range{range->values[0], range->values[1]}) {
      return Invalid(AtLine(range->line, keyword, " disagrees with DOMAIN_MIN and DOMAIN_MAX"));
    }
    // The table then takes full-range points, without resampling its entries.
    if (first && cube.Find("LUT_IN_VIDEO_RANGE") != nullptr && ends.first < ends.last) {
      ends = {VideoToFullRange(ends.first), VideoToFullRange(ends.last)};
    }
    if (ends.first >= ends.last) {
      return Invalid(AtLine(line, "the domain must rise, and is ", ends.first, " to ", ends.last));
    }
  }
  return domain;
}

absl::StatusOr<Grid> MakeGrid(const Cube& cube, uint64_t size_1d, uint64_t size_3d) {
  Grid grid{.axes = std::vector<Axis>(kCubeChannels),
            .per_channel = size_3d == 0,
            .outside = Outside::kClamp,
            .color = true};
  LUTD_ASSIGN_OR_RETURN(const Domain input,
                        TableDomain(cube, size_1d > 0 ? "LUT_1D_INPUT_RANGE" : "LUT_3D_INPUT_RANGE",
                                    /*first=*/true));
  for (size_t channel = 0; channel < kCubeChannels; ++channel) {
    grid.axes[channel].positions = input[channel];
  }
  if (size_1d == 0 || size_3d == 0) return grid;

  LUTD_ASSIGN_OR_RETURN(const Domain shaped, TableDomain(cube, "LUT_3D_INPUT_RANGE", false));
  for (size_t channel = 0; channel < kCubeChannels; ++channel) {
    Shaper shaper{input[channel]};
    for (uint64_t i = 0; i < size_1d; ++i) shaper.values.push_back(cube.entries[i][channel]);
    grid.axes[channel] = {shaped[channel], std::move(shaper)};
  }
  return grid;
}

absl::StatusOr<Tensor> MakeTable(const Cube& cube, uint64_t size_1d, uint64_t size_3d) {
  const Setting* const video = cube.Find("LUT_OUT_VIDEO_RANGE");
  std::vector<float> values;
  for (uint64_t i = 0; i < cube.entries.size() - (size_3d > 0 ? size_1d : 0); ++i) {
    const Triple& entry = cube.entries[size_3d > 0 ? size_1d + SwapRedAndBlue(i, size_3d) : i];
    for (const double value : entry) {
      values.push_back(static_cast<float>(video != nullptr ? VideoToFullRange(value) : value));
      if (video != nullptr && !std::isfinite(values.back())) {
        return Invalid(AtLine(video->line, "in full range, ", value, " does not fit float32"));
      }
    }
  }
  Shape shape = size_3d > 0 ? Shape(3, size_3d) : Shape{size_1d};
  shape.push_back(kCubeChannels);
  return CopyOf(ViewOf(values, shape));
}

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
    const auto* const range = std::get_if<Range>(&axis.positions);
    if (range == nullptr)
      return Invalid("a .cube has evenly spaced axes, and this table has knots");
    if (axis.log || range->first > range->last) {
      return Invalid("a .cube has neither logarithmic nor falling axes");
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

bool StartsLikeCube(std::string_view text) {
  for (Lines line(text.substr(0, 64 * kKiB), Dialect::kPlain); !line.done(); ++line) {
    const std::string keyword = absl::AsciiStrToUpper(std::string(Cells(line->text, ' ')->text));
    if (keyword == "LUT_1D_SIZE" || keyword == "LUT_3D_SIZE") return true;
  }
  return false;
}

absl::StatusOr<FileContents> ParseCube(std::string_view text) {
  FileContents contents;
  Cube cube;
  uint64_t last_line = 0;
  for (const Line& line : Lines(text, Dialect::kPlain)) {
    if (Trim(line.text).empty()) continue;
    LUTD_RETURN_IF_ERROR(ParseLine(line, cube));
    last_line = line.number;
  }

  LUTD_ASSIGN_OR_RETURN(const uint64_t size_1d, TableSize(cube, "LUT_1D_SIZE", kMaxCube1dSize));
  LUTD_ASSIGN_OR_RETURN(const uint64_t size_3d, TableSize(cube, "LUT_3D_SIZE", kMaxCube3dSize));
  if (size_1d == 0 && size_3d == 0) return Invalid("it has no LUT_1D_SIZE or LUT_3D_SIZE");
  const uint64_t entries = size_1d + size_3d * size_3d * size_3d;
  if (cube.entries.size() != entries) {
    return Invalid(AtLine(cube.entries.empty() ? last_line : cube.last_entry_line,
                          "the data ends after ", cube.entries.size(),
                          " rows, but the file's sizes call for ", entries));
  }
  if (size_1d == 0 || size_3d == 0) {
    const std::string stray = size_1d == 0 ? "LUT_1D_INPUT_RANGE" : "LUT_3D_INPUT_RANGE";
    if (const Setting* const setting = cube.Find(stray)) {
      contents.warnings.push_back(AtLine(setting->line, stray, " is ignored: it has no table"));
    }
  }
  LUTD_ASSIGN_OR_RETURN(Grid grid, MakeGrid(cube, size_1d, size_3d));
  LUTD_ASSIGN_OR_RETURN(Tensor table, MakeTable(cube, size_1d, size_3d));
  contents.tensors.push_back({"", std::move(table), std::move(grid)});
  return contents;
}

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
