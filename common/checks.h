// Checks on what clients send, and the wording of the errors.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common/numbers.h"
#include "lutd/tensor.h"

namespace lutd {

absl::Status Invalid(const auto&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

absl::Status CheckName(std::string_view name);
absl::Status CheckToken(std::string_view token);  // The error does not show the token.
absl::Status CheckLength(const TensorSpec& spec, uint64_t given_bytes);
absl::Status CheckTableSpec(const TensorSpec& spec);
absl::Status CheckSpec(const TensorSpec& spec);
absl::Status CheckTensor(const TensorView& tensor);
absl::Status CheckIntegers(const char* what, const TensorSpec& spec);
absl::Status CheckLookupCount(uint64_t lookups);
// Checks all that needs no table, and adds the patch's size to its transaction's `patch_bytes`.
absl::Status CheckPatch(const TensorView& indices, const TensorView& rows, uint64_t& patch_bytes);
absl::Status CheckCrc32(uint32_t actual, std::optional<uint32_t> announced);

// Returns RESOURCE_EXHAUSTED. `what` is a noun phrase: "the size of a row".
absl::Status PastLimit(std::string_view what, uint64_t value, uint64_t limit);
inline absl::Status CheckLimit(std::string_view what, uint64_t value, uint64_t limit) {
  return value <= limit ? absl::OkStatus() : PastLimit(what, value, limit);
}

// Says which table an error is about. Leaves OK alone.
absl::Status AboutTable(std::string_view name, const absl::Status& status);

absl::Status NoSuchTable(std::string_view name);
absl::Status NoSuchRow(const IndexValue& index, uint64_t position, uint64_t rows,
                       const char* advice = "");
absl::Status NoSuchKey(const IndexValue& key, uint64_t position);

// Returns UNAVAILABLE for an error from the back end, and OK for none.
absl::Status DeviceStatus(std::error_code error);

}  // namespace lutd
