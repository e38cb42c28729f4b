// The subset of Python's literals that .npy headers use.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace lutd::formats {

// Points into the text that it was parsed from.
struct PythonLiteral {
  enum class Kind : uint8_t { kString, kInteger, kBool, kList, kTuple, kDict };

  // Returns nothing unless all of `text` is one literal.
  static std::optional<PythonLiteral> Parse(std::string_view text);

  // A dictionary's value for a string key, or null.
  const PythonLiteral* Find(std::string_view key) const;

  Kind kind = Kind::kString;
  std::string_view source;           // The literal as written.
  std::string_view text;             // Between a string's quotes, with its escapes left in.
  uint64_t number = 0;               // An integer, or a bool.
  std::vector<PythonLiteral> items;  // A dictionary's keys and values alternate.
};

}  // namespace lutd::formats
