#include "client/formats/lines.h"

#include <iconv.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "client/formats/file_io.h"
#include "common/macros.h"

namespace lutd::formats {
namespace {

absl::StatusOr<std::string> Utf16ToUtf8(std::string& utf16) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return LastSystemError();
  std::string utf8(utf16.size() / 2 * 3, '\0');
  char* in = utf16.data();
  char* out = utf8.data();
  size_t in_left = utf16.size();
  size_t out_left = utf8.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  utf8.resize(utf8.size() - out_left);
  if (in_left == 0) return utf8;
  return Invalid(AtLine(std::ranges::count(utf8, '\n') + 1, "its UTF-16 is damaged"));
}

// Whether a '#' starts a value, such as a spreadsheet's #DIV/0! or a colour. Taking it for a
// comment would drop it silently.
bool IsValue(std::string_view after_hash) {
  constexpr auto kNotAvailable = std::to_array<std::string_view>({"N/A", "N/B", "N/D", "NV"});
  const std::string_view word = after_hash.substr(0, after_hash.find_first_of(" \t,;|"));
  const std::string_view after = after_hash.substr(word.size());
  const bool is_error = word.size() > 3 && (word.ends_with('!') || word.ends_with('?')) &&
                        std::ranges::none_of(word, absl::ascii_islower);
  const bool is_too_wide = word.size() > 1 &&
                           word.find_first_not_of('#') == std::string_view::npos &&
                           !after.empty() && !after.starts_with(' ');
  const bool is_colour =
      (word.size() == 6 || word.size() == 8) && std::ranges::all_of(word, absl::ascii_isxdigit);
  return is_error || is_too_wide || is_colour || std::ranges::count(kNotAvailable, word) != 0;
}

std::string_view WithoutComment(std::string_view line, Dialect dialect) {
  const std::string_view trimmed = Trim(line);
  if (trimmed.starts_with('%') || trimmed.starts_with("//")) return {};
  for (size_t at = line.find('#'); at != std::string_view::npos; at = line.find('#', at + 1)) {
    const bool starts_word = at == 0 || line[at - 1] == ' ' || line[at - 1] == '\t';
    const bool is_value = dialect == Dialect::kSpreadsheet && IsValue(line.substr(at + 1));
    if (starts_word && !is_value) return line.substr(0, at);
  }
  return line;
}

}  // namespace

absl::StatusOr<std::vector<Line>> ContentLines(std::string& bytes, Dialect dialect) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    LUTD_ASSIGN_OR_RETURN(bytes, Utf16ToUtf8(bytes));
  }
  std::string_view rest = bytes;
  if (rest.starts_with("PK\3\4")) {
    return Invalid("it is a zip archive, such as .xlsx or .npz; save it as CSV or .npy");
  }
  while (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  std::vector<Line> lines;
  for (uint64_t number = 1; !rest.empty(); ++number) {
    const auto* const end =
        std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; });
    const std::string_view line(rest.begin(), end);
    rest.remove_prefix(line.size());
    if (!rest.empty()) rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
    if (line.find('\0') != std::string_view::npos) {
      return Invalid(AtLine(number, "it has a zero byte, so this is not text in UTF-8, or in ",
                            "UTF-16 with a byte-order mark"));
    }
    const std::string_view content = WithoutComment(line, dialect);
    const bool is_empty_row =
        dialect == Dialect::kSpreadsheet && content == line && line.starts_with('\t');
    if (!Trim(content).empty() || is_empty_row) lines.push_back({number, content});
  }
  while (!lines.empty() && Trim(lines.back().text).empty()) lines.pop_back();
  return lines;
}

std::string_view Trim(std::string_view text) {
  // The last is a no-break space, which comes with numbers copied from a web page.
  constexpr auto kSpaces = std::to_array<std::string_view>({" ", "\t", "\xc2\xa0"});
  for (size_t before = std::string_view::npos; text.size() != before;) {
    before = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::vector<std::string_view> SplitCells(std::string_view line, char separator) {
  std::vector<std::string_view> cells;
  bool quoted = false;
  for (size_t start = 0, at = 0; at <= line.size(); ++at) {
    if (at < line.size()) {
      if (line[at] == '"') quoted = !quoted;
      if (quoted || (line[at] != separator && (separator != ' ' || line[at] != '\t'))) continue;
    }
    std::string_view cell = Trim(line.substr(start, at - start));
    start = at + 1;
    if (cell.empty() && separator == ' ') continue;
    if (cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"')) {
      cell = Trim(cell.substr(1, cell.size() - 2));
    }
    cells.push_back(cell);
  }
  return cells;
}

}  // namespace lutd::formats
