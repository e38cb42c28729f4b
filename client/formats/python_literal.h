// The subset of Python's literals that .npy headers use.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace lutd::formats {

// Points into the text that it was parsed from.
struct PythonLiteral {
  enum class Kind : uint8_t { kString, kInteger, kBool, kList, kTuple, kDict };

  // A dictionary's value for a string key, or null.
  const PythonLiteral* Find(std::string_view key) const {
    for (size_t i = 0; kind == Kind::kDict && i < items.size(); i += 2) {
      if (items[i].text == key) return &items[i + 1];
    }
    return nullptr;
  }

  Kind kind = Kind::kString;
  std::string_view source;           // The literal as written.
  std::string_view text;             // Between a string's quotes, with its escapes left in.
  uint64_t number = 0;               // An integer, or a bool.
  std::vector<PythonLiteral> items;  // A dictionary's keys and values alternate.
};

class PythonLiteralParser {
 public:
  // Returns nothing unless all of `text` is one literal.
  static std::optional<PythonLiteral> ParseAll(std::string_view text) {
    PythonLiteralParser parser(text);
    PythonLiteral literal;
    if (!parser.Parse(literal, 0) || !parser.AtEnd()) return std::nullopt;
    return literal;
  }

 private:
  using Kind = PythonLiteral::Kind;

  explicit PythonLiteralParser(std::string_view text) : rest_(text) {}

  // Skips spaces, and returns whether nothing is left.
  bool AtEnd() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.empty();
  }

  bool Parse(PythonLiteral& literal, int depth) {
    constexpr int kMaxDepth = 32;
    if (AtEnd() || depth > kMaxDepth) return false;
    const std::string_view start = rest_;
    if (!ParseAny(literal, depth)) return false;
    literal.source = start.substr(0, start.size() - rest_.size());
    return true;
  }

  bool Take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  bool TakeAfterSpace(std::string_view token) { return !AtEnd() && Take(token); }

  bool ParseAny(PythonLiteral& literal, int depth) {
    if (Take("[")) return ParseItems(literal, Kind::kList, "]", depth);
    if (Take("(")) return ParseItems(literal, Kind::kTuple, ")", depth);
    if (Take("{")) return ParseItems(literal, Kind::kDict, "}", depth);
    if (const bool truth = Take("True"); truth || Take("False")) {
      literal.kind = Kind::kBool;
      literal.number = truth ? 1 : 0;
      return true;
    }
    Take("u");  // Python 2's mark for a Unicode string.
    if (Take("'")) return ParseString(literal, '\'');
    if (Take("\"")) return ParseString(literal, '"');

    literal.kind = Kind::kInteger;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), literal.number);
    rest_.remove_prefix(end - rest_.begin());
    Take("L");  // Python 2's mark for a long integer.
    return error == std::errc{};
  }

  bool ParseString(PythonLiteral& literal, char quote) {
    for (size_t i = 0; i < rest_.size(); i += rest_[i] == '\\' ? 2 : 1) {
      if (rest_[i] != quote) continue;
      literal.kind = Kind::kString;
      literal.text = rest_.substr(0, i);
      rest_.remove_prefix(i + 1);
      return true;
    }
    return false;
  }

  bool ParseItems(PythonLiteral& literal, Kind kind, std::string_view close, int depth) {
    literal.kind = kind;
    const auto item = [&] { return Parse(literal.items.emplace_back(), depth + 1); };
    while (!TakeAfterSpace(close)) {
      if (!item()) return false;
      if (kind == Kind::kDict && !(TakeAfterSpace(":") && item())) return false;
      if (!TakeAfterSpace(",")) return Take(close);
    }
    return true;
  }

  std::string_view rest_;
};

}  // namespace lutd::formats
