// Turns a file's bytes into text, text into lines, and a line into cells. Lines and cells are found
// as they are visited, so they take no memory. A copy of either range is a bookmark in it.
#pragma once

#include <cstdint>
#include <istream>
#include <iterator>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lutd::formats {

// Reads the rest of the file, and converts it to UTF-8 if a byte-order mark names another encoding.
// `size_bytes` is a hint, and UINT64_MAX if there is none.
absl::StatusOr<std::string> ReadText(std::istream& file, uint64_t size_bytes);

std::string_view Trim(std::string_view text);

// The members of an iterator that knows its own end.
template <class Item>
class Cursor {
 public:
  std::default_sentinel_t end() const { return {}; }
  bool operator==(std::default_sentinel_t /*end*/) const { return done_; }
  const Item& operator*() const { return item_; }
  const Item* operator->() const { return &item_; }
  bool done() const { return done_; }

 protected:
  Item item_;
  bool done_ = false;
};

struct Line {
  uint64_t number = 0;            // From 1, as an editor counts.
  std::string_view text = {};     // All that comes before the comment.
  std::string_view comment = {};  // With the mark that starts it.
};

// A spreadsheet's cells may start with '#', and may hold line ends if they are in quotes.
enum class Dialect : uint8_t { kPlain, kSpreadsheet };

class Lines : public Cursor<Line> {
 public:
  Lines(std::string_view text, Dialect dialect) : rest_(text), dialect_(dialect) { ++*this; }
  Lines begin() const { return *this; }
  Lines& operator++();

 private:
  std::string_view rest_;
  Dialect dialect_;
  uint64_t next_number_ = 1;
};

struct Cell {
  size_t column = 0;           // From 0.
  std::string_view text = {};  // Without the spaces and quotes round it.
  bool quoted = false;
};

// Splits at each `delimiter` outside double quotes. A space stands for any run of spaces and tabs.
class Cells : public Cursor<Cell> {
 public:
  Cells(std::string_view line, char delimiter, size_t first_column = 0)
      : line_(line), delimiter_(delimiter), next_column_(first_column) {
    ++*this;
  }
  Cells begin() const { return *this; }
  Cells& operator++();

  // Moves on to the cell in `column`. If the line has none there, gives an empty one.
  Cell Seek(size_t column) {
    while (!done_ && item_.column < column) ++*this;
    return !done_ && item_.column == column ? item_ : Cell{column};
  }

 private:
  std::string_view line_;
  char delimiter_;
  size_t next_column_;
  size_t start_ = 0;  // Of the next cell.
};

}  // namespace lutd::formats
