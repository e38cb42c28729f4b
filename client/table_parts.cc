#include "client/table_parts.h"

#include <utility>

#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/schemas.h"

namespace lutd::client {

absl::StatusOr<TableParts> TableParts::Of(const TensorView& table, const PutOptions& options) {
  TableParts parts;
  parts.schema_.quantization = options.packed;
  TensorView rows = table;
  if (options.quantize != Quantization::kNone) {
    if (options.packed != Quantization::kNone) {
      return Invalid("`quantize` is for floats and `packed` for packed rows, and both are set");
    }
    if (table.spec.shape.size() != 2) {
      return Invalid("only a matrix can be quantised, and this is ", ToString(table.spec));
    }
    parts.schema_.quantization = options.quantize;
    LUTD_ASSIGN_OR_RETURN(rows, parts.Pack(table));
  }
  // The parts go as one stream, so a wrong length in one would shift the next.
  LUTD_RETURN_IF_ERROR(CheckTableSpec(rows.spec));
  LUTD_RETURN_IF_ERROR(CheckLength(rows.spec, rows.bytes.size()));
  parts.spec_ = std::move(rows.spec);
  parts.parts_[0] = rows.bytes;
  if (options.keys) LUTD_RETURN_IF_ERROR(parts.SetKeys(*options.keys));
  parts.schema_.has_default = options.default_row.has_value();
  LUTD_RETURN_IF_ERROR(CheckSchema(parts.spec_, parts.schema_));
  if (options.default_row) LUTD_RETURN_IF_ERROR(parts.SetDefault(*options.default_row));
  return parts;
}

absl::StatusOr<TensorView> TableParts::Pack(const TensorView& floats) {
  LUTD_ASSIGN_OR_RETURN(packed_.emplace_back(), Quantize(floats, schema_.quantization));
  return packed_.back().view();
}

absl::Status TableParts::SetKeys(const TensorView& keys) {
  LUTD_RETURN_IF_ERROR(CheckTensor(keys));
  if (keys.spec.shape != Shape{spec_.shape[0]}) {
    return Invalid("there must be one key for each of the ", spec_.shape[0],
                   " rows, and the keys are ", ToString(keys.spec));
  }
  schema_.key_dtype = keys.spec.dtype;
  parts_[2] = keys.bytes;
  return absl::OkStatus();
}

absl::Status TableParts::SetDefault(const TensorView& row) {
  LUTD_RETURN_IF_ERROR(CheckTensor(row));
  const bool is_to_pack = schema_.quantization != Quantization::kNone && IsReal(row.spec.dtype);
  TensorSpec right = OneRowOf(is_to_pack ? DecodedSpec(spec_, schema_) : spec_);
  if (is_to_pack) right.dtype = row.spec.dtype;
  right.record.description = row.spec.record.description;  // Records need only have one size.
  if (row.spec != right) {
    return Invalid("the default row must be ", ToString(right), ", and is ", ToString(row.spec));
  }
  const absl::StatusOr<TensorView> stored = is_to_pack ? Pack(row) : row;
  if (!stored.ok()) return WithPrefix(stored.status(), "the default row: ");
  parts_[1] = stored->bytes;
  return absl::OkStatus();
}

}  // namespace lutd::client
