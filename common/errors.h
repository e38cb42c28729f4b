// Makes errors that carry a reason, which lutd/error.h reads, and that quote users' text safely.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "lutd/error.h"

namespace lutd {

// Stores the details in the status's payload. Does nothing to OK, or without a reason.
absl::Status WithDetails(absl::Status status, const ErrorDetails& details);

// An error whose message is the pieces, joined. The reason determines the status code.
absl::Status MakeError(const ErrorDetails& details, absl::string_view message);
absl::Status MakeError(ErrorReason reason, const auto&... pieces) {
  return MakeError(ErrorDetails{reason}, absl::StrCat(pieces...));
}

// Puts the pieces in front of an error's message, and keeps its code and details. OK stays OK.
absl::Status WithPrefix(const absl::Status& status, const auto&... pieces) {
  if (status.ok()) return status;
  return WithDetails({status.code(), absl::StrCat(pieces..., status.message())}, DetailsOf(status));
}

// The errors of a daemon that cannot read the generation `wanted`. Clients of release 0.1.0 match
// the words of the first two, so those must not change.
absl::Status Behind(uint64_t wanted, uint64_t newest, const std::string& catalog_id);
absl::Status Skipped(uint64_t wanted, uint64_t next);
absl::Status Expired(uint64_t wanted, uint64_t oldest);

// Returns `text` in single quotes, cut short if it is long, and escaped as in C. The result is
// printable ASCII, and so is safe in an error message, a log line or a terminal.
std::string Quote(std::string_view text);

// Escapes all but printable ASCII, for a library's message that may repeat a user's text.
std::string Printable(std::string_view message);

}  // namespace lutd
