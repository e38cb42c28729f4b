#include "common/quote.h"

namespace lutd {

std::string Quote(std::string_view text) {
  constexpr size_t kMaxShown = 200;
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string quoted = "'";
  for (const char c : text.substr(0, kMaxShown)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte > '~' || c == '\'' || c == '\\') {
      quoted += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    } else {
      quoted += c;
    }
  }
  return quoted + (text.size() > kMaxShown ? "'..." : "'");
}

}  // namespace lutd
