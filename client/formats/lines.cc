#include "client/formats/lines.h"

#include <unicode/ucnv.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/formats/csv_cells.h"
#include "client/formats/file_io.h"
#include "common/macros.h"

namespace lutd::formats {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kCellEdges = " \t,;|\r\n";  // Whatever the delimiter turns out to be.

// Finds the quote that closes the one at `open`. Two in a row stand for one in the cell.
size_t ClosingQuote(std::string_view text, size_t open) {
  size_t at = text.find('"', open + 1);
  while (at != kNowhere && text.substr(at).starts_with(R"("")")) at = text.find('"', at + 2);
  return at;
}

// Whether a '#' starts a comment, and is no part of a cell. `after` starts with the '#'.
bool StartsComment(std::string_view before, std::string_view after) {
  const std::string_view word = after.substr(0, after.find_first_of(kCellEdges));
  if (IsHashValue(word)) return false;
  const char next = word.size() < after.size() ? after[word.size()] : '\n';
  // A spreadsheet shows a value that is too wide as ####.
  if (word.find_first_not_of('#') == kNowhere && (word.size() > 1 || next == ' ')) {
    return next == ' ' || (before.empty() && Has("\r\n", next));
  }
  before = Trim(before);  // After a word it is part of a name, as in "Item #" and "Sensor #1".
  return KindOf(before.substr(before.find_last_of(kCellEdges) + 1)) != CellKind::kWord;
}

}  // namespace

absl::StatusOr<std::string> ReadText(std::istream& file, uint64_t size_bytes) {
  LUTD_ASSIGN_OR_RETURN(std::string text, ReadAll(file, size_bytes));
  UErrorCode error = U_ZERO_ERROR;
  const auto size = static_cast<int32_t>(std::min<size_t>(text.size(), kGiB));
  const char* const encoding = ucnv_detectUnicodeSignature(text.data(), size, nullptr, &error);
  if (encoding != nullptr && encoding != std::string_view("UTF-8")) {
    if (text.size() > kGiB) return Invalid("it is too large for ", encoding, "; save it as UTF-8");
    const int32_t room = size / 2 * 3 + 3;
    std::string utf8(room, '\0');
    utf8.resize(ucnv_convert("UTF-8", encoding, utf8.data(), room, text.data(), size, &error));
    if (U_FAILURE(error) != 0) return Invalid("it cannot be read as text: ", u_errorName(error));
    text = std::move(utf8);
  }
  if (text.starts_with("PK\3\4")) {
    return Invalid("it is a zip archive, such as .xlsx; save it as CSV or .npy");
  }
  const std::string_view before_zero = std::string_view(text).substr(0, text.find('\0'));
  if (before_zero.size() == text.size()) return text;
  return Invalid(AtLine(std::ranges::count(before_zero, '\n') + 1, "it has a zero byte, so this ",
                        "is not text in UTF-8, or in UTF-16 with a byte-order mark"));
}

std::string_view Trim(std::string_view text) {
  if (text.empty() || (absl::ascii_isgraph(text.front()) && absl::ascii_isgraph(text.back()))) {
    return text;
  }
  // No-break spaces come with numbers copied from a web page, and byte-order marks with any file.
  constexpr auto kSpaces = std::to_array<std::string_view>({" ", "\t", "\u00a0", "\ufeff"});
  for (size_t before = kNowhere; text.size() != before;) {
    before = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

Lines& Lines::operator++() {
  const auto is_edge = [&](size_t at) { return at >= rest_.size() || Has(kCellEdges, rest_[at]); };
  while (rest_.starts_with("\ufeff")) rest_.remove_prefix(3);
  done_ = rest_.empty();
  const uint64_t number = next_number_++;
  std::string_view start = rest_;
  while (start.starts_with(' ') || start.starts_with('\t')) start.remove_prefix(1);
  const bool is_comment =
      start.starts_with('%') || start.starts_with("//") || start.starts_with("sep=");
  size_t comment = is_comment ? 0 : kNowhere;
  size_t end = 0;
  for (; end < rest_.size() && rest_[end] != '\n' && rest_[end] != '\r'; ++end) {
    if (comment != kNowhere) continue;
    const bool has_cells = dialect_ == Dialect::kSpreadsheet;
    if (rest_[end] == '#' && (end == 0 || absl::ascii_isblank(rest_[end - 1]))) {
      if (!has_cells || StartsComment(rest_.substr(0, end), rest_.substr(end))) comment = end;
    } else if (rest_[end] == '"' && has_cells && is_edge(end - 1) && !is_edge(end + 1)) {
      const size_t close = ClosingQuote(rest_, end);
      if (close == kNowhere || !is_edge(close + 1)) continue;
      next_number_ += std::ranges::count(rest_.substr(end, close - end), '\n');
      end = close;
    }
  }
  comment = std::min(comment, end);
  item_ = {number, rest_.substr(0, comment), rest_.substr(comment, end - comment)};
  rest_.remove_prefix(end);
  // Python's csv module ends lines with CR CR LF on Windows, unless it is told otherwise.
  if (rest_.starts_with("\r\r\n")) rest_.remove_prefix(1);
  if (!rest_.empty()) rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
  return *this;
}

Cells& Cells::operator++() {
  const auto is_delimiter = [&](char c) {
    return c == delimiter_ || (delimiter_ == ' ' && c == '\t');
  };
  std::string_view text;
  do {
    done_ = start_ > line_.size();
    if (done_) return *this;
    size_t end = start_;
    while (end < line_.size() && line_[end] == ' ' && delimiter_ != ' ') ++end;
    if (end < line_.size() && line_[end] == '"') {
      if (const size_t close = ClosingQuote(line_, end); close != kNowhere) end = close;
    }
    while (end < line_.size() && !is_delimiter(line_[end])) ++end;
    text = Trim(line_.substr(start_, end - start_));
    start_ = end + 1;
  } while (text.empty() && delimiter_ == ' ');
  const bool quoted = text.size() >= 2 && text.starts_with('"') && text.ends_with('"');
  item_ = {next_column_++, quoted ? Trim(text.substr(1, text.size() - 2)) : text, quoted};
  return *this;
}

}  // namespace lutd::formats
