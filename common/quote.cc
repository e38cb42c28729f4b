#include "common/quote.h"

#include "absl/strings/escaping.h"

namespace lutd {

std::string Quote(std::string_view text) {
  constexpr size_t kMaxShown = 200;
  const std::string shown(text.substr(0, kMaxShown));
  return "'" + absl::CHexEscape(shown) + (text.size() > kMaxShown ? "'..." : "'");
}

}  // namespace lutd
