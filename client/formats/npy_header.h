// The start of a .npy file: a signature, and a Python dictionary that describes the array.
#pragma once

#include <istream>
#include <string>

#include "absl/status/statusor.h"
#include "lutd/tensor.h"

namespace lutd::formats {

inline constexpr int kNpyFirstByte = 0x93;

struct NpyHeader {
  TensorSpec spec;
  bool big_endian = false;  // Never for a record, whose description keeps its byte order.
  bool fortran_order = false;
};

// UNIMPLEMENTED means that the header is sound, but that lutd has no dtype for the array.
absl::StatusOr<NpyHeader> ReadNpyHeader(std::istream& file);

// Takes a dtype that NumPy has. The result is padded so that the data is aligned.
std::string FormatNpyHeader(const TensorSpec& spec);

}  // namespace lutd::formats
