// The flags that say how text files are laid out: --header, --delimiter, --decimal, --columns and
// --key-column.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "lutd/files.h"

namespace lutd::lutctl {

class TextFlags {
 public:
  struct Flag {
    const char* name;
    const char* value;
    const char* help;
  };
  static constexpr auto kFlags = std::to_array<Flag>({
      {"--header", "yes|no|LINE", "Whether there is a heading, or the line that it is on"},
      {"--delimiter", "CHAR|tab|space", "What parts the cells"},
      {"--decimal", ".|,", "The decimal mark; numbers may then have thousands separators"},
      {"--columns", "LIST", "Read only these, in this order: names, numbers from 1, 2-4 or 2-"},
      {"--key-column", "COLUMN", "The column of keys, by name or by number from 1"},
  });

  // Takes VALUE, which is for all text files, or FILE=VALUE.
  absl::Status Add(const std::string& flag, const std::string& word);

  // Fails if a flag applies to none of the files that the command reads.
  absl::Status CheckFiles(const std::vector<std::string>& paths) const;

  TextOptions For(const std::string& path) const;

 private:
  std::map<std::string, TextOptions> by_file_;  // Under "", those for all files.
};

}  // namespace lutd::lutctl
