#include "common/errors.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace lutd {
namespace {

// The payload is "REASON GENERATION CATALOG_ID". It is text, since printing a status shows it.
constexpr absl::string_view kPayloadKey = "lutd/ErrorDetails";

absl::StatusCode CodeFor(ErrorReason reason) {
  switch (reason) {
    case ErrorReason::kSkipped:
    case ErrorReason::kExpired:
      return absl::StatusCode::kFailedPrecondition;
    case ErrorReason::kLimitExceeded:
    case ErrorReason::kOutOfCapacity:
      return absl::StatusCode::kResourceExhausted;
    case ErrorReason::kNoSuchKey:
      return absl::StatusCode::kOutOfRange;
    default:
      return absl::StatusCode::kUnavailable;
  }
}

}  // namespace

absl::Status WithDetails(absl::Status status, const ErrorDetails& details) {
  if (details.reason == ErrorReason::kUnspecified) return status;
  const std::string payload = absl::StrCat(static_cast<int32_t>(details.reason), " ",
                                           details.generation, " ", details.catalog_id);
  status.SetPayload(kPayloadKey, absl::Cord(payload));
  return status;
}

ErrorDetails DetailsOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kPayloadKey);
  if (!payload) return {};
  const std::vector<std::string> fields =
      absl::StrSplit(std::string(*payload), absl::MaxSplits(' ', 2));
  int32_t reason = 0;
  uint64_t generation = 0;
  if (fields.size() != 3 || !absl::SimpleAtoi(fields[0], &reason) ||
      !absl::SimpleAtoi(fields[1], &generation)) {
    return {};
  }
  return {static_cast<ErrorReason>(reason), generation, fields[2]};
}

absl::Status MakeError(const ErrorDetails& details, absl::string_view message) {
  return WithDetails({CodeFor(details.reason), message}, details);
}

absl::Status Behind(uint64_t wanted, uint64_t newest, const std::string& catalog_id) {
  return MakeError({ErrorReason::kBehind, wanted, catalog_id},
                   absl::StrCat("generation ", wanted, " was asked for, but this daemon is at ",
                                newest, " of catalog ", catalog_id));
}

absl::Status Skipped(uint64_t wanted, uint64_t next) {
  return MakeError({ErrorReason::kSkipped, wanted}, absl::StrCat("this replica skipped generation ",
                                                                 wanted, "; it went on to ", next));
}

absl::Status Expired(uint64_t wanted, uint64_t oldest) {
  return MakeError(
      {ErrorReason::kExpired, wanted},
      absl::StrCat("generation ", wanted, " has expired; the oldest readable is ", oldest));
}

std::string Quote(std::string_view text) {
  constexpr size_t kMaxShown = 200;
  const std::string shown(text.substr(0, kMaxShown));
  return "'" + absl::CHexEscape(shown) + (text.size() > kMaxShown ? "'..." : "'");
}

std::string Printable(std::string_view message) {
  std::string text;
  for (const char c : message) {
    const std::string character(1, c);
    text += absl::ascii_isprint(c) ? character : absl::CHexEscape(character);
  }
  return text;
}

}  // namespace lutd
