#include "kernels/resolve/master.h"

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

detail::TableDescriptor Describe(const TensorSpec& rows, const Schema& schema, const Grid& grid,
                                 const std::byte* data, const std::byte* packed_grid) {
  return {.id = 0,
          .master = data,
          .rows = rows.shape[0] + (schema.has_default ? 1 : 0),
          .row_bytes = static_cast<uint32_t>(rows.row_bytes()),
          .element = NumberType::Of(rows.dtype),
          .has_even_grid = detail::IsEven(grid),
          .quantization = schema.quantization,
          .grid = reinterpret_cast<const detail::GridRef*>(packed_grid)};
}

detail::TableDescriptor DescribeIndex(const TensorSpec& rows, const Schema& schema,
                                      const std::byte* data) {
  return detail::DescribeIndex(rows.shape[0], data + IndexOffset(rows, schema));
}

absl::Status BuildIndex(
    const TensorSpec& rows, const Schema& schema,
    absl::FunctionRef<absl::Status(uint64_t offset, std::span<std::byte> to)> read,
    absl::FunctionRef<absl::Status(uint64_t offset, std::span<const std::byte> from)> write) try {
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
