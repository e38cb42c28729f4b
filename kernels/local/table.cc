#include "kernels/local/table.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/schemas.h"
#include "common/sizes.h"
#include "kernels/local/gpu_status.h"
#include "kernels/resolve/master.h"
#include "kernels/resolve/packed_grid.h"
#include "lutd/detail/table/grid_ref.h"

namespace lutd::local {

Table::Table(TensorSpec spec, Grid grid, Gpu* gpu, Schema schema)
    : spec_(std::move(spec)),
      grid_(std::move(grid)),
      schema_(schema),
      gpu_(gpu),
      has_new_keys_(schema.has_keys()) {
  static std::atomic<uint64_t> tables = 0;
  tuning_key_ = ++tables;
}

absl::StatusOr<std::shared_ptr<Table>> Table::Create(TensorSpec spec, Grid grid, Gpu* gpu,
                                                     Schema schema) {
  LUTD_RETURN_IF_ERROR(resolve::CheckTable(spec, schema, grid));
  const std::vector<std::byte> packed = resolve::PackGrid(spec, grid);
  const uint64_t grid_offset = resolve::IndexedBytes(spec, schema);
  std::shared_ptr<Table> table(new Table(std::move(spec), std::move(grid), gpu, schema));
  LUTD_RETURN_IF_ERROR(table->Allocate(SaturatingAdd(grid_offset, packed.size())));
  std::byte* const grid_data = table->data_ + grid_offset;
  LUTD_RETURN_IF_ERROR(table->Copy({grid_data, packed.size()}, packed.data()));
  table->descriptors_ =
      resolve::Describe(table->spec_, schema, table->grid_, table->data_, grid_data);
  return table;
}

absl::StatusOr<std::shared_ptr<Table>> Table::Next(TensorSpec spec, Grid grid, bool keeps_rows,
                                                   Schema schema) const {
  if (keeps_rows && (spec != spec_ || schema != schema_)) {
    return Invalid(ToString(spec), " cannot start from the data of ", ToString(spec_));
  }
  LUTD_ASSIGN_OR_RETURN(std::shared_ptr<Table> next,
                        Create(std::move(spec), std::move(grid), gpu_, schema));
  next->tuning_key_ = tuning_key_;
  if (!keeps_rows) return next;
  LUTD_RETURN_IF_ERROR(Copy({next->data_, resolve::IndexedBytes(spec_, schema_)}, data_));
  next->has_new_keys_ = has_new_keys_;
  return next;
}

absl::Status Table::Write(uint64_t offset, std::span<const std::byte> bytes) {
  const uint64_t end = SaturatingAdd(offset, bytes.size());
  if (end > DataBytes(spec_, schema_)) return CheckDataLength(spec_, schema_, end);
  if (!has_new_keys_) {
    LUTD_ASSIGN_OR_RETURN(
        has_new_keys_,
        resolve::ChangesKeys(spec_, schema_, offset, bytes, std::bind_front(&Table::ReadAt, this)));
  }
  return Copy({data_ + offset, bytes.size()}, bytes.data());
}

absl::Status Table::Read(std::span<std::byte> data) const {
  LUTD_RETURN_IF_ERROR(CheckDataLength(spec_, schema_, data.size()));
  return Copy(data, data_);
}

absl::Status Table::Seal() {
  if (!std::exchange(has_new_keys_, false)) return absl::OkStatus();
  return resolve::BuildIndex(spec_, schema_, std::bind_front(&Table::ReadAt, this),
                             [&](uint64_t offset, std::span<const std::byte> from) {
                               return Copy({data_ + offset, from.size()}, from.data());
                             });
}

absl::Status Table::Overwrite(const Table& from, CudaStream stream) const {
  return OnGpu([&] { gpu_->Overwrite(gpu_memory_, from.gpu_memory_, stream); });
}

absl::Status Table::Allocate(uint64_t size_bytes) {
  const auto no_memory = [&] {
    return MakeError(ErrorReason::kOutOfCapacity, gpu_ != nullptr ? "the GPU" : "this machine",
                     " has no memory for ", ToString(spec_));
  };
  if (size_bytes > PTRDIFF_MAX) return no_memory();
  if (gpu_ != nullptr) {
    LUTD_RETURN_IF_ERROR(OnGpu([&] { gpu_memory_ = gpu_->Allocate(size_bytes); }));
    if (gpu_memory_) data_ = gpu_memory_->data;
  } else {
    static_assert(alignof(std::max_align_t) >= detail::kVectorBytes);
    host_memory_ = {std::calloc(size_bytes, 1), std::free};
    data_ = static_cast<std::byte*>(host_memory_.get());
  }
  return data_ != nullptr ? absl::OkStatus() : no_memory();
}

absl::Status Table::Copy(std::span<std::byte> to, const std::byte* from) const {
  if (gpu_ != nullptr) return OnGpu([&] { gpu_->Copy(to, from); });
  std::copy_n(from, to.size(), to.begin());
  return absl::OkStatus();
}

}  // namespace lutd::local
