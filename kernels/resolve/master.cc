#include "kernels/resolve/master.h"

#include <algorithm>
#include <new>
#include <vector>

#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/schemas.h"
#include "common/sizes.h"
#include "kernels/resolve/packed_grid.h"
#include "lutd/detail/grid/packed_grid.h"
#include "lutd/detail/keys/index_builder.h"

namespace lutd::resolve {
namespace {

uint64_t IndexOffset(const TensorSpec& rows, const Schema& schema) {
  constexpr uint64_t kMask = detail::kVectorBytes - 1;
  return SaturatingAdd(DataBytes(rows, schema), kMask) & ~kMask;
}

}  // namespace

absl::Status CheckTable(const TensorSpec& rows, const Schema& schema, const Grid& grid) {
  LUTD_RETURN_IF_ERROR(CheckTableSpec(rows));
  LUTD_RETURN_IF_ERROR(CheckSchema(rows, schema));
  if (schema != Schema{} && (!grid.axes.empty() || grid.per_channel)) {
    return Invalid("a table that has keys or is quantised cannot have a grid");
  }
  return CheckGrid(rows, grid);
}

uint64_t IndexBytes(const TensorSpec& rows, const Schema& schema) {
  return schema.has_keys() ? detail::KeyIndex::For(rows.shape[0]).size_bytes() : 0;
}

uint64_t IndexedBytes(const TensorSpec& rows, const Schema& schema) {
  return SaturatingAdd(IndexOffset(rows, schema), IndexBytes(rows, schema));
}

Descriptors Describe(const TensorSpec& rows, const Schema& schema, const Grid& grid,
                     const std::byte* data, const std::byte* packed_grid, uint64_t id) {
  const detail::TableDescriptor stored{
      .id = id,
      .master = data,
      .rows = rows.shape[0] + (schema.has_default ? 1 : 0),
      .row_bytes = static_cast<uint32_t>(rows.row_bytes()),
      .element = NumberType::Of(rows.dtype),
      .has_even_grid = detail::IsEven(grid),
      .grid = reinterpret_cast<const detail::GridRef*>(packed_grid)};
  detail::TableDescriptor index{};
  if (schema.has_keys())
    index = detail::DescribeIndex(rows.shape[0], data + IndexOffset(rows, schema));
  index.id = id + 1;
  return {{stored, Decoded(stored, schema.quantization), index}};
}

absl::StatusOr<bool> ChangesKeys(const TensorSpec& rows, const Schema& schema, uint64_t offset,
                                 std::span<const std::byte> bytes, Reader read) {
  const uint64_t first = std::max(offset, KeysOffset(rows, schema));
  if (first >= offset + bytes.size()) return false;
  std::vector<std::byte> old(offset + bytes.size() - first);
  LUTD_RETURN_IF_ERROR(read(first, old));
  return !std::ranges::equal(old, bytes.last(old.size()));
}

absl::Status BuildIndex(const TensorSpec& rows, const Schema& schema, Reader read,
                        Writer write) try {
  if (!schema.key_dtype) return absl::OkStatus();
  std::vector<std::byte> keys(DataBytes(rows, schema) - KeysOffset(rows, schema));
  LUTD_RETURN_IF_ERROR(read(KeysOffset(rows, schema), keys));
  const detail::IndexBuilder index(keys, NumberType::Of(*schema.key_dtype));
  if (const auto flaw = index.flaw()) return Invalid(*flaw);
  return write(IndexOffset(rows, schema), index.bytes());
} catch (const std::bad_alloc&) {
  return MakeError(ErrorReason::kOutOfCapacity, "this machine has no memory to index ",
                   rows.shape[0], " keys");
}

}  // namespace lutd::resolve
