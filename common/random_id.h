// Ids that are unique, and cannot be guessed.
#pragma once

#include <sys/random.h>

#include <array>
#include <string>

#include "absl/strings/escaping.h"
#include "common/macros.h"

namespace lutd {

// Returns 32 random hexadecimal digits.
inline std::string RandomId() {
  std::array<char, 16> bytes{};
  LUTD_CHECK(getentropy(bytes.data(), bytes.size()) == 0);
  return absl::BytesToHexString({bytes.data(), bytes.size()});
}

}  // namespace lutd
