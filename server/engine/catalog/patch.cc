#include "server/engine/catalog/patch.h"

#include <algorithm>
#include <cstring>

#include "common/checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/schemas.h"
#include "common/tensors.h"

namespace lutd::engine {

Patch::Patch(const TensorView& indices, const TensorView& rows)
    : indices_(CopyOf(indices)), rows_(CopyOf(rows)) {}

absl::Status Patch::FitTo(const store::TableHeader& header) {
  const Schema& schema = header.schema;
  const bool quantizes = schema.quantization != Quantization::kNone && IsReal(rows_.spec.dtype);
  TensorSpec table = header.spec;
  if (quantizes) table = {rows_.spec.dtype, DecodedSpec(table, schema).shape};
  TensorSpec wanted{table.dtype, indices_.spec.shape, table.record};
  wanted.shape.insert(wanted.shape.end(), table.shape.begin() + 1, table.shape.end());
  const TensorSpec& given = rows_.spec;
  if (given.dtype != wanted.dtype || given.shape != wanted.shape ||
      given.element_bytes() != wanted.element_bytes()) {
    return Invalid("the rows of the patch must be ", ToString(wanted), ", but are ",
                   ToString(given));
  }

  if (quantizes) {
    LUTD_ASSIGN_OR_RETURN(rows_, Quantize(rows_.view(), schema.quantization));
  }

  row_bytes_ = header.spec.row_bytes();
  const uint64_t rows = table.shape[0];
  const NumberType type = NumberType::Of(indices_.spec.dtype);
  moves_.resize(indices_.spec.elements());
  for (uint64_t position = 0; position < moves_.size(); ++position) {
    const IndexValue index = IndexAt(indices_.bytes, type, position);
    uint64_t row = index.negative ? rows - index.magnitude : index.magnitude;
    if (schema.has_keys()) row = int64_t{found_.rows[position]};
    if (row >= rows) {
      return schema.has_keys() ? NoSuchKey(index, position) : NoSuchRow(index, position, rows);
    }
    moves_[position] = {row * row_bytes_, position * row_bytes_};
  }
  std::ranges::sort(moves_);  // Of equal indices, the last comes last.
  return absl::OkStatus();
}

store::Extents Patch::ChunksIn(uint64_t table_bytes) const {
  store::Extents chunks;
  for (const auto& [start, source] : moves_) chunks.Cover(start, start + row_bytes_, table_bytes);
  return chunks;
}

void Patch::Apply(uint64_t offset, std::span<std::byte> bytes) const {
  const uint64_t end = offset + bytes.size();
  auto move = std::ranges::partition_point(
      moves_, [&](const auto& each) { return each.first + row_bytes_ <= offset; });
  for (; move != moves_.end() && move->first < end; ++move) {
    const auto [row_start, source] = *move;
    const uint64_t first = std::max(row_start, offset);
    std::memcpy(&bytes[first - offset], &rows_.bytes[source + first - row_start],
                std::min(row_start + row_bytes_, end) - first);
  }
}

}  // namespace lutd::engine
