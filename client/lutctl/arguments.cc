#include "client/lutctl/arguments.h"

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "absl/strings/numbers.h"
#include "client/formats/numbers.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/tensors.h"

namespace lutd::lutctl {
namespace {

template <class T>
std::optional<Tensor> ParseAll(const std::vector<std::string>& words) {
  std::vector<T> values;
  for (const std::string& word : words) {
    const std::optional<T> value = formats::ParseInteger<T>(word);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return CopyOf(ViewOf(values));
}

std::optional<RowRange> ParseRowRange(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto first = formats::ParseInteger<uint64_t>(text.substr(0, colon));
  const auto end = formats::ParseInteger<uint64_t>(text.substr(colon + 1));
  if (!first || !end) return std::nullopt;
  return RowRange{*first, *end};
}

absl::Status CheckChanged(const char* flag, const auto& by_table,
                          const std::vector<std::string>& changed) {
  for (const auto& [name, value] : by_table) {
    if (std::ranges::find(changed, name) == changed.end()) {
      return Invalid(flag, ": this command does not change ", Quote(name));
    }
  }
  return absl::OkStatus();
}

}  // namespace

formats::Source ParseInput(const std::string& word) {
  return word == "-" ? formats::Source{.path = word, .stream = &std::cin}
                     : formats::ParseSource(word);
}

TableFile ParseTableFile(const std::string& word) {
  const size_t equals = word.find('=');
  if (equals == std::string::npos || word.find_first_of("/#") < equals) {
    return {std::nullopt, ParseInput(word)};
  }
  return {word.substr(0, equals), ParseInput(word.substr(equals + 1))};
}

std::optional<std::vector<std::string>> TableNames(const std::vector<TableFile>& files) {
  std::vector<std::string> names;
  for (const auto& [name, source] : files) {
    if (!name && !source.tensor && formats::HasNamedTensors(source.path)) {
      return std::nullopt;
    }
    names.push_back(
        name.value_or(source.tensor.value_or(std::filesystem::path(source.path).stem())));
  }
  return names;
}

absl::StatusOr<Tensor> ParseIndices(const std::vector<std::string>& words) {
  if (std::optional<Tensor> indices = ParseAll<int64_t>(words)) return *indices;
  if (std::optional<Tensor> indices = ParseAll<uint64_t>(words)) return *indices;
  for (const std::string& word : words) {
    if (formats::ParseInteger<int64_t>(word) || formats::ParseInteger<uint64_t>(word)) continue;
    return Invalid(Quote(word), " is not a 64-bit integer; for a file, use -i FILE");
  }
  return Invalid("no 64-bit type holds both negative indices and those past 2^63");
}

absl::StatusOr<Conditions> ParseConditions(const std::vector<std::string>& words) {
  Conditions conditions;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    const auto generation = formats::ParseInteger<uint64_t>(word.substr(equals + 1));
    if (equals == std::string::npos || !generation) {
      return Invalid("--if-generation: ", Quote(word), " is not NAME=N");
    }
    if (!conditions.emplace(name, *generation).second) {
      return Invalid("--if-generation: ", Quote(name), " is given twice");
    }
  }
  return conditions;
}

absl::StatusOr<HotRows> ParseHotRows(const std::vector<std::string>& words) {
  HotRows hot;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    const bool named = equals != std::string::npos;
    const std::optional<RowRange> rows = ParseRowRange(named ? word.substr(equals + 1) : word);
    if (!rows) return Invalid("--hot: ", Quote(word), " is not [NAME=]FIRST:END, as in 0:4096");
    if (rows->first > rows->end) return Invalid("--hot: ", Quote(word), " ends before it starts");
    if (!named) {
      if (hot.others) return Invalid("--hot: only one range may go without a NAME=");
      hot.others = rows;
    } else if (const std::string name = word.substr(0, equals);
               !hot.by_table.emplace(name, *rows).second) {
      return Invalid("--hot: ", Quote(name), " is given twice");
    }
  }
  return hot;
}

absl::StatusOr<uint64_t> TakeGeneration(std::vector<std::string>& words) {
  if (words.size() < 2 || words.back().find_first_not_of("+-0123456789") != std::string::npos) {
    return 0;
  }
  uint64_t generation = 0;
  if (!absl::SimpleAtoi(words.back(), &generation) || generation == 0) {
    return Invalid(Quote(words.back()), " is not a generation, which counts from 1");
  }
  words.pop_back();
  return generation;
}

absl::Status CheckNamedTables(const Conditions& conditions, const HotRows& hot,
                              const std::vector<std::string>& changed) {
  LUTD_RETURN_IF_ERROR(CheckChanged("--if-generation", conditions, changed));
  return CheckChanged("--hot", hot.by_table, changed);
}

}  // namespace lutd::lutctl
