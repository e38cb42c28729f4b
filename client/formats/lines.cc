#include "client/formats/lines.h"

#include <unicode/ucnv.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "client/formats/file_io.h"

namespace lutd::formats {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Whether a cell could end at `at`, whatever the delimiter. Past either end of the text, it does.
bool IsCellEdge(std::string_view text, size_t at) {
  return at >= text.size() || std::string_view(" \t,;|\r\n").find(text[at]) != kNowhere;
}

// Finds the quote that closes the one at `open`. Two in a row stand for one in the cell.
size_t ClosingQuote(std::string_view text, size_t open) {
  size_t at = text.find('"', open + 1);
  while (at != kNowhere && text.substr(at).starts_with(R"("")")) at = text.find('"', at + 2);
  return at;
}

// Whether a word that starts with '#' is a colour, or a spreadsheet's error such as #DIV/0!.
bool IsHashValue(std::string_view word) {
  const bool is_error =
      std::ranges::none_of(word, absl::ascii_islower) &&
      (word == "#NV" || (word.size() > 3 && (word.find('/') != kNowhere || word.ends_with('!') ||
                                             word.ends_with('?'))));
  return is_error || ((word.size() == 7 || word.size() == 9) &&
                      std::ranges::all_of(word.substr(1), absl::ascii_isxdigit));
}

}  // namespace

absl::StatusOr<std::string> ReadText(std::istream& file, uint64_t size_bytes) {
  constexpr size_t kPiece = 4 * kKiB;
  std::array<char, kPiece> bytes;
  std::array<char, 4 * kPiece> utf8;
  std::array<UChar, kPiece> pivot;
  UChar* pivot_begin = pivot.data();
  UChar* pivot_end = pivot.data();
  const auto read = [&] { return static_cast<int32_t>(file.read(bytes.data(), kPiece).gcount()); };

  // ICU takes the encoding from the byte-order mark. Its default is UTF-8, in which the letters of
  // a code page become U+FFFD, and digits and delimiters are unharmed.
  int32_t count = read();
  UErrorCode error = U_ZERO_ERROR;
  const icu::LocalUConverterPointer from(
      ucnv_open(ucnv_detectUnicodeSignature(bytes.data(), count, nullptr, &error), &error));
  const icu::LocalUConverterPointer to(ucnv_open("UTF-8", &error));
  std::string text;
  if (size_bytes != UINT64_MAX) text.reserve(size_bytes + size_bytes / 2);  // Enough for UTF-16.
  for (bool last = false; !last; count = read()) {
    if (file.bad()) return LastSystemError();
    last = !file;
    const char* in = bytes.data();
    char* out = utf8.data();
    ucnv_convertEx(to.getAlias(), from.getAlias(), &out, utf8.end(), &in, in + count, pivot.data(),
                   &pivot_begin, &pivot_end, pivot.end(), /*reset=*/0, static_cast<UBool>(last),
                   &error);
    if (U_FAILURE(error) != 0) return Invalid("it cannot be read as text: ", u_errorName(error));
    text.append(utf8.data(), out);
  }

  if (text.starts_with("PK\3\4")) {
    return Invalid("it is a zip archive, such as .xlsx; save it as CSV or .npy");
  }
  if (const auto zero = std::ranges::find(text, '\0'); zero != text.end()) {
    return Invalid(AtLine(std::count(text.begin(), zero, '\n') + 1, "it has a zero byte, so this ",
                          "is not text in UTF-8, or in UTF-16 with a byte-order mark"));
  }
  return text;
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

// Whether the '#' at `at` in the line that is being read starts a comment.
bool Lines::StartsComment(size_t at) const {
  if (at > 0 && rest_[at - 1] != ' ' && rest_[at - 1] != '\t') return false;
  if (dialect_ == Dialect::kPlain) return true;
  const std::string_view word = rest_.substr(at, rest_.find_first_of(" \t,;|\r\n", at) - at);
  const std::string_view after = rest_.substr(at + word.size());
  if (word.size() > 1 && word.find_first_not_of('#') == kNowhere) {
    // A spreadsheet shows a value that is too wide as ####. A banner stands beside a comment.
    const size_t next_line = std::min(after.find_first_not_of("\r\n"), after.size());
    return after.starts_with(' ') ||
           (at == 0 && !after.starts_with('\t') && (after.empty() || next_line > 0) &&
            (!item_.comment.empty() || after.substr(next_line).starts_with("# ")));
  }
  // After a word it is part of a name, as in "Item #" and "Sensor #1", unless a space follows.
  const size_t before = rest_.substr(0, at).find_last_not_of(" \t");
  return !IsHashValue(word) && (before == kNowhere || absl::ascii_isdigit(rest_[before]) ||
                                (word.size() == 1 && after.starts_with(' ')));
}

Lines& Lines::operator++() {
  while (rest_.starts_with("\ufeff")) rest_.remove_prefix(3);
  done_ = rest_.empty();
  const uint64_t number = next_number_++;
  const std::string_view start =
      rest_.substr(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
  const bool is_comment =
      start.starts_with('%') || start.starts_with("//") || start.starts_with("sep=");
  size_t comment = is_comment ? 0 : kNowhere;
  size_t end = 0;
  for (; end < rest_.size() && rest_[end] != '\n' && rest_[end] != '\r'; ++end) {
    if (comment != kNowhere) continue;
    if (rest_[end] == '#' && StartsComment(end)) comment = end;
    if (rest_[end] != '"' || dialect_ == Dialect::kPlain || !IsCellEdge(rest_, end - 1) ||
        IsCellEdge(rest_, end + 1)) {
      continue;
    }
    const size_t close = ClosingQuote(rest_, end);
    if (close == kNowhere || !IsCellEdge(rest_, close + 1)) continue;
    next_number_ += std::ranges::count(rest_.substr(end, close - end), '\n');
    end = close;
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

std::vector<std::string_view> SplitCells(std::string_view line, char delimiter) {
  std::vector<std::string_view> cells;
  for (const Cell& cell : Cells(line, delimiter)) cells.push_back(cell.text);
  return cells;
}

}  // namespace lutd::formats
