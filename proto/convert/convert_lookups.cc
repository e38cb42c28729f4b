
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "proto/convert/convert.h"

namespace lutd::convert {
namespace {

// The enums share their numbers, so that a cast converts them.
static_assert(static_cast<int>(GatherMode::kFill) == v1::GatherMode_MAX);
static_assert(static_cast<int>(Reduce::kMax) == v1::Reduce_MAX);
static_assert(static_cast<int>(InterpMethod::kTetrahedral) == v1::InterpMethod_MAX);

// Leaves `value` at its default if the message does not say.
template <class Enum>
absl::Status ReadEnum(const char* what, int number, Enum last, auto& value) {
  if (number < 0 || number > static_cast<int>(last)) return Invalid("unknown ", what, " ", number);
  if (number != 0) value = static_cast<Enum>(number);
  return absl::OkStatus();
}

absl::StatusOr<LookupRequest> Read(const std::string& table, const v1::Gather& message) {
  GatherRequest gather{table, {}};
  LUTD_ASSIGN_OR_RETURN(gather.indices, FromProto(message.indices()));
  LUTD_RETURN_IF_ERROR(ReadEnum("gather mode", message.mode(), GatherMode::kFill, gather.mode));
  return gather;
}

absl::StatusOr<LookupRequest> Read(const std::string& table, const v1::Pool& message) {
  PoolRequest pool{.table = table, .indices = {}, .skip_negative = message.skip_negative()};
  LUTD_ASSIGN_OR_RETURN(pool.indices, FromProto(message.indices()));
  if (message.has_offsets()) {
    LUTD_ASSIGN_OR_RETURN(pool.offsets, FromProto(message.offsets()));
  }
  if (message.has_weights()) {
    LUTD_ASSIGN_OR_RETURN(pool.weights, FromProto(message.weights()));
  }
  LUTD_RETURN_IF_ERROR(ReadEnum("reduction", message.reduce(), Reduce::kMax, pool.reduce));
  return pool;
}

absl::StatusOr<LookupRequest> Read(const std::string& table, const v1::Interp& message) {
  InterpRequest interp{.table = table,
                       .points = {},
                       .scale_points = message.scale_points(),
                       .scale_result = message.scale_result()};
  LUTD_ASSIGN_OR_RETURN(interp.points, FromProto(message.points()));
  LUTD_RETURN_IF_ERROR(
      ReadEnum("interp method", message.method(), InterpMethod::kTetrahedral, interp.method));
  LUTD_RETURN_IF_ERROR(ReadEnum("dtype", message.dtype(), DType::kRecord, interp.dtype));
  return interp;
}

void Write(const GatherRequest& gather, uint64_t first_position, v1::Lookup& lookup) {
  v1::Gather& message = *lookup.mutable_gather();
  ToProto(gather.indices, *message.mutable_indices());
  message.set_mode(static_cast<v1::GatherMode>(gather.mode));
  message.set_first_position(first_position);
}

void Write(const PoolRequest& pool, uint64_t first_position, v1::Lookup& lookup) {
  v1::Pool& message = *lookup.mutable_pool();
  ToProto(pool.indices, *message.mutable_indices());
  if (pool.offsets) ToProto(*pool.offsets, *message.mutable_offsets());
  if (pool.weights) ToProto(*pool.weights, *message.mutable_weights());
  message.set_reduce(static_cast<v1::Reduce>(pool.reduce));
  message.set_skip_negative(pool.skip_negative);
  message.set_first_position(first_position);
}

void Write(const InterpRequest& interp, uint64_t /*first_position*/, v1::Lookup& lookup) {
  v1::Interp& message = *lookup.mutable_interp();
  ToProto(interp.points, *message.mutable_points());
  message.set_method(static_cast<v1::InterpMethod>(interp.method));
  if (interp.dtype) message.set_dtype(static_cast<v1::DataType>(*interp.dtype));
  message.set_scale_points(interp.scale_points);
  message.set_scale_result(interp.scale_result);
}

}  // namespace

absl::StatusOr<LookupRequest> FromProto(const v1::Lookup& message) {
  if (message.has_gather()) return Read(message.table(), message.gather());
  if (message.has_pool()) return Read(message.table(), message.pool());
  if (message.has_interp()) return Read(message.table(), message.interp());
  return Invalid("the lookup has no operation");
}

void ToProto(const LookupRequest& lookup, uint64_t first_position, v1::Lookup& message) {
  message.set_table(TableOf(lookup));
  std::visit([&](const auto& any) { Write(any, first_position, message); }, lookup);
}

uint64_t FirstPositionOf(const v1::Lookup& message) {
  return message.has_pool() ? message.pool().first_position() : message.gather().first_position();
}

}  // namespace lutd::convert
