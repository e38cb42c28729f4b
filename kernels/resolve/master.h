// How a table lies in the memory that lookups read: its data, and then the index of its keys.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lutd/detail/table/descriptor.h"
#include "lutd/grid.h"
#include "lutd/schema.h"
#include "lutd/tensor.h"

namespace lutd::resolve {

// The rest are for a table that has passed this.
absl::Status CheckTable(const TensorSpec& rows, const Schema& schema, const Grid& grid);

uint64_t IndexBytes(const TensorSpec& rows, const Schema& schema);  // 0 without keys.
// Of the data and the index, each padded to whole vectors. It saturates.
uint64_t IndexedBytes(const TensorSpec& rows, const Schema& schema);

// Of a table whose data and packed grid lie at these addresses. The ids are 0.
detail::TableDescriptor Describe(const TensorSpec& rows, const Schema& schema, const Grid& grid,
                                 const std::byte* data, const std::byte* packed_grid);
detail::TableDescriptor DescribeIndex(const TensorSpec& rows, const Schema& schema,
                                      const std::byte* data);

// Reads the keys and writes their index, at offsets from the data's start. Refuses a duplicate.
absl::Status BuildIndex(
    const TensorSpec& rows, const Schema& schema,
    absl::FunctionRef<absl::Status(uint64_t offset, std::span<std::byte> to)> read,
    absl::FunctionRef<absl::Status(uint64_t offset, std::span<const std::byte> from)> write);

}  // namespace lutd::resolve
