// Putting users' text into messages.
#pragma once

#include <string>
#include <string_view>

namespace lutd {

// `text` in single quotes, cut short if it is long, with all but printable ASCII escaped: safe in
// an error message, a log line or a terminal.
std::string Quote(std::string_view text);

}  // namespace lutd
