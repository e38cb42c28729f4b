#include "common/checks.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/errors.h"
#include "common/macros.h"
#include "lutd/limits.h"

namespace lutd {

absl::Status CheckSpec(const TensorSpec& spec) {
  LUTD_RETURN_IF_ERROR(CheckLimit("the rank", spec.shape.size(), kMaxRank));
  for (const uint64_t length : spec.shape) {
    if (length > INT64_MAX) {
      return Invalid("an axis has length ", length, "; the limit is ", INT64_MAX);
    }
  }
  if (spec.dtype != DType::kRecord && spec.record != Record{}) {
    return Invalid(ToString(spec), " is not a record type, but has a record's description");
  }
  if (spec.element_bytes() == 0) {
    return Invalid("a record must have a size of at least 1 byte");
  }
  return CheckLimit("the length of the record's description", spec.record.description.size(),
                    kMaxRecordDescriptionBytes);
}

absl::Status CheckName(std::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-';
  };
  if (!name.empty() && name.size() <= kMaxNameBytes && std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return Invalid(Quote(name), " is not a table name: use 1 to ", kMaxNameBytes,
                 " of A-Z a-z 0-9 _ . -");
}

absl::Status CheckToken(std::string_view token) {
  constexpr size_t kMaxBytes = 4096;  // Half of what gRPC allows for all headers.
  if (!token.empty() && token.size() <= kMaxBytes &&
      std::ranges::all_of(token, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return Invalid("a token is 1 to ", kMaxBytes, " printable ASCII characters, with no spaces");
}

absl::Status CheckLength(const TensorSpec& spec, uint64_t given_bytes) {
  if (given_bytes == spec.size_bytes()) return absl::OkStatus();
  return Invalid(ToString(spec), " takes ", spec.size_bytes(), " bytes, but ", given_bytes,
                 " were given");
}

absl::Status CheckTableSpec(const TensorSpec& spec) {
  LUTD_RETURN_IF_ERROR(CheckSpec(spec));
  if (spec.shape.empty()) {
    return Invalid("a table needs an axis for its rows, and this is a scalar");
  }
  return CheckLimit("the size of a row in bytes", spec.row_bytes(), kMaxRowBytes);
}

absl::Status CheckTensor(const TensorView& tensor) {
  LUTD_RETURN_IF_ERROR(CheckSpec(tensor.spec));
  return CheckLength(tensor.spec, tensor.bytes.size());
}

absl::Status CheckIntegers(const char* what, const TensorSpec& spec) {
  if (IsInteger(spec.dtype)) return absl::OkStatus();
  return Invalid(what, " must be integers, and these are ", ToString(spec));
}

absl::Status CheckLookupCount(uint64_t lookups) {
  if (lookups == 0) return Invalid("a request needs at least one lookup");
  return CheckLimit("the number of lookups", lookups, kMaxLookupsPerRequest);
}

absl::Status CheckPatch(const TensorView& indices, const TensorView& rows, uint64_t& patch_bytes) {
  LUTD_RETURN_IF_ERROR(CheckTensor(indices));
  LUTD_RETURN_IF_ERROR(CheckTensor(rows));
  LUTD_RETURN_IF_ERROR(CheckIntegers("indices", indices.spec));
  patch_bytes += indices.spec.elements() * kPatchBytesPerIndex + rows.bytes.size();
  return CheckLimit("a put would be better: the size of the patches", patch_bytes, kMaxPatchBytes);
}

absl::Status CheckCrc32(uint32_t actual, std::optional<uint32_t> announced) {
  if (!announced || *announced == actual) return absl::OkStatus();
  return Invalid("the data has CRC-32 ", absl::Hex(actual, absl::kZeroPad8), ", but ",
                 absl::Hex(*announced, absl::kZeroPad8), " was announced");
}

absl::Status PastLimit(std::string_view what, uint64_t value, uint64_t limit) {
  return MakeError(ErrorReason::kLimitExceeded, std::string(what), " is ", value,
                   value == UINT64_MAX ? " or more" : "", "; the limit is ", limit);
}

absl::Status AboutTable(std::string_view name, const absl::Status& status) {
  if (status.ok()) return status;
  return WithPrefix(status, "table ", Quote(name), ": ");
}

absl::Status NoSuchTable(std::string_view name) {
  LUTD_RETURN_IF_ERROR(CheckName(name));
  return absl::NotFoundError(absl::StrCat("no table named ", Quote(name)));
}

absl::Status NoSuchRow(const IndexValue& index, uint64_t position, uint64_t rows,
                       const char* advice) {
  return absl::OutOfRangeError(absl::StrCat("index ", index.negative ? "-" : "", index.magnitude,
                                            " at position ", position, " is out of range for ",
                                            rows, " rows", advice));
}

absl::Status NoSuchKey(const IndexValue& key, uint64_t position) {
  return MakeError(ErrorReason::kNoSuchKey, "key ", key.negative ? "-" : "", key.magnitude,
                   " at position ", position, " is not in the table");
}

absl::Status DeviceStatus(std::error_code error) {
  if (!error) return absl::OkStatus();
  return MakeError(ErrorReason::kDeviceFailed, "the device failed: ", error.message());
}

}  // namespace lutd
