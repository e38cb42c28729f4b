// Keys and quantised rows, for a put or a local table. docs/keys.md has the rules.
//
//   client.Put("users", rows, {}, {.keys = lutd::ViewOf(ids)});
//   client.Put("words", floats, {}, {.quantize = lutd::Quantization::kInt8});
#pragma once

#include <cstdint>
#include <optional>

#include "lutd/schema.h"
#include "lutd/tensor.h"

namespace lutd {

struct PutOptions {
  // A different integer for each row. Gathers, pools and patches then take keys for indices.
  std::optional<TensorView> keys = std::nullopt;
  // What an absent key gives. It has the dtype and the shape of one row. For a quantised table it
  // is floats, or one packed row.
  std::optional<TensorView> default_row = std::nullopt;
  // The table is a matrix of floats, which the client packs.
  Quantization quantize = Quantization::kNone;
  // The table is packed already, as by PyTorch's `embedding_bag_byte_prepack`.
  Quantization packed = Quantization::kNone;
  // A put with no keys, on a table that has some, is FAILED_PRECONDITION unless this is set.
  bool drop_keys = false;
};

// The rows of a table that is keys alone.
inline TensorView EmptyRows(uint64_t count) { return {{DType::kUint8, {count, 0}}, {}}; }

}  // namespace lutd
