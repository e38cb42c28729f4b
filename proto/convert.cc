#include "proto/convert.h"

#include "absl/strings/str_cat.h"
#include "kernels/core/macros.h"

namespace lutd {

// The enums share their numbers, so that a cast converts them.
static_assert(static_cast<int>(DType::kRecord) == v1::DataType_MAX);
static_assert(static_cast<int>(GatherMode::kFill) == v1::GatherMode_MAX);
static_assert(static_cast<int>(Placement::kDeviceMemory) == v1::Placement_MAX);

absl::StatusOr<TensorView> FromProto(const v1::Tensor& message) {
  if (message.dtype() == v1::DATA_TYPE_UNSPECIFIED) {
    return absl::InvalidArgumentError("the tensor has no dtype");
  }
  if (!v1::DataType_IsValid(message.dtype())) {
    return absl::InvalidArgumentError(absl::StrCat("unknown dtype ", int{message.dtype()}));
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

absl::StatusOr<GatherMode> FromProto(v1::GatherMode mode) {
  if (!v1::GatherMode_IsValid(mode)) {
    return absl::InvalidArgumentError(absl::StrCat("unknown gather mode ", int{mode}));
  }
  return mode == v1::GATHER_MODE_UNSPECIFIED ? GatherMode::kRaise : static_cast<GatherMode>(mode);
}

absl::StatusOr<TableInfo> FromProto(const v1::TableInfo& message) {
  LUTD_ASSIGN_OR_RETURN(TensorView table, FromProto(message.table()));
  return TableInfo{
      message.name(),
      std::move(table.spec),
      message.generation(),
      message.crc32(),
      {static_cast<Placement>(message.placement()), message.copies(), message.sms_per_copy()}};
}

void ToProto(const TableInfo& info, v1::TableInfo& message) {
  message.set_name(info.name);
  ToProto({info.spec, {}}, *message.mutable_table());
  message.set_generation(info.generation);
  message.set_crc32(info.crc32);
  message.set_placement(static_cast<v1::Placement>(info.residency.placement));
  message.set_copies(info.residency.copies);
  message.set_sms_per_copy(info.residency.sms_per_copy);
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
                       .lookups_device_memory = counters.lookups_device_memory()}};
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
  v1::Counters& counters = *message.mutable_counters();
  counters.set_kernel_launches(status.counters.kernel_launches);
  counters.set_on_chip_loads(status.counters.on_chip_loads);
  counters.set_lookups_per_sm(status.counters.lookups_per_sm);
  counters.set_lookups_cluster(status.counters.lookups_cluster);
  counters.set_lookups_device_memory(status.counters.lookups_device_memory);
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

}  // namespace lutd
