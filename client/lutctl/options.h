// Kinds of option that CLI11 lacks.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "common/errors.h"
#include "lutd/dtype.h"

namespace lutd::lutctl {

template <class T>
using Choices = std::vector<std::pair<std::string, T>>;

inline void OrUsageError(const absl::Status& status) {
  if (!status.ok()) throw CLI::ValidationError(std::string(status.message()));
}

template <class T>
T OrUsageError(absl::StatusOr<T> result) {
  OrUsageError(result.status());
  return *std::move(result);
}

inline Choices<DType> DTypesWhere(bool (*wanted)(DType)) {
  Choices<DType> choices;
  for (auto i = static_cast<int>(DType::kBool); i <= static_cast<int>(DType::kRecord); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (wanted(dtype)) choices.emplace_back(NameOf(dtype), dtype);
  }
  return choices;
}

template <class T>
void AddChoice(CLI::App& command, const std::string& flag, auto& into, const Choices<T>& choices,
               const std::string& help) {
  const std::string names = absl::StrJoin(
      choices, ", ", [](std::string* text, const auto& choice) { *text += choice.first; });
  const auto choose = [=, &into](const std::string& word) {
    const auto choice = std::ranges::find(choices, word, &Choices<T>::value_type::first);
    if (choice == choices.end())
      throw CLI::ValidationError(flag, Quote(word) + " is not one of " + names);
    into = choice->second;
  };
  command.add_option_function<std::string>(flag, choose, help + ": " + names)->type_name("WORD");
}

inline CLI::Option* AddFile(CLI::App& command, const std::string& flag,
                            std::optional<std::string>& into, const std::string& help) {
  return command.add_option(flag, into, help)->type_name("FILE");
}

// Adds --NAME and --no-NAME. With neither, `into` stays empty.
inline void AddYesOrNo(CLI::App& command, const std::string& name, std::optional<bool>& into,
                       const std::string& yes_help, const std::string& no_help) {
  CLI::Option* const yes = command.add_flag_callback("--" + name, [&] { into = true; }, yes_help);
  command.add_flag_callback("--no-" + name, [&] { into = false; }, no_help)->excludes(yes);
}

}  // namespace lutd::lutctl
