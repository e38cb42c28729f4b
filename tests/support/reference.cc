#include "tests/support/reference.h"

#include <algorithm>
#include <numeric>

namespace lutd::test {
namespace {

using Wide = __int128_t;

Wide IndexAt(const Tensor& indices, uint64_t i) {
  switch (indices.spec.dtype) {
    case DType::kInt8:
      return indices.values<int8_t>()[i];
    case DType::kInt16:
      return indices.values<int16_t>()[i];
    case DType::kInt32:
      return indices.values<int32_t>()[i];
    case DType::kInt64:
      return indices.values<int64_t>()[i];
    case DType::kUint8:
      return indices.values<uint8_t>()[i];
    case DType::kUint16:
      return indices.values<uint16_t>()[i];
    case DType::kUint32:
      return indices.values<uint32_t>()[i];
    default:
      return indices.values<uint64_t>()[i];
  }
}

}  // namespace

Expected ReferenceGather(const Tensor& table, const Tensor& indices, GatherMode mode) {
  const Wide rows = table.spec.shape[0];
  const uint64_t row_bytes = table.spec.row_bytes();
  const uint64_t count = indices.spec.elements();
  Expected expected;
  TensorSpec& spec = expected.rows.spec = table.spec;
  spec.shape.erase(spec.shape.begin());
  spec.shape.insert(spec.shape.begin(), indices.spec.shape.begin(), indices.spec.shape.end());
  expected.rows.bytes.resize(count * row_bytes);

  for (uint64_t i = 0; i < count; ++i) {
    Wide row = IndexAt(indices, i);
    if (mode == GatherMode::kRaise && row < 0) row += rows;
    if (mode == GatherMode::kWrap && rows > 0) row = (row % rows + rows) % rows;
    if (mode == GatherMode::kClip && rows > 0) row = std::clamp<Wide>(row, 0, rows - 1);
    if (row < 0 || row >= rows) {
      if (mode == GatherMode::kFill) continue;
      expected.first_bad = i;
      break;
    }
    std::copy_n(table.bytes.data() + static_cast<uint64_t>(row) * row_bytes, row_bytes,
                expected.rows.bytes.data() + i * row_bytes);
  }
  return expected;
}

Tensor ReferencePatch(Tensor table, const Tensor& indices, const Tensor& rows) {
  const uint64_t row_bytes = table.spec.row_bytes();
  const std::byte* source = rows.bytes.data();
  for (const int64_t index : indices.values<int64_t>()) {
    const uint64_t row = index < 0 ? table.spec.shape[0] + index : index;
    std::copy_n(source, row_bytes, table.bytes.data() + row * row_bytes);
    source += row_bytes;
  }
  return table;
}

std::vector<uint32_t> CountingTable(uint32_t first, uint32_t rows) {
  std::vector<uint32_t> table(rows);
  std::iota(table.begin(), table.end(), first);
  return table;
}

bool IsFromCountingTable(const Tensor& result, const Tensor& indices, uint32_t first,
                         uint32_t rows) {
  return std::ranges::equal(result.values<uint32_t>(), indices.values<uint32_t>(), {}, {},
                            [&](uint32_t index) { return first + index % rows; });
}

}  // namespace lutd::test
