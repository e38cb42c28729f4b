// Putting users' text into messages.
#pragma once

#include <string>
#include <string_view>

namespace lutd {

// Returns `text` in single quotes, cut short if it is long, and escaped as in C. The result is
// printable ASCII, and so is safe in an error message, a log line or a terminal.
std::string Quote(std::string_view text);

}  // namespace lutd
