// The keys in a text file. One that is off by a digit finds another row, so a cell is taken only if
// it gives every digit of an integer.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "client/formats/csv_layout.h"
#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "common/tensors.h"

namespace lutd::formats {
namespace {

// Whether a number that is not written as an integer still shows its units, as 17.0 and 1.70e+01
// do. A spreadsheet's 8.81273E+09 does not.
bool ShowsUnits(std::string_view cell) {
  const size_t letter = cell.find_first_of("eEdD");
  if (letter == std::string_view::npos) return true;
  const size_t mark = cell.find_last_of(".,", letter);
  const size_t decimals = mark == std::string_view::npos ? 0 : letter - mark - 1;
  return ParseNumber(cell.substr(letter + 1)).value_or(Number{INFINITY}).value <= decimals;
}

// Whether the cell is as 1,234 or 1.000, or has thousands separators beyond doubt.
bool MayHaveThousands(std::string_view cell) {
  return std::ranges::any_of(std::string_view(".,"), [&](char decimal) {
    return !ParseNumber(cell, decimal) && ParseCell(cell, decimal).value_or(Number{}).integer;
  });
}

// An error's message ends a sentence about the cell.
absl::StatusOr<long double> ParseKey(std::string_view cell, std::optional<char> decimal) {
  const std::optional<Number> number = ParseCell(cell, decimal);
  if (!(number && number->integer) && !decimal && MayHaveThousands(cell)) {
    return Invalid("may be a key with thousands separators; name the decimal mark with --decimal");
  }
  if (!number && KindOf(cell) == CellKind::kMissing)
    return Invalid("is no key, and each row needs one");
  if (!number || !std::isfinite(number->value) || number->value != std::trunc(number->value)) {
    return Invalid("is not an integer, as a key must be");
  }
  // From 2^53 on, a float64 lacks some integers.
  if (!number->integer && (!ShowsUnits(cell) || std::abs(number->value) >= 0x1p53L)) {
    return Invalid(
        "is a key that may have been rounded; save the file again from its source, with ",
        "the keys as integers or, in a spreadsheet, as text");
  }
  if (!number->exact || number->value < -0x1p63L || number->value >= 0x1p64L) {
    return Invalid("does not fit 64 bits, as a key must");
  }
  return number->value;
}

// Calls `visit` with the line and the cell of each key.
absl::Status ForEachKey(const CsvLayout& layout, const auto& visit) {
  for (const Line& line : layout.body) {
    if (!layout.IsRow(line)) continue;
    const auto each = [&](const Line&, const Cell& cell, size_t) { return visit(line, cell); };
    LUTD_RETURN_IF_ERROR(layout.key_column
                             ? visit(line, layout.CellsOf(line).Seek(*layout.key_column))
                             : layout.ForEachCell(line, each));
  }
  return absl::OkStatus();
}

// The daemon would refuse a duplicate too, but could give neither its lines nor its spellings.
absl::Status CheckDistinct(const CsvLayout& layout, std::span<const uint64_t> keys) {
  std::vector<uint64_t> sorted(keys.begin(), keys.end());
  std::ranges::sort(sorted);
  const auto twice = std::ranges::adjacent_find(sorted);
  if (twice == sorted.end()) return absl::OkStatus();
  Occurrences seen;
  size_t at = 0;
  return ForEachKey(layout, [&](const Line& line, const Cell& cell) {
    if (keys[at++] != *twice) return absl::OkStatus();
    seen.Add(line, cell);
    if (seen.count == 1) return absl::OkStatus();
    return layout.BadCell(
        line, cell,
        absl::StrCat("is a duplicate key: line ", seen.line, " has ", Quote(seen.cell),
                     seen.cell == cell.text ? "" : ", the same integer"));
  });
}

// A spreadsheet keeps 15 digits of a number, and writes zeros for the rest.
class CutDigits {
 public:
  void Add(const Line& line, const Cell& cell, uint64_t magnitude) {
    constexpr uint64_t kSixteenDigits = 1'000'000'000'000'000;
    if (magnitude >= kSixteenDigits) long_keys_.Add(line, cell);
    for (; magnitude >= kSixteenDigits; magnitude /= 10, ++digits_) {
      all_zero_ &= magnitude % 10 == 0;
    }
  }

  void Warn(std::vector<std::string>& warnings) const {
    constexpr uint64_t kTooManyForChance = 3;
    if (!all_zero_ || digits_ < kTooManyForChance) return;
    warnings.push_back(AtLine(long_keys_.line, Quote(long_keys_.cell),
                              " has only zeros after its 15th digit, as has every key so long (",
                              long_keys_.count, " in all); a spreadsheet may have rounded them"));
  }

