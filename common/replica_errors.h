// The refusals of a daemon that lacks a generation which another replica may have. Clients know
// them by their words, since an error on a stream has only a code and a message.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/errors.h"

namespace lutd {

// If the status is from `Behind`, the generation that was wanted.
inline std::optional<uint64_t> WantedBy(const absl::Status& status) {
  absl::string_view text = status.message();
  if (!absl::IsUnavailable(status) || !absl::ConsumePrefix(&text, "generation ")) return {};
  uint64_t wanted = 0;
  if (!absl::SimpleAtoi(text.substr(0, text.find(" was asked for")), &wanted)) return {};
  return wanted;
}

inline bool IsBehindIn(const absl::Status& status, const std::string& catalog_id) {
  return absl::EndsWith(status.message(), " of catalog " + catalog_id);
}

inline bool IsSkipped(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) &&
         absl::StartsWith(status.message(), "this replica skipped");
}

}  // namespace lutd
