#include "proto/convert/convert.h"

#include "common/checks.h"
#include "common/errors.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "lutd/limits.h"

namespace lutd::convert {
namespace {

// The enums share their numbers, so that a cast converts them.
static_assert(static_cast<int>(DType::kRecord) == v1::DataType_MAX);
static_assert(static_cast<int>(Placement::kSplit) == v1::Placement_MAX);
static_assert(static_cast<int>(Origin::kRollback) == v1::Origin_MAX);
static_assert(static_cast<int>(ErrorReason::kNoSuchKey) == v1::ErrorReason_MAX);
static_assert(static_cast<int>(GatherMode::kFill) == v1::GatherMode_MAX);
static_assert(static_cast<int>(Outside::kExtrapolate) == v1::Outside_MAX);
static_assert(static_cast<int>(Quantization::kInt4) == v1::Quantization_MAX);
static_assert(static_cast<int>(Reduce::kMax) == v1::Reduce_MAX);
static_assert(static_cast<int>(InterpMethod::kTetrahedral) == v1::InterpMethod_MAX);

// Leaves `value` at its default if the message does not say.
template <class Enum>
absl::Status ReadEnum(const char* what, int number, Enum last, auto& value) {
  if (number < 0 || number > static_cast<int>(last)) return Invalid("unknown ", what, " ", number);
  if (number != 0) value = static_cast<Enum>(number);
  return absl::OkStatus();
}

// For a pair of fields `name` and `no_name`. Leaves `value` empty if neither is set.
absl::Status ReadChoice(const char* name, bool yes, bool no, std::optional<bool>& value) {
  if (yes && no) return Invalid("both ", name, " and no_", name, " are set");
  if (yes || no) value = yes;
  return absl::OkStatus();
}

absl::StatusOr<LookupRequest> Read(const std::string& table, const v1::Gather& message) {
  GatherRequest gather{table, {}};
  LUTD_ASSIGN_OR_RETURN(gather.indices, FromProto(message.indices()));
  LUTD_RETURN_IF_ERROR(ReadEnum("gather mode", message.mode(), GatherMode::kFill, gather.mode));
  return gather;
}

absl::StatusOr<LookupRequest> Read(const std::string& table, const v1::Pool& message) {
  PoolRequest pool{.table = table,
                   .indices = {},
                   .skip_negative = message.skip_negative(),
                   .skip_absent = message.skip_absent()};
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
  InterpRequest interp{table, {}};
  LUTD_RETURN_IF_ERROR(ReadChoice("scale_points", message.scale_points(), message.no_scale_points(),
                                  interp.scale_points));
  LUTD_RETURN_IF_ERROR(ReadChoice("scale_result", message.scale_result(), message.no_scale_result(),
                                  interp.scale_result));
  LUTD_RETURN_IF_ERROR(
      ReadEnum("outside", message.outside(), Outside::kExtrapolate, interp.outside));
  LUTD_ASSIGN_OR_RETURN(interp.points, FromProto(message.points()));
  interp.coordinates.assign(message.coordinates().begin(), message.coordinates().end());
  LUTD_RETURN_IF_ERROR(
      ReadEnum("interp method", message.method(), InterpMethod::kTetrahedral, interp.method));
  LUTD_RETURN_IF_ERROR(ReadEnum("dtype", message.dtype(), DType::kRecord, interp.dtype));
  return interp;
}

absl::StatusOr<LookupRequest> Read(const std::string& table, const v1::Find& message) {
  LUTD_ASSIGN_OR_RETURN(TensorView keys, FromProto(message.keys()));
  return FindRequest{table, std::move(keys), message.presence()};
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
  message.set_skip_absent(pool.skip_absent);
  message.set_first_position(first_position);
}

void Write(const InterpRequest& interp, uint64_t first_position, v1::Lookup& lookup) {
  v1::Interp& message = *lookup.mutable_interp();
  ToProto(interp.points, *message.mutable_points());
  message.set_method(static_cast<v1::InterpMethod>(interp.method));
  if (interp.dtype) message.set_dtype(static_cast<v1::DataType>(*interp.dtype));
  message.set_scale_points(interp.scale_points == true);
  message.set_no_scale_points(interp.scale_points == false);
  message.set_scale_result(interp.scale_result == true);
  message.set_no_scale_result(interp.scale_result == false);
  if (interp.outside) message.set_outside(static_cast<v1::Outside>(*interp.outside));
  for (const std::string& name : interp.coordinates) message.add_coordinates(name);
  message.set_first_position(first_position);
}

// No error of a find has a position.
void Write(const FindRequest& find, uint64_t /*first_position*/, v1::Lookup& lookup) {
  v1::Find& message = *lookup.mutable_find();
  ToProto(find.keys, *message.mutable_keys());
  message.set_presence(find.presence);
}

}  // namespace

absl::StatusOr<TensorView> FromProto(const v1::Tensor& message) {
  if (message.dtype() == v1::DATA_TYPE_UNSPECIFIED) {
    return Invalid("the tensor has no dtype");
  }
  if (!v1::DataType_IsValid(message.dtype())) {
    return Invalid("unknown dtype ", int{message.dtype()});
  }
  return TensorView{{static_cast<DType>(message.dtype()),
                     {message.shape().begin(), message.shape().end()},
                     {message.record().size_bytes(), message.record().description()}},
                    BytesOf(message.data())};
}

void ToProto(const TensorView& tensor, v1::Tensor& message) {
  const TensorSpec& spec = tensor.spec;
  message.set_dtype(static_cast<v1::DataType>(spec.dtype));
  message.mutable_shape()->Assign(spec.shape.begin(), spec.shape.end());
  if (spec.record != Record{}) {
    message.mutable_record()->set_size_bytes(spec.record.size_bytes);
    message.mutable_record()->set_description(spec.record.description);
  }
  Assign(*message.mutable_data(), tensor.bytes);
}

absl::StatusOr<LookupRequest> FromProto(const v1::Lookup& message) {
  if (message.has_gather()) return Read(message.table(), message.gather());
  if (message.has_pool()) return Read(message.table(), message.pool());
  if (message.has_interp()) return Read(message.table(), message.interp());
  if (message.has_find()) return Read(message.table(), message.find());
  return Invalid("the lookup has no operation");
}

void ToProto(const LookupRequest& lookup, uint64_t first_position, v1::Lookup& message) {
  message.set_table(TableOf(lookup));
  std::visit([&](const auto& any) { Write(any, first_position, message); }, lookup);
}

uint64_t FirstPositionOf(const v1::Lookup& message) {
  if (message.has_interp()) return message.interp().first_position();
  return message.has_pool() ? message.pool().first_position() : message.gather().first_position();
}

absl::StatusOr<Grid> FromProto(const v1::Grid& message) {
  LUTD_RETURN_IF_ERROR(
      CheckLimit("the number of the grid's axes", message.axes_size(), kMaxGridAxes));
  Grid grid{.per_channel = message.per_channel(), .color = message.color()};
  LUTD_RETURN_IF_ERROR(ReadEnum("outside", message.outside(), Outside::kExtrapolate, grid.outside));
  for (const v1::Axis& given : message.axes()) {
    Axis& axis = grid.axes.emplace_back();
    axis.log = given.has_log_knots() || given.has_log_range();
    axis.name = given.name();
    if (given.has_knots() || given.has_log_knots()) {
      const v1::Knots& knots = axis.log ? given.log_knots() : given.knots();
      axis.positions = Knots(knots.values().begin(), knots.values().end());
    } else if (given.has_range() || given.has_log_range()) {
      const v1::Range& range = axis.log ? given.log_range() : given.range();
      axis.positions = Range{range.first(), range.last()};
    } else {
      return Invalid("an axis of the grid has neither a range nor knots");
    }
    if (!given.has_shaper()) continue;
    const v1::Shaper& shaper = given.shaper();
    axis.shaper = Shaper{{shaper.domain().first(), shaper.domain().last()},
                         {shaper.values().begin(), shaper.values().end()}};
  }
  return grid;
}

void ToProto(const Grid& grid, v1::Grid& message) {
  const auto set = [](const Range& range, v1::Range& to) {
    to.set_first(range.first);
    to.set_last(range.last);
  };
  message.set_per_channel(grid.per_channel);
  message.set_outside(static_cast<v1::Outside>(grid.outside));
  message.set_color(grid.color);
  for (const Axis& axis : grid.axes) {
    v1::Axis& to = *message.add_axes();
    if (const auto* knots = std::get_if<Knots>(&axis.positions)) {
      v1::Knots& into = axis.log ? *to.mutable_log_knots() : *to.mutable_knots();
      into.mutable_values()->Assign(knots->begin(), knots->end());
    } else {
      set(std::get<Range>(axis.positions),
          axis.log ? *to.mutable_log_range() : *to.mutable_range());
    }
    to.set_name(axis.name);
    if (!axis.shaper) continue;
    const auto& [domain, values] = *axis.shaper;
    set(domain, *to.mutable_shaper()->mutable_domain());
    to.mutable_shaper()->mutable_values()->Assign(values.begin(), values.end());
  }
}

absl::StatusOr<Schema> FromProto(const v1::Schema& message) {
  Schema schema{.has_default = message.has_default()};
  LUTD_RETURN_IF_ERROR(ReadEnum("dtype", message.key_dtype(), DType::kRecord, schema.key_dtype));
  LUTD_RETURN_IF_ERROR(
      ReadEnum("quantization", message.quantization(), Quantization::kInt4, schema.quantization));
  return schema;
}

void ToProto(const Schema& schema, v1::Schema& message) {
  if (schema.key_dtype) message.set_key_dtype(static_cast<v1::DataType>(*schema.key_dtype));
  message.set_has_default(schema.has_default);
  message.set_quantization(static_cast<v1::Quantization>(schema.quantization));
}

RowRange FromProto(const v1::RowRange& message) { return {message.first(), message.end()}; }

void ToProto(RowRange rows, v1::RowRange& message) {
  message.set_first(rows.first);
  message.set_end(rows.end);
}

absl::StatusOr<TableInfo> FromProto(const v1::TableInfo& message) {
  LUTD_ASSIGN_OR_RETURN(TensorView table, FromProto(message.table()));
  LUTD_ASSIGN_OR_RETURN(const Schema schema, FromProto(message.schema()));
  Usage usage{message.lookups()};
  if (message.last_used_unix_ms() != 0) {
    usage.last_used.emplace(std::chrono::milliseconds(message.last_used_unix_ms()));
  }
  return TableInfo{message.name(),
                   std::move(table.spec),
                   message.generation(),
                   message.crc32(),
                   {static_cast<Placement>(message.placement()), message.copies(),
                    message.sms_per_copy(), FromProto(message.rows_on_chip())},
                   message.grid_axes(),
                   FromProto(message.hot()),
                   // A daemon that does not say is one that always clamps.
                   message.outside() == v1::OUTSIDE_UNSPECIFIED
                       ? Outside::kClamp
                       : static_cast<Outside>(message.outside()),
                   usage,
                   schema};
}

void ToProto(const TableInfo& info, v1::TableInfo& message) {
  message.set_name(info.name);
  ToProto({info.spec, {}}, *message.mutable_table());
  message.set_generation(info.generation);
  message.set_crc32(info.crc32);
  message.set_placement(static_cast<v1::Placement>(info.residency.placement));
  message.set_copies(info.residency.copies);
  message.set_sms_per_copy(info.residency.sms_per_copy);
  message.set_grid_axes(info.grid_axes);
  message.set_outside(static_cast<v1::Outside>(info.outside));
  SetSchema(info.schema, message);
  if (!info.hot.empty()) ToProto(info.hot, *message.mutable_hot());
  if (!info.residency.rows.empty()) ToProto(info.residency.rows, *message.mutable_rows_on_chip());
  const auto& [lookups, last_used] = info.usage;
  message.set_lookups(lookups);
  if (last_used) message.set_last_used_unix_ms(last_used->time_since_epoch().count());
}

absl::StatusOr<VersionInfo> FromProto(const v1::VersionInfo& message) {
  LUTD_ASSIGN_OR_RETURN(TensorView table, FromProto(message.table()));
  LUTD_ASSIGN_OR_RETURN(const Schema schema, FromProto(message.schema()));
  const std::chrono::milliseconds since_1970(message.commit_time_unix_ms());
  return VersionInfo{message.generation(),
                     static_cast<Origin>(message.origin()),
                     std::chrono::sys_time<std::chrono::milliseconds>(since_1970),
                     std::move(table.spec),
                     message.crc32(),
                     message.end_generation(),
                     schema};
}

void ToProto(const VersionInfo& info, v1::VersionInfo& message) {
  message.set_generation(info.generation);
  message.set_origin(static_cast<v1::Origin>(info.origin));
  message.set_commit_time_unix_ms(info.commit_time.time_since_epoch().count());
  ToProto({info.spec, {}}, *message.mutable_table());
  message.set_crc32(info.crc32);
  message.set_end_generation(info.end_generation);
  SetSchema(info.schema, message);
}

absl::StatusOr<WatchEvent> FromProto(const v1::WatchTablesResponse& message) {
  WatchEvent event{message.catalog_id(),
                   message.generation(),
                   {},
                   {message.deleted().begin(), message.deleted().end()}};
  for (const v1::TableInfo& table : message.changed()) {
    LUTD_ASSIGN_OR_RETURN(event.changed.emplace_back(), FromProto(table));
  }
  return event;
}

void ToProto(const WatchEvent& event, v1::WatchTablesResponse& message) {
  message.set_catalog_id(event.catalog_id);
  message.set_generation(event.generation);
  for (const TableInfo& table : event.changed) ToProto(table, *message.add_changed());
  for (const std::string& name : event.deleted) message.add_deleted(name);
}

DaemonStatus FromProto(const v1::GetStatusResponse& message) {
  const v1::Counters& counters = message.counters();
  return {.backend = message.backend(),
          .device = message.device(),
          .catalog_id = message.catalog_id(),
          .generation = message.generation(),
          .tables = message.tables(),
          .table_bytes = message.table_bytes(),
          .max_table_bytes = message.max_table_bytes(),
          .sms = message.sms(),
          .cluster_size = message.cluster_size(),
          .on_chip_bytes_per_sm = message.on_chip_bytes_per_sm(),
          .counters = {.kernel_launches = counters.kernel_launches(),
                       .on_chip_loads = counters.on_chip_loads(),
                       .lookups_per_sm = counters.lookups_per_sm(),
                       .lookups_cluster = counters.lookups_cluster(),
                       .lookups_device_memory = counters.lookups_device_memory(),
                       .lookups_split = counters.lookups_split()},
          .store = message.store()};
}

void ToProto(const DaemonStatus& status, v1::GetStatusResponse& message) {
  message.set_backend(status.backend);
  message.set_device(status.device);
  message.set_catalog_id(status.catalog_id);
  message.set_generation(status.generation);
  message.set_tables(status.tables);
  message.set_table_bytes(status.table_bytes);
  message.set_max_table_bytes(status.max_table_bytes);
  message.set_sms(status.sms);
  message.set_cluster_size(status.cluster_size);
  message.set_on_chip_bytes_per_sm(status.on_chip_bytes_per_sm);
  message.set_store(status.store);
  v1::Counters& counters = *message.mutable_counters();
  counters.set_kernel_launches(status.counters.kernel_launches);
  counters.set_on_chip_loads(status.counters.on_chip_loads);
  counters.set_lookups_per_sm(status.counters.lookups_per_sm);
  counters.set_lookups_cluster(status.counters.lookups_cluster);
  counters.set_lookups_device_memory(status.counters.lookups_device_memory);
  counters.set_lookups_split(status.counters.lookups_split);
}

absl::Status FromProto(const v1::Error& message) {
  return WithDetails(
      {static_cast<absl::StatusCode>(message.code()), message.message()},
      {static_cast<ErrorReason>(message.reason()), message.generation(), message.catalog_id()});
}

void ToProto(const absl::Status& error, v1::Error& message) {
  const ErrorDetails details = DetailsOf(error);
  message.set_code(error.raw_code());
  message.set_message(std::string(error.message()));
  message.set_reason(static_cast<v1::ErrorReason>(details.reason));
  message.set_generation(details.generation);
  message.set_catalog_id(details.catalog_id);
}

std::optional<std::string> ErrorTrailerOf(const absl::Status& status) {
  if (ReasonOf(status) == ErrorReason::kUnspecified) return std::nullopt;
  v1::Error message;
  ToProto(status, message);
  message.clear_message();  // The status has it already, and gRPC bounds the size of metadata.
  return message.SerializeAsString();
}

absl::Status WithErrorTrailer(absl::Status status, std::string_view trailer) {
  v1::Error message;
  if (!message.ParseFromString(std::string(trailer))) return status;
  return WithDetails(std::move(status), DetailsOf(FromProto(message)));
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

}  // namespace lutd::convert