 private:
  Occurrences long_keys_;
  uint64_t digits_ = 0;  // Those after the 15th, in all keys.
  bool all_zero_ = true;
};

// Whether the file has only empty lines and comments, or ends with the heading that was named.
// A word that is not said to be a heading may be a damaged key.
bool IsEmptyList(std::string_view text, uint64_t header) {
  uint64_t last = 0;
  for (Lines line(text, Dialect::kSpreadsheet); !line.done() && last <= header; ++line) {
    if (!Trim(line->text).empty()) last = line->number;
  }
  return last == 0 || last == header;
}

}  // namespace

absl::StatusOr<Tensor> ReadKeyCells(const CsvLayout& layout, std::optional<char> decimal,
                                    bool distinct, std::vector<std::string>& warnings) {
  Shape shape = {layout.row_count};
  if (!layout.key_column && layout.column_count > 1) shape.push_back(layout.column_count);
  LUTD_ASSIGN_OR_RETURN(Tensor keys, ReserveTensor({DType::kInt64, shape}));
  keys.bytes.resize(keys.spec.size_bytes());
  std::byte* element = keys.bytes.data();
  Occurrences negative;
  Occurrences large;  // Those that int64 cannot hold.
  CutDigits cut_digits;
  LUTD_RETURN_IF_ERROR(ForEachKey(layout, [&](const Line& line, const Cell& cell) {
    const absl::StatusOr<long double> key = ParseKey(cell.text, decimal);
    if (!key.ok()) {
      const bool may_be_heading =
          line.number == layout.first.number && KindOf(cell.text) != CellKind::kNumber;
      const std::string advice = "; if the line is a heading, say so with " + HeaderFlag(line);
      return layout.BadCell(line, cell,
                            absl::StrCat(key.status().message(), may_be_heading ? advice : ""));
    }
    if (*key < 0) negative.Add(line, cell);
    if (*key >= 0x1p63L) large.Add(line, cell);
    if (negative.count > 0 && large.count > 0) {
      const Occurrences& other = *key < 0 ? large : negative;
      return layout.BadCell(line, cell,
                            absl::StrCat("cannot go with ", Quote(other.cell), " on line ",
                                         other.line, ": neither int64 nor uint64 holds both"));
    }
    const auto magnitude = static_cast<uint64_t>(std::abs(*key));
    cut_digits.Add(line, cell, magnitude);
    const uint64_t bits = *key < 0 ? -magnitude : magnitude;
    std::memcpy(element, &bits, sizeof bits);
    element += sizeof bits;
    return absl::OkStatus();
  }));
  if (large.count > 0) keys.spec.dtype = DType::kUint64;
  if (distinct) LUTD_RETURN_IF_ERROR(CheckDistinct(layout, keys.values<uint64_t>()));
  cut_digits.Warn(warnings);
  return keys;
}

absl::StatusOr<FileContents> ParseCsvKeys(std::string_view text, TextOptions options, AsKeys as) {
  if (options.key_column) options.columns = {*options.key_column};
  const ReadOptions read{.text = std::move(options)};
  LUTD_RETURN_IF_ERROR(CheckTextOptions(read.text));
  const bool distinct = as == AsKeys::kDistinct;
  FileContents contents;
  Tensor& keys = contents.tensors.emplace_back().tensor;
  if (distinct && IsEmptyList(text, read.text.header.value_or(0))) {
    keys.spec = {DType::kInt64, {0}};
    return contents;
  }
  const absl::StatusOr<CsvRows> rows = FindRows(text, read);
  if (!rows.ok()) {
    if (!distinct || read.text.header || !IsEmptyList(text, 1)) return rows.status();
    return Invalid(rows.status().message(), "; for a heading over no keys, say --header yes");
  }
  LUTD_ASSIGN_OR_RETURN(const CsvLayout layout, FindColumns(*rows, read));
  if (layout.LabelsMayBeKeys()) {
    return Invalid(AtLine(layout.first.number, "the keys may be the row labels, or stand beside ",
                          "them; say which with --key-column ", layout.labels, " or --columns ",
                          layout.labels + 1, "-"));
  }
  // Under a heading, the cells of one line are not a list.
  if (distinct && layout.column_count > 1 && (layout.row_count > 1 || layout.has_names)) {
    return Invalid(AtLine(layout.first.number, Quote(layout.first.text), " has ",
                          layout.column_count,
                          " columns; name that of the keys with --key-column, ",
                          "or if these are thousands separators, take them out"));
  }
  LUTD_ASSIGN_OR_RETURN(keys, ReadKeyCells(layout, read.text.decimal, distinct, contents.warnings));
  return contents;
}

}  // namespace lutd::formats
