// The dictionary at the start of a .npy file.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "lutd/tensor.h"

namespace lutd::formats {

struct NpyHeader {
  TensorSpec spec;
  bool big_endian = false;  // Never for a record, whose description keeps its byte order.
  bool fortran_order = false;
};

// `text` is in UTF-8.
absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view text);

// Returns the header for little-endian, row-major data of a dtype that NumPy has.
std::string FormatNpyHeader(const TensorSpec& spec);

}  // namespace lutd::formats
