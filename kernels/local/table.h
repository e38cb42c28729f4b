// A table in the caller's own process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/local/gpu.h"
#include "kernels/resolve/master.h"
#include "lutd/detail/table/descriptor.h"
#include "lutd/grid.h"
#include "lutd/schema.h"
#include "lutd/tensor.h"

namespace lutd::local {

// It is filled once, and is then shared as const. Only a copy for graphs changes after that.
class Table {
 public:
  // Checks the spec and the grid as the daemon does. The rows are zeros, and are in host memory if
  // `gpu` is null.
  static absl::StatusOr<std::shared_ptr<Table>> Create(TensorSpec spec, Grid grid,
                                                       Gpu* gpu = nullptr, Schema schema = {});

  // A later version of this table, in the same place. Its lookups go on in the way that has been
  // the fastest. It starts from zeros, or from these rows.
  absl::StatusOr<std::shared_ptr<Table>> Next(TensorSpec spec, Grid grid, bool keeps_rows,
                                              Schema schema = {}) const;

  // These two count in the table's data, as Schema lays it out.
  absl::Status Write(uint64_t offset, std::span<const std::byte> bytes);
  absl::Status Read(std::span<std::byte> data) const;
  // Comes after the last Write. It indexes the keys if they are new, and refuses a duplicate.
  absl::Status Seal();

  // Whether a graph that was captured with one could run on the other.
  bool IsAlike(const Table& other) const {
    return spec_ == other.spec_ && grid_ == other.grid_ && schema_ == other.schema_;
  }
  // For tables on one GPU that are alike. See Gpu::Overwrite.
  absl::Status Overwrite(const Table& from, CudaStream stream) const;

  const TensorSpec& spec() const { return spec_; }
  const Grid& grid() const { return grid_; }
  const Schema& schema() const { return schema_; }
  const detail::TableDescriptor& descriptor(resolve::Part part) const { return descriptors_[part]; }
  std::span<const std::byte> bytes() const { return {data_, DataBytes(spec_, schema_)}; }

  Gpu* gpu() const { return gpu_; }
  const Gpu::Memory& gpu_memory() const { return gpu_memory_; }
  uint64_t tuning_key() const { return tuning_key_; }

 private:
  Table(TensorSpec spec, Grid grid, Gpu* gpu, Schema schema);

  absl::Status Allocate(uint64_t size_bytes);
  absl::Status Copy(std::span<std::byte> to, const std::byte* from) const;
  absl::Status ReadAt(uint64_t offset, std::span<std::byte> to) const {
    return Copy(to, data_ + offset);
  }

  TensorSpec spec_;
  Grid grid_;
  Schema schema_;
  Gpu* gpu_;
  uint64_t tuning_key_;
  std::byte* data_ = nullptr;  // Followed by the index of its keys, and then the grid.
  std::shared_ptr<void> host_memory_;
  Gpu::Memory gpu_memory_;
  resolve::Descriptors descriptors_{};
  bool has_new_keys_;
};

}  // namespace lutd::local
