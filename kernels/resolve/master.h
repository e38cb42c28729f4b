// How a table lies in the memory that lookups read: its data, and then the index of its keys.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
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

// What an operation can read of a table.
enum class Part : uint8_t {
  kRows,
  kDecodedRows,  // The same bytes, seen as floats.
  kIndex,        // It has no rows if the table has no keys.
};

struct Descriptors {
  const detail::TableDescriptor& operator[](Part part) const {
    return parts[static_cast<size_t>(part)];
  }

  std::array<detail::TableDescriptor, 3> parts;
};

// Of a table whose data and packed grid lie at these addresses. Its index gets the id `id + 1`.
Descriptors Describe(const TensorSpec& rows, const Schema& schema, const Grid& grid,
                     const std::byte* data, const std::byte* packed_grid, uint64_t id = 0);

// Their offsets count from the data's start.
using Reader = absl::FunctionRef<absl::Status(uint64_t offset, std::span<std::byte> to)>;
using Writer = absl::FunctionRef<absl::Status(uint64_t offset, std::span<const std::byte> from)>;

// Reads the keys, if there are any, and writes their index. Refuses a duplicate.
absl::Status BuildIndex(const TensorSpec& rows, const Schema& schema, Reader read, Writer write);

// Whether writing these bytes would call for a new index. The chunk in which a patch changes the
// last rows also has the first keys, so this compares them.
absl::StatusOr<bool> ChangesKeys(const TensorSpec& rows, const Schema& schema, uint64_t offset,
                                 std::span<const std::byte> bytes, Reader read);

}  // namespace lutd::resolve
