#include "client/lutctl/text_flags.h"

#include <algorithm>

#include "client/formats/formats.h"
#include "client/formats/lines.h"
#include "client/formats/numbers.h"
#include "common/checks.h"
#include "common/errors.h"

namespace lutd::lutctl {

absl::Status TextFlags::Add(const std::string& flag, const std::string& word) {
  const size_t equals = word.rfind('=');
  const bool names_file = equals != std::string::npos && equals > 0;
  TextOptions& options = by_file_[names_file ? word.substr(0, equals) : ""];
  const std::string value = names_file ? word.substr(equals + 1) : word;
  if (flag == "--header") {
    options.header = value == "yes" ? 1 : formats::ParseInteger<uint64_t>(value).value_or(0);
    if (options.header == 0 && value != "no") {
      return Invalid(flag, ": ", Quote(value), " is not yes, no, or a line's number, from 1");
    }
  } else if (flag == "--columns") {
    for (const formats::Cell& cell : formats::Cells(value, ','))
      options.columns.emplace_back(cell.text);
  } else if (flag == "--key-column") {
    options.key_column = value;
  } else {
    static const std::map<std::string, std::string> kSpellings = {
        {"tab", "\t"},  {"\\t", "\t"},      {"space", " "},
        {"comma", ","}, {"semicolon", ";"}, {"point", "."}};
    const std::string mark = kSpellings.contains(value) ? kSpellings.at(value) : value;
    if (mark.size() != 1) return Invalid(flag, ": ", Quote(value), " is not one character");
    (flag == "--decimal" ? options.decimal : options.delimiter) = mark[0];
  }
  return formats::CheckTextOptions(options);
}

absl::Status TextFlags::CheckFiles(const std::vector<std::string>& paths) const {
  for (const auto& entry : by_file_) {
    const std::string& file = entry.first;
    const auto applies = [&](const std::string& path) {
      return formats::IsText(path) && (file.empty() || file == path);
    };
    if (std::ranges::none_of(paths, applies)) {
      return Invalid(entry.second.key_column ? "--key-column is"
                                             : "--header, --delimiter, --decimal and --columns are",
                     " for text files, and ",
                     file.empty() ? "none is given" : Quote(file) + " is not one that is read");
    }
  }
  return absl::OkStatus();
}

TextOptions TextFlags::For(const std::string& path) const {
  TextOptions options;
  for (const auto& [file, own] : by_file_) {  // Those for all files come first.
    if (!file.empty() && file != path) continue;
    if (own.header) options.header = own.header;
    if (own.delimiter) options.delimiter = own.delimiter;
    if (own.decimal) options.decimal = own.decimal;
    if (!own.columns.empty()) options.columns = own.columns;
    if (own.key_column) options.key_column = own.key_column;
  }
  return options;
}

}  // namespace lutd::lutctl
