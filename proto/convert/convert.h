// Converts between the messages of lutd.v1 and the types that the engine and the client use.
#pragma once

#include <grpcpp/support/status.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lutd/grid.h"
#include "lutd/info.h"
#include "lutd/lookup.h"
#include "lutd/schema.h"
#include "lutd/tensor.h"
#include "lutd/v1/service.pb.h"

namespace lutd::convert {

// The trailer with which a daemon that goes on serving marks its own UNAVAILABLE.
inline constexpr const char* kServingTrailer = "lutd-serving";
// The trailer that holds a serialized `v1::Error`, on a call that failed with a reason.
inline constexpr const char* kErrorTrailer = "lutd-error-bin";

inline std::span<const std::byte> BytesOf(const std::string& data) {
  return std::as_bytes(std::span(data));
}

inline void Assign(std::string& data, std::span<const std::byte> bytes) {
  data.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

// The view points into `message`. Only the dtype is checked.
absl::StatusOr<TensorView> FromProto(const v1::Tensor& message);
void ToProto(const TensorView& tensor, v1::Tensor& message);

// The views point into `message`. Only the enums are checked.
absl::StatusOr<LookupRequest> FromProto(const v1::Lookup& message);
void ToProto(const LookupRequest& lookup, uint64_t first_position, v1::Lookup& message);
uint64_t FirstPositionOf(const v1::Lookup& message);

absl::StatusOr<Grid> FromProto(const v1::Grid& message);
void ToProto(const Grid& grid, v1::Grid& message);

// Only the enums are checked.
absl::StatusOr<Schema> FromProto(const v1::Schema& message);
void ToProto(const Schema& schema, v1::Schema& message);
// For the messages that have a `schema`. Leaves out a default one, as earlier releases do.
void SetSchema(const Schema& schema, auto& message) {
  if (schema != Schema{}) ToProto(schema, *message.mutable_schema());
}

RowRange FromProto(const v1::RowRange& message);
void ToProto(RowRange rows, v1::RowRange& message);

absl::StatusOr<TableInfo> FromProto(const v1::TableInfo& message);
void ToProto(const TableInfo& info, v1::TableInfo& message);

absl::StatusOr<VersionInfo> FromProto(const v1::VersionInfo& message);
void ToProto(const VersionInfo& info, v1::VersionInfo& message);

absl::StatusOr<WatchEvent> FromProto(const v1::WatchTablesResponse& message);
void ToProto(const WatchEvent& event, v1::WatchTablesResponse& message);

DaemonStatus FromProto(const v1::GetStatusResponse& message);
void ToProto(const DaemonStatus& status, v1::GetStatusResponse& message);

// For the requests that have `min_generation` and `at_generation`.
Consistency ConsistencyOf(const auto& request) {
  return {request.min_generation(),
          request.has_at_generation() ? std::optional(request.at_generation()) : std::nullopt};
}
void SetConsistency(const Consistency& consistency, auto& request) {
  request.set_min_generation(consistency.min_generation);
  if (consistency.at_generation) request.set_at_generation(*consistency.at_generation);
}

absl::Status FromProto(const v1::Error& message);
void ToProto(const absl::Status& error, v1::Error& message);

// The value for `kErrorTrailer`, or nothing if the status has no reason.
std::optional<std::string> ErrorTrailerOf(const absl::Status& status);
// Adds the details in the trailer's value to the call's status. Ignores a malformed value.
absl::Status WithErrorTrailer(absl::Status status, std::string_view trailer);

// These convert only the code and the message.
absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

}  // namespace lutd::convert
