// NumPy's descriptions of types, such as '<f4' or [('x', '<f4'), ('name', '|S8')].
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/python_literal.h"
#include "lutd/tensor.h"

namespace lutd::formats {

// A type that is not a struct.
struct NumpyScalar {
  char kind = 'V';  // NumPy's letter.
  uint64_t size_bytes = 0;
  bool big_endian = false;
  DType dtype = DType::kRecord;  // That, unless it is a number that lutd knows.
};

struct NumpyType {
  uint64_t size_bytes = 0;
  std::optional<NumpyScalar> scalar = std::nullopt;  // Absent for a struct.
  std::vector<NumpyType> fields = {};  // Of a struct, without its padding and its empty fields.

  // As a field: where it starts in its struct, and how often it repeats.
  uint64_t offset_bytes = 0;
  uint64_t count = 1;
};

absl::StatusOr<Shape> ParseNumpyShape(const PythonLiteral& literal);

// Python objects are UNIMPLEMENTED.
absl::StatusOr<NumpyType> ParseNumpyType(const PythonLiteral& descr);

// Any client may have written a record's description, so it counts only if it parses and its size
// is right.
std::optional<NumpyType> NumpyTypeOf(const Record& record);

// Returns the description of little-endian elements, of a dtype that NumPy has.
std::string NumpyDescrOf(const TensorSpec& spec);

// Converts numbers between the two byte orders.
void SwapBytes(DType dtype, std::span<std::byte> elements);

}  // namespace lutd::formats
