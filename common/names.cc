#include <array>
#include <string_view>

#include "lutd/dtype.h"
#include "lutd/grid.h"
#include "lutd/info.h"
#include "lutd/schema.h"

namespace lutd {
namespace {

// A newer daemon may send an enumerator that this build has no name for.
template <class Enum, size_t N>
std::string_view NameIn(const std::array<std::string_view, N>& names, Enum value) {
  const size_t index = static_cast<size_t>(value) - 1;
  return index < N ? names[index] : "unknown";
}

}  // namespace

std::string_view NameOf(DType dtype) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
       "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64", "complex64",
       "complex128", "record"});
  static_assert(kNames.size() == static_cast<size_t>(DType::kRecord));
  return NameIn(kNames, dtype);
}

std::string_view NameOf(Placement placement) {
  return NameIn(std::to_array<std::string_view>({"per-sm", "cluster", "device-memory", "split"}),
                placement);
}

std::string_view NameOf(Origin origin) {
  return NameIn(std::to_array<std::string_view>({"put", "patch", "rollback"}), origin);
}

std::string_view NameOf(Quantization quantization) {
  if (quantization == Quantization::kNone) return "none";
  return NameIn(std::to_array<std::string_view>({"int8", "int4"}), quantization);
}

std::string_view NameOf(Outside outside) {
  return NameIn(std::to_array<std::string_view>({"raise", "clamp", "nan", "extrapolate"}), outside);
}

}  // namespace lutd
